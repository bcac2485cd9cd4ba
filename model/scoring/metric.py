"""The shape of every metric: statistics that add up over clips, and a formula that turns their sum into a score.

Resampling a corpus then costs one matrix product, whatever the metric.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...pipeline.base.wording import counted


class Display(NamedTuple):
    title: str
    is_percent: bool = False  # or as coarse: two decimals say enough
    lower_is_better: bool = False


METRICS = {
    **{f"bleu_{order}": Display(f"BLEU-{order}") for order in (1, 2, 3, 4)},
    "rouge_l": Display("ROUGE-L"),
    "cider_d": Display("CIDEr-D"),
    "meteor": Display("METEOR"),
    "spice": Display("SPICE"),
    "spider": Display("SPIDEr"),
    "sbert_sim": Display("SBERT"),
    "fer": Display("Fluency errors", lower_is_better=True),
    "fense": Display("FENSE"),
    "spider_fl": Display("SPIDEr-FL"),
    "wer": Display("WER %", is_percent=True, lower_is_better=True),
    "bleu": Display("BLEU", is_percent=True),
    "exact_match": Display("Exact match %", is_percent=True),
    "accuracy": Display("Token accuracy %", is_percent=True),
    "perplexity": Display("Perplexity", is_percent=True, lower_is_better=True),
}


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


def title(metric: str, sbert_model: str | None = None) -> str:
    """A similarity means nothing without the name of its model."""
    if metric == "sbert_sim" and sbert_model:
        return f"SBERT ({sbert_model})"
    return METRICS[metric].title if metric in METRICS else metric


def figure(metric: str, score: float, decimals: int = 4, sign: str = "") -> str:
    return f"{score:{sign}.{2 if METRICS[metric].is_percent else decimals}f}"


def not_computed(unavailable: Mapping[str, str]) -> list[str]:
    return [f"Not computed: {', '.join(map(title, unavailable))}"] if unavailable else []


def clip_count(scored: int, missing: int, noun: str = "clip") -> str:
    return f"only {scored:,} of {scored + missing:,} {noun}s" if missing else counted(scored, noun)
