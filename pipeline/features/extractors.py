"""What every kind of features has in common, and the choice between them."""

import math
import os
import pkgutil
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import Protocol

import numpy as np

from ..audio.decoding import GIVEN_SAMPLES, audio_from_samples, is_audible, is_audible_file, open_audio
from ..base.errors import InputError
from ..base.paths import expanded
from .arrays import NO_AUDIO, ArrayExtractor
from .base import AudioExtractor
from .packing import Inaudible
from .pretrained.hub import require_transformers
from .settings import FeatureSettings


class Extractor(Protocol):
    settings: FeatureSettings

    def from_file(self, path: Path) -> np.ndarray:
        """Time-major float32, (frames, channels, width)."""


@cache
def extractor_for(settings: FeatureSettings, device: str = "auto") -> Extractor:
    name = f"{__package__}.{settings.traits.extractor}"
    if not settings.is_pretrained:
        return pkgutil.resolve_name(name)(settings)
    require_transformers()
    return pkgutil.resolve_name(name)(settings, device)


def audio_features(path: str | os.PathLike[str]) -> np.ndarray:
    """Return float32 decibels of shape (3, 64, frames): the mixture, its harmonic and its percussive part."""
    return np.ascontiguousarray(extractor_for(FeatureSettings()).from_file(Path(expanded(path))).transpose(1, 2, 0))


def suitable_jobs(kinds: Iterable[FeatureSettings], jobs: int | None) -> int | None:
    """An encoder uses all cores or the GPU by itself, and arrays are read faster than they are sent from a worker."""
    return jobs or (1 if any(kind.are_embeddings for kind in kinds) else None)


class EachKind:
    """Features under several settings at once, for an ensemble whose members differ in them."""

    def __init__(self, kinds: Iterable[FeatureSettings], device: str) -> None:
        self._extractors = [extractor_for(kind, device) for kind in kinds]
        self._listeners = [each for each in self._extractors if isinstance(each, AudioExtractor)]
        self._highest_hertz = max(each.settings.sample_rate for each in self._extractors) / 2

    def from_file(self, path: Path) -> dict[FeatureSettings, np.ndarray]:
        features = {each.settings: each.from_file(path) for each in self._extractors}
        return features if not self._listeners or is_audible_file(path, self._highest_hertz) else Inaudible(features)

    def from_array(self, array: np.ndarray) -> dict[FeatureSettings, np.ndarray]:
        readers = (each for each in self._extractors if isinstance(each, ArrayExtractor))
        return {each.settings: each.from_array(array, "the given array") for each in readers}

    def from_samples(
        self, samples: object, rate: float, origin: str = GIVEN_SAMPLES
    ) -> dict[FeatureSettings, np.ndarray]:
        if any(each.settings.array_folder for each in self._extractors):
            raise InputError(origin, NO_AUDIO)
        audio = partial(audio_from_samples, samples, rate, origin=origin)
        features = {each.settings: each.from_audio(audio()) for each in self._listeners}
        return features if is_audible(audio().blocks, round(rate), self._highest_hertz) else Inaudible(features)

    def from_short_file(
        self, path: Path, longest: float, *, is_stored: bool
    ) -> tuple[float, dict[FeatureSettings, np.ndarray]]:
        """Its seconds and features. It gets none if they are stored, nor beyond `longest`, where reading stops."""
        with open_audio(path) as audio:
            blocks, rate = [], audio.sample_rate
            for block in audio.blocks:
                blocks.append(block)
                if sum(map(len, blocks)) > longest * rate:
                    return math.inf, {}
        samples = np.concatenate(blocks)
        if not is_stored:
            return len(samples) / rate, self.from_samples(samples, rate, origin=str(path))
        return len(samples) / rate, {} if is_audible(blocks, rate, self._highest_hertz) else Inaudible()
