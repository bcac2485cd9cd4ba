"""Progress on stderr: a live bar on a terminal, an occasional plain line in a log file."""

import io
import logging
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

log = logging.getLogger(__name__)

Item = TypeVar("Item")
_LOG_LINE_SECONDS = 10  # between the lines of one bar

tqdm.set_lock(threading.RLock())  # its default is a process lock, which a kill would leave behind


class _LogLines(io.TextIOBase):
    """A file that turns the redraws of a bar into log lines."""

    def write(self, text: str) -> int:
        if text.strip():
            log.info(text.strip())
        return len(text)


class _AboveBars(logging.Handler):
    """A handler that writes without breaking a bar, and gives each warning once, however many stages raise it."""

    def __init__(self) -> None:
        super().__init__()
        self._warnings: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno < logging.WARNING:
            tqdm.write(message, file=sys.stderr)
        elif message not in self._warnings:
            self._warnings.add(message)
            tqdm.write(f"Warning: {message}", file=sys.stderr)


@contextmanager
def log_to_stderr(level: int) -> Iterator[None]:
    package, handler = logging.getLogger(__name__.partition(".")[0]), _AboveBars()
    earlier_level = package.level
    package.addHandler(handler)
    package.setLevel(level)
    try:
        yield
    finally:
        package.removeHandler(handler)
        package.setLevel(earlier_level)


def progress_bar(label: str, total: int | None, *, unit: str = "clip", done: int = 0) -> tqdm:
    """Return a bar with an ETA. It is silent unless the package logs at INFO level, as the command line does."""
    shared = {"desc": label, "total": total, "initial": done, "unit": unit, "unit_scale": unit == "B", "leave": False}
    if sys.stderr.isatty():
        return tqdm(**shared, dynamic_ncols=True, disable=total == 0 or not log.isEnabledFor(logging.INFO))
    line = "{desc}: {n_fmt}/{total_fmt}, {elapsed} elapsed, ETA {remaining}{postfix}"
    return tqdm(**shared, file=_LogLines(), bar_format=line, delay=2, mininterval=_LOG_LINE_SECONDS, miniters=1)


def with_progress(items: Iterable[Item], label: str, total: int, *, unit: str = "clip") -> Iterator[Item]:
    with progress_bar(label, total, unit=unit) as bar:
        for item in items:
            yield item
            bar.update()


@contextmanager
def without_warnings() -> Iterator[None]:
    package = logging.getLogger(__name__.partition(".")[0])
    earlier_level = package.level
    package.setLevel(logging.ERROR)
    try:
        yield
    finally:
        package.setLevel(earlier_level)


@contextmanager
def noting_warnings(logger_name: str) -> Iterator[list[str]]:
    """Yield a list that collects a logger's warnings. They are shown as usual too."""
    logger, notes = logging.getLogger(logger_name), list[str]()
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: notes.append(record.getMessage())  # type: ignore[method-assign]
    logger.addHandler(handler)
    try:
        yield notes
    finally:
        logger.removeHandler(handler)
