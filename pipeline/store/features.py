"""A feature set: the shards made with one choice of settings, and an index from clips into them."""

import os
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..base.errors import AacpipeError, DamagedArtifact, suggestion
from ..corpora.corpus import ClipId
from ..features.packing import unpacked_image
from ..features.settings import EXTRACTOR_VERSION, FeatureSettings
from .artifacts import DEFAULT_FOLDER, Artifacts
from .hdf5 import Column, read_columns, write_columns
from .shards import Location, ShardReader, sort_shards

_NOWHERE = Location("", 0, 0, 0)


class IndexEntry(NamedTuple):
    key: str  # of the audio's content; empty if there was no file to read
    location: Location | None
    problem: str = ""  # why there is no location


class FeatureSet:
    def __init__(self, artifacts: Artifacts, name: str) -> None:
        self.artifacts, self.name = artifacts, name
        self.folder = artifacts.features / name
        self.shards = self.folder / "shards"
        self.index_file = self.folder / "index.h5"

    def sort_shards(self, *, reread: bool = False) -> tuple[list[Path], list[Path]]:
        """Return the intact and the damaged shards. `reread` also finds damage that left the time stamps alone."""
        cache_file = self.artifacts.cache / f"{self.name}.json"
        if reread:
            cache_file.unlink(missing_ok=True)
        return sort_shards(self.shards, cache_file)

    def settings(self) -> FeatureSettings:
        return FeatureSettings(**read_columns(self.index_file, [])[1]["settings"])

    def read_index(self) -> dict[ClipId, IndexEntry]:
        columns, _ = read_columns(self.index_file)
        locations = map(Location, columns["shard"], *(columns[name].tolist() for name in Location._fields[1:]))
        rows = zip(columns["split"], columns["name"], columns["key"], locations, columns["problem"], strict=True)
        return {(split, name): IndexEntry(key, at if at.shard else None, why) for split, name, key, at, why in rows}

    def write_index(self, index: Mapping[ClipId, IndexEntry], settings: FeatureSettings) -> None:
        locations = [entry.location or _NOWHERE for entry in index.values()]
        columns: dict[str, Column] = {
            "split": [split for split, _ in index],
            "name": [name for _, name in index],
            "key": [entry.key for entry in index.values()],
            "problem": [entry.problem for entry in index.values()],
            "shard": [location.shard for location in locations],
        }
        for field in Location._fields[1:]:
            columns[field] = np.array([getattr(location, field) for location in locations], np.int64)
        write_columns(self.index_file, columns, feature_record(settings))


def feature_record(settings: FeatureSettings) -> dict[str, object]:
    return {"settings": asdict(settings), "extractor_version": EXTRACTOR_VERSION}


class StoredFeatures(Mapping[ClipId, np.ndarray]):
    """A read-only mapping from `(split, name)` to float32 (channels, width, frames). It needs no closing."""

    def __init__(self, feature_set: FeatureSet) -> None:
        self._set = feature_set
        self._reader = ShardReader(feature_set.shards)
        index = feature_set.read_index()
        self._locations = {clip: entry.location for clip, entry in index.items() if entry.location}
        self._holds_images = feature_set.settings().task.medium == "image"
        self._spellings = {_composed(clip): clip for clip in self._locations}

    def __getitem__(self, clip: ClipId) -> np.ndarray:
        if self._holds_images:
            return np.ascontiguousarray(unpacked_image(self.frames(clip))[None])
        return np.ascontiguousarray(self.frames(clip).transpose(1, 2, 0))

    def __contains__(self, clip: object) -> bool:
        return isinstance(clip, tuple) and _composed(clip) in self._spellings

    def __iter__(self) -> Iterator[ClipId]:
        return iter(self._locations)

    def __len__(self) -> int:
        return len(self._locations)

    def frame_count(self, clip: ClipId) -> int:
        return self._location(clip).frames

    def frames(self, clip: ClipId, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Part of a clip as it is stored: time-major, (frames, channels, width)."""
        try:
            return self._reader.read(self._location(clip), start, stop)
        except DamagedArtifact as error:
            command = self._set.artifacts.command("extract", "--verify", *self._set.settings().flags)
            raise DamagedArtifact(
                f"The features of {'/'.join(clip)} are damaged or gone. {command} redoes only what is."
            ) from error

    def _location(self, clip: ClipId) -> Location:
        if clip not in self:
            raise KeyError(clip)
        return self._locations.get(clip) or self._locations[self._spellings[_composed(clip)]]


def open_features(
    artifacts: str | os.PathLike[str] = DEFAULT_FOLDER, *, feature_set: str | None = None
) -> StoredFeatures:
    """Open the features that were extracted last, or those in the folder `features/<feature_set>`."""
    store = Artifacts(Path(artifacts).absolute())
    names = feature_set_names(store)
    if not names:
        raise AacpipeError(f"{store.root} holds no features. Run {store.command('extract', 'DATASET')}.")
    name = feature_set or store.last_used().get("features", names[0])
    if name not in names:
        raise AacpipeError(f"{store.features} has no feature set '{name}'. {suggestion(name, names)}")
    return StoredFeatures(FeatureSet(store, name))


def feature_set_names(artifacts: Artifacts) -> list[str]:
    return sorted(path.parent.name for path in artifacts.features.glob("*/index.h5"))


def _composed(clip: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(unicodedata.normalize("NFC", part) for part in clip)
