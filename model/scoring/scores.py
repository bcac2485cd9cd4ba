"""The result of scoring one system."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...pipeline.wording import aligned
from .metric import Metric
from .report import clip_count, figure, not_computed, title
from .resampling import Interval, bootstrap_intervals


@dataclass(frozen=True)
class Scores:
    """Scores by metric: captions' on the official scorer's scale (CIDEr-D 0.48, not 48), the others in percent."""

    corpus: dict[str, float]
    intervals: dict[str, Interval]  # 95% bootstrap
    predictions: dict[str, str] = field(repr=False)  # clip name -> what was scored
    per_clip: dict[str, Sequence[float]] = field(repr=False)  # in the order of `predictions`
    unavailable: dict[str, str] = field(default_factory=dict)  # metric -> why it was asked for in vain
    missing: int = 0  # clips that have references but were left out for want of a prediction
    noun: str = "clip"

    @classmethod
    def of(cls, metrics: Mapping[str, Metric], predictions: Mapping[str, str], *, seed: int = 0) -> "Scores":
        return cls(
            corpus={name: metric.corpus for name, metric in metrics.items()},
            intervals=bootstrap_intervals(metrics, seed=seed),
            predictions=dict(predictions),
            per_clip={name: metric.per_clip.tolist() for name, metric in metrics.items()},
        )

    @property
    def clips(self) -> int:
        return len(self.predictions)

    def as_json(self) -> dict[str, Any]:
        return {
            **self.corpus,
            "clips": self.clips,
            "missing": self.missing,
            "intervals": {name: list(interval) for name, interval in self.intervals.items()},
            "unavailable": self.unavailable,
        }

    def describe(self) -> str:
        rows = [(clip_count(self.clips, self.missing, self.noun), "score", "95% interval")]
        for name, score in self.corpus.items():
            low, high = self.intervals[name]
            rows.append((title(name), figure(name, score), f"{figure(name, low)} to {figure(name, high)}"))
        return "\n".join(aligned(rows) + not_computed(self.unavailable))
