"""What every kind of features has in common, and the choice between them."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np

from ..base.tasks import LATEX, SPEECH
from .audio import GIVEN_SAMPLES, AudioExtractor, audio_from_samples
from .settings import FeatureSettings


class Extractor(Protocol):
    settings: FeatureSettings

    def from_file(self, path: Path) -> np.ndarray:
        """Time-major float32, (frames, channels, width)."""


@cache
def extractor_for(settings: FeatureSettings, device: str = "auto") -> Extractor:
    """Each kind is imported only when it is wanted: one needs numba, another Transformers."""
    if settings.is_log_mel:
        from .logmel import LogMelExtractor

        return LogMelExtractor(settings)
    if settings.task is SPEECH:
        from .speech import SpeechExtractor

        return SpeechExtractor(settings)
    if settings.task is LATEX:
        from .image import ImageExtractor

        return ImageExtractor(settings)
    assert settings.is_pretrained, "sentences are stored as they are"
    from .pretrained.hub import require_transformers

    require_transformers()
    from .pretrained.embeddings import EmbeddingExtractor

    return EmbeddingExtractor(settings, device)


def audio_features(path: str | os.PathLike[str]) -> np.ndarray:
    """Return float32 decibels of shape (3, 64, frames): the mixture, its harmonic and its percussive part."""
    return np.ascontiguousarray(extractor_for(FeatureSettings()).from_file(Path(path)).transpose(1, 2, 0))


def suitable_jobs(kinds: Iterable[FeatureSettings], jobs: int | None) -> int | None:
    """An encoder uses all cores or the GPU by itself, and each further process would hold a copy of it."""
    return jobs or (1 if any(kind.is_pretrained for kind in kinds) else None)


class EachKind:
    """Features under several settings at once, for an ensemble whose members differ in them."""

    def __init__(self, kinds: Iterable[FeatureSettings], device: str) -> None:
        self._extractors = [extractor_for(kind, device) for kind in kinds]

    def from_file(self, path: Path) -> dict[FeatureSettings, np.ndarray]:
        return {extractor.settings: extractor.from_file(path) for extractor in self._extractors}

    def from_samples(
        self, samples: object, sample_rate: float, *, origin: str = GIVEN_SAMPLES
    ) -> dict[FeatureSettings, np.ndarray]:
        return {
            extractor.settings: extractor.from_audio(audio_from_samples(samples, sample_rate, origin=origin))
            for extractor in self._extractors
            if isinstance(extractor, AudioExtractor)
        }
