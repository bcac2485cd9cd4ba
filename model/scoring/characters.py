"""Chinese, Japanese and Thai have no spaces between words. As words, whole sentences would match or not."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import islice

from ...pipeline.text.tokens import UNSPACED_SCRIPTS

BY_CHARACTER_NOTE = "The references are in a script without spaces, so each character counts as a word."

_CHARACTER = re.compile(f"[{UNSPACED_SCRIPTS}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")  # also Lao, Burmese and Khmer
_LOOKED_AT = 1000  # clips


def is_unspaced(references: Iterable[Sequence[str]]) -> bool:
    """Whether most have such characters. A few of them in an English corpus change none of its scores."""
    found = [any(map(_CHARACTER.search, texts)) for texts in islice(references, _LOOKED_AT)]
    return 2 * sum(found) > len(found)


def spaced(text: str) -> str:
    return " ".join(_CHARACTER.sub(r" \g<0> ", text).split())


def spaced_caption(text: str) -> str:
    """Captions lose their punctuation, but the official tokeniser doesn't know that of these scripts."""
    return spaced("".join(" " if not c.isascii() and unicodedata.category(c)[0] == "P" else c for c in text))
