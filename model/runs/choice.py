"""The runs that a command shows side by side."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...pipeline.base.errors import AacpipeError
from ...pipeline.store.artifacts import Artifacts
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
