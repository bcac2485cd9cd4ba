"""Keying files by their content, so that moving or renaming one changes nothing."""

import hashlib
import json
import marshal
import math
import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import xxhash

from .atomic import publish
from .errors import AacpipeError
from .progress import progress_bar

UNREADABLE = ""
_CLOCK_RESOLUTION_NS = 2_000_000_000  # FAT's; a file this fresh could change again under the same time stamp
_READERS = 4
_FILES_AT_ONCE = 256


def key_of_bytes(content: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def key_of_texts(texts: Iterable[str]) -> str:
    """Key a sequence of texts, among which may be file names that aren't UTF-8."""
    return key_of_bytes("\0".join(texts).encode(errors="surrogatepass"))


def key_of_file(path: Path) -> str:
    try:
        with path.open("rb", buffering=0) as file:
            return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
    except OSError:
        return UNREADABLE


def content_keys(
    paths: Sequence[Path], cache_file: Path | None, key_of: Callable[[Path], str] | None = None, *, reread: bool = False
) -> list[str]:
    """Key each file, reading only those whose stamp differs from the throw-away cache's, or with `reread` all."""
    cached = _read_cache(cache_file) if cache_file and not reread else {}
    now_ns = time.time_ns()
    stamps = [stamp_of_file(path, now_ns) for path in paths]
    keys = [cached.get(stamp, UNREADABLE) for stamp in stamps]
    unknown = [index for index, key in enumerate(keys) if not key]
    with ThreadPoolExecutor(_READERS) as pool, progress_bar("Hashing", len(unknown), unit="file") as bar:
        for first in range(0, len(unknown), _FILES_AT_ONCE):
            indices = unknown[first : first + _FILES_AT_ONCE]
            for index, key in zip(indices, pool.map(key_of or key_of_file, [paths[i] for i in indices]), strict=True):
                keys[index] = key
                bar.update()
    current = {stamp: key for stamp, key in zip(stamps, keys, strict=True) if stamp and key}
    if cache_file and current != cached:
        with suppress(AacpipeError):  # read-only artifacts are merely slower to check
            publish(cache_file, json.dumps(current).encode())
    return keys


def cached_key_function(cache_file: Path, key_of: Callable[[Path], str]) -> Callable[[Path], str]:
    """Return a function that keys one file at a time, and reads it only if `content_keys` has not seen it as it is."""
    cached = _read_cache(cache_file)
    return lambda path: cached.get(stamp_of_file(path, time.time_ns())) or key_of(path)


def stamp_of_file(path: str | Path, now_ns: float = math.inf) -> str:
    """Return a text that changes when the file does. It is empty for a file that is gone, or too fresh at `now_ns`."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path costs more than the call)
    except OSError:
        return ""
    changed_ns = status.st_ctime_ns if os.name == "posix" else max(status.st_ctime_ns, status.st_mtime_ns)
    if now_ns - changed_ns < _CLOCK_RESOLUTION_NS:
        return ""
    # The ctime shows edits that fake the mtime, and the inode a link that leads to another file now.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino} {path}"


def stamp_of_files(folder: str, names: Iterable[str], now_ns: int) -> str:
    """Return one stamp for some files of a folder, as `stamp_of_file` would, but without a text for each."""
    try:
        statuses = [os.stat(f"{folder}/{name}") for name in names]  # noqa: PTH116 (a Path costs more than the call)
    except OSError:
        return ""
    changed, modified = [status.st_ctime_ns for status in statuses], [status.st_mtime_ns for status in statuses]
    if now_ns - max(changed if os.name == "posix" else changed + modified, default=0) < _CLOCK_RESOLUTION_NS:
        return ""
    return key_of_bytes(marshal.dumps([changed, modified, [(one.st_size, one.st_ino) for one in statuses]], 2))


def _read_cache(cache_file: Path) -> dict[str, str]:
    try:
        return dict(json.loads(cache_file.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
