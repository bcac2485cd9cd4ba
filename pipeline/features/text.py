"""Sentences to translate, stored like any other input."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..base.errors import InputError
from ..base.tasks import TRANSLATION
from .kind import Extractor, FeatureKind

if TYPE_CHECKING:
    from ..base.workers import Outcome


@dataclass(frozen=True)
class Text(FeatureKind, Extractor):
    """A frame for each character, with its code point. Token ids would tie the features to one vocabulary."""

    kind: str = "text"

    task = TRANSLATION

    def extractor(self, device: str) -> Extractor:
        return self

    def from_file(self, path: Path) -> np.ndarray:
        raise InputError(path, "this model takes sentences")

    def outcomes(self, sources: Collection[str], jobs: int | None, **options: Any) -> Iterator["Outcome"]:
        from ..base.workers import Outcome

        return (Outcome(sentence, packed_text(sentence)) for sentence in sources)


def packed_text(text: str) -> np.ndarray:
    return np.fromiter(map(ord, text), np.float32, len(text)).reshape(-1, 1, 1)


def unpacked_text(frames: np.ndarray) -> str:
    return "".join(map(chr, frames.ravel().astype(int).tolist()))
