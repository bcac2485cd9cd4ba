"""Telling the user about many bad clips without flooding the terminal."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .corpora.tables import write_table

log = logging.getLogger(__name__)

SHOWN = 10


class Problem(NamedTuple):
    split: str
    name: str
    detail: str = ""

    def __str__(self) -> str:
        clip = f"{self.split}/{self.name}" if self.split else self.name
        return f"{clip}: {self.detail}" if self.detail else clip


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(problems: Sequence[object], rest_in: object = None) -> str:
    """An indented line for each of the first problems, and one that says where the others are."""
    lines = [f"  {problem}" for problem in problems[:SHOWN]]
    if len(problems) > SHOWN:
        lines.append(f"  ... and {len(problems) - SHOWN:,} more" + (f", listed in {rest_in}" if rest_in else ""))
    return "\n".join(lines)


def report_problems(heading: str, problems: Sequence[Problem], list_file: Path) -> None:
    """Warn of the first few, and keep `list_file` true to all of them."""
    if not problems:
        list_file.unlink(missing_ok=True)
        return
    write_table(list_file, ["split", "file_name", "detail"], problems, for_people=True)
    log.warning("%s:\n%s", heading, first_few(problems, list_file))


def report_once(heading: str, problems: Sequence[Problem]) -> None:
    """The same for a command that has no folder of its own: a long list goes to a temporary file."""
    if len(problems) > SHOWN:
        report_problems(heading, problems, Path(tempfile.mkdtemp(prefix="aacpipe-")) / "problems.csv")
    else:
        log.warning("%s:\n%s", heading, first_few(problems))
