"""Reading a user's file as text, whichever program saved it."""

from contextlib import suppress
from pathlib import Path

from ..errors import AacpipeError

MAX_TABLE_BYTES = 2**30
# Left to choose freely, the detector takes Western text for Central European and garbles its accents.
_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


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


def decode(path: Path, content: bytes) -> str:
    """Return the text without a byte-order mark, and with every line ending in a line feed."""
    return _decode(path, content).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _decode(path: Path, content: bytes) -> str:
    if b"\0" not in content:  # UTF-16 can pass for UTF-8, but for its zero bytes
        with suppress(UnicodeDecodeError):
            return content.decode()

    from charset_normalizer import from_bytes

    match = from_bytes(content, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise AacpipeError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8' or .xlsx.")
    return str(match)
