"""WAV files whose header misstates their length, as a pipe, a crashed recorder or a broken copy leaves them."""

import io
import os
import struct
from dataclasses import dataclass
from typing import Any, BinaryIO

_PLACEHOLDER = 0x7FFF_0000  # writers that cannot seek back declare about 2 or 4 GiB
_MOST_CHUNKS = 256


@dataclass(frozen=True)
class DataChunk:
    start: int  # bytes from the start of the file to the first sample
    declared: int  # bytes, by the header
    actual: int  # bytes, by the file

    @property
    def understated(self) -> bool:
        return self.actual > self.declared

    @property
    def truncated(self) -> bool:
        return self.actual < self.declared < _PLACEHOLDER


def find_data_chunk(file: BinaryIO) -> DataChunk | None:
    """Locate the samples of a RIFF WAV file. Any other format gives None."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(12)
    if head[:4] != b"RIFF" or head[8:] != b"WAVE":
        return None
    for _ in range(_MOST_CHUNKS):
        header = file.read(8)
        if len(header) < 8:
            break
        name, length = struct.unpack("<4sI", header)
        if name == b"data":
            start = file.tell()
            after = size - start - length
            is_wrong = after < 0 or _samples_go_on(file, length, after)
            return DataChunk(start, length, size - start if is_wrong else length)
        file.seek(length + length % 2, os.SEEK_CUR)
    return None


def _samples_go_on(file: BinaryIO, declared: int, after: int) -> bool:
    """Whether the bytes after the declared samples are more samples, rather than tags or a little padding."""
    if declared and after <= 4096:
        return False
    file.seek(declared, os.SEEK_CUR)
    following = file.read(9)
    for header in (following[:8], following[1:]):  # an odd length may or may not be followed by a pad byte
        is_chunk = header[:4].rstrip(b" _").isalnum() and int.from_bytes(header[4:], "little") <= after
        if is_chunk or header.startswith((b"ID3", b"APETAGEX")):
            return False
    return True


class CorrectedWav(io.FileIO):
    """Reads as the file would with its true length in the header."""

    def __init__(self, path: os.PathLike[str], chunk: DataChunk) -> None:
        super().__init__(path)
        self._corrections = dict(enumerate(struct.pack("<I", min(chunk.actual, 0xFFFF_FFFF)), start=chunk.start - 4))
        self._header_end = chunk.start

    def readinto(self, buffer: Any) -> int:
        position = self.tell()
        count = super().readinto(buffer) or 0
        if position < self._header_end:
            for offset, byte in self._corrections.items():
                if position <= offset < position + count:
                    memoryview(buffer)[offset - position] = byte
        return count
