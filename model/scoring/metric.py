"""The shape of every metric: statistics that add up over clips, and a formula that turns their sum into a score.

Resampling a corpus then costs one matrix product, whatever the metric.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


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
