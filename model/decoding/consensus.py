"""Choosing among the beam's captions by how well each agrees with all else that the model might say, and hears.

The first part is minimum Bayes risk decoding (Kumar and Byrne, 2004), with CIDEr's measure on single words.
"""

import numpy as np

from .beam import Hypothesis
from .guidance import NO_KEYWORD, Guide

_WORTH_NAMING = 0.3  # a caption gains by a keyword that is likelier than this, and loses by any other
_KEYWORD_WEIGHT = 1 / 16


def with_consensus_first(
    hypotheses: list[Hypothesis], pool: int, counts: np.ndarray, heard: np.ndarray, guide: Guide, weight: float
) -> list[Hypothesis]:
    """Move one of the first `pool` hypotheses to the front: the best by its score plus `weight` times its agreement.

    `counts` tells how often each word is expected in a caption of this clip, and `heard` how likely each keyword is.
    """
    importance, keyword_of_word = guide.rarity.numpy() ** 2, guide.keyword.numpy()
    usual_norm = np.sqrt(importance @ counts)

    def merit(hypothesis: Hypothesis) -> float:
        words = sorted(set(hypothesis.tokens))
        norms = usual_norm * np.sqrt(importance[words].sum())
        with_captions = importance[words] @ counts[words] / norms if norms else 0
        with_tagger = sum(heard[keyword] - _WORTH_NAMING for keyword in set(keyword_of_word[words]) - {NO_KEYWORD})
        return hypothesis.score + weight * (with_captions + _KEYWORD_WEIGHT * with_tagger)

    best = max(hypotheses[:pool], key=merit)
    return [best, *(other for other in hypotheses if other is not best)]
