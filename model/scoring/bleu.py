"""BLEU-1 to BLEU-4 (Papineni et al. 2002), as the COCO caption scorer computes them."""

from functools import partial

import numpy as np

from .metric import Metric
from .ngrams import MAX_ORDER, Counts, Ngrams, cells_of

# The official scorer's guards against dividing by zero. They show in the score of a clip without a match.
ADDED_ABOVE = 1e-15
ADDED_BELOW = 1e-9


def bleu(ngrams: Ngrams) -> dict[str, Metric]:
    """Return the four metrics. Their statistics are two lengths, then matches and attempts for each order."""
    columns = [ngrams.prediction_lengths, _closest_reference_lengths(ngrams)]
    for predicted, referenced in ngrams.orders:
        attempts = np.bincount(predicted.caption, predicted.count, minlength=ngrams.clips)
        columns += [_clipped_matches(ngrams, predicted, referenced), attempts]
    statistics = np.column_stack(columns).astype(float)
    return {f"bleu_{order}": Metric(statistics, partial(_formula, order)) for order in range(1, MAX_ORDER + 1)}


def _formula(order: int, sums: np.ndarray) -> np.ndarray:
    precisions = (sums[..., 2::2] + ADDED_ABOVE) / (sums[..., 3::2] + ADDED_BELOW)
    shortfall = (sums[..., 1] + ADDED_BELOW) / (sums[..., 0] + ADDED_ABOVE)
    return precisions[..., :order].prod(axis=-1) ** (1 / order) * np.exp(np.minimum(0, 1 - shortfall))


def _closest_reference_lengths(ngrams: Ngrams) -> np.ndarray:
    lengths, clip = ngrams.reference_lengths, ngrams.clip_of_reference
    distance = np.abs(lengths - ngrams.prediction_lengths[clip])
    closest_first = np.lexsort((lengths, distance, clip))  # a tie goes to the shorter reference
    return lengths[closest_first[np.searchsorted(clip, np.arange(ngrams.clips))]]


def _clipped_matches(ngrams: Ngrams, predicted: Counts, referenced: Counts) -> np.ndarray:
    """Count each clip's predicted n-grams, none more often than some one reference holds it."""
    clip = ngrams.clip_of_reference[referenced.caption]
    shared = np.minimum(referenced.count, predicted.count_of(clip, referenced.ngram))
    hit = shared > 0
    cells, cell_of_hit = np.unique(cells_of(clip[hit], referenced.ngram[hit]), return_inverse=True)
    best = np.zeros(len(cells), dtype=shared.dtype)
    np.maximum.at(best, cell_of_hit, shared[hit])
    return np.bincount(cells >> 32, best, minlength=ngrams.clips)
