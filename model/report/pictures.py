"""A picture of each input, and of where an encoder-decoder looked for each token of its output.

A captioner's shows the mixture above its harmonic and its percussive part, on one scale of decibels.
"""

import io
import logging
import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from ...pipeline.audio.decoding import Audio
from ...pipeline.audio.stretches import for_each_recording
from ...pipeline.base.errors import DamagedArtifact
from ...pipeline.base.progress import with_progress
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.features.image import unpacked_image
from ...pipeline.features.kinds import Features
from ...pipeline.features.logmel import LogMel
from ...pipeline.features.text import unpacked_text
from ...pipeline.store.features import StoredFeatures, feature_set_names
from ...pipeline.workspace.dataset import Dataset
from ..commands.results import ScoredRun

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
_GREYS = np.linspace(255, 0, 16).astype(np.uint8)[:, None].repeat(3, axis=1)


@dataclass(frozen=True)
class Shown:
    """One input on the page."""

    png: bytes | None = None
    seconds: float | None = None
    sentence: str | None = None
    attention: dict[int, dict[str, Any]] = field(default_factory=dict)  # a matrix's labels and peak, by the run's place
    matrices: dict[int, bytes] = field(default_factory=dict)


def draw_inputs(
    dataset: Dataset, clips: list[ClipId], runs: list[ScoredRun], *, jobs: int | None, device: str
) -> dict[ClipId, Shown]:
    """Draw each input from the stored features, so that the dataset need not be there."""
    if runs[0].task is CAPTIONING:
        in_use = [run.record.config.features.name for run in runs if run.record]
        return draw_spectrograms(dataset, clips, prefer=in_use, jobs=jobs)
    from ..listening.model import load

    shown: dict[ClipId, Shown] = {}
    for place, run in enumerate(runs):
        captioner = load(run.model_file, artifacts=dataset.artifacts.root, device=device)
        settings = captioner.feature_settings[0]
        store = StoredFeatures(dataset.feature_set(settings.name))
        for clip in with_progress(run.captions, "Drawing attention", len(run.captions), unit="input"):
            frames = store.frames(clip)
            shown[clip] = shown.get(clip) or draw(frames, settings, picture_size(len(clips)))
            attention = captioner.attention({settings: frames}, run.captions[clip])
            matrix = _matrix(attention.weights)
            peak = float(matrix.max())
            shown[clip].attention[place] = {"rows": attention.tokens, "columns": attention.source_tokens, "peak": peak}
            shown[clip].matrices[place] = _png(np.sqrt(matrix / peak), PALETTE)  # the root lets weak weights show
    return shown


def draw_spectrograms(
    dataset: Dataset, clips: list[ClipId], *, prefer: list[str], jobs: int | None
) -> dict[ClipId, Shown]:
    """Draw from stored features, first those that `prefer` names, and else from the audio. Some may have neither."""
    size, shown = picture_size(len(clips)), dict.fromkeys(clips, Shown())
    for name in [*prefer, *feature_set_names(dataset.home)]:
        feature_set = dataset.feature_set(name)
        if not (feature_set.intact_index and feature_set.index.settings.has_hpss):
            continue
        for clip in [clip for clip in clips if not shown[clip].png and clip in feature_set.entries]:
            key, location, _ = feature_set.entries[clip]
            with suppress(DamagedArtifact):
                # A set that no run uses may hold a clip's earlier audio.
                if location and key == dataset.listing.keys.get(clip):
                    shown[clip] = draw(feature_set.read(key, location), feature_set.index.settings, size)
    if files := {clip: dataset.files[clip] for clip in clips if not shown[clip].png and clip in dataset.files}:
        outcomes = for_each_recording(partial(_from_audio, size), files.values(), jobs)
        by_path = {outcome.path: outcome for outcome in with_progress(outcomes, "Drawing", len(files))}
        for clip, path in files.items():
            shown[clip] = by_path[path].result or Shown()
            if by_path[path].problem:
                log.warning("There is no spectrogram of %s: %s.", path, by_path[path].problem)
    return shown


def picture_size(clips: int) -> tuple[int, int]:
    scale = min(max(math.sqrt(FULL_SIZE_CLIPS / clips), SMALLEST_SCALE), 1)
    return round(FULL_SIZE[0] * scale), round(FULL_SIZE[1] * scale)


def draw(frames: np.ndarray, settings: Features, size: tuple[int, int]) -> Shown:
    """Draw an input from its features. Those of sound are (frames, parts, bands)."""
    if settings.task.medium == "text":
        return Shown(sentence=unpacked_text(frames))
    if settings.task.medium == "image":
        ink = unpacked_image(frames)
        ink = np.pad(ink, ((0, 0), (0, -ink.shape[1] % 8)))  # fills the last cell, to line up with the attention
        return Shown(_png(ink, _GREYS))
    decibels = frames if settings.in_decibels else 20 * np.log10(np.expm1(frames) + 1e-5)
    cells = _shrunk(_shrunk(decibels, size[0], axis=0), size[1], axis=2)
    brightness = (cells - max(cells.max(), QUIETEST_PEAK_DB)) / RANGE_DB + 1
    pixels = brightness[:, :, ::-1].reshape(len(cells), -1).T  # (3 x mels, columns), with low pitches below
    seconds = (len(frames) - 0.5) * settings.seconds_a_frame
    return Shown(_png(pixels, PALETTE), seconds)


def _png(pixels: np.ndarray, palette: np.ndarray) -> bytes:
    """Encode (height, width) values from 0 to 1, which pick among the rows of a uint8 (colours, 3) palette."""
    image, buffer = Image.fromarray(np.rint(pixels.clip(0, 1) * (len(palette) - 1)).astype(np.uint8)), io.BytesIO()
    image.putpalette(palette.tobytes())
    image.save(buffer, "PNG")
    return buffer.getvalue()


def _shrunk(cells: np.ndarray, most: int, *, axis: int) -> np.ndarray:
    """Shrink an axis by keeping the loudest cell of each stretch, so that a click in an hour still shows."""
    length = cells.shape[axis]
    return cells if length <= most else np.maximum.reduceat(cells, np.arange(most) * length // most, axis=axis)


def _matrix(weights: np.ndarray) -> np.ndarray:
    """Return (tokens, positions) weights: the mean of the heads, and for an image the sum over each column."""
    matrix = weights.mean(axis=0)
    return matrix.sum(axis=1) if matrix.ndim == 3 else matrix


def colour_scale() -> bytes:
    """Draw the palette from dark to bright, as the key of the matrices."""
    return _png(np.linspace(0, 1, LEVELS)[None], PALETTE)


def _from_audio(size: tuple[int, int], audio: Audio) -> Shown:
    return draw(LogMel().extractor("cpu").from_audio(audio), LogMel(), size)
