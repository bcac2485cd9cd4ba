"""Reading one file of labels along a recording: rows without a header, Raven's selections, or a table of markers."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..base.errors import AacpipeError
from ..tables.table import NotATableError, Row, Table, column_key, from_cell, is_blank
from ..tables.text_files import decode, read_bytes
from .clips import ClipTable, Home
from .columns import ColumnNotFoundError, Columns, TableOptions, has_words, is_raven, read_clip_table
from .label_columns import from_marks, holds_probabilities, probability_column, with_full_labels
from .names import is_audio_name, name_key, split_audio_suffix, stem_key
from .splits import DEFAULT_SPLIT
from .times import TimeColumns, are_lengths, is_time_column, seconds_in, time_columns

TRACK_SUFFIXES = (".txt", ".ann", ".lab", ".csv", ".tsv", ".xlsx")
AUDACITY, RAVEN = "Audacity label tracks", "Raven selection tables"

_TITLE_ROWS = 5
_HEADER = ("file_name", "start", "end", "label", "probability")
_TIMES = TimeColumns(1, 2, is_length=False, has_points=True)
_ANYWHERE = Home(DEFAULT_SPLIT)
_IF_DURATIONS = ". If the second number is a duration, add the header start,duration,label"
_RAVEN_MEASURE = re.compile(
    r"|selection|view|channel|.*\(.*\)|(begin|end|beg|pfc) .*|.*(confidence|score)", re.IGNORECASE
)
_UNNAMED_MARKER = re.compile(r"(marker|region) ?\d+", re.IGNORECASE)
_ADDED_TO_NAME = re.compile(
    r"([._ -]+(table\.\d+|(selection|label|annotation|marker|region)s?|label track|raven|audacity|table|birdnet))+$",
    re.IGNORECASE,
)
_Stems = Callable[[], Collection[str]]  # lists the stems of the dataset's recordings


class NoLabelsError(NotATableError):
    """A file is shaped like a label track, but holds no labels."""


@dataclass(frozen=True)
class Track(ClipTable):
    """A track whose rows hold what `_HEADER` says. A row's first cell is empty unless it names its recording."""

    layout: str = AUDACITY
    home: Home = _ANYWHERE
    recording: str = ""  # that its own name points to
    may_run_on: bool = False  # its times may count from the start of a sequence of files

    def with_rows(self, rows: list[Row]) -> "Track":
        return replace(self, table=replace(self.table, rows=rows))

    @property
    def numbers(self) -> list[tuple[float, float]]:
        """The two numbers of each row whose times can be read."""
        pairs = (map(seconds_in, cells[1:3]) for _, cells in self.table.rows)
        return [(first, second) for first, second in pairs if first is not None and second is not None]


def read_track(path: Path, options: TableOptions, stems: _Stems) -> Track | None:
    """Read a file as a track, if it is one."""
    track = _read_headerless(path, stems) or _read_headed(path, options, stems)
    if track and track.table.rows and is_blank(track.table.cells(3)):
        raise NoLabelsError(f"{path} marks stretches, but all their labels are empty. Name the sound of each stretch.")
    return track


def lists_markers(columns: Columns, stems: _Stems) -> bool:
    """Whether a table has times, and a column such as "name" or "id" that is of its markers and not of files."""
    table, names = columns.table, columns.identifiers()
    if columns.options.name_column or not names or columns.files():
        return False
    if not time_columns(table):  # a tape without markers has only the header
        return not table.rows and any(is_time_column(column_key(title)) for title in table.header)
    if all(is_blank(table.cells(column)) for column in _text_columns(columns)):
        return bool(_marker_names(columns)) and not from_marks(columns, is_timed=True)
    named = {stem_key(cell).rpartition("/")[2] for cell in table.cells(names[0])}
    return recording_of(table.path, stems()) in stems() and 2 * len(named.intersection(stems())) < len(named)


def recording_of(track: Path, stems_beside: Collection[str]) -> str:
    """Return "dawn" for dawn.txt, dawn_labels.txt or dawn.Table.1.selections.txt, and a lone stem for Labels.txt."""
    name = split_audio_suffix(_ADDED_TO_NAME.sub("", track.stem))[0]
    if track.stem in stems_beside or name in stems_beside:
        return track.stem if track.stem in stems_beside else name
    starts = [name[: gap.start()] for gap in re.finditer(r"(?=[._ -]+[^\W\d])", name)]
    if starts := [start for start in starts if start in stems_beside]:
        return starts[-1]
    is_nameless = _ADDED_TO_NAME.match(f" {name.rstrip(' 0123456789')}")
    return next(iter(stems_beside)) if is_nameless and len(stems_beside) == 1 else name


