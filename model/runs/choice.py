"""The runs that a command works on, and the dataset that goes with them."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...pipeline.base.errors import AacpipeError
from ...pipeline.corpora.columns import TableOptions
from ...pipeline.store.artifacts import Artifacts
from ...pipeline.store.features import feature_set_names
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.workspace import Workspace
from .record import RunRecord
from .run import MODEL_FILE, Run, all_runs, find_model_file, name_of_model


class Chosen(NamedTuple):
    label: str  # its folder's name, or as it was given where two would be called alike
    name: str  # that `find_model_file` takes
    model_file: Path


def chosen_runs(artifacts: Artifacts, runs: Sequence[str]) -> list[Chosen]:
    """Each model once. Without `runs`, all that have a model and are not set aside."""
    models: dict[Path, tuple[str, str, Path]] = {}
    named = [each for run in runs for each in _with_seeds(artifacts, run)]
    for given in named or _current_runs(artifacts):
        path = find_model_file(artifacts, given)
        models.setdefault(path.resolve(), (name_of_model(path), os.fspath(given), path))
    uses = Counter(name for name, _, _ in models.values())
    labelled = ((name if uses[name] == 1 else given, path) for name, given, path in models.values())
    return [
        Chosen(label, label if path == artifacts.runs / label / MODEL_FILE else str(path.absolute()), path)
        for label, path in labelled
    ]


def dataset_for(
    workspace: Workspace, record: RunRecord | None, paths: Sequence[Path] = (), options: TableOptions | None = None
) -> Dataset:
    """Open the dataset that is named, as the run has read it. Without `paths` it is the run's own, or the last used."""
    own = record.own_dataset(workspace) if record and not paths else None
    return own or workspace.dataset(paths, options, prefer=record.dataset_id if record else "")


def dataset_to_score(workspace: Workspace, runs: Sequence[str], paths: Sequence[Path]) -> Dataset:
    """As `dataset_for` the first run, but the dataset last used comes first if it has any of the runs' features."""
    records = list(filter(None, [record_of(workspace, run) for run in runs] or map(Run.read, all_runs(workspace))))
    if not paths:
        last = workspace.dataset()
        if any(record.config.features.name in feature_set_names(last.home) for record in records):
            return last
    return dataset_for(workspace, records[0] if records else None, paths)


def record_of(artifacts: Artifacts, run: str) -> RunRecord | None:
    return Run(find_model_file(artifacts, run).parent).read()


def seeds_of(artifacts: Artifacts, name: str) -> list[Run]:
    return [run for run in all_runs(artifacts) if re.fullmatch(rf"{re.escape(name)}-seed\d+", run.name)]


def _with_seeds(artifacts: Artifacts, run: str) -> list[str]:
    """A name that no run has may stand for those that `--seeds` made."""
    seeds = [] if Run(artifacts.runs / run).has_learned else seeds_of(artifacts, os.fspath(run))
    return [each.name for each in seeds] or [run]


def _current_runs(artifacts: Artifacts) -> list[str]:
    runs = [Run(path.parent) for path in sorted(artifacts.runs.glob(f"*/{MODEL_FILE}"))]
    if names := [run.name for run in runs if not run.old_number]:
        return names
    raise AacpipeError(
        f"No run in {artifacts.runs} has a model. Train one with {artifacts.command('run', 'DATASET')}."
        + artifacts.hint_if_unused()
    )
