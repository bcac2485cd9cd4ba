"""Labels along a recording: Audacity's label tracks, Raven's selection tables, and tables named after their audio."""

import csv
import json
import logging
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...base.errors import AacpipeError
from ...base.wording import counted
from ...tables.table import Row, Table, from_cell
from ...tables.text_files import decode, read_bytes
from ..audio_files import find_audio, unlisted_audio, with_audio
from ..clips import VERDICT, ClipList, ClipTable, Home
from ..columns import ColumnNotFoundError, Columns, TableOptions, is_raven, read_clip_table
from ..corpus import Corpus, passed_over, passed_over_files
from ..discovery import Location, unread_texts
from ..labels import class_folder_items, labels_caveat
from ..names import name_key, split_audio_suffix
from ..splits import DEFAULT_SPLIT, split_of_folder
from ..times import TimeColumns, seconds_in, time_columns

log = logging.getLogger(__name__)

_SUFFIXES = (".txt", ".ann", ".lab", ".csv", ".tsv", ".xlsx")
_TITLE_ROWS = 5
_HEADER = ("file_name", "start", "end", "label")
_RAVEN_MEASURE = re.compile(r"selection|view|channel|.*\(.*\)|(begin|end|beg) .*|.*(confidence|score)", re.IGNORECASE)
_ADDED_TO_NAME = re.compile(
    r"([._ -]+(table\.\d+|selections?|labels?|label track|annotations?|raven|audacity|table|birdnet))+$", re.IGNORECASE
)


class _Track(NamedTuple):
    layout: str
    table: Table  # whose rows hold what `_HEADER` says
    times: TimeColumns = TimeColumns(1, 2, is_length=False)
    home: Home = Home(DEFAULT_SPLIT)


def recognise_if_named(location: Location) -> list[_Track]:
    """Recognise tracks if the user names a file or a label column, which then counts before any table."""
    return recognise(location) if location.options.label_column or not location.path.is_dir() else []


def recognise(location: Location) -> list[_Track]:
    """Return the tracks that a folder holds, or the one that was named."""
    is_folder = location.path.is_dir()
    files = location.folders.files(location.path, _may_be_a_track) if is_folder else [location.path]
    tracks = [track for file in files if _may_be_a_track(file.name) and (track := _read_track(file, location.options))]
    stems = defaultdict(set)
    for file in find_audio(location.audio, location.folders) if tracks else ():
        stems[file.parent].add(file.stem)
    tracks = [_placed(location, track, stems[track.table.path.parent]) for track in tracks]
    return [] if tracks and is_folder and _are_stray(location, tracks) else tracks


def read(location: Location, tracks: list[_Track]) -> Corpus:
    clips = ClipList()
    for track in tracks:
        _add(clips, track)
    corpus = with_audio(location, tracks[0].layout, clips, location.audio)
    if location.path.is_dir():
        corpus = corpus.with_findings(unread_texts(location, {track.table.path for track in tracks}))
        if untracked := unlisted_audio(corpus):
            corpus = corpus.with_findings([passed_over_files(untracked, "no label track is of it")])
    return replace(corpus, caveat=labels_caveat(corpus.items))


