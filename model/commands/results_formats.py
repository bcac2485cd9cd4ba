"""A table of results as text, CSV, Markdown, LaTeX or JSON."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ...pipeline.base.outputs import Output
from ...pipeline.base.wording import aligned, markdown_table, plain_markdown
from ...pipeline.tables.formats import as_csv
from ..scoring.metric import METRICS, figure, title

FORMAT_OF_SUFFIX = {".csv": "csv", ".tsv": "csv", ".md": "markdown", ".tex": "latex", ".json": "json"}

_DEVIATION_NOTE = "A figure with ± is the mean and the sample standard deviation over seeds."
_IN_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "±": r"$\pm$", "–": "--"},
}

Rows = list[list[str]]


@dataclass(frozen=True)
class Figure:
    mean: float
    deviation: float | None  # none for one run
    values: list[float]


@dataclass(frozen=True)
class System:
    """One run, or several that differ only in their seed."""

    name: str
    runs: list[str]
    seeds: list[int]
    dataset: str
    split: str
    clips: int
    scores: dict[str, Figure]
    sbert_model: str | None
    settings: dict[str, Any]  # those in which the table's systems differ


@dataclass(frozen=True)
class ResultsTable:
    systems: list[System]
    notes: list[str]
    format: str = "text"
    path: Path | None = None  # where it was written

    def as_json(self) -> dict[str, Any]:
        return {"systems": list(map(asdict, self.systems)), "notes": self.notes}

    def describe(self) -> str:
        return f"Wrote the table to {self.path}." if self.path else self._as_text(Path())

    def written_to(self, output: Output) -> "ResultsTable":
        output.write(f"{self._as_text(output.path)}\n".encode(errors="backslashreplace"))
        return replace(self, path=output.path)

    def _as_text(self, name: Path) -> str:
        if self.format == "json":
            return json.dumps(self.as_json())
        if self.format == "csv":
            return self._as_csv(name)
        scores, settings = self._scores(), self._settings()
        notes = [_DEVIATION_NOTE] * any(each.runs[1:] for each in self.systems) + self.notes
        if self.format == "text":  # a terminal is narrow, so each system is a column
            lines, blank = aligned([*scores, *settings[1:]]), [""] * bool(settings[1:])
            return "\n".join([*lines[: len(scores)], *blank, *lines[len(scores) :], *([""] if notes else []), *notes])
        table, note = _MARKUP[self.format]
        tables = [list(map(list, zip(*scores, strict=True))), *([settings] if settings[1:] else [])]
        return "\n\n".join([*map(table, tables), *map(note, notes)])

    def _scores(self) -> Rows:
        systems = self.systems
        rows = [
            ["", *(each.name for each in systems)],
            ["Runs", *(str(len(each.runs)) for each in systems)],
            ["Scored on", *(f"{each.dataset}/{each.split}" for each in systems)],
        ]
        for metric in self._metrics:
            for model in (
                dict.fromkeys(each.sbert_model for each in systems if each.sbert_model)
                if metric == "sbert_sim"
                else [None]
            ):
                cells = (
                    _cell(metric, each.scores.get(metric) if model in (None, each.sbert_model) else None)
                    for each in systems
                )
                rows.append([title(metric, model) if metric in METRICS else "Vocabulary", *cells])
        return rows

    def _settings(self) -> Rows:
        rows = [[key, *(_setting(each, key) or "–" for each in self.systems)] for key in self._keys]
        return [["Setting", *(each.name for each in self.systems)], *rows]

    def _as_csv(self, name: Path) -> str:
        header = ["name", "runs", "seeds", "dataset", "split", "clips"]
        header += (f"{metric}{end}" for metric in self._metrics for end in ("", "_deviation"))
        rows: list[list[object]] = []
        for each in self.systems:
            figures = (each.scores.get(metric) for metric in self._metrics)
            numbers = (number for own in figures for number in ((own.mean, own.deviation) if own else (None, None)))
            rows.append(
                [each.name, len(each.runs), " ".join(map(str, each.seeds)), each.dataset, each.split, each.clips]
            )
            rows[-1] += [*numbers, each.sbert_model, *(_setting(each, key) for key in self._keys)]
        return as_csv([*header, "sbert_model", *self._keys], rows, name=name).decode().rstrip("\n")

    @property
    def _metrics(self) -> list[str]:
        return [metric for metric in (*METRICS, "vocabulary") if any(metric in each.scores for each in self.systems)]

    @property
    def _keys(self) -> list[str]:
        return list(dict.fromkeys(key for each in self.systems for key in each.settings))


def _cell(metric: str, score: Figure | None) -> str:
    if not score:
        return "–"
    numbers = [score.mean] if score.deviation is None else [score.mean, score.deviation]
    return " ± ".join(figure(metric, each, 3) if metric in METRICS else f"{each:.0f}" for each in numbers)


def _setting(system: System, key: str) -> str:
    value = system.settings.get(key, "")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _latex_table(rows: Sequence[Sequence[str]]) -> str:
    """It needs no package."""
    header, *body = (" & ".join(map(_plain_latex, row)) + r" \\" for row in rows)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"])


def _plain_latex(text: str) -> str:
    return re.sub(r"\s+", " ", text).translate(str.maketrans(_IN_LATEX))


_MARKUP: dict[str, tuple[Callable[[Rows], str], Callable[[str], str]]] = {
    "markdown": (markdown_table, plain_markdown),
    "latex": (_latex_table, _plain_latex),
}
