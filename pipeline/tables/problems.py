"""Telling the user about many bad clips without flooding the terminal."""

import logging
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..base.errors import AacpipeError
from ..base.wording import SHOWN, first_few
from .formats import write_table
from .table import escaped

log = logging.getLogger(__name__)

_COLUMNS = ("split", "file_name", "detail")


class Problem(NamedTuple):
    split: str
    name: str
    detail: str = ""

    def __str__(self) -> str:
        clip = escaped(f"{self.split}/{self.name}" if self.split else self.name)
        return f"{clip}: {self.detail}" if self.detail else clip


def report_problems(heading: str, problems: Sequence[Problem], list_file: Path) -> None:
    """Warn of the first few problems, and list all in `list_file`, which is removed if there are none."""
    if not problems:
        list_file.unlink(missing_ok=True)
        return
    write_table(list_file, _COLUMNS, problems)
    log.warning("%s:\n%s", heading, first_few(problems, list_file))


def report_once(heading: str, problems: Sequence[Problem]) -> None:
    """Warn of the first few problems, and list all in a temporary file, for a command with no folder of its own."""
    rest_in = scratch_list(_COLUMNS, problems) if len(problems) > SHOWN else None
    log.warning("%s:\n%s", heading, first_few(problems, rest_in))


def scratch_list(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Path | None:
    """Put a long list among the temporary files, if there is room."""
    try:
        path = Path(tempfile.mkdtemp(prefix="aacpipe-"), "problems.csv")
        write_table(path, header, rows)
    except (OSError, AacpipeError):
        return None
    return path
