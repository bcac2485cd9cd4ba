"""An artifacts folder with its datasets. A command opens one, and hands it down."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from .base.atomic import mirror
from .base.content_keys import key_of_bytes
from .base.errors import AacpipeError, DamagedArtifact
from .base.locks import sole_writer
from .base.records import read_record, write_record
from .base.settings import build, fingerprint
from .base.tasks import CAPTIONING, TASKS
from .corpora.columns import TableOptions
from .corpora.combined import names_for
from .dataset import RECORD, Combination, Dataset
from .store.artifacts import Artifacts
from .store.features import feature_set_names
from .store.text import LISTING_FILE, write_listing

_MIRRORED = ("index.h5", "missing.csv", "failed.csv", "tables.h5", "problems.csv")


class Workspace(Artifacts):
    @cached_property
    def datasets(self) -> list[Dataset]:
        """The one last used comes first."""
        datasets: list[Dataset] = []
        records = {folder.name: read_record(folder / RECORD) or {} for folder in self._dataset_folders()}
        single = {
            name: self._from_record(each, name, datasets) for name, each in records.items() if "parts" not in each
        }
        for name, record in records.items():
            ids = record.get("parts", {})
            parts = {part: single.get(own) or Dataset(self, datasets, own, None) for part, own in ids.items()}
            datasets.append(single.get(name) or self._combination(name, parts, datasets, record))
        if not datasets and (only := (known := self.last_used()).get("dataset")):
            datasets.append(self._from_record(only | {"features": known.get("features", "")}, "", datasets))
        return datasets

    def dataset(
        self, path: Path | None = None, options: TableOptions | None = None, prefer: Dataset | None = None
    ) -> Dataset:
        """What is left out is as it was last time, or as with `prefer`. `path` may be a dataset's folder here."""
        stored = next((each for each in self.datasets if not path or each.folder.resolve() == path.resolve()), None)
        if stored and not options:
            return stored
        if stored and stored.parts:
            return self.together([each.path or each.folder for each in stored.parts.values()], options)
        if not (path := stored.path if stored else path):
            return Dataset(self, [], "", None, is_in_root=True)
        path = _real(path)
        if known := [each for each in self.datasets if each.path == path and (not options or options == each.options)]:
            return prefer if prefer in known else known[0]
        options = options or TableOptions()
        new = Dataset(self, self.datasets, _free_id(path, options, self.datasets), path, options)
        for place, old in enumerate(self.datasets):
            is_gone = not all(Path(each).exists() for each in (old.path, old.options.audio_dir) if each)
            if is_gone and not old.parts and _is_the_same(old, new):
                new.id, new.last_features, new.is_in_root = old.id, old.last_features, old.is_in_root
                self.datasets[place] = new
                break
        return new

    def together(
        self, paths: Sequence[Path], options: TableOptions | None = None, prefer: Dataset | None = None
    ) -> Dataset:
        """The dataset at one path, or the combination of those at several, whatever their order."""
        if len(paths) < 2:
            return self.dataset(paths[0] if paths else None, options, prefer)
        parts: dict[str, Dataset] = {}
        for path in paths:
            own = next((each for each in (prefer.parts.values() if prefer else ()) if each.path == _real(path)), None)
            named = self.dataset(path, options, own)
            parts |= {each.id: each for each in named.parts.values() or [named]}
        if len(parts) == 1:
            raise AacpipeError(f"{paths[0]} is named twice. To draw it more often, give it a --weight.")
        for stored in self.datasets:
            if {each.id for each in stored.parts.values()} == parts.keys():
                stored.parts = {name: parts[each.id] for name, each in stored.parts.items()}  # one may have moved
                return stored
        ordered = sorted(parts.values(), key=lambda each: (each.name, each.id))
        by_name = dict(zip(names_for([each.path or each.folder for each in ordered]), ordered, strict=True))
        return self._combination(
            f"{_folder_name('+'.join(by_name))}-{fingerprint(sorted(parts))[:8]}", by_name, self.datasets, {}
        )

    def remember(self, dataset: Dataset, **entries: Any) -> None:
        """Store `dataset` as the one last used, and show its index and tables at their usual places."""
        with sole_writer(self.root):
            for each in self.datasets:
                if each.home == self.root:
                    self._mirror([self.root], to=each.folder)
                    self._store(each)
            used = [dataset, *dataset.parts.values()]
            for each in reversed(used):
                self._store(each)
            self.datasets[:] = dict.fromkeys([*used, *self.datasets])
            known = self.last_used()
            entries["datasets"] = list(dict.fromkeys([*(each.id for each in used), *known.get("datasets", [])]))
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
            path, task = _real(Path(record["path"])), TASKS[record.get("task", CAPTIONING.name)]
            options = build(TableOptions, record["options"], origin=str(self.root))
        except (KeyError, TypeError) as error:
            damaged = self.homes / folder_name / RECORD if folder_name else self.record_file
            raise DamagedArtifact(f"{damaged} is damaged. Delete it and run the command again.") from error
        name = folder_name or _free_id(path, options, [])
        stored = Dataset(self, peers, name, path, options, task, record.get("features", ""), not folder_name)
        # The folder that holds both it and the artifacts may have been moved or copied.
        beside = replace(stored, path=self.root.resolve().parent / record.get("beside", ""))
        return beside if record.get("beside") and beside.path != path and _is_the_same(stored, beside) else stored

    def _combination(
        self, folder_name: str, parts: dict[str, Dataset], peers: list[Dataset], record: dict[str, Any]
    ) -> Dataset:
        task, features = TASKS[record.get("task", CAPTIONING.name)], record.get("features", "")
        return Combination(
            self, peers, folder_name, self.homes / folder_name, TableOptions(), task, features, parts=parts
        )

    def _store(self, dataset: Dataset) -> None:
        assert dataset.path
        around = self.root.resolve().parent
        record: dict[str, Any] = {
            "path": str(dataset.path),
            "beside": dataset.path.relative_to(around).as_posix() if dataset.path.is_relative_to(around) else "",
            "options": json.loads(json.dumps({key: value for key, value in asdict(dataset.options).items() if value})),
        }
        if dataset.parts:
            record = {"parts": {name: each.id for name, each in dataset.parts.items()}}
        record |= {
            "task": dataset.task.name,
            "features": dataset.last_features,
            "listing": key_of_bytes(repr(dataset.digests).encode()),
        }
        earlier = read_record(dataset.folder / RECORD) or {}
        if record["listing"] != earlier.get("listing") or not (dataset.folder / LISTING_FILE).exists():
            write_listing(dataset.folder / LISTING_FILE, dataset.listing)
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
    name, taken = _folder_name(path.name), {each.id for each in others}
    ids = (f"{name}-{fingerprint([str(path), asdict(options), number])[:8]}" for number in count())
    return next(each for each in ids if each not in taken)


def _folder_name(name: str) -> str:
    return re.sub(r"\W+", "-", name, flags=re.ASCII).strip("-")[:40] or "data"


def _real(path: Path) -> Path:
    """A link may lead elsewhere tomorrow. But a linked table belongs to the folder that it is seen in."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _is_the_same(old: Dataset, new: Dataset) -> bool:
    """`new` lists all that was extracted of `old`, with the same files, or if they are gone with the same texts."""
    indexes = list(filter(None, (old.feature_set(name).sound_index for name in feature_set_names(old.home))))
    if not (new.in_reach and all(index.locations.keys() <= new.listing.keys() for index in indexes)):
        return False
    keys = {clip: each.keys[clip] for each in indexes if not each.settings.array_folder for clip in each.locations}
    agree = [new.source_keys[clip] == key for clip, key in keys.items() if clip in new.source_keys]
    return all(agree) if agree else new.digests == {clip: each.digest for clip, each in old.stored_listing().items()}
