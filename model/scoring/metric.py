"""The shape of every metric: statistics that add up over clips, and a formula that turns their sum into a score.

Resampling a corpus then costs one matrix product, whatever the metric. Intervals and p-values come from that.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

BOOTSTRAP_SAMPLES = 1000
RANDOMISATION_TRIALS = 10_000
CELLS_PER_BATCH = 1 << 22  # draws x clips held in memory at once
TIE_TOLERANCE = 1e-12  # a rounding error must not turn a tie into evidence


class Display(NamedTuple):
    title: str
    is_percent: bool = False  # or on a scale as coarse, so that two decimals say enough
    lower_is_better: bool = False


METRICS = {
    "label_accuracy": Display("Label accuracy"),
    "macro_f1": Display("Macro F1"),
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
LABEL_METRICS = ("label_accuracy", "macro_f1")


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


Metrics = dict[str, Metric]  # by their keys in METRICS
Interval = tuple[float, float]


def title(metric: str, sbert_model: str | None = None) -> str:
    """Return a metric's name for people. A similarity means nothing without the name of its model."""
    if metric == "sbert_sim" and sbert_model:
        return f"SBERT ({sbert_model})"
    return METRICS[metric].title if metric in METRICS else metric


def figure(metric: str, score: float, decimals: int = 4, sign: str = "") -> str:
    return f"{score:{sign}.{2 if METRICS[metric].is_percent else decimals}f}"


def not_computed(unavailable: Mapping[str, str]) -> list[str]:
    return [f"Not computed: {', '.join(map(title, unavailable))}"] if unavailable else []


def bootstrap_intervals(metrics: Metrics, *, seed: int = 0) -> dict[str, Interval]:
    """Return each metric's 95% percentile interval over corpora of clips drawn with replacement."""
    random = np.random.default_rng(seed)
    scores: dict[str, list[float]] = {name: [] for name in metrics}
    for samples, clips in _batch_shapes(BOOTSTRAP_SAMPLES, metrics):
        drawn = (random.integers(clips, size=clips) for _ in range(samples))
        times_drawn = np.array([np.bincount(sample, minlength=clips) for sample in drawn], float)
        for name, metric in metrics.items():
            scores[name].extend(metric.formula(times_drawn @ metric.statistics))
    return {name: tuple(np.percentile(scores[name], [2.5, 97.5]).tolist()) for name in metrics}


def randomisation_p_values(a: Metrics, b: Metrics, trials: int, seed: int = 0) -> dict[str, float]:
    """Return, for each metric of both systems, how often swapping their outputs clip by clip opens as wide a gap.

    The test is two-sided, and counts the observed assignment as one of the trials, so p is never 0.
    """
    random = np.random.default_rng(seed)
    as_wide = {name: 0 for name in a if name in b}
    for shape in _batch_shapes(trials, a):
        swapped = random.integers(2, size=shape).astype(float)
        for name in as_wide:
            one, other = a[name], b[name]
            moved = swapped @ (other.statistics - one.statistics)  # (trials, k)
            gaps = one.formula(one.statistics.sum(axis=0) + moved) - other.formula(other.statistics.sum(axis=0) - moved)
            as_wide[name] += int(np.sum(np.abs(gaps) >= abs(one.corpus - other.corpus) - TIE_TOLERANCE))
    return {name: (count + 1) / (trials + 1) for name, count in as_wide.items()}


def derangement(clips: int) -> list[int]:
    """Return another clip for each, always the same. Joining a random order into one cycle moves them all."""
    order = np.random.default_rng(0).permutation(clips)
    return np.roll(order, 1)[order.argsort()].tolist()


def _batch_shapes(draws: int, metrics: Metrics) -> list[tuple[int, int]]:
    """Split a table of draws by clips into batches that fit in memory, and return their shapes."""
    clips = len(next(iter(metrics.values())).statistics)
    size = max(1, CELLS_PER_BATCH // clips)
    return [(min(size, draws - start), clips) for start in range(0, draws, size)]
