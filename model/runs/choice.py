"""The runs that a command shows side by side."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...pipeline.base.errors import AacpipeError
from ...pipeline.store.artifacts import Artifacts
from .run import MODEL_FILE, Run, find_model_file, name_of_model


class Chosen(NamedTuple):
    label: str  # its folder's name, or as it was given where two would be called alike
    name: str  # that `find_model_file` takes
    model_file: Path


def chosen_runs(artifacts: Artifacts, runs: Sequence[str]) -> list[Chosen]:
    """Each model once. Without `runs`, all that have a model and are not set aside."""
    models: dict[Path, tuple[str, str, Path]] = {}
    for given in runs or _current_runs(artifacts):
        path = find_model_file(artifacts, given)
        models.setdefault(path.resolve(), (name_of_model(path), os.fspath(given), path))
    uses = Counter(name for name, _, _ in models.values())
    labelled = ((name if uses[name] == 1 else given, path) for name, given, path in models.values())
    return [
        Chosen(label, label if path == artifacts.runs / label / MODEL_FILE else str(path.absolute()), path)
        for label, path in labelled
    ]


def _current_runs(artifacts: Artifacts) -> list[str]:
    runs = [Run(path.parent) for path in sorted(artifacts.runs.glob(f"*/{MODEL_FILE}"))]
    if names := [run.name for run in runs if not run.old_number]:
        return names
    raise AacpipeError(
        f"No run in {artifacts.runs} has a model. Train one with {artifacts.command('run', 'DATASET')}."
        + artifacts.hint_if_unused()
    )
