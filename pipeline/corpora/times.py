"""Stretches of recordings: how tables write their times, and how their clips are named."""

import math
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..tables.table import Table, column_key

_START, _END, _LENGTH = "start|begin|onset|tmin", "end|stop|offset|tmax", "duration|dur|length"
_UNIT = "(?:time|timestamp|offset)?(?:in)?(?P<unit>s|secs?|seconds|ms|milliseconds|mmss|hhmmss)?"
_OF_OTHER_RECORDINGS = ("youtube_id", "ytid", "slice_file_name")  # their times tell where a file was cut from
_NUMBER = r"(?:\d+(?:[.,]\d*)?|[.,]\d+)"
_TIME = re.compile(rf"(?:(?:(\d+):)?(\d+):)?({_NUMBER}(?:e[+-]?\d\d?)?)(?: ?s(?:ec)?)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"(?<=\d)(?:[\s'’]|,(?=\d{3}\.)|\.(?=\d{3},))(?=\d{3})")
_NAMED_TIMES = re.compile(r"@\d[\d.]*-[\d.]*$")
WHOLE_FILES_HINT = "If the files are already cut, pass --whole-files"


class Span(NamedTuple):
    start: float  # seconds
    end: float  # infinite for the rest of the recording

    def __str__(self) -> str:
        """What follows the file's name in a clip's."""
        return "@" + "-".join(f"{at:f}".rstrip("0").rstrip(".") if at < math.inf else "" for at in self)


class Stretch(NamedTuple):
    path: Path
    span: Span

    def __str__(self) -> str:
        return f"{self.path}{self.span}"


class BadTimes(Exception):
    """A row's times mark no stretch."""


def without_span(name: str) -> str:
    return _NAMED_TIMES.sub("", name)


def file_of(source: Path | Stretch) -> Path:
    return source.path if isinstance(source, Stretch) else source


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

    def span(self, cells: list[str]) -> Span | None:
        """None for a row without times, which is of the whole file."""
        first, second = cells[self.start].strip(), cells[self.end].strip()
        if self.grouping:
            first, second = (re.sub(rf"[{self.grouping}](?=\d{{3}}\b)", "", cell) for cell in (first, second))
        if not first and (self.is_length or not second):
            return None
        start = _seconds(first, "start", self.units[0])
        if self.is_length:  # NeMo writes 0 for the rest of the file
            end = start + (_seconds(second or "0", "duration", self.units[1]) or math.inf)
        else:
            end = _seconds(second, "end", self.units[1])
        if (span := Span(round(start, 6), round(end, 6))).end <= span.start:
            raise BadTimes(
                f"it ends at {end:g} s, " + ("where it starts" if end == start else f"before its start at {start:g} s")
            )
        return span

    def as_start_and_end(self, cells: list[str]) -> tuple[str, str]:
        """In seconds, or as they are written if they are no times."""
        with suppress(BadTimes):
            if span := self.span(cells):
                return f"{span.start:f}", f"{span.end:f}"
        return cells[self.start], "" if self.is_length else cells[self.end]


def time_columns(table: Table) -> TimeColumns | None:
    """Beside an onset, an offset is the end. Beside a duration it is the start, as in NeMo's manifests."""
    for first, second in ((_START, _END), (f"{_START}|offset", _LENGTH)):
        if (start := _column(table, first)) and (end := _column(table, second)) and not _is_of_others(table):
            has_times = any(seconds_in(cells[start[0]].lstrip("-")) is not None for _, cells in table.rows)  # not dates
            if has_times:
                grouping = _grouping(
                    [cells[column] for _, cells in table.rows for column in (start[0], end[0])], start[1]
                )
                return TimeColumns(start[0], end[0], second == _LENGTH, (start[1], end[1]), grouping)
    return None


def unread_times(table: Table, name: int) -> str:
    """Why a column of starts is not used, if it tells the rows of one file apart."""
    for column, title in enumerate(table.header):
        if re.search(f"^({_START}|offset|from)|start$", column_key(title)):
            files, starts = ({(cells[name], cells[each]) for _, cells in table.rows} for each in (name, column))
            if len(starts) > len(files):
                return f"'{title}' is not read, so each row is of a whole file. Give a start and an end, in seconds"
    return ""


def is_time_column(key: str) -> bool:
    return bool(_matching(key, f"{_START}|{_END}"))


def _matching(key: str, words: str) -> re.Match[str] | None:
    return re.fullmatch(f"(?:time|event|segment)?(?:{words}){_UNIT}", key)


def _column(table: Table, words: str) -> tuple[int, float] | None:
    """Its place, and its unit in seconds."""
    for word in words.split("|"):
        for place, title in enumerate(table.header):
            if match := _matching(column_key(title), word):
                return place, 1e-3 if match["unit"] in ("ms", "milliseconds") else 1
    return None


def _grouping(cells: list[str], unit: float) -> str:
    """By itself, 1,200 has a decimal comma. Beside 1,075.25 it is over a thousand, as it is in milliseconds."""
    sure = {match[1] for cell in cells if (match := re.search(r"\d[.,]\d{3}([.,])\d+$", cell.strip()))}
    return {".": ",", ",": "."}[sure.pop()] if len(sure) == 1 else "," if unit < 1 else ""


def _is_of_others(table: Table) -> bool:
    return any(map(table.columns, _OF_OTHER_RECORDINGS))


def _seconds(cell: str, what: str, unit: float) -> float:
    if (seconds := seconds_in(cell)) is None:
        raise BadTimes(
            f"its {what} is {cell[:40]!r}, not a time such as 75.5 or 1:15.5" if cell else f"it has no {what}"
        )
    return seconds * unit
