"""Working through audio files on all cores, so that a file which crashes its worker fails alone."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from joblib import Parallel, cpu_count, delayed

from .features.audio import AudioError

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_TASK_BYTES = 16 << 20
_TASK_FILES = 32
_TASKS_A_WORKER = 32  # in one round; results that outrun the disk can't pile up beyond a round


class Outcome(NamedTuple, Generic[Result]):
    path: Path
    result: Result | None
    problem: str = ""


def for_each_file(work: Callable[[Path], Result], paths: Sequence[Path], jobs: int | None) -> Iterator[Outcome[Result]]:
    """Yield the outcome of `work` on each path, in any order. `jobs` defaults to all cores."""
    tasks = list(_tasks(paths))
    workers = min(jobs or cpu_count(), len(tasks))
    if workers <= 1:
        yield from (_attempt(work, path) for path in paths)
        return
    round_size = workers * _TASKS_A_WORKER
    for first in range(0, len(tasks), round_size):
        yield from _surviving_deaths(work, tasks[first : first + round_size], workers)


def _surviving_deaths(
    work: Callable[[Path], Result], tasks: list[list[Path]], workers: int
) -> Iterator[Outcome[Result]]:
    done: set[Path] = set()
    while tasks:
        with suppress(BrokenExecutor):
            for outcomes in _in_workers(work, tasks, workers):
                done.update(outcome.path for outcome in outcomes)
                yield from outcomes
        tasks = [task for task in tasks if task[0] not in done]
        if tasks:
            log.warning("A worker died. Its clips are tried again, one at a time.")
            suspects, tasks = tasks[:workers], tasks[workers:]
            yield from (_alone(work, path, workers) for task in suspects for path in task)


def _alone(work: Callable[[Path], Result], path: Path, workers: int) -> Outcome[Result]:
    for _ in range(2):  # one more death may be chance
        with suppress(BrokenExecutor):
            [[outcome]] = _in_workers(work, [[path]], workers)
            return outcome
    return Outcome(path, None, "it crashes the decoder, or memory ran out")


def _in_workers(
    work: Callable[[Path], Result], tasks: list[list[Path]], workers: int
) -> Iterator[list[Outcome[Result]]]:
    parallel = Parallel(
        workers,
        return_as="generator_unordered",
        batch_size=1,
        max_nbytes=None,
        initializer=_follow_parent,
        initargs=(os.getpid(),),
    )
    return parallel(delayed(_attempt_all)(work, task) for task in tasks)


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even by kill -9."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def _attempt_all(work: Callable[[Path], Result], paths: list[Path]) -> list[Outcome[Result]]:
    return [_attempt(work, path) for path in paths]


def _attempt(work: Callable[[Path], Result], path: Path) -> Outcome[Result]:
    try:
        return Outcome(path, work(path))
    except AudioError as error:
        return Outcome(path, None, error.cause)
    except MemoryError:
        return Outcome(path, None, "memory ran out")


def _tasks(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Group files so that a task outweighs the cost of sending it."""
    task: list[Path] = []
    size = 0
    for path in paths:
        task.append(path)
        with suppress(OSError):
            size += path.stat().st_size
        if size >= _TASK_BYTES or len(task) == _TASK_FILES:
            yield task
            task, size = [], 0
    if task:
        yield task
