"""Reading and writing HDF5. A file is built in memory and never changed, so a crash can't leave half of one."""

import io
import json
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..base.atomic import publish
from ..base.errors import DamagedArtifact
from ..base.records import FORMAT_VERSION, check_version
from ..corpora.corpus import ClipId

Column = np.ndarray | list[str]

_COMPRESSION = {"compression": "gzip", "compression_opts": 1, "shuffle": True}


def serialise(columns: Mapping[str, Column], record: Mapping[str, Any], *, compress: bool = False) -> memoryview:
    """Return the bytes of an HDF5 file with a dataset for each column, and `record` as a JSON attribute."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", libver=("v108", "v108")) as file:  # the oldest layout that checksums its metadata
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["record"] = np.bytes_(json.dumps(record))
        for name, column in columns.items():
            if isinstance(column, list):
                file.create_dataset(name, data=np.array(_encoded(column), object), dtype=h5py.string_dtype())
            else:
                file.create_dataset(name, data=column, **(_COMPRESSION if compress and column.size else {}))
    return buffer.getbuffer()


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    try:
        with path.open("rb") as stream, h5py.File(stream) as file:  # unlocked, whoever else has it open
            version = file.attrs.get("format_version")
            check_version(path, version.item() if isinstance(version, np.generic) else version)
            yield file
    except PermissionError:
        raise
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise DamagedArtifact(
            f"{path} is {'damaged' if path.exists() else 'gone'}. `aacpipe status` tells what to run."
        ) from error


def write_columns(path: Path, columns: Mapping[str, Column], record: Mapping[str, Any]) -> None:
    checksums = {name: _checksum(column) for name, column in columns.items()}
    publish(path, serialise(columns, {**record, "checksums": checksums}, compress=True))


def read_columns(path: Path, names: Iterable[str] | None = None) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the columns (all of them by default), verified, and the record."""
    with open_hdf5(path) as file:
        record = json.loads(file.attrs["record"])
        checksums = record.pop("checksums")
        columns = {}
        for name in checksums if names is None else names:
            column = file[name][()]
            is_text = column.dtype == object
            if zlib.crc32(b"\n".join(column) if is_text else column.tobytes()) != checksums[name]:
                raise DamagedArtifact(f"{path} is damaged.")
            columns[name] = _decoded(column) if is_text else column
    return columns, record


def read_hdf5_record(path: Path) -> dict[str, Any]:
    with open_hdf5(path) as file:
        return json.loads(file.attrs["record"])


def clip_columns(clips: Collection[ClipId]) -> dict[str, Column]:
    return {"split": [split for split, _ in clips], "name": [name for _, name in clips]}


def clips_in(columns: Mapping[str, Any]) -> list[ClipId]:
    return list(zip(columns["split"], columns["name"], strict=True))


def _checksum(column: Column) -> int:
    return zlib.crc32(b"\n".join(_encoded(column)) if isinstance(column, list) else column.tobytes())


def _encoded(texts: list[str]) -> list[bytes]:
    """Encode texts for HDF5, whose strings can't hold NUL. A file name that isn't UTF-8 holds surrogates."""
    return [text.replace("\0", " ").encode(errors="surrogatepass") for text in texts]


def _decoded(texts: np.ndarray) -> list[str]:
    return b"\0".join(texts).decode(errors="surrogatepass").split("\0") if len(texts) else []
