"""The three IDF tricks of the NTT paper's section 2.2, as distributions and weights.

Each row of a `Ragged` is a document, and holds the numbers of its words.
"""

import math
from collections.abc import Sequence

import numpy as np

from .ragged import Ragged


def inverse_frequencies(documents: Ragged, words: int) -> np.ndarray:
    """Return ln(documents / documents with the word). A word that is in none counts as being in one."""
    frequencies = np.bincount(documents.distinct().values, minlength=words)
    return np.log(max(len(documents), 1) / np.maximum(frequencies, 1))


def means(documents: Ragged, weights: np.ndarray) -> np.ndarray:
    """Return each document's mean of `weights`, which has a value for each of `documents.values`."""
    return documents.holding(weights).sums() / np.maximum(documents.lengths, 1)


def normalised(weights: Sequence[float] | np.ndarray) -> np.ndarray:
    """Scale to a sum of one. Weights that are all zero prefer nothing, so they become uniform."""
    total = math.fsum(weights)
    return np.asarray(weights, np.float64) / total if total > 0 else np.full(len(weights), 1 / max(len(weights), 1))


def caption_distribution(captions: Ragged, clips: Ragged) -> np.ndarray:
    """Return how likely each of a clip's captions is to be drawn: by its mean IDF among that clip's captions."""
    if (clips.lengths < 2).all():
        return np.ones(len(captions))
    by_clip = captions.merged(clips)
    frequencies = by_clip.totals_of_equals(1 / captions.totals_of_equals()).round()  # a caption counts once
    idf = np.log(clips.lengths[by_clip.rows] / frequencies)
    return _normalised_by_row(clips.holding(means(captions, idf)))


def replacement_weights(captions: Ragged, idf: np.ndarray) -> np.ndarray:
    """Return each word's distance below its caption's highest TF-IDF, scaled to a mean of one (Xie et al., 2019)."""
    lengths = captions.lengths[captions.rows]
    scores = captions.totals_of_equals() / lengths * idf[captions.values]
    highest = np.maximum.reduceat(scores, captions.offsets[:-1])[captions.rows]
    return _normalised_by_row(captions.holding(highest - scores)) * lengths


def replacement_distribution(counts: np.ndarray, idf: np.ndarray) -> np.ndarray:
    """Return each word's chance as a substitute: by its distance below the highest count × IDF (Xie et al., 2019)."""
    scores = counts * idf
    return normalised(scores.max(initial=0) - scores)


def _normalised_by_row(weights: Ragged) -> np.ndarray:
    rows = weights.rows
    totals = weights.sums()[rows]
    return np.divide(weights.values, totals, out=1 / weights.lengths[rows], where=totals > 0)
