"""The `extract` stage: features for each input whose content the store has not seen."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..base.atomic import remove_partial_files, sole_writer
from ..base.content_keys import cached_key_function, key_of_file
from ..base.errors import AacpipeError
from ..base.progress import with_progress
from ..base.settings import section_values
from ..base.wording import counted
from ..corpora.corpus import ClipId
from ..corpora.passages import passages_of
from ..corpora.times import file_of
from ..features.kinds import Features, detector_features, features_from
from ..store.features import FeatureSet, IndexEntry, StoredPassages, read_extracted
from ..tables.problems import Problem, report_once, report_problems
from ..workspace.dataset import Dataset, Inputs, gathered
from ..workspace.remembering import keep_earlier_arrays, remember, remember_keys
from ..workspace.scanning import Source, key_cache, keys_for
from ..workspace.staleness import gone_clips, listed_keys

log = logging.getLogger(__name__)

MISSING = "no such file"
_COUNTS = ("extracted", "reused", "missing", "failed", "gone")


@dataclass(frozen=True)
class ExtractRequest:
    kind: str | None = None
    assignments: Sequence[str] = ()
    jobs: int | None = None
    scheduler: str | None = None
    verify: bool = False
    device: str = "auto"
    in_passing: bool = False  # for another command, so the dataset doesn't become the one last used

    def settings(self, dataset: Dataset) -> Features:
        stated = section_values(Features, self.assignments, "features")
        stated["kind"] = self.kind or stated.get("kind") or dataset.scanned().outline.task.features
        asked = features_from(stated, "--set" if self.assignments else "--features")
        return asked.to_extract(stated, read_extracted(dataset.artifacts))


@dataclass(frozen=True)
class ExtractResult:
    settings: Features  # with all that `extract` has found out
    extracted: int = 0
    reused: int = 0
    missing: int = 0
    failed: int = 0
    gone: int = 0  # of the reused, those whose files are no longer there

    def as_json(self) -> dict[str, Any]:
        settings, counts = self.settings, {name: getattr(self, name) for name in _COUNTS}
        return {"feature_set": settings.name, "kind": settings.kind, "revision": settings.shown_revision, **counts}

    def describe(self) -> str:
        revision = self.settings.shown_revision
        encoder = f" ({self.settings.kind} at {revision[:8]})" if revision else ""
        return (
            f"Features {self.settings.name}{encoder}: {self.extracted:,} extracted, {self.reused:,} reused, "
            f"{self.missing:,} missing, {self.failed:,} failed."
        )


def extract_for_training(
    dataset: Dataset, asked: Features, request: ExtractRequest, *, is_fine_tuning: bool = False
) -> ExtractResult:
    """Extract the features, and before them any others that a detector would learn from."""
    if is_fine_tuning or dataset.has_times:
        for kind in detector_features(asked)[:-1]:
            asked.pinned(dataset.artifacts.encoder_keys_cache)  # a bad encoder is refused before the work
            log.info("The detector also hears a spectrogram. %s", extract(dataset, kind, request).describe())
    return extract(dataset, asked, request)


def extract(dataset: Dataset, asked: Features, request: ExtractRequest) -> ExtractResult:
    """Bring one feature set up to date. Bad clips are reported and counted; they don't stop the others."""
    outline, artifacts = dataset.scanned().outline, dataset.artifacts
    outline.require_medium_of(asked.task)
    if dataset.parts:
        return _extract_each(dataset, asked, request)
    outline.warn_of_unused()
    settings, task = asked.pinned(artifacts.encoder_keys_cache), asked.task
    inputs = dataset.inputs_named_by(settings, reread=request.verify)
    if not (inputs.keys or inputs.sources()):  # a dataset without any input is not remembered
        missing = [Problem(*clip) for clip in dataset.listing.digests]
        report_once(f"No {settings.file_noun} file for {counted(len(missing), task.item)}", missing)
        return ExtractResult(settings, missing=len(missing))
    with sole_writer(artifacts.features / settings.name):
        if inputs.at_hand and not dataset.scanned().listing.keys:
            keep_earlier_arrays(dataset, settings.input_name, inputs.at_hand)
        remember(dataset, in_passing=request.in_passing)
        feature_set, extracted = dataset.feature_set(settings.name, reread=True), 0
        remove_partial_files(feature_set.shards)
        passages = _wanted_passages(dataset, settings, request)
        if request.verify or not _is_up_to_date(feature_set, settings, listed_keys(dataset, inputs), passages):
            extracted = _update(dataset, settings, inputs, passages, request)
        used = {clip: key for clip, key in inputs.keys.items() if clip not in feature_set.index.problems}
        remember_keys(dataset, settings.input_name, used)
        result = _report(feature_set, settings, inputs, extracted)
        notes = settings.notes(asked, read_extracted(artifacts))
        remember(dataset, settings.name, in_passing=request.in_passing, **notes)
    return result


