"""Log-mel spectrograms of a recording and of its harmonic and percussive parts (NTT paper, section 2.1).

The values are librosa's. The work is a chain of generators over blocks, so memory holds the result and a few
seconds of audio, however long the recording is.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from ..audio.decoding import Audio, resampled
from ..base.errors import InputError
from .base import AudioExtractor
from .hpss import MelBank, separated_mel_power
from .median import REACH
from .settings import FeatureSettings
from .spectra import magnitudes, window_and_mel_bank

POWER_FLOOR = 1e-10  # -100 dB
_FRAMES_AT_ONCE = 64


class LogMelExtractor(AudioExtractor):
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
            spectra = magnitudes(resampled(audio, self.settings.sample_rate), self.window, self.settings.hop_length)
            power = np.concatenate([separated_mel_power(block, self.bank) for block in _with_context(spectra)])
        if not np.isfinite(power).all():
            raise InputError(audio.origin, "its samples are too large to be sound")
        np.log10(np.maximum(power, POWER_FLOOR, out=power), out=power)
        power *= 10
        return power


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
