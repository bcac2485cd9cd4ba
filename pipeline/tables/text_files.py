"""Reading a user's file as text or as lines, whichever program saved it."""

import logging
import math
import re
from pathlib import Path

from ..base.errors import AacpipeError

log = logging.getLogger(__name__)

MAX_TABLE_BYTES = 2**30
MAX_CAPTION_CHARACTERS = 10_000
_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]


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


def decode(path: Path, content: bytes, *, keep_line_ends: bool = False) -> tuple[str, bool]:
    """Return the text, its lines ending in line feeds, and whether it had to be taken for Windows-1252."""
    from charset_normalizer import from_bytes

    readings = from_bytes(content, threshold=math.inf, cp_isolation=_WIDE if b"\0" in content else _NARROW)
    unicode = next((reading for reading in readings if reading.encoding != "cp1252"), None)
    text = str(unicode or readings.best() or "")
    if b"\0" in content and (not text or "\0" in text or (b"\n" in content and not re.search("[\r\n]", text))):
        line = len(content[: content.index(0) + 1].splitlines())
        raise AacpipeError(f"{path}, line {line} holds a NUL byte: the file is damaged, or is not text. Remove it.")
    if not unicode:
        _refuse_stray_bytes(path, content, is_cp1252=bool(readings))
    if not keep_line_ends:
        text = text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")
    return text, not unicode


def _refuse_stray_bytes(path: Path, content: bytes, *, is_cp1252: bool) -> None:
    """Refuse UTF-8 with a wrong byte, since every other accent would be garbled, and what is no text at all."""
    as_utf8 = content.decode(errors="surrogateescape")
    stray = list(re.finditer("[\udc80-\udcff]", as_utf8))
    is_mostly_utf8 = len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) >= 2 * len(stray)
    if stray and (is_mostly_utf8 or not is_cp1252):
        line, byte = as_utf8.count("\n", 0, stray[0].start()) + 1, ord(stray[0][0]) & 0xFF
        wrong_byte = f"the byte 0x{byte:X} is not UTF-8, as the rest is. Retype that character"
        no_text = "not text in UTF-8, UTF-16 or Windows-1252. Save the file as UTF-8"
        raise AacpipeError(f"{path}, line {line}: {wrong_byte if is_mostly_utf8 else no_text}.")


def read_lines(path: Path) -> list[str]:
    return lines_of(path, read_bytes(path))


def lines_of(path: Path, content: bytes) -> list[str]:
    """Return each line with single spaces. Only line feeds end one, as for `wc -l`, unless the file has none."""
    text, encoding_assumed = decode(path, content, keep_line_ends=True)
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
    log.warning("%s reads %r, taken as Windows-1252. If that is garbled, save the file as UTF-8.", where, text[:200])


def up_to_last_entry(lines: list[str]) -> int:
    """Count the lines, less the blank ones at the end."""
    return next((number for number in range(len(lines), 0, -1) if lines[number - 1]), 0)
