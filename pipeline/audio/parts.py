"""Files that `cat` has joined, and those that misstate their length, as pipes, crashes and 32-bit sizes leave them.

A decoder trusts the first header, and drops the rest without a word. So each part is shown to it as a sound file.
"""

import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, Literal

from . import flac

WAV_FORMS = (b"RIFF", b"RF64")
_WAV = re.compile(rb"R(IFF|F64)....WAVE", re.DOTALL)
_FLAC = re.compile(rb"fLaC[\0\x80]\0\0\x22")
_OTHERS = (rb"OggS\0\x02", rb"FORM....AIF[FC]", rb"RIFX....WAVE", rb"caff\0\x01\0\0", rb"\.snd\0\0\0")
_STARTS = (_WAV, _FLAC, *(re.compile(start, re.DOTALL) for start in _OTHERS))
_SHORTEST_PART = 256  # bytes; the tracks of one Ogg stream start closer together
_LONGEST_MATCH = 16
_PLACEHOLDER = 0x7EFF_0000  # writers that cannot seek back declare about 2 or 4 GiB
_MOST_CHUNKS = 256
_LONGEST_TRAILER = 16 << 20  # of a file whose header can't tell where its samples end

_Order = Literal["little", "big"]


@dataclass(frozen=True)
class Part:
    start: int  # in bytes, like all of these
    end: int
    form: bytes = b""  # its first four
    header: bytes = b""  # to be read in place of its own, if that would stop a decoder too soon
    changes_rate: bool = False  # of a FLAC
    # Of a WAV, AIFF or AU.
    declared: int = 0  # of samples, by the header
    actual: int = 0  # and by the file
    trailer: bytes = b""  # the name of what looks like a large chunk after the declared samples

    @property
    def is_truncated(self) -> bool:
        return self.actual < self.declared and not _PLACEHOLDER <= self.declared < 1 << 32


def parts_of(path: Path) -> list[Part]:
    """Return the sound files that a file consists of, or none for a format without a header to go by, such as MP3."""
    with path.open("rb") as file:
        size, offset = os.fstat(file.fileno()).st_size, _past_id3_tag(file)
        file.seek(offset)
        head = file.read(12)
        if not (start := next((each for each in ([_FLAC] if offset else _STARTS) if each.match(head)), None)):
            return []
        first = _part(file, offset, size)
        searched_from = min(first.declared, first.actual) if start is _WAV else offset  # a sound WAV costs no reading
        starts = [offset]
        for place, _ in _matches(start, file, searched_from, size):
            if place - starts[-1] >= _SHORTEST_PART:
                starts.append(place)
        return [_part(file, *span) for span in pairwise([*starts, size])] if starts[1:] else [first]


def _past_id3_tag(file: BinaryIO) -> int:
    head = file.read(10)
    return 10 + sum(byte << 7 * place for place, byte in enumerate(head[:5:-1])) if head.startswith(b"ID3") else 0


