"""Log-mel spectrograms of a recording and of its harmonic and percussive parts (NTT paper, section 2.1)."""

from dataclasses import dataclass

from ..base.settings import bounded
from .kind import AudioExtractor, FeatureKind


@dataclass(frozen=True)
class LogMel(FeatureKind):
    """Decibels, as (frames, 3, mels). The defaults are the paper's."""

    kind: str = "logmel-hpss"
    sample_rate: int = bounded(22_050, 1_000, 384_000)  # Hz
    n_fft: int = bounded(4096, 32, 65_536)  # samples
    hop_length: int = bounded(2048, 16, 65_536)  # samples
    n_mels: int = bounded(64, 8, 512)

    in_decibels = has_hpss = True

    def __post_init__(self) -> None:
        if self.hop_length > self.n_fft:
            raise ValueError(f"hop_length ({self.hop_length}) above n_fft ({self.n_fft}) would skip samples.")

    def extractor(self, device: str) -> AudioExtractor:
        from .hpss import LogMelExtractor

        return LogMelExtractor(self.sample_rate, self.n_fft, self.hop_length, self.n_mels)

    @property
    def seconds_a_frame(self) -> float:
        return self.hop_length / self.sample_rate
