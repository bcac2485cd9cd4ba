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
    """Of the machine, or of a GPU."""


@contextmanager
def explaining_memory(way_out: str) -> Iterator[None]:
    """Also a decorator. Only CUDA has an error class for this: the CPU's allocator and MPS raise a RuntimeError."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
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
    """Of a library's error, whose further lines are seldom for our users."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")


def suggestion(given: str, known: Iterable[str]) -> str:
    """Return a sentence that points from a wrong name to the likely one, or else to all of them."""
    known = sorted(known)
    close = get_close_matches(given, known, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known) or 'nothing yet'}."
