"""Where each thing lives in an artifacts folder."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from ..base.paths import is_reachable
from ..base.records import read_record
from ..base.settings import fingerprint
from ..corpora.columns import TableOptions

DEFAULT_FOLDER = Path("artifacts")
# In a dataset's folder.
DATASET_FILE, LISTING_FILE, HISTORY_FILE, TABLES_FILE = "dataset.json", "listing.h5", "history.h5", "text/tables.h5"
_STAGE_FILES = ("features/*/index.h5", "features/*/*.csv", TABLES_FILE, "text/problems.csv")


class Artifacts:
    def __init__(self, root: Path = DEFAULT_FOLDER) -> None:
        self.root, self.record_file = root, root / "aacpipe.json"
        self.features, self.runs, self.exports = root / "features", root / "runs", root / "exports"
        self.homes, self.tunings, self.cache = root / "datasets", root / "tunings", root / "cache"
        self.locks = root / ".locks"  # a folder for each run, since the run's own folder may be renamed
        self.sounds = self.cache / "sounds"  # decoded for `compose`
        self.encoder_keys_cache = self.cache / "encoder.json"

    def last_used(self) -> dict[str, Any]:
        """Return the `datasets` and `embeddings` from the latest on, the last `features`, and the hub's `commits`."""
        return read_record(self.record_file) or {}

    def dataset_folders(self) -> list[Path]:
        """Return the folder of each dataset, from the one last used on."""
        order = {name: place for place, name in enumerate(self.last_used().get("datasets", []))}
        folders = sorted(path.parent for path in self.homes.glob(f"*/{DATASET_FILE}"))
        return sorted(folders, key=lambda folder: order.get(folder.name, len(order)))

    def hint_if_unused(self) -> str:
        """Return a hint for messages about something missing, whose likeliest cause is another working directory."""
        if self.last_used():
            return ""
        return f" There is nothing in {self.root.absolute()} yet; --artifacts names another folder."

    def command(self, *words: str | os.PathLike[str]) -> str:
        """Return a command line for these artifacts, quoted for a message."""
        location = [] if self.root == DEFAULT_FOLDER else ["--artifacts", self.root]
        return f"`{shlex.join(map(str, ['aacpipe', *words, *location]))}`"


def stage_files(home: Path) -> list[Path]:
    """Return the indexes and tables in a folder, with their lists of problems, as paths from there."""
    return [path.relative_to(home) for pattern in _STAGE_FILES for path in home.glob(pattern)]


def size_of(path: Path) -> int:
    """Return the bytes of a file, or of all those in a folder."""
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def real_place(path: Path) -> Path:
    """Resolve links, which may lead elsewhere tomorrow. A linked table belongs to the folder that it is seen in."""
    return path.resolve() if is_reachable(path) and path.is_dir() else path.parent.resolve() / path.name


def ids_for(path: Path, options: TableOptions) -> Iterator[str]:
    """Yield the ids that a new dataset may get, in order of preference."""
    named = {key: value for key, value in asdict(options).items() if value or key != "is_partly_marked"}
    for number in count():
        yield f"{safe_name(path.name)}-{fingerprint([str(path), named, number])[:8]}"


def safe_name(name: str) -> str:
    return re.sub(r"\W+", "-", name, flags=re.ASCII).strip("-")[:40] or "data"
