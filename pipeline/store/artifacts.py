"""Where each thing lives in an artifacts folder."""

import os
import shlex
from pathlib import Path
from typing import Any

from ..base.records import read_record

DEFAULT_FOLDER = Path("artifacts")
DATASET_FILE = "dataset.json"  # in a dataset's folder


class Artifacts:
    def __init__(self, root: Path = DEFAULT_FOLDER) -> None:
        self.root, self.record_file = root, root / "aacpipe.json"
        self.features, self.runs, self.exports = root / "features", root / "runs", root / "exports"
        self.homes, self.tunings, self.cache = root / "datasets", root / "tunings", root / "cache"
        self.locks = root / ".locks"  # a folder for each run, whose own may be renamed
        self.sounds = self.cache / "sounds"  # decoded for `compose`
        self.encoder_keys_cache = self.cache / "encoder.json"

    def last_used(self) -> dict[str, Any]:
        """`datasets` and `embeddings` from the latest on, the last `features`, and the hub's `commits` by branch."""
        return read_record(self.record_file) or {}

    def dataset_folders(self) -> list[Path]:
        """Return the folder of each dataset, from the one last used on. Formats 1 to 3 have none."""
        order = {name: place for place, name in enumerate(self.last_used().get("datasets", []))}
        folders = sorted(path.parent for path in self.homes.glob(f"*/{DATASET_FILE}"))
        return sorted(folders, key=lambda folder: order.get(folder.name, len(order)))

    def dataset_homes(self) -> list[Path]:
        """Return `dataset_folders`, or else the root if that holds the one dataset of formats 1 to 3."""
        return self.dataset_folders() or ([self.root] if "dataset" in self.last_used() else [])

    def hint_if_unused(self) -> str:
        """For messages about something missing, whose likeliest cause is another working directory."""
        if self.last_used():
            return ""
        return f" There is nothing in {self.root.absolute()} yet; --artifacts names another folder."

    def command(self, *words: str | os.PathLike[str]) -> str:
        """A command line for these artifacts, quoted for a message."""
        location = [] if self.root == DEFAULT_FOLDER else ["--artifacts", self.root]
        return f"`{shlex.join(map(str, ['aacpipe', *words, *location]))}`"


def size_of(path: Path) -> int:
    """In bytes, of a file or of all those in a folder."""
    return sum(each.stat().st_size for each in [path, *path.rglob("*")] if each.is_file())
