"""Rewriting a feature set's shards: fewer, and without unwanted or damaged arrays. The caller holds its lock."""

from collections.abc import Collection, Container
from contextlib import suppress
from pathlib import Path

from ..base.errors import DamagedArtifact
from ..features.kinds import Features
from .features import FeatureSet, IndexEntry, feature_set_names, stored_settings
from .shards import SHARD_BYTES, Location, shard_contents, shard_record
from .upgrade import dataset_homes

_WORTH_MERGING = 10


def wasted_space(feature_set: FeatureSet, wanted: Collection[str]) -> tuple[int, int]:
    """Return how many arrays `compact` would drop, and about how many bytes."""
    arrays = size = 0
    for path, (kept, dropped) in _wasteful_shards(feature_set, wanted).items():
        kept_frames, dropped_frames = (sum(at.frames for at in part.values()) for part in (kept, dropped))
        arrays += len(dropped)
        size += path.stat().st_size * dropped_frames // (kept_frames + dropped_frames)
    return arrays, size


def scattered_shards(feature_set: FeatureSet) -> list[Path]:
    """Small ones, as many little extractions leave them, if there are enough to be worth merging."""
    small = [path for path in feature_set.sort_shards()[0] if path.stat().st_size < SHARD_BYTES // 2]
    return small if len(small) >= _WORTH_MERGING else []


def indexes_into(feature_set: FeatureSet) -> list[FeatureSet]:
    """Return the set with each index that points into it, also where a dataset has lost its record."""
    artifacts, name = feature_set.artifacts, feature_set.name
    homes = sorted({*artifacts.homes.glob("*"), *dataset_homes(artifacts)})
    return [FeatureSet(artifacts, name, home) for home in homes if name in feature_set_names(home)]


def compact(feature_set: FeatureSet, wanted: Collection[str]) -> None:
    """New shards, then each index into the set, and only then the deletions: a kill loses nothing."""
    wasteful = _wasteful_shards(feature_set, wanted)
    wasteful = {path: (shard_contents(path), {}) for path in scattered_shards(feature_set)} | wasteful
    if not wasteful:
        return
    with feature_set.writer(stored_settings(shard_record(min(wasteful)), min(wasteful))) as writer:
        for kept, _ in wasteful.values():
            for key, location in kept.items():
                writer.add(key, feature_set.reader.read(location))
    staying = [path for path in feature_set.sort_shards()[0] if path not in wasteful or path in writer.published]
    locations = {key: location for path in staying for key, location in shard_contents(path).items()}
    for each in indexes_into(feature_set):
        settings, entries = each.index.settings, each.index.entries
        moved = {clip: IndexEntry(key, locations[key]) for clip, (key, _, _) in entries.items() if key in locations}
        each.write_index(entries | moved, settings)
    for path in set(wasteful).difference(staying):
        path.unlink()


def salvage(feature_set: FeatureSet, settings: Features, damaged: Path, besides: Container[str]) -> None:
    """Replace a damaged shard by one of the arrays that are still sound, which may have no other copy."""
    with feature_set.writer(settings) as writer, suppress(DamagedArtifact, UnicodeError):
        for key, location in shard_contents(damaged).items():
            with suppress(DamagedArtifact, ValueError, OSError, MemoryError):  # its offsets may be anything
                if key not in besides:
                    writer.add(key, feature_set.reader.read(location))
    if damaged not in writer.published:
        damaged.unlink(missing_ok=True)


def _wasteful_shards(
    feature_set: FeatureSet, wanted: Collection[str]
) -> dict[Path, tuple[dict[str, Location], dict[str, Location]]]:
    """For each shard that holds something to drop: what to keep of it, and what not. An array is kept once."""
    shards = {path: shard_contents(path) for path in feature_set.sort_shards()[0]}
    unplaced, wasteful = set(wanted), {}
    for path in sorted(shards, key=lambda path: not unplaced.issuperset(shards[path])):  # tidy shards get first pick
        kept = {key: location for key, location in shards[path].items() if key in unplaced}
        unplaced.difference_update(kept)
        if len(kept) < len(shards[path]):
            wasteful[path] = kept, {key: location for key, location in shards[path].items() if key not in kept}
    return wasteful
