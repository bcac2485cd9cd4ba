"""Shards: immutable HDF5 files of packed, time-major feature arrays, each named after its own content."""

import json
import math
import time
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..base.atomic import publish
from ..base.content_keys import UNREADABLE, content_keys, key_of_bytes
from ..base.errors import AacpipeError, DamagedArtifact
from .hdf5 import open_hdf5, serialise

SHARD_BYTES = 16 << 20  # small enough for the allocator to reuse one shard's buffers for the next
SHARD_SECONDS = 4  # the most work that a kill can cost


class Location(NamedTuple):
    shard: str  # file name
    start: int  # first row of the shard's `features`
    frames: int
    checksum: int  # CRC-32 of the rows


class ShardWriter:
    """Collects arrays and publishes a shard whenever enough bytes or time have gone into one."""

    def __init__(self, folder: Path, record: Mapping[str, Any], *, with_moments: bool = False) -> None:
        self._folder, self._record, self._with_moments = folder, record, with_moments
        self._arrays: dict[str, np.ndarray] = {}
        self.published: list[Path] = []
        self._bytes = 0
        self._opened = time.monotonic()

    def __enter__(self) -> "ShardWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()  # also on Ctrl-C

    def add(self, key: str, array: np.ndarray) -> None:
        self._arrays[key] = np.ascontiguousarray(array, "<f4")
        self._bytes += array.nbytes
        if self._bytes >= SHARD_BYTES or time.monotonic() - self._opened >= SHARD_SECONDS:
            self.flush()

    def flush(self) -> None:
        keys, arrays = list(self._arrays), list(self._arrays.values())
        self._arrays, self._bytes, self._opened = {}, 0, time.monotonic()
        if arrays:
            columns = {
                "features": np.concatenate(arrays),
                "keys": np.array(keys, "S"),
                "offsets": np.cumsum([0, *map(len, arrays)], dtype=np.int64),
                "checksums": np.array([zlib.crc32(array.data) for array in arrays], np.uint32),
            }
            if self._with_moments:
                columns["moments"] = np.stack(list(map(moments_of, arrays)))
            arrays.clear()  # two copies in memory are enough
            content = serialise(columns, self._record)
            path = self._folder / f"{key_of_bytes(content)}.h5"
            publish(path, content)
            self.published.append(path)


def sort_shards(folder: Path, cache_file: Path | None, *, reread: bool = False) -> tuple[list[Path], list[Path]]:
    """Return the intact shards and the damaged ones, whose content no longer fits their name."""
    paths = _shards_in(folder)
    keys = dict(zip(paths, content_keys(paths, cache_file, reread=reread), strict=True))
    if unreadable := [path for path in paths if keys[path] == UNREADABLE and path.exists()]:
        raise AacpipeError(f"Cannot read {unreadable[0]}. Check its permissions and its disk, or else delete it.")
    return [path for path in paths if keys[path] == path.stem], [path for path in paths if keys[path] != path.stem]


def shard_contents(path: Path) -> dict[str, Location]:
    with open_hdf5(path) as file:
        keys, offsets, checksums = (file[name][()].tolist() for name in ("keys", "offsets", "checksums"))
    spans = zip(keys, offsets, offsets[1:], checksums, strict=False)
    return {key.decode(): Location(path.name, start, end - start, checksum) for key, start, end, checksum in spans}


def shard_record(path: Path) -> dict[str, Any]:
    with open_hdf5(path) as file:
        return json.loads(file.attrs["record"])


def current_locations(folder: Path) -> dict[str, Location]:
    """Find each array by its key, for a reader that holds no lock and so may see shards come and go."""
    locations: dict[str, Location] = {}
    for path in _shards_in(folder):
        with suppress(DamagedArtifact):
            locations |= shard_contents(path)
    return locations


def _shards_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.h5") if not path.name.startswith("."))


class _Layout(NamedTuple):
    offset: int  # of `features`, in bytes
    row_shape: tuple[int, ...]
    moments_offset: int | None  # None if the shard has no sums
    starts: np.ndarray


class ShardReader:
    """Reads rows at their byte offset. It keeps no file open, so it can be forked, pickled and shared by threads."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._layouts: dict[str, _Layout] = {}
        self._verified: set[Location] = set()

    def read(self, location: Location, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Return frames `start` to `stop` of one array. The first call for an array verifies all of it."""
        layout, stop = self._layout(location), location.frames if stop is None else min(stop, location.frames)
        if stop - start < location.frames and location not in self._verified:
            return self.read(location)[start:stop]
        rows = self._rows(location, layout.offset, location.start + start, (stop - start, *layout.row_shape), "<f4")
        if len(rows) == location.frames and zlib.crc32(rows.data) != location.checksum:
            raise DamagedArtifact(f"{self._folder / location.shard} is damaged.")
        self._verified.add(location)
        return rows

    def moments(self, locations: Iterable[Location]) -> np.ndarray:
        return sum(map(self._moments, locations), np.zeros(1))

    def _moments(self, location: Location) -> np.ndarray:
        layout = self._layout(location)
        if layout.moments_offset is None:
            return moments_of(self.read(location))
        row = int(layout.starts.searchsorted(location.start))
        return self._rows(location, layout.moments_offset, row, (1, 2, *layout.row_shape), "<f8")[0]

    def _layout(self, location: Location) -> _Layout:
        if location.shard not in self._layouts:
            with open_hdf5(self._folder / location.shard) as file:
                features, moments = file["features"], file["moments"].id.get_offset() if "moments" in file else None
                layout = _Layout(features.id.get_offset(), features.shape[1:], moments, file["offsets"][()])
            self._layouts[location.shard] = layout
        return self._layouts[location.shard]

    def _rows(self, location: Location, offset: int, first: int, shape: tuple[int, ...], dtype: str) -> np.ndarray:
        path, rows = self._folder / location.shard, np.empty(shape, dtype)
        with suppress(FileNotFoundError), path.open("rb") as stream:
            stream.seek(offset + first * math.prod(shape[1:]) * rows.itemsize)
            if stream.readinto(rows.data) == rows.nbytes:
                return rows
        raise DamagedArtifact(f"{path} is damaged or gone.")


def moments_of(frames: np.ndarray) -> np.ndarray:
    """The sum of the frames and that of their squares, (2, channels, width)."""
    values = frames.astype(np.float64)
    return np.stack([values.sum(axis=0), np.einsum("t...,t...->...", values, values)])
