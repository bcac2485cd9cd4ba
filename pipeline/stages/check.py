"""The `check` command: what is wrong with a dataset. It leaves the dataset and the artifacts alone."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from ..audio.decoding import SILENT_BELOW, Audio, is_audible, mean_of_channels
from ..audio.stretches import for_each_recording
from ..base.outputs import Output
from ..base.progress import with_progress
from ..base.tasks import CAPTIONING, SPEECH, TASKS
from ..base.wording import SHOWN, aligned, counted, first_few
from ..base.workers import Outcome, for_each_file
from ..corpora.audio_files import unlisted_audio
from ..corpora.corpus import BAD_TIMES, UNSURE, Corpus, Finding, Item, combined, names_for, passed_over
from ..corpora.groups import SHARED_RECORDING
from ..corpora.holding_out import describe_groups, group_items, labels_of
from ..corpora.splits import split_roles
from ..corpora.times import Stretch, file_of, without_span
from ..features.arrays import MISSHAPEN, likely_folder
from ..features.kind import Extracted, Extractor
from ..features.kinds import Features, features_from
from ..tables.formats import as_csv
from ..tables.problems import Problem, scratch_list

# These lose data or spoil scores. The others may be meant.
_OF_FILES = ("missing", "unreadable", "misshapen", "truncated", "damaged", "cancelling channels")
SERIOUS = (*_OF_FILES, "empty caption", "empty line", "bad times", "in two splits")
KINDS = (*SERIOUS, "passed over", SHARED_RECORDING, "duplicate row", "silent", "clipped", "unlisted")
_COLUMNS = ("finding", "split", "file_name", "detail")
_CAUSES = {"truncated": "truncated", "past the end": BAD_TIMES, MISSHAPEN: "misshapen"}  # by the words of a problem
_CLIPPED_SHARE = 1e-3
_FULL_SCALE = 0.98  # the largest µ-law value


class Inspection(NamedTuple):
    seconds: float
    content_key: str  # of the decoded samples, so the same for a WAV and its FLAC; empty for silence
    faults: dict[str, str]  # details by kind


@dataclass(frozen=True)
class SplitTotals:
    clips: int
    captions: int
    readable: int
    seconds: float
    findings: dict[str, int]


@dataclass(frozen=True)
class CheckResult:
    dataset: str
    layout: str
    splits: dict[str, SplitTotals]
    findings: list[Finding]
    listed_in: str | None
    task: str
    caveat: str = ""
    grouped_by: str = ""  # what decides which clips stay in one split
    arrays: str | None = None  # the folder of those that were checked in place of the audio
    unsure: int = 0  # rows that say so

    @property
    def serious(self) -> bool:
        return any(finding.kind in SERIOUS for finding in self.findings)

    def describe(self) -> str:
        kinds = [kind for kind in KINDS if any(kind in totals.findings for totals in self.splits.values())]
        task = TASKS[self.task]
        rows = [["split", f"{task.item}s", f"{task.label}s", "readable", "hours", *kinds]]
        for split, totals in self.splits.items():
            counts = [f"{count:,}" for count in (totals.clips, totals.captions, totals.readable)]
            findings = (f"{totals.findings.get(kind, 0):,}" for kind in kinds)
            rows.append([split, *counts, f"{totals.seconds / 3600:.2f}", *findings])
        if task.medium != "audio" or self.arrays:
            rows = [row[:4] + row[5:] for row in rows]
        title = f"{self.dataset} ({self.layout})" + (f", with the arrays in {self.arrays}" if self.arrays else "")
        grouping = self.grouped_by and f"For a hold-out, {task.item}s are grouped by {self.grouped_by}."
        use = "Unless --partial is given, such audio is taken to hold none of the sounds"
        unsure = f"[unsure] stands in {counted(self.unsure, 'row')}. {use}." if self.unsure else ""
        parts = ["\n".join(filter(None, (title, self.caveat, grouping, unsure))), "\n".join(aligned(rows))]
        for kind in KINDS:
            if problems := [Problem(*astuple(finding)[1:]) for finding in self.findings if finding.kind == kind]:
                parts.append(f"{kind.capitalize()} ({len(problems):,}):\n{first_few(problems, self.listed_in)}")
        verdict = f"{counted(len(self.findings), 'finding')}." if self.findings else "Nothing is wrong."
        if not any(totals.captions for totals in self.splits.values()):
            verdict = f"{counted(len(self.findings), 'finding')}, but no captions were found to train a model on."
        return "\n\n".join([*parts, verdict])


def check(
    corpora: Sequence[Corpus], *, output: Output | None = None, features: str | None = None, jobs: int | None = None
) -> CheckResult:
    """Decode every file, or read the arrays that `features` names.

    All findings go to `output`, or to a temporary file if there are too many to show.
    """
    arrays = _arrays_named(features) if features else None
    parts = [part.with_findings(_unlisted(part)) for part in corpora]
    grouped_by = "; ".join(dict.fromkeys(filter(None, map(_grouping, parts))))
    shared = list(_shared_recordings(_joined(parts)))
    paths = [part.path for part in parts]
    corpus = _joined([_with_arrays(part, arrays, paths) if arrays else _with_advice_on_arrays(part) for part in parts])
    inspections, findings = _inspect(corpus, arrays, jobs)
    findings += [*corpus.findings, *_leaks(inspections, "array" if arrays else corpus.task.medium), *shared]
    findings.sort(key=lambda finding: KINDS.index(finding.kind))

    rows = [astuple(finding) for finding in findings]
    listed_in = output.path if output else None
    if output:
        output.write(as_csv(_COLUMNS, rows, name=output.path))
    elif max(Counter(finding.kind for finding in findings).values(), default=0) > SHOWN:
        listed_in = scratch_list(_COLUMNS, rows)

    def totals(split: str) -> SplitTotals:
        items = [item for item in corpus.items if item.split == split]
        seconds = [inspections[item].seconds for item in items if item in inspections]
        kinds = Counter(finding.kind for finding in findings if finding.split == split)
        return SplitTotals(len(items), sum(len(item.texts) for item in items), len(seconds), sum(seconds), dict(kinds))

    splits = {split: totals(split) for split in dict.fromkeys(item.split for item in corpus.items)}
    where = str(listed_in) if listed_in else None
    unsure = sum(negative.reason == UNSURE for part in parts for negative in part.negatives)
    notes = corpus.task.name, corpus.caveat, grouped_by, str(arrays.input_folder) if arrays else None
    return CheckResult(str(corpus.path), corpus.layout, splits, findings, where, *notes, unsure)


def _joined(parts: Sequence[Corpus]) -> Corpus:
    names = names_for([part.path for part in parts])
    return combined(dict(zip(names, parts, strict=True))) if len(parts) > 1 else parts[0]


def _grouping(corpus: Corpus) -> str:
    """Say what the training clips are grouped by, unless they are held out one by one or never."""
    roles = split_roles({item.split for item in corpus.items})
    if not corpus.grouped_by and (all(roles) or corpus.task is not CAPTIONING):
        is_by_speaker = corpus.task is SPEECH and not roles.validation
        return "their folders, if those are enough to be speakers" if is_by_speaker else ""
    items = [item for item in corpus.items if roles.training in (None, item.split)]
    return describe_groups(items, group_items(items, [""] * len(items), labels_of(items)), corpus.grouped_by)


def _arrays_named(kind: str) -> Features | None:
    """Return the settings of a kind of features that is read from a folder of its own. Others need the usual check."""
    stated = {"kind": kind}
    settings = features_from(stated, "--features")
    return settings.to_read(stated, Extracted({}, {}, None)) if settings.input_folder else None


def _with_arrays(corpus: Corpus, arrays: Features, datasets: Sequence[Path]) -> Corpus:
    """Put each clip's array in the place of its audio."""
    corpus.require_medium_of(arrays.task)
    files = arrays.input_files(corpus, datasets)
    return replace(
        corpus, items=tuple(replace(item, source=files.get((item.split, item.name))) for item in corpus.items)
    )