def _track(layout: str, table: Table, rows: list[Row], times: TimeColumns = _TIMES) -> Track:
    table = replace(table, header=_HEADER, rows=rows)
    probability = 4 if holds_probabilities(table, 4) else None
    return Track(table, 0, [], [], [3], times, layout, whole_labels=True, probability=probability)


def _read_headerless(path: Path, stems: _Stems) -> Track | None:
    """Read rows without a header, also as a spreadsheet saves them. One that starts with a backslash is skipped."""
    try:
        text, assumed = decode(path, read_bytes(path))
    except AacpipeError:  # a workbook is no text
        return None
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()[:1] not in ("", "\\")]
    if not text.strip() and recording_of(path, stems()) in stems():  # Audacity's track of a tape without any sound
        return _track(AUDACITY, Table(path, (), []), [])
    for separator in "\t;,":
        first_rows = [_cells(line, separator) for _, line in lines[: min(_TITLE_ROWS, len(lines) - 1)]]
        width = 3 if any(cells[3] for cells in first_rows) else 2
        if any(cells[width] and not _count_times(cells) for cells in first_rows):
            continue  # that is a header
        rows = [(number, cells) for number, line in lines if not is_blank(cells := _cells(line, separator))]
        if rows and 2 * sum(_count_times(cells) == 2 for _, cells in rows) >= len(rows):
            times = replace(_TIMES, advice=_IF_DURATIONS)
            track = _track(AUDACITY, Table(path, (), [], encoding_assumed=assumed), rows, times)
            if not has_words(track.table.cells(3)) and all(map(str.isdecimal, track.table.cells(4))):
                track = replace(track, probability=None)  # a class's number and another count or flag
            if _is_of_measurements(track):
                raise NoLabelsError(
                    f"{path} holds only numbers, which do not read as a start, an end and a label. "
                    "If they are, add the header start,end,label."
                )
            return track
    return None


def _cells(line: str, separator: str) -> list[str]:
    """Return a line's cells as in `_HEADER`. Audacity quotes nothing, and DCASE starts with a file and its scene."""
    is_quoted = separator != "\t" or line.startswith('"')
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator)) if is_quoted else line.split("\t")
    cells = [*(from_cell(cell.strip()) for cell in cells[:6]), *[""] * 5]
    if not is_audio_name(cells[0]) or "\t" in cells[0]:
        return ["", *cells[:4]]
    start = 2 if cells[1] and seconds_in(cells[1]) is None else 1
    return [cells[0], *cells[start : start + 4]]


def _count_times(cells: Sequence[str]) -> int:
    return sum(seconds_in(cell) is not None for cell in cells[1:3])


