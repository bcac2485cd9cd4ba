"""Whether the artifacts still follow from the dataset, and if not, why.

Where the dataset is out of reach, as on a machine that only has a copy of the artifacts, they are trusted as long as
they agree with each other.
"""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from .base.content_keys import content_keys, key_of_bytes
from .base.errors import AacpipeError, DamagedArtifact
from .base.locks import has_writer, sole_writer
from .base.settings import as_flags, fingerprint
from .base.tasks import CAPTIONING, TEXT_VERSION, Task, TextSettings
from .base.wording import counted
from .corpora.corpus import ClipId
from .corpora.layouts import Dataset
from .features.settings import FeatureSettings
from .last_dataset import DatasetChoice, clips_fingerprint
from .store.artifacts import Artifacts
from .store.features import FeatureSet
from .store.text import TextSummary, read_tables
from .text.tables import text_digest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StageStatus:
    stage: str  # the command that makes it
    name: str  # which feature set or run; empty for a stage that there is one of
    state: Literal["fresh", "stale", "missing", "unfinished"]
    detail: str  # why it isn't fresh, or else what it holds
    command: str = ""  # what would make it fresh


def source_keys(artifacts: Artifacts, dataset: Dataset) -> dict[ClipId, str]:
    """The content key of every input; empty for a file that is missing or can't be opened."""
    sources = {(item.split, item.name): item.source for item in dataset.items}
    files = {clip: source for clip, source in sources.items() if isinstance(source, Path)}
    keys = content_keys(list(files.values()), artifacts.audio_keys_cache if files else None)
    of_sentences = {clip: key_of_bytes(s.encode()) if isinstance(s, str) else "" for clip, s in sources.items()}
    return of_sentences | dict(zip(files, keys, strict=True))


def splits_fingerprint(digests: Mapping[ClipId, str], splits: Collection[str]) -> str:
    return fingerprint(sorted((*clip, digest) for clip, digest in digests.items() if digest and clip[0] in splits))


