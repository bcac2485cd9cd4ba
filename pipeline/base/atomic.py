"""Publishing files whole: a reader sees the old file or the new one, whenever the writer dies."""

import logging
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import AacpipeError

PARTIAL_FILES = f".{'[0-9a-f]' * 16}.partial"  # a glob pattern


def publish(path: Path, content: bytes | memoryview) -> None:
    """Write `content` under a temporary name, sync it, and rename it to `path`."""
    try:
        if path.exists() and not stat.S_ISREG(path.stat().st_mode):
            path.write_bytes(content)  # a pipe or a device must not be replaced
        else:
            _replace(path.resolve(), content)
    except OSError as error:
        raise AacpipeError(
            f"Cannot write {path}: {error.strerror}. Finished work is kept; mend this and run the same command again."
        ) from error


def remove_partial_files(folder: Path) -> None:
    """Remove what killed writers left in a folder. The caller holds the folder's lock."""
    for path in folder.glob(PARTIAL_FILES):
        path.unlink(missing_ok=True)


def mirror(source: Path, path: Path, locked_folder: Path) -> None:
    """Make `path` a hard link to `source`, or a copy where there are no links. Without a source it goes."""
    if not source.exists():
        path.unlink(missing_ok=True)
    elif not (path.exists() and path.samefile(source)):
        partial = partial_file(locked_folder)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.hardlink_to(source)
            partial.replace(path)
        except OSError:
            partial.unlink(missing_ok=True)
            publish(path, source.read_bytes())


def _replace(path: Path, content: bytes | memoryview) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_file(path.parent)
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


log = logging.getLogger(__name__)

LOCK_NAME = ".lock"


@contextmanager
def sole_writer(folder: Path, *, wait: bool = True, lock_in: Path | None = None) -> Iterator[None]:
    """Create `folder` and keep other writers out of it. One that may be renamed needs its `lock_in` another."""
    from filelock import FileLock, Timeout

    for each in (folder, lock_in or folder):
        each.mkdir(parents=True, exist_ok=True)
    lock = FileLock((lock_in or folder) / LOCK_NAME)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise AacpipeError(f"Another process is writing to {folder}. Let it finish, or stop it.") from None
        log.info("Waiting for another process that is writing to %s", folder)
        lock.acquire()
    try:
        remove_partial_files(folder)
        yield
    finally:
        lock.release()


def has_writer(folder: Path) -> bool:
    from filelock import FileLock, Timeout

    if not (folder / LOCK_NAME).exists():
        return False
    try:
        with FileLock(folder / LOCK_NAME, blocking=False):
            return False
    except Timeout:
        return True
    except OSError:  # nobody writes to a read-only folder
        return False
