"""Decoding with PyAV: M4A, video, and the MP3 files of which libsndfile would read only the start."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
    """Yield the first sound track, with silence wherever the file's own clock has none."""
    import av

    with _opened(source, path) as container:
        seconds = (container.start_time or 0) / av.time_base
        may_jump = container.format.flags & av.format.Flags.ts_discont.value
        converters: dict[tuple, av.AudioResampler] = defaultdict(lambda: av.AudioResampler("flt"))
        skipped = 0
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
                    silence = round(gap * frame.rate)
                    for start in range(0, silence, _BLOCK_SAMPLES):
                        yield frame.rate, np.zeros((min(silence - start, _BLOCK_SAMPLES), 1), np.float32)
                seconds += frame.samples / frame.rate + (gap if abs(gap) > _SHORTEST_GAP_SECONDS else 0)
                for floats in converters[frame.format.name, frame.layout.name, frame.rate].resample(frame):
                    yield frame.rate, floats.to_ndarray().reshape(floats.samples, -1)


def outlasts_its_header(path: Path, declared_samples: int, sample_rate: int) -> bool:
    """Whether an MP3 is longer than libsndfile thinks, which goes by the first Xing frame or the first bit rate."""
    xing = xing_frame(path)
    if xing and path.stat().st_size - xing.start() - int.from_bytes(xing[1]) < 512:  # it accounts for the whole file
        return False
    with suppress(InputError), _opened(None, path) as container:
        seconds = sum((packet.duration or 0) * packet.time_base for packet in container.demux(audio=0) if packet.size)
        return seconds * sample_rate > declared_samples + (_XING_SLACK if xing else 0)
    return False


def xing_frame(path: Path) -> re.Match[bytes] | None:
    """Find the frame in which an MP3 states its length."""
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

    options: dict[str, Any] = {"options": {"protocol_whitelist": "file"}}  # or a playlist in disguise could fetch files
    if int(av.__version__.split(".")[0]) < 19:  # later ones take tags in any encoding, and lack this option
        options["metadata_errors"] = "replace"
    try:
        with av.open(source or f"file:{path}", **options) as container:
            if not container.streams.audio:
                raise InputError(path, "it has no sound track")
            yield container
    except av.FFmpegError as error:
        raise InputError(path, f"it is damaged or not audio ({error.strerror})") from error
