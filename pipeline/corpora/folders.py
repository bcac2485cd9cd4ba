"""Listing a dataset's folders, each only once: a system call for every row would dominate the reading time."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..base.content_keys import key_of_texts, stamp_of_files
from .names import is_audio_name

log = logging.getLogger(__name__)

ARTIFACTS_MARKER = "aacpipe.json"
_ARTIFACT_FOLDERS = ("features", "text", "runs")
_LITTER = (".", "~$", "__MACOSX", "$RECYCLE.BIN", "@eaDir")


@dataclass(eq=False)
class Folder:
    path: Path
    files: set[str] = field(default_factory=set)
    subfolders: list[str] = field(default_factory=list)

    def visible_files(self) -> list[str]:
        return [name for name in self.files if not name.startswith(_LITTER)]

    @cached_property
    def holds_audio(self) -> bool:
        return any(map(is_audio_name, self.visible_files()))


class Folders:
    """The file system as it was when first looked at."""

    def __init__(self) -> None:
        self._listed: dict[str, Folder] = {}

    def at(self, path: str) -> Folder:
        """Return a folder's listing, which is empty if there is no such folder."""
        if path not in self._listed:
            self._listed[path] = _list(Path(path))
        return self._listed[path]

    @property
    def paths(self) -> list[str]:
        return sorted(self._listed)

    def stamp(self, now_ns: int) -> str:
        """Return a key that stays the same while the listed folders and their files do, or "" if that is unsure."""
        parts = []
        for path in self.paths:
            folder = self._listed[path]
            names = sorted(folder.files)
            if not (stamp := stamp_of_files(path, (name for name in names if name != ARTIFACTS_MARKER), now_ns)):
                return ""
            parts += [path, *names, stamp, *sorted(folder.subfolders)]
        return key_of_texts(parts)

    def walk(self, root: Path, max_depth: int | None = None) -> Iterator[Folder]:
        """Yield `root` and the folders below, shallow ones first and each once, less litter and aacpipe's output."""
        visited = set()
        above = set(map(str, root.resolve().parents))
        real, linked = deque([root]), deque[Path]()  # links come last, so that a file keeps its real path
        while real or linked:
            path = (real or linked).popleft()
            target = os.path.realpath(path)
            # A link to a parent of the root would bring in everything beside it.
            if target in visited or (path != root and target in above):
                continue
            visited.add(target)
            folder = self.at(str(path))
            is_artifacts = ARTIFACTS_MARKER in folder.files
            if is_artifacts and path != root:
                continue
            yield folder
            if len(path.parts) - len(root.parts) == max_depth:
                continue
            for name in sorted(folder.subfolders):
                if not name.startswith(_LITTER) and not (is_artifacts and name in _ARTIFACT_FOLDERS):
                    (linked if (path / name).is_symlink() else real).append(path / name)

    def files(self, root: Path, is_wanted: Callable[[str], bool], max_depth: int | None = None) -> Iterator[Path]:
        """Yield the visible files with wanted names in the folders of `walk`, each folder's in order."""
        for folder in self.walk(root, max_depth):
            yield from (folder.path / name for name in sorted(filter(is_wanted, folder.visible_files())))


def absolute(path: Path | str) -> Path:
    """Return an absolute path without "..". Links stay, as a linked table belongs to the folder that it is seen in."""
    path = Path(path).absolute()
    if ".." not in path.parts:
        return path
    return path.resolve() if path.name == ".." else path.parent.resolve() / path.name


def _list(path: Path) -> Folder:
    folder = Folder(path)
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                try:
                    if entry.is_file():
                        folder.files.add(entry.name)
                    elif entry.is_dir():
                        folder.subfolders.append(entry.name)
                except OSError:  # a link that points at itself
                    continue
    except PermissionError:
        log.warning("Cannot look into %s: permission denied.", path)
    except (OSError, ValueError):  # a table may name any folder, even an impossible one
        pass
    return folder
