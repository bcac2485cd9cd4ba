"""Each run's captions and scores on one split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.tasks import TASKS, Task
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.workspace import Workspace
from ..commands.evaluate import fresh_evaluation
from ..runs.choice import chosen_runs
from ..runs.evaluations import Evaluation
from ..runs.record import RunRecord
from ..runs.run import MODEL_FILE, Run
from ..scoring.captions import main_metric

References = Mapping[ClipId, Sequence[str]]


@dataclass(frozen=True)
class RunResult:
    label: str
    model_file: Path
    task: Task
    run: Run | None  # None for a model file that is not its folder's own
    record: RunRecord | None
    evaluation: Evaluation
    captions: dict[ClipId, str]
    clip_scores: dict[ClipId, float]  # by the task's main metric, of the clips that have references

    @cached_property
    def confidences(self) -> dict[ClipId, float]:
        return dict(zip(self.captions, self.evaluation.confidences, strict=False))  # only captioners have any


@dataclass(frozen=True)
class Results:
    split: str
    runs: list[RunResult]
    references: References  # of each clip that some run captioned, in the dataset's order
    left_out: list[str]  # why some runs are not here

    @property
    def task(self) -> Task:
        return self.runs[0].task


def gather_results(
    workspace: Workspace, dataset: Dataset, runs: Sequence[str], split: str | None, device: str
) -> Results:
    """A run that can't be evaluated is an error if it was asked for, and otherwise only if they all are."""
    results: list[RunResult] = []
    failures = {}
    for label, name, model_file in chosen_runs(workspace, runs):
        try:
            result = _result(label, model_file, dataset, fresh_evaluation(workspace, name, dataset, split, device))
            if results and result.task is not results[0].task:
                raise AacpipeError(
                    f"'{label}' has learned another task than '{results[0].label}', and needs its own report."
                )
            results.append(result)
            split = results[0].evaluation.split
        except AacpipeError as error:
            if runs:
                raise
            failures[label] = error
    if not results:
        raise next(iter(failures.values()))
    captioned = {clip for result in results for clip in result.captions}
    references = {clip: texts for clip, texts in dataset.listing.texts.items() if clip in captioned}
    left_out = [f"The run '{label}' is left out. {error}" for label, error in failures.items()]
    return Results(results[0].evaluation.split, results, references, left_out)


def _result(label: str, model_file: Path, dataset: Dataset, evaluation: Evaluation) -> RunResult:
    run = Run(model_file.parent) if model_file.name == MODEL_FILE else None
    task, captions, clip_scores = TASKS[evaluation.summary["task"]], evaluation.captions, {}
    if scored := {repr(clip): clip for clip in captions if dataset.listing.texts[clip]}:
        references = {name: dataset.listing.texts[clip] for name, clip in scored.items()}
        metric = main_metric(task, {name: captions[clip] for name, clip in scored.items()}, references)
        clip_scores = dict(zip(scored.values(), metric.per_clip.tolist(), strict=True))
    return RunResult(label, model_file, task, run, run.read() if run else None, evaluation, captions, clip_scores)