def _may_be_a_track(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def _placed(location: Location, track: _Track, stems_beside: set[str]) -> _Track:
    """Give a track its split, and each row its recording, which is looked for in the track's folder first."""
    table, steps = track.table, track.table.path.relative_to(location.root).parts[:-1]
    split = next(filter(None, map(split_of_folder, steps)), DEFAULT_SPLIT)
    folder, recording = "".join(f"{step}/" for step in steps), _recording_of(table.path, stems_beside)
    rows = [(number, [folder + (name or recording), *cells]) for number, (name, *cells) in table.rows]
    home = Home(split, (str(location.audio),), "", lambda key: (key, key.removeprefix(name_key(folder))))
    return track._replace(table=replace(table, header=_HEADER, rows=rows), home=home)


def _are_stray(location: Location, tracks: list[_Track]) -> bool:
    """Whether these are a few tracks among class folders, or numbers that are about something else than the audio."""
    recordings = ClipList()
    for track in tracks:
        for name in set(track.table.cells(0)):
            recordings.clip(track.home, name)
    corpus = with_audio(location, "", recordings, location.audio)
    tracked, untracked = {item.source for item in corpus.items if item.source}, unlisted_audio(corpus)
    if not corpus.items or len(untracked) <= len(tracked):
        return False
    return not tracked or bool(
        class_folder_items({file.relative_to(location.audio).as_posix(): file for file in untracked})
    )


def _add(clips: ClipList, track: _Track) -> None:
    labelled = [(number, cells) for number, cells in track.table.rows if not VERDICT.fullmatch(cells[3].strip())]
    if verdicts := len(track.table.rows) - len(labelled):
        clips.findings.append(passed_over(f"{counted(verdicts, 'row')} of {track.table.path}", "a verdict is no label"))
    # As a list, a label stays whole even if it is a sentence with commas.
    rows = [(number, [*cells[:3], json.dumps(cells[3:], ensure_ascii=False)]) for number, cells in labelled]
    clips.add_table(ClipTable(replace(track.table, rows=rows), 0, [], labels=[3], times=track.times), track.home)


def _read_track(path: Path, options: TableOptions) -> _Track | None:
    """Read a file as a track, if it is one. A row's first cell is empty unless it names its recording."""
    with suppress(AacpipeError):  # a workbook is no text
        if table := _read_audacity(path):
            return _Track("Audacity label tracks", table)
    try:
        table = read_clip_table(path, options)
    except AacpipeError:
        if "selection" in path.name.lower():
            raise
        return None
    columns = Columns(table, options)
    if is_raven(table):
        return _Track("Raven selection tables", _from_raven(table, _label_column(columns)))
    with suppress(ColumnNotFoundError):
        columns.name()
        return None  # a table that names its files is no track
    times = time_columns(table)
    if not times or (label := _label_column(columns)) is None:
        return None
    rows = [(number, ["", cells[times.start], cells[times.end], cells[label]]) for number, cells in table.rows]
    return _Track("tables beside the audio", replace(table, rows=rows), replace(times, start=1, end=2))


def _read_audacity(path: Path) -> Table | None:
    """Read rows without a header, also as a spreadsheet saves them. One that starts with a backslash is skipped."""
    text, assumed = decode(path, read_bytes(path))
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()[:1] not in ("", "\\")]
    for separator in "\t;,":
        rows = [(number, ["", *_three_cells(line, separator)]) for number, line in lines]
        times = [sum(seconds_in(cell) is not None for cell in cells[1:3]) for _, cells in rows]
        has_header = any(cells[3] and not count for (_, cells), count in zip(rows[:_TITLE_ROWS], times, strict=False))
        if 2 * times.count(2) >= len(rows) and any(cells[3] for _, cells in rows) and not has_header:
            return Table(path, _HEADER, rows, encoding_assumed=assumed)
    return None


def _three_cells(line: str, separator: str) -> list[str]:
    """Return a line's start, end and label. Audacity quotes nothing, and BirdNET adds a confidence."""
    is_quoted = separator != "\t" or line.startswith('"')
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator)) if is_quoted else line.split("\t")
    return [from_cell(cell.strip()) for cell in (*cells, "", "")][:3]


def _from_raven(table: Table, label: int | None) -> Table:
    """Return one row a selection, however many views it has, with its times within its own file."""
    if label is None:
        typed = (column for column, title in enumerate(table.header) if title and not _RAVEN_MEASURE.fullmatch(title))
        label = next(typed, None)

    def cell(cells: list[str], *titles: str) -> str:
        return next((cells[column].strip() for title in titles for column in table.columns(title)), "")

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
        row = [name, start, end, "" if label is None else cells[label]]
        rows.setdefault((cell(cells, "Selection"), *row), (number, row))
    if len({name for _, name, *_ in rows}) > 1 and not table.columns("File Offset (s)"):
        message = "%s is of several files and has no 'File Offset (s)', so its times are taken to start anew in each."
        log.warning(message, table.path)
    return replace(table, rows=list(rows.values()))


def _label_column(columns: Columns) -> int | None:
    """Return the column that the user names, or else that of labels, captions or keywords."""
    labels = columns.labels()
    if not columns.options.label_column and (columns.options.caption_columns or not labels):
        with suppress(ColumnNotFoundError):
            return columns.captions()[0]
    return next(iter(labels or columns.keywords()), None)


def _recording_of(track: Path, stems_beside: set[str]) -> str:
    """Return "dawn" for dawn.txt, dawn_labels.txt or dawn.Table.1.selections.txt, and a lone stem for Labels.txt."""
    name = split_audio_suffix(_ADDED_TO_NAME.sub("", track.stem))[0]
    if track.stem in stems_beside or name in stems_beside:
        return track.stem if track.stem in stems_beside else name
    if starts := [stem for stem in stems_beside if re.match(rf"{re.escape(stem)}[._ -]+[^\W\d]", name)]:
        return max(starts, key=len)
    is_nameless = _ADDED_TO_NAME.match(f" {name.rstrip(' 0123456789')}")
    return next(iter(stems_beside)) if is_nameless and len(stems_beside) == 1 else name
