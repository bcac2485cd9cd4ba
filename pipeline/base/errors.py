"""The errors that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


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


def first_line(error: Exception) -> str:
    """Of a library's error, whose further lines are seldom for our users."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")


def suggestion(given: str, known: Iterable[str]) -> str:
    """Return a sentence that points from a wrong name to the likely one, or else to all of them."""
    known = sorted(known)
    close = get_close_matches(given, known, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known) or 'nothing yet'}."
