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
def replayable(source: Any) -> Iterator[Path | Samples]:
    """Yield a recording in a form that can be read twice. Bytes, open files and pipes go to a temporary file."""
    source = Path(expanded(source)) if isinstance(source, str | os.PathLike) else source
    is_pair = isinstance(source, tuple) and len(source) == 2
    if is_pair and hasattr(source[1], "real") and not hasattr(source[1], "__len__"):  # a number of any library
        yield Samples(source[0], float(source[1]))
    elif isinstance(source, Path) and not source.is_fifo():
        yield source
    else:
        with _as_stream(source) as stream, TemporaryDirectory(prefix="aacpipe-") as folder:
            copy = Path(folder, "audio")
            with copy.open("wb") as file:
                shutil.copyfileobj(stream, file)
            try:
                yield copy
            except InputError as error:
                if str(error.origin) != str(copy):
                    raise
                raise InputError(getattr(stream, "name", "the given bytes"), error.cause) from error


def opened(recording: Path | Samples) -> AbstractContextManager[Audio]:
    return open_audio(recording) if isinstance(recording, Path) else nullcontext(audio_from_samples(*recording))


def _as_stream(source: Any) -> AbstractContextManager[Any]:
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if isinstance(source, Path):
        return source.open("rb")
    if isinstance(source, io.TextIOBase):
        raise AacpipeError("The file is open for text. Open it with 'rb'.")
    if getattr(source, "closed", False):
        raise AacpipeError("The file is closed. Give it while it is open, or give its path.")
    if not hasattr(source, "read"):
        raise AacpipeError(
            f"Cannot caption a {type(source).__name__}. "
            "Give a path, (samples, sample_rate), bytes, an open file, or a list of these."
        )
    return nullcontext(source)