def _is_of_measurements(track: Track) -> bool:
    """Whether rows of numbers are something else than stretches with a class's number, such as a row for each frame."""
    table = track.table
    if has_words(table.cells(3)):
        return False
    is_wider = track.probability is None and not is_blank(table.cells(4)) and not has_words(table.cells(4))
    counts_frames = is_wider and all(map(str.isdecimal, table.cells(1, 2)))
    is_fraction = (re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*([eE].*)?", cell) for cell in table.cells(3))
    return counts_frames or any(is_fraction) or are_lengths(track.numbers)


def _read_headed(path: Path, options: TableOptions, stems: _Stems) -> Track | None:
    try:
        table = read_clip_table(path, options)
    except AacpipeError:
        if "selection" in path.name.lower():
            raise
        return None
    columns, times = Columns(table, options), time_columns(table)
    is_markers = not is_raven(table) and lists_markers(columns, stems)
    names = table.columns(options.name_column) if options.name_column else columns.files() or columns.identifiers()
    if not is_raven(table) and (not times or (names and not is_markers)):
        return None  # a table that names its files is no track
    candidates = _text_columns(columns, _marker_names(columns) if is_markers else [])
    candidates += _typed_in_raven(table) if is_raven(table) and not options.label_column else []
    label = next((column for column in candidates if not is_blank(table.cells(column))), None)
    if label is not None:
        table = with_full_labels(columns, label)
    elif not is_raven(table) and (marked := from_marks(columns, is_timed=True)):
        table, label = marked, -1
    elif not (candidates or is_raven(table) or is_markers):
        raise NoLabelsError(
            f"{path} has times, but no column of labels. Head it 'label', or name it with --label-column."
        )
    # In a table like `caption`'s, a low confidence may stand beside a label that someone has corrected.
    is_detected = is_raven(table) and table.columns("Label") and table.columns("Confidence")
    extra = label, None if is_detected else probability_column(columns)
    rows = [(number, [*cells, *("" if at is None else cells[at] for at in extra)]) for number, cells in table.rows]
    if is_raven(table) or not times:
        return _from_raven(replace(table, rows=rows))
    rows = [(number, ["", cells[times.start], cells[times.end], *cells[-2:]]) for number, cells in rows]
    if is_markers:  # DAS lists its unused names without times
        rows = [row for row in rows if row[1][1].strip().lower() not in ("", "nan")]
        rows = [
            (at, [*cells[:3], "", cells[4]] if _UNNAMED_MARKER.fullmatch(cells[3]) else cells) for at, cells in rows
        ]
    return _track("tables beside the audio", table, rows, replace(times, start=1, end=2, has_points=is_markers))


def _text_columns(columns: Columns, marker_names: Sequence[int] = ()) -> list[int]:
    """Return the columns that may hold a track's labels, the likeliest first."""
    labels, captions = columns.labels(), list[int]()
    if columns.options.label_column:
        return labels
    with suppress(ColumnNotFoundError):
        captions = columns.captions()[:1] if columns.options.caption_columns or not labels else []
    if columns.options.caption_columns and captions:
        return captions
    surest = [column for column in captions if column_key(columns.table.header[column]) != "description"]
    names = [at for at in marker_names if not all(map(_UNNAMED_MARKER.fullmatch, columns.table.cells(at)))]
    return [*labels, *surest, *names, *captions, *columns.keywords()]


def _marker_names(columns: Columns) -> list[int]:
    return columns.matching(["(marker|region|clip|sound)?name"])


def _typed_in_raven(table: Table) -> list[int]:
    """Return the columns that Raven didn't measure. Words on most rows come before a class's number."""
    typed = [column for column, title in enumerate(table.header) if not _RAVEN_MEASURE.fullmatch(title)]
    cells = {column: [cell.strip() for cell in table.cells(column) if cell.strip()] for column in typed}
    typed = [at for at in typed if has_words(cells[at]) or all(map(str.isdecimal, cells[at]))]
    return sorted(typed, key=lambda at: not (has_words(cells[at]) and 2 * len(cells[at]) >= len(table.rows)))


def _from_raven(table: Table) -> Track:
    """Return one row a selection, however many views it has. The table's rows end in a label and a probability."""
    titles = "Selection", "Begin Time (s)", "End Time (s)", "File Offset (s)", "Begin Path", "Begin File"
    positions = {title: table.columns(title) for title in titles}

    def cell(cells: list[str], *titles: str) -> str:
        return next((cells[column].strip() for title in titles for column in positions[title]), "")

    paths = {number: name_key(cell(cells, "Begin Path", "Begin File")) for number, cells in table.rows}
    namesakes = Counter(path.rpartition("/")[2] for path in set(paths.values()))
    rows: dict[tuple[str, ...], Row] = {}
    for number, cells in table.rows:
        start, end, offset = (cell(cells, title) for title in ("Begin Time (s)", "End Time (s)", "File Offset (s)"))
        first, last, within = map(seconds_in, (start, end, offset))
        if first is not None and last is not None and within is not None and first <= last:
            start, end = offset, f"{within + last - first:f}"
        steps = paths[number].split("/")  # of another machine, so a folder is kept only to tell namesakes apart
        name = steps[-1] if namesakes[steps[-1]] == 1 else "/".join(steps[-2:])
        row = [name, start, end, *cells[-2:]]
        rows.setdefault((cell(cells, "Selection"), *row), (number, row))
    may_run_on = any(paths.values()) and not positions["File Offset (s)"]
    return replace(_track(RAVEN, table, list(rows.values())), may_run_on=may_run_on)
