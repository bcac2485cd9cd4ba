"""The `export` command: a run or an ensemble as one folder that opens anywhere."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...pipeline.base.content_keys import key_of_file
from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.wording import counted
from ...pipeline.corpora.splits import split_roles
from ...pipeline.features.pretrained.files import local_folder
from ...pipeline.features.settings import EXTRACTOR_VERSION
from ...pipeline.store.artifacts import Artifacts
from ..config.settings import Config
from ..inference.exports import require_replaceable, write_export
from ..inference.loading import load
from ..inference.models import TrainedModel
from ..runs.evaluations import saved_evaluations
from ..runs.manifest import Manifest, Member
from ..runs.run import EXPORT_FILE, Run, find_model_file, name_of_model
from .evaluate import HELD_OUT, evaluate

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exported:
    folder: str
    members: int
    bytes: int

    def describe(self) -> str:
        return f"Exported {counted(self.members, 'model')} to {self.folder} ({self.bytes / 1e6:,.1f} MB)."


def export(artifacts: Artifacts, runs: Sequence[str], *, output: Path | None = None, device: str = "auto") -> Exported:
    model_files = [find_model_file(artifacts, run) for run in runs]
    folder = output or artifacts.exports / "+".join(map(name_of_model, model_files))[:200]
    require_replaceable(folder)
    models = load(runs, artifacts=artifacts.root, device="cpu").models
    members = list(_members(model_files, iter(models)))
    write_export(folder, models, members, _scores(artifacts, runs, model_files, members, device))
    return Exported(str(folder), len(members), sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()))


def _members(model_files: Sequence[Path], models: Iterator[TrainedModel]) -> Iterator[Member]:
    for path in model_files:
        if path.name == EXPORT_FILE:
            yield from (member for member, _ in zip(Manifest.read(path.parent).members, models, strict=False))
            continue
        model, run, training = next(models), Run(path.parent), {}
        if (record := run.read()) and record.best and record.model_key == key_of_file(path):
            training = {"dataset": record.dataset, "splits": record.training_splits, "clips": record.training_clips}
            training |= {"steps": record.step, "planned_steps": record.total_steps, "chosen_step": record.best.step}
        yield Member(name_of_model(path), _without_paths(model.config), EXTRACTOR_VERSION, model.clip_seconds, training)


def _without_paths(config: Config) -> Config:
    """Where things lay on this machine is nobody else's business."""
    features, init = config.features, config.training.init
    if folder := local_folder(features.encoder):
        features = replace(features, kind=f"hf:{folder.name}")
    return replace(
        config, features=features, training=replace(config.training, init=init and name_of_model(Path(init)))
    )


def _scores(
    artifacts: Artifacts, runs: Sequence[str], model_files: Sequence[Path], members: Sequence[Member], device: str
) -> list[dict[str, Any]]:
    """What is on record for this very model, or else its scores on the present dataset."""
    first, alone = model_files[0], len(model_files) == 1
    if alone and first.name == EXPORT_FILE:
        return Manifest.read(first.parent).scores
    on_record = saved_evaluations(Run(first.parent)) if alone else []
    model = key_of_file(first)
    summaries = [(each.dataset, each.summary, each.bias) for each in on_record if each.model == model]
    if not any("intervals" in summary for _, summary, _ in summaries):
        try:
            evaluation = evaluate(artifacts, runs, with_baselines=False, device=device)
            summaries = [(artifacts.dataset_name, evaluation.as_json(), evaluation.bias)]
        except AacpipeError as error:
            log.warning("The model card will have no scores. %s", error)
    return [
        {
            "dataset": dataset,
            **{key: summary[key] for key in ("split", "clips", "intervals")},
            "metrics": {metric: summary[metric] for metric in summary["intervals"]},
            "caveat": _caveat(summary["split"], members, bias),
        }
        for dataset, summary, bias in summaries
        if "intervals" in summary
    ]


def _caveat(split: str, members: Sequence[Member], bias: str) -> str:
    """The names of splits serve where no run is on record; only `bias` knows of copies under other names."""
    if any(split in member.training.get("splits", []) for member in members):
        return "which it was trained on, so the scores are far too high"
    if split == HELD_OUT or split_roles([split]).validation == split:
        return "which also chose the model, so the scores are a little high"
    return bias and f"but it {bias.rstrip('.')}"
