"""From what a user says of features to the settings of a feature set. It asks no server and loads no encoder."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from .features.pretrained.files import local_folder, pinned
from .features.settings import ANY_ENCODER, FeatureSettings
from .settings import build
from .store.artifacts import Artifacts
from .store.features import FeatureSet, feature_set_names
from .store.versions import DamagedArtifact


def choose_features(artifacts: Artifacts, given: Mapping[str, Any], *, origin: str) -> FeatureSettings:
    """What `given` leaves open about an encoder is taken from the latest feature set that agrees with the rest.

    So a name on the hub stays at the commit that it was extracted with, until `revision` says otherwise.
    """
    settings = build(FeatureSettings, given, origin=origin)
    if settings.is_log_mel or settings.encoder_key:
        return with_moved_encoder(artifacts, settings)
    wanted = {key: getattr(settings, key) for key in given}
    if settings.kind == ANY_ENCODER:
        del wanted["kind"]
    elif folder := local_folder(settings.encoder):
        wanted["kind"] = f"hf:{folder}"
        if folder.is_dir():  # its files may have changed or moved
            wanted["encoder_key"] = pinned(settings, artifacts.encoder_keys_cache).encoder_key

    def latest(*keys: str) -> dict[str, Any] | None:
        return next((each for each in _embeddings(artifacts) if all(each[key] == wanted[key] for key in keys)), None)

    if stored := latest(*wanted):
        return FeatureSettings(**stored)
    same_encoder = latest(*{"kind", "revision", "encoder_key"} & wanted.keys()) or {}
    encoder = {key: same_encoder[key] for key in ("kind", "revision", "encoder_key") if same_encoder}
    return FeatureSettings(**asdict(settings) | encoder | wanted)


def with_moved_encoder(artifacts: Artifacts, settings: FeatureSettings) -> FeatureSettings:
    """If the encoder's folder is gone, take the place that `extract` last found the same files in."""
    folder, feature_set = local_folder(settings.encoder), FeatureSet(artifacts, settings.name)
    with suppress(DamagedArtifact):
        if folder and not folder.is_dir():
            return feature_set.settings()
    return settings


def _embeddings(artifacts: Artifacts) -> Iterator[dict[str, Any]]:
    """The settings of the stored hf: features, the last extracted first."""
    stored = feature_set_names(artifacts)
    for name in artifacts.last_used().get("embeddings", []):
        with suppress(DamagedArtifact):
            if name in stored:
                yield asdict(FeatureSet(artifacts, name).settings())
