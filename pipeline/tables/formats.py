"""Reading a table in any format, and writing one as CSV or TSV."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import time, timedelta
from itertools import islice
from pathlib import Path

from ..base.atomic import publish
from ..base.errors import AacpipeError
from .records import read_json, read_parquet
from .table import NotATableError, Row, Table, as_cell, column_key, from_cell, is_blank
from .text_files import decode, read_bytes, refuse_oversized

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".json", ".parquet")

_UNREAD_FORMATS = {b"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook", b"\x1f\x8b": "gzip"}
_NEEDS_QUOTES = {",": re.compile(r'[,;\t"\n]|^ | $'), "\t": re.compile('"')}
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t ]*$', re.IGNORECASE)
_HEADER_SEARCH_ROWS = 50
_SURE_HEADER = (2, True)  # the best `_header_likeness`
_EMPTY = "is empty. A table needs a header and a row for each clip or caption."

_IsColumn = Callable[[str], bool]


def read_table(path: Path, is_column: _IsColumn = lambda key: False) -> Table:
    """Read CSV, TSV, .xlsx, Parquet, JSON Lines or a JSON list, going by the content.

    `is_column` knows the caller's columns by their `column_key`, which tells the header from titles above it.
    Without it, the header is the first row that has several cells.
    """
    content = read_bytes(path)
    if content.startswith(b"PK\x03\x04"):
        return _table_of(path, _workbook_rows(path, content, is_column), "row")
    if content.startswith(b"PAR1"):
        return read_parquet(path)
    for signature, name in _UNREAD_FORMATS.items():
        if content.startswith(signature):
            raise AacpipeError(f"{path} is {name}, which cannot be read as a table. Save it as CSV or plain .xlsx.")
    text, assumed = decode(path, content)
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text)
    table = read_json(path, text) if is_json else _table_of(path, _delimited_rows(path, text, is_column), "line")
    return replace(table, encoding_assumed=assumed)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    publish(path, as_csv(header, rows))


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]], *, name: Path = Path()) -> bytes:
    """Return a table in UTF-8 that is safe to open in a spreadsheet. It has tabs if its `name` ends in .tsv."""
    separator = "\t" if name.suffix.lower() == ".tsv" else ","
    lines = (separator.join(_format_cell(cell, separator) for cell in row) for row in (header, *rows))
    return "".join(f"{line}\n" for line in lines).encode()


def _format_cell(cell: object, separator: str) -> str:
    text = as_cell("" if cell is None else str(cell), in_quotes=separator == ",")  # TSV is often read without quoting
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES[separator].search(text) else text


def _table_of(path: Path, rows: list[Row], row_word: str) -> Table:
    """Build a table from rows that start with the header, and undo the spelling of the cells that we write."""
    titles = rows[0][1]
    width = len(titles)
    table = Table(path, tuple(from_cell(title).strip() for title in titles), [], row_word)
    for number, cells in rows[1:]:
        if len(cells) != width:
            if not is_blank(cells[width:]):
                raise AacpipeError(
                    f"{table.where(number)} has {len(cells)} cells, but the header has {width}. "
                    "Put double quotes around a cell that holds the separator, or name the extra column."
                )
            cells = (cells + [""] * width)[:width]
        if cells != titles:  # files joined with `cat` repeat their header
            table.rows.append((number, list(map(from_cell, cells))))
    return table


def _header_likeness(cells: Sequence[str], is_column: _IsColumn) -> tuple[int, bool]:
    """Rate a row as a header. The rating is capped, so that no later row outdoes a plausible one."""
    filled = [cell for cell in cells if cell.strip()]
    return min(sum(is_column(column_key(cell)) for cell in filled), 2), len(filled) > 1


def _delimited_rows(path: Path, text: str, is_column: _IsColumn) -> list[Row]:
    """Return the rows of CSV or TSV, from the header on. TSV is read without quoting if quotes would spoil its rows."""
    lines = [line + "\n" for line in text.removesuffix("\x1a").split("\n")]  # DOS ends a file with Ctrl-Z
    if hint := _EXCEL_HINT.match(lines[0]):
        lines[0] = "\n"
    start, separator = _find_header(path, lines, hint[1] if hint else ",;\t|", is_column)
    unquoted = _unquoted_rows(lines, start) if separator == "\t" else []
    if unquoted and unquoted[0][1][0] == "client_id":  # Common Voice, whose quotes all belong to its sentences
        return unquoted
    try:
        return max(list(_quoted_rows(path, lines, start, separator)), unquoted, key=len)
    except AacpipeError:
        if unquoted:
            return unquoted
        raise


def _find_header(path: Path, lines: list[str], separators: str, is_column: _IsColumn) -> tuple[int, str]:
    """Return the header's line index and separator. Only the header decides: cells are full of `,` and `;`."""
    filled = (index for index, line in enumerate(lines) if line.strip(f'{separators}" \n'))
    ratings = {}
    for index in islice(filled, _HEADER_SEARCH_ROWS):
        for separator in separators:
            # Each line is tried alone, so a stray quote in a title cannot swallow the header.
            cells = next(csv.reader([lines[index][: csv.field_size_limit()]], delimiter=separator))
            ratings[index, separator] = _header_likeness(cells, is_column), -index, len(cells)
        if max(ratings.values())[0] == _SURE_HEADER:
            break
    if not ratings:
        raise NotATableError(f"{path} {_EMPTY}")
    return max(ratings, key=ratings.__getitem__)


