"""Tables in Excel workbooks."""

import io
import warnings
import zipfile
from datetime import time, timedelta
from pathlib import Path

from ..base.errors import AacpipeError
from .table import HEADER_SEARCH_ROWS, IsColumn, NotATableError, Row, Table, header_likeness, is_blank, table_from_rows
from .text_files import refuse_oversized


def read_workbook(path: Path, content: bytes, is_column: IsColumn) -> Table:
    """Read the visible sheet that holds the wanted columns. Others may hold notes."""
    candidates = {}
    for title, rows in _read_sheets(path, content).items():
        ratings = [header_likeness(cells, is_column) for _, cells in rows[:HEADER_SEARCH_ROWS]]
        if ratings:
            candidates[title] = max(ratings), rows[ratings.index(max(ratings)) :]
    if not candidates:
        raise NotATableError(f"{path} is empty. A table needs a header and a row for each clip or caption.")
    best = max(rating for rating, _ in candidates.values())
    titles = [title for title, (rating, _) in candidates.items() if rating == best]
    if len(titles) > 1 and best[0]:
        raise AacpipeError(
            f"{path} has a table on several sheets ({', '.join(titles)}). "
            "Join them on one sheet with a 'split' column, or hide all but one."
        )
    rows = candidates[titles[0]][1]
    width = max(len(cells) for _, cells in rows)
    rows[0][1].extend([""] * (width - len(rows[0][1])))  # here a cell cannot have slipped, so extra ones are notes
    return table_from_rows(path, rows, "row")


def _read_sheets(path: Path, content: bytes) -> dict[str, list[Row]]:
    import openpyxl

    try:
        refuse_oversized(path, sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = {}
            for sheet in workbook.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some programs state them wrongly, which would cut the table short
                    rows = ([_cell_text(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows())
                    sheets[sheet.title] = [row for row in enumerate(rows, 1) if not is_blank(row[1])]
            return sheets
    except AacpipeError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise AacpipeError(f"{path} is not a readable .xlsx workbook ({error}). Save it as .xlsx or CSV.") from error


def _cell_text(value: object, number_format: str | None) -> str:
    if isinstance(value, str):
        from openpyxl.utils.escape import unescape

        return unescape(value).replace("\r\n", "\n") if "_x" in value else value
    if isinstance(value, time) and "s" not in (number_format or "s").lower():
        return f"{value.hour}:{value.minute:02}"  # as it was typed and is shown, though Excel takes it for hours
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and number_format and not number_format.strip("0"):
        return str(value).zfill(len(number_format))  # the format "000" shows 7 as 007
    return "" if value is None else str(value)
