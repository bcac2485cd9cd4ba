"""The options of `aacpipe train`, resolved once into the run, config and dataset to use. This module is light."""

import logging
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ...pipeline.base.errors import AacpipeError, DamagedArtifact
from ...pipeline.base.paths import expanded
from ...pipeline.base.settings import build, differences, flatten, merge, parse_assignments
from ...pipeline.base.tasks import CAPTIONING, Task, TextSettings
from ...pipeline.corpora.columns import TableOptions
from ...pipeline.features.kinds import Features, features_from
from ...pipeline.store.artifacts import Artifacts
from ...pipeline.store.datasets import DatasetRecord
from ...pipeline.store.features import read_extracted
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.workspace import Workspace
from ..adapting.origin import is_same_origin, origin_config, origin_key, reference_to, require_same_shapes
from ..config.preset_files import (
    DEFAULT_PRESET,
    TUNED_FORM,
    file_values,
    fine_tuning_values,
    form_keys,
    full_name,
    honouring_epochs,
    preset_values,
)
from ..config.settings import Config, DataSettings
from ..runs.choice import dataset_for
from ..runs.run import Run, name_of_model
from ..training.data import weights_by_part

log = logging.getLogger(__name__)

_IS_OF_A_FIT = re.compile(r"(augmentation|data|loss|network|training)\.(?!(init|seed)$)")  # a setting

Values = dict[str, Any]  # settings by section


class Search(NamedTuple):
    config: Config | None  # that it began with, unless it is new
    first_trial: Run


@dataclass(frozen=True)
class Plan:
    """A resolved request. Of the request itself, only where to stop, the device and `restart` still count."""

    request: "TrainRequest"
    workspace: Workspace
    dataset: Dataset
    run: Run
    config: Config
    preset: str  # for the run's record


@dataclass(frozen=True)
class TrainRequest:
    preset: str | None = None
    name: str | None = None
    config_file: Path | None = None
    assignments: tuple[str, ...] = ()
    seed: int | None = None
    features: str | None = None
    init: str | None = None
    weights: tuple[str, ...] = ()
    max_steps: int | None = None  # where to stop for now; not a setting of the run
    max_seconds: float = math.inf  # the same by the clock
    device: str = "auto"
    restart: bool = False

    @property
    def is_default(self) -> bool:
        """Whether nothing says what to train."""
        return not (self.preset or self.config_file or self.init)

    def run(self, artifacts: Artifacts, task: Task) -> Run:
        """Return the run that is meant, on a dataset of that task."""
        if self.init and not self.name:
            return Run.named(artifacts, f"{name_of_model(Path(reference_to(artifacts, self.init)))}-tuned")
        stem = self.config_file and self.config_file.stem
        return Run.named(artifacts, self.name or stem or self.preset or default_preset(task))

    def dataset(self, workspace: Workspace, paths: Sequence[Path] = (), options: TableOptions | None = None) -> Dataset:
        """Open the dataset that is meant. A run that goes on keeps its own, unless another is named."""
        last = next(iter(workspace.records().values()), DatasetRecord(""))
        run = self._predecessor(self.run(workspace, last.task))
        record = run.read()
        if not (record or paths) and run.has_learned and len(workspace.records()) > 1:
            raise AacpipeError(f"{run.record_file} is damaged or gone, so name the run's dataset: `train DATASET`.")
        dataset = dataset_for(workspace, record, paths, options)
        if paths or dataset.id == last.id:
            return dataset
        chosen = workspace.dataset() if self.restart else dataset
        message = "The run '%s' is of %s, and the dataset last used is %s. This takes %s; DATASET names another."
        log.warning(message, run.name, dataset.path or dataset.label, last.path or last.name, chosen.label)
        return chosen

    def plan(self, workspace: Workspace, dataset: Dataset, search: Search | None = None) -> Plan:
        """Resolve the settings. What the user states is laid over the run's own, an origin's or a preset's.

        A run that goes on takes all else from its stored config, and so does a `search`.
        """
        run = self.run(workspace, dataset.task)
        earlier = self._predecessor(run)
        stored, record = earlier.config, earlier.read()
        begun = stored if run.has_learned and not self.restart else None
        if search:
            stored, begun, record = search.config or stored, search.config, search.first_trial.read()
        if self.is_default and dataset.task is not CAPTIONING and not (self.name and stored):
            return replace(self, preset=dataset.task.preset).plan(workspace, dataset, search)
        presets, stated = self._stated(dataset, begun)

        origin = None
        if init := expanded(str(stated.get("training", {}).get("init", ""))):
            stated["training"]["init"] = reference = reference_to(workspace, init)
            is_same = begun and is_same_origin(workspace, begun.training.init, reference)
            if not is_same or (record and record.inputs.has_other_origin(origin_key(workspace, reference))):
                origin, begun = origin_config(workspace, init, run), None

        preset = record.preset if record else ""
        if begun:
            if changes := "; ".join(_preset_changes(begun, preset, presets, stated)):
                if search:
                    raise AacpipeError(f"The search '{run.name}' has other settings: {changes}. Give another --name.")
                raise refusal(run, f"The run '{run.name}' has other settings: {changes}.")
            base = asdict(begun)
        elif origin:
            preset, base = "+".join(presets) or TUNED_FORM, fine_tuning_values(origin, presets)
            if search or self.max_steps or any(map(_IS_OF_A_FIT.match, flatten(stated))):
                base["training"]["by_example"] = False
        elif stored and not (presets or self.config_file):
            base = asdict(stored)
        else:
            presets = presets or [DEFAULT_PRESET]
            preset, base = "+".join(presets), preset_values(*presets)

        source = str(self.config_file or ("--features" if self.features and not self.assignments else "--set"))
        features = _features(dataset, base.get("features", {}), stated.get("features", {}), source)
        text = _text_in_use(dataset, features.task, stored or (origin if features.task is not CAPTIONING else None))
        values = merge(merge({"text": asdict(text)}, base), stated)
        config = build(Config, values | {"features": asdict(features)}, origin=source)
        if origin:
            require_same_shapes(origin, config)
        return Plan(self, workspace, dataset, run, config, preset)

    def _predecessor(self, run: Run) -> Run:
        """Return the run itself, or the one last set aside for it if a kill came before it was begun anew."""
        return run if run.config or self.preset or self.config_file else next(iter(run.earlier_runs()), run)

    def _stated(self, dataset: Dataset, begun: Config | None) -> tuple[list[str], Values]:
        """Return the presets that the user names, and the settings of the file with the flags laid over them."""
        extends, of_file = file_values(self.config_file) if self.config_file else (None, {})
        shorthands = {"training.seed": self.seed, "features.kind": self.features, "training.init": self.init}
        flags = [*self.assignments, *(f"{key}={value}" for key, value in shorthands.items() if value is not None)]
        stated = merge(honouring_epochs(of_file, begun), honouring_epochs(parse_assignments(Config, flags), begun))
        if entries := self.weights or stated.get("data", {}).get("weights"):
            weights = weights_by_part(build(DataSettings, {"weights": entries}, origin="--weight"), dataset)
            stated = merge(stated, {"data": {"weights": [f"{part}={weights[part]:g}" for part in sorted(weights)]}})
        return list(dict.fromkeys(full_name(name) for name in (self.preset, extends) if name)), stated


