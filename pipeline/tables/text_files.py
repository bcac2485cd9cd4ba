"""Reading a user's file as text or as numbered lines, whichever program saved it."""

import logging
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path

from ..base.errors import AacpipeError

MAX_TABLE_BYTES = 2**30

MAX_CAPTION_CHARACTERS = 10_000

_log = logging.getLogger(__name__)


def read_bytes(path: Path) -> bytes:
    try:
        refuse_oversized(path, path.stat().st_size)
        with path.open("rb") as file:
            content = file.read() if path.is_file() else file.read(MAX_TABLE_BYTES + 1)  # a pipe tells no size
    except OSError as error:
        raise AacpipeError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error
    refuse_oversized(path, len(content))
    return content


def refuse_oversized(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise AacpipeError(
            f"{path} holds more than {MAX_TABLE_BYTES // 2**20} MiB, the limit for a table. "
            "Remove the columns or rows that are not needed."
        )


def decode(path: Path, content: bytes) -> tuple[str, bool]:
    """Return the text, its lines ending in line feeds, and whether it had to be taken for Windows-1252."""
    text, assumed = decode_as_is(path, content)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.lstrip("\ufeff"), assumed


def decode_as_is(path: Path, content: bytes) -> tuple[str, bool]:
    if b"\0" in content:  # as every separator and line end in UTF-16 has
        from charset_normalizer import from_bytes

        if match := from_bytes(content, cp_isolation=["utf_16", "utf_16_le", "utf_16_be", "utf_32"]).best():
            return str(match), False
        position = content.index(0)
    else:
        # No detector here: it takes Clotho's metadata for Central European, and short Western text for noise.
        try:
            return content.decode(), False
        except UnicodeDecodeError as error:
            position = error.start
        if not content.startswith(BOM_UTF8):
            with suppress(UnicodeDecodeError):
                return content.decode("cp1252"), True
    line = len(content[: position + 1].splitlines())
    raise AacpipeError(f"{path}, line {line}: not text in UTF-8, UTF-16 or Windows-1252. Save the file as UTF-8.")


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
            warn_of_garbling(f"{path}, line {number}", line)
            encoding_assumed = False
    return lines


def warn_of_garbling(where: str, text: str) -> None:
    _log.warning("%s reads %r, taken as Windows-1252. If that is garbled, save the file as UTF-8.", where, text[:200])


def up_to_last_entry(lines: list[str]) -> int:
    """How many lines there are without the blank ones at the end."""
    return next((number for number in range(len(lines), 0, -1) if lines[number - 1]), 0)
