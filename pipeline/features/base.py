"""What every kind of features has in common."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from ..audio.decoding import (
    Audio,
    open_audio,
)
from .settings import FeatureSettings


class AudioExtractor(ABC):
    settings: FeatureSettings

    @abstractmethod
    def from_audio(self, audio: Audio) -> np.ndarray: ...

    def from_file(self, path: Path) -> np.ndarray:
        with open_audio(path) as audio:
            return self.from_audio(audio)
