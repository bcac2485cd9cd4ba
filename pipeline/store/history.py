"""A dataset's history: the content key that each clip had when its file was last seen.

A clip whose file is gone finds its features by that key.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from ..base.content_keys import key_of_texts
from ..base.errors import DamagedArtifact
from ..corpora.corpus import ClipId
from ..features.kinds import Features
from .artifacts import Artifacts
from .features import FeatureSet, feature_set_names
from .hdf5 import Column, read_columns, write_columns
from .listings import read_listing
from .upgrade import former_keys

HISTORY_FILE = "history.h5"  # in a dataset's folder
OWN_FILES = "files"


@dataclass(frozen=True)
class History:
    digests: Mapping[ClipId, str] = field(default_factory=dict)  # of each clip's texts; empty where that is unknown
    keys: Mapping[str, Mapping[ClipId, str]] = field(default_factory=dict)  # by `input_name`
    unlisted: frozenset[ClipId] = frozenset()  # the clips that the dataset had once, and may list again
    first_digests: Mapping[ClipId, str] = field(default_factory=dict)  # of the clips whose texts were edited

    def first_digest(self, clip: ClipId) -> str:
        return self.first_digests.get(clip) or self.digests[clip]

    def keys_of(self, name: str = OWN_FILES) -> Mapping[ClipId, str]:
        return self.keys.get(name, {})

    def with_keys(self, name: str, keys: Mapping[ClipId, str]) -> "History":
        return replace(self, keys={**self.keys, name: {**self.keys_of(name), **keys}})

    @property
    def listed_keys(self) -> set[str]:
        return {key for keys in self.keys.values() for clip, key in keys.items() if clip not in self.unlisted}


def input_name(settings: Features) -> str:
    """Name the files that features are made from: the dataset's own, or one set of the user's arrays."""
    return settings.name if settings.input_folder else OWN_FILES


def write_history(home: Path, history: History) -> None:
    clips = list(history.digests)
    columns: dict[str, Column] = {
        "split": [split for split, _ in clips],
        "name": [name for _, name in clips],
        "digest": list(history.digests.values()),
        "first_digest": [history.first_digests.get(clip, "") for clip in clips],
        "unlisted": np.array([clip in history.unlisted for clip in clips], bool),
    }
    columns |= {f"keys/{name}": [keys.get(clip, "") for clip in clips] for name, keys in history.keys.items()}
    listed = [clip for clip in clips if clip not in history.unlisted]
    fingerprints = {
        name: _fingerprint({clip: keys[clip] for clip in listed if clip in keys}) for name, keys in history.keys.items()
    }
    write_columns(home / HISTORY_FILE, columns, {"fingerprints": fingerprints})


def history_has(home: Path, name: str, keys: Mapping[ClipId, str]) -> bool:
    """Tell, without reading its rows, whether the stored history has just these keys for the listed clips."""
    with suppress(DamagedArtifact):
        return bool(read_columns(home / HISTORY_FILE, [])[1].get("fingerprints", {}).get(name) == _fingerprint(keys))
    return False


def read_history(artifacts: Artifacts, home: Path, last_features: str) -> History:
    """Return the history in a dataset's folder. One that is damaged or gone is rebuilt from the indexes."""
    with suppress(DamagedArtifact):
        columns, _ = read_columns(home / HISTORY_FILE)
        clips = list(zip(columns["split"], columns["name"], strict=True))

        def filled_cells(name: str) -> dict[ClipId, str]:
            return {clip: cell for clip, cell in zip(clips, columns.get(name, []), strict=False) if cell}

        keys = {name.removeprefix("keys/"): filled_cells(name) for name in columns if name.startswith("keys/")}
        unlisted = frozenset(clips[row] for row in np.flatnonzero(columns["unlisted"]))
        return History(dict(zip(clips, columns["digest"], strict=True)), keys, unlisted, filled_cells("first_digest"))
    return _from_indexes(artifacts, home, last_features)


def _fingerprint(keys: Mapping[ClipId, str]) -> str:
    return key_of_texts(chain(*keys, keys.values()))


def _from_indexes(artifacts: Artifacts, home: Path, last_features: str) -> History:
    """Rebuild a history. Where the indexes differ, the one that was extracted last is right."""
    listed, indexed, history = read_listing(home).digests, set[ClipId](), History()
    for name in sorted(feature_set_names(home), key=lambda name: name == last_features):
        if index := FeatureSet(artifacts, name, home).sound_index:
            keys = {clip: key for clip, key in index.keys.items() if key} | former_keys(index.columns)
            history = history.with_keys(input_name(index.settings), keys)
            indexed.update(index.keys)
    digests = {clip: "" for keys in history.keys.values() for clip in keys} | dict(listed)
    return History(digests, history.keys, frozenset(digests.keys() - (listed or indexed)))
