"""What every dataset reader yields."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ..base.errors import AacpipeError
from ..base.tasks import CAPTIONING, Task
from ..base.wording import SHOWN
from .splits import split_roles
from .times import Span, Stretch

log = logging.getLogger(__name__)

PASSED_OVER, BAD_TIMES = "passed over", "bad times"
UNUSED = (PASSED_OVER, BAD_TIMES)  # the kinds of findings whose data is left out
ABSENT, UNSURE, QUIET = "absent", "unsure", "quiet"  # the reasons for a `Negative`
ClipId = tuple[str, str]  # split, name


class Mark(NamedTuple):
    """When a sound is heard in a clip. An empty label marks a sound that is none of the dataset's."""

    start: float  # seconds
    end: float
    label: str


class Negative(NamedTuple):
    """Audio that is no clip, since a row says that it holds none of the sounds, or since its track is empty."""

    split: str
    name: str  # of its recording
    file: Path | None
    span: Span
    reason: str


class Passage(NamedTuple):
    """Up to a minute of a tape, with the times of all its sounds. It has features, but is no clip."""

    split: str
    name: str
    marks: Sequence[Mark]  # from its own start
    clips: Sequence[ClipId]  # those in it, or else the nearest on its tape. They decide whether it is held out
    key: str = ""  # of its content, if that is known

    @property
    def id(self) -> ClipId:
        return self.split, self.name


@dataclass(frozen=True, slots=True)
class Item:
    """One clip, image or sentence. `(split, name)` is unique within a dataset."""

    split: str
    name: str  # as the dataset's table spells it
    source: Path | Stretch | str | None  # the text is a sentence to translate, and None a file that is not on disk
    texts: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()  # keywords from the metadata
    labels: tuple[str, ...] = ()  # the kinds of sound in it
    holds_none: bool = False  # it has no label because it holds none of them, and not because nobody has said
    group: str = ""  # the recording or fold that it comes from, if a column or --group-pattern says so


@dataclass(frozen=True, slots=True)
class Finding:
    """Something wrong with a clip that does not stop the work."""

    kind: str  # "empty caption", "empty line", "duplicate row", "bad times" or "passed over"
    split: str
    name: str
    detail: str  # names the file and the line


def passed_over(what: object, why: str) -> Finding:
    """Return the finding for something that looks like data and is not used."""
    return Finding(PASSED_OVER, "", str(what), why)


def passed_over_files(files: Sequence[Path | str], why: str) -> Finding:
    return passed_over(f"{files[0]} and {len(files) - 1:,} more like it" if len(files) > 1 else files[0], why)


def warn_of(finding: Finding) -> None:
    log.warning("Passing over %s: %s.", finding.name, finding.detail.rstrip("."))


@dataclass(frozen=True, slots=True)
class Corpus:
    """A dataset's items, and what is wrong with it."""

    path: Path  # the folder or table that was given, made absolute
    layout: str
    task: Task  # what its layout is meant for
    items: tuple[Item, ...]  # in the tables' order
    findings: tuple[Finding, ...] = ()
    audio_folder: Path | None = None  # where to look for audio that no item lists
    caveat: str = ""  # of its texts, for whoever trains on them
    phrases: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by which its captions name each label
    mixed_from: Sequence[str] = ()  # the content keys of the sounds in its training scenes
    quiet_tapes: Mapping[Path, str] = field(default_factory=dict)  # whose tracks mark no sound, with their splits
    grouped_by: str = ""  # where its items' groups come from, as in "the column 'fold'"
    marks: Mapping[ClipId, Sequence[Mark]] = field(default_factory=dict)  # of the scenes whose times are known
    negatives: Sequence[Negative] = ()
    is_partly_marked: bool = False  # the user says that its sounds may also be heard where they are not marked

    @classmethod
    def of(cls, path: Path, layout: str, task: Task, entries: Sequence[Item | Finding]) -> "Corpus":
        items = tuple(entry for entry in entries if isinstance(entry, Item))
        return cls(path, layout, task, items, tuple(entry for entry in entries if isinstance(entry, Finding)))

    def require_medium_of(self, task: Task) -> None:
        if task.medium != self.task.medium:
            raise AacpipeError(
                f"{self.path} holds {self.task.inputs}, but these settings are for {task.inputs}. "
                f"`run` learns from it with --preset {self.task.preset}. For {task.inputs}, name another dataset."
            )

    def with_findings(self, more: Iterable[Finding]) -> "Corpus":
        return replace(self, findings=(*self.findings, *more))

    def warn_of_unused(self) -> None:
        unused = [finding for finding in self.findings if finding.kind in UNUSED]
        for finding in unused[:SHOWN]:
            warn_of(finding)
        if unused[SHOWN:]:
            log.warning("Passing over %d more. `aacpipe check` lists all.", len(unused) - SHOWN)


def names_for(paths: Sequence[Path]) -> list[str]:
    """Name each dataset after its path's last part, with its parent's and then a number if two are alike."""
    short = [path.name for path in paths]
    names = [path.name if short.count(path.name) == 1 else f"{path.parent.name}-{path.name}" for path in paths]
    return [name if names.count(name) == 1 else f"{name}-{place}" for place, name in enumerate(names, 1)]


def renamed(part: str, captioned: Mapping[ClipId, bool]) -> dict[ClipId, ClipId]:
    """Return what the clips of one part are called in the whole. A split without captions has no role."""
    splits = {split for (split, _), has_texts in captioned.items() if has_texts}
    roles = dict(zip(split_roles(splits), ("train", "validation", "test"), strict=True))
    return {(split, name): (roles.get(split, f"{part}/{split}"), f"{part}/{name}") for split, name in captioned}


def part_of(clip: ClipId) -> str:
    return clip[1].partition("/")[0]


def combined(parts: Mapping[str, Corpus]) -> Corpus:
    first = next(iter(parts.values()))
    items: list[Item] = []
    findings: list[Finding] = []
    quiet_tapes: dict[Path, str] = {}
    for part, corpus in parts.items():
        if corpus.task.medium != first.task.medium:
            raise AacpipeError(
                f"{first.path} holds {first.task.inputs} and {corpus.path} {corpus.task.inputs}, "
                "so no model can learn from both. Name datasets of one kind."
            )
        names = renamed(part, {(item.split, item.name): bool(item.texts) for item in corpus.items})
        splits = {old[0]: new[0] for old, new in names.items()}
        items += (replace(item, split=splits[item.split], name=f"{part}/{item.name}") for item in corpus.items)
        quiet_tapes |= {path: splits.get(split, split) for path, split in corpus.quiet_tapes.items()}
        for finding in corpus.findings:
            split = splits.get(finding.split, finding.split)
            findings.append(replace(finding, split=split, name=f"{part}/{finding.name}") if split else finding)
    layout = " + ".join(corpus.layout for corpus in parts.values())
    caveat = "\n".join(corpus.caveat for corpus in parts.values() if corpus.caveat)
    tasks = (corpus.task for corpus in parts.values() if corpus.task is not CAPTIONING)  # a table may be speech
    whole = Corpus(Path("+".join(parts)), layout, next(tasks, CAPTIONING), tuple(items), tuple(findings))
    return replace(whole, caveat=caveat, quiet_tapes=quiet_tapes)
