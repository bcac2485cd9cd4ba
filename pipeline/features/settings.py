"""What defines a set of features. This module is light, so training can import it."""

from dataclasses import asdict, dataclass
from typing import Literal

from ..settings import bounded, fingerprint

EXTRACTOR_VERSION = 1  # raise it when the same settings would give other values
CHANNELS = 3  # the mixture, its harmonic part, its percussive part


@dataclass(frozen=True)
class FeatureSettings:
    """The defaults are those of section 2.1 of the NTT paper."""

    kind: Literal["logmel-hpss"] = "logmel-hpss"
    sample_rate: int = bounded(22_050, 1_000, 384_000)  # Hz
    n_fft: int = bounded(4096, 32, 65_536)  # samples
    hop_length: int = bounded(2048, 16, 65_536)  # samples
    n_mels: int = bounded(64, 8, 512)

    def __post_init__(self) -> None:
        if self.hop_length > self.n_fft:
            raise ValueError(f"hop_length ({self.hop_length}) above n_fft ({self.n_fft}) would skip samples.")

    @property
    def name(self) -> str:
        """The folder of the feature set. Other settings get another one."""
        return f"{self.kind}-{fingerprint([EXTRACTOR_VERSION, asdict(self)])[:8]}"
