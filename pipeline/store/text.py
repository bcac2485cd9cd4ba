"""A dataset's text tables in HDF5, which training reads."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path

from ..base.tasks import TextSettings
from ..corpora.corpus import ClipId
from ..text.ragged import Ragged
from ..text.tables import TextTables
from .hdf5 import Column, column_names, read_columns, write_columns
from .upgrade import table_columns, table_record


@dataclass(frozen=True)
class TextSummary:
    """What is quick to read of the tables: enough to tell whether they are stale."""

    settings: TextSettings
    text_version: int
    vocabulary_size: int
    keyword_count: int
    digests: dict[ClipId, str]
    medium: str

    @classmethod
    def read(cls, path: Path) -> "TextSummary":
        columns, record = read_columns(path, ["clip_split", "clip_name", "clip_digest"])
        digests = {(split, name): digest for split, name, digest in zip(*columns.values(), strict=True)}
        return cls(TextSettings(**record.pop("settings")), digests=digests, **table_record(record))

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


def read_tables(path: Path, *, with_cooccurrence: bool = False) -> TextTables:
    """Read the tables, by default without the co-occurrences, which are the largest and which only one loss needs."""
    names = [name for name in column_names(path) if with_cooccurrence or not name.startswith("cooccurrence")]
    stored, record = read_columns(path, names)
    columns, record = table_columns(stored), table_record(record)
    columns.setdefault("cooccurrence", None)
    for name in [name.removesuffix("/values") for name in columns if name.endswith("/values")]:
        columns[name] = Ragged(columns.pop(f"{name}/values"), columns.pop(f"{name}/offsets"))
    return TextTables(TextSettings(**record["settings"]), record["text_version"], record["medium"], **columns)


@dataclass
class StoredTables:
    """A dataset's text tables, which are read once. `build-vocab` hands on those that it has built."""

    path: Path

    @cached_property
    def tables(self) -> TextTables:
        return read_tables(self.path)

    @property
    def summary(self) -> TextSummary:
        """Spare `status` the whole tables, but never differ from tables that are read already."""
        return TextSummary.of(self.tables) if "tables" in vars(self) else TextSummary.read(self.path)
