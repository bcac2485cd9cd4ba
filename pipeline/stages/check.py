"""The `check` command: what is wrong with a dataset. It leaves the dataset and the artifacts alone."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import xxhash

from ..audio.inspection import Inspection, inspect_recording
from ..audio.stretches import Source, for_each_recording
from ..base.outputs import Output
from ..base.progress import with_progress
from ..base.tasks import TASKS
from ..base.wording import SHOWN, aligned, counted, first_few
from ..base.workers import Outcome, for_each_file
from ..corpora.audio_files import unlisted_audio
from ..corpora.combined import combined, names_for
from ..corpora.corpus import BAD_TIMES, Corpus, Finding, Item
from ..corpora.times import Stretch, file_of, without_span
from ..tables.formats import as_csv
from ..tables.problems import Problem, scratch_list

# These lose data or spoil scores. The others may be meant.
_OF_FILES = ("missing", "unreadable", "truncated", "damaged", "cancelling channels")
SERIOUS = (*_OF_FILES, "empty caption", "empty line", "bad times", "in two splits")
KINDS = (*SERIOUS, "passed over", "shared recording", "duplicate row", "silent", "clipped", "unlisted")
_Outcomes = Mapping[Source, Outcome[Source, Inspection]]
_COLUMNS = ("finding", "split", "file_name", "detail")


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

    @property
    def serious(self) -> bool:
        return any(finding.kind in SERIOUS for finding in self.findings)

    def describe(self) -> str:
        kinds = [kind for kind in KINDS if any(kind in totals.findings for totals in self.splits.values())]
        task = TASKS[self.task]
        rows = [["split", f"{task.item}s", f"{task.label}s", "readable", "hours", *kinds]]
        for split, totals in self.splits.items():
            counts = [f"{count:,}" for count in (totals.clips, totals.captions, totals.readable)]
            found = (f"{totals.findings.get(kind, 0):,}" for kind in kinds)
            rows.append([split, *counts, f"{totals.seconds / 3600:.2f}", *found])
        if task.medium != "audio":
            rows = [row[:4] + row[5:] for row in rows]
        parts = [f"{self.dataset} ({self.layout})\n{self.caveat}".strip(), "\n".join(aligned(rows))]
        for kind in KINDS:
            if problems := [Problem(*astuple(finding)[1:]) for finding in self.findings if finding.kind == kind]:
                parts.append(f"{kind.capitalize()} ({len(problems):,}):\n{first_few(problems, self.listed_in)}")
        verdict = f"{counted(len(self.findings), 'finding')}." if self.findings else "Nothing is wrong."
        if not any(totals.captions for totals in self.splits.values()):
            verdict = f"{counted(len(self.findings), 'finding')}, but no captions were found to train a model on."
        return "\n\n".join([*parts, verdict])


def check(corpora: Sequence[Corpus], *, output: Output | None = None, jobs: int | None = None) -> CheckResult:
    """Decode every file. All findings go to `output`, or to a temporary file if there are too many to show."""
    corpora = [each.with_findings(_unlisted(each)) for each in corpora]
    corpus = (
        combined(dict(zip(names_for([each.path for each in corpora]), corpora, strict=True)))
        if corpora[1:]
        else corpora[0]
    )
    sources = list(dict.fromkeys(item.source for item in corpus.items if isinstance(item.source, Path | Stretch)))
    inspected: Iterator[Outcome[Any, Inspection]]
    if corpus.task.medium == "image":
        inspected = for_each_file(inspect_image, list(map(file_of, sources)), jobs)
    else:
        inspected = for_each_recording(inspect_recording, sources, jobs)
    outcomes = {each.path: each for each in with_progress(inspected, "Checking", len(sources), unit=corpus.task.item)}
    inspections = {item: result for item in corpus.items if (result := _inspection(item, outcomes))}
    findings = [finding for item in corpus.items for finding in _file_findings(item, outcomes)]
    findings += [
        *corpus.findings,
        *_leaks(inspections, corpus.task.medium),
        *_shared_recordings(corpus),
    ]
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
        found = Counter(finding.kind for finding in findings if finding.split == split)
        return SplitTotals(len(items), sum(len(item.texts) for item in items), len(seconds), sum(seconds), dict(found))

    splits = {split: totals(split) for split in dict.fromkeys(item.split for item in corpus.items)}
    where = str(listed_in) if listed_in else None
    return CheckResult(str(corpus.path), corpus.layout, splits, findings, where, corpus.task.name, corpus.caveat)


def _inspection(item: Item, outcomes: _Outcomes) -> Inspection | None:
    if isinstance(item.source, str):  # a common sentence may well recur, but not with the very same translation
        return Inspection(0, repr((item.source, item.texts)), {})
    return outcomes[item.source].result if item.source else None


def _file_findings(item: Item, outcomes: _Outcomes) -> Iterator[Finding]:
    if isinstance(item.source, str):
        return
    if item.source is None:
        yield Finding("missing", item.split, item.name, "")
        return
    _, inspection, problem, _ = outcomes[item.source]
    faults = inspection.faults if inspection else {_kind_of(problem): problem}
    yield from (Finding(kind, item.split, item.name, detail) for kind, detail in faults.items())


def _kind_of(problem: str) -> str:
    return "truncated" if "truncated" in problem else BAD_TIMES if "past the end" in problem else "unreadable"


def _leaks(inspections: Mapping[Item, Inspection], medium: str) -> Iterator[Finding]:
    first_in_split: dict[str, dict[str, Item]] = defaultdict(dict)
    for item, inspection in inspections.items():
        firsts = first_in_split[inspection.content_key]
        twin = next((other for split, other in firsts.items() if split != item.split), None)
        if twin and inspection.content_key:
            yield Finding("in two splits", item.split, item.name, f"the same {medium} as {twin.split}/{twin.name}")
        firsts.setdefault(item.split, item)


def _shared_recordings(corpus: Corpus) -> Iterator[Finding]:
    """Stretches of one tape share its room and its noise, so a model that has heard some knows the others."""
    splits: dict[Path, dict[str, Item]] = defaultdict(dict)
    for item in corpus.items:
        if isinstance(item.source, Stretch):
            splits[item.source.path].setdefault(item.split, item)
    for first, *others in (own.values() for own in splits.values()):
        yield from (
            Finding("shared recording", each.split, without_span(each.name), f"'{first.split}' has stretches of it too")
            for each in others
        )


def _unlisted(corpus: Corpus) -> Iterator[Finding]:
    splits = {item.split for item in corpus.items}
    for path in unlisted_audio(corpus):
        folder, *rest = parts = path.relative_to(corpus.audio_folder or corpus.path).parts
        split, name = (folder, rest) if rest and folder in splits else ("", parts)
        yield Finding("unlisted", split, "/".join(name), "")


def inspect_image(path: Path) -> Inspection:
    from ..features.ink import read_ink

    ink = read_ink(path)
    return Inspection(0, f"{ink.shape} {xxhash.xxh3_128_hexdigest(ink.tobytes())}", {})
