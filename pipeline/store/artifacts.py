"""The artifacts folder: where each thing lives, and what it was last used with."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..base.locks import sole_writer
from ..base.records import read_record, write_record
from ..base.tasks import CAPTIONING, TASKS, Task

DEFAULT_FOLDER = Path("artifacts")


@dataclass(frozen=True)
class Artifacts:
    root: Path = DEFAULT_FOLDER

    @property
    def features(self) -> Path:
        return self.root / "features"

    @property
    def text_tables(self) -> Path:
        return self.root / "text" / "tables.h5"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def exports(self) -> Path:
        return self.root / "exports"

    @property
    def tunings(self) -> Path:
        return self.root / "tunings"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def audio_keys_cache(self) -> Path:
        return self.cache / "audio.json"

    @property
    def encoder_keys_cache(self) -> Path:
        return self.cache / "encoder.json"

    def last_used(self) -> dict[str, Any]:
        """The last `dataset` and `features`, all `embeddings` from the latest on, and the hub's `commits` by branch."""
        return read_record(self.root / "aacpipe.json") or {}

    @property
    def dataset_name(self) -> str:
        return Path(self.last_used().get("dataset", {}).get("path", "")).name

    @property
    def task(self) -> Task:
        """That of the last dataset."""
        return TASKS[self.last_used().get("dataset", {}).get("task", CAPTIONING.name)]

    def remember(self, **entries: Any) -> None:
        with sole_writer(self.root):
            known = self.last_used()
            if known | entries != known:
                write_record(self.root / "aacpipe.json", known | entries)

    def hint_if_unused(self) -> str:
        """For messages about something missing, whose likeliest cause is another working directory."""
        return (
            ""
            if self.last_used()
            else f" There is nothing in {self.root.absolute()} yet; --artifacts names another folder."
        )

    def command(self, *words: str | os.PathLike[str]) -> str:
        """A command line for these artifacts, quoted for a message."""
        location = [] if self.root == DEFAULT_FOLDER else ["--artifacts", self.root]
        return f"`{shlex.join(map(str, ['aacpipe', *words, *location]))}`"
