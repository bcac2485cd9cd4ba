"""The `prune` command: free what nothing refers to. Runs are never touched, nor features that can't be made again."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...pipeline.base.atomic import PARTIAL_FILES
from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.locks import has_writer, sole_writer
from ...pipeline.base.records import read_record
from ...pipeline.base.wording import counted
from ...pipeline.features.settings import FeatureSettings
from ...pipeline.store.artifacts import size_of
from ...pipeline.store.compaction import compact, scattered_shards, wasted_space
from ...pipeline.store.features import FeatureSet, feature_set_names
from ...pipeline.workspace import Workspace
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
        for waste in leftovers + current:
            waste.free()
    return f"Freed {_megabytes(sum(waste.size for waste in wastes))}."


def _unused_features(workspace: Workspace) -> Iterator[Waste]:
    in_use = set(_sets_in_use(workspace))
    # What the datasets hold now counts too: an interrupted `extract` has stored it, but not yet indexed it.
    listed = {key for dataset in workspace.datasets for key in dataset.source_keys.values()}
    for folder in sorted(path for path in workspace.features.glob("*") if (path / "shards").is_dir()):
        homes = [*workspace.homes.glob("*"), workspace.root]
        indexed = [each for home in homes if (each := FeatureSet(workspace, folder.name, home)).index_file.exists()]
        wanted = listed | {key for each in indexed for key in _listed_keys(each)}
        if folder.name not in in_use:
            why = "used by no run, and not the last extracted" if indexed else "left by an extraction that was stopped"
            places = [*(each.index_file.parent for each in indexed), folder]
            yield Waste(f"{folder}: {why}", size_of(folder), partial(_delete, *places))
        elif indexed:
            (clips, size), small = wasted_space(indexed[0], wanted), scattered_shards(indexed[0])
            reasons = [f"{counted(clips, 'clip')} that no dataset has any longer"] if size else []
            reasons += [f"{counted(len(small), 'small shard')} to merge"] if small else []
            if reasons:
                yield Waste(f"{indexed[0].shards}: {', and '.join(reasons)}", size, partial(compact, indexed, wanted))


def _listed_keys(feature_set: FeatureSet) -> Iterator[str]:
    """With the earlier features of a listed clip whose file has since been emptied or damaged."""
    for clip, entry in feature_set.index.entries.items():
        yield from (entry.key, feature_set.index.former_keys.get(clip, ""))


def _sets_in_use(workspace: Workspace) -> Iterator[str]:
    yield from (config.features.name for run in all_runs(workspace) if (config := run.config))
    for path in workspace.tunings.glob("*/trials.json"):
        yield FeatureSettings(**(read_record(path) or {})["config"]["features"]).name
    yield from workspace.last_used().get("embeddings", [])[:1]
    for dataset in workspace.datasets:
        yield dataset.last_features
        for name in feature_set_names(dataset.home):
            if not (index := dataset.feature_set(name).sound_index):
                continue
            stored = {entry.key for entry in index.entries.values() if entry.location}
            if (stored & {*dataset.keys(index.settings).values()}) - {*dataset.input_keys(index.settings).values()}:
                yield name  # it holds the only copy of a clip whose file is gone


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
