"""The one reader and the one writer of tables."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..base.atomic import publish
from ..base.errors import AacpipeError
from .delimited import read_delimited
from .json_records import read_json
from .parquet import read_parquet
from .table import IsColumn, Table, as_cell
from .text_files import decode, read_bytes

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".json", ".parquet")

_UNREAD_FORMATS = {b"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook", b"\x1f\x8b": "gzip"}
_NEEDS_QUOTES = {",": re.compile(r'[,;\t"\n]|^ | $'), "\t": re.compile('"')}


def read_table(path: Path, is_column: IsColumn = lambda key: False) -> Table:
    """Read CSV, TSV, .xlsx, Parquet, JSON Lines or a JSON list, going by the content.

    `is_column` knows the caller's columns by their `column_key`, which tells the header from titles above it.
    Without it, the header is the first row that has several cells.
    """
    content = read_bytes(path)
    if content.startswith(b"PK\x03\x04"):
        from .workbooks import read_workbook

        return read_workbook(path, content, is_column)
    if content.startswith(b"PAR1"):
        return read_parquet(path)
    for signature, name in _UNREAD_FORMATS.items():
        if content.startswith(signature):
            raise AacpipeError(f"{path} is {name}, which cannot be read as a table. Save it as CSV or plain .xlsx.")
    text, assumed = decode(path, content)
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text)
    table = read_json(path, text) if is_json else read_delimited(path, text, is_column)
    return replace(table, encoding_assumed=assumed)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    publish(path, as_csv(header, rows))


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]], *, name: Path = Path()) -> bytes:
    """Return a table in UTF-8 that is safe to open in a spreadsheet. It has tabs if its `name` ends in .tsv."""
    separator = "\t" if name.suffix.lower() == ".tsv" else ","
    lines = (separator.join(_format_cell(cell, separator) for cell in row) for row in (header, *rows))
    return "".join(f"{line}\n" for line in lines).encode()


def _format_cell(cell: object, separator: str) -> str:
    text = as_cell("" if cell is None else str(cell), in_quotes=separator == ",")  # TSV is often read without
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES[separator].search(text) else text
