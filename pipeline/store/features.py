"""A feature set: the shards made with one choice of settings, and a dataset's index into them."""

import json
import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import AacpipeError, DamagedArtifact, suggestion
from ..base.paths import expanded
from ..corpora.corpus import ClipId
from ..features.image import unpacked_image
from ..features.kind import Extracted
from ..features.kinds import Features, features_from
from .artifacts import DEFAULT_FOLDER, Artifacts
from .datasets import read_datasets
from .hdf5 import Column, clip_columns, clips_in, read_columns, write_columns
from .listings import Listing, read_listing
from .shards import Location, ShardFolder, settings_record, stored_settings
from .upgrade import dataset_homes, index_columns

StoredPassages = dict[str, Location | None]  # by key; one that failed has no location

_NOWHERE = Location("", 0, 0, 0)


class IndexEntry(NamedTuple):
    key: str  # of the input's content; empty if there never was a file to read
    location: Location | None
    problem: str = ""  # why there is no location


@dataclass(frozen=True)
class Index:
    """Where a dataset's clips are stored. Each mapping is made on first use, since there may be 400,000 clips."""

    settings: Features
    columns: dict[str, Any]

    @cached_property
    def keys(self) -> dict[ClipId, str]:
        return dict(zip(clips_in(self.columns), self.columns["key"], strict=True))

    @cached_property
    def locations(self) -> dict[ClipId, Location]:
        shards, numbers = self.columns["shard"], (self.columns[name].tolist() for name in Location._fields[1:])
        return dict(compress(zip(self.keys, map(Location, shards, *numbers), strict=True), shards))

    @cached_property
    def problems(self) -> dict[ClipId, str]:
        """The cause for each clip that has no location."""
        rows = zip(self.keys, self.columns["problem"], self.columns["shard"], strict=True)
        return {clip: problem for clip, problem, shard in rows if not shard}

    @cached_property
    def entries(self) -> dict[ClipId, IndexEntry]:
        locations, problems = self.locations, self.problems
        return {clip: IndexEntry(key, locations.get(clip), problems.get(clip, "")) for clip, key in self.keys.items()}

    @cached_property
    def passages(self) -> StoredPassages | None:
        """Where the dataset's passages are stored, or None if no `extract` has looked for any."""
        if (rows := self.columns["passages"]) is None:
            return None
        return {key: location and Location(*location) for key, location in map(json.loads, rows)}

    def lost_passages(self, intact_shards: Collection[str]) -> int:
        return sum(location.shard not in intact_shards for location in (self.passages or {}).values() if location)

    @property
    def clips_by_shard(self) -> Counter[str]:
        return Counter(filter(None, self.columns["shard"]))

    @property
    def sums(self) -> dict[str, np.ndarray]:
        """The sums of each split's frames and of their squares, if they are stored."""
        return dict(zip(self.columns["moments_split"], self.columns["moments"], strict=True))


class FeatureSet(ShardFolder):
    """The shards of one set, with the index of the dataset in `home`, or else of the last used that has one."""

    def __init__(self, artifacts: Artifacts, name: str, home: Path | None = None) -> None:
        self.artifacts, self.name, self.folder = artifacts, name, artifacts.features / name
        super().__init__(self.folder / "shards", artifacts.cache / f"{name}.json")
        homes = [home] if home else [folder for folder in dataset_homes(artifacts) if name in feature_set_names(folder)]
        self.home = homes[0] if homes else artifacts.homes
        self.index_file = self.home / "features" / name / "index.h5"

    @cached_property
    def index(self) -> Index:
        columns, record = read_columns(self.index_file)
        return Index(features_from(record["settings"], str(self.index_file)), index_columns(columns))

    @property
    def intact_index(self) -> Index | None:
        """The index, or None if it is damaged or not there yet."""
        with suppress(DamagedArtifact):
            return self.index
        return None

    @property
    def entries(self) -> dict[ClipId, IndexEntry]:
        return self.index.entries if self.intact_index else {}

    def write_index(
        self, entries: dict[ClipId, IndexEntry], settings: Features, passages: StoredPassages | None = None
    ) -> None:
        """Store the index unless it is unchanged. Only the splits that have changed are summed again."""
        earlier = self.intact_index or Index(settings, defaultdict(lambda: np.zeros(0)))
        splits, earlier_splits = _by_split(entries), _by_split(earlier.entries)
        sums = {split: total for split, total in earlier.sums.items() if splits.get(split) == earlier_splits[split]}
        if settings.seconds_a_frame:
            sums |= {split: self.sums(locations) for split, locations in splits.items() if split not in sums}
        is_same = (settings, entries, sums.keys()) == (earlier.settings, earlier.entries, earlier.sums.keys())
        if is_same and passages == earlier.passages:
            return
        locations = [entry.location or _NOWHERE for entry in entries.values()]
        columns: dict[str, Column] = {
            **clip_columns(entries),
            "key": [entry.key for entry in entries.values()],
            "problem": [entry.problem for entry in entries.values()],
            "shard": [location.shard for location in locations],
            "moments_split": list(sums),
            "moments": np.array(list(sums.values())),
        }
        for field in Location._fields[1:]:
            columns[field] = np.array([getattr(location, field) for location in locations], np.int64)
        if passages is not None:
            columns["passages"] = list(map(json.dumps, sorted(passages.items())))
        write_columns(self.index_file, columns, settings_record(settings))
        self.index = Index(settings, index_columns(columns))


