"""Cutting text into words or pieces of words, and turning those into token ids and back."""

import io
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain

from ..base.tasks import Tokens

PAD, BOS, EOS, UNK = range(4)
SPECIAL_WORDS = ("<pad>", "<bos>", "<eos>", "<unk>")
BLANK = PAD  # CTC's
WORD_START = "▁"  # stands for the space before a word's first piece
UNSPACED_SCRIPTS = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"  # kana and Han, where a character counts as a word
_ASCII_FORMS = str.maketrans({"’": "'", "ʼ": "'", "‐": "-", "‑": "-", "\u00ad": "", "\u200b": " ", "\ufeff": ""})
_UNSPACED = re.compile(f"[{UNSPACED_SCRIPTS}]")
_STOP_WITHOUT_SPACE = re.compile(r"(?<=[^\W\d_]{2})\.(?=[^\W\d_]{2})")
_CONTRACTIONS = ("cannot", "gimme", "gonna", "gotta", "lemme", "wanna")  # the only runs of letters that NLTK cuts
_NO_SPACE = re.compile(rf" (?=(?:n't|'s|'re|'ve|'ll|'d|'m)\b)|(?<=[{UNSPACED_SCRIPTS}]) (?=[{UNSPACED_SCRIPTS}])")
_LONGEST_PIECE = 16  # characters
_WORDS_A_PIECE = 80  # of training text, when the number of pieces is left open
_FEWEST_PIECES, _MOST_PIECES = 300, 16_000


class Vocabulary:
    def __init__(self, words: Sequence[str], tokens: Tokens = "words") -> None:
        self.words, self._tokens = list(words), tokens
        self._ids = {word: token for token, word in enumerate(self.words) if word not in SPECIAL_WORDS}

    @classmethod
    def from_captions(cls, captions: Iterable[Iterable[str]], min_count: int, tokens: Tokens = "words") -> "Vocabulary":
        """List the special tokens, then the words from common to rare. The order of the captions doesn't matter."""
        counts = Counter(chain.from_iterable(captions))
        kept = [word for word, count in counts.items() if count >= min_count and word not in SPECIAL_WORDS]
        return cls([*SPECIAL_WORDS, *sorted(kept, key=lambda word: (-counts[word], word))], tokens)

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self._ids

    def split(self, text: str) -> list[str]:
        """Cut text into tokens. Only the captioners' words need a package for it."""
        if self._tokens == "words":
            return caption_words(text)
        if self._tokens == "spaces":
            return plain_words(text)
        return [piece for word in _marked_words(text) for piece in self._pieces(word)]

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._ids.get(word, UNK) for word in words]

    def decode(self, tokens: Iterable[int]) -> str:
        """Join tokens into a sentence, closing the gaps that the tokeniser opened."""
        return self._joined([self.words[token] for token in tokens])

    def spelt(self, text: str) -> str:
        """Return a text as a decoder would write it, even if some of its words are unknown."""
        return self._joined(self.split(text))

    def _joined(self, words: list[str]) -> str:
        if self._tokens in ("subwords", "characters"):
            return " ".join("".join(words).replace(WORD_START, " ").split())
        return _NO_SPACE.sub("", " ".join(words)) if self._tokens == "words" else " ".join(words)

    def _pieces(self, word: str) -> Iterator[str]:
        """Cut off the longest known piece first. That takes only the list of pieces, which a checkpoint has anyway."""
        start = 0
        while start < len(word):
            end = min(start + _LONGEST_PIECE, len(word))
            while end > start + 1 and word[start:end] not in self._ids:
                end -= 1
            yield word[start:end]
            start = end


def caption_words(caption: str) -> list[str]:
    """Return NLTK's word tokens in lower case, without punctuation (NTT paper, section 2.1)."""
    text = caption.lower()
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_ASCII_FORMS)
        text = "".join(" " if not c.isascii() and unicodedata.category(c)[0] == "P" else c for c in text)
        text = _UNSPACED.sub(r" \g<0> ", text)
    # NLTK takes a full stop off the last word only. Given one run of characters at a time, it treats every
    # sentence of a caption alike, and each distinct run costs it only once.
    return list(chain.from_iterable(map(_words_in, text.split())))


@lru_cache(maxsize=1 << 18)
def _words_in(run: str) -> list[str]:
    if (word := run.removesuffix(".")).isalpha() and word not in _CONTRACTIONS:  # most are, and NLTK is slow to load
        return [word]
    from nltk.tokenize import NLTKWordTokenizer  # unlike `word_tokenize`, it needs no download

    tokens = NLTKWordTokenizer().tokenize(_STOP_WITHOUT_SPACE.sub(" ", run))
    return [token for token in tokens if token.strip(string.punctuation)]


def plain_words(text: str) -> list[str]:
    return unicodedata.normalize("NFC", text).split()


def _marked_words(text: str) -> list[str]:
    return [WORD_START + word for word in plain_words(text.replace(WORD_START, " "))]


def alphabet(texts: Sequence[str]) -> set[str]:
    return {WORD_START, *"".join(word for text in texts for word in _marked_words(text))}


def learn_pieces(texts: Sequence[str], wanted: int) -> set[str]:
    """Learn about `wanted` pieces by byte-pair encoding (Sennrich et al., 2016); with 0, as many as suit the text."""
    import sentencepiece

    sentences = sorted(filter(None, ("".join(_marked_words(text)).replace(WORD_START, " ") for text in texts)))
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