class Freshness:
    def __init__(self, artifacts: Artifacts) -> None:
        self.artifacts = artifacts
        self._last = artifacts.last_used().get("dataset")
        self.dataset_path = Path(self._last["path"]) if self._last else None

    @property
    def dataset_argument(self) -> Path | str:
        """The dataset as a suggested command names it."""
        return self.dataset_path if self.dataset_path and self.dataset_path.exists() else "DATASET"

    @cached_property
    def dataset(self) -> Dataset | None:
        if not (self.dataset_path and self.dataset_path.exists()):
            return None
        try:
            return DatasetChoice(self.artifacts).read()
        except AacpipeError as error:
            log.warning("The artifacts can't be checked against the dataset. %s", error)
            return None

    @property
    def task(self) -> Task:
        """The dataset's."""
        return self.dataset.task if self.dataset else self.artifacts.task

    @cached_property
    def live_audio(self) -> dict[ClipId, str] | None:
        """None also when all the audio is gone: features may be kept in its place."""
        keys = source_keys(self.artifacts, self.dataset) if self.dataset else {}
        return keys if any(keys.values()) else None

    @cached_property
    def live_text(self) -> dict[ClipId, str] | None:
        return {(item.split, item.name): text_digest(item) for item in self.dataset.items} if self.dataset else None

    def current_audio(self, settings: FeatureSettings) -> dict[ClipId, str]:
        """The keys of the audio, less those that are known to be unusable."""
        try:
            index = FeatureSet(self.artifacts, settings.name).read_index()
        except DamagedArtifact:
            if self.live_audio is None:
                raise
            index = {}
        unusable = {entry.key for entry in index.values() if not entry.location}
        keys = self.live_audio or {clip: entry.key for clip, entry in index.items()}
        return {clip: key for clip, key in keys.items() if key not in unusable}

    def current_text(self) -> dict[ClipId, str]:
        return self.live_text or TextSummary.read(self.artifacts.text_tables).digests

    def current_captions(self) -> dict[ClipId, Sequence[str]]:
        if self.dataset:
            return {(item.split, item.name): item.texts for item in self.dataset.items}
        tables = read_tables(self.artifacts.text_tables)
        return {clip: tables.captions_of(clip) for clip in tables.rows}

    def features(self, settings: FeatureSettings) -> StageStatus:
        feature_set = FeatureSet(self.artifacts, settings.name)
        is_unusual = settings.is_log_mel and self.task is not CAPTIONING
        command = self._command("extract", ["--features", settings.kind] * is_unusual + settings.flags)
        task = settings.task

        def status(state: Literal["stale", "missing"], detail: str) -> StageStatus:
            return StageStatus("extract", settings.name, state, detail, command)

        if self.dataset and task.medium != self.task.medium:
            return StageStatus("extract", settings.name, "stale", f"the dataset holds no {task.inputs}")
        if not feature_set.index_file.exists():
            started = feature_set.shards.exists()
            return status("missing", "extraction has not finished" if started else "no features with these settings")
        try:
            index = feature_set.read_index()
        except DamagedArtifact:
            return status("stale", "its index is damaged")
        if changes := self._changes({clip: entry.key for clip, entry in index.items()}, self.live_audio, task.inputs):
            return status("stale", changes)
        intact = {path.name for path in feature_set.sort_shards()[0]}
        stored = [entry.location for entry in index.values() if entry.location]
        if lost := sum(location.shard not in intact for location in stored):
            return status("stale", f"damaged or deleted shards held {counted(lost, task.item)}")
        without = f", {len(index) - len(stored):,} without usable {task.medium}" if len(stored) < len(index) else ""
        if self.dataset and self.live_audio is None:
            without += f"; the {task.medium} files are gone"
        encoder = f" through {settings.encoder}" if settings.is_pretrained else ""
        return StageStatus("extract", settings.name, "fresh", counted(len(stored), task.item) + encoder + without)

    def text(self, wanted: TextSettings | None = None) -> StageStatus:
        """The state of the text tables, for the `wanted` settings or else their own."""

        def status(state: Literal["stale", "missing"], detail: str) -> StageStatus:
            return StageStatus("build-vocab", "", state, detail, self.text_command(wanted or self.task.text))

        if not self.artifacts.text_tables.exists():
            return status("missing", "no text tables")
        try:
            stored = TextSummary.read(self.artifacts.text_tables)
        except DamagedArtifact:
            return status("stale", "the tables are damaged")
        wanted = wanted or (stored.settings if stored.medium == self.task.medium else self.task.text)
        if stored.text_version != TEXT_VERSION:
            return status("stale", "built by another version of aacpipe")
        if wanted != stored.settings:
            return status("stale", f"built with other settings ({' '.join(as_flags(stored.settings)) or 'defaults'})")
        if changes := self._changes(stored.digests, self.live_text, self.task.texts):
            return status("stale", changes)
        sizes = f"{counted(stored.vocabulary_size, 'word')}, {counted(stored.keyword_count, 'keyword')}"
        return StageStatus("build-vocab", "", "fresh", sizes)

    def text_command(self, settings: TextSettings) -> str:
        return self._command("build-vocab", as_flags(settings, base=self.task.text))

    def _changes(self, stored: Mapping[ClipId, str], live: Mapping[ClipId, str] | None, what: str) -> str:
        if live is None:
            agrees = not self._last or self._last["clips"] == clips_fingerprint(list(stored))
            return "" if agrees else "made from other clips than the dataset had when it was last read"
        kinds = {
            f"changed {what} in": [clip for clip in live if clip in stored and stored[clip] != live[clip]],
            "added": [clip for clip in live if clip not in stored],
            "removed": [clip for clip in stored if clip not in live],
        }
        return "; ".join(
            f"{kind} {counted(len(clips), self.task.item)} ({'/'.join(clips[0])}{', ...' if clips[1:] else ''})"
            for kind, clips in kinds.items()
            if clips
        )

    def _command(self, stage: str, flags: Sequence[str]) -> str:
        return self.artifacts.command(stage, self.dataset_argument, *flags)


def require_fresh(artifacts: Artifacts, features: Iterable[FeatureSettings], text: TextSettings | None) -> Freshness:
    """Stop with the commands to run unless these stages are fresh. One that is being written is waited for."""
    features = list(features)
    folders = [FeatureSet(artifacts, settings.name).folder for settings in features] + [artifacts.text_tables.parent]
    while True:
        writing = [folder for folder in folders if has_writer(folder)]
        freshness = Freshness(artifacts)
        for settings in features:
            if freshness.dataset:
                freshness.dataset.require_medium_of(settings.task)
        stages = [*map(freshness.features, features), *([freshness.text(text)] if text else [])]
        lacking = [stage for stage in stages if stage.state != "fresh"]
        if not lacking:
            return freshness
        if not writing:
            lines = (f"'{each.stage}' is {each.state}: {each.detail}. Run {each.command}." for each in lacking)
            raise AacpipeError("\n".join(f"The stage {line}" for line in lines) + artifacts.hint_if_unused())
        with sole_writer(writing[0]):
            pass
