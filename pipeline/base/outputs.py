"""Files that a user names for a result. One that is as we wrote it is replaced, and no other is ever lost."""

import json
import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, filterfalse
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path, user_state_path

from .atomic import publish
from .content_keys import key_of_bytes, key_of_file
from .errors import AacpipeError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Output:
    path: Path
    kind: str  # such as captions or scores; a file of one kind is not replaced by another
    force: bool = False
    is_folder: bool = False  # for a file of each input

    @property
    def objection(self) -> str:
        """Why the result can't go here, if so. Ask before the work, which can take long."""
        path = self.path
        if path.exists() and path.is_dir() != self.is_folder:
            return f"{path} is a file. Name a folder." if self.is_folder else f"{path} is a folder. Name a file."
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not path.exists() and not (folder.is_dir() and os.access(folder, os.W_OK)):
            return f"Cannot write {path}: {folder} is not a folder that you can write to."
        if self._may_go:
            return ""
        if any(entry.startswith(self.kind) for entry in self._written):
            return f"{path} was changed after aacpipe wrote it. Pass --force to replace it."
        return f"{path} holds something else, or aacpipe has no record of it. Choose another name, or pass --force."

    @property
    def is_ours(self) -> bool:
        """Whether the file is there, and as aacpipe wrote it."""
        return self.path.is_file() and f"{self.kind}:{key_of_file(self.path)}" in self._written

    @property
    def notes(self) -> dict[str, Any]:
        """What was noted when the file was last written."""
        with suppress(OSError, ValueError):
            return dict(json.loads(self._ledger(user_state_path("aacpipe")).read_text().partition("\n")[2]))
        return {}

    def write(self, content: bytes, notes: Mapping[str, Any] | None = None) -> None:
        entries = [f"{self.kind}:{key_of_bytes(content)}"]
        if not self._may_go:
            keep_a_copy(self.path, unless=content)
        elif self.path.is_file() and not self.force:  # it is still ours if this process dies before replacing it
            entries.append(f"{self.kind}:{key_of_file(self.path)}")
        with suppress(AacpipeError):  # without a ledger, the next result keeps a copy of this one
            publish(
                self._ledger(user_state_path("aacpipe")), f"{' '.join(entries)}\n{json.dumps(notes or {})}".encode()
            )
        publish(self.path, content)

    @property
    def _may_go(self) -> bool:
        is_empty = not (self.path.is_file() and self.path.stat().st_size)
        return self.force or is_empty or self.is_ours

    def _ledger(self, folder: Path) -> Path:
        return folder / "outputs" / key_of_bytes(os.fsencode(self.path.resolve()))

    @property
    def _written(self) -> list[str]:
        """The kinds and keys of what aacpipe last wrote here."""
        for folder in (user_state_path("aacpipe"), user_cache_path("aacpipe")):  # 0.1.0 kept its ledger in the cache
            with suppress(OSError, ValueError):
                return self._ledger(folder).read_text().partition("\n")[0].split()
        return []


def keep_a_copy(path: Path, *, unless: bytes, because: str = "", named_after: Path | None = None) -> None:
    """Copy a file to NAME.old-N before it is replaced, unless it holds just those bytes."""
    if path.is_file() and (content := path.read_bytes()) != unless:
        copy = next(filterfalse(Path.exists, (Path(f"{named_after or path}.old-{number}") for number in count(1))))
        publish(copy, content)
        log.warning("%s, so the earlier file is kept as %s.", because or f"{path} may have been edited", copy)
