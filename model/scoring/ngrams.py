"""N-gram counts as flat arrays, which BLEU and CIDEr-D share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

MAX_ORDER = 4


@dataclass(frozen=True, eq=False)
class Counts:
    """A sparse table of captions by n-grams of one order, sorted by caption and then by n-gram."""

    caption: np.ndarray
    ngram: np.ndarray
    count: np.ndarray
    width: int  # every n-gram's number is below this

    def where(self, keep: np.ndarray | slice) -> "Counts":
        return Counts(self.caption[keep], self.ngram[keep], self.count[keep], self.width)

    def count_of(self, caption: np.ndarray, ngram: np.ndarray) -> np.ndarray:
        """Look up many cells at once. Absent ones count 0."""
        cells, wanted = np.append(cells_of(self.caption, self.ngram), np.iinfo(np.int64).max), cells_of(caption, ngram)
        at = np.searchsorted(cells, wanted)
        return np.where(cells[at] == wanted, np.append(self.count, 0)[at], 0)


class Ngrams:
    """The n-grams of one tokenised prediction a clip and of the clips' references, numbered alike."""

    def __init__(self, predictions: Sequence[str], references: Sequence[Sequence[str]]) -> None:
        numbers = defaultdict[str, int](count().__next__)
        captions = list(chain(predictions, chain.from_iterable(references)))
        words = np.fromiter(map(numbers.__getitem__, chain.from_iterable(map(str.split, captions))), np.int32)
        lengths = np.fromiter(map(len, map(str.split, captions)), int)
        split = len(predictions)

        self.clips = len(references)
        self.references_per_clip = np.array([len(group) for group in references])
        self.clip_of_reference = np.repeat(np.arange(self.clips, dtype=np.int32), self.references_per_clip)
        self.prediction_lengths, self.reference_lengths = lengths[:split], lengths[split:]
        self.orders: list[tuple[Counts, Counts]] = []  # (predictions, references), unigrams first
        for counts in _count(words, lengths):
            first = np.searchsorted(counts.caption, split)
            counts.caption[first:] -= split
            self.orders.append((counts.where(slice(first)), counts.where(slice(first, None))))


def cells_of(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """One number for each pair, which sorts by row and then by column."""
    return rows.astype(np.int64) << 32 | columns


def _count(words: np.ndarray, lengths: np.ndarray) -> Iterator[Counts]:
    owner = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    ngrams = words  # ngrams[i] numbers the n-gram that starts at word i
    for extra_words in range(MAX_ORDER):
        if extra_words:
            ngrams = _ranks(cells_of(ngrams[:-1], words[extra_words:]))
        is_whole = owner[: len(ngrams)] == owner[extra_words:]
        yield _counted(cells_of(owner[extra_words:][is_whole], ngrams[is_whole]), ngrams.max(initial=0) + 1)


def _ranks(values: np.ndarray) -> np.ndarray:
    """The inverse of `np.unique`, in half its memory. `values` is sorted in place."""
    order, ranks = values.argsort(), np.empty(len(values), np.int32)
    values.sort()
    ranks[order] = _starts(values).cumsum(dtype=np.int32) - 1
    return ranks


def _counted(cells: np.ndarray, width: int) -> Counts:
    cells.sort()
    starts = _starts(cells)
    counts = np.diff(np.flatnonzero(starts).astype(np.int32), append=np.int32(len(cells)))
    return Counts((cells >> 32).astype(np.int32)[starts], cells.astype(np.int32)[starts], counts, width)


def _starts(values: np.ndarray) -> np.ndarray:
    """Where each run of equal values begins."""
    return np.append(True, values[1:] != values[:-1])[: len(values)]
