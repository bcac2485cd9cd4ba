"""Working through files on all cores or on a Dask cluster, so that a file which crashes its worker fails alone."""

import logging
import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, NamedTuple, TypeVar

from .errors import AacpipeError, InputError, needing_extra
from .wording import SHOWN

log = logging.getLogger(__name__)

Result = TypeVar("Result")
File = TypeVar("File", bound=os.PathLike[str])  # a path, or a file with what is wanted of it
Input = TypeVar("Input")

CRASHES = "it crashes the decoder, or memory ran out"

_TASK_BYTES = 16 << 20
_TASK_FILES = 32
_SEND_SECONDS = 0.5  # for which a worker keeps finished work to itself
_CONNECT_SECONDS = 10
_WAIT_FOR_A_WORKER_SECONDS = 60
_remarks: ContextVar[list[str] | None] = ContextVar("remarks", default=None)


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
    return stream_each_file(lambda path: [attempt(path, work, path)], paths, jobs, scheduler=scheduler, wary=wary)


def stream_each_file(
    stream: Stream[File],
    paths: Sequence[File],
    jobs: int | None,
    *,
    scheduler: str | None,
    wary: bool,
    warns: bool = True,
) -> Iterator[Outcome]:
    """Yield the outcomes of each file's parts as they are finished. After a worker's death, some may come twice."""
    warnings: set[str] = set()
    with closing(_outcomes(stream, paths, jobs, scheduler, wary)) as outcomes:
        for outcome in outcomes:
            for warning in outcome.remarks if warns else ():
                warnings.add(warning)
                log.warning(warning if len(warnings) <= SHOWN else "More files have faults. `aacpipe check` lists all.")
            yield outcome


def attempt(source: Input, work: Callable[..., Result], *arguments: object) -> Outcome[Input, Result]:
    """Call `work`, and return its result as the outcome of `source`, or else why that source can't be used."""
    remarks: list[str] = []
    token = _remarks.set(remarks)
    try:
        return Outcome(source, work(*arguments), "", remarks)
    except InputError as error:
        return Outcome(source, None, error.cause)
    except MemoryError:
        return Outcome(source, None, "memory ran out")
    finally:
        _remarks.reset(token)


def remark(warning: str) -> None:
    """Warn of one file. Within an `attempt` the warning joins the outcome, since a worker has no log."""
    remarks = _remarks.get()
    if remarks is None:
        log.warning(warning)
    else:
        remarks.append(warning)


def _outcomes(
    stream: Stream[File], paths: Sequence[File], jobs: int | None, scheduler: str | None, wary: bool
) -> Generator[Outcome, None, None]:
    from joblib import cpu_count

    tasks = list(_group_into_tasks(paths))
    workers = max(min(jobs or cpu_count(), len(tasks)), 2 if wary else 1)
    if scheduler:
        with _connect(scheduler, Path(paths[0])) as client:
            workers = max(sum(client.nthreads().values()), 2)
            yield from _Pool(stream, partial(_dask_executor, client), workers, is_local=False).run(tasks)
    elif workers > 1 and not multiprocessing.current_process().daemon:  # a daemon can start no processes
        yield from _Pool(stream, partial(_local_executor, workers), workers, is_local=True).run(tasks)
    else:
        for path in paths:
            yield from stream(path)


