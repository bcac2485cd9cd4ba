"""Writing safely: a folder has one writer at a time, and a reader sees a file whole, whenever that writer dies."""

import logging
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import AacpipeError

log = logging.getLogger(__name__)

LOCK_NAME = ".lock"
PARTIAL_FILES = f".{'[0-9a-f]' * 16}.partial"  # a glob pattern
_COMPARED_BYTES = 1 << 16


def publish(path: Path, content: bytes | memoryview, *, partial_name: str = "") -> None:
    """Write `content` under a temporary name, sync it, and rename it to `path`."""
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)  # a pipe or a device must not be replaced
        else:
            _replace(path.resolve(), content, partial_name)
    except OSError as error:
        raise AacpipeError(
            f"Cannot write {path}: {error.strerror}. Finished work is kept; mend this and run the same command again."
        ) from error


def _replace(path: Path, content: bytes | memoryview, partial_name: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(partial_name) if partial_name else partial_file(path.parent)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":  # the rename itself must survive a power cut
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def partial_file(folder: Path) -> Path:
    return folder / f".{secrets.token_hex(8)}.partial"


def remove_partial_files(folder: Path) -> None:
    """Remove what killed writers left in a folder. The caller holds the folder's lock."""
    for path in folder.glob(PARTIAL_FILES):
        path.unlink(missing_ok=True)


def mirror(source: Path, path: Path) -> None:
    """Make `path` a copy of `source` unless it is one, or remove it if there is no source. The caller holds a lock."""
    if not source.exists():
        path.unlink(missing_ok=True)
    elif not path.exists() or _signature(path) != _signature(source):
        # The folder may have another writer, which removes partial files of the usual names.
        publish(path, source.read_bytes(), partial_name=".copy.partial")
        with suppress(OSError):  # a drive that refuses this gets a new copy each time
            os.utime(path, ns=(time.time_ns(), source.stat().st_mtime_ns))


def _signature(path: Path) -> tuple[int, int, bytes]:
    """Return a file's size, time and first bytes. Small files can share the first two where the clock is coarse."""
    with path.open("rb") as file:
        return path.stat().st_size, path.stat().st_mtime_ns, file.read(_COMPARED_BYTES)


@contextmanager
def sole_writer(folder: Path, *, wait: bool = True, lock_in: Path | None = None) -> Iterator[None]:
    """Create `folder` and keep other writers out of it. If it may be renamed, keep its lock in the folder `lock_in`."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock((lock_in or folder) / LOCK_NAME)  # which creates its own folder
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise AacpipeError(f"Another process is writing to {folder}. Let it finish, or stop it.") from None
        log.info("Waiting for another process that is writing to %s", folder)
        held = lock.acquire()
    with held:
        remove_partial_files(folder)
        yield


def has_writer(folder: Path) -> bool:
    from filelock import FileLock, Timeout

    if not (folder / LOCK_NAME).exists():
        return False
    try:
        with FileLock(folder / LOCK_NAME, blocking=False):
            return False
    except OSError as error:  # nobody writes to a read-only folder
        return isinstance(error, Timeout)
