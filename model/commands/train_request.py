"""The options of `aacpipe train`, and the dataset and the settings that follow from them. This module is light."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ...pipeline.base.errors import AacpipeError, DamagedArtifact
from ...pipeline.base.paths import expanded
from ...pipeline.base.settings import build, differences, merge, parse_assignments
from ...pipeline.base.tasks import CAPTIONING, Task, TextSettings
from ...pipeline.corpora.columns import TableOptions
from ...pipeline.features.kinds import features_from
from ...pipeline.store.artifacts import Artifacts
from ...pipeline.store.datasets import DatasetRecord
from ...pipeline.store.features import read_extracted
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.workspace import Workspace
from ..config.preset_files import (
    DEFAULT_PRESET,
    editions,
    file_values,
    fine_tuning_values,
    honouring_epochs,
    preset_values,
)
from ..config.settings import Config, DataSettings
from ..runs.choice import dataset_for
from ..runs.manifest import Manifest
from ..runs.run import EXPORT_FILE, MODEL_FILE, Run, find_model_file, is_same_init, name_of_model, origin_key
from ..training.data import weights_by_part

log = logging.getLogger(__name__)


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

    def suited_to(self, task: Task, artifacts: Artifacts) -> "TrainRequest":
        """Where nothing says what to train, a dataset that is not for captioning gets its own task's preset."""
        is_told = not self.is_default or (self.name and self.run(artifacts).config)
        return self if is_told or task is CAPTIONING else replace(self, preset=task.preset)

    def run(self, artifacts: Artifacts) -> Run:
        if self.name:
            return Run.named(artifacts, self.name)
        if self.init:
            return Run.named(artifacts, f"{name_of_model(Path(reference_to(artifacts, self.init)))}-tuned")
        return Run.named(artifacts, self.config_file.stem if self.config_file else self.preset or DEFAULT_PRESET)

    def dataset(self, workspace: Workspace, paths: Sequence[Path] = (), options: TableOptions | None = None) -> Dataset:
        """A run that goes on keeps its dataset, and that dataset's options, unless others are named."""
        last = next(iter(workspace.records().values()), DatasetRecord(""))
        run = self._predecessor(self.suited_to(last.task, workspace).run(workspace))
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

    def _predecessor(self, run: Run) -> Run:
        """A kill may have come between setting a run aside and beginning it anew."""
        return run if run.config or self.preset or self.config_file else next(iter(run.earlier_runs()), run)

    def config(self, artifacts: Artifacts, dataset: Dataset) -> Config:
        """The command that began a run goes on with it, even if a later release has changed its preset."""
        config = self._config(artifacts, dataset, "")
        if (begun := self._begun(artifacts)) and begun.identity != config.identity:
            earlier = (self._config(artifacts, dataset, edition) for edition in editions())
            return min([config, *earlier], key=lambda each: len(differences(begun.identity, each.identity)))
        return config

    def _begun(self, artifacts: Artifacts) -> Config | None:
        run = self.run(artifacts)
        return None if self.restart else run.config or Run(artifacts.tunings / run.name / "trial-1").config

    def _config(self, artifacts: Artifacts, dataset: Dataset, edition: str) -> Config:
        """Later layers win: the text settings in use; a preset, an origin or the run's own; the file; the flags."""
        run = self.run(artifacts)
        own, asked = self._predecessor(run).config, self._file_and_flags(artifacts, edition)

        origin = None
        if init := expanded(str(asked.get("training", {}).get("init", ""))):
            asked["training"]["init"] = reference = reference_to(artifacts, init)
            # A run that goes on takes its settings from itself, since its origin may be gone.
            is_stale = (record := run.read()) and record.inputs.has_other_origin(origin_key(artifacts, reference))
            is_own = own and is_same_init(artifacts, own.training.init, reference)
            resumes = is_own and run.has_learned and not (self.restart or is_stale)
            origin = own if resumes else config_of(artifacts, init, run)
        if weights := self.weights or asked.get("data", {}).get("weights"):
            named = weights_by_part(build(DataSettings, {"weights": weights}, origin="--weight"), dataset)
            asked = merge(
                asked, {"data": {"weights": [f"{part}={weight:g}" for part, weight in sorted(named.items())]}}
            )
        base = self._base(own, origin, edition)
        if "kind" in asked.get("features", {}) and base.get("features", {}).get("encoder_key"):
            # What was found out about the encoder or the arrays that it replaces.
            found = ["revision", "encoder_key", *(["layers", "width"] if base["features"].get("width") else [])]
            base["features"] = {key: value for key, value in base["features"].items() if key not in found}
        values = merge(base, asked)

        source = str(self.config_file or ("--features" if self.features and not self.assignments else "--set"))
        features = features_from(values.get("features", {}), source).to_read(
            values.get("features", {}), read_extracted(artifacts)
        )
        if features.input_folder and "kind" not in asked.get("features", {}):  # each dataset may have its own folder
            features = index.settings if (index := dataset.feature_set(features.name).sound_index) else features
        text = _text_in_use(dataset, features.task, own or (origin if features.task is not CAPTIONING else None))
        config = build(Config, merge({"text": asdict(text)}, values) | {"features": asdict(features)}, origin=source)
        if origin:
            require_same_shapes(origin, config)
        return config

    def _base(self, own: Config | None, origin: Config | None, edition: str) -> dict[str, Any]:
        if origin and self.preset:
            replay = origin.data.replay if origin is own else fine_tuning_values(origin)["data"]["replay"]
            kept = {"features": asdict(origin.features), "network": asdict(origin.network)}
            return merge({"data": {"replay": replay}}, preset_values(self.preset, edition)) | kept
        if origin:
            return asdict(origin) if origin is own else fine_tuning_values(origin)
        if own and not (self.preset or self.config_file):
            return asdict(own)
        return preset_values(self.preset or DEFAULT_PRESET, edition)

    def _file_and_flags(self, artifacts: Artifacts, edition: str) -> dict[str, Any]:
        adjust = partial(honouring_epochs, begun=self._begun(artifacts))
        shorthands = {"training.seed": self.seed, "features.kind": self.features, "training.init": self.init}
        flags = [*self.assignments, *(f"{key}={value}" for key, value in shorthands.items() if value is not None)]
        of_file = file_values(self.config_file, adjust, edition) if self.config_file else {}
        return merge(of_file, adjust(parse_assignments(Config, flags)))

    @property
    def is_default(self) -> bool:
        """Nothing says what to train."""
        return not (self.preset or self.config_file or self.init)


