"""Paths on the user's machine: reading those that a program gives, and keeping them out of files that are shared."""

import os
import re
from collections.abc import Iterable

# On any system, since artifacts travel. A combination puts a dataset's name before its clips' names.
_ABSOLUTE = re.compile(r"(?:(?P<part>[^/\\:]+/)|file:)?(?:[A-Za-z]:)?[/\\]+(?P<path>.*)", re.DOTALL)
_ABSOLUTE_IN_TEXT = re.compile(r"(?<![\w.~])([A-Za-z]:)?[/\\]\S")


def expanded(path: str | os.PathLike[str]) -> str:
    """Return a path with the home folder in place of a leading ~, as a shell would."""
    return os.path.expanduser(path)  # noqa: PTH111 (pathlib raises for a name like ~take.wav)


def shortened(names: Iterable[str]) -> dict[str, str]:
    """Map each absolute path to as few of its last parts as keep the names apart, and any other name to itself."""
    found = {name: _ABSOLUTE.fullmatch(name) for name in names}
    paths = {
        name: (path["part"] or "", re.split(r"[/\\]+", path["path"].rstrip("/\\")))
        for name, path in found.items()
        if path
    }
    short = {name: name for name in found}
    for depth in range(1, max((len(steps) for _, steps in paths.values()), default=0) + 1):
        short |= {name: part + "/".join(steps[-depth:]) for name, (part, steps) in paths.items()}
        if len(set(short.values())) == len(short):
            break
    return short


def before_any_path(message: str) -> str:
    """Return a message's sentences up to the first that holds an absolute path, whose own end can't be told."""
    path = _ABSOLUTE_IN_TEXT.search(message)
    return "".join(message[: path.start()].rpartition(". ")[:2]).strip() if path else message
