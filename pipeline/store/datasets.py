"""What an artifacts folder records of each dataset: where it was, and how it is read."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..base.errors import DamagedArtifact
from ..base.paths import inode_of, is_reachable
from ..base.records import read_record, write_record
from ..base.settings import build
from ..base.tasks import CAPTIONING, TASKS, Task
from ..corpora.columns import TableOptions
from .artifacts import DATASET_FILE, Artifacts, real_place
from .upgrade import root_datasets

NO_INODE = -1


@dataclass(frozen=True)
class DatasetRecord:
    id: str  # the name of its folder in the artifacts
    path: Path | None = None  # a combination has none, nor has a dataset whose place another has taken
    options: TableOptions = field(default_factory=TableOptions)
    task: Task = CAPTIONING
    features: str = ""  # the set that was extracted last
    parts: Mapping[str, str] = field(default_factory=dict)  # the ids of a combination's datasets, by name
    listing: str = ""  # the fingerprint of what its files held
    inode: int = 0  # of its folder, which renaming keeps; 0 if it is unknown, NO_INODE if that is another's now
    copy_of: str = ""  # the id that it had until another dataset took its place
    beside: str = ""  # its path from the folder that holds the artifacts, if it lies in that

    @property
    def name(self) -> str:
        return "+".join(self.parts) or (self.path.name if self.path else self.id)


def read_datasets(artifacts: Artifacts) -> list[DatasetRecord]:
    """Return the records of all datasets, from the one last used on."""
    stored = {folder.name: read_record(folder / DATASET_FILE) for folder in artifacts.dataset_folders()}
    return [
        _parsed(record, artifacts.homes / dataset_id / DATASET_FILE)
        for dataset_id, record in (stored or root_datasets(artifacts)).items()
        if record is not None
    ]


def write_dataset(artifacts: Artifacts, record: DatasetRecord) -> None:
    """Store a record, unless the same is stored already."""
    path, around = record.path, artifacts.root.resolve().parent
    options = {key: value for key, value in asdict(record.options).items() if value}
    content: dict[str, Any] = {
        "path": path and str(path),
        "beside": path.relative_to(around).as_posix() if path and path.is_relative_to(around) else "",
        "options": json.loads(json.dumps(options)),
        "inode": record.inode,
        "copy_of": record.copy_of,
    }
    if record.parts:
        content = {"parts": dict(record.parts)}
    content |= {"task": record.task.name, "features": record.features, "listing": record.listing}
    if content != read_record(file := artifacts.homes / record.id / DATASET_FILE):
        write_record(file, content)


def folder_of(path: Path) -> Path:
    """Return a dataset's folder. Editors replace a table's file, so a table is known by the folder that it is in."""
    return path if path.is_dir() else path.parent


def inode_at(path: Path | None) -> int:
    return inode_of(folder_of(path)) if path and is_reachable(path) else NO_INODE


def _parsed(stored: dict[str, Any], file: Path) -> DatasetRecord:
    try:
        path = real_place(Path(stored["path"])) if stored.get("path") else None
        options = build(TableOptions, {} if "parts" in stored else stored["options"], origin=str(file))
        parsed: dict[str, Any] = {"path": path, "options": options, "task": TASKS[stored["task"]]}
        return DatasetRecord(file.parent.name, **stored | parsed)
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedArtifact(f"{file} is damaged. Delete it and run the command again.") from error
