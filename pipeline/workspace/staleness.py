"""Whether a dataset's features and text tables still follow from it, and if not, why."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ..base.atomic import has_writer, sole_writer
from ..base.errors import AacpipeError, DamagedArtifact
from ..base.paths import is_reachable
from ..base.settings import as_flags
from ..base.tasks import TEXT_VERSION, Task, TextSettings
from ..base.wording import counted
from ..corpora.corpus import ClipId
from ..features.kinds import Features
from ..store.features import Index
from .dataset import Dataset, Inputs

log = logging.getLogger(__name__)

State = Literal["fresh", "stale", "missing", "unfinished"]


@dataclass(frozen=True)
class StageStatus:
    stage: str  # the command that makes it
    name: str  # which feature set or run; empty for a stage that there is one of
    state: State
    detail: str  # why it isn't fresh, or else what it holds
    command: str = ""  # what would make it fresh


def feature_status(dataset: Dataset, settings: Features) -> StageStatus:
    feature_set, task = dataset.feature_set(settings.name), settings.task
    for part in dataset.parts.values() or [dataset]:
        if not part.is_available and part.path and is_reachable(part.path):
            log.warning("The artifacts can't be checked against the dataset. %s", part.scan)
    flags = settings.flags[2:] if settings.kind == dataset.task.features else settings.flags

    def lacking(state: State, detail: str) -> StageStatus:
        return StageStatus("extract", settings.name, state, detail, _command(dataset, "extract", flags))

    if dataset.is_available and task.medium != dataset.task.medium:
        return StageStatus("extract", settings.name, "stale", f"the dataset holds no {task.inputs}")
    if not (feature_set.index_file.exists() and feature_set.folder.exists()):
        return lacking("missing", "extraction with these settings has not begun, or not finished")
    if not (index := feature_set.intact_index):
        return lacking("stale", "its index is damaged")
    inputs = dataset.inputs(settings)
    if changes := _changes(index.keys, listed_keys(dataset, inputs), settings.inputs_noun, task):
        return lacking("stale", changes)
    intact, stored = {path.name for path in feature_set.sort_shards()[0]}, index.clips_by_shard
    if lost := sum(count for shard, count in stored.items() if shard not in intact):
        return lacking("stale", f"damaged or deleted shards held {counted(lost, task.item)}")
    passages = {passage.key for passage in dataset.passages(settings)}
    if index.passages is not None and (index.passages.keys() != passages or index.lost_passages(intact)):
        return lacking("stale", "changed or lost passages (the audio around marks, or said to hold no sound)")
    details = [counted(stored.total(), task.item) + settings.provenance]
    if index.problems:
        details.append(f"{len(index.problems):,} without usable {settings.inputs_noun}")
    if dataset.is_available and (gone := gone_clips(index, inputs)):
        details.append(f"{len(gone):,} kept though the {settings.file_noun} files are gone")
    return StageStatus("extract", settings.name, "fresh", ", ".join(details))


def text_status(dataset: Dataset, wanted: TextSettings | None = None) -> StageStatus:
    """Return the state of the text tables, for the `wanted` settings or else their own."""
    task = dataset.task

    def lacking(state: State, detail: str) -> StageStatus:
        return StageStatus("build-vocab", "", state, detail, text_command(dataset, wanted or task.text))

    if not dataset.text.path.exists():
        return lacking("missing", "no text tables")
    try:
        stored = dataset.text.summary
    except DamagedArtifact:
        return lacking("stale", "the tables are damaged")
    wanted = wanted or (stored.settings if stored.medium == task.medium else task.text)
    if stored.text_version != TEXT_VERSION:
        return lacking("stale", "built by another version of aacpipe")
    if wanted != stored.settings:
        return lacking("stale", f"built with other settings ({' '.join(as_flags(stored.settings)) or 'defaults'})")
    if changes := _changes(stored.digests, dataset.listing.digests, task.texts, task):
        return lacking("stale", changes)
    sizes = f"{counted(len(stored.words), 'word')}, {counted(len(stored.keywords), 'keyword')}"
    return StageStatus("build-vocab", "", "fresh", sizes)


def text_command(dataset: Dataset, settings: TextSettings) -> str:
    return _command(dataset, "build-vocab", as_flags(settings, base=dataset.task.text))


def require_fresh(dataset: Dataset, features: Sequence[Features], text: TextSettings | None = None) -> None:
    """Stop with the commands to run unless these stages are fresh. One that is being written is waited for."""
    for settings in features if dataset.is_available else ():
        dataset.scanned().outline.require_medium_of(settings.task)
    while True:
        folders = [*(dataset.feature_set(kind.name).folder for kind in features), dataset.text.path.parent]
        writing = list(filter(has_writer, folders))
        stages = [feature_status(dataset, kind) for kind in features] + ([text_status(dataset, text)] if text else [])
        if not (lacking := [stage for stage in stages if stage.state != "fresh"]):
            return
        if not writing:
            lines = (
                f"The stage '{status.stage}' is {status.state}: {status.detail}. Run {status.command}."
                for status in lacking
            )
            raise AacpipeError("\n".join(lines) + dataset.artifacts.hint_if_unused())
        with sole_writer(writing[0]):
            for settings in features:
                dataset.feature_set(settings.name, reread=True)


def listed_keys(dataset: Dataset, inputs: Inputs) -> Mapping[ClipId, str]:
    """Return the keys that a fresh index has. That of a clip which never had a file is empty."""
    clips = dataset.listing.digests
    return inputs.keys if len(inputs.keys) == len(clips) else {clip: inputs.keys.get(clip, "") for clip in clips}


def gone_clips(index: Index, inputs: Inputs) -> list[ClipId]:
    """Return the clips with features whose files are gone or can't be opened."""
    if len(inputs.at_hand) == len(index.keys):
        return []
    return [clip for clip in index.keys if clip not in inputs.at_hand and clip not in index.problems]


def _changes(stored: Mapping[ClipId, str], listed: Mapping[ClipId, str], what: str, task: Task) -> str:
    if stored == listed:
        return ""
    kinds = {
        f"changed {what} in": [clip for clip in listed if clip in stored and stored[clip] != listed[clip]],
        "added": [clip for clip in listed if clip not in stored],
        "removed": [clip for clip in stored if listed and clip not in listed],
    }
    return "; ".join(
        f"{kind} {counted(len(clips), task.item)} ({'/'.join(clips[0])}{', ...' if clips[1:] else ''})"
        for kind, clips in kinds.items()
        if clips
    )


def _command(dataset: Dataset, stage: str, flags: Sequence[str]) -> str:
    return dataset.artifacts.command(stage, dataset.argument if dataset.is_available else "DATASET", *flags)
