"""One writer for each folder, under a lock that the system releases when the writer dies."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .atomic import remove_partial_files
from .errors import AacpipeError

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
