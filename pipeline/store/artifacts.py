"""Where each thing lives in an artifacts folder."""

import os
import shlex
from pathlib import Path
from typing import Any

from ..base.records import read_record

DEFAULT_FOLDER = Path("artifacts")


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
