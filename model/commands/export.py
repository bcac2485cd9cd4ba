"""The `export` command: a run or an ensemble as one folder that opens anywhere."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...pipeline.base.atomic import sole_writer
from ...pipeline.base.content_keys import key_of_file
from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.paths import shortened
from ...pipeline.base.records import Result
from ...pipeline.base.wording import counted
from ...pipeline.corpora.splits import split_roles
from ...pipeline.features.kind import EXTRACTOR_VERSION
from ...pipeline.store.artifacts import size_of
from ...pipeline.workspace.workspace import Workspace
from ..inference.exports import require_replaceable, write_export
from ..inference.models import TrainedModel
from ..listening.model import load
from ..runs.choice import HELD_OUT, dataset_for
from ..runs.evaluations import Evaluation, saved_evaluations, shown_metrics
from ..runs.manifest import Manifest, Member, without_paths
from ..runs.run import EXPORT_FILE, Run, find_model_file, name_of_model
from .evaluate import evaluate
from .evaluating import EvaluateRequest

log = logging.getLogger(__name__)


def export(workspace: Workspace, runs: Sequence[str], output: Path | None, device: str) -> Result:
    model_files = [find_model_file(workspace, run) for run in runs]
    folder = output or workspace.exports / "+".join(map(name_of_model, model_files))[:200]
    require_replaceable(folder)
    models = load(runs, artifacts=workspace.root, device="cpu").models
    members = list(_members(model_files, iter(models)))
    if len(runs) == 1 and model_files[0].name == EXPORT_FILE:
        scores = Manifest.read(model_files[0].parent).scores
    else:
        evaluations = _evaluations(workspace, runs, Run(model_files[0].parent), device)
        scores = [_card_scores(evaluation, members) for evaluation in evaluations]
    sentence_models = shortened(scored.get("sbert_model") or "" for scored in scores)
    scores = [scored | {"sbert_model": sentence_models.get(scored.get("sbert_model", ""))} for scored in scores]
    with nullcontext() if output else sole_writer(workspace.exports):  # or `prune` would take it for a leftover
        write_export(folder, models, members, scores)
    size = size_of(folder)
    text = f"Exported {counted(len(members), 'model')} to {folder} ({size / 1e6:,.1f} MB)."
    return Result({"folder": str(folder), "members": len(members), "bytes": size}, text)


def _evaluations(workspace: Workspace, runs: Sequence[str], first: Run, device: str) -> list[Evaluation]:
    """Return a lone run's saved evaluations that still hold, and a new one if none is on its own dataset."""
    record, evaluations = first.read(), []
    if record and [find_model_file(workspace, run) for run in runs] == [first.model_file]:
        for path, saved in saved_evaluations(first):
            if not saved.staleness(path, first, record, saved.dataset_in(workspace, record)):
                evaluations.append(saved)
    if all(saved.is_foreign or "intervals" not in saved.summary for saved in evaluations):
        dataset = dataset_for(workspace, record)
        try:
            evaluations.insert(0, evaluate(workspace, runs, dataset, EvaluateRequest(device=device)))
        except AacpipeError as error:
            log.warning("The model card will have no scores on the model's own data. %s", error)
    scored = (one for one in evaluations if one.is_of_events or "intervals" in one.summary)
    distinct = {(one.dataset_id if one.is_foreign else one.dataset, one.split, one.is_of_events): one for one in scored}
    return list(distinct.values())


def _card_scores(evaluation: Evaluation, members: Sequence[Member]) -> dict[str, Any]:
    summary = evaluation.summary
    return {
        "dataset": evaluation.dataset,
        **{key: summary.get(key) for key in ("split", "clips", "intervals", "verdict", "sbert_model")},
        **{key: summary[key] for key in ("labels", "events") if key in summary},
        "metrics": {metric: summary[metric] for metric in shown_metrics(summary)},
        "names_split": not (evaluation.is_foreign and evaluation.is_whole),
        "caveat": _caveat(evaluation, members),
    }


def _members(model_files: Sequence[Path], models: Iterator[TrainedModel]) -> Iterator[Member]:
    for path in model_files:
        if path.name == EXPORT_FILE:
            for member, _ in zip(Manifest.read(path.parent).members, models, strict=False):
                yield replace(member, config=without_paths(member.config))
            continue
        model, run, training = next(models), Run(path.parent), {}
        if (record := run.read()) and record.model_key == key_of_file(path):
            training = {"dataset": record.dataset, "splits": record.training_splits, "clips": record.training_clips}
            if best := record.best:
                training |= {"steps": record.step, "planned_steps": record.total_steps, "chosen_step": best.step}
            training["verdict"] = record.verdict
        yield Member(name_of_model(path), without_paths(model.config), EXTRACTOR_VERSION, model.clip_seconds, training)


def _caveat(evaluation: Evaluation, members: Sequence[Member]) -> str:
    """Return why the scores may mislead. On the members' own dataset the split's name tells, even without a record."""
    split, bias = evaluation.split, evaluation.bias
    trainings = [member.training for member in members if member.training.get("dataset") == evaluation.dataset]
    if trainings and not evaluation.is_foreign and not bias.startswith("was trained on other data"):
        if any(split in training["splits"] for training in trainings):
            return "which it was trained on, so the scores are far too high"
        if split == HELD_OUT or split_roles([split]).validation == split:
            return "which also chose the model, so the scores are a little high"
    return bias and f"but it {bias.rstrip('.')}"
