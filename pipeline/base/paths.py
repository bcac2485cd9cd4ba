"""Paths on the user's machine: expanding them, identifying folders, and keeping paths out of shared files."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

# These match any system's paths, since artifacts travel. A combination puts a dataset's name before each clip's.
_ABSOLUTE = re.compile(r"(?:(?P<dataset>[^/\\:]+/)|file:)?(?:[A-Za-z]:)?[/\\]+(?P<path>.*)", re.DOTALL)
_ABSOLUTE_IN_TEXT = re.compile(r"(?<![\w.~])([A-Za-z]:)?[/\\]\S")
_FS_IOC_GETVERSION = 0x80087601


def expanded(path: str | os.PathLike[str]) -> str:
    """Return a path with the home folder in place of a leading ~, as a shell would."""
    return os.path.expanduser(path)  # noqa: PTH111 (pathlib raises for a name like ~take.wav)


def shortened(names: Iterable[str]) -> dict[str, str]:
    """Map each absolute path to as few of its last parts as keep the names apart, and any other name to itself."""
    short = {name: name for name in names}
    paths = {}
    for name in short:
        if match := _ABSOLUTE.fullmatch(name):
            paths[name] = match["dataset"] or "", re.split(r"[/\\]+", match["path"].rstrip("/\\"))
    deepest = max((len(steps) for _, steps in paths.values()), default=0)
    for depth in range(1, deepest + 1):
        short |= {name: dataset + "/".join(steps[-depth:]) for name, (dataset, steps) in paths.items()}
        if len(set(short.values())) == len(short):
            break
    return short


def before_any_path(message: str) -> str:
    """Return a message's sentences up to the first that holds an absolute path, whose own end can't be told."""
    path = _ABSOLUTE_IN_TEXT.search(message)
    return "".join(message[: path.start()].rpartition(". ")[:2]).strip() if path else message


def is_reachable(path: Path) -> bool:
    """Whether a path exists for this user. `Path.exists` raises if a folder on the way is closed."""
    return os.access(path, os.F_OK)


def inode_of(folder: Path) -> int:
    """Return a number that a folder keeps when it is renamed, and that a new folder doesn't inherit."""
    generation = bytes(8)
    if sys.platform == "linux":  # ext4 and XFS give a deleted folder's inode to the next, with another generation
        import fcntl

        with suppress(OSError), ExitStack() as stack:
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            generation = fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, generation)
    return folder.stat().st_ino + (int.from_bytes(generation, "little") << 64)


def exists(argument: str) -> bool:
    """Whether an argument that may also be a sentence names a file or a folder."""
    return os.path.exists(argument)  # noqa: PTH110 (pathlib raises at a sentence that is too long for a name)
