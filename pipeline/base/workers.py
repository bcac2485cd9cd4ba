"""Working through files on all cores, so that a file which crashes its worker fails alone."""

import logging
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from joblib import Parallel, cpu_count, delayed

from .errors import AacpipeError, InputError
from .progress import kept_remarks
from .wording import SHOWN

log = logging.getLogger(__name__)

Result = TypeVar("Result")
File = TypeVar("File", bound=os.PathLike[str])  # a path, or a file with what is wanted of it
Input = TypeVar("Input")

CRASHES = "it crashes the decoder, or memory ran out"

_TASK_BYTES = 16 << 20
_TASK_FILES = 32
_TASKS_A_WORKER = 32  # in one round; results that outrun the disk can't pile up beyond a round


class Outcome(NamedTuple, Generic[Input, Result]):
    path: Input
    result: Result | None
    problem: str = ""
    remarks: Sequence[str] = ()


def for_each_file(
    work: Callable[[File], Result],
    paths: Sequence[File],
    jobs: int | None,
    *,
    scheduler: str | None = None,
    wary: bool = False,
) -> Iterator[Outcome[File, Result]]:
    """Yield the outcome of `work` on each path, in any order, from `jobs` processes or else a Dask cluster.

    Work for one process is done in this one, which saves starting another, unless it is `wary` of a crash.
    """
    remarked: set[str] = set()
    with closing(_outcomes(work, paths, jobs, scheduler, wary)) as outcomes:
        for outcome in outcomes:
            for warning in outcome.remarks:
                remarked.add(warning)
                log.warning(
                    "%s", warning if len(remarked) <= SHOWN else "More files have faults. `aacpipe check` lists all."
                )
            yield outcome


def _outcomes(
    work: Callable[[File], Result], paths: Sequence[File], jobs: int | None, scheduler: str | None, wary: bool
) -> Generator[Outcome[File, Result], None, None]:
    tasks = list(_tasks(paths))
    workers = max(min(jobs or cpu_count(), len(tasks)), 2 if wary else 1)
    if scheduler:
        if not find_spec("distributed"):
            raise AacpipeError("--scheduler needs Dask. Run `pip install distributed`, or add the extra dask.")
        from .cluster import cluster_backend

        with cluster_backend(scheduler, Path(paths[0])) as backend:
            yield from _Pool(work, max(backend.effective_n_jobs(-1), 2), backend=backend).run(tasks)
    elif workers > 1:
        yield from _Pool(work, workers, max_nbytes=None, initializer=_follow_parent, initargs=(os.getpid(),)).run(tasks)
    else:
        yield from (_attempt(work, path) for path in paths)


class _Pool(Generic[File, Result]):
    def __init__(self, work: Callable[[File], Result], workers: int, **joblib_options: Any) -> None:
        self._work, self._workers, self._options = work, workers, joblib_options

    def run(self, tasks: list[list[File]]) -> Iterator[Outcome[File, Result]]:
        round_size = self._workers * _TASKS_A_WORKER
        for first in range(0, len(tasks), round_size):
            yield from self._surviving_deaths(tasks[first : first + round_size])

    def _surviving_deaths(self, tasks: list[list[File]]) -> Iterator[Outcome[File, Result]]:
        done: set[File] = set()
        while tasks:
            with suppress(BrokenExecutor):
                for outcomes in self._dispatch(tasks):
                    done.update(outcome.path for outcome in outcomes)
                    yield from outcomes
            tasks = [task for task in tasks if task[0] not in done]
            if tasks:
                log.warning("A worker died. Its clips are tried again, one at a time.")
                suspects, tasks = tasks[: self._workers], tasks[self._workers :]
                yield from (self._alone(path) for task in suspects for path in task)

    def _alone(self, path: File) -> Outcome[File, Result]:
        for _ in range(2):  # one more death may be chance
            with suppress(BrokenExecutor):
                [[outcome]] = self._dispatch([[path]])
                return outcome
        return Outcome(path, None, CRASHES)

    def _dispatch(self, tasks: list[list[File]]) -> Iterator[list[Outcome[File, Result]]]:
        warnings.filterwarnings("ignore", r"\d+ tasks .*(cancelled|not used)", UserWarning, "joblib")  # after Ctrl-C
        parallel = Parallel(self._workers, return_as="generator_unordered", batch_size=1, **self._options)
        # Arguments are bound beforehand, or Dask would park them on one worker, whose death would lose them.
        with _interrupts_ignored():
            return parallel(delayed(partial(_attempt_all, self._work, task))() for task in tasks)


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """Processes that start meanwhile inherit this, so Ctrl-C can't break into their imports with a traceback."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even by kill -9."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def _attempt_all(work: Callable[[File], Result], paths: list[File]) -> list[Outcome[File, Result]]:
    return [_attempt(work, path) for path in paths]


def _attempt(work: Callable[[File], Result], path: File) -> Outcome[File, Result]:
    try:
        with kept_remarks() as remarks:
            return Outcome(path, work(path), "", remarks)
    except InputError as error:
        return Outcome(path, None, error.cause)
    except MemoryError:
        return Outcome(path, None, "memory ran out")


def _tasks(paths: Sequence[File]) -> Iterator[list[File]]:
    """Group files so that a task outweighs the cost of sending it."""
    task: list[File] = []
    size = 0
    for path in paths:
        task.append(path)
        with suppress(OSError):
            size += Path(path).stat().st_size
        if size >= _TASK_BYTES or len(task) == _TASK_FILES:
            yield task
            task, size = [], 0
    if task:
        yield task