def _unquoted_rows(lines: list[str], start: int) -> list[Row]:
    """Return the lines cut at their tabs, or nothing unless each is a whole row."""
    numbered = enumerate(lines[start:], start + 1)
    rows = [(number, line.removesuffix("\n").split("\t")) for number, line in numbered if line.strip('\t" \n')]
    return rows if len({len(cells) for _, cells in rows}) == 1 and len(rows[0][1]) > 1 else []


def _quoted_rows(path: Path, lines: list[str], start: int, separator: str) -> Iterator[Row]:
    # Spaces after separators are padding only if the header has them throughout; else they belong to the cell.
    padded = 0 < lines[start].count(separator) == lines[start].count(f"{separator} ")
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=padded, strict=True)
    index = start
    try:
        for cells in reader:
            if not is_blank(cells):
                line = lines[index]
                if padded and not line.lstrip(" ").startswith('"'):  # the first cell follows no separator
                    cells[0] = line[: len(line) - len(line.lstrip(" "))] + cells[0]
                yield index + 1, cells
            index = start + reader.line_num
    except csv.Error as error:
        too_long = f"a cell is longer than {csv.field_size_limit():,} characters, or " if "limit" in str(error) else ""
        raise AacpipeError(
            f"{path}, line {index + 1}: {too_long}a double quote is not closed where its cell ends. "
            'Put quotes around the whole cell, and double those inside it ("").'
        ) from error


def _workbook_rows(path: Path, content: bytes, is_column: _IsColumn) -> list[Row]:
    """Return the rows of the visible sheet that has the wanted columns, from the header on. Others may hold notes."""
    sheets = _read_sheets(path, content)
    ratings = {
        title: [_header_likeness(cells, is_column) for _, cells in rows[:_HEADER_SEARCH_ROWS]]
        for title, rows in sheets.items()
    }
    best = max((rating for sheet in ratings.values() for rating in sheet), default=None)
    if not best:
        raise NotATableError(f"{path} {_EMPTY}")
    titles = [title for title in sheets if best in ratings[title]]
    if len(titles) > 1 and best[0]:
        raise AacpipeError(
            f"{path} has a table on several sheets ({', '.join(titles)}). "
            "Join them on one sheet with a 'split' column, or hide all but one."
        )
    rows = sheets[titles[0]][ratings[titles[0]].index(best) :]
    width = max(len(cells) for _, cells in rows)
    rows[0][1].extend([""] * (width - len(rows[0][1])))  # here a cell cannot have slipped, so extra ones are notes
    return rows


def _read_sheets(path: Path, content: bytes) -> dict[str, list[Row]]:
    import openpyxl

    try:
        refuse_oversized(path, sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            sheets = {}
            for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some programs state them wrongly, which would cut the table short
                    rows = ([_as_shown(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows())
                    sheets[sheet.title] = [row for row in enumerate(rows, 1) if not is_blank(row[1])]
            return sheets
    except AacpipeError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise AacpipeError(f"{path} is not a readable .xlsx workbook ({error}). Save it as .xlsx or CSV.") from error


def _as_shown(value: object, number_format: str | None) -> str:
    """Return the text that Excel shows for a cell's value."""
    if isinstance(value, str):
        from openpyxl.utils.escape import unescape

        return unescape(value).replace("\r\n", "\n") if "_x" in value else value
    if isinstance(value, time) and "s" not in (number_format or "s").lower():
        return f"{value.hour}:{value.minute:02}"  # as it was typed, though Excel takes it for hours
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and number_format and not number_format.strip("0"):
        return str(value).zfill(len(number_format))  # the format "000" shows 7 as 007
    return "" if value is None else str(value)
