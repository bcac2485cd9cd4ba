"""The results of scoring one system, and of testing two against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...pipeline.base.wording import aligned
from ...pipeline.tables.formats import as_csv
from .metric import (
    RANDOMISATION_TRIALS,
    Interval,
    Metric,
    bootstrap_intervals,
    clip_count,
    figure,
    not_computed,
    randomisation_p_values,
    title,
)
from .transcripts import BY_CHARACTER_NOTE

PREDICTION_COLUMNS = ("file_name", "caption_predicted")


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
    by_character: bool = False
    vocabulary: int = 0  # how many different words the predictions use
    sbert_model: str | None = None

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
        intervals = {name: list(interval) for name, interval in self.intervals.items()}
        counts = {"clips": self.clips, "missing": self.missing, "by_character": self.by_character}
        return {
            **self.corpus,
            "vocabulary": self.vocabulary,
            **counts,
            **_model_of(self),
            "intervals": intervals,
            "unavailable": self.unavailable,
        }

    def as_csv(self, name: Path) -> bytes:
        """Each clip's caption and scores, safe to open in a spreadsheet."""
        rows = zip(self.predictions, self.predictions.values(), *self.per_clip.values(), strict=True)
        return as_csv([*PREDICTION_COLUMNS, *self.per_clip], rows, name=name)

    def describe(self) -> str:
        rows = [(clip_count(self.clips, self.missing, self.noun), "score", "95% interval")]
        for name, score in self.corpus.items():
            low, high = self.intervals[name]
            interval = f"{figure(name, low)} to {figure(name, high)}"
            rows.append((title(name, self.sbert_model), figure(name, score), interval))
        rows.append(("Vocabulary", f"{self.vocabulary:,}", ""))
        return "\n".join(aligned(rows) + _notes(self))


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
    by_character: bool = False
    vocabularies: tuple[int, int] = (0, 0)
    sbert_model: str | None = None
    names: tuple[str, str] = ("", "")  # of runs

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
        counts = {
            "clips": self.clips,
            "missing": self.missing,
            "by_character": self.by_character,
            "trials": self.trials,
        }
        a, b = self.vocabularies
        vocabulary = {"a": a, "b": b, "difference": b - a}
        return {**metrics, "vocabulary": vocabulary, **counts, **_model_of(self), "unavailable": self.unavailable}

    def describe(self) -> str:
        rows = [(clip_count(self.clips, self.missing, self.noun), "A", "B", "B - A", "p")]
        for name, p_value in self.p_values.items():
            a, b = self.a[name], self.b[name]
            gap = figure(name, b - a, sign="+")
            rows.append(
                (title(name, self.sbert_model), figure(name, a), figure(name, b), gap, f"{max(p_value, 1e-4):.4f}")
            )
        a, b = self.vocabularies
        rows.append(("Vocabulary", f"{a:,}", f"{b:,}", f"{b - a:+,}", ""))
        who = ["A is {}, and B is {}.".format(*self.names)] if all(self.names) else []
        note = f"p is the chance of so wide a gap between equal systems (paired randomisation, {self.trials} trials)."
        return "\n".join([*who, *aligned(rows), note, *_notes(self)])


def _model_of(result: Scores | Comparison) -> dict[str, str]:
    return {"sbert_model": result.sbert_model} if result.sbert_model else {}


def _notes(result: Scores | Comparison) -> list[str]:
    return not_computed(result.unavailable) + ([BY_CHARACTER_NOTE] if result.by_character else [])
