"""What every dataset reader yields."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Item:
    """One clip. `(split, name)` is unique within a dataset."""

    split: str
    name: str  # as the dataset's table spells it
    source: Path | None  # None when the file is not on disk
    texts: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()  # keywords from the metadata


@dataclass(frozen=True, slots=True)
class Finding:
    """Something wrong with a clip that does not stop the work."""

    kind: str  # "empty caption" or "duplicate row"
    split: str
    name: str
    detail: str  # names the file and the line
