"""A run's saved evaluations. This module is light, so `status` can import it."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...pipeline.base.content_keys import key_of_file
from ...pipeline.base.records import read_record, write_record
from ...pipeline.base.wording import counted
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.freshness import Freshness
from .run import Fingerprints, Run, RunRecord


@dataclass(frozen=True)
class SavedEvaluation:
    split: str
    model: str  # the content key of the model file
    inputs: Fingerprints
    summary: dict[str, Any]  # as `evaluate --json` prints it
    description: str  # as `evaluate` prints it
    dataset: str = ""  # its name; format 1 has none
    bias: str = ""  # what `evaluate` warned of; formats 1 and 2 have none

    def staleness(self, run: Run, record: RunRecord, freshness: Freshness) -> str:
        if self.model != key_of_file(run.model_file):
            return "the model changed"
        return record.staleness(freshness, self.inputs)

    def write(self, run: Run) -> None:
        write_record(predictions_file(run, self.split).with_suffix(".json"), asdict(self))


def predictions_file(run: Run, split: str) -> Path:
    return run.folder / "evaluations" / f"{quote(split, safe='')}.csv"


def saved_evaluations(run: Run) -> list[SavedEvaluation]:
    records = filter(None, map(read_record, sorted(run.folder.glob("evaluations/*.json"))))
    return [SavedEvaluation(inputs=Fingerprints(**record.pop("inputs")), **record) for record in records]


def bias_of(record: RunRecord, clips: Collection[ClipId], freshness: Freshness) -> str:
    """A sentence that lacks only the run as its subject, or nothing."""
    task = record.config.task
    # A common sentence may well recur. It is a copy only with the same translation, which its text's digest covers.
    keys = freshness.current_text() if task.medium == "text" else freshness.current_audio(record.config.features)
    held_out = set(record.held_out)
    trained_on = {key for clip, key in keys.items() if clip[0] in record.training_splits and clip not in held_out}
    if changes := record.staleness(freshness):
        return f"was trained on other data: {changes}."
    if seen := sum(keys.get(clip) in trained_on for clip in clips):  # by content, so copies count too
        what = "the audio of " * (task.medium == "audio") + counted(seen, task.item)
        return f"was trained on {what} here, so its scores are too high."
    if clips and all(clip in held_out or clip[0] in record.inputs.splits for clip in clips):
        return (
            f"also chose its model by these {task.item}s, so its scores are a little high. A 'test' split avoids that."
        )
    return ""