class StoredFeatures(Mapping[ClipId, np.ndarray]):
    """A read-only mapping from `(split, name)` to float32 (channels, width, frames). It needs no closing."""

    def __init__(self, feature_set: FeatureSet, listing: Listing | None = None) -> None:
        self._set, self._settings = feature_set, feature_set.index.settings
        self._locations, self._keys = feature_set.index.locations, feature_set.index.keys
        self._listing = listing or Listing()

    @cached_property
    def _spellings(self) -> dict[tuple[str, ...], ClipId]:
        return {_composed(clip): clip for clip in self._locations}

    def __getitem__(self, clip: ClipId) -> np.ndarray:
        if self._settings.task.medium == "image":
            return np.ascontiguousarray(unpacked_image(self.frames(clip))[None])
        return np.ascontiguousarray(self.frames(clip).transpose(1, 2, 0))

    def __contains__(self, clip: object) -> bool:
        return isinstance(clip, tuple) and (clip in self._locations or _composed(clip) in self._spellings)

    def __iter__(self) -> Iterator[ClipId]:
        return iter(self._locations)

    def __len__(self) -> int:
        return len(self._locations)

    def captions(self, clip: ClipId) -> list[str]:
        """Return a clip's texts, exactly as its dataset had them when it was last used."""
        clip, listing = self._as_stored(clip), self._listing
        is_same_clip = self._settings.input_folder or listing.keys.get(clip, self._keys[clip]) == self._keys[clip]
        if clip not in listing.texts or not is_same_clip:
            command = self._set.artifacts.command("extract", "DATASET", *self._settings.flags)
            raise AacpipeError(f"No texts are stored for these features of {'/'.join(clip)}. Run {command}.")
        return list(listing.texts[clip])

    def frame_count(self, clip: ClipId) -> int:
        return self._location(clip).frames

    def frames(self, clip: ClipId, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Return part of a clip as it is stored: time-major, (frames, channels, width)."""
        clip = self._as_stored(clip)
        try:
            return self._set.read(self._keys[clip], self._locations[clip], start, stop)
        except DamagedArtifact as error:
            command = self._set.artifacts.command("extract", "--verify", *self._settings.flags)
            raise DamagedArtifact(
                f"The features of {'/'.join(clip)} are damaged or gone. {command} redoes only what is."
            ) from error

    def statistics(self, clips: Collection[ClipId]) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and standard deviation of each band, from the splits' stored sums less the other clips'."""
        splits, wanted, stored = {split for split, _ in clips}, set(clips), self._set.index.sums
        if splits <= stored.keys():
            others = sorted(clip for clip in self if clip[0] in splits and clip not in wanted)
            sums = sum(stored[split] for split in sorted(splits)) - self._set.sums(map(self._location, others))
        else:
            sums = self._set.sums(map(self._location, clips))
        mean, squares = sums / sum(map(self.frame_count, clips))
        return mean, np.sqrt(np.maximum(squares - mean**2, 0))

    def copies(self, clips: Iterable[ClipId], others: Iterable[ClipId]) -> dict[ClipId, ClipId]:
        """Map each clip to the one of `others` that has the very same features, if any. A WAV matches its FLAC."""
        by_checksum = {self._locations[other][2:]: other for other in others}
        suspects = {clip: other for clip in clips if (other := by_checksum.get(self._locations[clip][2:]))}
        return {
            clip: other for clip, other in suspects.items() if np.array_equal(self.frames(clip), self.frames(other))
        }

    def with_clips_of(self, other: "StoredFeatures", names: Mapping[ClipId, ClipId]) -> "StoredFeatures":
        """Return these features with some clips of another dataset in the same set, under their new `names`."""
        joined = StoredFeatures(self._set)
        joined._locations = self._locations | {new: other._location(old) for old, new in names.items()}
        joined._keys = self._keys | {new: other._keys[old] for old, new in names.items()}
        return joined

    def _location(self, clip: ClipId) -> Location:
        return self._locations[self._as_stored(clip)]

    def _as_stored(self, clip: ClipId) -> ClipId:
        """Return the clip's name in the Unicode form that the index has."""
        if clip in self._locations:
            return clip
        if clip not in self:
            raise KeyError(clip)
        return self._spellings[_composed(clip)]


def open_features(
    artifacts: str | os.PathLike[str] = DEFAULT_FOLDER, *, feature_set: str | None = None
) -> StoredFeatures:
    """Open the features that were extracted last, or those in the folder `features/<feature_set>`."""
    store = Artifacts(Path(expanded(artifacts)).absolute())
    names = list(dict.fromkeys(name for home in dataset_homes(store) for name in feature_set_names(home)))
    if not names:
        raise AacpipeError(f"{store.root} holds no features. Run {store.command('extract', 'DATASET')}.")
    last = (record.features for record in read_datasets(store) if record.features in names)
    name = feature_set or next(last, names[0])
    if name not in names:
        raise AacpipeError(f"{store.features} has no feature set '{name}'. {suggestion(name, names)}")
    chosen = FeatureSet(store, name)
    return StoredFeatures(chosen, read_listing(chosen.home))


def feature_set_names(home: Path) -> list[str]:
    return sorted(path.parent.name for path in home.glob("features/*/index.h5"))


def read_extracted(artifacts: Artifacts) -> Extracted:
    known, sets = artifacts.last_used(), {}
    for name in known.get("embeddings", []):
        with suppress(DamagedArtifact):
            sets[name] = stored_settings(FeatureSet(artifacts, name).index_file)
    return Extracted(sets, known.get("commits", {}), artifacts.encoder_keys_cache)


def _by_split(entries: Mapping[ClipId, IndexEntry]) -> dict[str, list[Location]]:
    """Return each split's locations in the order of their names, so that no sum depends on the order of rows."""
    splits = defaultdict(list)
    for (split, _), entry in sorted(entries.items()):
        if entry.location:
            splits[split].append(entry.location)
    return splits


def _composed(clip: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(unicodedata.normalize("NFC", part) for part in clip)
