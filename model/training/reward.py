"""CIDEr-D of token sequences, with the weights of its n-grams fixed beforehand, as training needs it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..scoring.cider import LENGTH_SIGMA_WORDS, SCALE
from ..scoring.ngrams import MAX_ORDER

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
