"""A dataset's listing: its clips, their texts and their content keys."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

from ..base.content_keys import key_of_texts
from ..base.errors import DamagedArtifact
from ..corpora.corpus import ClipId
from .hdf5 import Column, read_columns, write_columns
from .text import TABLES_FILE, read_tables

LISTING_FILE = "listing.h5"  # in a dataset's folder


@dataclass(frozen=True)
class Listing:
    texts: Mapping[ClipId, Sequence[str]] = field(default_factory=dict)  # of every clip, exactly as written
    digests: Mapping[ClipId, str] = field(default_factory=dict)  # of every clip's texts and tags
    keys: Mapping[ClipId, str] = field(default_factory=dict)  # of the clips whose content is known

    @classmethod
    def of_columns(
        cls, clips: Sequence[ClipId], texts: Sequence[Sequence[str]], digests: Sequence[str], keys: Sequence[str]
    ) -> "Listing":
        """Build a listing from a row for each clip, in which an unknown key is empty."""
        known = {clip: key for clip, key in zip(clips, keys, strict=False) if key}
        return cls(dict(zip(clips, texts, strict=True)), dict(zip(clips, digests, strict=True)), known)

    @cached_property
    def key_column(self) -> list[str]:
        return [self.keys.get(clip, "") for clip in self.digests]

    @cached_property
    def fingerprint(self) -> str:
        return key_of_texts(chain(*self.digests, self.digests.values(), self.key_column))


def write_listing(home: Path, listing: Listing) -> None:
    columns: dict[str, Column] = {
        "split": [split for split, _ in listing.digests],
        "name": [name for _, name in listing.digests],
        "texts": list(map(json.dumps, listing.texts.values())),
        "digest": list(listing.digests.values()),
        "key": listing.key_column,
    }
    write_columns(home / LISTING_FILE, columns, {})


def read_listing(home: Path) -> Listing:
    """Return the listing that is stored in a dataset's folder, or an empty one. Formats 1 to 4 have no keys."""
    with suppress(DamagedArtifact):
        columns, _ = read_columns(home / LISTING_FILE)
        clips = list(zip(columns["split"], columns["name"], strict=True))
        texts = json.loads(f"[{','.join(columns['texts'])}]")
        return Listing.of_columns(clips, texts, columns["digest"], columns.get("key", []))
    with suppress(DamagedArtifact):  # formats 1 to 3 have only the tables
        tables = read_tables(home / TABLES_FILE)
        return Listing({clip: tables.captions_of(clip) for clip in tables.digests}, tables.digests)
    return Listing()
