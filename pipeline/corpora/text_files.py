"""Reading a user's file as text, whichever program saved it."""

from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path

from ..errors import AacpipeError

MAX_TABLE_BYTES = 2**30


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
