"""The `status` command: each stage, fresh or stale and why. It never loads torch."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args
from urllib.parse import unquote

from ...pipeline.base.errors import DamagedArtifact
from ...pipeline.base.records import Result
from ...pipeline.base.wording import counted
from ...pipeline.features.kinds import Features, features_from
from ...pipeline.store.datasets import DatasetRecord, read_datasets
from ...pipeline.store.features import feature_set_names
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.staleness import StageStatus, State, feature_status, text_status
from ...pipeline.workspace.workspace import Workspace
from ..adapting.origin import origin_key
from ..runs.evaluations import OF_EVENTS, Evaluation, evaluation_files, shown_metrics
from ..runs.record import OTHER_ORIGIN, RunRecord
from ..runs.run import Run, all_runs, is_intact_checkpoint
from ..scoring.labels import share
from ..scoring.metric import LABEL_METRICS, figure, title


def status(workspace: Workspace, dataset: Dataset) -> Result:
    """Report the stages of one dataset, and every run, each against its own data."""
    stages, runs = [*_feature_stages(dataset), text_status(dataset)], all_runs(workspace)
    for run in runs:
        stages += _run_stages(run, workspace, dataset)
    if not runs:
        stages.append(StageStatus("train", "", "missing", "no runs", workspace.command("train")))
    places = {str(workspace.homes / record.id): _place(record, workspace) for record in read_datasets(workspace)}
    place = _place(dataset.record, workspace)

    reach = "" if dataset.is_available else " (out of reach, so the artifacts are taken as they are)"
    lines = [f"Dataset: {place}{reach}" if place else "No dataset has been used here yet."]
    titles = [f"{stage.stage} {stage.name}" for stage in stages]
    for name, stage in zip(titles, stages, strict=True):
        lines.append(f"{name:{max(map(len, titles))}}  {stage.state:10}  {stage.detail}")
        if stage.command:
            lines.append(f"    Run {stage.command}")
    if len(places) > 1:
        lines += ["\nAll datasets here:", *(f"  {path}, kept in {folder}" for folder, path in places.items())]
    content = {"dataset": place or None, "dataset_in_reach": dataset.is_available}
    return Result(content | {"stages": list(map(asdict, stages)), "datasets": places}, "\n".join(lines))


def _place(record: DatasetRecord, workspace: Workspace) -> str:
    records = workspace.records()
    parts = [records.get(part_id) or DatasetRecord(part_id) for part_id in record.parts.values() or [record.id]]
    return " + ".join(str(part.path or part.id) for part in parts)


def _feature_stages(dataset: Dataset) -> Iterator[StageStatus]:
    if not (names := feature_set_names(dataset.home)):
        yield feature_status(dataset, features_from({"kind": dataset.task.features}, ""))
    for name in names:
        try:
            yield feature_status(dataset, dataset.feature_set(name).index.settings)
        except DamagedArtifact:
            kinds = (kind for kind in get_args(Features) if kind.kind == name.rpartition("-")[0])
            flags = [word for kind in kinds for word in ("--features", kind.usage())]
            command = dataset.artifacts.command("extract", dataset.argument, *flags)
            yield StageStatus("extract", name, "stale", "its index is damaged", command)


def _run_stages(run: Run, workspace: Workspace, shown: Dataset) -> Iterator[StageStatus]:
    if not (record := run.intact_record()):
        which = ["DATASET"] if len(workspace.records()) > 1 and not run.read() else []
        command = workspace.command("train", *which, "--name", run.name, *([] if run.config else ["--restart"]))
        yield StageStatus("train", run.name, "stale", f"{run.record_file.name} is damaged or gone", command)
        return
    trained_on = record.own_dataset(workspace)
    changes = record.staleness(trained_on) if trained_on else ""
    if record.inputs.has_other_origin(origin_key(workspace, record.config.training.init)):
        changes = OTHER_ORIGIN
    state, detail, words = _run_state(run, record, trained_on.argument if trained_on else "DATASET", changes)
    if trained_on is not shown:
        detail = f"on {trained_on.label if trained_on else 'a dataset that is not here'}: {detail}"
    command = workspace.command(*words) if words and not run.old_number else ""
    yield StageStatus("train", run.name, state, detail, command)
    for path in evaluation_files(run):
        dataset = workspace.open(path.parent.name) if path.parent.name in workspace.records() else trained_on
        split, flags = unquote(path.stem.removesuffix(OF_EVENTS)), ["--events"] * path.stem.endswith(OF_EVENTS)
        name = " ".join([*flags, run.name, "on", split]) + (
            f" of {dataset.label}" if dataset and dataset is not trained_on else ""
        )
        try:
            saved = Evaluation.read(path)
            reason = saved.staleness(path, run, record, saved.dataset_in(workspace, record))
        except DamagedArtifact:
            reason = f"{path} is damaged"
        if changes:
            yield StageStatus("evaluate", name, "stale", "its run is stale")
        elif reason:
            words = [
                "evaluate",
                dataset.argument if dataset else "DATASET",
                "--run",
                run.name,
                "--split",
                split,
                *flags,
            ]
            yield StageStatus("evaluate", name, "stale", reason, workspace.command(*words))
        else:
            detail = _headline(saved.summary, record.config.task.metric)
            yield StageStatus("evaluate", name, "fresh", _joined(detail, saved.summary.get("verdict")))


def _headline(summary: Mapping[str, Any], task_metric: str) -> str:
    if events := summary.get("events"):
        return f"segment F1 {share(events['segment_f1'])}, {events['false_an_hour']:.1f} false alarms an hour"
    metrics = (metric for metric in shown_metrics(summary) if metric in (*LABEL_METRICS, task_metric))
    return ", ".join(f"{title(metric)} {figure(metric, summary[metric], 3)}" for metric in metrics) or "not scored"


def _run_state(run: Run, record: RunRecord, dataset: Path | str, changes: str) -> tuple[State, str, list[Path | str]]:
    """Return a run's state, its detail, and the words of the command that would help."""
    resume: list[Path | str] = ["train", "--name", run.name]
    restart = ["train", dataset, "--name", run.name, "--restart"]
    if changes:
        return "stale", changes, ["run", dataset, "--name", run.name]
    if record.diverged_at:
        slower = f"learning_rate={record.config.training.learning_rate / 10:g}"
        return "unfinished", f"diverged at step {record.diverged_at:,}", [*restart, "--set", slower]
    is_done = record.finished and run.has_model_of(record)
    if record.step and (run.resume_file.exists() or not is_done) and not is_intact_checkpoint(run.resume_file):
        if is_done:
            return "stale", f"{run.resume_file} is damaged. The finished model does without it, so delete it", []
        return "stale", f"{run.resume_file.name} is damaged or gone", restart
    if record.finished and not is_done:
        return "stale", f"{run.model_file.name} is damaged or gone", resume
    progress = f"step {record.step:,} of {record.total_steps:,}"
    progress = counted(record.training_clips, "example") if record.is_by_example else progress
    progress += " (stopped early)" if record.stopped_early else ""
    if record.best:
        progress += f", validation {record.best.describe()} at step {record.best.step:,}"
    progress = _joined(progress, record.verdict)
    return ("fresh", progress, []) if is_done else ("unfinished", progress, resume)


def _joined(detail: str, verdict: str | None) -> str:
    return f"{detail}. {verdict}" if verdict else detail
