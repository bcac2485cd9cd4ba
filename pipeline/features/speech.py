"""Spectrograms for speech recognition: 16 kHz, a 20 ms Hamming window, and a frame every 10 ms."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..base.tasks import SPEECH
from .kind import AudioExtractor, FeatureKind, require_finite

if TYPE_CHECKING:
    from ..audio.decoding import Audio

_SAMPLE_RATE, _HOP = 16_000, 160
_WINDOW = np.hamming(321)[:-1].astype(np.float32)  # periodic, as librosa's
_MELS = 40
_RANGE_DB = 80


@dataclass(frozen=True)
class SpeechSpectrogram(FeatureKind):
    """The CFE paper's log(1 + magnitude), as (frames, 1, 161)."""

    kind: str = "speech-spectrogram"

    task = SPEECH
    seconds_a_frame = _HOP / _SAMPLE_RATE

    def extractor(self, device: str) -> AudioExtractor:
        return _SpeechExtractor(mel_bank=None)


@dataclass(frozen=True)
class SpeechMel(SpeechSpectrogram):
    """Mel bands in decibels, as (frames, 1, 40)."""

    kind: str = "speech-mel"

    in_decibels = True

    def extractor(self, device: str) -> AudioExtractor:
        from .spectra import window_and_mel_bank

        return _SpeechExtractor(window_and_mel_bank(_SAMPLE_RATE, len(_WINDOW), _MELS)[1])


@dataclass
class _SpeechExtractor(AudioExtractor):
    mel_bank: np.ndarray | None

    def from_audio(self, audio: "Audio") -> np.ndarray:
        from ..audio.decoding import resampled
        from .spectra import magnitudes

        with np.errstate(over="ignore", invalid="ignore"):
            blocks = magnitudes(resampled(audio, _SAMPLE_RATE), _WINDOW, _HOP)
            if self.mel_bank is None:
                values = np.log1p(np.concatenate(list(blocks)))
            else:
                values = _decibels_below_peak(np.concatenate([block**2 @ self.mel_bank.T for block in blocks]))
        return require_finite(values, audio)[:, None]


def _decibels_below_peak(power: np.ndarray) -> np.ndarray:
    """Return decibels relative to the loudest frame, so that the level of a recording doesn't matter."""
    peak = max(power.mean(axis=1).max(), np.float32(1e-12))
    return 10 * np.log10(np.maximum(power / peak, 10 ** (-_RANGE_DB / 10)))
