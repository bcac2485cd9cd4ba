"""The shape of every metric: statistics that add up over clips, and a formula that turns their sum into a score.

Resampling a corpus then costs one matrix product, whatever the metric.
"""

from collections.abc import Callable, Iterator, Mapping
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


BOOTSTRAP_SAMPLES = 1000
RANDOMISATION_TRIALS = 10_000
CELLS_PER_BATCH = 1 << 22  # draws x clips held in memory at once
TIE_TOLERANCE = 1e-12  # a rounding error must not turn a tie into evidence

Interval = tuple[float, float]


def bootstrap_intervals(
    metrics: Mapping[str, Metric], *, samples: int = BOOTSTRAP_SAMPLES, seed: int = 0
) -> dict[str, Interval]:
    """Return each metric's 95% percentile interval over corpora of clips drawn with replacement."""
    random = np.random.default_rng(seed)
    clips = _clip_count(metrics)
    scores: dict[str, list[np.ndarray]] = {name: [] for name in metrics}
    tables = {id(each.statistics): each.statistics for each in metrics.values()}  # the orders of BLEU share one
    for size in _batch_sizes(samples, clips):
        times_drawn = np.empty((size, clips))
        for row in times_drawn:
            row[:] = np.bincount(random.integers(clips, size=clips), minlength=clips)
        sums = {key: times_drawn @ table for key, table in tables.items()}
        for name, metric in metrics.items():
            scores[name].append(metric.formula(sums[id(metric.statistics)]))
    bounds = {name: np.percentile(np.concatenate(batches), [2.5, 97.5]) for name, batches in scores.items()}
    return {name: (float(low), float(high)) for name, (low, high) in bounds.items()}


def randomisation_p_values(
    a: Mapping[str, Metric], b: Mapping[str, Metric], *, trials: int = RANDOMISATION_TRIALS, seed: int = 0
) -> dict[str, float]:
    """Return, for each metric, how often swapping the systems' outputs clip by clip opens as wide a gap.

    The test is two-sided, and counts the observed assignment as one of the trials, so p is never 0.
    """
    random = np.random.default_rng(seed)
    clips = _clip_count(a)
    as_wide = dict.fromkeys(a, 0)
    for size in _batch_sizes(trials, clips):
        swapped = random.integers(2, size=(size, clips)).astype(float)
        for name in a:
            gaps = _gaps_after_swapping(a[name], b[name], swapped)
            as_wide[name] += int(np.sum(gaps >= abs(a[name].corpus - b[name].corpus) - TIE_TOLERANCE))
    return {name: (count + 1) / (trials + 1) for name, count in as_wide.items()}


def _gaps_after_swapping(a: Metric, b: Metric, swapped: np.ndarray) -> np.ndarray:
    moved = swapped @ (b.statistics - a.statistics)  # (trials, k)
    return np.abs(a.formula(a.statistics.sum(axis=0) + moved) - b.formula(b.statistics.sum(axis=0) - moved))


def _clip_count(metrics: Mapping[str, Metric]) -> int:
    return len(next(iter(metrics.values())).statistics)


def _batch_sizes(total: int, clips: int) -> Iterator[int]:
    size = max(1, CELLS_PER_BATCH // clips)
    return (min(size, total - start) for start in range(0, total, size))
