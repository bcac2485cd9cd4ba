"""From what a user says of features to the settings of a feature set. It asks no server and loads no encoder."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..base.errors import AacpipeError, DamagedArtifact
from ..base.paths import expanded
from ..base.settings import build
from ..corpora.array_files import find_arrays
from ..features.arrays import usual_shape
from ..features.pretrained.files import local_folder, pinned
from ..features.settings import ANY_ENCODER, ARRAYS, FeatureSettings
from ..store.artifacts import Artifacts
from ..store.features import FeatureSet

_FRAMING = ("layers", "frame_seconds", "merged_steps")


def features_to_extract(artifacts: Artifacts, given: Mapping[str, Any], *, origin: str) -> FeatureSettings:
    """A name on the hub stays at the commit that it was extracted with, unless `revision` is given."""
    asked = build(FeatureSettings, given, origin=origin)
    if asked.encoder_key or not asked.encoder:
        return features_to_read(artifacts, given, origin=origin)
    return replace(next(_of_encoder(artifacts, asked), asked), **{key: getattr(asked, key) for key in _FRAMING})


def features_to_read(artifacts: Artifacts, given: Mapping[str, Any], *, origin: str) -> FeatureSettings:
    """What `given` leaves open about embeddings is taken from the latest set that agrees with the rest."""
    asked = build(FeatureSettings, given, origin=origin)
    if asked.array_folder and not asked.encoder_key:
        return _of_arrays(artifacts, asked.array_folder, given, origin)
    if not asked.is_pretrained or asked.encoder_key:
        return with_moved_encoder(artifacts, asked)
    commit = artifacts.last_used().get("commits", {}).get(f"{asked.kind}@{asked.revision}", asked.revision)
    stored = list(_of_encoder(artifacts, replace(asked, revision=commit)))
    framing = {key: getattr(asked, key) for key in _FRAMING if key in given}
    stored = [each for each in stored if framing.keys() <= set(each.traits.settings)]
    agreeing = [each for each in stored if replace(each, **framing) == each]
    return replace([*agreeing, *stored, asked][0], **framing)


def encoders_to_remember(artifacts: Artifacts, asked: FeatureSettings, extracted: FeatureSettings) -> dict[str, Any]:
    known, entries = artifacts.last_used(), dict[str, Any]()
    if extracted.are_embeddings:
        entries["embeddings"] = list(dict.fromkeys([extracted.name, *known.get("embeddings", [])]))
    if asked.revision not in ("", extracted.revision):  # a branch or a tag
        entries["commits"] = known.get("commits", {}) | {f"{asked.kind}@{asked.revision}": extracted.revision}
    return entries


def lasting_origin(recorded: FeatureSettings, used: FeatureSettings) -> FeatureSettings:
    """Where a feature set says that its encoder is. A copy, as in an export, displaces no sound original."""
    if recorded == used or not local_folder(used.encoder):
        return used
    with suppress(AacpipeError):
        if not local_folder(recorded.encoder) or pinned(replace(recorded, encoder_key="")) == recorded:
            return recorded
    return used


def with_moved_encoder(artifacts: Artifacts, settings: FeatureSettings) -> FeatureSettings:
    """If the encoder's folder is gone, take the place that `extract` last found the same files in."""
    folder = settings.array_folder or local_folder(settings.encoder)
    with suppress(DamagedArtifact):
        if folder and not (folder.is_absolute() and folder.is_dir()):  # an export has only the folder's name
            return FeatureSet(artifacts, settings.name).settings()
    return replace(settings, kind=f"{ARRAYS}:{folder.resolve()}") if folder and settings.array_folder else settings


def _of_arrays(artifacts: Artifacts, folder: Path, given: Mapping[str, Any], origin: str) -> FeatureSettings:
    """The folder's name stands for the encoder. So it may move, and two encoders of one width lie side by side."""
    folder = Path(expanded(folder)).resolve()
    place = {"kind": f"{ARRAYS}:{folder}", "encoder_key": folder.name or ARRAYS}
    if folder.is_dir():
        return build(FeatureSettings, {**usual_shape(folder, find_arrays(folder)), **given, **place}, origin=origin)
    if not (stored := next((each for each in _embeddings(artifacts) if each.kind == place["kind"]), None)):
        raise AacpipeError(f"There is no folder {folder}. Give --features npy:FOLDER the one that holds your arrays.")
    return build(FeatureSettings, {**vars(stored), **given, **place}, origin=origin)


def _of_encoder(artifacts: Artifacts, asked: FeatureSettings) -> Iterator[FeatureSettings]:
    """The stored embeddings of the encoder that is asked for, the last extracted first."""
    folder = local_folder(asked.encoder)
    if folder and folder.is_dir():  # its files may have changed, or have been extracted from another place
        here = pinned(asked, artifacts.encoder_keys_cache)
        same = (each for each in _embeddings(artifacts) if each.encoder_key == here.encoder_key)
        return (replace(each, kind=here.kind, revision="") for each in same)
    kind, stored = f"hf:{folder}" if folder else asked.kind, _embeddings(artifacts)
    return (each for each in stored if kind in (ANY_ENCODER, each.kind) and asked.revision in ("", each.revision))


def _embeddings(artifacts: Artifacts) -> Iterator[FeatureSettings]:
    for name in artifacts.last_used().get("embeddings", []):
        with suppress(DamagedArtifact):
            yield FeatureSet(artifacts, name).settings()
