"""What every dataset reader yields."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ClipId = tuple[str, str]  # split, name


@dataclass(frozen=True, slots=True)
class Item:
    """One clip, image or sentence. `(split, name)` is unique within a dataset."""

    split: str
    name: str  # as the dataset's table spells it
    source: Path | str | None  # a file, the sentence to translate, or None for a file that is not on disk
    texts: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()  # keywords from the metadata


@dataclass(frozen=True, slots=True)
class Finding:
    """Something wrong with a clip that does not stop the work."""

    kind: str  # "empty caption", "empty line" or "duplicate row"
    split: str
    name: str
    detail: str  # names the file and the line


class Listing(NamedTuple):
    """All that a reader found."""

    layout: str
    items: tuple[Item, ...]
    findings: tuple[Finding, ...]

    @classmethod
    def of(cls, layout: str, entries: Sequence[Item | Finding]) -> "Listing":
        items = tuple(entry for entry in entries if isinstance(entry, Item))
        return cls(layout, items, tuple(entry for entry in entries if isinstance(entry, Finding)))