def _with_advice_on_arrays(corpus: Corpus) -> Corpus:
    if corpus.task.medium != "audio" or not (found := likely_folder(corpus)):
        return corpus
    folder, count = found
    why = f"it holds arrays for {counted(count, 'clip')} without audio. To check those, pass --features npy:{folder}"
    return corpus.with_findings([passed_over(folder, why)])


def _inspect(corpus: Corpus, arrays: Features | None, jobs: int | None) -> tuple[dict[Item, Inspection], list[Finding]]:
    """Return the inspection of each item that can be read, and the faults of all."""
    sources = list(dict.fromkeys(item.source for item in corpus.items if isinstance(item.source, Path | Stretch)))
    work: Iterator[Outcome[Any, Inspection]]
    if arrays:
        work = for_each_file(partial(_inspect_array, arrays.extractor("cpu")), list(map(file_of, sources)), jobs)
    elif corpus.task.medium == "image":
        work = for_each_file(_inspect_image, list(map(file_of, sources)), jobs)
    else:
        work = for_each_recording(_inspect_recording, sources, jobs)
    progress = with_progress(work, "Checking", len(sources), unit=corpus.task.item)
    outcomes = {outcome.path: outcome for outcome in progress}
    inspections, findings = {}, list[Finding]()
    for item in corpus.items:
        if isinstance(item.source, str):  # a common sentence may well recur, but not with the very same translation
            inspections[item] = Inspection(0, repr((item.source, item.texts)), {})
        elif item.source is None:
            findings.append(Finding("missing", item.split, item.name, ""))
        elif inspection := outcomes[item.source].result:
            inspections[item] = inspection
            findings += (Finding(kind, item.split, item.name, detail) for kind, detail in inspection.faults.items())
        else:
            problem = outcomes[item.source].problem
            kind = next((kind for words, kind in _CAUSES.items() if words in problem), "unreadable")
            findings.append(Finding(kind, item.split, item.name, problem))
    return inspections, findings


