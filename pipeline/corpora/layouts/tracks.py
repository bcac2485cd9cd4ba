"""Labels along a recording: Audacity's label tracks, Raven's selection tables, and tables named after their audio."""

import csv
import json
import logging
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from ...base.errors import AacpipeError
from ...base.wording import counted
from ...tables.table import Row, Table, from_cell
from ...tables.text_files import decode, read_bytes
from ..audio_files import audio_below, located, unlisted_audio
from ..blacklists import without_blacklisted
from ..clips import VERDICT, Clip, ClipList, Home
from ..columns import (
    ColumnNotFoundError,
    TableOptions,
    caption_columns,
    is_raven,
    keyword_columns,
    label_columns,
    name_column,
    read_clip_table,
)
from ..corpus import Corpus, passed_over
from ..folders import Folders
from ..labels import class_folder_items, labels_caveat
from ..leftovers import unread_texts
from ..names import name_key, split_audio_suffix
from ..splits import DEFAULT_SPLIT, split_of_folder
from ..times import Stretch, TimeColumns, seconds_in, time_columns

log = logging.getLogger(__name__)

AUDACITY, RAVEN, BESIDE_AUDIO = "Audacity label tracks", "Raven selection tables", "tables beside the audio"
_SUFFIXES = (".txt", ".ann", ".lab", ".csv", ".tsv", ".xlsx")
_TITLE_ROWS = 5
_HEADER = ("file_name", "start", "end", "label")
_MEASURED_BY_RAVEN = re.compile(
    r"selection|view|channel|.*\(.*\)|(begin|end|beg) .*|.*(confidence|score)", re.IGNORECASE
)
_ADDED_TO_NAME = re.compile(
    r"([._ -]+(table\.\d+|selections?|labels?|label track|annotations?|raven|audacity|table|birdnet))+$", re.IGNORECASE
)


def read_tracks(path: Path, folders: Folders, options: TableOptions) -> Corpus | None:
    root = path if path.is_dir() else path.parent
    below = (folder.path / name for folder in folders.walk(root) for name in sorted(folder.visible_files()))
    files = below if path == root else [path]
    audio, clips, layouts = Path(options.audio_dir or root), ClipList(), dict[Path, str]()
    stems = cache(lambda: _stems_by_folder(audio, folders))
    for file in (file for file in files if file.suffix.lower() in _SUFFIXES):
        if found := _read_track(file, options):
            layouts[file], table = found
            steps = file.relative_to(root).parts[:-1]
            split = next(filter(None, map(split_of_folder, steps)), DEFAULT_SPLIT)
            _add(clips, table, Home(split, (str(audio),)), steps, _recording_of(file, stems()))
    if not layouts:
        return None
    without_blacklisted(clips, options.blacklists, [])
    corpus = located(path, next(iter(layouts.values())), clips, audio, folders)
    if path == root:
        bare, tracked = (
            unlisted_audio(corpus),
            {item.source.path for item in corpus.items if isinstance(item.source, Stretch)},
        )
        classes = bare and class_folder_items({file.relative_to(audio).as_posix(): file for file in bare})
        if len(bare) > len(tracked) and corpus.items and (classes or not tracked):
            return None  # a stray track among class folders, or numbers that are about something else
        corpus = corpus.with_findings(unread_texts(root, folders, options, layouts))
        if bare:
            what = f"{bare[0]} and {len(bare) - 1:,} more like it" if bare[1:] else bare[0]
            corpus = corpus.with_findings([passed_over(what, "no label track is of it")])
    return replace(corpus, caveat=labels_caveat(corpus.items))


def _add(clips: ClipList, table: Table, home: Home, steps: tuple[str, ...], recording: str) -> None:
    """A recording is looked for in its track's folder first."""

    def identify(_: int, cells: list[str]) -> Clip:
        name = cells[0] or recording
        clip = clips.clip(home._replace(span=TimeColumns(1, 2, is_length=False).span(cells)), "/".join([*steps, name]))
        clip.spellings = (name_key(clip.name), name_key(name))
        return clip

    # As a list, a label stays whole even if it is a sentence with commas.
    labelled = (row for row in table.rows if not VERDICT.fullmatch(row[1][3].strip()))
    rows = [(number, [*cells[:3], json.dumps(cells[3:], ensure_ascii=False)]) for number, cells in labelled]
    if verdicts := len(table.rows) - len(rows):
        clips.findings.append(passed_over(f"{counted(verdicts, 'row')} of {table.path}", "a verdict is no label"))
    clips.add_table(replace(table, header=_HEADER, rows=rows), identify, [], labels=[3])


