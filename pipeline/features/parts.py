"""Files that `cat` has joined, and WAV files that misstate their length, as pipes and crashed recorders leave them.

A decoder trusts the first header, and drops the rest without a word. So each part is shown to it as a sound file.
"""

import io
import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

_WAV = re.compile(rb"R(IFF|F64)....WAVE", re.DOTALL)
_OTHERS = (rb"OggS\0\x02", rb"fLaC[\0\x80]\0\0\x22", rb"FORM....AIF[FC]", rb"caff\0\x01\0\0", rb"\.snd\0\0\0")
_STARTS = (_WAV, *(re.compile(start, re.DOTALL) for start in _OTHERS))
_SHORTEST_PART = 256  # bytes; the tracks of one Ogg stream start closer together
_PLACEHOLDER = 0x7FFF_0000  # writers that cannot seek back declare about 2 or 4 GiB
_MOST_CHUNKS = 256


@dataclass(frozen=True)
class Part:
    start: int  # in bytes, like all of these
    end: int
    # Of a WAV alone.
    length_field: slice | None = None  # from the part's start
    declared: int = 0  # of samples, by the header
    actual: int = 0  # and by the file
    trailer: bytes = b""  # the name of a large chunk after the samples

    @property
    def is_understated(self) -> bool:
        return self.actual > self.declared

    @property
    def is_truncated(self) -> bool:
        return self.actual < self.declared and not _PLACEHOLDER <= self.declared < 1 << 32


def parts_of(path: Path) -> list[Part]:
    """None at all for a format that has no header to go by, such as MP3, or that is not libsndfile's."""
    with path.open("rb") as file:
        head, size = file.read(12), file.seek(0, os.SEEK_END)
        if not (start := next((each for each in _STARTS if each.match(head)), None)):
            return []
        first = _wav_part(file, 0, size) if start is _WAV else Part(0, size)
        starts = [0]
        for place in _places_of(start, file, min(first.declared, first.actual)):  # a sound WAV costs no reading
            if place - starts[-1] >= _SHORTEST_PART:
                starts.append(place)
        if len(starts) == 1:
            return [first]
        return [_wav_part(file, *span) if start is _WAV else Part(*span) for span in pairwise([*starts, size])]


def _places_of(pattern: re.Pattern[bytes], file: BinaryIO, position: int) -> Iterator[int]:
    while file.seek(position) >= 0 and len(block := file.read(1 << 20)) > 12:
        yield from (position + match.start() for match in pattern.finditer(block))
        position += len(block) - 12


def _wav_part(file: BinaryIO, start: int, end: int) -> Part:
    file.seek(start + 12)
    large = None
    for _ in range(_MOST_CHUNKS):
        if len(header := file.read(8)) < 8:
            break
        (name, length), here = struct.unpack("<4sI", header), file.tell()
        if name == b"ds64":  # RF64 keeps its lengths here
            large = slice(here - start + 8, here - start + 16), int.from_bytes(file.read(16)[8:], "little")
        if name == b"data":
            field, length = large or (slice(here - start - 4, here - start), length)
            after = end - here - length
            if after < 0 or (length and after <= 4096):  # a little padding, or small tags
                return Part(start, end, field, length, min(length, end - here))
            file.seek(here + length)
            trailer = _chunk_name(file.read(9), after)
            return Part(start, end, field, length, length if trailer else end - here, trailer)
        file.seek(here + length + length % 2)
    return Part(start, end)


def _chunk_name(following: bytes, room: int) -> bytes:
    """Empty if what follows the declared samples is more samples."""
    for header in (following[:8], following[1:]):  # an odd length may or may not be followed by a pad byte
        is_chunk = re.fullmatch(rb"[ -~]{4}", header[:4]) and int.from_bytes(header[4:], "little") <= room
        if is_chunk or header.startswith((b"ID3", b"APETAGEX")):
            return header[:4]
    return b""


class PartFile(io.RawIOBase):
    """Reads as one part would by itself, with its true length in the header."""

    def __init__(self, file: io.BufferedIOBase, part: Part) -> None:
        self._file, self._part, self._header = file, part, b""
        if (field := part.length_field) and part.is_understated:
            file.seek(part.start)
            width = field.stop - field.start
            self._header = file.read(field.start) + min(part.actual, 256**width - 1).to_bytes(width, "little")
        self.seek(0)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = (self._part.start, self._file.tell(), self._part.end)[whence]
        return self._file.seek(max(origin + offset, self._part.start)) - self._part.start

    def readinto(self, buffer: Any) -> int:
        position, view = self.tell(), memoryview(buffer)
        count = self._file.readinto(view[: max(self._part.end - self._part.start - position, 0)])
        corrected = self._header[position : position + count]
        view[: len(corrected)] = corrected
        return count
