"""Stretches of recordings: how tables write their times, and how their clips are named."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ..tables.table import Table, column_key

_START, _END, _LENGTH = "start|begin|onset|tmin", "end|stop|offset|tmax", "duration|dur|length"
_UNIT = "(?P<unit>s|secs?|seconds|ms|milliseconds|mmss|hhmmss)"
_TITLE = "(?:time|event|segment)?(?:{})(?:time|timestamp|offset)?(?:in)?" + f"{_UNIT}?"
_OF_OTHER_RECORDINGS = ("youtube_id", "ytid", "slice_file_name")  # their times tell where a file was cut from
_NUMBER = r"(?:\d+(?:[.,]\d*)?|[.,]\d+)"
_TIME = re.compile(rf"(?:(?:(\d+):)?(\d+):)?({_NUMBER}(?:e[+-]?\d\d?)?)(?: ?s(?:ec)?)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"(?<=\d)(?:[\s'’]|,(?=\d{3}\.)|\.(?=\d{3},))(?=\d{3})")
_NAMED_TIMES = re.compile(r"@\d[\d.]*-[\d.]*$")
# A T at the end marks an AudioMoth's triggered recording, which lacks its quiet stretches.
_DATE_AND_TIME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_ T$]?(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)(?!\d|T\.)"
)
WHOLE_FILES_HINT = "If the files are already cut, pass --whole-files"


class Span(NamedTuple):
    start: float  # seconds
    end: float  # infinite for the rest of the recording

    def __str__(self) -> str:
        """Return what follows the file's name in a clip's, as in "@75-76.25"."""
        return "@" + "-".join(f"{at:f}".rstrip("0").rstrip(".") if at < math.inf else "" for at in self)


WHOLE_FILE = Span(0, math.inf)


class Stretch(NamedTuple):
    path: Path
    span: Span

    def __str__(self) -> str:
        return f"{self.path}{self.span}"


class BadTimes(Exception):
    """A row's times mark no stretch."""


def without_span(name: str) -> str:
    return _NAMED_TIMES.sub("", name)


def span_in(name: str) -> Span:
    """Return the span that a clip's name ends in, or else `WHOLE_FILE`."""
    start, _, end = name[len(without_span(name)) + 1 :].partition("-")
    return WHOLE_FILE if (first := seconds_in(start)) is None else Span(first, seconds_in(end) or math.inf)


def file_of(source: Path | Stretch) -> Path:
    return source.path if isinstance(source, Stretch) else source


def clock_time(name: str, seconds: float) -> str:
    """Return the date and time of a moment in a recording, if its name tells its start, as 20240517_053000.WAV does."""
    if match := _DATE_AND_TIME.search(name.rpartition("/")[2]):
        with suppress(ValueError):  # it is only a number
            start = datetime.strptime("".join(match.groups()), "%Y%m%d%H%M%S")
            return (start + timedelta(seconds=round(seconds, 3))).isoformat(" ", "milliseconds")
    return ""


def seconds_in(cell: str) -> float | None:
    """Read 75.5, 75,5, 1:15.5 or 0:01:15,5."""
    if not (match := _TIME.fullmatch(_THOUSANDS.sub("", unicodedata.normalize("NFKC", cell).strip()))):
        return None
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.groups())
    if hours >= 24 and not seconds:  # Excel makes 24:10:00 of 24:10, and no recording is that long
        hours, minutes, seconds = 0, hours, minutes
    elif (match[2] and seconds >= 60) or (match[1] and minutes >= 60):
        return None
    return 3600 * hours + 60 * minutes + seconds


