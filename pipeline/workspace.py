"""An artifacts folder with its datasets. A command opens one, and hands it down."""

import json
import re
from dataclasses import asdict
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from .base.atomic import mirror
from .base.content_keys import key_of_bytes
from .base.errors import DamagedArtifact
from .base.locks import sole_writer
from .base.records import read_record, write_record
from .base.settings import build, fingerprint
from .base.tasks import CAPTIONING, TASKS
from .corpora.columns import TableOptions
from .corpora.folders import absolute
from .dataset import LISTING, RECORD, Dataset
from .store.artifacts import Artifacts
from .store.features import feature_set_names
from .store.text import write_listing

_MIRRORED = ("index.h5", "missing.csv", "failed.csv", "tables.h5", "problems.csv")


class Workspace(Artifacts):
    @cached_property
    def datasets(self) -> list[Dataset]:
        """The one last used comes first."""
        datasets: list[Dataset] = []
        for folder in self._dataset_folders():
            datasets.append(self._from_record(read_record(folder / RECORD) or {}, folder.name, datasets))
        if not datasets and (only := (known := self.last_used()).get("dataset")):
            datasets.append(self._from_record(only | {"features": known.get("features", "")}, "", datasets))
        return datasets

    def dataset(self, path: Path | None = None, options: TableOptions | None = None) -> Dataset:
        """What is left out is as it was last time. `path` may also be a dataset's folder in the workspace."""
        stored = next((each for each in self.datasets if not path or each.folder.resolve() == path.resolve()), None)
        if stored and not options:
            return stored
        if not (path := stored.path if stored else path):
            return Dataset(self, [], "", None, is_in_root=True)
        if known := [each for each in self.datasets if each.is_at(path) and (not options or options == each.options)]:
            return known[0]
        path, options = absolute(path), options or TableOptions()
        new = Dataset(self, self.datasets, _free_id(path, options, self.datasets), path, options)
        if old := next((each for each in self.datasets if _has_moved(each, to=new)), None):
            new.id, new.last_features, new.is_in_root = old.id, old.last_features, old.is_in_root
            self.datasets[self.datasets.index(old)] = new
        return new

    def remember(self, dataset: Dataset, **entries: Any) -> None:
        """Store `dataset` as the one last used, and show its index and tables at their usual places."""
        with sole_writer(self.root):
            for each in self.datasets:
                if each.home == self.root:
                    self._mirror([self.root], to=each.folder)
                    self._store(each)
            self._store(dataset)
            self.datasets[:] = dict.fromkeys([dataset, *self.datasets])
            known = self.last_used()
            entries["datasets"] = list(dict.fromkeys([dataset.id, *known.get("datasets", [])]))
            entries["features"] = dataset.last_features or known.get("features", "")
            if known | entries != known:
                write_record(self.record_file, {key: known[key] for key in known if key != "dataset"} | entries)
            self._mirror(self._dataset_folders(), to=self.root)

    def _dataset_folders(self) -> list[Path]:
        order = {name: place for place, name in enumerate(self.last_used().get("datasets", []))}
        folders = sorted(path.parent for path in self.homes.glob(f"*/{RECORD}"))
        return sorted(folders, key=lambda folder: order.get(folder.name, len(order)))

    def _from_record(self, record: dict[str, Any], folder_name: str, peers: list[Dataset]) -> Dataset:
        try:
            path, task = Path(record["path"]), TASKS[record.get("task", CAPTIONING.name)]
            options = build(TableOptions, record["options"], origin=str(self.root))
        except (KeyError, TypeError) as error:
            damaged = self.homes / folder_name / RECORD if folder_name else self.record_file
            raise DamagedArtifact(f"{damaged} is damaged. Delete it and run the command again.") from error
        if record.get("beside") and (beside := self.root.absolute().parent / record["beside"]).exists():
            path = absolute(beside)  # the folder that holds both may have been moved or copied
        name = folder_name or _free_id(path, options, [])
        return Dataset(self, peers, name, path, options, task, record.get("features", ""), is_in_root=not folder_name)

    def _store(self, dataset: Dataset) -> None:
        assert dataset.path
        around = self.root.absolute().parent
        record = {
            "path": str(dataset.path),
            "beside": dataset.path.relative_to(around).as_posix() if dataset.path.is_relative_to(around) else "",
            "options": json.loads(json.dumps({key: value for key, value in asdict(dataset.options).items() if value})),
            "task": dataset.task.name,
            "features": dataset.last_features,
            "listing": key_of_bytes(repr(dataset.digests).encode()),
        }
        earlier = read_record(dataset.folder / RECORD) or {}
        if record["listing"] != earlier.get("listing") or not (dataset.folder / LISTING).exists():
            write_listing(dataset.folder / LISTING, dataset.listing)
        if record != earlier:
            write_record(dataset.folder / RECORD, record)

    def _mirror(self, homes: list[Path], *, to: Path) -> None:
        """Each index and the tables come from the first home that has them."""
        first: dict[Path, Path] = {}
        for home in reversed(homes):
            stored = [*home.glob("features/*/index.h5"), *home.glob("text/tables.h5")]
            first |= {path.parent.relative_to(home): path.parent for path in stored}
        for place, folder in first.items():
            for name in _MIRRORED:
                mirror(folder / name, to / place / name, self.root)


def _free_id(path: Path, options: TableOptions, others: list[Dataset]) -> str:
    name, taken = re.sub(r"\W+", "-", path.name, flags=re.ASCII).strip("-")[:40] or "data", {each.id for each in others}
    ids = (f"{name}-{fingerprint([str(path), asdict(options), number])[:8]}" for number in count())
    return next(each for each in ids if each not in taken)


def _has_moved(old: Dataset, *, to: Dataset) -> bool:
    """Its place is empty, and the new one has the same clips, texts and files."""
    if all(Path(place).exists() for place in (old.path, old.options.audio_dir) if place) or old.digests != to.digests:
        return False
    entries = (pair for name in feature_set_names(old.home) for pair in old.feature_set(name).entries.items())
    return all(to.source_keys.get(clip, entry.key) == entry.key for clip, entry in entries if entry.key)
