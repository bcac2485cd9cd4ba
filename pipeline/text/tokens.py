"""Captions to words: lower case, NLTK's word tokens, no punctuation (NTT paper, section 2.1)."""

import re
import string
import unicodedata
from functools import lru_cache

from nltk.tokenize import NLTKWordTokenizer

from .vocabulary import UNSPACED_SCRIPTS

_TOKENIZER = NLTKWordTokenizer()  # unlike `word_tokenize`, it needs no download
_ASCII_FORMS = str.maketrans({"’": "'", "ʼ": "'", "‐": "-", "‑": "-", "\u00ad": "", "\u200b": " ", "\ufeff": ""})
_UNSPACED = re.compile(f"[{UNSPACED_SCRIPTS}]")
_STOP_WITHOUT_SPACE = re.compile(r"(?<=[^\W\d_]{2})\.(?=[^\W\d_]{2})")


def caption_words(caption: str) -> list[str]:
    # NLTK takes a full stop off the last word only. Given one run of characters at a time, it treats every
    # sentence of a caption alike, and each distinct run costs it only once.
    return [word for run in _normalised(caption).split() for word in _words_in(run)]


def _normalised(caption: str) -> str:
    text = caption.lower()
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_ASCII_FORMS)
        text = "".join(" " if not c.isascii() and unicodedata.category(c)[0] == "P" else c for c in text)
        text = _UNSPACED.sub(r" \g<0> ", text)
    return text


@lru_cache(maxsize=1 << 18)
def _words_in(run: str) -> list[str]:
    return [
        token for token in _TOKENIZER.tokenize(_STOP_WITHOUT_SPACE.sub(" ", run)) if token.strip(string.punctuation)
    ]
