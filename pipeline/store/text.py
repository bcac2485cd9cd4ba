"""A dataset's text tables in HDF5, which training reads."""

from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path

from ..base.tasks import TextSettings
from ..corpora.corpus import ClipId
from ..text.ragged import Ragged
from ..text.tables import TextTables
from .hdf5 import Column, column_names, read_columns, write_columns

TABLES_FILE = "text/tables.h5"  # in a dataset's folder


@dataclass(frozen=True)
class TextSummary:
    """What is quick to read of the tables: enough to tell whether they are stale."""

    settings: TextSettings
    text_version: int
    vocabulary_size: int
    keyword_count: int
    digests: dict[ClipId, str]
    medium: str = "audio"

    @classmethod
    def read(cls, path: Path) -> "TextSummary":
        columns, record = read_columns(path, ["clip_split", "clip_name", "clip_digest"])
        digests = {(split, name): digest for split, name, digest in zip(*columns.values(), strict=True)}
        return cls(TextSettings(**record.pop("settings")), digests=digests, **record)

    @classmethod
    def of(cls, tables: TextTables) -> "TextSummary":
        sizes = len(tables.words), len(tables.keywords)
        return cls(tables.settings, tables.text_version, *sizes, tables.digests, tables.medium)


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


def read_tables(path: Path) -> TextTables:
    """Less the co-occurrences, which are the largest table, and which only one loss needs."""
    names = [name for name in column_names(path) if not name.startswith("cooccurrence")]
    columns, record = read_columns(path, names)
    for name in [spec.name for spec in fields(TextTables) if spec.type is Ragged]:
        columns[name] = Ragged(columns.pop(f"{name}/values"), columns.pop(f"{name}/offsets"))
    settings, medium = TextSettings(**record["settings"]), record.get("medium", "audio")
    return TextTables(settings, record["text_version"], medium, cooccurrence=None, **columns)


def read_cooccurrence(path: Path) -> Ragged:
    columns = read_columns(path, [name for name in column_names(path) if name.startswith("cooccurrence")])[0]
    if (dense := columns.get("cooccurrence")) is not None:  # formats 1 to 3
        return Ragged.cut(dense.nonzero()[1], dense.sum(axis=1))
    return Ragged(columns["cooccurrence/values"], columns["cooccurrence/offsets"])


@dataclass
class StoredTables:
    """A dataset's text tables, which are read once. `build-vocab` hands on those that it has built."""

    path: Path

    @cached_property
    def tables(self) -> TextTables:
        return read_tables(self.path)

    def with_cooccurrence(self) -> TextTables:
        return replace(self.tables, cooccurrence=read_cooccurrence(self.path))

    @property
    def summary(self) -> TextSummary:
        """Spare `status` the whole tables, but never differ from tables that are read already."""
        return TextSummary.of(self.tables) if "tables" in vars(self) else TextSummary.read(self.path)
