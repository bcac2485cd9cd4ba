"""The `prune` command: free the stored features that nothing refers to. Runs are never touched."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from ...pipeline.base.atomic import PARTIAL_FILES
from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.locks import has_writer, sole_writer
from ...pipeline.base.wording import counted
from ...pipeline.freshness import Freshness
from ...pipeline.store.artifacts import Artifacts
from ...pipeline.store.compaction import compact, wasted_space
from ...pipeline.store.features import FeatureSet
from ..runs.run import all_runs


@dataclass(frozen=True)
class Waste:
    what: str
    size: int  # bytes
    free: Callable[[], object]


def prune(artifacts: Artifacts, approve: Callable[[str], bool]) -> str:
    """Show `approve` what would go, free it if that agrees, and return what happened."""
    folders = [path for path in (*artifacts.features.glob("*"), *artifacts.runs.glob("*")) if path.is_dir()]
    if folder := next(filter(has_writer, folders), None):
        raise AacpipeError(f"Another process is writing to {folder}, and may need what would go. Let it finish.")
    leftovers = _leftovers(artifacts)  # before the locks, whose taking would sweep some of them away unannounced
    unused = list(_unused_features(artifacts))
    wastes = leftovers + unused
    if not wastes:
        return "Nothing to free."
    if not approve("\n".join(f"{_megabytes(waste.size):>12}  {waste.what}" for waste in wastes)):
        return "Nothing was deleted. Pass --yes to free this."
    with ExitStack() as locks:
        for folder in folders:
            locks.enter_context(sole_writer(folder, wait=False))
        # The user may have thought it over for a long time.
        if [waste.what for waste in _unused_features(artifacts)] != [waste.what for waste in unused]:
            raise AacpipeError("The artifacts changed in the meantime, so nothing was deleted. Run prune again.")
        for waste in wastes:
            waste.free()
    return f"Freed {_megabytes(sum(waste.size for waste in wastes))}."


def _unused_features(artifacts: Artifacts) -> Iterator[Waste]:
    in_use = {record.config.features.name for run in all_runs(artifacts) if (record := run.read())}
    last_used = artifacts.last_used()
    in_use.update([last_used.get("features", ""), *last_used.get("embeddings", [])[:1]])
    # What the dataset holds now counts too: an interrupted `extract` has stored it, but not yet indexed it.
    listed = set((Freshness(artifacts).live_audio or {}).values())
    for index_file in sorted(artifacts.features.glob("*/index.h5")):
        feature_set = FeatureSet(artifacts, index_file.parent.name)
        wanted = listed | {entry.key for entry in feature_set.read_index().values()}
        if feature_set.name not in in_use:
            size = sum(path.stat().st_size for path in feature_set.folder.rglob("*") if path.is_file())
            what = f"{feature_set.folder}: used by no run, and not the last extracted"
            yield Waste(what, size, partial(_delete, feature_set))
            continue
        clips, size = wasted_space(feature_set, wanted)
        if size:
            what = f"{feature_set.shards}: {counted(clips, 'clip')} that the dataset no longer has"
            yield Waste(what, size, partial(compact, feature_set, wanted))


def _leftovers(artifacts: Artifacts) -> list[Waste]:
    paths = [path for folder in (artifacts.features, artifacts.runs) for path in folder.rglob(PARTIAL_FILES)]
    return [
        Waste(f"{path}: left by a killed process", path.stat().st_size, partial(path.unlink, missing_ok=True))
        for path in sorted(paths)
    ]


def _delete(feature_set: FeatureSet) -> None:
    feature_set.index_file.unlink()  # first, so that a kill leaves no index into missing shards
    shutil.rmtree(feature_set.folder, ignore_errors=True)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
