"""Writing and reading an export, with its model card. Nothing in it is pickled, and no path in it leads outside."""

import json
import secrets
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
import yaml

from ...pipeline.base.atomic import publish
from ...pipeline.base.content_keys import key_of_bytes, key_of_file
from ...pipeline.base.errors import AacpipeError, DamagedArtifact
from ...pipeline.base.records import FORMAT_VERSION, write_record
from ...pipeline.base.wording import counted, markdown_table, plain_markdown
from ...pipeline.store import upgrade
from ...pipeline.text.vocabulary import SPECIAL_WORDS
from ..runs.manifest import Manifest, Member
from ..runs.run import EXPORT_FILE, EXPORT_WEIGHTS
from ..scoring.metric import title
from .models import TrainedModel

_VOCABULARIES = "vocabularies.json"
_MEMBER_VOCABULARIES = "keywords", "source_words", "labels"  # the words are shared by all members
_TABLES = "calibration", "guide"  # the tensors of a model that are not its network's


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
    for index, model in enumerate(models):
        tensors |= {f"{index}.{key}": tensor for key, tensor in model.network.state_dict().items()}
        for table in _TABLES:
            tensors |= {f"{table}.{index}.{key}": tensor for key, tensor in (model.description()[table] or {}).items()}
    tensors = {key: tensor.cpu().contiguous().clone() for key, tensor in tensors.items()}
    publish(folder / EXPORT_WEIGHTS, safetensors.torch.save(tensors, {"format_version": str(FORMAT_VERSION)}))
    vocabularies = {key: [getattr(model, key) for model in models] for key in _MEMBER_VOCABULARIES}
    write_record(folder / _VOCABULARIES, vocabularies | {"words": models[0].words})
    publish(folder / "README.md", _model_card(name, manifest, models).encode(errors="replace"))
    for features in {model.config.features for model in models}:
        for place, original in features.files_to_export().items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, folder / place)
    replace(manifest, files=_keys_of_files(folder)).write(folder)


def _keys_of_files(folder: Path) -> dict[str, str]:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and path != folder / EXPORT_FILE)
    return {path.relative_to(folder).as_posix(): key_of_file(path) for path in paths}


class _Use(NamedTuple):
    """What a model card says of a task."""

    purpose: str
    tags: str  # on the hub
    example: str
    command: str = "predict"
    unit: str = "token"
    limits: str = "It knows only {inputs} like its training data, and gives a fluent but wrong answer to any other."


_LIMITS = "It knows only the sounds and words of its training data, and describes any other sound as one of those."
_USES = {
    "captioning": _Use("describes sounds", "audio audio-captioning", "recording.wav", "caption", "word", _LIMITS),
    "speech": _Use("transcribes speech", "audio automatic-speech-recognition", "recording.wav"),
    "translation": _Use("translates sentences", "translation", "A sentence."),
    "latex": _Use("reads images of formulas as LaTeX", "image-to-text", "formula.png"),
}


def _model_card(name: str, manifest: Manifest, models: Sequence[TrainedModel]) -> str:
    """Return an export's README, in the form that the Hugging Face hub shows."""
    what = "A model" if len(models) == 1 else f"An ensemble of {len(models)} models"
    task = models[0].config.task
    purpose, tags, example, command, unit, limits = _USES[task.name]
    words = counted(len(models[0].words) - len(SPECIAL_WORDS), unit)
    scores = [_score_table(scored, task.item) for scored in manifest.scores]
    notes = dict.fromkeys(model.config.features.card_note for model in models)
    example = "embedding.npy" if models[0].config.features.input_folder else example
    metadata = yaml.safe_dump({"library_name": "aacpipe", "tags": tags.split()})
    parts = [
        f"---\n{metadata}---",
        f"# {plain_markdown(name)}",
        f"{what} that {purpose}, with a vocabulary of {words}. It was trained with aacpipe.",
        f"```sh\naacpipe {command} {shlex.quote(example)} --run {shlex.quote(name)}\n```",
        f'```python\nimport aacpipe\n\naacpipe.load({name!r}).{command}("{example}")\n```',
        "## Training",
        *map(_training_table, manifest.members, models),
        "## Scores",
        *(scores or ["It had not been scored when it was exported."]),
        "## Limits",
        " ".join([limits.format(inputs=task.inputs), *filter(None, notes)]),
    ]
    return "\n\n".join(parts) + "\n"


def _training_table(member: Member, model: TrainedModel) -> str:
    features, training = member.config.features, member.training
    parameters = counted(sum(parameter.numel() for parameter in model.network.parameters()), "parameter")
    rows = {
        "Network": f"{member.config.network.architecture}, {parameters}",
        "Features": features.kind + (f", revision {features.shown_revision}" if features.shown_revision else ""),
        "Fine-tuned from": member.config.training.init,
        "Training data": training.get("dataset") or "not recorded",
        "Splits": ", ".join(training.get("splits", [])),
        f"{model.config.task.item.capitalize()}s": f"{training['clips']:,}" if training else "",
        "Median length": f"{member.clip_seconds:.1f} s" if member.clip_seconds and not features.input_folder else "",
        "Steps": f"{training['steps']:,} of {training['planned_steps']:,}" if training else "",
        "Chosen at step": f"{training['chosen_step']:,}" if training else "",
        "Confidence": "calibrated on its validation clips" if model.calibration else "",
        "Caution": training.get("verdict", ""),
    }
    return markdown_table([["Run", member.name], *([key, value] for key, value in rows.items() if value)])


def _score_table(scored: dict[str, Any], noun: str) -> str:
    where = f"the split '{scored['split']}'" + (f" of {scored['dataset']}" if scored["dataset"] else "")
    heading = f"On {counted(scored['clips'], noun)} of {plain_markdown(where)}"
    if scored["caveat"]:
        heading += f", {plain_markdown(scored['caveat'])}"
    rows = [["Metric", "Score", "95% interval"]]
    for metric, score in scored["metrics"].items():
        low, high = scored["intervals"][metric]
        rows.append([title(metric, scored.get("sbert_model")), f"{score:.3f}", f"{low:.3f} to {high:.3f}"])
    return "\n\n".join(filter(None, [f"{heading}:", markdown_table(rows), scored.get("verdict")]))
