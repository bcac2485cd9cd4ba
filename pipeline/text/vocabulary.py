"""Words, or pieces of words, to token ids and back."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from ..base.tasks import Tokens
from .tokens import UNSPACED_SCRIPTS, WORD_START, caption_words, marked_words, plain_words

PAD, BOS, EOS, UNK = range(4)
SPECIAL_WORDS = ("<pad>", "<bos>", "<eos>", "<unk>")

_NO_SPACE = re.compile(rf" (?=(?:n't|'s|'re|'ve|'ll|'d|'m)\b)|(?<=[{UNSPACED_SCRIPTS}]) (?=[{UNSPACED_SCRIPTS}])")
_LONGEST_PIECE = 16  # characters

BLANK = PAD  # CTC's


class Vocabulary:
    def __init__(self, words: Sequence[str], tokens: Tokens = "words") -> None:
        self.words, self._tokens = list(words), tokens
        self._ids = {word: token for token, word in enumerate(self.words) if word not in SPECIAL_WORDS}

    @classmethod
    def from_captions(cls, captions: Iterable[Iterable[str]], min_count: int, tokens: Tokens = "words") -> "Vocabulary":
        return cls.from_counts(Counter(chain.from_iterable(captions)), min_count, tokens)

    @classmethod
    def from_counts(cls, counts: Mapping[str, int], min_count: int, tokens: Tokens = "words") -> "Vocabulary":
        """The special tokens, then the words from common to rare. The order of the captions doesn't matter."""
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
        return [piece for word in marked_words(text) for piece in self._pieces(word)]

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._ids.get(word, UNK) for word in words]

    def decode(self, tokens: Iterable[int]) -> str:
        """Join tokens into a sentence, closing the gaps that the tokeniser opened."""
        words = [self.words[token] for token in tokens]
        if self._tokens in ("subwords", "characters"):
            return " ".join("".join(words).replace(WORD_START, " ").split())
        return _NO_SPACE.sub("", " ".join(words)) if self._tokens == "words" else " ".join(words)

    def _pieces(self, word: str) -> Iterator[str]:
        """The longest known piece first. That takes only the list of pieces, which a checkpoint has anyway."""
        start = 0
        while start < len(word):
            end = min(start + _LONGEST_PIECE, len(word))
            while end > start + 1 and word[start:end] not in self._ids:
                end -= 1
            yield word[start:end]
            start = end
