"""What defines the text tables. This module is light, so training can import it."""

from dataclasses import dataclass
from typing import Literal

from ..settings import bounded

TEXT_VERSION = 1  # raise it when the same text would give other tables

Tokens = Literal["words", "spaces", "subwords", "characters"]  # only the captioners' "words" lose case and punctuation


@dataclass(frozen=True)
class TextSettings:
    min_word_count: int = bounded(5, 1)  # the paper says "more than five", but its 2144 words need "at least"
    min_keyword_count: int = bounded(11, 1)  # clips
    tokens: Tokens = "words"
    subwords: int = bounded(0, 0, 1_000_000)  # at most this many; 0 goes by the amount of text
