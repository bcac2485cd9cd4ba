"""Sentences to translate, stored like any other input."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from ..base.tasks import TRANSLATION
from .kind import FeatureKind


@dataclass(frozen=True)
class Text(FeatureKind):
    """A frame for each character, with its code point. Token ids would tie the features to one vocabulary."""

    kind: str = "text"

    task = TRANSLATION

    def extractor(self, device: str) -> NoReturn:
        raise TypeError("A sentence has no file to read. Use packed_text.")


def packed_text(text: str) -> np.ndarray:
    return np.fromiter(map(ord, text), np.float32, len(text)).reshape(-1, 1, 1)


def unpacked_text(frames: np.ndarray) -> str:
    return "".join(map(chr, frames.ravel().astype(int).tolist()))
