"""CIDEr-D (Vedantam et al. 2015), as the COCO caption scorer computes it."""

from collections.abc import Iterator

import numpy as np

from .metric import Metric
from .ngrams import MAX_ORDER, Counts, Ngrams, cells_of

LENGTH_SIGMA_WORDS = 6.0
SCALE = 10.0


def cider(ngrams: Ngrams) -> Metric:
    """Score each prediction against its clip's references. An n-gram weighs by its rarity among all of those."""
    clip = ngrams.clip_of_reference
    similarity = np.zeros(len(clip))  # one for each reference
    for (predicted, referenced), idf in zip(ngrams.orders, _idfs(ngrams), strict=True):
        shared = ngrams.shared(predicted, referenced)[0]
        products = np.bincount(referenced.caption, shared * referenced.count * idf[referenced.ngram] ** 2, len(clip))
        similarity += products / (_norms(predicted, idf, ngrams.clips)[clip] * _norms(referenced, idf, len(clip)))
    similarity *= _length_penalty(ngrams.prediction_lengths[clip], ngrams.reference_lengths)
    return Metric.mean_of(SCALE / MAX_ORDER * np.bincount(clip, similarity) / ngrams.references_per_clip)


def cider_of_each_as_constant(ngrams: Ngrams) -> np.ndarray:
    """Return, for each reference, the corpus score of giving that one caption for every clip.

    The score is a sum over the caption's n-grams. What an n-gram earns depends only on the caption's length and on
    which repeat it is, so it is summed over the references once for each of those, and not once for each caption.
    """
    lengths = ngrams.reference_lengths
    share = 1 / (ngrams.clips * ngrams.references_per_clip[ngrams.clip_of_reference])
    scores = np.zeros(len(lengths))
    for (_, counts), idf in zip(ngrams.orders, _idfs(ngrams), strict=True):
        norms = _norms(counts, idf, len(lengths))
        for repeat in range(1, counts.count.max(initial=0) + 1):
            counts = counts.where(counts.count >= repeat)
            offered = counts.count * idf[counts.ngram] ** 2 * (share / norms)[counts.caption]
            length_of_cell = lengths[counts.caption]
            for length in np.unique(length_of_cell):
                earned = np.bincount(counts.ngram, offered * _length_penalty(length, lengths)[counts.caption])
                takers = counts.where(length_of_cell == length)
                scores += np.bincount(takers.caption, earned[takers.ngram], len(lengths)) / norms
    return SCALE / MAX_ORDER * scores


def _idfs(ngrams: Ngrams) -> Iterator[np.ndarray]:
    """Yield each order's inverse document frequencies. The references of a clip are one document."""
    for _, referenced in ngrams.orders:
        cells = np.sort(cells_of(ngrams.clip_of_reference[referenced.caption], referenced.ngram))
        cells = cells[np.diff(cells, prepend=-1) > 0].astype(np.int32)  # each n-gram, once for each clip
        yield np.log(ngrams.clips / np.maximum(1, np.bincount(cells, minlength=referenced.width)))


def _norms(counts: Counts, idf: np.ndarray, captions: int) -> np.ndarray:
    """Return the length of each caption's TF-IDF vector."""
    norms = np.sqrt(np.bincount(counts.caption, (counts.count * idf[counts.ngram]) ** 2, captions))
    return np.where(norms > 0, norms, 1)  # a zero vector's products are zero anyway


def _length_penalty(predicted: np.ndarray, referenced: np.ndarray) -> np.ndarray:
    # The official scorer counts bigrams, not words: captions of no word and of one word are equally long.
    difference = np.maximum(predicted, 1) - np.maximum(referenced, 1)
    return np.exp(-(difference**2) / (2 * LENGTH_SIGMA_WORDS**2))
