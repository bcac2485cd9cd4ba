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
from ...pipeline.base.records import FORMAT_VERSION, write_record
from ...pipeline.store import upgrade
from ..runs.manifest import Manifest, Member
from ..runs.run import EXPORT_FILE, EXPORT_WEIGHTS
from .model_card import model_card
from .models import TrainedModel

_VOCABULARIES = "vocabularies.json"
_MEMBER_VOCABULARIES = "keywords", "source_words", "labels", "examples"  # the words are shared by all members
_TABLES = "calibration", "guide", "grammar", "detector"  # the tensors of a model that are not its network's


def read_models(model_file: Path, device: torch.device) -> list[TrainedModel]:
    """Read the one model of a run, or all models of an export."""
    if model_file.name != EXPORT_FILE:
        return [TrainedModel.read(model_file, device)]
    folder = model_file.parent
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
        return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

    models = []
    for index, member in enumerate(manifest.members):
        content = asdict(replace(member, config=member.config_in(folder)))
        content |= {"words": vocabularies["words"], "weights": under(f"{index}.")}
        content |= {name: vocabularies[name][index] for name in _MEMBER_VOCABULARIES}
        content |= {table: under(f"{table}.{index}.") for table in _TABLES}
        models.append(TrainedModel.from_content(content, model_file, device))
    return models


def write_export(
    folder: Path, models: Sequence[TrainedModel], members: list[Member], scores: list[dict[str, Any]]
) -> None:
    """Export models whose words are in one order. The folder appears whole or not at all."""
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
    """Refuse a folder unless it is empty, or an export in which nothing was added or edited."""
    if folder.resolve() == Path.cwd():
        raise AacpipeError("An export replaces its whole folder, so that can't be the working directory. Name another.")
    if not any(folder.glob("*")):
        return
    with suppress(DamagedArtifact):
        if Manifest.read(folder).files.items() >= _keys_of_files(folder).items() and not Manifest.is_edited(folder):
            return
    raise AacpipeError(f"{folder} holds something other than an untouched export. Name a new folder.")


def _fill(folder: Path, models: Sequence[TrainedModel], manifest: Manifest, name: str) -> None:
    tensors: dict[str, torch.Tensor] = {}
    descriptions = [model.description() for model in models]
    for index, (model, description) in enumerate(zip(models, descriptions, strict=True)):
        tensors |= {f"{index}.{key}": tensor for key, tensor in model.network.state_dict().items()}
        for table in _TABLES:
            tensors |= {f"{table}.{index}.{key}": tensor for key, tensor in (description[table] or {}).items()}
    tensors = {key: tensor.cpu().contiguous().clone() for key, tensor in tensors.items()}
    publish(folder / EXPORT_WEIGHTS, safetensors.torch.save(tensors, {"format_version": str(FORMAT_VERSION)}))
    vocabularies = {key: [description[key] for description in descriptions] for key in _MEMBER_VOCABULARIES}
    write_record(folder / _VOCABULARIES, vocabularies | {"words": models[0].words})
    publish(folder / "README.md", model_card(name, manifest, models).encode(errors="replace"))
    for features in {model.config.features for model in models}:
        for place, original in features.files_to_export().items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, folder / place)
    replace(manifest, files=_keys_of_files(folder)).write(folder)


def _keys_of_files(folder: Path) -> dict[str, str]:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and path != folder / EXPORT_FILE)
    return {path.relative_to(folder).as_posix(): key_of_file(path) for path in paths}
