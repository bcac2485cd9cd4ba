"""What an encoder-decoder was given, and where it looked for each token of its output."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ....pipeline.base.progress import progress_bar
from ....pipeline.corpora.corpus import ClipId
from ....pipeline.features.packing import unpacked_image, unpacked_text
from ....pipeline.store.artifacts import Artifacts
from ....pipeline.store.features import FeatureSet, StoredFeatures
from .results import Results, RunResult
from .spectrograms import LEVELS, PALETTE, draw, indexed_png, picture_size

_GREYS = np.linspace(255, 0, 16).astype(np.uint8)[:, None].repeat(3, axis=1)


@dataclass(frozen=True)
class Shown:
    """One input on the page."""

    png: bytes | None = None
    seconds: float | None = None
    sentence: str | None = None
    attention: dict[int, dict[str, Any]] = field(default_factory=dict)  # the labels of a matrix, by the run's place
    matrices: dict[int, bytes] = field(default_factory=dict)


def show_inputs(artifacts: Artifacts, results: Results, *, device: str) -> dict[ClipId, Shown]:
    """Inputs are drawn from the features that the runs read, so the dataset need not be there."""
    from ...inference.loading import load

    shown: dict[ClipId, Shown] = {}
    size = picture_size(len(results.references))
    for place, run in enumerate(results.runs):
        captioner = load(run.model_file, artifacts=artifacts.root, device=device)
        settings = captioner.feature_settings[0]
        store = StoredFeatures(FeatureSet(artifacts, settings.name))
        for clip in _with_progress(run):
            frames = store.frames(clip)
            if clip not in shown and results.task.medium == "audio":
                decibels = frames if settings.in_decibels else 20 * np.log10(np.expm1(frames) + 1e-5)
                spectrogram = draw(decibels, settings, size)
                shown[clip] = Shown(spectrogram.png, spectrogram.seconds)
            elif clip not in shown:
                is_text = results.task.medium == "text"
                shown[clip] = Shown(sentence=unpacked_text(frames)) if is_text else Shown(_ink_png(frames))
            attention = captioner.attention({settings: frames}, run.captions[clip])
            shown[clip].attention[place] = {"rows": attention.tokens, "columns": attention.source_tokens}
            shown[clip].matrices[place] = _matrix_png(attention.weights)
    return shown


def _with_progress(run: RunResult) -> Iterable[ClipId]:
    with progress_bar("Drawing attention", len(run.captions), unit="input") as bar:
        for clip in run.captions:
            yield clip
            bar.update()


def _ink_png(frames: np.ndarray) -> bytes:
    """With the blank columns that fill its last cell, so that it lines up with its matrix."""
    ink = unpacked_image(frames)
    levels = np.rint(np.pad(ink, ((0, 0), (0, -ink.shape[1] % 8))) * (len(_GREYS) - 1))
    return indexed_png(levels.astype(np.uint8), _GREYS)


def _matrix_png(weights: np.ndarray) -> bytes:
    """A pixel for each token and position: the mean of the heads, and for an image the sum over each column."""
    matrix = weights.mean(axis=0)
    matrix = matrix.sum(axis=1) if matrix.ndim == 3 else matrix
    return indexed_png(np.rint(matrix.clip(0, 1) ** 0.5 * (LEVELS - 1)).astype(np.uint8), PALETTE)
