"""Words to token ids and back."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

PAD, BOS, EOS, UNK = range(4)
SPECIAL_WORDS = ("<pad>", "<bos>", "<eos>", "<unk>")

UNSPACED_SCRIPTS = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"  # kana and Han, where a character counts as a word
_NO_SPACE = re.compile(rf" (?=(?:n't|'s|'re|'ve|'ll|'d|'m)\b)|(?<=[{UNSPACED_SCRIPTS}]) (?=[{UNSPACED_SCRIPTS}])")


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._ids = {word: token for token, word in enumerate(self.words)}

    @classmethod
    def from_captions(cls, captions: Iterable[Sequence[str]], min_count: int) -> "Vocabulary":
        """The special tokens, then the words from common to rare. The order of the captions doesn't matter."""
        counts = Counter(word for caption in captions for word in caption)
        kept = [word for word, count in counts.items() if count >= min_count]
        return cls([*SPECIAL_WORDS, *sorted(kept, key=lambda word: (-counts[word], word))])

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return self._ids.get(word, UNK) != UNK

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._ids.get(word, UNK) for word in words]

    def decode(self, tokens: Iterable[int]) -> str:
        """Join words into a sentence, closing the gaps that the tokeniser opened."""
        return _NO_SPACE.sub("", " ".join(self.words[token] for token in tokens))