def refusal(run: Run, cause: str) -> AacpipeError:
    """Return the error for a run that can't go on as it is asked to."""
    way_out = f"Give this one another --name, or pass --restart, which keeps the old run as {run.name}.old-N."
    return AacpipeError(f"{cause} {way_out}")


def default_preset(task: Task) -> str:
    return DEFAULT_PRESET if task is CAPTIONING else task.preset


def _preset_changes(begun: Config, preset: str, presets: list[str], stated: Values) -> list[str]:
    """Describe how `presets` differ from the `preset` that a run began with.

    If that is not known, compare what no release changes in a preset: its features, its network's shape and its forms.
    """
    if preset and presets:
        return differences({"the preset": preset}, {"the preset": "+".join(presets)})
    if not presets or begun.training.init:
        return []
    asked = build(Config, merge(merge({"text": asdict(begun.text)}, preset_values(*presets)), stated), origin="--set")
    keys = form_keys(*presets)

    def lasting(config: Config) -> Values:
        of_forms = {key: value for key, value in flatten(asdict(config)).items() if key in keys}
        return {"log-mel features": config.features.has_hpss, **flatten({"network": config.network.shape}), **of_forms}

    return differences(lasting(begun), lasting(asked))


def _features(dataset: Dataset, base: Values, stated: Values, source: str) -> Features:
    if "kind" in stated and base.get("encoder_key"):  # what was found out about the encoder that is replaced
        outdated = features_from(base, source).found_settings
        base = {key: value for key, value in base.items() if key not in outdated}
    features = features_from(base | stated, source).to_read(base | stated, read_extracted(dataset.artifacts))
    # Each dataset may have its own folder of arrays.
    index = features.input_folder and "kind" not in stated and dataset.feature_set(features.name).intact_index
    return index.settings if index else features


def _text_in_use(dataset: Dataset, task: Task, earlier: Config | None) -> TextSettings:
    """Return the text settings of an earlier model, or of the dataset's tables, unless they were for another task."""
    if earlier and earlier.task is task:
        return earlier.text
    with suppress(DamagedArtifact):
        stored = dataset.text.summary
        if stored.medium == task.medium and (stored.settings.tokens == "words") == (task is CAPTIONING):
            return stored.settings
    return task.text
