"""Cutting text into words or pieces. NLTK and SentencePiece load on first use, so training needs neither."""

import io
import re
import string
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

UNSPACED_SCRIPTS = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"  # kana and Han, where a character counts as a word
_ASCII_FORMS = str.maketrans({"’": "'", "ʼ": "'", "‐": "-", "‑": "-", "\u00ad": "", "\u200b": " ", "\ufeff": ""})
_UNSPACED = re.compile(f"[{UNSPACED_SCRIPTS}]")
_STOP_WITHOUT_SPACE = re.compile(r"(?<=[^\W\d_]{2})\.(?=[^\W\d_]{2})")
_CONTRACTIONS = ("cannot", "gimme", "gonna", "gotta", "lemme", "wanna")  # the only runs of letters that NLTK cuts
WORD_START = "▁"  # stands for the space before a word's first piece


_WORDS_A_PIECE = 80  # of training text, when the number of pieces is left open
_FEWEST_PIECES, _MOST_PIECES = 300, 16_000


def caption_words(caption: str) -> list[str]:
    """Lower case, NLTK's word tokens, no punctuation (NTT paper, section 2.1)."""
    # NLTK takes a full stop off the last word only. Given one run of characters at a time, it treats every
    # sentence of a caption alike, and each distinct run costs it only once.
    return list(chain.from_iterable(map(_words_in, _normalised(caption).split())))


def _normalised(caption: str) -> str:
    text = caption.lower()
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_ASCII_FORMS)
        text = "".join(" " if not c.isascii() and unicodedata.category(c)[0] == "P" else c for c in text)
        text = _UNSPACED.sub(r" \g<0> ", text)
    return text


@lru_cache(maxsize=1 << 18)
def _words_in(run: str) -> list[str]:
    if (word := run.removesuffix(".")).isalpha() and word not in _CONTRACTIONS:  # most are, and NLTK is slow to load
        return [word]
    from nltk.tokenize import NLTKWordTokenizer  # unlike `word_tokenize`, it needs no download

    tokens = NLTKWordTokenizer().tokenize(_STOP_WITHOUT_SPACE.sub(" ", run))
    return [token for token in tokens if token.strip(string.punctuation)]


def plain_words(text: str) -> list[str]:
    return unicodedata.normalize("NFC", text).split()


def marked_words(text: str) -> list[str]:
    return [WORD_START + word for word in plain_words(text.replace(WORD_START, " "))]


def alphabet(texts: Sequence[str]) -> set[str]:
    return {WORD_START, *"".join(word for text in texts for word in marked_words(text))}


def learn_pieces(texts: Sequence[str], wanted: int) -> set[str]:
    """Byte-pair encoding (Sennrich et al., 2016), to about `wanted` pieces; with 0, as many as the text can teach."""
    import sentencepiece

    sentences = sorted(filter(None, ("".join(marked_words(text)).replace(WORD_START, " ") for text in texts)))
    words = sum(sentence.count(" ") for sentence in sentences)
    characters = alphabet(texts)
    size = wanted or min(max(words // _WORDS_A_PIECE, _FEWEST_PIECES), _MOST_PIECES)
    if size <= len(characters) + 1 or not sentences:
        return characters
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        max_sentence_length=1 << 20,
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
    )
    learned = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return characters | set(map(learned.id_to_piece, range(1, len(learned))))  # the first is its <unk>
