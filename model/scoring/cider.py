"""CIDEr-D (Vedantam et al. 2015), as the COCO caption scorer computes it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .metric import Metric
from .ngrams import MAX_ORDER, Counts, Ngrams, cells_of

LENGTH_SIGMA_WORDS = 6.0
SCALE = 10.0


def cider(ngrams: Ngrams) -> Metric:
    """Score each prediction against its clip's references. N-grams are weighted by their rarity among these clips."""
    clip = ngrams.clip_of_reference
    similarity = np.zeros(len(clip))  # one for each reference
    for predicted, referenced in ngrams.orders:
        idf = _inverse_document_frequencies(ngrams, referenced)
        clipped = np.minimum(referenced.count, predicted.count_of(clip[referenced.caption], referenced.ngram))
        products = np.bincount(referenced.caption, clipped * referenced.count * idf[referenced.ngram] ** 2, len(clip))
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
    for _, counts in ngrams.orders:
        idf = _inverse_document_frequencies(ngrams, counts)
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


def _inverse_document_frequencies(ngrams: Ngrams, referenced: Counts) -> np.ndarray:
    cells = np.sort(cells_of(ngrams.clip_of_reference[referenced.caption], referenced.ngram))
    once_a_clip = cells[np.diff(cells, prepend=-1) > 0].astype(np.int32)
    return np.log(ngrams.clips / np.maximum(1, np.bincount(once_a_clip, minlength=referenced.width)))


def _norms(counts: Counts, idf: np.ndarray, captions: int) -> np.ndarray:
    norms = np.sqrt(np.bincount(counts.caption, (counts.count * idf[counts.ngram]) ** 2, captions))
    return np.where(norms > 0, norms, 1)  # a zero vector's products are zero anyway


def _length_penalty(predicted: np.ndarray, referenced: np.ndarray) -> np.ndarray:
    # The official scorer counts bigrams, not words: captions of no word and of one word are equally long.
    difference = np.maximum(predicted, 1) - np.maximum(referenced, 1)
    return np.exp(-(difference**2) / (2 * LENGTH_SIGMA_WORDS**2))


Tokens = Sequence[int]
Ngram = tuple[int, ...]


class _Vector(NamedTuple):
    weights: dict[Ngram, float]
    norms: list[float]  # of each order
    length: int


class CiderReward:
    def __init__(self, references: Sequence[Sequence[Tokens]]) -> None:
        """N-grams are weighted by their rarity among these clips."""
        self._clips = len(references)
        self._uses = Counter(ngram for own in references for ngram in {n for each in own for n in _ngrams(each)})

    def __call__(self, captions: Iterable[Tokens], references: Iterable[Tokens]) -> list[float]:
        """The score of each caption of one clip."""
        wanted = list(map(self._vector, references))
        return [
            SCALE / MAX_ORDER * sum(_similarity(said, each) for each in wanted) / len(wanted)
            for said in map(self._vector, captions)
        ]

    def _vector(self, tokens: Tokens) -> _Vector:
        weights, squares = {}, [0.0] * MAX_ORDER
        for ngram, count in Counter(_ngrams(tokens)).items():
            weights[ngram] = count * math.log(self._clips / self._uses.get(ngram, 1))
            squares[len(ngram) - 1] += weights[ngram] ** 2
        return _Vector(weights, [math.sqrt(each) or 1 for each in squares], len(tokens))


def _ngrams(tokens: Tokens) -> list[Ngram]:
    orders = range(1, MAX_ORDER + 1)
    return [tuple(tokens[start : start + order]) for order in orders for start in range(len(tokens) - order + 1)]


def _similarity(said: _Vector, wanted: _Vector) -> float:
    cosines = sum(
        min(said.weights[ngram], weight) * weight / (said.norms[len(ngram) - 1] * wanted.norms[len(ngram) - 1])
        for ngram, weight in wanted.weights.items()
        if ngram in said.weights
    )
    return cosines * math.exp(-((said.length - wanted.length) ** 2) / (2 * LENGTH_SIGMA_WORDS**2))