def _wanted_passages(dataset: Dataset, settings: Features, request: ExtractRequest) -> set[str] | None:
    """Return the keys of the passages, or None while the dataset has only been scored on, which needs none."""
    keys = {passage.key for passage in dataset.passages(settings)}
    index = dataset.feature_set(settings.name).intact_index
    return None if keys and request.in_passing and (not index or index.passages is None) else keys


def _is_up_to_date(
    feature_set: FeatureSet, settings: Features, keys: Mapping[ClipId, str], passages: set[str] | None
) -> bool:
    """Tell whether there is nothing to do, without reading the dataset's tables. A clip that failed is tried again."""
    if not ((index := feature_set.intact_index) and index.settings == settings):
        return False
    if any(index.keys[clip] or problem != MISSING for clip, problem in index.problems.items()):
        return False
    intact, damaged = feature_set.sort_shards()
    shards = {path.name for path in intact}
    if passages is not None and (index.passages is None or index.passages.keys() != passages):
        return False
    is_whole = not damaged and index.clips_by_shard.keys() <= shards and not index.lost_passages(shards)
    return is_whole and bool(index.sums) == bool(settings.seconds_a_frame) and index.keys == keys


def _update(
    dataset: Dataset, settings: Features, inputs: Inputs, passages: set[str] | None, request: ExtractRequest
) -> int:
    """Store what is lacking, and write the index. Return how many clips have new features."""
    feature_set, sources = dataset.feature_set(settings.name), inputs.sources()
    at_hand = {key: sources[clip] for clip, key in inputs.at_hand.items() if clip in sources}
    for path in feature_set.sort_shards(reread=request.verify)[1]:
        log.warning("%s is damaged. Its clips are extracted again.", path)
        feature_set.salvage(path, settings, besides=at_hand)
    before = feature_set.stored_arrays()
    pending = {key: source for key, source in at_hand.items() if key not in before}
    failures = _extract_sources(pending, dataset, settings, request, are_clips=True) if pending else {}
    # Most passages that fail lie past the end of their tape, so they are tried again only beside new clips.
    tried = {} if pending or request.verify or not feature_set.intact_index else feature_set.index.passages or {}
    lacking = {key for key in passages or () if key not in before and key not in pending and tried.get(key, True)}
    if lacking:
        _extract_passages(lacking, dataset, settings, request)
    after = feature_set.stored_arrays() if pending or lacking else before

    def entry(clip: ClipId, key: str) -> IndexEntry:
        if key in after:
            return IndexEntry(key, after[key])
        return IndexEntry(key, None, failures.get(key, "it cannot be opened") if clip in sources else MISSING)

    entries = {clip: entry(clip, key) for clip, key in listed_keys(dataset, inputs).items()}
    stored = None if passages is None else {key: after.get(key) for key in passages}
    feature_set.write_index(entries, settings.to_record(read_extracted(dataset.artifacts)), stored)
    return sum(key in after and key not in before for key in inputs.keys.values())


def _extract_passages(keys: set[str], dataset: Dataset, settings: Features, request: ExtractRequest) -> None:
    stretches = {passage.id: stretch for passage, stretch in passages_of(dataset.corpus).items()}
    at_hand = ((passage.key, stretches[passage.id]) for passage in dataset.scanned().listing.passages)
    if sources := {key: stretch for key, stretch in at_hand if stretch and key in keys}:
        _extract_sources(sources, dataset, settings, request, are_clips=False)


