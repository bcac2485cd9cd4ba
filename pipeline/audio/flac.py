"""Checking a FLAC stream's header against its frames. libsndfile believes the header, whatever the frames say."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

HEADER_BYTES = 26  # up to the end of the count of samples

# A frame starts with a sync code, the codes of its size, rate and channels, and its number, spelt as in UTF-8.
FRAME = re.compile(
    rb"\xff[\xf8\xf9]([\x10-\xff])[\0-\xae]"
    rb"([\0-\x7f]|[\xc0-\xdf].|[\xe0-\xef]..|[\xf0-\xf7]...|[\xf8-\xfb]....|[\xfc\xfd].....|\xfe......)(?=(.....))",
    re.DOTALL,
)
_RATES = (0, 88_200, 176_400, 192_000, 8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 96_000)
_SPELT_RATES = {12: (1, 1000), 13: (2, 1), 14: (2, 10), 15: (0, 1)}  # by code: the bytes, and their unit in hertz
_SPELT_SIZES = {6: 1, 7: 2}  # by code: the bytes
_COUNT_BITS = 36


def compare(header: bytes, frames: Iterable[re.Match[bytes]]) -> tuple[bool, bool]:
    """Return whether the frames have another rate than the header says, and whether they hold more samples."""
    fields, smallest_frame = int.from_bytes(header[18:]), int.from_bytes(header[8:10])
    rate, declared = fields >> 44, fields % 2**_COUNT_BITS
    # Coded sound can look like a frame's start, but hardly like two in a row with rising numbers.
    pairs = pairwise(_rates_and_numbers(frames, rate))
    counts = Counter(first[0] for first, second in pairs if first[0] == second[0] and first[1] < second[1])
    own_frames = counts.pop(rate, 0)
    return max(counts.values(), default=0) > 1, 0 < declared < own_frames * smallest_frame


def without_count(header: bytes) -> bytes:
    """Return the header of a stream of unknown length, which is read to its end."""
    return header[:18] + (int.from_bytes(header[18:]) >> _COUNT_BITS << _COUNT_BITS).to_bytes(8)


def _rates_and_numbers(frames: Iterable[re.Match[bytes]], usual_rate: int) -> Iterator[tuple[int, bytes]]:
    for frame in frames:
        (size_code, rate_code), rest = divmod(frame[1][0], 16), frame[3]
        start = end = _SPELT_SIZES.get(size_code, 0)
        if rate_code in _SPELT_RATES:
            end += _SPELT_RATES[rate_code][0]
            rate = int.from_bytes(rest[start:end]) * _SPELT_RATES[rate_code][1]
        else:
            rate = _RATES[rate_code] or usual_rate
        if _checksum(frame[0] + rest[:end]) == rest[end]:
            yield rate, frame[2]


def _checksum(content: bytes) -> int:
    """Return the CRC-8 with the polynomial x⁸ + x² + x + 1."""
    crc = 0
    for byte in content:
        crc ^= byte
        crc ^= crc << 1 ^ crc << 2
        over = crc >> 8
        crc = (crc ^ over ^ over << 1 ^ over << 2) & 0xFF
    return crc
