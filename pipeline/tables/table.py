"""A table in memory, and how a text is spelt in a cell."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import AacpipeError

# Apostrophes that were there already get one more, so that a reader always has exactly one to remove.
_FORMULA = re.compile(r"[ ']*[\t\r]|[\s']*[=+\-@＝＋－＠]")
_PLAIN_NAME_OR_NUMBER = re.compile(r"[\w.-]+|[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")

# The usual \t and \n could not be told from a Windows path, such as audio\test\new.wav.
_CODE = r"x\{(0[1-9a-f]|1[0-9a-f]|5c|85|202[89])\}|u(dc[89a-f][0-9a-f])"
_ESCAPE = re.compile(rf"\\(?:{_CODE})")
_TO_ESCAPE = re.compile(rf"[\x01-\x1f\x85\u2028\u2029]|\\(?={_CODE})")
_TO_ESCAPE_IN_QUOTES = re.compile(rf"(?![\t\n]|\r\n)(?:{_TO_ESCAPE.pattern})")

Row = tuple[int, list[str]]  # the line that it starts on, and its cells


class NotATableError(AacpipeError):
    """The file is intact, but holds no table."""


@dataclass(frozen=True, slots=True)
class Table:
    """A header and rows of its width, in which every cell is text."""

    path: Path
    header: tuple[str, ...]
    rows: list[Row]
    row_word: str = "line"  # what a row's number counts
    encoding_assumed: bool = False  # the file is not Unicode, and was read as Windows-1252

    def where(self, number: int) -> str:
        return f"{self.path}, {self.row_word} {number}"

    def columns(self, name: str) -> list[int]:
        """Return the positions of the columns called `name`, or else called so apart from case and spacing."""
        exact = [index for index, title in enumerate(self.header) if title == name]
        return exact or [index for index, title in enumerate(self.header) if column_key(title) == column_key(name)]

    def cells(self, *columns: int) -> Iterable[str]:
        return (cells[column] for _, cells in self.rows for column in columns)


def column_key(title: str) -> str:
    """Return what "File Name", "file_name" and "filename" share."""
    return re.sub(r"[\W_]+", "", title.casefold()) or title


def is_blank(cells: Iterable[str]) -> bool:
    return not any(map(str.strip, cells))


def escaped(text: str, *, in_quotes: bool = False) -> str:
    r"""Spell controls like \x{09}, and bytes that aren't UTF-8 like \udce9. Quotes protect tabs and line ends."""
    text = (_TO_ESCAPE_IN_QUOTES if in_quotes else _TO_ESCAPE).sub(lambda match: rf"\x{{{ord(match[0]):02x}}}", text)
    return text.encode(errors="backslashreplace").decode()


def as_cell(text: str, *, in_quotes: bool = False) -> str:
    """Escape a text, and put an apostrophe before what a spreadsheet would run. Other scorers join on plain names."""
    is_formula = _FORMULA.match(text) and not _PLAIN_NAME_OR_NUMBER.fullmatch(text)
    return escaped(f"'{text}" if is_formula else text, in_quotes=in_quotes)


def from_cell(cell: str) -> str:
    """Undo `as_cell`."""
    text = _ESCAPE.sub(lambda match: chr(int(match[1] or match[2], 16)), cell) if "\\" in cell else cell
    is_guarded = "'" in text and text.lstrip(" ").startswith("'") and _FORMULA.match(text)
    return text.replace("'", "", 1) if is_guarded else text
