"""An export's README: what the model does, what it learned from, and its scores."""

import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

import yaml

from ...pipeline.base.wording import counted, markdown_table, plain_markdown
from ...pipeline.text.vocabulary import SPECIAL_WORDS
from ..runs.manifest import Manifest, Member
from ..scoring.events import event_notes, event_rows
from ..scoring.labels import label_rows, lacking_note
from ..scoring.metric import title
from .models import TrainedModel, phrases_of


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


def model_card(name: str, manifest: Manifest, models: Sequence[TrainedModel]) -> str:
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
        *_label_section(models),
        "## Training",
        *map(_training_table, manifest.members, models),
        "## Scores",
        *(scores or ["It had not been scored when it was exported."]),
        "## Limits",
        " ".join([limits.format(inputs=task.inputs), *filter(None, notes)]),
    ]
    return "\n\n".join(parts) + "\n"


def _label_section(models: Sequence[TrainedModel]) -> list[str]:
    phrases = phrases_of(models)
    rows = [[label, "; ".join(phrases[label])] for label in sorted(phrases)]
    return ["## Labels", markdown_table([["Label", "Phrases"], *rows])] if rows else []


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
        "Steps": f"{training['steps']:,} of {training['planned_steps']:,}" if "steps" in training else "",
        "Chosen at step": f"{training['chosen_step']:,}" if "steps" in training else "",
        "Corrected with": counted(len(model.examples), "example") if model.examples else "",
        "Confidence": "calibrated on its validation clips" if model.calibration else "",
        "Events": "found by a detector that has learned their times" if model.detector else "",
        "Caution": training.get("verdict", ""),
    }
    return markdown_table([["Run", member.name], *([key, value] for key, value in rows.items() if value)])


def _score_table(scored: dict[str, Any], noun: str) -> str:
    where = f"the split '{scored['split']}'" + (f" of {scored['dataset']}" if scored["dataset"] else "")
    where = where if scored.get("names_split", True) else scored["dataset"]
    events, labels = scored.get("events"), scored.get("labels")
    size = counted(events["tapes"], "tape") if events else counted((labels or scored)["clips"], noun)
    heading = f"On {size} of " + plain_markdown(", ".join(filter(None, [where, scored["caveat"]]))) + ":"
    if events:
        return "\n\n".join([heading, markdown_table(event_rows(events)), plain_markdown(" ".join(event_notes(events)))])
    rows = [["Metric", "Score", "95% interval"]]
    for metric, score in scored["metrics"].items():
        low, high = scored["intervals"][metric]
        rows.append([title(metric, scored.get("sbert_model")), f"{score:.3f}", f"{low:.3f} to {high:.3f}"])
    parts = [heading, markdown_table(rows), labels and markdown_table(label_rows(labels))]
    if labels and labels["unknown"]:
        parts.append(plain_markdown(lacking_note(labels["unknown"], "count as none of these")))
    return "\n\n".join(filter(None, [*parts, scored.get("verdict")]))
