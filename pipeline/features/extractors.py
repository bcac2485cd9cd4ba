"""Computing features outside the store: for a model that is given a file, an array or samples."""

import math
import os
from collections.abc import Collection
from functools import cache, partial
from pathlib import Path

import numpy as np

from ..audio.decoding import GIVEN_SAMPLES, audio_from_samples, is_audible, is_audible_file, open_audio
from ..base.errors import AacpipeError, InputError
from ..base.paths import expanded
from .arrays import NO_AUDIO
from .kind import AudioExtractor, Extractor, Inaudible
from .kinds import Features
from .logmel import LogMel


@cache
def extractor_for(settings: Features, device: str = "auto") -> Extractor:
    try:
        return settings.extractor(device)
    except RuntimeError as error:
        if "cannot cache" not in str(error):
            raise
        raise AacpipeError("numba has no folder to keep compiled code in. Set NUMBA_CACHE_DIR to one.") from error


def audio_features(path: str | os.PathLike[str]) -> np.ndarray:
    """Return float32 decibels of shape (3, 64, frames): the mixture, its harmonic and its percussive part."""
    return np.ascontiguousarray(extractor_for(LogMel()).from_file(Path(expanded(path))).transpose(1, 2, 0))


class Extractors:
    """Computes features under several settings at once, for an ensemble whose members differ in them."""

    def __init__(self, kinds: Collection[Features], device: str) -> None:
        self.usual_jobs = min(filter(None, (kind.usual_jobs for kind in kinds)), default=None)
        self._all = {kind: extractor_for(kind, device) for kind in kinds}
        self._of_audio = {kind: one for kind, one in self._all.items() if isinstance(one, AudioExtractor)}
        self._highest_hertz = max((extractor.highest_hertz for extractor in self._of_audio.values()), default=0)

    def from_file(self, path: Path) -> dict[Features, np.ndarray]:
        features = {kind: extractor.from_file(path) for kind, extractor in self._all.items()}
        return features if not self._of_audio or is_audible_file(path, self._highest_hertz) else Inaudible(features)

    def from_array(self, array: np.ndarray) -> dict[Features, np.ndarray]:
        return {kind: extractor.from_array(array, "the given array") for kind, extractor in self._all.items()}

    def from_samples(self, samples: object, rate: float, origin: str = GIVEN_SAMPLES) -> dict[Features, np.ndarray]:
        if not self._of_audio:
            raise InputError(origin, NO_AUDIO)
        audio = partial(audio_from_samples, samples, rate, origin=origin)
        features = {kind: extractor.from_audio(audio()) for kind, extractor in self._of_audio.items()}
        return features if is_audible(audio().blocks, round(rate), self._highest_hertz) else Inaudible(features)

    def from_short_file(
        self, path: Path, longest: float, *, is_stored: bool
    ) -> tuple[float, dict[Features, np.ndarray]]:
        """Return a file's seconds and, unless they are stored, its features. Past `longest` it counts as endless."""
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
