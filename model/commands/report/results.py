"""Each run's captions and scores on one split: its saved evaluation where that is fresh, or else a new one."""

import csv
import logging
import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....pipeline.base.errors import AacpipeError
from ....pipeline.base.tasks import TASKS, Task
from ....pipeline.corpora.corpus import ClipId
from ....pipeline.corpora.splits import named_split
from ....pipeline.freshness import Freshness
from ....pipeline.store.artifacts import Artifacts
from ...runs.evaluations import predictions_file, saved_evaluations
from ...runs.run import MODEL_FILE, Run, RunRecord, find_model_file, name_of_model
from ...scoring.metric import Metric
from ...scoring.transcripts import main_metric
from ..evaluate import default_split, evaluate

log = logging.getLogger(__name__)

References = Mapping[ClipId, Sequence[str]]


@dataclass(frozen=True)
class RunResult:
    label: str
    model_file: Path
    task: Task
    run: Run | None  # None for a model file that is not its folder's own
    record: RunRecord | None
    summary: dict[str, Any]  # as `evaluate --json` prints it
    captions: dict[ClipId, str]
    clip_scores: dict[ClipId, float]  # by the task's main metric, of the clips that have references
    score: float | None  # of them all


@dataclass(frozen=True)
class Results:
    split: str
    runs: list[RunResult]
    references: References  # of each clip that some run captioned, in the dataset's order
    left_out: list[str]  # why some runs are not here

    @property
    def task(self) -> Task:
        return self.runs[0].task


def gather_results(freshness: Freshness, runs: Sequence[str], *, split: str | None, device: str) -> Results:
    """A run that can't be evaluated is an error if it was asked for, and otherwise only if they all are."""
    models = _labelled_models(freshness.artifacts, runs or _current_runs(freshness.artifacts))
    results: list[RunResult] = []
    failures = {}
    for label, model_file in models.items():
        try:
            result = _result(freshness, label, model_file, split, device)
            if results and result.task is not results[0].task:
                raise AacpipeError(
                    f"'{label}' has learned another task than '{results[0].label}', and needs its own report."
                )
            results.append(result)
        except AacpipeError as error:
            if runs:
                raise
            failures[label] = error
        else:
            split = results[0].summary["split"]
    if not results:
        raise next(iter(failures.values()))
    captioned = {clip for result in results for clip in result.captions}
    references = {clip: texts for clip, texts in freshness.current_captions().items() if clip in captioned}
    left_out = [f"The run '{label}' is left out. {error}" for label, error in failures.items()]
    return Results(results[0].summary["split"], results, references, left_out)


def _current_runs(artifacts: Artifacts) -> list[str]:
    runs = [Run(path.parent) for path in sorted(artifacts.runs.glob(f"*/{MODEL_FILE}"))]
    if names := [run.name for run in runs if not run.is_set_aside]:
        return names
    raise AacpipeError(
        f"No run in {artifacts.runs} has a model. Train one with {artifacts.command('run', 'DATASET')}."
        + artifacts.hint_if_unused()
    )


def _labelled_models(artifacts: Artifacts, runs: Sequence[str]) -> dict[str, Path]:
    """Each model once, under its folder's name, or as it was given where two would be called alike."""
    models: dict[Path, tuple[str, str, Path]] = {}
    for given in runs:
        path = find_model_file(artifacts, given)
        models.setdefault(path.resolve(), (name_of_model(path), os.fspath(given), path))
    uses = Counter(name for name, _, _ in models.values())
    return {name if uses[name] == 1 else given: path for name, given, path in models.values()}


def _result(freshness: Freshness, label: str, model_file: Path, split: str | None, device: str) -> RunResult:
    run = Run(model_file.parent) if model_file.name == MODEL_FILE else None
    record = run.read() if run else None
    references = freshness.current_captions()

    def result(summary: dict[str, Any], predictions: Mapping[str, str]) -> RunResult:
        captions = _by_clip(predictions, summary["split"], references, Run(model_file.parent).read())
        task, scored = TASKS[summary.get("task", "captioning")], [clip for clip in captions if references[clip]]
        metric = _metric(task, scored, captions, references) if scored else None
        clip_scores = dict(zip(scored, metric.per_clip.tolist(), strict=True)) if metric else {}
        return RunResult(
            label, model_file, task, run, record, summary, captions, clip_scores, metric.corpus if metric else None
        )

    if run and record:
        usable = {clip for clip, key in freshness.current_audio(record.config.features).items() if key}
        split = named_split(
            split or default_split(usable & references.keys(), references, record), {clip[0] for clip in references}
        )
        for saved in saved_evaluations(run):
            if saved.split == split and not saved.staleness(run, record, freshness):
                kept = result(saved.summary, _read_predictions(predictions_file(run, split)))
                if _agrees_with_summary(kept):
                    return kept
    log.info("Evaluating '%s'", label)
    is_named = model_file == freshness.artifacts.runs / label / MODEL_FILE
    name = label if is_named else str(model_file.absolute())
    evaluation = evaluate(freshness.artifacts, [name], split=split, device=device)
    return result(evaluation.as_json(), evaluation.predictions)


def _read_predictions(path: Path) -> dict[str, str]:
    """Exactly as they were written: the reader for people's tables would guess, and trim."""
    try:
        with path.open(newline="", encoding="utf-8") as file:
            return dict(list(csv.reader(file))[1:])
    except (OSError, ValueError, csv.Error):
        return {}


def _agrees_with_summary(result: RunResult) -> bool:
    """The saved predictions are a plain CSV file, which may have been edited or deleted since."""
    if result.score is not None and result.task.metric in result.summary:
        same_score = math.isclose(result.score, result.summary[result.task.metric], abs_tol=1e-9)
        return same_score and len(result.clip_scores) == result.summary["clips"]
    return len(result.captions) == result.summary["clips"]


def _by_clip(
    predictions: Mapping[str, str], split: str, references: References, record: RunRecord | None
) -> dict[ClipId, str]:
    """Undo the naming of predictions, which adds the split only where held-out clips share a name."""
    clips = [clip for clip in references if clip[0] == split]
    clips = clips or [clip for clip in (record.held_out if record else []) if clip in references]
    written = {_as_written(name): caption for name, caption in predictions.items()}
    readings = (
        {clip: written[name] for clip in clips if (name := _as_written("/".join(clip[start:]))) in written}
        for start in (1, 0)
    )
    return max(readings, key=len)


def _as_written(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()


def _metric(task: Task, clips: Sequence[ClipId], captions: Mapping[ClipId, str], references: References) -> Metric:
    predicted = {repr(clip): captions[clip] for clip in clips}
    return main_metric(task, predicted, {repr(clip): references[clip] for clip in clips})
