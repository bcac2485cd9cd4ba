"""The results of scoring one system, and of testing two against each other."""

from dataclasses import dataclass, field
from typing import Any

from ...pipeline.base.wording import aligned, counted
from .metric import LABEL_METRICS, Interval, figure, not_computed, title
from .transcripts import BY_CHARACTER_NOTE

PREDICTION_COLUMNS = ("file_name", "caption_predicted")


@dataclass(frozen=True, kw_only=True)
class _Result:
    """What was scored, and how."""

    clips: int
    missing: int = 0  # clips that have references but were left out for want of a prediction
    noun: str  # for a clip
    by_character: bool
    sbert_model: str | None
    unavailable: dict[str, str]  # metric -> why it was asked for in vain

    def as_json(self) -> dict[str, Any]:
        counts = {"clips": self.clips, "missing": self.missing, "by_character": self.by_character}
        model = {"sbert_model": self.sbert_model} if self.sbert_model else {}
        return {**counts, **model, "unavailable": self.unavailable}

    def _heading(self) -> str:
        total = counted(self.clips + self.missing, self.noun)
        return f"only {self.clips:,} of {total}" if self.missing else total

    def _notes(self) -> list[str]:
        return not_computed(self.unavailable) + ([BY_CHARACTER_NOTE] if self.by_character else [])


@dataclass(frozen=True, kw_only=True)
class Scores(_Result):
    """Scores by metric: captions' on the official scorer's scale (CIDEr-D 0.48, not 48), the others in percent."""

    corpus: dict[str, float]
    intervals: dict[str, Interval]  # 95% bootstrap
    predictions: dict[str, str] = field(repr=False)  # clip name -> what was scored
    per_clip: dict[str, list[float]] = field(repr=False)  # in the order of `predictions`
    vocabulary: int  # how many different words the predictions use

    def as_json(self) -> dict[str, Any]:
        intervals = {name: list(interval) for name, interval in self.intervals.items()}
        return {**self.corpus, "vocabulary": self.vocabulary, "intervals": intervals, **super().as_json()}

    def as_table(self) -> tuple[list[str], list[list[Any]]]:
        """Return a header, and a row with each clip's caption and scores."""
        rows = zip(self.predictions, self.predictions.values(), *self.per_clip.values(), strict=True)
        return [*PREDICTION_COLUMNS, *self.per_clip], list(map(list, rows))

    def describe(self) -> str:
        rows = [(self._heading(), "score", "95% interval")]
        for name, score in self.corpus.items():
            interval = " to ".join(figure(name, bound) for bound in self.intervals[name])
            rows.append((title(name, self.sbert_model), figure(name, score), interval))
        rows.append(("Vocabulary", f"{self.vocabulary:,}", ""))
        return "\n".join(aligned(rows) + self._notes())


@dataclass(frozen=True, kw_only=True)
class Comparison(_Result):
    """Two systems' corpus scores on the same clips, and each difference's two-sided p-value, keyed by metric."""

    a: dict[str, float]
    b: dict[str, float]
    p_values: dict[str, float]
    trials: int
    vocabularies: tuple[int, int]
    names: tuple[str, str] = ("", "")  # of runs
    shows_texts: bool = True  # false where the references are only the words of labels

    def as_json(self) -> dict[str, Any]:
        metrics = {name: _gap(self.a[name], self.b[name]) | {"p_value": p} for name, p in self.p_values.items()}
        return {**metrics, "vocabulary": _gap(*self.vocabularies), "trials": self.trials, **super().as_json()}

    def describe(self) -> str:
        rows = [(self._heading(), "A", "B", "B - A", "p")]
        for name, p_value in self.p_values.items():
            if not (self.shows_texts or name in LABEL_METRICS):
                continue
            a, b = self.a[name], self.b[name]
            figures = figure(name, a), figure(name, b), figure(name, b - a, sign="+")
            rows.append((title(name, self.sbert_model), *figures, f"{max(p_value, 1e-4):.4f}"))
        a, b = self.vocabularies
        if self.shows_texts:
            rows.append(("Vocabulary", f"{a:,}", f"{b:,}", f"{b - a:+,}", ""))
        legend = ["A is {}, and B is {}.".format(*self.names)] if all(self.names) else []
        note = f"p is the chance of so wide a gap between equal systems (paired randomisation, {self.trials} trials)."
        return "\n".join([*legend, *aligned(rows), note, *self._notes()])


def _gap(a: float, b: float) -> dict[str, float]:
    return {"a": a, "b": b, "difference": b - a}
