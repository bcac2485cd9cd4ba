"""The result of testing two systems against each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...pipeline.wording import aligned
from .metric import Metric
from .report import clip_count, figure, not_computed, title
from .resampling import RANDOMISATION_TRIALS, randomisation_p_values


@dataclass(frozen=True)
class Comparison:
    """Two systems' corpus scores on the same clips, and each difference's two-sided p-value, keyed by metric."""

    a: dict[str, float]
    b: dict[str, float]
    p_values: dict[str, float]
    clips: int
    trials: int
    unavailable: dict[str, str] = field(default_factory=dict)
    missing: int = 0  # clips that have references but were left out for want of a prediction
    noun: str = "clip"

    @classmethod
    def of(
        cls, a: Mapping[str, Metric], b: Mapping[str, Metric], *, trials: int = RANDOMISATION_TRIALS, seed: int = 0
    ) -> "Comparison":
        """Test the metrics that both systems have."""
        a = {name: metric for name, metric in a.items() if name in b}
        return cls(
            a={name: a[name].corpus for name in a},
            b={name: b[name].corpus for name in a},
            p_values=randomisation_p_values(a, b, trials=trials, seed=seed),
            clips=len(next(iter(a.values())).statistics),
            trials=trials,
        )

    def as_json(self) -> dict[str, Any]:
        metrics = {
            name: {"a": self.a[name], "b": self.b[name], "difference": self.b[name] - self.a[name], "p_value": p_value}
            for name, p_value in self.p_values.items()
        }
        counts = {"clips": self.clips, "missing": self.missing, "trials": self.trials}
        return {**metrics, **counts, "unavailable": self.unavailable}

    def describe(self) -> str:
        rows = [(clip_count(self.clips, self.missing, self.noun), "A", "B", "B - A", "p")]
        for name, p_value in self.p_values.items():
            a, b = self.a[name], self.b[name]
            gap = figure(name, b - a, sign="+")
            rows.append((title(name), figure(name, a), figure(name, b), gap, f"{max(p_value, 1e-4):.4f}"))
        note = f"p is the chance of so wide a gap between equal systems (paired randomisation, {self.trials} trials)."
        return "\n".join([*aligned(rows), note, *not_computed(self.unavailable)])
