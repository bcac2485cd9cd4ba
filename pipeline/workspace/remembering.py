"""Storing what a command has found out about a dataset, and the copies of its files that users' scripts read."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..base.atomic import mirror, sole_writer
from ..base.records import write_record
from ..base.settings import fingerprint
from ..corpora.corpus import ClipId
from ..store.artifacts import DATASET_FILE, HISTORY_FILE, LISTING_FILE, Artifacts, stage_files
from ..store.datasets import NO_INODE, DatasetRecord, inode_at, read_datasets, write_dataset
from ..store.features import feature_set_names
from ..store.listings import history_has, read_history, write_history, write_listing
from ..store.upgrade import move_files
from .dataset import Dataset
from .recognition import Match, is_displaced_by_arrays

log = logging.getLogger(__name__)


def remember(dataset: Dataset, features: str = "", *, in_passing: bool = False, **entries: Any) -> None:
    """Store a dataset, as the one last used unless `in_passing`. `features` names a set that was just extracted."""
    artifacts, used = dataset.artifacts, [dataset, *dataset.parts.values()]
    with sole_writer(artifacts.root):
        upgrade(artifacts)
        stored = {record.id: record for record in read_datasets(artifacts)}
        for member in reversed(used):
            last_features = _store(member, stored.get(member.id), features)
        _forget_earlier_places(dataset)
        known = artifacts.last_used()
        ids, earlier, earlier_features = (
            [member.id for member in used],
            known.get("datasets", []),
            known.get("features"),
        )
        entries["datasets"] = list(dict.fromkeys([*earlier, *ids] if in_passing else [*ids, *earlier]))
        entries["features"] = (in_passing and earlier_features) or last_features or earlier_features or ""
        if known | entries != known:
            write_record(artifacts.record_file, known | entries)
        refresh_copies(artifacts)


def remember_keys(dataset: Dataset, input_name: str, keys: Mapping[ClipId, str]) -> None:
    """Add the keys that clips were extracted under to the dataset's history."""
    if history_has(dataset.home, input_name, keys):
        return
    with sole_writer(dataset.artifacts.root):
        stored = read_history(dataset.home, dataset.record.features)
        if not keys.items() <= stored.keys_of(input_name).items():
            write_history(dataset.home, stored.with_keys({input_name: keys}))


def keep_earlier_arrays(dataset: Dataset, input_name: str, at_hand: Mapping[ClipId, str]) -> None:
    """Set aside what is stored of a dataset without files, if only its arrays show that another is in its place."""
    if history_has(dataset.home, input_name, at_hand):
        return
    artifacts = dataset.artifacts
    with sole_writer(artifacts.root):
        upgrade(artifacts)
        if stored := next((record for record in read_datasets(artifacts) if record.id == dataset.id), None):
            history = read_history(dataset.home, stored.features)
            is_same_folder = stored.inode == dataset.record.inode
            match = Match(dataset.listing, stored, history, is_here=True, is_same_folder=is_same_folder)
            if is_displaced_by_arrays(match, input_name, at_hand):
                _set_aside(artifacts, stored)


def upgrade(artifacts: Artifacts) -> None:
    """Prepare artifacts for a write, and store any history that is lacking. The caller holds their lock."""
    move_files(artifacts)
    for record in read_datasets(artifacts):
        folder = artifacts.homes / record.id
        if not (record.parts or (folder / HISTORY_FILE).exists()):
            write_history(folder, read_history(folder, record.features))


def refresh_copies(artifacts: Artifacts) -> None:
    """Show each index and the tables at their usual places, from the dataset last used that has them."""
    files = {home: stage_files(home) for home in reversed(artifacts.dataset_folders())}
    homes = {file.parent: home for home in files for file in files[home]}
    for file in set(stage_files(artifacts.root)).union(*files.values()):
        if file.parent in homes:
            mirror(homes[file.parent] / file, artifacts.root / file)
        else:
            (artifacts.root / file).unlink()


def _store(dataset: Dataset, stored: DatasetRecord | None, features: str) -> str:
    """Write whatever has changed, the record last. Return the feature set that was extracted last."""
    record, folder = dataset.record, dataset.artifacts.homes / dataset.id
    has_changed = not stored or (stored.listing, stored.inode) != (record.listing, record.inode)
    if stored and has_changed and dataset.displaces and feature_set_names(folder):
        _set_aside(dataset.artifacts, stored)
    if history := dataset.new_history:
        if not has_changed:
            earlier = read_history(folder, record.features)
            history = history.with_keys(earlier.keys)  # an `extract` may have added to it since
            has_changed = history != earlier
        if has_changed:
            write_history(folder, history)
    if has_changed or not (folder / LISTING_FILE).exists():
        write_listing(folder, dataset.listing)
    features = features or (stored or record).features
    write_dataset(dataset.artifacts, replace(record, features=features))
    return features


def _forget_earlier_places(dataset: Dataset) -> None:
    """Take a dataset's folder from the records of its earlier places, which don't know what has changed since."""
    inodes = {part.record.inode for part in dataset.parts.values() or [dataset] if part.is_available}
    for stored in read_datasets(dataset.artifacts):
        place = dataset.records.get(stored.id, stored).path  # it may have moved together with the artifacts
        if stored.inode in inodes and stored.inode != inode_at(place):
            write_dataset(dataset.artifacts, replace(stored, inode=NO_INODE))


def _set_aside(artifacts: Artifacts, record: DatasetRecord) -> None:
    """Keep a dataset whose place another has taken. It may turn up elsewhere, and its features may be the only ones."""
    folder = artifacts.homes / record.id
    keys = sorted(read_history(folder, record.features).listed_keys)
    kept = replace(record, id=f"{record.id}-{fingerprint(keys)[:8]}", path=None, copy_of=record.id)
    target = artifacts.homes / kept.id
    if not (target / DATASET_FILE).exists():
        for file in (*stage_files(folder), Path(LISTING_FILE), Path(HISTORY_FILE)):
            mirror(folder / file, target / file)
        write_dataset(artifacts, kept)
        message = "%s holds other clips than it did. The earlier ones' features are kept until you delete %s."
        log.warning(message, record.path, target)