@dataclass(frozen=True)
class TimeColumns:
    start: int
    end: int
    is_length: bool  # the second column holds a duration
    units: tuple[float, float] = (1, 1)  # in seconds
    grouping: str = ""  # the mark between thousands, where the other cells show that
    has_points: bool = False  # a duration of 0 marks a point, and not the rest of the file
    advice: str = ""  # for a row that ends before its start

    def span(self, cells: list[str]) -> Span | None:
        """Return a row's span, or None for a row without times, which is of the whole file."""
        first, second = cells[self.start].strip(), cells[self.end].strip()
        if self.grouping:
            first, second = (re.sub(rf"[{self.grouping}](?=\d{{3}}\b)", "", cell) for cell in (first, second))
        if not first and ((self.is_length and not self.has_points) or not second):
            return None
        start = _seconds(first, "start", self.units[0])
        if self.is_length and self.has_points:
            end = start + _seconds(second, "duration", self.units[1])
        elif self.is_length:  # NeMo writes 0 for the rest of the file
            end = start + (_seconds(second or "0", "duration", self.units[1]) or math.inf)
        else:
            end = _seconds(second, "end", self.units[1])
        span = Span(round(start, 6), round(end, 6))
        if span.end <= span.start:
            fault = "where it starts" if end == start else f"before its start at {start:g} s{self.advice}"
            raise BadTimes(f"it ends at {end:g} s, {fault}")
        return span


def time_columns(table: Table) -> TimeColumns | None:
    """Find a table's times. Beside an onset, an offset is the end; beside a duration it is the start, as in NeMo."""
    if any(map(table.columns, _OF_OTHER_RECORDINGS)):
        return None
    for start_words, end_words in ((_START, _END), (f"{_START}|offset", _LENGTH)):
        (start, start_unit), (end, end_unit) = _column(table, start_words), _column(table, end_words)
        if start is None or end is None:
            continue
        if any(seconds_in(cell.lstrip("-")) is not None for cell in table.cells(start)):  # not dates
            grouping = _grouping(table.cells(start, end), start_unit)
            return TimeColumns(start, end, end_words == _LENGTH, (start_unit, end_unit), grouping)
    return None


def are_lengths(rows: Iterable[tuple[float, float]]) -> bool:
    """Whether the second number of each row is a duration: as an end, it would be too early from some row on."""
    rows = sorted(rows)
    too_early = [place for place, (start, second) in enumerate(rows) if second < start]
    if len(too_early) < max(2, len(rows) / 3) or 3 * len(too_early) <= 2 * (len(rows) - too_early[0]):
        return False
    may_be_swapped = len(too_early) == len(rows) and all(row[1] >= before[0] for before, row in pairwise(rows))
    return not may_be_swapped


def unread_times(table: Table, name: int) -> str:
    """Say that a column of starts is not used, if it tells the rows of one file apart."""
    for column, title in enumerate(table.header):
        if re.search(f"^({_START}|offset|from)|start$", column_key(title)):
            starts = {(cells[name], cells[column]) for _, cells in table.rows}
            if len(starts) > len(set(table.cells(name))):
                return f"'{title}' is not read, so each row is of a whole file. Give a start and an end, in seconds"
    return ""


def is_time_column(key: str) -> bool:
    return bool(re.fullmatch(_TITLE.format(f"{_START}|{_END}"), key))


def _column(table: Table, words: str) -> tuple[int | None, float]:
    """Return the column that is named after the earliest of the words, and its unit in seconds."""
    for word in words.split("|"):
        for column, title in enumerate(table.header):
            if match := re.fullmatch(_TITLE.format(word), column_key(title)):
                return column, 1e-3 if match["unit"] in ("ms", "milliseconds") else 1
    return None, 1


def _grouping(cells: Iterable[str], unit: float) -> str:
    """Return the mark between thousands. 1,200 has a decimal comma, unless it is beside 1,075.25 or in milliseconds."""
    decimal_marks = {match[1] for cell in cells if (match := re.search(r"\d[.,]\d{3}([.,])\d+$", cell.strip()))}
    if len(decimal_marks) == 1:
        return "," if "." in decimal_marks else "."
    return "," if unit < 1 else ""


def _seconds(cell: str, what: str, unit: float) -> float:
    seconds = seconds_in(cell)
    if seconds is None:
        fault = f"its {what} is {cell[:40]!r}, not a time such as 75.5 or 1:15.5"
        raise BadTimes(fault if cell else f"it has no {what}")
    return seconds * unit
