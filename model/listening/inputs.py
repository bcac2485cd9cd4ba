"""The files that a user names for a model, and what results call them."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ...pipeline.base.errors import AacpipeError
from ...pipeline.features.kinds import Features

STANDARD_INPUT = Path("-")


def name_files(inputs: Sequence[Path], features: Features) -> dict[Path, str]:
    """Name each file, and those in a folder by their paths there. If two would share a name, all go by path."""
    names = {}
    for path in inputs:
        if path == STANDARD_INPUT or not path.is_dir():
            names[path] = path.name
        elif files := features.find_files(path):
            names |= {file: file.relative_to(path).as_posix() for file in files}
        else:
            raise AacpipeError(f"{path} holds no {features.file_noun} files.")
    return names if len(set(names.values())) == len(names) else {path: path.as_posix() for path in names}


@contextmanager
def with_pipes_copied(names: Mapping[Path, str]) -> Iterator[dict[Path, str]]:
    """Yield the names with a temporary file in place of standard input and of each pipe."""
    with ExitStack() as copies:

        def lasting(path: Path) -> Path:
            if path != STANDARD_INPUT and not path.is_fifo():
                return path
            from ...pipeline.audio.recordings import replayable

            if path == STANDARD_INPUT and sys.stdin.isatty():
                raise AacpipeError("- reads a recording from a pipe, but standard input is the terminal.")
            copy = copies.enter_context(replayable(sys.stdin.buffer if path == STANDARD_INPUT else path))
            assert isinstance(copy, Path)
            return copy

        yield {lasting(path): name for path, name in names.items()}
