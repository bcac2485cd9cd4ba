"""A dataset's listing of its clips, and its history: the content key that each clip had when its file was last seen.

A clip whose file is gone finds its features by that key.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress, starmap
from pathlib import Path
from typing import Any

import numpy as np

from ..base.content_keys import key_of_texts
from ..base.errors import DamagedArtifact
from ..corpora.corpus import ClipId, Mark, Passage
from ..features.kind import OWN_FILES
from . import upgrade
from .artifacts import HISTORY_FILE, LISTING_FILE
from .hdf5 import Column, clip_columns, clips_in, read_columns, read_hdf5_record, write_columns
from .shards import stored_settings


@dataclass(frozen=True)
class Listing:
    texts: Mapping[ClipId, Sequence[str]] = field(default_factory=dict)  # of every clip, exactly as written
    digests: Mapping[ClipId, str] = field(default_factory=dict)  # of every clip's texts and tags
    keys: Mapping[ClipId, str] = field(default_factory=dict)  # of the clips whose content is known
    labels: Mapping[ClipId, Sequence[str]] = field(default_factory=dict)  # of the clips whose labels are known
    groups: Mapping[ClipId, str] = field(default_factory=dict)  # of the clips whose recording or fold is stated
    phrases: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by which the texts name a label
    mixed_from: Sequence[str] = ()  # the keys of the sounds that `compose` put into its training scenes
    marks: Mapping[ClipId, Sequence[Mark]] = field(default_factory=dict)  # of the scenes whose times are known
    passages: Sequence[Passage] = ()

    @classmethod
    def of_columns(cls, columns: Mapping[str, Any]) -> "Listing":
        clips = clips_in(columns)
        texts, digests = (dict(zip(clips, columns[name], strict=True)) for name in ("texts", "digest"))
        keys, labels, groups = (_filled_cells(clips, columns[name]) for name in ("key", "labels", "group"))
        parsed = {cell: json.loads(cell) for cell in set(labels.values())}
        labels = {clip: parsed[cell] for clip, cell in labels.items()}
        marks = {
            clip: list(starmap(Mark, json.loads(cell))) for clip, cell in _filled_cells(clips, columns["marks"]).items()
        }
        passages = [
            Passage(split, name, tuple(starmap(Mark, times)), tuple(map(tuple, near)), key)
            for split, name, times, near, key in map(json.loads, columns["passages"])
        ]
        phrases = dict(map(json.loads, columns["phrases"]))
        return cls(texts, digests, keys, labels, groups, phrases, columns["mixed_from"], marks, passages)

    def columns(self) -> dict[str, Any]:
        texts, digests = list(self.texts.values()), list(self.digests.values())
        columns = {"texts": texts, "digest": digests, "key": _column(self.digests, self.keys)}
        return clip_columns(self.digests) | columns | self._annotations

    @cached_property
    def _annotations(self) -> dict[str, list[str]]:
        """The columns that are empty unless the dataset has such a thing."""
        labels = {clip: json.dumps(names) for clip, names in self.labels.items()}
        marks = {clip: json.dumps(times) for clip, times in self.marks.items()}
        return {
            "labels": _column(self.digests, labels) if labels else [],
            "group": _column(self.digests, self.groups) if self.groups else [],
            "phrases": list(map(json.dumps, self.phrases.items())),
            "mixed_from": list(self.mixed_from),
            "marks": _column(self.digests, marks) if marks else [],
            "passages": list(map(json.dumps, self.passages)),
        }

    @cached_property
    def fingerprint(self) -> str:
        keys = _column(self.digests, self.keys)
        return key_of_texts(chain(*self.digests, self.digests.values(), keys, *self._annotations.values()))

    def known_keys(self, at_hand: Mapping[ClipId, str], earlier: Mapping[ClipId, str]) -> dict[ClipId, str]:
        """Return each listed clip's key: that of its file, or else the one that it had."""
        return {clip: key for clip in self.digests if (key := at_hand.get(clip) or earlier.get(clip))}


