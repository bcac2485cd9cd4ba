"""Shards: immutable HDF5 files of packed, time-major feature arrays, each named after its own content."""

import math
import time
import zlib
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..base.atomic import publish
from ..base.content_keys import UNREADABLE, content_keys, key_of_bytes
from ..base.errors import AacpipeError, DamagedArtifact
from ..features.kind import EXTRACTOR_VERSION
from ..features.kinds import Features, features_from
from .hdf5 import open_hdf5, read_hdf5_record, serialise

SHARD_BYTES = 16 << 20  # small enough for the allocator to reuse one shard's buffers for the next
SHARD_SECONDS = 4  # the most work that a kill can cost


class Location(NamedTuple):
    shard: str  # file name
    start: int  # first row of the shard's `features`
    frames: int
    checksum: int  # CRC-32 of the rows


class ShardWriter:
    """Collects arrays and publishes a shard whenever enough bytes or time have gone into one."""

    def __init__(self, folder: Path, settings: Features) -> None:
        self._folder, self._settings = folder, settings
        self._arrays: dict[str, np.ndarray] = {}
        self._bytes, self._opened = 0, time.monotonic()
        self.published: list[Path] = []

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
            if self._settings.seconds_a_frame:
                columns["moments"] = np.stack(list(map(_sums_of, arrays)))
            arrays.clear()  # two copies in memory are enough
            content = serialise(columns, settings_record(self._settings))
            path = self._folder / f"{key_of_bytes(content)}.h5"
            publish(path, content)
            self.published.append(path)


class _Layout(NamedTuple):
    offset: int  # of `features`, in bytes
    row_shape: tuple[int, ...]
    sums_offset: int | None  # None if the shard has no sums
    starts: np.ndarray


class ShardFolder:
    """Reads arrays at their byte offsets. It keeps no file open, so it can be forked, pickled and shared by threads."""

    def __init__(self, shards: Path, key_cache: Path | None = None) -> None:
        self.shards, self._key_cache = shards, key_cache
        self._layouts: dict[str, _Layout] = {}
        self._verified: set[Location] = set()
        self._moved: dict[str, Location] = {}

    def writer(self, settings: Features) -> ShardWriter:
        return ShardWriter(self.shards, settings)

    def sort_shards(self, *, reread: bool = False) -> tuple[list[Path], list[Path]]:
        """Return the intact and the damaged shards. `reread` also finds damage that left the time stamps alone."""
        paths, intact, damaged = self._paths(), list[Path](), list[Path]()
        for path, key in zip(paths, content_keys(paths, self._key_cache, reread=reread), strict=True):
            if key == UNREADABLE and path.exists():
                raise AacpipeError(f"Cannot read {path}. Check its permissions and its disk, or else delete it.")
            (intact if key == path.stem else damaged).append(path)
        return intact, damaged

    def stored_arrays(self) -> dict[str, Location]:
        """Return the location of each array in the intact shards, by its content key."""
        return locations_in(self.sort_shards()[0])

    def read(self, key: str, location: Location, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Return frames of the array with that key, which `prune` may have moved from `location` to another shard."""
        while True:
            location = self._moved.get(key, location)
            try:
                return self._frames(location, start, stop)
            except DamagedArtifact:
                self._moved = {} if (self.shards / location.shard).exists() else locations_in(self._paths())
                if self._moved.get(key, location) == location:
                    raise

    def sums(self, locations: Iterable[Location]) -> np.ndarray:
        """Return the sum of these arrays' frames and that of their squares, (2, channels, width)."""
        return sum(map(self._sums_at, locations), np.zeros(1))

    def salvage(self, damaged: Path, settings: Features, besides: Container[str]) -> None:
        """Replace a damaged shard by one of the arrays that are still intact, which may have no other copy."""
        with self.writer(settings) as writer:
            for key, location in locations_in([damaged]).items():
                with suppress(DamagedArtifact, ValueError, OSError, MemoryError):  # its offsets may be anything
                    if key not in besides:
                        writer.add(key, self._frames(location))
        if damaged not in writer.published:
            damaged.unlink(missing_ok=True)

    def _paths(self) -> list[Path]:
        return sorted(self.shards.glob("[!.]*.h5"))

    def _frames(self, location: Location, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Return frames `start` to `stop` of one array. The first call for an array verifies all of it."""
        layout, stop = self._layout(location), location.frames if stop is None else min(stop, location.frames)
        if stop - start < location.frames and location not in self._verified:
            return self._frames(location)[start:stop]
        rows = self._rows(location, layout.offset, location.start + start, (stop - start, *layout.row_shape), "<f4")
        if len(rows) == location.frames and zlib.crc32(rows.data) != location.checksum:
            raise DamagedArtifact(f"{self.shards / location.shard} is damaged.")
        self._verified.add(location)
        return rows

    def _sums_at(self, location: Location) -> np.ndarray:
        layout = self._layout(location)
        if layout.sums_offset is None:
            return _sums_of(self._frames(location))
        row = int(layout.starts.searchsorted(location.start))
        return self._rows(location, layout.sums_offset, row, (1, 2, *layout.row_shape), "<f8")[0]

    def _layout(self, location: Location) -> _Layout:
        if location.shard not in self._layouts:
            with open_hdf5(self.shards / location.shard) as file:
                features, sums_offset = file["features"], file["moments"].id.get_offset() if "moments" in file else None
                layout = _Layout(features.id.get_offset(), features.shape[1:], sums_offset, file["offsets"][()])
            self._layouts[location.shard] = layout
        return self._layouts[location.shard]

    def _rows(self, location: Location, offset: int, first: int, shape: tuple[int, ...], dtype: str) -> np.ndarray:
        path, rows = self.shards / location.shard, np.empty(shape, dtype)
        with suppress(FileNotFoundError), path.open("rb") as stream:
            stream.seek(offset + first * math.prod(shape[1:]) * rows.itemsize)
            if stream.readinto(rows.data) == rows.nbytes:
                return rows
        raise DamagedArtifact(f"{path} is damaged or gone.")


def shard_contents(path: Path) -> dict[str, Location]:
    with open_hdf5(path) as file:
        keys, offsets, checksums = (file[name][()].tolist() for name in ("keys", "offsets", "checksums"))
        spans = zip(keys, offsets, offsets[1:], checksums, strict=False)
        return {key.decode(): Location(path.name, start, end - start, checksum) for key, start, end, checksum in spans}


def locations_in(shards: Iterable[Path]) -> dict[str, Location]:
    """Find each array by its key. A shard that can't be opened is passed over, since `prune` may just have taken it."""
    locations: dict[str, Location] = {}
    for path in shards:
        with suppress(DamagedArtifact):
            locations |= shard_contents(path)
    return locations


def settings_record(settings: Features) -> dict[str, Any]:
    return {"settings": asdict(settings), "extractor_version": EXTRACTOR_VERSION}


def stored_settings(path: Path) -> Features:
    """Return the settings that a shard or an index was made with."""
    return features_from(read_hdf5_record(path)["settings"], str(path))


def _sums_of(frames: np.ndarray) -> np.ndarray:
    values = frames.astype(np.float64)
    return np.stack([values.sum(axis=0), np.einsum("t...,t...->...", values, values)])
