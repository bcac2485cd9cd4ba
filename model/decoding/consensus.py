"""Choosing among the beam's captions by how well each agrees with all else that the model might say.

This is minimum Bayes risk decoding (Kumar and Byrne, 2004), with CIDEr's measure on single words.
"""

import numpy as np

from .beam import Hypothesis


def with_consensus_first(
    hypotheses: list[Hypothesis], pool: int, counts: np.ndarray, rarity: np.ndarray, weight: float
) -> list[Hypothesis]:
    """Move one of the first `pool` hypotheses to the front: the best by its score plus `weight` times its agreement.

    `counts` tells how often each word is expected in a caption of this clip, and `rarity` how much it matters.
    """
    importance = rarity**2
    usual_norm = np.sqrt(importance @ counts)

    def merit(hypothesis: Hypothesis) -> float:
        words = sorted(set(hypothesis.tokens))
        norms = usual_norm * np.sqrt(importance[words].sum())
        return hypothesis.score + (weight * importance[words] @ counts[words] / norms if norms else 0)

    best = max(hypotheses[:pool], key=merit)
    return [best, *(other for other in hypotheses if other is not best)]
