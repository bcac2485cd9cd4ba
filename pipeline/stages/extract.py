"""The `extract` stage: features for each input whose content the store has not seen."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..base.atomic import remove_partial_files
from ..base.content_keys import key_of_file, may_have_changed
from ..base.errors import AacpipeError, DamagedArtifact
from ..base.locks import sole_writer
from ..base.progress import progress_bar
from ..base.tasks import Task
from ..base.wording import counted
from ..corpora.corpus import ClipId
from ..feature_choice import lasting_origin, remember_features
from ..features.packing import packed_text
from ..features.pretrained.files import pinned
from ..features.settings import FeatureSettings
from ..freshness import source_keys
from ..last_dataset import DatasetChoice
from ..store.features import FeatureSet, IndexEntry, feature_record
from ..store.shards import Location, ShardWriter, shard_contents
from ..tables.problems import Problem, report_problems

log = logging.getLogger(__name__)

MISSING = "no such file"


@dataclass(frozen=True)
class ExtractResult:
    extracted: int
    reused: int
    missing: int
    failed: int
    feature_set: str
    kind: str
    revision: str  # of an encoder: its commit on the hub, or the key of a folder's content

    @classmethod
    def of(cls, settings: FeatureSettings, extracted: int, reused: int, missing: int, failed: int) -> "ExtractResult":
        revision = settings.revision or settings.encoder_key
        return cls(extracted, reused, missing, failed, settings.name, settings.kind, revision)

    def describe(self) -> str:
        encoder = f" ({self.kind} at {self.revision[:8]})" if self.revision else ""
        return (
            f"Features {self.feature_set}{encoder}: {self.extracted:,} extracted, {self.reused:,} reused, "
            f"{self.missing:,} missing, {self.failed:,} failed."
        )


def extract(
    choice: DatasetChoice,
    asked: FeatureSettings,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    verify: bool = False,
    device: str = "auto",
) -> ExtractResult:
    """Bring one feature set up to date. Bad clips are reported and counted; they don't stop the others."""
    artifacts, dataset = choice.artifacts, choice.read()
    dataset.require_medium_of(asked.task)
    sources = {(item.split, item.name): item.source for item in dataset.items}
    settings = pinned(asked, artifacts.encoder_keys_cache)
    feature_set = FeatureSet(artifacts, settings.name)
    if not any(sources.values()):  # whatever is stored stays as it is
        _report(feature_set, {clip: IndexEntry("", None, MISSING) for clip in sources}, asked.task)
        return ExtractResult.of(settings, 0, 0, len(sources), 0)

    with sole_writer(feature_set.folder):
        remove_partial_files(feature_set.shards)
        indexed = None
        with suppress(DamagedArtifact):
            indexed = feature_set.read_index(), feature_set.settings()
        choice.remember(dataset)
        started_ns = time.time_ns()
        keys = source_keys(artifacts, dataset)
        before = _stored_arrays(feature_set, reread=verify)
        pending = {key: source for clip, key in keys.items() if key and key not in before and (source := sources[clip])}
        _store_sentences({key: text for key, text in pending.items() if isinstance(text, str)}, feature_set, settings)
        failures = {}
        if files := {key: source for key, source in pending.items() if isinstance(source, Path)}:
            failures = _extract_files(files, feature_set, settings, started_ns, jobs, scheduler, device)
        after = _stored_arrays(feature_set) if pending else before

        def entry(clip: ClipId, key: str) -> IndexEntry:
            if key in after:
                return IndexEntry(key, after[key])
            return IndexEntry(key, None, failures.get(key, "it cannot be opened") if sources[clip] else MISSING)

        index = {clip: entry(clip, key) for clip, key in keys.items()}
        recorded = lasting_origin(indexed[1], settings) if indexed else settings
        if (index, recorded) != indexed:
            feature_set.write_index(index, recorded)
        remember_features(artifacts, asked, settings)
        _report(feature_set, index, asked.task)

    stored = sum(key in after for key in keys.values())
    reused = sum(key in before for key in keys.values())
    missing = sum(source is None for source in sources.values())
    return ExtractResult.of(settings, stored - reused, reused, missing, len(keys) - stored - missing)


def require_some_input(result: ExtractResult, choice: DatasetChoice) -> None:
    if not result.extracted + result.reused + result.failed:
        task = choice.read().task
        way_out = "Put the audio beside the tables, or say where it is with --audio-dir."
        raise AacpipeError(
            f"None of the {counted(result.missing, task.item)} that {choice.path} lists is on disk. "
            + (way_out if task.medium == "audio" else "Put them into a folder beside the lists.")
        )


def _stored_arrays(feature_set: FeatureSet, *, reread: bool = False) -> dict[str, Location]:
    intact, damaged = feature_set.sort_shards(reread=reread)
    for path in damaged:
        log.warning("%s is damaged. Its clips are extracted again.", path)
        path.unlink(missing_ok=True)
    return {key: location for path in intact for key, location in shard_contents(path).items()}


def _store_sentences(sentences: Mapping[str, str], feature_set: FeatureSet, settings: FeatureSettings) -> None:
    with ShardWriter(feature_set.shards, feature_record(settings)) as writer:
        for key, sentence in sentences.items():
            writer.add(key, packed_text(sentence))


def _extract_files(
    sources: Mapping[str, Path],
    feature_set: FeatureSet,
    settings: FeatureSettings,
    keyed_at_ns: int,
    jobs: int | None,
    scheduler: str | None,
    device: str,
) -> dict[str, str]:
    """Store the features of each source under its key, and return the causes of those that failed."""
    from ..base.workers import CRASHES, for_each_file
    from ..features.extractors import extractor_for, suitable_jobs  # a run with nothing to do loads no decoder

    keys = {source: key for key, source in sources.items()}
    failures = {}
    crashed = feature_set.folder / ".crashed"  # stays if a file takes this process down, or a worker
    work, jobs = extractor_for(settings, device).from_file, suitable_jobs([settings], jobs)
    outcomes = for_each_file(work, list(keys), jobs, scheduler=scheduler, wary=crashed.exists())
    crashed.touch()
    with (
        ShardWriter(feature_set.shards, feature_record(settings)) as writer,
        progress_bar("Extracting", len(keys)) as bar,
    ):
        for source, features, problem in outcomes:
            if features is None:
                failures[keys[source]] = problem
            elif may_have_changed(source, keyed_at_ns) and key_of_file(source) != keys[source]:
                failures[keys[source]] = "it changed while it was being read"  # these aren't that key's features
            else:
                writer.add(keys[source], features)
            bar.update()
    if CRASHES not in failures.values():
        crashed.unlink()
    return failures


def _report(feature_set: FeatureSet, index: Mapping[ClipId, IndexEntry], task: Task) -> None:
    missing = [Problem(*clip) for clip, entry in index.items() if entry.problem == MISSING]
    failed = [Problem(*clip, entry.problem) for clip, entry in index.items() if entry.problem not in ("", MISSING)]
    folder = feature_set.folder
    report_problems(f"No {task.medium} file for {counted(len(missing), task.item)}", missing, folder / "missing.csv")
    report_problems(task.unusable(len(failed), task.item), failed, folder / "failed.csv")