def _extract_each(whole: Dataset, asked: Features, request: ExtractRequest) -> ExtractResult:
    """Extract each part of a combination, and join their indexes into that of the whole."""
    results = []
    for name, part in whole.parts.items():
        result = extract(part, asked, request)
        results.append(result)
        require_some_input(result, part)
        log.info("%s: %s", name, result.describe())
    set_name = result.settings.name
    with sole_writer(whole.artifacts.features / set_name):
        entries = gathered(whole.parts, lambda part: part.feature_set(set_name, reread=True).entries)
        indexes = [part.feature_set(set_name).index for part in whole.parts.values()]
        passages: StoredPassages | None = None
        if all(index.passages is not None for index in indexes):
            passages = {key: location for index in indexes for key, location in (index.passages or {}).items()}
        whole.feature_set(set_name, reread=True).write_index(entries, indexes[-1].settings, passages)
        remember(whole, set_name, in_passing=request.in_passing)
    return ExtractResult(result.settings, *(sum(getattr(part, name) for part in results) for name in _COUNTS))


def require_some_input(result: ExtractResult, dataset: Dataset) -> None:
    if not result.extracted + result.reused + result.failed:
        settings, clips = result.settings, counted(result.missing, dataset.task.item)
        raise AacpipeError(
            f"None of the {clips} that {dataset.path} lists has its {settings.file_noun} file on disk. "
            + settings.where_inputs_go
        )


def _extract_sources(
    sources: Mapping[str, Source], dataset: Dataset, settings: Features, request: ExtractRequest, *, are_clips: bool
) -> dict[str, str]:
    """Store the features of each source under its key, and return the causes of those that failed."""
    from ..base.workers import CRASHES
    from ..features.extractors import extractor_for  # a run with nothing to do loads no decoder

    keys = {source: key for key, source in sources.items()}
    feature_set, failures = dataset.feature_set(settings.name), {}
    crashed = feature_set.folder / ".crashed"  # stays if a file takes this process down, or a worker
    extractor, wary = extractor_for(settings, request.device), crashed.exists()
    crashed.touch()
    if are_clips and not (request.scheduler or wary):
        extractor.announce(list(keys))
    options = {"scheduler": request.scheduler, "wary": wary} | ({} if are_clips else {"warns": False})
    outcomes = extractor.outcomes(keys, request.jobs or settings.usual_jobs, **options)

    cache_file = key_cache(dataset.artifacts, dataset.path, settings.input_folder)
    current_key = lru_cache(maxsize=1)(cached_key_function(cache_file, key_of_file))  # a file's stretches come together
    label, unit = ("Extracting", settings.task.item) if are_clips else ("Extracting passages", "passage")
    with feature_set.writer(settings) as writer:
        for source, features, problem, _ in with_progress(outcomes, label, len(keys), unit=unit):
            if features is None:
                failures[keys[source]] = problem
            elif not isinstance(source, str) and keys[source] not in keys_for(source, current_key(file_of(source))):
                failures[keys[source]] = "it changed while it was being read"  # these aren't that key's features
            else:
                writer.add(keys[source], features)
    if CRASHES not in failures.values() and (are_clips or not wary):  # a clip may just have crashed
        crashed.unlink()
    return failures


def _report(feature_set: FeatureSet, settings: Features, inputs: Inputs, extracted: int) -> ExtractResult:
    """Warn of the clips that lack a file or features, and count all."""
    problems, folder, task = feature_set.index.problems, feature_set.index_file.parent, settings.task
    missing = [Problem(*clip) for clip, problem in problems.items() if problem == MISSING]
    failed = [Problem(*clip, problem) for clip, problem in problems.items() if problem != MISSING]
    gone = [Problem(*clip) for clip in gone_clips(feature_set.index, inputs)]
    no_file = f"No {settings.file_noun} file for {counted(len(missing), task.item)}"
    report_problems(no_file, missing, folder / "missing.csv")
    report_problems(task.unusable(len(failed), task.item), failed, folder / "failed.csv")
    kept = f"Keeping the features of {counted(len(gone), task.item)} whose file is gone or can't be opened"
    report_problems(kept, gone, folder / "gone.csv")
    reused = len(feature_set.index.keys) - len(problems) - extracted
    return ExtractResult(settings, extracted, reused, len(missing), len(failed), len(gone))
