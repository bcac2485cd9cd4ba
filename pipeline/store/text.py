"""The text tables: everything that training needs to know about words, in one HDF5 file."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path

from ..base.tasks import TextSettings
from ..corpora.corpus import ClipId
from ..text.tables import Ragged, TextTables
from .hdf5 import Column, read_columns, write_columns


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


def write_tables(path: Path, tables: TextTables) -> None:
    columns: dict[str, Column] = {}
    for spec in fields(tables)[3:]:
        value = getattr(tables, spec.name)
        if isinstance(value, Ragged):
            columns |= {f"{spec.name}/values": value.values, f"{spec.name}/offsets": value.offsets}
        else:
            columns[spec.name] = value
    sizes = {"vocabulary_size": len(tables.words), "keyword_count": len(tables.keywords), "medium": tables.medium}
    write_columns(path, columns, {"settings": asdict(tables.settings), "text_version": tables.text_version, **sizes})


def read_tables(path: Path) -> TextTables:
    columns, record = read_columns(path)
    for name in [spec.name for spec in fields(TextTables) if spec.type is Ragged]:
        columns[name] = Ragged(columns.pop(f"{name}/values"), columns.pop(f"{name}/offsets"))
    settings = TextSettings(**record["settings"])
    return TextTables(settings, record["text_version"], record.get("medium", "audio"), **columns)
