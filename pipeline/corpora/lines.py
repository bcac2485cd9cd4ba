"""Files with an entry on each line, where a line's number is all that pairs it with anything."""

import logging
from pathlib import Path

from ..errors import AacpipeError
from .clips import MAX_CAPTION_CHARACTERS
from .text_files import decode_as_is, read_bytes

_log = logging.getLogger(__name__)


def read_lines(path: Path) -> list[str]:
    return lines_of(path, read_bytes(path))


def lines_of(path: Path, content: bytes) -> list[str]:
    """Each line with single spaces. Only line feeds end one, as for `wc -l`, unless the file has none."""
    text, encoding_assumed = decode_as_is(path, content)
    ending = "\n" if "\n" in text else "\r"
    lines = [" ".join(line.lstrip("\ufeff").split()) for line in text.removesuffix(ending).split(ending) if text]
    for number, line in enumerate(lines, start=1):
        if len(line) > MAX_CAPTION_CHARACTERS:
            raise AacpipeError(
                f"{path}, line {number} is longer than the limit of {MAX_CAPTION_CHARACTERS:,} characters. "
                "Give each sentence a line of its own."
            )
        if encoding_assumed and not line.isascii():
            message = "%s, line %d reads %r, taken as Windows-1252. If that is garbled, save the file as UTF-8."
            _log.warning(message, path, number, line[:200])
            encoding_assumed = False
    return lines


def up_to_last_entry(lines: list[str]) -> int:
    """How many lines there are without the blank ones at the end."""
    return next((number for number in range(len(lines), 0, -1) if lines[number - 1]), 0)
