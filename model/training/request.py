"""The options of `aacpipe train`, and the settings that follow from them. This module is light."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ...pipeline.errors import AacpipeError
from ...pipeline.feature_choice import choose_features
from ...pipeline.settings import build, differences, merge, parse_assignments
from ...pipeline.store.artifacts import Artifacts
from ...pipeline.store.text import TextSummary
from ...pipeline.store.versions import DamagedArtifact
from ..portable.manifest import Manifest
from .config import Config
from .preset_files import DEFAULT_PRESET, file_values, fine_tuning_values, preset_values
from .runs import EXPORT_FILE, MODEL_FILE, Run, find_model_file, name_of_model

_FREE_IN_FINE_TUNING = ("frames", "max_words", "dropout", "input_dropout")  # no weight depends on these


@dataclass(frozen=True)
class TrainRequest:
    preset: str | None = None
    name: str | None = None
    config_file: Path | None = None
    assignments: tuple[str, ...] = ()
    seed: int | None = None
    features: str | None = None
    init: str | None = None
    max_steps: int | None = None  # where to stop for now; not a setting of the run
    device: str = "auto"
    restart: bool = False

    def run(self, artifacts: Artifacts) -> Run:
        if self.name:
            return Run.named(artifacts, self.name)
        if self.init:
            return Run.named(artifacts, f"{name_of_model(find_model_file(artifacts, self.init))}-tuned")
        return Run.named(artifacts, self.config_file.stem if self.config_file else self.preset or DEFAULT_PRESET)

    def config(self, artifacts: Artifacts) -> Config:
        """Later layers win: the text settings in use, a preset or else the run's own settings, the file, the flags."""
        values: dict[str, Any] = {}
        run, asked = self.run(artifacts), self._file_and_flags()
        record = run.read()
        with suppress(DamagedArtifact):
            values["text"] = asdict(record.config.text if record else TextSummary.read(artifacts.text_tables).settings)
        start = None
        if init := asked.get("training", {}).get("init"):
            asked["training"]["init"], start = _starting_point(artifacts, str(init), run)
        if record and not (self.preset or self.config_file) and (not init or record.config.training.init):
            base = asdict(record.config)
        else:
            base = preset_values(self.preset or DEFAULT_PRESET)
        if start and base.get("training", {}).get("init") != asked["training"]["init"]:
            inherited = {section: asdict(getattr(start, section)) for section in ("features", "network")}
            base = (base if self.preset else fine_tuning_values(start)) | inherited
        if "kind" in asked.get("features", {}) and base.get("features", {}).get("encoder_key"):
            base["features"] = {}  # another encoder doesn't have this one's revision
        values = merge(merge(values, base), asked)

        origin = str(self.config_file or "--set")
        values["features"] = asdict(choose_features(artifacts, values.get("features", {}), origin=origin))
        config = build(Config, values, origin=origin)
        if start:
            _require_same_shapes(start, config)
        return config

    def _file_and_flags(self) -> dict[str, Any]:
        shorthands = {"training.seed": self.seed, "features.kind": self.features, "training.init": self.init}
        flags = [*self.assignments, *(f"{key}={value}" for key, value in shorthands.items() if value is not None)]
        return merge(file_values(self.config_file) if self.config_file else {}, parse_assignments(Config, flags))


def _starting_point(artifacts: Artifacts, init: str, run: Run) -> tuple[str, Config]:
    """Return how to find the model again from any working directory, and its settings."""
    path = find_model_file(artifacts, init).resolve()
    if path.parent == run.folder.resolve():
        raise AacpipeError(f"The run '{run.name}' can't start from itself. Give the new one another --name.")
    if path.name == EXPORT_FILE:
        first, *others = Manifest.read(path.parent).members
        if others:
            raise AacpipeError(f"{init} is an ensemble. --init takes one model, so fine-tune its runs one by one.")
        return str(path.parent), first.config_in(path.parent)
    source = Run(path.parent)
    if path.name == MODEL_FILE and (record := source.read()):
        return source.name if source.folder.parent == artifacts.runs.resolve() else str(source.folder), record.config
    from .checkpoint import TrainedModel

    return str(path), TrainedModel.read(path).config


def _require_same_shapes(start: Config, config: Config) -> None:
    def shaping(each: Config) -> dict[str, Any]:
        free = {*_FREE_IN_FINE_TUNING} - ({"max_words"} if each.network.architecture == "ntt" else set())
        network = {key: value for key, value in asdict(each.network).items() if key not in free}
        return {"features": each.features.name, "network": network}

    if changed := differences(shaping(start), shaping(config)):
        raise AacpipeError(f"Fine-tuning keeps the features and the network's shape, but {'; '.join(changed)}.")
