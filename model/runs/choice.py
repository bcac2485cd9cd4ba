"""The runs that a command works on, and the dataset and the split that go with them."""

import logging
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...pipeline.base.errors import AacpipeError, suggestion
from ...pipeline.base.wording import counted
from ...pipeline.corpora.columns import TableOptions
from ...pipeline.corpora.corpus import ClipId, part_of
from ...pipeline.corpora.splits import named_split, split_roles
from ...pipeline.features.kinds import Features
from ...pipeline.store.artifacts import Artifacts
from ...pipeline.store.features import feature_set_names
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.workspace import Workspace
from .record import RunRecord
from .run import MODEL_FILE, Run, all_runs, find_model_file, name_of_model

log = logging.getLogger(__name__)

HELD_OUT = "held-out"  # stands for the validation clips that a run took from its training split


class Chosen(NamedTuple):
    label: str  # its folder's name, or as it was given where two would be called alike
    name: str  # that `find_model_file` takes
    model_file: Path


def chosen_runs(artifacts: Artifacts, runs: Sequence[str]) -> list[Chosen]:
    """Return each model that `runs` name once. The default is all runs that have a model and are not set aside."""
    models: dict[Path, tuple[str, Path]] = {}
    names = [name for run in runs for name in _with_seeds(artifacts, run)]
    for run in names or _current_runs(artifacts):
        path = find_model_file(artifacts, run)
        models.setdefault(path.resolve(), (os.fspath(run), path))
    uses = Counter(name_of_model(path) for _, path in models.values())
    chosen = []
    for run, path in models.values():
        label = name_of_model(path) if uses[name_of_model(path)] == 1 else run
        is_in_artifacts = path == artifacts.runs / label / MODEL_FILE
        chosen.append(Chosen(label, label if is_in_artifacts else str(path.absolute()), path))
    return chosen


def dataset_for(
    workspace: Workspace, record: RunRecord | None, paths: Sequence[Path] = (), options: TableOptions | None = None
) -> Dataset:
    """Open the dataset that is named, as the run has read it. Without `paths` it is the run's own, or the last used."""
    trained_on = record.own_dataset(workspace) if record and not paths else None
    return trained_on or workspace.dataset(paths, options, prefer=record.dataset_id if record else "")


def dataset_to_score(
    workspace: Workspace, runs: Sequence[str], paths: Sequence[Path], options: TableOptions | None = None
) -> Dataset:
    """Open the named dataset, or else the last used if it has any of the runs' features, or else the first run's."""
    records = list(filter(None, [record_of(workspace, run) for run in runs] or map(Run.read, all_runs(workspace))))
    if not paths:
        last = workspace.dataset((), options)
        if any(record.config.features.name in feature_set_names(last.home) for record in records):
            return last
    return dataset_for(workspace, records[0] if records else None, paths, options)


def split_and_clips(
    workspace: Workspace,
    dataset: Dataset,
    kinds: list[Features],
    record: RunRecord | None,
    asked: str | None,
    part: str = "",
) -> tuple[str, list[ClipId]]:
    """Choose a split and its usable clips. The default is the test split, or else the best stand-in for one."""
    task, keys = kinds[0].task, list(map(dataset.usable_keys, kinds))
    listed = {clip: texts for clip, texts in dataset.listing.texts.items() if not part or part_of(clip) == part}
    usable = [clip for clip in listed if all(clip in of_kind for of_kind in keys)]
    held_out = set(record.held_out) & set(usable) if record and not record.is_foreign_to(dataset, workspace) else set()
    known, stand_in = {clip[0] for clip in listed}, [HELD_OUT] if held_out else []
    scorable = sorted({clip[0] for clip in usable if listed[clip] or clip in dataset.listing.labels})
    roles = split_roles(scorable)
    choices = [asked and named_split(asked, known), roles.test, roles.validation, *stand_in, roles.training, *scorable]
    if not (split := next(filter(None, choices), None)):
        raise AacpipeError("No clip has both captions and usable audio. Name a split with --split to only decode it.")
    if split not in (offered := [*known, *stand_in]):
        raise AacpipeError(f"The dataset has no split '{split}' with {task.inputs}. {suggestion(split, offered)}")
    if not (clips := [clip for clip in usable if (clip[0] == split if split in known else clip in held_out)]):
        raise AacpipeError(f"No {task.item} of '{split}' has usable {task.inputs}. `aacpipe check` tells why.")
    lacking = sum(clip[0] == split for clip in listed) - len(clips)
    if lacking > 0 and not part:
        log.warning("Leaving out %s of '%s' without usable %s.", counted(lacking, task.item), split, task.inputs)
    return split, clips


def record_of(artifacts: Artifacts, run: str) -> RunRecord | None:
    return Run(find_model_file(artifacts, run).parent).read()


def seeds_of(artifacts: Artifacts, name: str) -> list[Run]:
    return [run for run in all_runs(artifacts) if re.fullmatch(rf"{re.escape(name)}-seed\d+", run.name)]


def _with_seeds(artifacts: Artifacts, run: str) -> list[str]:
    """Expand a name that no run has into the runs that `--seeds` made under it."""
    seeds = [] if Run(artifacts.runs / run).has_learned else seeds_of(artifacts, os.fspath(run))
    return [seed.name for seed in seeds] or [run]


def _current_runs(artifacts: Artifacts) -> list[str]:
    runs = [Run(path.parent) for path in sorted(artifacts.runs.glob(f"*/{MODEL_FILE}"))]
    if names := [run.name for run in runs if not run.old_number]:
        return names
    raise AacpipeError(
        f"No run in {artifacts.runs} has a model. Train one with {artifacts.command('run', 'DATASET')}."
        + artifacts.hint_if_unused()
    )
