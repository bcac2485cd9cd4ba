"""N-gram counts as flat arrays, which BLEU and CIDEr-D share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MAX_ORDER = 4


@dataclass(frozen=True, eq=False)
class Counts:
    """A sparse table of captions by n-grams of one order, sorted by caption and then by n-gram."""

    caption: np.ndarray
    ngram: np.ndarray
    count: np.ndarray
    width: int  # every n-gram's number is below this

    def where(self, keep: np.ndarray) -> "Counts":
        return Counts(self.caption[keep], self.ngram[keep], self.count[keep], self.width)

    def count_of(self, caption: np.ndarray, ngram: np.ndarray) -> np.ndarray:
        """Look up many cells at once. Absent ones count 0."""
        cells = np.append(self.caption * self.width + self.ngram, np.iinfo(np.int64).max)
        wanted = caption * self.width + ngram
        at = np.searchsorted(cells, wanted)
        return np.where(cells[at] == wanted, np.append(self.count, 0)[at], 0)


class Ngrams:
    """The n-grams of one tokenised prediction a clip and of the clips' references, numbered alike."""

    def __init__(self, predictions: Sequence[str], references: Sequence[Sequence[str]]) -> None:
        captions = [caption.split() for group in (predictions, *references) for caption in group]
        lengths = np.array([len(words) for words in captions])
        split = len(predictions)

        self.clips = len(references)
        self.references_per_clip = np.array([len(group) for group in references])
        self.clip_of_reference = np.repeat(np.arange(self.clips), self.references_per_clip)
        self.prediction_lengths, self.reference_lengths = lengths[:split], lengths[split:]
        self.orders: list[tuple[Counts, Counts]] = []  # (predictions, references), unigrams first
        for counts in _count(captions, lengths):
            theirs = counts.where(counts.caption >= split)
            renumbered = Counts(theirs.caption - split, theirs.ngram, theirs.count, theirs.width)
            self.orders.append((counts.where(counts.caption < split), renumbered))


def _count(captions: Sequence[Sequence[str]], lengths: np.ndarray) -> list[Counts]:
    numbers: dict[str, int] = {}
    words = np.array([numbers.setdefault(word, len(numbers)) for caption in captions for word in caption], np.int64)
    owner = np.repeat(np.arange(len(captions), dtype=np.int64), lengths)
    width = len(words) + 1
    tables = []
    ngrams = words  # ngrams[i] numbers the n-gram that starts at word i
    for extra_words in range(MAX_ORDER):
        if extra_words:
            ngrams = np.unique(ngrams[:-1] * width + words[extra_words:], return_inverse=True)[1]
        starts_in, ends_in = owner[: len(ngrams)], owner[extra_words:]
        cells, count = np.unique((starts_in * width + ngrams)[starts_in == ends_in], return_counts=True)
        tables.append(Counts(cells // width, cells % width, count, width))
    return tables
