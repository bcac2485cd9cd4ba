"""Opening runs and exports as one captioner."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from ...pipeline.base.devices import choose_device
from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.paths import expanded
from ...pipeline.base.settings import from_flags
from ...pipeline.feature_choice import with_moved_encoder
from ...pipeline.store.artifacts import DEFAULT_FOLDER, Artifacts
from ..config.settings import DecodingSettings
from ..runs.run import EXPORT_FILE, find_model_file
from .api import Model
from .exports import read_export
from .models import TrainedModel


def load(
    run: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    artifacts: str | os.PathLike[str] = DEFAULT_FOLDER,
    device: str = "auto",
) -> Model:
    """Open a run by its name in `artifacts`, its folder or its model file, or an export. Several make an ensemble."""
    runs = list(map(expanded, [run] if isinstance(run, str | os.PathLike) else run))
    if not runs:
        raise AacpipeError("Name at least one run.")
    chosen, store = choose_device(device), Artifacts(Path(expanded(artifacts)))
    members = [(each, model) for each in runs for model in read_models(find_model_file(store, each), chosen)]
    words = members[0][1].words
    for other_run, other in members[1:]:
        if (task := other.config.task) is not (first := members[0][1].config.task):
            raise AacpipeError(
                f"The runs '{runs[0]}' and '{other_run}' can't form an ensemble: one has learned the task "
                f"'{first.name}', and the other '{task.name}'."
            )
        if differing := sorted(set(other.words) ^ set(words)):
            raise AacpipeError(
                f"The runs '{runs[0]}' and '{other_run}' can't form an ensemble: their vocabularies differ "
                f"({len(words)} and {len(other.words)} words; only one has '{differing[0]}'). "
                "Train all members on the same text tables."
            )
    models = [_with_encoder_found(store, model.with_words(words)) for _, model in members]
    return Model(models, Artifacts(store.root.absolute()))


def load_with(workspace: Artifacts, runs: Sequence[str], device: str, assignments: Sequence[str] = ()) -> Model:
    """The same under other decoding settings, given as `--set` takes them."""
    captioner = load(runs, artifacts=workspace.root, device=device)
    decoding = from_flags(DecodingSettings, assignments, section="decoding", base=captioner.decoding)
    return Model(captioner.models, captioner.artifacts, decoding)


def read_models(model_file: Path, device: torch.device) -> list[TrainedModel]:
    """A run holds one model, and an export one or more."""
    if model_file.name == EXPORT_FILE:
        return read_export(model_file.parent, device)
    return [TrainedModel.read(model_file, device)]


def _with_encoder_found(artifacts: Artifacts, model: TrainedModel) -> TrainedModel:
    features = with_moved_encoder(artifacts, model.config.features)
    return replace(model, config=replace(model.config, features=features))
