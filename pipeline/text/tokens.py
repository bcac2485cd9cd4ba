"""Captions to words: lower case, NLTK's word tokens, no punctuation (NTT paper, section 2.1)."""

import re
import string
import unicodedata

from nltk.tokenize import NLTKWordTokenizer

from .vocabulary import UNSPACED_SCRIPTS

_TOKENIZER = NLTKWordTokenizer()  # unlike `word_tokenize`, it needs no download
_ASCII_FORMS = str.maketrans({"’": "'", "ʼ": "'", "‐": "-", "‑": "-", "\u00ad": "", "\u200b": " ", "\ufeff": ""})
_UNSPACED = re.compile(f"[{UNSPACED_SCRIPTS}]")
# NLTK expects one sentence, and would leave the full stop on the last word of any earlier one.
_SENTENCE_END = re.compile(r"(?<=[^\W\d_]{2})\.(?=[\s\"')]|[^\W\d_]{2})")


def caption_words(caption: str) -> list[str]:
    text = caption.lower()
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_ASCII_FORMS)
        text = "".join(" " if not c.isascii() and unicodedata.category(c)[0] == "P" else c for c in text)
        text = _UNSPACED.sub(r" \g<0> ", text)
    return [token for token in _TOKENIZER.tokenize(_SENTENCE_END.sub(" ", text)) if token.strip(string.punctuation)]
