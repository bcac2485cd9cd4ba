"""The model card of an export, in the form that the Hugging Face hub shows."""

import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

import yaml

from ...pipeline.base.wording import counted, markdown_table, plain_markdown
from ...pipeline.text.vocabulary import SPECIAL_WORDS
from ..runs.manifest import Manifest, Member
from ..scoring.metric import title
from .models import TrainedModel


class _Use(NamedTuple):
    purpose: str
    tags: str  # on the hub
    example: str
    command: str = "predict"
    unit: str = "token"
    limits: str = "It knows only {inputs} like its training data, and gives a fluent but wrong answer to any other."


_ONLY = "It knows only the sounds and words of its training data, and describes any other sound as one of those."
_USES = {
    "captioning": _Use("describes sounds", "audio audio-captioning", "recording.wav", "caption", "word", _ONLY),
    "speech": _Use("transcribes speech", "audio automatic-speech-recognition", "recording.wav"),
    "translation": _Use("translates sentences", "translation", "A sentence."),
    "latex": _Use("reads images of formulas as LaTeX", "image-to-text", "formula.png"),
}


def model_card(name: str, manifest: Manifest, models: Sequence[TrainedModel]) -> str:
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
