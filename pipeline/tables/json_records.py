"""Tables in JSON: one object on each line, or a list of objects."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..base.errors import AacpipeError
from .table import NotATableError, Table, is_blank

MAX_KEYS = 1000
_COCO_KINDS = ("image", "audio", "video")

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
_GAP = re.compile(r"[\s\ufeff]*")


def read_json(path: Path, text: str) -> Table:
    values = _parse_values(path, text)
    records = _record_list(values[0][1]) if len(values) == 1 else None
    if records is not None:
        return tabulate(path, enumerate(records, 1), "record")
    return tabulate(path, values, "line")


def _parse_values(path: Path, text: str) -> list[tuple[int, Any]]:
    """Return each top-level value with the line that it starts on."""
    values = []
    line, start, end = 1, 0, 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise AacpipeError(
                f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
                f"Mend the value that starts on line {line}."
            ) from error
        except RecursionError as error:
            raise _too_deep(f"{path}, line {line}") from error
        values.append((line, value))
    return values


def _too_deep(where: str) -> AacpipeError:
    return AacpipeError(f"{where}: the JSON is nested too deeply. Use flat records.")


def _record_list(document: Any) -> list[Any] | None:
    """Return the document if it is a list, or the list that it wraps, as in `{"data": [...]}`."""
    if isinstance(document, dict):
        lists = {
            key: own for key, own in document.items() if own and isinstance(own, list) and isinstance(own[0], dict)
        }
        only = next(iter(lists.values())) if len(lists) == 1 and "file_name" not in document else None
        document = document.get("data", _joined_by_id(lists) or only)
    return document if isinstance(document, list) else None


def _joined_by_id(lists: dict[str, list[Any]]) -> list[Any] | None:
    """COCO's form: each of the `annotations` points to one of the `images` or `audios` by its id."""
    notes = lists.get("annotations", [])
    key = next((f"{kind}_id" for kind in _COCO_KINDS if notes and f"{kind}_id" in notes[0]), None)
    if not key or not all(isinstance(each, dict) and isinstance(each.get(key), str) for each in notes):
        return None
    listed = lists.get(key.removesuffix("_id") + "s") or lists.get("audio samples", [])
    clips = {str(each.get("id")): {"file_name": each.get("id"), **each} for each in listed if isinstance(each, dict)}
    described = {note[key] for note in notes}
    rows = [clips.get(note[key], {"file_name": note[key]}) | note for note in notes]
    return rows + [clip for name, clip in clips.items() if name not in described]


def tabulate(path: Path, records: Iterable[tuple[int, Any]], row_word: str) -> Table:
    rows: list[tuple[int, dict[str, str]]] = []
    keys: dict[str, str] = {}
    for number, record in records:
        if not isinstance(record, dict):
            kind = AacpipeError if rows else NotATableError
            raise kind(f'{path}, {row_word} {number}: expected an object like {{"file_name": …, "caption": …}}.')
        try:
            cells = _flatten(record)
        except RecursionError as error:
            raise _too_deep(f"{path}, {row_word} {number}") from error
        keys.update(cells)
        if len(keys) > MAX_KEYS:
            raise NotATableError(f"{path} has over {MAX_KEYS} different keys. Give each clip an object of its own.")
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
