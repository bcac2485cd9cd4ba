"""What one model made of the recordings that were searched, by their content. It is a cache, so it may be lost."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..base.errors import AacpipeError
from ..base.settings import fingerprint
from .hdf5 import Column, read_columns, write_columns


class Moments(NamedTuple):
    """A row for each moment of a recording."""

    spans: np.ndarray  # (moments, 2), in seconds
    terms: np.ndarray  # (moments, kept), the likeliest words and keywords
    chances: np.ndarray  # of those


def read_encodings(folder: Path, keys: Collection[str]) -> dict[str, Moments]:
    found = {}
    for path in sorted(folder.glob("*.h5")):
        with suppress(AacpipeError, OSError):
            columns, _ = read_columns(path)
            rows = zip(columns["key"], columns["offsets"], columns["offsets"][1:], strict=False)
            for key, start, end in (row for row in rows if row[0] in keys):
                found[key] = Moments(*(columns[name][start:end] for name in Moments._fields))
    return found


def add_encodings(folder: Path, encodings: Mapping[str, Moments]) -> None:
    if not encodings:
        return
    columns: dict[str, Column] = {"key": list(encodings)}
    columns["offsets"] = np.cumsum([0, *(len(each.spans) for each in encodings.values())])
    columns |= zip(Moments._fields, map(np.concatenate, zip(*encodings.values(), strict=True)), strict=True)
    with suppress(AacpipeError):  # read-only artifacts are merely slower to search
        write_columns(folder / f"{fingerprint(list(encodings))}.h5", columns, {})