@dataclass(frozen=True)
class _Pool(Generic[File]):
    stream: Stream[File]
    open_executor: Callable[[], AbstractContextManager[Any]]  # which raises BrokenExecutor if a worker dies
    workers: int
    is_local: bool

    def run(self, tasks: list[list[File]]) -> Iterator[Outcome]:
        unfinished = yield from self._run_until_a_death(tasks)
        while unfinished:
            log.warning("A worker died. Its clips are tried again, one at a time.")
            for path in chain(*unfinished[: self.workers]):
                yield from self._run_alone(path)
            unfinished = yield from self._run_until_a_death(unfinished[self.workers :])

    def _run_alone(self, path: File) -> Iterator[Outcome]:
        for _ in range(2):  # one more death may be chance
            if not (yield from self._run_until_a_death([[path]])):
                return
        yield Outcome(path, None, CRASHES)

    def _run_until_a_death(self, tasks: list[list[File]]) -> Generator[Outcome, None, list[list[File]]]:
        """Yield outcomes until all are there or a worker dies, and return what is left of the tasks."""
        done = set()
        with TemporaryDirectory(prefix="aacpipe-") as mailbox, suppress(BrokenExecutor), self.open_executor() as pool:
            for outcome in self._dispatch(pool, tasks, Path(mailbox)):
                done.add(outcome.path)
                yield outcome
        unfinished = ([path for path in task if path not in done] for task in tasks)
        return [task for task in unfinished if task]

    def _dispatch(self, executor: Any, tasks: list[list[File]], mailbox: Path) -> Iterator[Outcome]:
        """Yield what the tasks return, and meanwhile what long ones send ahead through the mailbox."""
        run_task = partial(_run_task, self.stream, mailbox if self.is_local else None)
        futures = (executor.submit(partial(run_task, task)) for task in tasks)
        with _interrupts_ignored():
            # With more under way, results could pile up, and loky could not abort cleanly.
            running = set(islice(futures, 2 * self.workers))
        while running:
            finished, running = wait(running, _SEND_SECONDS, FIRST_COMPLETED)
            with suppress(BrokenExecutor):  # what is finished still counts
                running.update(islice(futures, len(finished)))
            for letter in sorted(mailbox.glob("*.sent")):
                yield from pickle.loads(letter.read_bytes())
                letter.unlink()
            for future in sorted(finished, key=lambda future: future.exception() is not None):  # failures last
                yield from future.result()


def _group_into_tasks(paths: Sequence[File]) -> Iterator[list[File]]:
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


def _run_task(stream: Stream[File], mailbox: Path | None, paths: list[File]) -> list[Outcome]:
    """Return the outcomes of some files, apart from those that were sent ahead through the `mailbox` folder."""
    unsent, sent_at = [], time.monotonic()
    for outcome in chain.from_iterable(map(stream, paths)):
        unsent.append(outcome)
        if mailbox and time.monotonic() - sent_at >= _SEND_SECONDS:
            letter = mailbox / f"{os.getpid()}-{time.monotonic_ns():020}"
            with suppress(OSError):  # on a full disk they wait here
                with letter.open("wb") as file:
                    pickle.dump(unsent, file, pickle.HIGHEST_PROTOCOL)
                letter.rename(letter.with_suffix(".sent"))
                unsent = []
            sent_at = time.monotonic()
    return unsent


@contextmanager
def _local_executor(workers: int) -> Iterator[Any]:
    """Yield joblib's processes, which it keeps for the next call, and whose threads it limits to their cores."""
    from joblib.parallel import LokyBackend, Parallel

    backend = LokyBackend(nesting_level=0)
    with Parallel(workers, backend=backend, max_nbytes=None, initializer=_follow_parent, initargs=(os.getpid(),)):
        try:
            yield backend
        except BaseException:
            backend.abort_everything(ensure_ready=False)
            raise


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """Ignore Ctrl-C. Processes that start meanwhile inherit this, so it can't break into their imports."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even by kill -9."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _connect(address: str, sample: Path) -> Iterator[Any]:
    """Yield a Dask client, once each worker is known to have this aacpipe and to see a `sample` of the files."""
    with needing_extra("dask", "distributed", "--scheduler"):
        from distributed import Client
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise AacpipeError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WAIT_FOR_A_WORKER_SECONDS)
        except TimeoutError as error:
            raise AacpipeError(f"The scheduler at {address} has no workers. Run `dask worker {address}`.") from error
        for worker, installed in client.run(version, "aacpipe", on_error="return").items():
            if installed != version("aacpipe"):
                raise AacpipeError(f"The worker {worker} lacks aacpipe {version('aacpipe')}. Install it there.")
        for worker, is_file in client.run(Path.is_file, sample, on_error="return").items():
            if is_file is not True:
                raise AacpipeError(f"The worker {worker} can't see {sample}. Mount the dataset there at the same path.")
        yield client


@contextmanager
def _dask_executor(client: Any) -> Iterator[Any]:
    from distributed import KilledWorker

    executor = client.get_executor(pure=False)
    try:
        yield executor
    except KilledWorker as error:  # Dask has already tried the task on several workers
        executor.shutdown(wait=False)
        raise BrokenExecutor from error
    except Exception as error:
        raise AacpipeError(f"The Dask cluster failed: {error!r}. Finished work is kept.") from error
