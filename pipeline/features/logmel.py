"""Log-mel spectrograms of a recording and of its harmonic and percussive parts (NTT paper, section 2.1).

The values are librosa's. The work is a chain of generators over blocks, so memory holds the result and a few
seconds of audio, however long the recording is.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from .audio import Audio, AudioError
from .extractors import Extractor, extractor_for
from .filters import window_and_mel_bank
from .hpss import MelBank, separated_mel_power
from .median import REACH
from .resampling import resampled
from .settings import FeatureSettings

POWER_FLOOR = 1e-10  # -100 dB
_FRAMES_AT_ONCE = 64


def audio_features(path: str | os.PathLike[str]) -> np.ndarray:
    """Return float32 decibels of shape (3, 64, frames): the mixture, its harmonic and its percussive part."""
    return np.ascontiguousarray(extractor_for(FeatureSettings()).from_file(Path(path)).transpose(1, 2, 0))


class LogMelExtractor(Extractor):
    """Gives time-major float32 decibels, (frames, 3, mels). It pickles small, so workers need not load librosa."""

    def __init__(self, settings: FeatureSettings) -> None:
        self.settings = settings
        self.window, bank = window_and_mel_bank(settings.sample_rate, settings.n_fft, settings.n_mels)
        self.bank = MelBank(bank)

    def from_audio(self, audio: Audio) -> np.ndarray:
        # Once glibc has seen a block this large freed, it stops returning the smaller ones below to the system and
        # faulting them in again, which took a third of the time. The block is never touched, so it costs nothing.
        np.empty(16 << 20, np.uint8)
        with np.errstate(over="ignore", invalid="ignore"):
            magnitudes = self._magnitudes(resampled(audio, self.settings.sample_rate))
            power = np.concatenate([separated_mel_power(block, self.bank) for block in _with_context(magnitudes)])
        if not np.isfinite(power).all():
            raise AudioError(audio.origin, "its samples are too large to be sound")
        np.log10(np.maximum(power, POWER_FLOOR, out=power), out=power)
        power *= 10
        return power

    def _magnitudes(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The centred, zero-padded STFT's magnitudes, as blocks of (frames, bins)."""
        size, hop = self.settings.n_fft, self.settings.hop_length
        margin = np.zeros(size // 2, np.float32)
        pending = margin
        for block in (block for source in (blocks, [margin]) for block in source):
            pending = np.concatenate([pending, block])
            if len(pending) >= size:
                frames = sliding_window_view(pending, size)[::hop]
                yield np.abs(scipy.fft.rfft(frames * self.window))
                pending = pending[len(frames) * hop :]


def _with_context(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Regroup frames into blocks that carry the median's reach on both sides, mirrored at the recording's ends."""
    held: list[np.ndarray] = []
    missing_before = REACH
    for block in blocks:
        held.append(block)
        if sum(map(len, held)) < _FRAMES_AT_ONCE + 2 * REACH:
            continue
        frames = np.concatenate([np.concatenate(held)[REACH - 1 :: -1], *held] if missing_before else held)
        missing_before = 0
        while len(frames) > _FRAMES_AT_ONCE + 2 * REACH:
            yield frames[: _FRAMES_AT_ONCE + 2 * REACH]
            frames = frames[_FRAMES_AT_ONCE:]
        held = [frames]
    yield np.pad(np.concatenate(held), ((missing_before, REACH), (0, 0)), mode="symmetric")
