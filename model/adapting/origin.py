"""The model that a fine-tuning starts from, as far as that can be told without loading it."""

from pathlib import Path
from typing import Any

from ...pipeline.base.content_keys import key_of_file
from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.settings import differences
from ...pipeline.store.artifacts import Artifacts
from ..config.settings import Config
from ..runs.manifest import Manifest
from ..runs.run import EXPORT_FILE, EXPORT_WEIGHTS, MODEL_FILE, Run, find_model_file


def reference_to(artifacts: Artifacts, init: str) -> str:
    """Return how a run records its origin, which may be gone: by name within the artifacts, else by absolute path."""
    places = [artifacts.runs / init, Path(init), artifacts.exports / init]
    path = next((place for place in places if place.exists()), Path(init)).resolve()
    path = path.parent if path.name in (MODEL_FILE, EXPORT_FILE) else path
    is_name = path.parent == artifacts.runs.resolve() or (path.name == init and not path.exists())
    return path.name if is_name else str(path)


def origin_key(artifacts: Artifacts, reference: str) -> str:
    """Return the content key of an origin's weights, or nothing if they are gone."""
    place = artifacts.runs / reference  # which is `reference` itself if that is an absolute path
    files = (path for path in (place / MODEL_FILE, place / EXPORT_WEIGHTS, place) if reference and path.is_file())
    return next(map(key_of_file, files), "")


def is_same_origin(artifacts: Artifacts, earlier: str, reference: str) -> bool:
    """Tell whether two references name one model, which may have been moved."""
    return earlier == reference or (Path(earlier).name == Path(reference).name and not origin_key(artifacts, earlier))


def origin_config(artifacts: Artifacts, init: str, run: Run) -> Config:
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
    if changed := differences(_shapes(origin), _shapes(config)):
        raise AacpipeError(
            f"Fine-tuning keeps the features and the network's shape, but {'; '.join(changed)}. "
            f"Pass --init {config.training.init} without settings that change them."
        )


def _shapes(config: Config) -> dict[str, Any]:
    shapes = {"features": config.features.shape, "network": config.network.shape, "tokens": config.text.tokens}
    return shapes | {"ctc": bool(config.loss.ctc_weight)}
