"""Decoding with PyAV: M4A, video, and the MP3 files of which libsndfile would read only the start."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import InputError

Piece = tuple[int, np.ndarray]  # a sample rate, and float32 (samples, channels)

_SHORTEST_GAP_SECONDS = 0.1
_LONGEST_BROADCAST_GAP_SECONDS = 10  # in formats whose clock may jump; ffmpeg takes the same
_BLOCK_SAMPLES = 1 << 12
_XING = re.compile(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(....)", re.DOTALL)  # with the stream's bytes
_XING_SLACK = 2400  # samples: its own frame, the encoder's delay and the padding


def decode(source: Any, path: Path, faults: dict[str, str]) -> Iterator[Piece]:
    """The first sound track, with silence wherever the file's own clock has none."""
    import av

    with _opened(source, path) as container:
        seconds = (container.start_time or 0) / av.time_base
        may_jump = container.format.flags & av.format.Flags.ts_discont.value
        form, converter, skipped = None, av.AudioResampler(), 0
        for packet in container.demux(audio=0):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                skipped, frames = skipped + 1, []
                if container.format.name != "mp3":  # whose tags between joined files count as packets
                    faults["damaged"] = f"{skipped:,} of its packets can't be decoded, and are left out"
            for frame in frames:
                gap = 0 if frame.time is None else frame.time - seconds
                if gap > _SHORTEST_GAP_SECONDS and not (may_jump and gap > _LONGEST_BROADCAST_GAP_SECONDS):
                    for start in range(0, count := round(gap * frame.rate), _BLOCK_SAMPLES):
                        yield frame.rate, np.zeros((min(count - start, _BLOCK_SAMPLES), 1), np.float32)
                seconds += frame.samples / frame.rate + (gap if abs(gap) > _SHORTEST_GAP_SECONDS else 0)
                if form != (form := (frame.format.name, frame.layout.name, frame.rate)):
                    converter = av.AudioResampler("flt")
                for each in converter.resample(frame):
                    yield frame.rate, each.to_ndarray().reshape(each.samples, -1)


def outlasts_its_header(path: Path, declared_samples: int, sample_rate: int) -> bool:
    """Of an MP3. libsndfile believes the first Xing frame, or guesses from the first frame's bit rate."""
    if (xing := _xing(path)) and path.stat().st_size - xing.start() - int.from_bytes(xing[1]) < 512:
        return False
    with suppress(InputError), _opened(None, path) as container:
        seconds = sum((each.duration or 0) * each.time_base for each in container.demux(audio=0) if each.size)
        return seconds * sample_rate > declared_samples + (_XING_SLACK if xing else 0)
    return False


def states_its_length(path: Path) -> bool:
    return bool(_xing(path))


def _xing(path: Path) -> re.Match[bytes] | None:
    with path.open("rb") as file:
        return _XING.search(file.read(1 << 18))  # past a cover picture of the usual size


def has_gaps(path: Path) -> bool:
    """Whether the sound starts late or pauses, as far as the packets tell without being decoded."""
    with _opened(None, path) as container:
        end = (container.start_time or 0) / 1e6
        for packet in container.demux(audio=0):
            if packet.pts is not None:
                if packet.pts * packet.time_base - end > _SHORTEST_GAP_SECONDS:
                    return True
                end = (packet.pts + (packet.duration or 0)) * packet.time_base
    return False


@contextmanager
def _opened(source: Any, path: Path) -> Iterator[Any]:
    import av

    # The whitelist keeps a playlist in disguise from fetching anything.
    open_container: Any = partial(av.open, source or f"file:{path}", options={"protocol_whitelist": "file"})
    try:
        try:
            container = open_container()
        except UnicodeDecodeError:  # of a tag. Only PyAV before 19 minds that, and only it has this option
            if source:
                source.seek(0)
            container = open_container(metadata_errors="replace")
        with container:
            if not container.streams.audio:
                raise InputError(path, "it has no sound track")
            yield container
    except av.FFmpegError as error:
        raise InputError(path, f"it is damaged or not audio ({error.strerror})") from error
