"""Why a run's scores on some clips may mislead."""

from collections.abc import Collection

from ...pipeline.freshness import Freshness
from ...pipeline.store.artifacts import ClipId
from ...pipeline.wording import counted
from .runs import RunRecord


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
