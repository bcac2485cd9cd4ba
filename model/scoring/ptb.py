"""The tokenising that precedes every caption metric."""

import re
from collections.abc import Sequence


def tokenize_captions(captions: Sequence[str]) -> list[str]:
    """Return each caption as lower-case tokens between single spaces, without punctuation."""
    return [" ".join(re.findall(r"\w+(?:-\w+)*", caption.lower())) for caption in captions]
