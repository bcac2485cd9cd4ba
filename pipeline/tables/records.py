"""Tables of nested records: JSON Lines, a JSON list of objects, and Parquet."""

import json
import logging
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..base.errors import AacpipeError, first_line, needing_extra
from .table import NotATableError, Table, is_blank

log = logging.getLogger(__name__)

_MAX_KEYS = 1000
_TOO_DEEP = "the JSON is nested too deeply. Use flat records."
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
_VALUE_START = re.compile(r"[^\s\ufeff]")
_UNITS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def read_json(path: Path, text: str) -> Table:
    values = _parse_values(path, text)
    records = _unwrapped(values[0][1]) if len(values) == 1 else None
    if isinstance(records, list):
        return _tabulate(path, enumerate(records, 1), "record")
    return _tabulate(path, values, "line")


def _parse_values(path: Path, text: str) -> list[tuple[int, Any]]:
    """Return each top-level value with the line that it starts on."""
    values = []
    line, start, end = 1, 0, 0
    while match := _VALUE_START.search(text, end):
        line += text.count("\n", start, match.start())
        start = match.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise AacpipeError(
                f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
                f"Mend the value that starts on line {line}."
            ) from error
        except RecursionError as error:
            raise AacpipeError(f"{path}, line {line}: {_TOO_DEEP}") from error
        values.append((line, value))
    return values


def _unwrapped(document: Any) -> Any:
    """Return the records that an object wraps, as in `{"data": [...]}`. Any other document is returned as it is."""
    if not isinstance(document, dict):
        return document
    lists = {key: value for key, value in document.items() if value and isinstance(value, list)}
    lists = {key: value for key, value in lists.items() if isinstance(value[0], dict)}
    only = next(iter(lists.values())) if len(lists) == 1 and "file_name" not in document else None
    return document.get("data", _joined_by_id(lists) or only)


def _joined_by_id(lists: dict[str, list[Any]]) -> list[Any] | None:
    """Join COCO's lists, in which each of the `annotations` points to one of the `images` or `audios` by its id."""
    notes = lists.get("annotations", [])
    key = next((key for key in ("image_id", "audio_id", "video_id") if notes and key in notes[0]), None)
    if not key or not all(isinstance(note, dict) and isinstance(note.get(key), str) for note in notes):
        return None
    listed = lists.get(key.removesuffix("_id") + "s") or lists.get("audio samples", [])
    clips = {str(clip.get("id")): {"file_name": clip.get("id"), **clip} for clip in listed if isinstance(clip, dict)}
    described = {note[key] for note in notes}
    rows = [clips.get(note[key], {"file_name": note[key]}) | note for note in notes]
    return rows + [clip for name, clip in clips.items() if name not in described]


def read_parquet(path: Path) -> Table:
    """Read a Parquet table, without loading its columns of bytes, such as audio that it carries inside."""
    with needing_extra("parquet", "pyarrow", f"{path} is Parquet, which"):
        import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path)
        leaves = [
            leaf for leaf in file.schema if leaf.physical_type != "BYTE_ARRAY" or leaf.logical_type.type != "NONE"
        ]
        table = file.read(columns=[leaf.path for leaf in leaves])
        records = pyarrow.table(list(map(_with_plain_times, table.columns)), table.column_names).to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError, RecursionError) as error:
        raise AacpipeError(f"{path} is not a readable Parquet file ({first_line(error)}).") from error
    if len(leaves) < len(file.schema):
        log.warning("%s carries files inside it, which are not read. Save the audio as files beside it.", path)
    return _tabulate(path, enumerate(records, 1), "row")


def _with_plain_times(column: Any) -> Any:
    """Turn durations into seconds, and other times into text. Python's own have no nanoseconds, and few years."""
    import pyarrow.compute

    if pyarrow.types.is_duration(column.type):
        counts = column.cast("int64").cast("float64", safe=False)
        return pyarrow.compute.divide(counts, _UNITS_A_SECOND[column.type.unit])
    # Zones are dropped first, since this machine may not know them.
    in_utc = _retyped(column.type, lambda kind: pyarrow.timestamp(kind.unit) if hasattr(kind, "tz") else kind)
    return column.cast(in_utc).cast(_retyped(column.type, lambda _: pyarrow.string()))


def _retyped(kind: Any, for_time: Callable[[Any], Any]) -> Any:
    """Return an Arrow type with another in place of each type of time, however deeply that is nested."""
    import pyarrow

    fields = [field.with_type(_retyped(field.type, for_time)) for field in map(kind.field, range(kind.num_fields))]
    if pyarrow.types.is_struct(kind):
        return pyarrow.struct(fields)
    if pyarrow.types.is_map(kind):
        return pyarrow.map_(*fields[0].type)
    if fields and fields[0] != kind.field(0):
        return pyarrow.large_list(fields[0])
    return for_time(kind) if pyarrow.types.is_temporal(kind) else kind


def _tabulate(path: Path, records: Iterable[tuple[int, Any]], row_word: str) -> Table:
    """Build a table with a column for each key of the numbered records."""
    rows: list[tuple[int, dict[str, str]]] = []
    keys: dict[str, str] = {}
    for number, record in records:
        if not isinstance(record, dict):
            kind = AacpipeError if rows else NotATableError
            raise kind(f'{path}, {row_word} {number}: expected an object like {{"file_name": …, "caption": …}}.')
        try:
            cells = _flatten(record)
        except RecursionError as error:
            raise AacpipeError(f"{path}, {row_word} {number}: {_TOO_DEEP}") from error
        keys.update(cells)
        if len(keys) > _MAX_KEYS:
            raise NotATableError(f"{path} has over {_MAX_KEYS} different keys. Give each clip an object of its own.")
        if not is_blank(cells.values()):
            rows.append((number, cells))
    if not rows:
        raise NotATableError(f"{path} is empty. It needs an object for each clip or caption.")
    filled = [(number, [cells.get(key, "") for key in keys]) for number, cells in rows]
    return Table(path, tuple(keys), filled, row_word)


def _flatten(record: dict[str, Any]) -> dict[str, str]:
    """Turn `{"audio": {"path": …}}` into the column "audio.path"."""
    cells = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells.update({f"{key}.{inner}": _cell_text(part) for inner, part in value.items()})
        else:
            cells[key] = _cell_text(value)
    return cells


def _cell_text(value: Any) -> str:
    if not isinstance(value, str):
        value = "" if value is None or isinstance(value, bytes) else json.dumps(value, ensure_ascii=False, default=str)
    return value if value.isascii() else value.encode(errors="replace").decode()  # half an emoji cannot be stored
