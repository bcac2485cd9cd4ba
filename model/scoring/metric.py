"""The shape of every metric: statistics that add up over clips, and a formula that turns their sum into a score.

Resampling a corpus then costs one matrix product, whatever the metric.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...pipeline.base.wording import counted

TITLES = {
    **{f"bleu_{order}": f"BLEU-{order}" for order in (1, 2, 3, 4)},
    "rouge_l": "ROUGE-L",
    "cider_d": "CIDEr-D",
    "meteor": "METEOR",
    "spice": "SPICE",
    "spider": "SPIDEr",
    "wer": "WER %",
    "bleu": "BLEU",
    "exact_match": "Exact match %",
    "accuracy": "Token accuracy %",
    "perplexity": "Perplexity",
}
LOWER_IS_BETTER = ("wer", "perplexity")
_OF_TWO_DECIMALS = ("wer", "bleu", "exact_match", "accuracy", "perplexity")


@dataclass(frozen=True, eq=False)
class Metric:
    """One metric, measured on one system's output."""

    statistics: np.ndarray  # (clips, k)
    formula: Callable[[np.ndarray], np.ndarray]  # (..., k) sums -> (...) scores

    @classmethod
    def mean_of(cls, clip_scores: ArrayLike) -> "Metric":
        """Return the metric whose corpus score is the mean of the clips' scores."""
        scores = np.asarray(clip_scores, dtype=float)
        return cls(np.column_stack([scores, np.ones_like(scores)]), lambda sums: sums[..., 0] / sums[..., 1])

    @property
    def corpus(self) -> float:
        return float(self.formula(self.statistics.sum(axis=0)))

    @property
    def per_clip(self) -> np.ndarray:
        return self.formula(self.statistics)


def title(metric: str) -> str:
    return TITLES.get(metric, metric)


def figure(metric: str, score: float, decimals: int = 4, sign: str = "") -> str:
    return f"{score:{sign}.{2 if metric in _OF_TWO_DECIMALS else decimals}f}"


def not_computed(unavailable: Mapping[str, str]) -> list[str]:
    return [f"Not computed: {', '.join(map(title, unavailable))}"] if unavailable else []


def clip_count(scored: int, missing: int, noun: str = "clip") -> str:
    return f"only {scored:,} of {scored + missing:,} {noun}s" if missing else counted(scored, noun)
