"""A dataset's text tables in HDF5, which training reads."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..base.tasks import TextSettings
from ..corpora.corpus import ClipId
from ..text.ragged import Ragged
from ..text.tables import TextTables
from .hdf5 import Column, read_columns, read_hdf5_record, write_columns
from .upgrade import table_columns, table_record


class TextSummary(NamedTuple):
    """The fields of `TextTables` that are quick to read, and enough to tell whether those are stale."""

    settings: TextSettings
    text_version: int
    medium: str
    words: list[str]
    keywords: list[str]
    digests: dict[ClipId, str]


def write_tables(path: Path, tables: TextTables) -> None:
    columns: dict[str, Column] = {}
    for spec in fields(tables)[3:]:
        value = getattr(tables, spec.name)
        if isinstance(value, Ragged):
            columns |= {f"{spec.name}/values": value.values, f"{spec.name}/offsets": value.offsets}
        elif value is not None:
            columns[spec.name] = value
    sizes = {"vocabulary_size": len(tables.words), "keyword_count": len(tables.keywords), "medium": tables.medium}
    write_columns(path, columns, {"settings": asdict(tables.settings), "text_version": tables.text_version, **sizes})


def read_tables(path: Path, *, with_cooccurrence: bool = False) -> TextTables:
    """Read the tables, by default without the co-occurrences, which are the largest and which only one loss needs."""
    names = [name for name in read_hdf5_record(path)["checksums"] if with_cooccurrence or "cooccurrence" not in name]
    stored, record = read_columns(path, names)
    columns: dict[str, Any] = {"cooccurrence": None} | table_columns(stored)
    for name in [name.removesuffix("/values") for name in columns if name.endswith("/values")]:
        columns[name] = Ragged(columns.pop(f"{name}/values"), columns.pop(f"{name}/offsets"))
    return TextTables(*_heading(record), **columns)


@dataclass
class StoredTables:
    """A dataset's text tables, which are read once. `build-vocab` hands on those that it has built."""

    path: Path

    @cached_property
    def tables(self) -> TextTables:
        return read_tables(self.path)

    @property
    def summary(self) -> TextTables | TextSummary:
        """The tables if they are read already, or else as little of them as `status` needs."""
        if "tables" in vars(self):
            return self.tables
        columns, record = read_columns(self.path, ["words", "keywords", "clip_split", "clip_name", "clip_digest"])
        words, keywords, *clip_columns = columns.values()
        digests = {(split, name): digest for split, name, digest in zip(*clip_columns, strict=True)}
        return TextSummary(*_heading(record), words, keywords, digests)


def _heading(record: dict[str, Any]) -> tuple[TextSettings, int, str]:
    return TextSettings(**record["settings"]), record["text_version"], table_record(record)["medium"]
