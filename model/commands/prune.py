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
from ...pipeline.base.settings import build
from ...pipeline.base.wording import counted
from ...pipeline.store.artifacts import size_of
from ...pipeline.store.compaction import compact, indexes_into, scattered_shards, wasted_space
from ...pipeline.store.features import FeatureSet, feature_set_names
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.remembering import refresh_copies, upgrade
from ...pipeline.workspace.workspace import Workspace
from ..config.settings import Config
from ..runs.run import all_runs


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
    for folder in sorted(path for path in workspace.features.glob("*") if (path / "shards").is_dir()):
        feature_set = FeatureSet(workspace, folder.name)
        indexed = [each for each in indexes_into(feature_set) if each.home.name not in forgotten]
        wanted = listed | {key for each in indexed for key in each.index.keys.values()}
        if folder.name not in in_use:
            why = "used by no run, and not the last extracted" if indexed else "used by no run and by no dataset"
            yield Waste(f"{folder}: {why}", size_of(folder), partial(_delete_set, workspace, folder.name))
            continue
        (clips, size), small = wasted_space(feature_set, wanted), scattered_shards(feature_set)
        reasons = [f"{counted(clips, 'clip')} that no dataset has any longer"] if size else []
        reasons += [f"{counted(len(small), 'small shard')} to merge"] if small else []
        if reasons:
            yield Waste(f"{feature_set.shards}: {', and '.join(reasons)}", size, partial(compact, feature_set, wanted))


def _sets_in_use(workspace: Workspace, known_keys: Mapping[Dataset, set[str]]) -> Iterator[str]:
    yield from (config.features.name for run in all_runs(workspace) if (config := run.config))
    for path in workspace.tunings.glob("*/trials.json"):
        yield build(Config, (read_record(path) or {})["config"], origin=str(path)).features.name
    yield from workspace.last_used().get("embeddings", [])[:1]
    for folder in workspace.homes.glob("*"):
        if folder.name not in workspace.records():  # it has lost its record, so what it needs is not known
            yield from feature_set_names(folder)
    for dataset, keys in known_keys.items():
        yield dataset.record.features
        for name in feature_set_names(dataset.home):
            if index := dataset.feature_set(name).sound_index:
                only_copies = keys - {*dataset.inputs(index.settings).at_hand.values()}
                if dataset.displaces or not only_copies.isdisjoint(index.keys[clip] for clip in index.locations):
                    yield name  # it holds the only copy of a clip whose file is gone


def _delete_set(workspace: Workspace, name: str) -> None:
    _delete(*workspace.homes.glob(f"*/features/{name}"), workspace.features / name)


def _leftovers(workspace: Workspace) -> list[Waste]:
    folders = ("features", "datasets", "runs", "tunings", "recipes", "cache")
    patterns = [PARTIAL_FILES, "exports/.*.partial", "exports/.*.old", *(f"{x}/**/{PARTIAL_FILES}" for x in folders)]
    reasons = {path: "left by a killed process" for each in patterns for path in sorted(workspace.root.glob(each))}
    reasons |= dict.fromkeys(workspace.cache.glob("mp3"), "copies of audio for reports, which make them again")
    reasons |= dict.fromkeys(workspace.cache.glob("sounds"), "copies of audio for `compose`, which makes them again")
    reasons |= dict.fromkeys(workspace.cache.glob("search"), "encodings for `search`, which makes them again")
    return [Waste(f"{path}: {why}", size_of(path), partial(_delete, path)) for path, why in reasons.items()]


def _delete(*paths: Path) -> None:
    for path in paths:
        if path.is_dir():
            (path / "index.h5").unlink(missing_ok=True)  # first, so that a kill leaves no index into missing shards
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
