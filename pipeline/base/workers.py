"""Working through files on all cores, so that a file which crashes its worker fails alone."""

import logging
import os
import pickle
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, NamedTuple, TypeVar

from joblib import Parallel, cpu_count, delayed
from joblib.parallel import LokyBackend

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
_SEND_SECONDS = 0.5  # for which a worker keeps finished work to itself


class Outcome(NamedTuple, Generic[Input, Result]):
    path: Input
    result: Result | None
    problem: str = ""
    remarks: Sequence[str] = ()


Stream = Callable[[File], Iterable[Outcome]]  # gives the outcomes of any parts of a file, and last that of the file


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
    return stream_each_file(lambda path: [attempt(work, path)], paths, jobs, scheduler=scheduler, wary=wary)


def stream_each_file(
    stream: Stream[File], paths: Sequence[File], jobs: int | None, *, scheduler: str | None, wary: bool
) -> Iterator[Outcome]:
    """Yield the outcomes of each file's parts as they are finished. After a worker's death, some may come twice."""
    remarked: set[str] = set()
    with closing(_outcomes(stream, paths, jobs, scheduler, wary)) as outcomes:
        for outcome in outcomes:
            for warning in outcome.remarks:
                remarked.add(warning)
                log.warning(
                    "%s", warning if len(remarked) <= SHOWN else "More files have faults. `aacpipe check` lists all."
                )
            yield outcome


def attempt(work: Callable[[Input], Result], source: Input) -> Outcome[Input, Result]:
    """Return the result of `work` on one source, or why that source can't be used."""
    try:
        with kept_remarks() as remarks:
            return Outcome(source, work(source), "", remarks)
    except InputError as error:
        return Outcome(source, None, error.cause)
    except MemoryError:
        return Outcome(source, None, "memory ran out")


def _outcomes(
    stream: Stream[File], paths: Sequence[File], jobs: int | None, scheduler: str | None, wary: bool
) -> Generator[Outcome, None, None]:
    tasks = list(_tasks(paths))
    workers = max(min(jobs or cpu_count(), len(tasks)), 2 if wary else 1)
    if scheduler:
        if not find_spec("distributed"):
            raise AacpipeError("--scheduler needs Dask. Run `pip install distributed`, or add the extra dask.")
        from .cluster import cluster_backend

        with cluster_backend(scheduler, Path(paths[0])) as backend:
            workers = max(backend.effective_n_jobs(-1), 2)
            yield from _Pool(partial(_on_cluster, stream, workers, backend), workers).run(tasks)
    elif LokyBackend(nesting_level=0).effective_n_jobs(workers) > 1:  # a daemon process can start no others
        yield from _Pool(partial(_on_processes, stream, workers), workers).run(tasks)
    else:
        for path in paths:
            yield from stream(path)


class _Pool(Generic[File]):
    def __init__(self, dispatch: Callable[[list[list[File]]], Iterator[Outcome]], workers: int) -> None:
        self._dispatch, self._workers = dispatch, workers

    def run(self, tasks: list[list[File]]) -> Iterator[Outcome]:
        round_size = self._workers * _TASKS_A_WORKER
        for first in range(0, len(tasks), round_size):
            remaining = yield from self._until_a_death(tasks[first : first + round_size])
            while remaining:
                log.warning("A worker died. Its clips are tried again, one at a time.")
                for path in chain(*remaining[: self._workers]):
                    yield from self._alone(path)
                remaining = yield from self._until_a_death(remaining[self._workers :])

    def _until_a_death(self, tasks: list[list[File]]) -> Generator[Outcome, None, list[list[File]]]:
        """Yield outcomes until all are there or a worker dies, and return what is left to do."""
        done = set()
        with suppress(BrokenExecutor):
            for outcome in self._dispatch(tasks) if tasks else ():
                done.add(outcome.path)
                yield outcome
        return [left for task in tasks if (left := [path for path in task if path not in done])]

    def _alone(self, path: File) -> Iterator[Outcome]:
        for _ in range(2):  # one more death may be chance
            if not (yield from self._until_a_death([[path]])):
                return
        yield Outcome(path, None, CRASHES)


def _on_cluster(stream: Stream[File], workers: int, backend: Any, tasks: list[list[File]]) -> Iterator[Outcome]:
    warnings.filterwarnings("ignore", r"\d+ tasks .*(cancelled|not used)", UserWarning, "joblib")  # after Ctrl-C
    parallel = Parallel(workers, backend=backend, return_as="generator_unordered", batch_size=1)
    # Arguments are bound beforehand, or Dask would park them on one worker, whose death would lose them.
    return chain.from_iterable(parallel(delayed(partial(_run_task, stream, task))() for task in tasks))


def _on_processes(stream: Stream[File], workers: int, tasks: list[list[File]]) -> Iterator[Outcome]:
    """Yield what tasks return, and meanwhile what long ones send ahead. `Parallel` itself only waits for the first."""
    backend = LokyBackend(nesting_level=0)
    options = {"max_nbytes": None, "initializer": _follow_parent, "initargs": (os.getpid(),)}
    with TemporaryDirectory(prefix="aacpipe-") as mailbox, Parallel(workers, backend=backend, **options):
        started = (backend.submit(partial(_run_task, stream, task, Path(mailbox))) for task in tasks)
        try:
            with _interrupts_ignored():
                running = set(islice(started, 2 * workers))  # loky can't abort cleanly with more waiting
            while running:
                finished, running = wait(running, _SEND_SECONDS, FIRST_COMPLETED)
                with suppress(BrokenExecutor):  # what is finished still counts
                    running.update(islice(started, len(finished)))
                for letter in sorted(Path(mailbox).glob("*.sent")):
                    yield from pickle.loads(letter.read_bytes())
                    letter.unlink()
                for future in sorted(finished, key=lambda future: future.exception() is not None):
                    yield from future.result()
        except BaseException:
            backend.abort_everything(ensure_ready=False)
            raise


def _run_task(stream: Stream[File], paths: list[File], mailbox: Path | None = None) -> list[Outcome]:
    """Return the outcomes of some files, apart from those that were sent ahead through the `mailbox` folder."""
    held, sent_at = [], time.monotonic()
    for outcome in chain.from_iterable(map(stream, paths)):
        held.append(outcome)
        if mailbox and time.monotonic() - sent_at >= _SEND_SECONDS:
            with suppress(OSError):  # on a full disk they wait here
                with (letter := mailbox / f"{os.getpid()}-{time.monotonic_ns():020}").open("wb") as file:
                    pickle.dump(held, file, pickle.HIGHEST_PROTOCOL)
                letter.rename(letter.with_suffix(".sent"))
                held = []
            sent_at = time.monotonic()
    return held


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


def _tasks(paths: Sequence[File]) -> Iterator[list[File]]:
    """Group files so that a task outweighs the cost of sending it. Portions of one file stay apart."""
    task: list[File] = []
    size = 0
    for path in paths:
        if size >= _TASK_BYTES or len(task) == _TASK_FILES or (task and os.fspath(task[-1]) == os.fspath(path)):
            yield task
            task, size = [], 0
        task.append(path)
        with suppress(OSError):
            size += Path(path).stat().st_size
    if task:
        yield task
