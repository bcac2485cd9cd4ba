"""A recording as a program hands it over: a path, samples, bytes or an open file."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from ..base.errors import AacpipeError, InputError
from ..base.paths import expanded
from .decoding import Audio, audio_from_samples, open_audio


class Samples(NamedTuple):
    values: Any
    rate: float


@contextmanager
def replayable(given: Any) -> Iterator[Path | Samples]:
    """Decoders seek, and some work reads twice. So bytes, open files and pipes are copied to a temporary file."""
    given = expanded(given) if isinstance(given, str | os.PathLike) else given
    if isinstance(given, tuple) and len(given) == 2 and hasattr(given[1], "real") and not hasattr(given[1], "__len__"):
        yield Samples(given[0], float(given[1]))
    elif isinstance(given, str | os.PathLike) and not Path(given).is_fifo():
        yield Path(given)
    else:
        with _as_stream(given) as stream, TemporaryDirectory(prefix="aacpipe-") as folder:
            with (copy := Path(folder, "audio")).open("wb") as file:
                shutil.copyfileobj(stream, file)
            try:
                yield copy
            except InputError as error:
                if str(error.origin) != str(copy):
                    raise
                raise InputError(getattr(stream, "name", "the given bytes"), error.cause) from error


def opened(recording: Path | Samples) -> AbstractContextManager[Audio]:
    return open_audio(recording) if isinstance(recording, Path) else nullcontext(audio_from_samples(*recording))


def _as_stream(given: Any) -> AbstractContextManager[Any]:
    if isinstance(given, bytes | bytearray | memoryview):
        return io.BytesIO(given)
    if isinstance(given, str | os.PathLike):
        return Path(given).open("rb")
    if isinstance(given, io.TextIOBase):
        raise AacpipeError("The file is open for text. Open it with 'rb'.")
    if getattr(given, "closed", False):
        raise AacpipeError("The file is closed. Give it while it is open, or give its path.")
    if not hasattr(given, "read"):
        raise AacpipeError(
            f"Cannot caption a {type(given).__name__}. "
            "Give a path, (samples, sample_rate), bytes, an open file, or a list of these."
        )
    return nullcontext(given)
