"""Writing and reading an export. Nothing in it is pickled, and no path in it leads outside."""

import json
import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from ...pipeline.base.atomic import publish
from ...pipeline.base.content_keys import key_of_bytes, key_of_file
from ...pipeline.base.errors import AacpipeError, DamagedArtifact
from ...pipeline.base.records import FORMAT_VERSION
from ...pipeline.store import upgrade
from ..runs.manifest import Manifest, Member
from ..runs.run import EXPORT_FILE, EXPORT_WEIGHTS
from .card import model_card
from .models import TrainedModel

_VOCABULARIES = "vocabularies.json"
_CARD = "README.md"
_TABLES = "calibration", "guide"  # the tensors of a model that are not its network's


def read_export(folder: Path, device: torch.device) -> list[TrainedModel]:
    manifest = Manifest.read(folder)

    def verified(name: str) -> bytes:
        path = folder / name
        content = path.read_bytes() if path.is_file() else b""
        if key_of_bytes(content) != manifest.files.get(name):
            raise DamagedArtifact(f"{path} is damaged or gone. Copy or export the folder again.")
        return content

    tensors = safetensors.torch.load(verified(EXPORT_WEIGHTS))
    vocabularies = upgrade.vocabularies(json.loads(verified(_VOCABULARIES)))

    def under(prefix: str) -> dict[str, torch.Tensor]:
        return {name.removeprefix(prefix): each for name, each in tensors.items() if name.startswith(prefix)}

    models = []
    for index, (member, keywords) in enumerate(zip(manifest.members, vocabularies["keywords"], strict=True)):
        content = {
            "config": asdict(member.config_in(folder)),
            "extractor_version": member.extractor_version,
            "words": vocabularies["words"],
            "keywords": keywords,
            "source_words": vocabularies["source_words"][index],
            "clip_seconds": member.clip_seconds,
            "weights": under(f"{index}."),
            **{table: under(f"{table}.{index}.") for table in _TABLES},
        }
        models.append(TrainedModel.from_content(content, folder / EXPORT_FILE, device))
    return models


def write_export(
    folder: Path, models: Sequence[TrainedModel], members: list[Member], scores: list[dict[str, Any]]
) -> None:
    """The folder appears whole or not at all. The models' words are in one order."""
    folder = folder.resolve()
    partial, earlier = (folder.with_name(f".{folder.name}.{secrets.token_hex(4)}.{end}") for end in ("partial", "old"))
    try:
        _fill(partial, models, Manifest(members, scores, {}), folder.name)
        require_replaceable(folder)
        if folder.exists():
            folder.rename(earlier)
        partial.rename(folder)
        shutil.rmtree(earlier, ignore_errors=True)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def require_replaceable(folder: Path) -> None:
    """An earlier export may go, but not if anything was added to it or edited in it, such as its model card."""
    if folder.resolve() == Path.cwd():
        raise AacpipeError("An export replaces its whole folder, so that can't be the working directory. Name another.")
    if not any(folder.glob("*")):
        return
    with suppress(DamagedArtifact):
        if Manifest.read(folder).files.items() >= _keys_of_files(folder).items() and not Manifest.is_edited(folder):
            return
    raise AacpipeError(f"{folder} holds something other than an untouched export. Name a new folder.")


def _fill(folder: Path, models: Sequence[TrainedModel], manifest: Manifest, name: str) -> None:
    parts = {f"{index}.": model.network.state_dict() for index, model in enumerate(models)}
    for index, model in enumerate(models):
        parts |= {f"{table}.{index}.": model.description()[table] or {} for table in _TABLES}
    tensors = {prefix + key: each.cpu().contiguous().clone() for prefix in parts for key, each in parts[prefix].items()}
    publish(folder / EXPORT_WEIGHTS, safetensors.torch.save(tensors, {"format_version": str(FORMAT_VERSION)}))
    vocabularies = {key: [getattr(model, key) for model in models] for key in ("keywords", "source_words")}
    vocabularies["words"] = models[0].words
    publish(folder / _VOCABULARIES, json.dumps({"format_version": FORMAT_VERSION, **vocabularies}, indent=0).encode())
    publish(folder / _CARD, model_card(name, manifest, models).encode(errors="replace"))
    for features in {model.config.features for model in models}:
        for place, original in features.files_to_export().items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, folder / place)
    replace(manifest, files=_keys_of_files(folder)).write(folder)


def _keys_of_files(folder: Path) -> dict[str, str]:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and path != folder / EXPORT_FILE)
    return {path.relative_to(folder).as_posix(): key_of_file(path) for path in paths}


def read_models(model_file: Path, device: torch.device) -> list[TrainedModel]:
    """A run holds one model, and an export one or more."""
    if model_file.name == EXPORT_FILE:
        return read_export(model_file.parent, device)
    return [TrainedModel.read(model_file, device)]
