"""Files are known by their content, so moving or renaming one changes nothing."""

import json
import marshal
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
    digest = xxhash.xxh3_128()
    try:
        with path.open("rb", buffering=0) as file:
            while block := file.read(1 << 18):
                digest.update(block)
    except OSError:
        return UNREADABLE
    return digest.hexdigest()


def content_keys(
    paths: Sequence[Path], cache_file: Path | None, key_of: Callable[[Path], str] | None = None, *, reread: bool = False
) -> list[str]:
    """Key each file, reading only those whose stamp differs from the throw-away cache's, or with `reread` all."""
    cached = _read_cache(cache_file) if cache_file and not reread else {}
    settled_before = time.time_ns() - _CLOCK_RESOLUTION_NS
    stamps = [_stamp(path, settled_before) for path in paths]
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
    return lambda path: cached.get(_stamp(path, time.time_ns() - _CLOCK_RESOLUTION_NS)) or key_of(path)


def stamp_of_files(folder: str, names: Iterable[str], now_ns: int) -> str:
    """What stays the same while all of them do; empty if that can't be told."""
    try:
        found = [os.stat(f"{folder}/{name}") for name in names]  # noqa: PTH116 (a Path costs more than the call)
    except OSError:
        return ""
    times = [each.st_ctime_ns for each in found], [each.st_mtime_ns for each in found]
    if max(times[0] if os.name == "posix" else times[0] + times[1], default=0) > now_ns - _CLOCK_RESOLUTION_NS:
        return ""
    return key_of_bytes(marshal.dumps([times, [(each.st_size, each.st_ino) for each in found]], 2))


def _stamp(path: Path, settled_before: int) -> str:
    """What stays the same while a file does; empty if that can't be told.

    The ctime shows edits that fake the mtime, and the inode a link that leads to another file now.
    """
    try:
        status = path.stat()
    except OSError:
        return ""
    if (status.st_ctime_ns if os.name == "posix" else max(status.st_ctime_ns, status.st_mtime_ns)) > settled_before:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino} {os.fspath(path)}"


def _read_cache(cache_file: Path) -> dict[str, str]:
    try:
        return dict(json.loads(cache_file.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
