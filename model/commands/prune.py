"""The `prune` command: free what nothing refers to. Runs are never touched, nor features that can't be made again."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...pipeline.base.atomic import PARTIAL_FILES, has_writer, sole_writer
from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.records import read_record
from ...pipeline.base.wording import counted
from ...pipeline.features.kinds import detector_features
from ...pipeline.store.artifacts import size_of
from ...pipeline.store.features import FeatureSet, IndexEntry, feature_set_names, read_extracted
from ...pipeline.store.shards import SHARD_BYTES, Location, locations_in, shard_contents, stored_settings
from ...pipeline.store.upgrade import dataset_homes
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.remembering import refresh_copies, upgrade
from ...pipeline.workspace.workspace import Workspace
from ..runs.record import stored_config
from ..runs.run import all_runs

_WORTH_MERGING = 10  # small shards, as many little extractions leave them


@dataclass(frozen=True)
class Waste:
    what: str
    size: int  # bytes
    free: Callable[[], object]


def prune(workspace: Workspace, approve: Callable[[str], bool]) -> str:
    """Show `approve` what would go, free it if that agrees, and return what happened."""
    places = ("features/*", "tunings/*", ".locks/runs/*", "exports", "datasets/*/text", "cache/sounds")
    folders = [path for place in places for path in workspace.root.glob(place) if path.is_dir()]
    if folder := next(filter(has_writer, folders), None):
        raise AacpipeError(f"Another process is writing to {folder.name}, and may need what would go. Let it finish.")
    leftovers = _leftovers(workspace)  # before the locks, whose taking would sweep some of them away unannounced
    unused = list(_unused_features(workspace))
    if not (wastes := leftovers + unused):
        return "Nothing to free."
    if not approve("\n".join(f"{_megabytes(waste.size):>12}  {waste.what}" for waste in wastes)):
        return "Nothing was deleted. Pass --yes to free this."
    with ExitStack() as locks:
        for folder in (*folders, workspace.root):
            locks.enter_context(sole_writer(folder, wait=False))
        current = list(_unused_features(Workspace(workspace.root)))  # the user may have thought it over for long
        if [waste.what for waste in current] != [waste.what for waste in unused]:
            raise AacpipeError("The artifacts changed in the meantime, so nothing was deleted. Run prune again.")
        if current:
            upgrade(workspace)
        for waste in leftovers + current:
            waste.free()
        if current:
            refresh_copies(workspace)
    return f"Freed {_megabytes(sum(waste.size for waste in wastes))}."


def _unused_features(workspace: Workspace) -> Iterator[Waste]:
    records = workspace.records()
    # A combination is forgotten with any of its datasets.
    forgotten = [record.id for record in records.values() if not records.keys() >= {*record.parts.values()}]
    for folder in (workspace.homes / dataset_id for dataset_id in forgotten):
        yield Waste(f"{folder}: one of its datasets was deleted", size_of(folder), partial(_delete, folder))
    datasets = [workspace.open(dataset_id) for dataset_id in list(records) if dataset_id not in forgotten]
    known_keys = {dataset: dataset.history().listed_keys for dataset in datasets}
    in_use = set(_sets_in_use(workspace, known_keys))
    # What the datasets hold now counts too: an interrupted `extract` has stored it, but not yet indexed it.
    listed = {key for dataset, keys in known_keys.items() for key in (*dataset.listing.keys.values(), *keys)}
    listed.update(passage.key for dataset in datasets for passage in dataset.listing.passages)
    for folder in sorted(path for path in workspace.features.glob("*") if (path / "shards").is_dir()):
        feature_set = FeatureSet(workspace, folder.name)
        indexed = [other for other in _indexes_into(feature_set) if other.home.name not in forgotten]
        wanted = listed | {
            key for other in indexed for key in (*other.index.keys.values(), *(other.index.passages or ()))
        }
        if folder.name not in in_use:
            why = "used by no run, and not the last extracted" if indexed else "used by no run and by no dataset"
            yield Waste(f"{folder}: {why}", size_of(folder), partial(_delete_set, workspace, folder.name))
        elif waste := _waste_in_shards(feature_set, wanted):
            yield waste


def _waste_in_shards(feature_set: FeatureSet, wanted: set[str]) -> Waste | None:
    """Plan to rewrite the shards that are small, or hold unwanted arrays. An array is kept once."""
    shards = {path: shard_contents(path) for path in feature_set.sort_shards()[0]}
    small = [path for path in shards if path.stat().st_size < SHARD_BYTES // 2]
    small = small if len(small) >= _WORTH_MERGING else []
    unplaced, rewritten, clips, size = set(wanted), {}, 0, 0
    for path in sorted(shards, key=lambda path: not wanted.issuperset(shards[path])):  # tidy shards get first pick
        kept = {key: location for key, location in shards[path].items() if key in unplaced}
        unplaced.difference_update(kept)
        if dropped := [location.frames for key, location in shards[path].items() if key not in kept]:
            clips += len(dropped)
            size += path.stat().st_size * sum(dropped) // sum(location.frames for location in shards[path].values())
        if dropped or path in small:
            rewritten[path] = kept
    reasons = [f"{counted(clips, 'clip')} that no dataset has any longer"] if size else []
    reasons += [f"{counted(len(small), 'small shard')} to merge"] if small else []
    what = f"{feature_set.shards}: {', and '.join(reasons)}"
    return Waste(what, size, partial(_rewrite, feature_set, rewritten)) if reasons else None


def _rewrite(feature_set: FeatureSet, shards: Mapping[Path, Mapping[str, Location]]) -> None:
    """Replace shards by new ones of just these arrays. The old go after the indexes, so a kill loses nothing."""
    with feature_set.writer(stored_settings(min(shards))) as writer:
        for kept in shards.values():
            for key, location in kept.items():
                writer.add(key, feature_set.read(key, location))
    going = shards.keys() - writer.published
    locations = locations_in(path for path in feature_set.sort_shards()[0] if path not in going)
    for other in _indexes_into(feature_set):
        moved = {clip: IndexEntry(key, locations[key]) for clip, key in other.index.keys.items() if key in locations}
        passages = other.index.passages and {key: locations.get(key, old) for key, old in other.index.passages.items()}
        other.write_index(other.index.entries | moved, other.index.settings, passages)
    _delete(*going)


def _indexes_into(feature_set: FeatureSet) -> list[FeatureSet]:
    """Return the set with each index that points into it, also where a dataset has lost its record."""
    artifacts, name = feature_set.artifacts, feature_set.name
    homes = sorted({*artifacts.homes.glob("*"), *dataset_homes(artifacts)})
    return [FeatureSet(artifacts, name, home) for home in homes if name in feature_set_names(home)]


def _sets_in_use(workspace: Workspace, known_keys: Mapping[Dataset, set[str]]) -> Iterator[str]:
    yield from (config.features.name for run in all_runs(workspace) if (config := run.config))
    if any(dataset.has_times for dataset in known_keys):  # a detector learns from a spectrogram too
        embeddings = read_extracted(workspace).sets.values()
        yield from (kind.name for features in embeddings for kind in detector_features(features)[:-1])
    for path in workspace.tunings.glob("*/trials.json"):
        yield stored_config((read_record(path) or {})["config"], path).features.name
    yield from workspace.last_used().get("embeddings", [])[:1]
    for folder in workspace.homes.glob("*"):
        if folder.name not in workspace.records():  # it has lost its record, so what it needs is not known
            yield from feature_set_names(folder)
    for dataset, keys in known_keys.items():
        yield dataset.record.features
        for name in feature_set_names(dataset.home):
            if index := dataset.feature_set(name).intact_index:
                only_copies = keys - {*dataset.inputs(index.settings).at_hand.values()}
                if dataset.displaces or not only_copies.isdisjoint(index.keys[clip] for clip in index.locations):
                    yield name  # it holds the only copy of a clip whose file is gone


def _delete_set(workspace: Workspace, name: str) -> None:
    _delete(*workspace.homes.glob(f"*/features/{name}"), workspace.features / name)


def _leftovers(workspace: Workspace) -> list[Waste]:
    folders = ("features", "datasets", "runs", "tunings", "recipes", "cache")
    partial_files = [PARTIAL_FILES, *(f"{folder}/**/{PARTIAL_FILES}" for folder in folders)]
    reasons = dict.fromkeys([*partial_files, "exports/.*.partial", "exports/.*.old"], "left by a killed process") | {
        "cache/mp3": "copies of audio for reports, which make them again",
        "cache/sounds": "copies of audio for `compose`, which makes them again",
        "cache/search": "encodings for `search`, which makes them again",
    }
    paths = {path: why for pattern, why in reasons.items() for path in sorted(workspace.root.glob(pattern))}
    return [Waste(f"{path}: {why}", size_of(path), partial(_delete, path)) for path, why in paths.items()]


def _delete(*paths: Path) -> None:
    for path in paths:
        if path.is_dir():
            (path / "index.h5").unlink(missing_ok=True)  # first, so that a kill leaves no index into missing shards
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
