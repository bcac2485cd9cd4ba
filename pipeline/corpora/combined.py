"""Several datasets as one. A clip's name starts with its dataset's, and splits of one role share a name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..base.errors import AacpipeError
from ..base.tasks import CAPTIONING
from .corpus import ClipId, Corpus, Finding, Item
from .splits import split_roles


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
    for part, corpus in parts.items():
        if corpus.task.medium != first.task.medium:
            raise AacpipeError(
                f"{first.path} holds {first.task.inputs} and {corpus.path} {corpus.task.inputs}, "
                "so no model can learn from both. Name datasets of one kind."
            )
        names = renamed(part, {(item.split, item.name): bool(item.texts) for item in corpus.items})
        splits = {old[0]: new[0] for old, new in names.items()}
        items += (replace(item, split=splits[item.split], name=f"{part}/{item.name}") for item in corpus.items)
        for finding in corpus.findings:
            split = splits.get(finding.split, finding.split)
            findings.append(replace(finding, split=split, name=f"{part}/{finding.name}") if split else finding)
    layout = " + ".join(corpus.layout for corpus in parts.values())
    caveat = "\n".join(corpus.caveat for corpus in parts.values() if corpus.caveat)
    tasks = (corpus.task for corpus in parts.values() if corpus.task is not CAPTIONING)  # a table may be speech
    return Corpus(Path("+".join(parts)), layout, next(tasks, CAPTIONING), tuple(items), tuple(findings), caveat=caveat)
