"""A picture of each clip: the mixture above its harmonic and its percussive part, on one scale of decibels."""

import io
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from ....pipeline.base.errors import DamagedArtifact
from ....pipeline.base.progress import progress_bar
from ....pipeline.base.workers import for_each_file
from ....pipeline.corpora.corpus import ClipId
from ....pipeline.features.settings import LOG_MEL, FeatureSettings
from ....pipeline.freshness import Freshness
from ....pipeline.store.features import FeatureSet, StoredFeatures, feature_set_names

log = logging.getLogger(__name__)

RANGE_DB = 80  # below the clip's loudest cell
QUIETEST_PEAK_DB = -20  # so that digital silence, at -100 dB, is drawn black
LEVELS = 32
FULL_SIZE = (324, 64)  # columns and rows of each part: a pixel for each cell of 30 s at the default settings
FULL_SIZE_CLIPS = 1200  # a larger split gets smaller pictures
SMALLEST_SCALE = 0.25

_COLOURS = np.array([(6, 6, 20), (40, 18, 90), (120, 32, 125), (205, 68, 100), (250, 150, 80), (253, 246, 190)])
PALETTE = np.column_stack(
    [np.interp(np.linspace(0, 1, LEVELS), np.linspace(0, 1, len(_COLOURS)), primary) for primary in _COLOURS.T]
).astype(np.uint8)


@dataclass(frozen=True)
class Spectrogram:
    png: bytes
    seconds: float  # to within half a hop


def draw_spectrograms(
    freshness: Freshness,
    clips: Sequence[ClipId],
    sources: Mapping[ClipId, Path],
    *,
    prefer: Sequence[str],
    jobs: int | None,
) -> dict[ClipId, Spectrogram]:
    """Draw from stored features, first those that `prefer` names, and else from the audio. Some may have neither."""
    size = picture_size(len(clips))
    drawn: dict[ClipId, Spectrogram] = {}
    stored = feature_set_names(freshness.artifacts)
    with progress_bar("Drawing", len(clips)) as bar:
        for name in dict.fromkeys([*prefer, *stored]):
            wanted = [clip for clip in clips if clip not in drawn]
            if wanted and name in stored and name.startswith(f"{LOG_MEL}-"):
                for clip, spectrogram in _from_store(freshness, name, wanted, size):
                    drawn[clip] = spectrogram
                    bar.update()
        if files := {clip: path for clip, path in sources.items() if clip not in drawn}:
            from ....pipeline.features.extractors import extractor_for

            work = partial(_from_file, extractor_for(FeatureSettings()).from_file, size)
            by_path = {}
            for path, result, problem in for_each_file(work, list(dict.fromkeys(files.values())), jobs):
                if result:
                    by_path[path] = result
                else:
                    log.warning("There is no spectrogram of %s: %s.", path, problem)
                bar.update()
            drawn |= {clip: by_path[path] for clip, path in files.items() if path in by_path}
    return drawn


def picture_size(clips: int) -> tuple[int, int]:
    scale = min(max(math.sqrt(FULL_SIZE_CLIPS / clips), SMALLEST_SCALE), 1)
    return round(FULL_SIZE[0] * scale), round(FULL_SIZE[1] * scale)


def draw(frames: np.ndarray, settings: FeatureSettings, size: tuple[int, int]) -> Spectrogram:
    """`frames` is decibels, (frames, parts, bands)."""
    cells = _shrunk(_shrunk(frames, size[0], axis=0), size[1], axis=2)
    brightness = (cells - max(cells.max(), QUIETEST_PEAK_DB)) / RANGE_DB + 1
    levels = np.rint(brightness.clip(0, 1) * (LEVELS - 1)).astype(np.uint8)
    pixels = levels[:, :, ::-1].reshape(len(levels), -1).T  # (3 x mels, columns), with low pitches below
    seconds = (len(frames) - 0.5) * settings.seconds_a_frame
    return Spectrogram(indexed_png(pixels, PALETTE), round(seconds, 2))


def indexed_png(pixels: np.ndarray, palette: np.ndarray) -> bytes:
    """`pixels` is uint8 (height, width), and picks rows of `palette`, uint8 (colours, 3)."""
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    image.putpalette(palette.tobytes())
    image.save(buffer, "PNG")
    return buffer.getvalue()


def _from_store(
    freshness: Freshness, name: str, clips: Sequence[ClipId], size: tuple[int, int]
) -> Iterator[tuple[ClipId, Spectrogram]]:
    """Skips what is damaged or stale: a set that no run uses may hold a clip's earlier audio."""
    feature_set = FeatureSet(freshness.artifacts, name)
    try:
        settings, index, store = feature_set.settings(), feature_set.read_index(), StoredFeatures(feature_set)
    except DamagedArtifact:
        return
    live = freshness.live_audio or {}
    for clip in clips:
        if clip in index and index[clip].location and live.get(clip, "") in ("", index[clip].key):
            with suppress(DamagedArtifact):
                yield clip, draw(store.frames(clip), settings, size)


def _from_file(extract: Callable[[Path], np.ndarray], size: tuple[int, int], path: Path) -> Spectrogram:
    return draw(extract(path), FeatureSettings(), size)


def _shrunk(cells: np.ndarray, most: int, *, axis: int) -> np.ndarray:
    """By the loudest cell of each stretch, so that a click in an hour still shows."""
    length = cells.shape[axis]
    return cells if length <= most else np.maximum.reduceat(cells, np.arange(most) * length // most, axis=axis)