@dataclass(frozen=True)
class History:
    digests: Mapping[ClipId, str] = field(default_factory=dict)  # of each clip's texts; empty where that is unknown
    keys: Mapping[str, Mapping[ClipId, str]] = field(default_factory=dict)  # by `input_name`
    unlisted: frozenset[ClipId] = frozenset()  # the clips that the dataset had once, and may list again
    first_digests: Mapping[ClipId, str] = field(default_factory=dict)  # of the clips whose texts were edited

    def keys_of(self, name: str = OWN_FILES) -> Mapping[ClipId, str]:
        return self.keys.get(name, {})

    def with_keys(self, more: Mapping[str, Mapping[ClipId, str]]) -> "History":
        updated = {name: {**self.keys_of(name), **keys} for name, keys in more.items()}
        return replace(self, keys={**self.keys, **updated})

    @property
    def listed_keys(self) -> set[str]:
        return {key for keys in self.keys.values() for clip, key in keys.items() if clip not in self.unlisted}


def write_listing(home: Path, listing: Listing) -> None:
    write_columns(home / LISTING_FILE, listing.columns() | {"texts": list(map(json.dumps, listing.texts.values()))}, {})


def read_listing(home: Path) -> Listing:
    """Return the listing that is stored in a dataset's folder, or an empty one."""
    with suppress(DamagedArtifact):
        columns = upgrade.listing_columns(home)
        return Listing.of_columns(columns | {"texts": json.loads(f"[{','.join(columns['texts'])}]")})
    return Listing()


def write_history(home: Path, history: History) -> None:
    clips, fingerprints = history.digests, {}
    columns: dict[str, Column] = {
        **clip_columns(clips),
        "digest": list(clips.values()),
        "first_digest": _column(clips, history.first_digests),
        "unlisted": np.array([clip in history.unlisted for clip in clips], bool),
    }
    for name, keys in history.keys.items():
        columns[f"keys/{name}"] = _column(clips, keys)
        listed = {clip: keys[clip] for clip in clips if clip in keys and clip not in history.unlisted}
        fingerprints[name] = _fingerprint(listed)
    write_columns(home / HISTORY_FILE, columns, {"fingerprints": fingerprints})


def history_has(home: Path, name: str, keys: Mapping[ClipId, str]) -> bool:
    """Tell, without reading its rows, whether the stored history has just these keys for the listed clips."""
    with suppress(DamagedArtifact):
        return bool(read_hdf5_record(home / HISTORY_FILE).get("fingerprints", {}).get(name) == _fingerprint(keys))
    return False


def read_history(home: Path, last_features: str) -> History:
    """Return the history in a dataset's folder. One that is damaged or gone is rebuilt from the indexes."""
    try:
        columns = upgrade.history_columns(read_columns(home / HISTORY_FILE)[0])
    except DamagedArtifact:
        return _history_of_indexes(home, last_features)
    clips, key_columns = clips_in(columns), [name for name in columns if name.startswith("keys/")]
    return History(
        digests=dict(zip(clips, columns["digest"], strict=True)),
        keys={name.removeprefix("keys/"): _filled_cells(clips, columns[name]) for name in key_columns},
        unlisted=frozenset(compress(clips, columns["unlisted"])),
        first_digests=_filled_cells(clips, columns["first_digest"]),
    )


def _history_of_indexes(home: Path, last_features: str) -> History:
    """Rebuild a history. Where the indexes differ, the one that was extracted last is right."""
    listed, indexed, history = read_listing(home).digests, set[ClipId](), History()
    for path in sorted(home.glob("features/*/index.h5"), key=lambda path: (path.parent.name == last_features, path)):
        with suppress(DamagedArtifact):
            columns, _ = read_columns(path)
            clips = clips_in(columns)
            keys = _filled_cells(clips, columns["key"]) | upgrade.former_keys(columns)
            history = history.with_keys({stored_settings(path).input_name: keys})
            indexed.update(clips)
    digests = {clip: "" for keys in history.keys.values() for clip in keys} | dict(listed)
    return History(digests, history.keys, frozenset(digests.keys() - (listed or indexed)))


def _fingerprint(keys: Mapping[ClipId, str]) -> str:
    return key_of_texts(chain(*keys, keys.values()))


def _column(clips: Mapping[ClipId, str], cells: Mapping[ClipId, str]) -> list[str]:
    return [cells.get(clip, "") for clip in clips]


def _filled_cells(clips: Sequence[ClipId], column: Sequence[str]) -> dict[ClipId, str]:
    return {clip: cell for clip, cell in zip(clips, column, strict=bool(len(column))) if cell}
