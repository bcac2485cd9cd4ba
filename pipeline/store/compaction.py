"""Rewriting a feature set's shards without the arrays that are no longer wanted."""

from collections.abc import Collection
from pathlib import Path

from .features import FeatureSet, feature_record
from .shards import Location, ShardReader, ShardWriter, shard_contents


def wasted_space(feature_set: FeatureSet, wanted: Collection[str]) -> tuple[int, int]:
    """Return how many arrays `compact` would drop, and about how many bytes."""
    arrays = size = 0
    for path, (kept, dropped) in _wasteful_shards(feature_set, wanted).items():
        kept_frames, dropped_frames = (sum(at.frames for at in part.values()) for part in (kept, dropped))
        arrays += len(dropped)
        size += path.stat().st_size * dropped_frames // (kept_frames + dropped_frames)
    return arrays, size


def compact(feature_set: FeatureSet, wanted: Collection[str]) -> None:
    """New shards, then the index, and only then the deletions: a kill loses nothing. The caller holds the lock."""
    wasteful = _wasteful_shards(feature_set, wanted)
    settings, reader = feature_set.settings(), ShardReader(feature_set.shards)
    with ShardWriter(feature_set.shards, feature_record(settings)) as writer:
        for kept, _ in wasteful.values():
            for key, location in kept.items():
                writer.add(key, reader.read(location))
    staying = [path for path in feature_set.sort_shards()[0] if path not in wasteful or path in writer.published]
    locations = {key: location for path in staying for key, location in shard_contents(path).items()}
    index = feature_set.read_index()
    moved = {
        clip: entry._replace(location=locations[entry.key]) for clip, entry in index.items() if entry.key in locations
    }
    feature_set.write_index(index | moved, settings)
    for path in set(wasteful).difference(staying):
        path.unlink()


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
