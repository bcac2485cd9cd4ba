"""The `score` and `compare` commands: any system's predictions against references. Files need no artifacts."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.outputs import Output
from ...pipeline.base.tasks import TASKS
from ...pipeline.corpora.columns import TableOptions
from ...pipeline.tables.formats import as_csv
from ..scoring.captions import Scorer
from ..scoring.metric import RANDOMISATION_TRIALS, Metrics
from ..scoring.official import OfficialOptions
from ..scoring.references import ReferenceFile, match_predictions
from ..scoring.scores import Comparison, Scores

if TYPE_CHECKING:
    from ...pipeline.workspace.workspace import Workspace

log = logging.getLogger(__name__)

Rows = Sequence[tuple[str, str]]  # names and predictions


@dataclass(frozen=True)
class ScoreRequest:
    references: Path | None
    task: str | None = None
    split: str | None = None
    table: TableOptions | None = None
    official: OfficialOptions | None = None
    partial: bool = False  # clips that lack a prediction are left out, and the result says so
    seed: int = 0
    trials: int = RANDOMISATION_TRIALS
    device: str = "auto"

    def read(self) -> ReferenceFile:
        if not self.references:
            raise AacpipeError("A file of predictions needs REFERENCES, as the last argument.")
        return ReferenceFile.read(self.references, self.task, self.split, self.table)


class _ByLabels(NamedTuple):
    metrics: Sequence[Metrics]  # of each system
    has_captions: bool


def score_files(predictions: Path, request: ScoreRequest, per_clip: Output | None = None) -> Scores:
    references = request.read()
    scores = score_rows(str(predictions), references.predictions(predictions), references, request)
    if per_clip:
        per_clip.write(as_csv(*scores.as_table(), name=per_clip.path))
    return scores


def score_rows(source: str, rows: Rows, references: ReferenceFile, request: ScoreRequest) -> Scores:
    """Score one system's rows. Messages call it `source`."""
    predictions = match_predictions(rows, references.texts, source=source, partial=request.partial)
    texts = {name: texts for name, texts in references.texts.items() if name in predictions}
    scores = Scorer(texts, references.task, request.official).score(predictions, seed=request.seed)
    return replace(scores, missing=len(references.texts) - len(texts))


def compare(workspace: "Workspace", a: str, b: str, request: ScoreRequest) -> Comparison:
    """Test the difference between two systems, each a file of predictions or a run, on the clips that both have."""
    runs = [system for system in (a, b) if not _is_table(Path(system))]
    of_runs, references, by_labels = (
        _predictions_of_runs(workspace, runs, request) if runs else ({}, request.read(), None)
    )
    predictions = []
    for system in (a, b):
        rows = of_runs[system] if system in runs else references.predictions(Path(system))
        predictions.append(match_predictions(rows, references.texts, source=system, partial=request.partial))
    of_a, of_b = predictions
    texts = {name: texts for name, texts in references.texts.items() if name in of_a and name in of_b}
    if not texts:
        raise AacpipeError(f"{a} and {b} have no clip in common. Predict the same split in both.")
    shows_texts = not by_labels or by_labels.has_captions or bool(request.official and request.official.metrics)
    scorer = Scorer(texts, references.task, request.official, warns=shows_texts)
    comparison = scorer.compare(of_a, of_b, request.trials, request.seed, by_labels.metrics if by_labels else ({}, {}))
    return replace(
        comparison,
        shows_texts=shows_texts,
        missing=len(references.texts) - len(texts),
        names=(a, b) if runs else ("", ""),
    )


def _is_table(path: Path) -> bool:
    from ..runs.run import EXPORT_FILE

    if path.suffix.lower() in (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx") and not path.exists():
        raise AacpipeError(f"The file {path} does not exist.")
    return path.exists() and not (path.is_dir() or path.suffix == ".pt" or path.name == EXPORT_FILE)


def _predictions_of_runs(
    workspace: "Workspace", runs: list[str], request: ScoreRequest
) -> tuple[Mapping[str, Rows], ReferenceFile, "_ByLabels | None"]:
    """Return the runs' rows on one split, the references, and two runs' metrics of labels if both have those.

    The references are those of the runs' dataset, unless a file is named.
    """
    from ..runs.choice import dataset_for, record_of
    from ..runs.evaluations import label_metrics_of, prediction_names
    from .evaluate import fresh_evaluation
    from .evaluating import EvaluateRequest

    folders = [request.references] if request.references and request.references.is_dir() else []
    dataset = dataset_for(workspace, record_of(workspace, runs[0]), folders)
    captions, evaluations, tasks, split = {}, [], set(), request.split
    for run in runs:
        evaluation = fresh_evaluation(workspace, run, dataset, EvaluateRequest(split, device=request.device))
        captions[run], split = evaluation.captions, evaluation.split
        evaluations.append(evaluation)
        tasks.add(evaluation.summary["task"])
        if evaluation.bias:
            log.warning("The run '%s' %s", run, evaluation.bias)
    if len(tasks) > 1:
        raise AacpipeError(f"The runs have learned different tasks: {' and '.join(sorted(tasks))}.")
    clips = list(dict.fromkeys(clip for run in runs for clip in captions[run]))
    names = dict(zip(clips, prediction_names(clips), strict=True))
    rows = {run: [(names[clip], caption) for clip, caption in captions[run].items()] for run in runs}
    task = request.task or tasks.pop()
    if request.references and not folders:
        return rows, replace(request, task=task, split=None).read(), None
    texts = {names[clip]: list(dataset.listing.texts[clip]) for clip in clips if dataset.listing.texts[clip]}
    if not texts:
        raise AacpipeError(f"The split '{split}' has no references to score against.")
    log.info("The references are the split '%s' of %s.", split, dataset.label)
    metrics = label_metrics_of(dataset, evaluations) if len(runs) == 2 else []
    by_labels = _ByLabels(metrics, evaluations[0].summary["has_captions"]) if metrics else None
    return rows, ReferenceFile(dataset.path or dataset.home, TASKS[task], texts), by_labels
