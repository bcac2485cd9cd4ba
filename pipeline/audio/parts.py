"""Files that `cat` has joined, and those that misstate their length, as pipes, crashes and 32-bit sizes leave them.

A decoder trusts the first header, and drops the rest without a word. So each part is shown to it as a sound file.
"""

import io
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, Literal

WAV_FORMS = (b"RIFF", b"RF64")
_WAV = re.compile(rb"R(IFF|F64)....WAVE", re.DOTALL)
_FLAC = re.compile(rb"fLaC[\0\x80]\0\0\x22")
_OTHERS = (rb"OggS\0\x02", rb"FORM....AIF[FC]", rb"RIFX....WAVE", rb"caff\0\x01\0\0", rb"\.snd\0\0\0")
_SIGNATURES = (_WAV, _FLAC, *(re.compile(start, re.DOTALL) for start in _OTHERS))
_SHORTEST_PART = 256  # bytes; the tracks of one Ogg stream start closer together
_LONGEST_MATCH = 16
_PLACEHOLDER = 0x7EFF_0000  # writers that cannot seek back declare about 2 or 4 GiB
_MOST_CHUNKS = 256
_LONGEST_TRAILER = 16 << 20  # of a file whose header can't tell where its samples end

# A FLAC frame starts with a sync code, the codes of its size, rate and channels, and its number, spelt as in UTF-8.
_FLAC_FRAME = re.compile(
    rb"\xff[\xf8\xf9]([\x10-\xff])[\0-\xae]"
    rb"([\0-\x7f]|[\xc0-\xdf].|[\xe0-\xef]..|[\xf0-\xf7]...|[\xf8-\xfb]....|[\xfc\xfd].....|\xfe......)(?=(.....))",
    re.DOTALL,
)
_RATES = (0, 88_200, 176_400, 192_000, 8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 96_000)
_SPELT_RATES = {12: (1, 1000), 13: (2, 1), 14: (2, 10), 15: (0, 1)}  # by code: the bytes, and their unit in hertz
_SPELT_SIZES = {6: 1, 7: 2}  # by code: the bytes
_COUNT_BITS = 36  # of the number of samples, with which the first 26 bytes of a FLAC end

_Order = Literal["little", "big"]


@dataclass(frozen=True)
class Part:
    """One sound file within a file. All places and lengths are in bytes."""

    start: int
    end: int
    form: bytes = b""  # its first four bytes
    header: bytes = b""  # to be read in place of its own, if that would stop a decoder too soon
    changes_rate: bool = False  # of a FLAC
    declared: int = 0  # the length of the samples of a WAV, AIFF or AU, by its header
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
        signatures = [signature for signature in ([_FLAC] if offset else _SIGNATURES) if signature.match(head)]
        if not signatures:
            return []
        first = _part(file, offset, size)
        searched_from = min(first.declared, first.actual) if _WAV in signatures else offset  # spares reading a good WAV
        starts = [offset]
        for place, _ in _matches(signatures[0], file, searched_from, size):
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
    head = file.read(26)
    form = head[:4]
    if form == b"fLaC":
        return _flac_part(file, start, end, head)
    order: _Order = "little" if form in WAV_FORMS else "big"
    if not (samples := _find_samples(file, start, head, order)):
        return Part(start, end, form)
    first, length_field, declared = samples
    actual, trailer = _true_length(file, first, end, declared, order, has_32_bits=form != b"RF64")
    if actual <= declared and actual < 1 << 31:  # libsndfile takes the length in an AU for a signed number
        return Part(start, end, form, declared=declared, actual=actual, trailer=trailer)
    file.seek(start)
    header = bytearray(file.read(length_field))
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
    rf64_length = None
    for _ in range(_MOST_CHUNKS if head.startswith((b"R", b"FORM")) else 0):
        if len(header := file.read(8)) < 8:
            break
        name, length, here = header[:4], int.from_bytes(header[4:], order), file.tell()
        if name == b"ds64":  # RF64 keeps its lengths here
            rf64_length = here - start + 8, int.from_bytes(file.read(16)[8:], order)
        if name == b"data" or (name == b"SSND" and length):  # an AIFF of length 0 is read to its end as it is
            return here, *(rf64_length or (here - start - 4, length))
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


def _flac_part(file: BinaryIO, start: int, end: int, head: bytes) -> Part:
    """Check a FLAC's header against its frames. libsndfile believes the header, whatever the frames say."""
    fields, smallest_frame = int.from_bytes(head[18:]), int.from_bytes(head[8:10])
    rate, declared = fields >> 44, fields % 2**_COUNT_BITS
    # Coded sound can look like a frame's start, but hardly like two in a row with rising numbers.
    pairs = pairwise(_flac_frames(file, start, end, rate))
    frames_by_rate = Counter(first[0] for first, second in pairs if first[0] == second[0] and first[1] < second[1])
    fewest_samples = frames_by_rate.pop(rate, 0) * smallest_frame
    is_longer = 0 < declared < fewest_samples
    changes_rate = max(frames_by_rate.values(), default=0) > 1
    without_count = head[:18] + (fields - declared).to_bytes(8)  # such a stream is read to its end
    return Part(start, end, b"fLaC", without_count if is_longer else b"", changes_rate)


def _flac_frames(file: BinaryIO, start: int, end: int, usual_rate: int) -> Iterator[tuple[int, bytes]]:
    """Yield the rate and the number of each frame whose header has the right checksum."""
    for _, frame in _matches(_FLAC_FRAME, file, start, end):
        codes, number, rest = frame.groups()
        size_code, rate_code = divmod(codes[0], 16)
        rate_at = crc_at = _SPELT_SIZES.get(size_code, 0)
        if rate_code in _SPELT_RATES:
            length, unit = _SPELT_RATES[rate_code]
            crc_at += length
            rate = int.from_bytes(rest[rate_at:crc_at]) * unit
        else:
            rate = _RATES[rate_code] or usual_rate
        if _crc8(frame[0] + rest[:crc_at]) == rest[crc_at]:
            yield rate, number


def _crc8(content: bytes) -> int:
    """Return the CRC-8 with the polynomial x⁸ + x² + x + 1."""
    crc = 0
    for byte in content:
        crc ^= byte
        crc ^= crc << 1 ^ crc << 2
        over = crc >> 8
        crc = (crc ^ over ^ over << 1 ^ over << 2) & 0xFF
    return crc


class PartFile(io.RawIOBase):
    """A file that holds only one part of another, with a header that lets all of it be read."""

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
