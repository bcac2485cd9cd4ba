"""The errors that users are meant to see."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_NO_MEMORY = re.compile("out of memory|allocate memory|not enough memory|Invalid buffer size|ALLOC_FAILED|bad_alloc")


class AacpipeError(Exception):
    """A problem that the user can mend. The message names the file, the cause and the way out."""


class InputError(AacpipeError):
    """One recording, image or sentence cannot be used."""

    def __init__(self, origin: object, cause: str) -> None:
        super().__init__(origin, cause)
        self.origin, self.cause = origin, cause

    def __str__(self) -> str:
        return f"Cannot use {self.origin}: {self.cause}."


class DamagedArtifact(AacpipeError):
    """A stored file cannot be read back as it was written."""


class OutOfMemory(AacpipeError):
    """The machine or a GPU has run out of memory."""


@contextmanager
def explaining_memory(way_out: str) -> Iterator[None]:
    """Turn running out of memory into an error that names the `way_out`. This also serves as a decorator."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:  # torch has an error class of its own only for CUDA
        if isinstance(error, RuntimeError) and not _NO_MEMORY.search(str(error)):
            raise
        where = "The GPU" if re.search("CUDA|MPS|CUBLAS|CUDNN", str(error)) else "This machine"
        raise OutOfMemory(f"{where} is out of memory. {way_out}") from error


@contextmanager
def needing_extra(extra: str, package: str, purpose: str) -> Iterator[None]:
    """Turn a failed import of an optional package into advice on installing it."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"Run `pip install {package}`, or add the extra {extra}."
        raise AacpipeError(f"{purpose} needs {package}. {advice}") from error


def first_line(error: Exception) -> str:
    """Return the first line of a library's error. The others are seldom meant for our users."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that points from a wrong name to the likely one, or else to all of them."""
    known = sorted(known)
    close = get_close_matches(name, known, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known) or 'nothing yet'}."