def _read_track(path: Path, options: TableOptions) -> tuple[str, Table] | None:
    """Its layout, and rows of a file's name if it gives one, a start, an end and a label."""
    with suppress(AacpipeError):
        if track := _read_audacity(path):
            return AUDACITY, track
    try:
        table = read_clip_table(path, options)
    except AacpipeError:
        if "selection" in path.name.lower():
            raise
        return None
    if is_raven(table):
        return RAVEN, _from_raven(table, options)
    with suppress(ColumnNotFoundError):
        name_column(table, options.name_column)
        return None
    if not ((times := time_columns(table)) and (label := _label_column(table, options)) is not None):
        return None
    rows = [(number, ["", *times.as_start_and_end(cells), cells[label]]) for number, cells in table.rows]
    return BESIDE_AUDIO, replace(table, rows=rows)


def _read_audacity(path: Path) -> Table | None:
    """Rows without a header, also as a spreadsheet saves them. One that starts with a backslash holds frequencies."""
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
    """Audacity quotes nothing, and BirdNET adds a confidence."""
    is_quoted = separator != "\t" or line.startswith('"')
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator)) if is_quoted else line.split("\t")
    return [from_cell(cell.strip()) for cell in (*cells, "", "")][:3]


def _from_raven(table: Table, options: TableOptions) -> Table:
    """A selection has a row for each view. Over a sequence of files, only its File Offset is a time in its own."""
    label = _label_column(table, options)
    if label is None:
        own = (place for place, title in enumerate(table.header) if title and not _MEASURED_BY_RAVEN.fullmatch(title))
        label = next(own, None)

    def cell(cells: list[str], *titles: str) -> str:
        return next((cells[column].strip() for title in titles for column in table.columns(title)), "")

    paths = {name_key(cell(cells, "Begin Path", "Begin File")) for _, cells in table.rows}
    uses = Counter(path.rpartition("/")[2] for path in paths)  # the rest of a path is of another machine
    names = {path: "/".join(path.split("/")[-min(uses[path.rpartition("/")[2]], 2) :]) for path in paths}
    rows: dict[tuple[str, ...], Row] = {}
    for number, cells in table.rows:
        start, end, offset = (cell(cells, title) for title in ("Begin Time (s)", "End Time (s)", "File Offset (s)"))
        first, last, within = map(seconds_in, (start, end, offset))
        if first is not None and last is not None and within is not None and first <= last:
            start, end = offset, f"{within + last - first:f}"
        name = names[name_key(cell(cells, "Begin Path", "Begin File"))]
        text = "" if label is None else cells[label]
        rows.setdefault((cell(cells, "Selection"), name, start, end, text), (number, [name, start, end, text]))
    if len({name for _, name, *_ in rows}) > 1 and not table.columns("File Offset (s)"):
        message = "%s is of several files and has no 'File Offset (s)', so its times are taken to start anew in each."
        log.warning(message, table.path)
    return replace(table, rows=list(rows.values()))


def _label_column(table: Table, options: TableOptions) -> int | None:
    with suppress(ColumnNotFoundError):
        if not (options.label_column or (not options.caption_columns and label_columns(table, None))):
            return caption_columns(table, options.caption_columns)[0]
    return next(
        iter(label_columns(table, options.label_column) or keyword_columns(table, options.keyword_column)), None
    )


def _stems_by_folder(root: Path, folders: Folders) -> dict[Path, set[str]]:
    stems = defaultdict(set)
    for file in audio_below(root, folders):
        stems[file.parent].add(file.stem)
    return stems


def _recording_of(track: Path, stems: dict[Path, set[str]]) -> str:
    """dawn.txt, dawn_labels.txt and dawn.Table.1.selections.txt are of dawn.wav. Labels.txt is of a lone recording."""
    name, beside = split_audio_suffix(_ADDED_TO_NAME.sub("", track.stem))[0], stems.get(track.parent, set())
    if track.stem in beside or name in beside:
        return track.stem if track.stem in beside else name
    if starts := [stem for stem in beside if re.match(rf"{re.escape(stem)}[._ -]+[^\W\d]", name)]:
        return max(starts, key=len)
    is_nameless = _ADDED_TO_NAME.match(f" {name.rstrip(' 0123456789')}")
    return next(iter(beside)) if is_nameless and len(beside) == 1 else name