def _matches(pattern: re.Pattern[bytes], file: BinaryIO, start: int, end: int) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Yield each match with its place in the file. One at the seam of two blocks may come twice."""
    for position in range(start, end, 1 << 20):
        file.seek(position)
        for match in pattern.finditer(file.read(min((1 << 20) + _LONGEST_MATCH, end - position))):
            yield position + match.start(), match


def _part(file: BinaryIO, start: int, end: int) -> Part:
    file.seek(start)
    head = file.read(flac.HEADER_BYTES)
    form = head[:4]
    if form == b"fLaC":
        changes_rate, is_longer = flac.compare(head, (match for _, match in _matches(flac.FRAME, file, start, end)))
        return Part(start, end, form, flac.without_count(head) if is_longer else b"", changes_rate)
    order: _Order = "little" if form in WAV_FORMS else "big"
    if not (found := _find_samples(file, start, head, order)):
        return Part(start, end, form)
    first, field, declared = found
    actual, trailer = _true_length(file, first, end, declared, order, has_32_bits=form != b"RF64")
    if actual <= declared and actual < 1 << 31:  # libsndfile takes the length in an AU for a signed number
        return Part(start, end, form, declared=declared, actual=actual, trailer=trailer)
    file.seek(start)
    header = bytearray(file.read(field))
    if form in (b"RIFF", b"RIFX"):
        header[4:8] = (8).to_bytes(4, order)
    # Each of the 32-bit formats has its own way to tell libsndfile that the samples go on to the end.
    header += {b"RF64": actual.to_bytes(8, order), b".snd": b"\xff" * 4}.get(form, bytes(4))
    return Part(start, first + actual, form, bytes(header), declared=declared, actual=actual, trailer=trailer)


def _find_samples(file: BinaryIO, start: int, head: bytes, order: _Order) -> tuple[int, int, int] | None:
    """Return where the samples begin, where in the part their length is stated, and that length."""
    if head.startswith(b".snd"):
        length = int.from_bytes(head[8:12])
        return None if length == 0xFFFF_FFFF else (start + int.from_bytes(head[4:8]), 8, length)
    file.seek(start + 12)
    large = None
    for _ in range(_MOST_CHUNKS if head.startswith((b"R", b"FORM")) else 0):
        if len(header := file.read(8)) < 8:
            break
        name, length, here = header[:4], int.from_bytes(header[4:], order), file.tell()
        if name == b"ds64":  # RF64 keeps its lengths here
            large = here - start + 8, int.from_bytes(file.read(16)[8:], order)
        if name == b"data" or (name == b"SSND" and length):  # an AIFF of length 0 is read to its end as it is
            return here, *(large or (here - start - 4, length))
        file.seek(here + length + length % 2)
    return None


def _true_length(
    file: BinaryIO, first: int, end: int, declared: int, order: _Order, *, has_32_bits: bool
) -> tuple[int, bytes]:
    """Return how many bytes of samples begin at `first`, and the name of a chunk after the declared ones."""
    room = end - first
    after = room - declared
    has_overflowed = has_32_bits and room >= 1 << 32
    if after < 0 or (declared and after <= 4096 and not has_overflowed):  # a little padding, or small tags
        return min(declared, room), b""
    trailer = _chunk_name(file, end - after, end, order)
    if has_overflowed:
        rest = after % (1 << 32)  # what follows the samples, if their length has wrapped around
        has_wrapped = rest < _LONGEST_TRAILER and _chunk_name(file, end - rest, end, order)
        return room - (rest if has_wrapped else _length_of_last_chunks(file, end, order)), trailer
    is_chance = has_32_bits and declared >= _PLACEHOLDER and after > _LONGEST_TRAILER  # samples can look like a chunk
    return declared if trailer and not is_chance else room, trailer


def _chunk_name(file: BinaryIO, position: int, end: int, order: _Order) -> bytes:
    """Return the name of the chunk or tag at that position, or nothing if there are more samples."""
    file.seek(position)
    following = file.read(9)
    for header in (following[:8], following[1:]):  # an odd length may or may not be followed by a pad byte
        is_chunk = re.fullmatch(rb"[ -~]{4}", header[:4]) and int.from_bytes(header[4:], order) <= end - position
        if is_chunk or header.startswith((b"ID3", b"APETAGEX")):
            return header[:4]
    return b""


def _length_of_last_chunks(file: BinaryIO, end: int, order: _Order) -> int:
    """Find the chunks that end a file, backwards: each is as long as the distance to the next."""
    file.seek(end - _LONGEST_TRAILER)
    tail = file.read(_LONGEST_TRAILER)
    chunk = rb"(?=\w[ -~]{3}(...\0))" if order == "little" else rb"(?=\w[ -~]{3}(\0...))"
    boundary = len(tail)
    for match in reversed(list(re.finditer(chunk, tail, re.DOTALL))):
        if boundary - match.end(1) - int.from_bytes(match[1], order) in (0, 1):
            boundary = match.start()
    return len(tail) - boundary


class PartFile(io.RawIOBase):
    """Reads as one part would by itself, with a header that lets all of it be read."""

    def __init__(self, file: io.BufferedIOBase, part: Part) -> None:
        self._file, self._part = file, part
        self.seek(0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = (self._part.start, self._file.tell(), self._part.end)[whence]
        return self._file.seek(max(origin + offset, self._part.start)) - self._part.start

    def readinto(self, buffer: Any) -> int:
        position, view = self.tell(), memoryview(buffer)
        count = self._file.readinto(view[: max(self._part.end - self._part.start - position, 0)])
        corrected = self._part.header[position : position + count]
        view[: len(corrected)] = corrected
        return count
