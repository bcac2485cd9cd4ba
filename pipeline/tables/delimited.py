"""Tables in text with a separator: CSV in its dialects, and TSV."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ..base.errors import AacpipeError
from .table import (
    HEADER_SEARCH_ROWS,
    SURE_HEADER,
    IsColumn,
    NotATableError,
    Row,
    Table,
    header_likeness,
    is_blank,
    table_from_rows,
)

_SEPARATORS = ",;\t|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t ]*$', re.IGNORECASE)


def read_delimited(path: Path, text: str, is_column: IsColumn) -> Table:
    lines = [line + "\n" for line in text.removesuffix("\x1a").split("\n")]  # DOS ends a file with Ctrl-Z
    if lines[0].startswith("```"):  # pasted from a chat or a web page
        lines = ["\n" if line.startswith("```") else line for line in lines]
    hint = _EXCEL_HINT.match(lines[0])
    if hint:
        lines[0] = "\n"
    start, separator = _find_header(path, lines, hint[1] if hint else _SEPARATORS, is_column)
    plain = _unquoted_rows(lines, start) if separator == "\t" else []
    if plain and plain[0][1][0] == "client_id":  # Common Voice, whose quotes all belong to its sentences
        return table_from_rows(path, plain)
    try:
        rows = list(_parse(path, lines, start, separator))
    except AacpipeError:
        if not plain:
            raise
        rows = []
    return table_from_rows(path, plain if len(plain) > len(rows) else rows)


def _unquoted_rows(lines: list[str], start: int) -> list[Row]:
    """TSV often has no quoting. It is read so if quotes would break or merge lines that are each a whole row."""
    numbered = enumerate(lines[start:], start + 1)
    rows = [(number, line.removesuffix("\n").split("\t")) for number, line in numbered if line.strip('\t" \n')]
    return rows if len({len(cells) for _, cells in rows}) == 1 and len(rows[0][1]) > 1 else []


def _find_header(path: Path, lines: list[str], separators: str, is_column: IsColumn) -> tuple[int, str]:
    """Return the header's line index and separator. Only the header decides: cells are full of `,` and `;`."""
    filled = (index for index, line in enumerate(lines) if line.strip(f'{separators}" \n'))
    candidates = []
    for index in islice(filled, HEADER_SEARCH_ROWS):
        for separator in separators:
            # Each line is tried alone, so a stray quote in a title cannot swallow the header.
            cells = next(csv.reader([lines[index][: csv.field_size_limit()]], delimiter=separator))
            candidates.append(((header_likeness(cells, is_column), -index, len(cells)), index, separator))
        if max(candidates)[0][0] == SURE_HEADER:
            break
    if not candidates:
        raise NotATableError(f"{path} is empty. A table needs a header and a row for each clip or caption.")
    _, index, separator = max(candidates, key=lambda candidate: candidate[0])
    return index, separator


def _parse(path: Path, lines: list[str], start: int, separator: str) -> Iterator[Row]:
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
