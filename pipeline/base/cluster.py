"""A Dask cluster as a joblib backend. Importing this module needs the extra `dask`."""

from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker
from joblib._dask import DaskDistributedBackend

from .errors import AacpipeError

_CONNECT_SECONDS = 10
_WAIT_FOR_A_WORKER_SECONDS = 60


class _ReportingBackend(DaskDistributedBackend):
    """joblib's own backend never calls back for a task that failed, and so would wait for it for ever."""

    def submit(self, func: Callable, callback: Callable[[Future], None]) -> Future:
        future = super().submit(func, lambda _: None)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Future) -> Any:
        outcome = future.exception() or future.result()
        if isinstance(outcome, KilledWorker):  # Dask has already tried it on several workers
            raise BrokenExecutor from outcome
        if isinstance(outcome, BaseException):
            raise AacpipeError(f"The Dask cluster failed: {outcome!r}. Finished work is kept.") from outcome
        return super().retrieve_result_callback(outcome)


@contextmanager
def cluster_backend(address: str, sample: Path) -> Iterator[DaskDistributedBackend]:
    """Connect, and make sure that each worker has this aacpipe and can read a `sample` of the audio."""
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
        for worker, found in client.run(Path.is_file, sample, on_error="return").items():
            if found is not True:
                raise AacpipeError(f"The worker {worker} can't see {sample}. Mount the dataset there at the same path.")
        yield _ReportingBackend(client=client, wait_for_workers_timeout=_WAIT_FOR_A_WORKER_SECONDS)
