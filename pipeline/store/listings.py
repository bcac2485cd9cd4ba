"""A dataset's listing: its clips, their texts and their content keys."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

from ..base.content_keys import key_of_texts
from ..base.errors import DamagedArtifact
from ..corpora.corpus import ClipId
from .artifacts import LISTING_FILE
from .hdf5 import Column, write_columns
from .upgrade import listing_columns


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
    """Return the listing that is stored in a dataset's folder, or an empty one."""
    try:
        columns = listing_columns(home)
    except DamagedArtifact:
        return Listing()
    clips = list(zip(columns["split"], columns["name"], strict=True))
    return Listing.of_columns(clips, json.loads(f"[{','.join(columns['texts'])}]"), columns["digest"], columns["key"])