def _inspect_recording(audio: Audio) -> Inspection:
    """Go through a recording for faults that don't stop it from being decoded."""
    digest = xxhash.xxh3_128()
    samples = clipped = values = 0
    peak = 0.0

    def measured(block: np.ndarray) -> np.ndarray:
        nonlocal samples, clipped, values, peak
        digest.update(block.data)
        samples, values = samples + len(block), values + block.size
        level = np.abs(block)
        peak = max(peak, float(level.max()))
        flat_top = (level[2:] >= _FULL_SCALE) & (block[2:] == block[1:-1]) & (block[2:] == block[:-2])
        clipped += int(np.count_nonzero(flat_top | (level[2:] > 1)))
        return mean_of_channels(block)

    blocks, faults = map(measured, audio.checked_blocks), audio.faults
    audible = is_audible(blocks, audio.sample_rate)
    deque(blocks, maxlen=0)  # measure the rest too, after the first sound
    if peak < SILENT_BELOW:
        faults["silent"] = "it never reaches -80 dB of full scale"
    elif "cancelling channels" not in faults and not audible:
        faults["silent"] = "it holds only an offset, infrasound or ultrasound: nothing from 20 Hz to 11 kHz"
    if clipped > _CLIPPED_SHARE * values:
        faults["clipped"] = f"{clipped / values:.1%} of its samples are stuck at full scale or above it"
    content_key = "" if "silent" in faults else f"{audio.sample_rate} {digest.hexdigest()}"
    return Inspection(samples / audio.sample_rate, content_key, faults)


def _inspect_image(path: Path) -> Inspection:
    from ..features.ink import read_ink

    ink = read_ink(path)
    return Inspection(0, f"{ink.shape} {xxhash.xxh3_128_hexdigest(ink.tobytes())}", {})


def _inspect_array(reader: Extractor, path: Path) -> Inspection:
    return Inspection(0, xxhash.xxh3_128_hexdigest(reader.from_file(path).tobytes()), {})


def _leaks(inspections: Mapping[Item, Inspection], medium: str) -> Iterator[Finding]:
    first_in_split: dict[str, dict[str, Item]] = defaultdict(dict)
    for item, inspection in inspections.items():
        firsts = first_in_split[inspection.content_key]
        twin = next((other for split, other in firsts.items() if split != item.split), None)
        if twin and inspection.content_key:
            yield Finding("in two splits", item.split, item.name, f"the same {medium} as {twin.split}/{twin.name}")
        firsts.setdefault(item.split, item)


def _shared_recordings(corpus: Corpus) -> Iterator[Finding]:
    """Find tapes with stretches in several splits. A model that has heard some knows the others' room and noise."""
    names: dict[Path, dict[str, str]] = defaultdict(dict)  # of each tape, by split
    for item in corpus.items:
        if isinstance(item.source, Stretch):
            names[item.source.path].setdefault(item.split, without_span(item.name))
    for tape in names.values():
        first, *others = tape
        for split in others:
            yield Finding(SHARED_RECORDING, split, tape[split], f"'{first}' has stretches of it too")


def _unlisted(corpus: Corpus) -> Iterator[Finding]:
    splits = {item.split for item in corpus.items}
    for path in unlisted_audio(corpus):
        folder, *rest = parts = path.relative_to(corpus.audio_folder or corpus.path).parts
        split, name = (folder, rest) if rest and folder in splits else ("", parts)
        yield Finding("unlisted", split, "/".join(name), "")