def _text_in_use(dataset: Dataset, task: Task, earlier: Config | None) -> TextSettings:
    """Those of an earlier model, or of the dataset's tables, unless they were for another task."""
    if earlier and earlier.task is task:
        return earlier.text
    with suppress(DamagedArtifact):
        stored = dataset.text.summary
        if stored.medium == task.medium and (stored.settings.tokens == "words") == (task is CAPTIONING):
            return stored.settings
    return task.text


def reference_to(artifacts: Artifacts, init: str) -> str:
    """How a run records its origin: by name within the artifacts, and else by absolute path. It may be gone."""
    places = [artifacts.runs / init, Path(init), artifacts.exports / init]
    path = next((place for place in places if place.exists()), Path(init)).resolve()
    path = path.parent if path.name in (MODEL_FILE, EXPORT_FILE) else path
    is_name = path.parent == artifacts.runs.resolve() or (path.name == init and not path.exists())
    return path.name if is_name else str(path)


def config_of(artifacts: Artifacts, init: str, run: Run) -> Config:
    path = find_model_file(artifacts, init).resolve()
    if path.parent == run.folder.resolve():
        raise AacpipeError(f"The run '{run.name}' can't start from itself. Give the new one another --name.")
    if path.name == EXPORT_FILE:
        first, *others = Manifest.read(path.parent).members
        if others:
            raise AacpipeError(f"{init} is an ensemble. --init takes one model, so fine-tune its runs one by one.")
        return first.config_in(path.parent)
    if path.name == MODEL_FILE and (config := Run(path.parent).config):
        return config
    from ..inference.models import TrainedModel

    return TrainedModel.read(path).config


def require_same_shapes(origin: Config, config: Config) -> None:
    def shaping(each: Config) -> dict[str, object]:
        free = {"frames", "dropout", "input_dropout"}
        if each.network.architecture != "ntt":  # which has an output for each length
            free.add("max_words")
        network = {key: value for key, value in asdict(each.network).items() if key not in free}
        has_ctc = bool(each.loss.ctc_weight)
        own = each.features
        features = own.shape
        return {"features": features, "network": network, "tokens": each.text.tokens, "ctc": has_ctc}

    if changed := differences(shaping(origin), shaping(config)):
        raise AacpipeError(
            f"Fine-tuning keeps the features and the network's shape, but {'; '.join(changed)}. "
            f"Pass --init {config.training.init} without settings that change them."
        )
