"""The model that a fine-tuning starts from. This module is light, so a `train` with nothing to do can import it."""

from dataclasses import asdict
from pathlib import Path

from ...pipeline.errors import AacpipeError
from ...pipeline.settings import differences
from ...pipeline.store.artifacts import Artifacts
from ..portable.manifest import Manifest
from .config import Config
from .runs import EXPORT_FILE, MODEL_FILE, Run, find_model_file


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
    if path.name == MODEL_FILE and (record := Run(path.parent).read()):
        return record.config
    from .checkpoint import TrainedModel

    return TrainedModel.read(path).config


def require_same_shapes(origin: Config, config: Config) -> None:
    def shaping(each: Config) -> dict[str, object]:
        free = {"frames", "dropout", "input_dropout", *["max_words"] * (each.network.architecture != "ntt")}
        network = {key: value for key, value in asdict(each.network).items() if key not in free}
        return {
            "features": each.features.name,
            "network": network,
            "tokens": each.text.tokens,
            "ctc": bool(each.loss.ctc_weight),
        }

    if changed := differences(shaping(origin), shaping(config)):
        raise AacpipeError(
            f"Fine-tuning keeps the features and the network's shape, but {'; '.join(changed)}. "
            f"Pass --init {config.training.init} without settings that change them."
        )
