"""What defines the text tables. This module is light, so training can import it."""

from dataclasses import dataclass

from ..settings import bounded

TEXT_VERSION = 1  # raise it when the same text would give other tables


@dataclass(frozen=True)
class TextSettings:
    min_word_count: int = bounded(5, 1)  # the paper says "more than five", but its 2144 words need "at least"
    min_keyword_count: int = bounded(11, 1)  # clips
