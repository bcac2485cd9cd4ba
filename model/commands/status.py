"""The `status` command: each stage, fresh or stale and why. It never loads torch."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from ...pipeline.base.errors import DamagedArtifact
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.features.settings import ANY_ENCODER, FeatureSettings
from ...pipeline.freshness import Freshness, StageStatus
from ...pipeline.store.artifacts import Artifacts
from ...pipeline.store.features import FeatureSet, feature_set_names
from ..runs.evaluations import saved_evaluations
from ..runs.run import Run, all_runs
from ..scoring.metric import figure, title


@dataclass(frozen=True)
class Status:
    dataset: str | None
    dataset_in_reach: bool
    stages: list[StageStatus]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def describe(self) -> str:
        reach = "" if self.dataset_in_reach else " (out of reach, so the artifacts are taken as they are)"
        lines = [f"Dataset: {self.dataset}{reach}" if self.dataset else "No dataset has been used here yet."]
        titles = [f"{stage.stage} {stage.name}" for stage in self.stages]
        for name, stage in zip(titles, self.stages, strict=True):
            lines.append(f"{name:{max(map(len, titles))}}  {stage.state:10}  {stage.detail}")
            if stage.command:
                lines.append(f"    Run {stage.command}")
        return "\n".join(lines)


def status(artifacts: Artifacts) -> Status:
    freshness = Freshness(artifacts)
    stages = [*_feature_stages(freshness), freshness.text()]
    for run in all_runs(artifacts):
        stages += _run_stages(run, freshness)
    if not all_runs(artifacts):
        preset = [] if freshness.task is CAPTIONING else ["--preset", freshness.task.preset]
        stages.append(StageStatus("train", "", "missing", "no runs", artifacts.command("train", *preset)))
    dataset = str(freshness.dataset_path) if freshness.dataset_path else None
    return Status(dataset, freshness.dataset is not None, stages)


def _feature_stages(freshness: Freshness) -> Iterator[StageStatus]:
    artifacts = freshness.artifacts
    names = feature_set_names(artifacts)
    if not names:
        yield freshness.features(FeatureSettings(freshness.task.features))
    for name in names:
        try:
            yield freshness.features(FeatureSet(artifacts, name).settings())
        except DamagedArtifact:
            command = artifacts.command("extract", *["--features", "hf:MODEL"] * name.startswith(ANY_ENCODER))
            yield StageStatus("extract", name, "stale", "its index is damaged", command)


def _run_stages(run: Run, freshness: Freshness) -> Iterator[StageStatus]:
    command = freshness.artifacts.command
    try:
        record = run.read()
        assert record, "all_runs lists only runs with a record"
        changes = record.staleness(freshness)
        evaluations = [(saved, changes or saved.staleness(run, record, freshness)) for saved in saved_evaluations(run)]
    except DamagedArtifact as error:
        yield StageStatus("train", run.name, "stale", f"can't be checked: {error}")
        return

    progress = f"step {record.step:,} of {record.total_steps:,}"
    if record.best:
        progress += f", validation {record.best.describe()} at step {record.best.step:,}"
    if changes:
        is_foreign = record.config.task.medium != freshness.task.medium
        renew = "" if run.is_set_aside or is_foreign else command("run", freshness.dataset_argument, "--name", run.name)
        yield StageStatus("train", run.name, "stale", changes, renew)
    elif record.diverged_at:
        slower = f"learning_rate={record.config.training.learning_rate / 10:g}"
        retry = command("train", "--name", run.name, "--restart", "--set", slower)
        yield StageStatus("train", run.name, "unfinished", f"diverged at step {record.diverged_at:,}", retry)
    elif record.finished and not run.has_model_of(record):
        damage = f"{run.model_file.name} is damaged or gone"
        yield StageStatus("train", run.name, "stale", damage, command("train", "--name", run.name))
    elif record.finished:
        yield StageStatus("train", run.name, "fresh", progress)
    else:
        yield StageStatus("train", run.name, "unfinished", progress, command("train", "--name", run.name))

    for saved, reason in evaluations:
        name = f"{run.name} on {saved.split}"
        if reason:
            redo = "" if changes else command("evaluate", "--run", run.name, "--split", saved.split)
            yield StageStatus("evaluate", name, "stale", "its run is stale" if changes else reason, redo)
        else:
            metric = record.config.task.metric
            score = saved.summary.get(metric)
            detail = "not scored" if score is None else f"{title(metric)} {figure(metric, score, 3)}"
            yield StageStatus("evaluate", name, "fresh", detail)
