"""N-gram counts as flat arrays, and BLEU (Papineni et al. 2002) as the COCO caption scorer computes it from them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count

import numpy as np

from .metric import Metric, Metrics

MAX_ORDER = 4

# The official BLEU's guards against dividing by zero. They show in the score of a clip without a match.
_ADDED_ABOVE = 1e-15
_ADDED_BELOW = 1e-9


@dataclass(frozen=True, eq=False)
class Counts:
    """A sparse table of captions by n-grams of one order, sorted by caption and then by n-gram."""

    caption: np.ndarray
    ngram: np.ndarray
    count: np.ndarray
    width: int  # every n-gram's number is below this

    def where(self, keep: np.ndarray | slice) -> "Counts":
        return Counts(self.caption[keep], self.ngram[keep], self.count[keep], self.width)


class Ngrams:
    """The n-grams of one tokenised prediction a clip and of the clips' references, numbered alike."""

    def __init__(self, predictions: Sequence[str], references: Sequence[Sequence[str]]) -> None:
        numbers = defaultdict[str, int](count().__next__)
        captions = list(chain(predictions, *references))
        self._words = np.fromiter((numbers[word] for caption in captions for word in caption.split()), np.int32)
        lengths = np.array([len(caption.split()) for caption in captions])
        self.prediction_lengths, self.reference_lengths = np.split(lengths, [len(predictions)])
        self.clips = len(references)
        self.references_per_clip = np.array([len(group) for group in references])
        self.clip_of_reference = np.repeat(np.arange(self.clips, dtype=np.int32), self.references_per_clip)

        self.orders: list[tuple[Counts, Counts]] = []  # (predictions, references), unigrams first
        caption_at = np.repeat(np.arange(len(captions), dtype=np.int32), lengths)
        for order, ngram_at in self._numbered():
            counts = _tabulate(ngram_at, caption_at[: len(ngram_at)], caption_at[order - 1 :])
            first_reference = np.searchsorted(counts.caption, len(predictions))
            counts.caption[first_reference:] -= len(predictions)
            self.orders.append((counts.where(slice(first_reference)), counts.where(slice(first_reference, None))))

    def _numbered(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each order, and the number of the n-gram that starts at each word of the joined captions."""
        ngram_at = self._words
        yield 1, ngram_at
        for order in range(2, MAX_ORDER + 1):
            ngram_at = _ranks(cells_of(ngram_at[:-1], self._words[order - 1 :]))
            yield order, ngram_at

    def shared(self, predicted: Counts, referenced: Counts) -> tuple[np.ndarray, np.ndarray]:
        """Return how many of each referenced n-gram the clip's prediction holds too, and in which row if any."""
        wanted = cells_of(self.clip_of_reference[referenced.caption], referenced.ngram)
        cells = np.append(cells_of(predicted.caption, predicted.ngram), np.iinfo(np.int64).max)  # a row for no match
        rows = np.searchsorted(cells, wanted)
        counts = np.append(predicted.count, np.int32(0))[rows] * (cells[rows] == wanted)
        return np.minimum(referenced.count, counts), rows


def cells_of(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return one number for each pair, which sorts by row and then by column."""
    return rows.astype(np.int64) << 32 | columns


def _ranks(values: np.ndarray) -> np.ndarray:
    """Return the inverse of `np.unique`, in half its memory. `values` is sorted in place."""
    places, ranks = values.argsort(), np.zeros(len(values), np.int32)
    values.sort()
    ranks[places[1:]] = np.cumsum(values[1:] != values[:-1], dtype=np.int32)
    return ranks


def _tabulate(ngrams: np.ndarray, first_caption: np.ndarray, last_caption: np.ndarray) -> Counts:
    """Count the n-grams that start and end in the same caption."""
    cells, counts = np.unique(cells_of(first_caption, ngrams)[first_caption == last_caption], return_counts=True)
    width = ngrams.max(initial=-1) + 1
    return Counts((cells >> 32).astype(np.int32), cells.astype(np.int32), counts.astype(np.int32), width)


def bleu(ngrams: Ngrams) -> Metrics:
    """Return BLEU-1 to BLEU-4. Their statistics are two lengths, then matches and attempts for each order."""
    lengths, clip = ngrams.reference_lengths, ngrams.clip_of_reference
    distances = np.abs(lengths - ngrams.prediction_lengths[clip])
    closest_first = np.lexsort((lengths, distances, clip))  # a tie goes to the shorter reference
    columns = [ngrams.prediction_lengths, lengths[closest_first[np.searchsorted(clip, np.arange(ngrams.clips))]]]
    for predicted, referenced in ngrams.orders:
        shared, rows = ngrams.shared(predicted, referenced)
        matches = np.zeros(len(predicted.count) + 1, shared.dtype)
        np.maximum.at(matches, rows, shared)  # an n-gram counts no more often than some one reference holds it
        columns += [np.bincount(predicted.caption, counts, ngrams.clips) for counts in (matches[:-1], predicted.count)]
    statistics = np.column_stack(columns).astype(float)
    return {f"bleu_{order}": Metric(statistics, partial(_bleu_formula, order)) for order in range(1, MAX_ORDER + 1)}


def _bleu_formula(order: int, sums: np.ndarray) -> np.ndarray:
    precisions = (sums[..., 2::2] + _ADDED_ABOVE) / (sums[..., 3::2] + _ADDED_BELOW)
    shortfall = (sums[..., 1] + _ADDED_BELOW) / (sums[..., 0] + _ADDED_ABOVE)
    return precisions[..., :order].prod(axis=-1) ** (1 / order) * np.exp(np.minimum(0, 1 - shortfall))
