"""Spectrograms for speech recognition: 16 kHz, a 20 ms Hamming window, and a frame every 10 ms."""

import numpy as np

from ..audio.decoding import Audio, resampled
from ..base.errors import InputError
from .base import AudioExtractor
from .settings import SPEECH_FRAME_SECONDS, SPEECH_MEL, FeatureSettings
from .spectra import magnitudes, window_and_mel_bank

_SAMPLE_RATE = 16_000
_WINDOW = np.hamming(321)[:-1].astype(np.float32)  # periodic, as librosa's
_MELS = 40
_RANGE_DB = 80


class SpeechExtractor(AudioExtractor):
    """Gives the CFE paper's log(1 + magnitude), (frames, 1, 161), or mel bands in decibels, (frames, 1, 40)."""

    def __init__(self, settings: FeatureSettings) -> None:
        self.settings = settings
        self._bank = window_and_mel_bank(_SAMPLE_RATE, len(_WINDOW), _MELS)[1] if settings.kind == SPEECH_MEL else None

    def from_audio(self, audio: Audio) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            blocks = magnitudes(resampled(audio, _SAMPLE_RATE), _WINDOW, round(SPEECH_FRAME_SECONDS * _SAMPLE_RATE))
            if self._bank is None:
                values = np.log1p(np.concatenate(list(blocks)))
            else:
                values = _decibels_below_peak(np.concatenate([block**2 @ self._bank.T for block in blocks]))
        if not np.isfinite(values).all():
            raise InputError(audio.origin, "its samples are too large to be sound")
        return values[:, None]


def _decibels_below_peak(power: np.ndarray) -> np.ndarray:
    """The loudest frame is the reference, so the level of a recording doesn't matter."""
    peak = max(power.mean(axis=1).max(), np.float32(1e-12))
    return 10 * np.log10(np.maximum(power / peak, 10 ** (-_RANGE_DB / 10)))
