"""Working on recordings and on stretches of them. A file is decoded once, however many stretches it has."""

import math
import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, takewhile, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np

from ..base.errors import InputError
from ..base.workers import Outcome, attempt, stream_each_file
from ..corpora.corpus import BAD_TIMES
from ..corpora.times import WHOLE_FILES_HINT, Span, Stretch
from .decoding import Audio, mean_of_channels, open_audio

Result = TypeVar("Result")
Source = Path | Stretch

_SLACK_SECONDS = 0.05  # times get rounded, and decoders differ by a frame on where a file ends
_BLOCKS_IN_MEMORY = 16
_STRETCHES_A_CLUSTER_TASK = 512  # a Dask worker can send nothing before its task ends


@dataclass(frozen=True)
class _Tape:
    """A recording, with the stretches that one task takes from it."""

    path: Path
    spans: tuple[Span, ...]  # by their starts

    def __fspath__(self) -> str:
        return os.fspath(self.path)


def for_each_recording(
    work: Callable[[Audio], Result],
    sources: Iterable[Source],
    jobs: int | None,
    *,
    scheduler: str | None = None,
    wary: bool = False,
    warns: bool = True,
) -> Iterator[Outcome[Source, Result]]:
    """Yield the outcome of `work` on the sound of each distinct source, as soon as it is there. See `for_each_file`."""
    waiting = dict.fromkeys(sources)
    files: list[Path | _Tape] = []
    spans_by_path = defaultdict(list)
    for source in waiting:
        if isinstance(source, Stretch):
            spans_by_path[source.path].append(source.span)
        else:
            files.append(source)
    for path, spans in spans_by_path.items():
        spans.sort()
        size = _STRETCHES_A_CLUSTER_TASK if scheduler else len(spans)
        files += (_Tape(path, tuple(spans[first : first + size])) for first in range(0, len(spans), size))
    for outcome in stream_each_file(partial(_play, work), files, jobs, scheduler=scheduler, wary=wary, warns=warns):
        settled = [outcome.path]
        if isinstance(outcome.path, _Tape):  # its failure is that of the stretches that it never came to
            settled = [Stretch(outcome.path.path, span) for span in outcome.path.spans if outcome.problem]
        for source in settled:
            if source in waiting:
                del waiting[source]
                yield outcome._replace(path=source)


def _play(work: Callable[[Audio], Result], file: Path | _Tape) -> Iterator[Outcome]:
    """Yield the outcome of each stretch of a tape, and then that of the file."""

    def on_whole(path: Path) -> Result:
        with open_audio(path) as audio:
            return work(audio)

    def on_stretch(audio: Audio, path: Path) -> Result:
        result = work(audio)
        if _size_and_time(path) != stamp:  # the caller may have checked the file after an earlier stretch
            raise InputError(path, "it changed while it was being read")
        return result

    if isinstance(file, Path):
        yield attempt(file, on_whole, file)
        return
    stamp, problem = _size_and_time(file.path), ""
    try:
        with open_audio(file.path) as tape:
            for span, audio in zip(file.spans, _cuts(tape, file.spans), strict=True):
                yield attempt(Stretch(file.path, span), on_stretch, audio, file.path)
    except InputError as error:
        problem = error.cause
    yield Outcome(file, None, problem)


def _size_and_time(path: Path) -> tuple[int, int] | None:
    """Return what writing to a file changes. Unlike a cache's stamp, it ignores a new owner or mode."""
    with suppress(OSError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns
    return None


def cut_out(audio: Audio, spans: Sequence[Span]) -> Iterator[np.ndarray]:
    """Yield the mono samples of each span. The spans are in the order of their starts, and may overlap."""
    for part in _cuts(audio, spans):
        yield np.concatenate(list(map(mean_of_channels, part.channel_blocks)))


def _cuts(audio: Audio, spans: Sequence[Span]) -> Iterator[Audio]:
    with TemporaryDirectory(prefix="aacpipe-") as folder:
        reel = _Reel(audio, Path(folder))
        for span, following in zip_longest(spans, spans[1:]):
            yield reel.cut(Stretch(Path(audio.origin), span), following.start if following else math.inf)


class _Reel:
    """A recording that is decoded forwards, keeping what the next stretch needs. A long overlap waits on disk."""

    def __init__(self, audio: Audio, folder: Path) -> None:
        self._audio, self._folder, self._blocks = audio, folder, iter(audio.channel_blocks)
        self._kept: deque[tuple[int, int, np.ndarray | Path]] = deque()  # each block's first sample, end and samples
        self._decoded = 0  # samples
        self._failure: InputError | None = None

    def cut(self, stretch: Stretch, next_start: float) -> Audio:
        faults: dict[str, str] = {}
        return Audio(str(stretch), self._audio.sample_rate, self._blocks_of(stretch, next_start, faults), faults)

    def _blocks_of(self, stretch: Stretch, next_start: float, faults: dict[str, str]) -> Iterator[np.ndarray]:
        rate = self._audio.sample_rate
        start, end, keep_from = (round(min(seconds * rate, 2**62)) for seconds in (*stretch.span, next_start))
        while self._kept and self._kept[0][1] <= start:
            *_, block = self._kept.popleft()
            if isinstance(block, Path):
                block.unlink()
        earlier_faults = dict(self._audio.faults)
        kept = [(first, block) for first, _, block in takewhile(lambda entry: entry[0] < end, self._kept)]
        for first, block in chain(kept, self._decode(end, keep_from)):
            samples = np.load(block) if isinstance(block, Path) else block
            if len(part := samples[max(start - first, 0) : end - first]):
                yield part
        length = self._decoded / rate
        if self._decoded <= start:
            raise InputError(stretch, f"it starts past the end of the recording, at {length:.2f} s. {WHOLE_FILES_HINT}")
        if length + _SLACK_SECONDS < stretch.span.end < math.inf:
            faults[BAD_TIMES] = f"it ends past the end of the recording, at {length:.2f} s"
        faults.update(self._audio.faults.items() - earlier_faults.items())

    def _decode(self, end: int, keep_from: int) -> Iterator[tuple[int, np.ndarray]]:
        """Yield further blocks up to the sample `end`, each with its first sample."""
        while self._decoded < end:
            if self._failure:
                raise self._failure
            try:
                block = next(self._blocks)
            except StopIteration:
                return
            except InputError as error:  # the stretches before it are sound
                self._failure = error
                raise
            first, self._decoded = self._decoded, self._decoded + len(block)
            if self._decoded > keep_from:
                self._kept.append((first, self._decoded, self._parked(first, block)))
            yield first, block

    def _parked(self, first: int, block: np.ndarray) -> np.ndarray | Path:
        if len(self._kept) < _BLOCKS_IN_MEMORY:
            return block
        path = self._folder / f"{first}.npy"
        np.save(path, block)
        return path
