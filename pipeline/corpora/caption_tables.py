"""What one table of captions holds: a user's own, a model's, or that of AudioCaps, MACS, WavCaps or Hugging Face."""

import json
import re
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import accumulate
from pathlib import Path
from typing import Any

from ..base.errors import AacpipeError
from ..base.wording import counted
from ..tables.table import Row, Table, column_key
from ..tables.text_files import decode, read_bytes
from .clips import SILENCE, ClipTable
from .columns import ColumnNotFoundError, Columns, TableOptions, is_usual_column, read_clip_table
from .groups import group_column
from .label_columns import from_marks, may_be_flags, probability_column, with_full_labels
from .names import is_audio_name
from .regions import with_row_for_each_region
from .times import time_columns, unread_times

AUDIOCAPS, HUGGING_FACE, WAVCAPS = "AudioCaps", "Hugging Face audio folder", "WavCaps"
MACS_SUFFIXES = (".yaml", ".yml")
DETECTION_COLUMNS = ("file_name", "start", "end", "label", "score")  # as `caption --events --labels` writes them

_MACS_SHAPE = "files: [{filename, annotations: [{sentence, tags}]}]"
_MAX_YAML_DEPTH = 20  # libyaml's composer crashes on endless nesting
_IS_PREDICTED = re.compile("(labels_predicted|clock_time)$|score:")
_SECONDS = re.compile(r"\d+([.,]\d\d?|\.0+|(\.\d+)?[eE]\+?\d\d?)?")  # not 1,200 or 1.200, which read two ways


class Rank(IntEnum):
    """What a table's texts are, the most trusted first."""

    CAPTIONS, PREDICTIONS, LABELS = range(3)
    # These two give way to class folders.
    FLAGS = 3  # columns of 0 and 1, which may be labels
    DETECTIONS = 4  # the labels that `caption --events` wrote


@dataclass(frozen=True)
class CaptionTable(ClipTable):
    layout: str = "table"
    rank: Rank = Rank.CAPTIONS
    split: int | None = None
    unread: str = ""  # what the table holds that is not used

    @property
    def path(self) -> Path:
        return self.table.path


def read_any_table(path: Path, options: TableOptions) -> Table:
    table = _read_macs(path) if path.suffix.lower() in MACS_SUFFIXES else read_clip_table(path, options)
    is_audiocaps = list(map(column_key, table.header)) == ["audiocapid", "youtubeid", "starttime", "caption"]
    return _with_captions_rejoined(table) if is_audiocaps else with_row_for_each_region(Columns(table, options))


def as_caption_table(table: Table, options: TableOptions) -> CaptionTable:
    """Recognise a table's layout and columns. Without captions, a model's will do, or else labels."""
    columns = Columns(table, options)
    layout, table, name = with_names(columns)
    keywords, labels, probability, marked = columns.keywords(), columns.labels(), None, None
    table = with_full_labels(replace(columns, table=table), labels[0]) if labels else table
    times, predicted = None if options.whole_files else time_columns(table), table.columns("caption_predicted")[:1]
    may_have_times = layout in ("table", HUGGING_FACE) and not options.whole_files
    unread = unread_times(table, name) if may_have_times and not times else ""
    try:
        captions = columns.captions()
    except ColumnNotFoundError:
        captions, labels = predicted, labels or keywords
        if not (captions or labels) and (marked := from_marks(replace(columns, table=table), is_timed=bool(times))):
            table, labels = marked, [len(table.header)]
        if options.caption_columns or not (captions or labels):
            raise
        if captions:
            table, unread = _corrected(table, captions[0], columns.corrections())
        else:
            layout = layout if layout == HUGGING_FACE else "table of labels"
            is_row_a_label = bool(times) or len(set(table.cells(name))) < len(table.rows)
            probability = None if marked else probability_column(columns, is_row_a_label=is_row_a_label)
    rank = Rank.PREDICTIONS if set(predicted) & set(captions) else Rank.CAPTIONS if captions else Rank.LABELS
    rank = Rank.DETECTIONS if table.header[: len(DETECTION_COLUMNS)] == DETECTION_COLUMNS and not captions else rank
    rank = Rank.FLAGS if marked and not times and may_be_flags(columns) else rank
    split, group = columns.split(), group_column(table, options)
    source = CaptionTable(table, name, captions, keywords, labels, times, layout, rank, split, unread, group=group)
    return replace(source, probability=probability, whole_labels=bool(marked) or rank == Rank.DETECTIONS)


def with_names(columns: Columns) -> tuple[str, Table, int]:
    """Return a table's layout, the table with its clips' names in one column, and the position of that column."""
    table, title = columns.table, columns.options.name_column
    if not title and table.columns("youtube_id") and table.columns("start_time") and not table.columns("file_name"):
        return AUDIOCAPS, _with_audiocaps_names(table), table.columns("youtube_id")[0]
    is_like_wavcaps = table.row_word == "record" and {"id", "caption", "duration", "audio"}.issubset(table.header)
    # WavCaps' `audio` is a placeholder. Real paths there make it a table like any other.
    if not title and is_like_wavcaps and not all(map(is_audio_name, table.cells(table.header.index("audio")))):
        return WAVCAPS, table, table.header.index("id")
    is_hugging_face = table.path.stem.lower() == "metadata" and table.columns("file_name")
    layout = "MACS" if table.path.suffix.lower() in MACS_SUFFIXES else HUGGING_FACE if is_hugging_face else "table"
    name = columns.name()
    return layout, _with_folders(table, name, columns.folder()), name


def _with_folders(table: Table, name: int, folder: int | None) -> Table:
    """Put each row's folder before its file's name, if that is needed to tell two files apart."""
    if folder is None:
        return table
    places = {(cells[folder].strip(), cells[name]) for _, cells in table.rows if cells[name].strip()}
    paths = {(top, file): f"{top}/{file}" if top else file for top, file in places}
    if len(places) == len({file for _, file in places}):
        return table
    rows = [
        (number, [*cells[:name], paths.get((cells[folder].strip(), cells[name]), ""), *cells[name + 1 :]])
        for number, cells in table.rows
    ]
    return replace(table, rows=rows)


def _corrected(table: Table, predicted: int, corrections: list[int]) -> tuple[Table, str]:
    """Return what `caption` wrote with people's corrections in place, and a note of what is not read."""
    rows, notes = [], []
    for number, cells in table.rows:
        text = next(filter(None, (cells[column].strip() for column in (*corrections, predicted))), "")
        if text != SILENCE:
            rows.append((number, [*cells[:predicted], text, *cells[predicted + 1 :]]))
    if verdicts := len(table.rows) - len(rows):
        notes.append(f"{counted(verdicts, 'row')} with a verdict such as [silence] in place of a caption")
    for column, title in enumerate(table.header):
        is_known = is_usual_column(column_key(title)) or column in corrections or _IS_PREDICTED.match(title)
        if not is_known and any(" " in cell.strip() for cell in table.cells(column)):
            notes.append(f"The column '{title}' is not read. If it holds corrections, head it 'correction'")
    return replace(table, rows=rows), ". ".join(notes)


def _with_captions_rejoined(table: Table) -> Table:
    """Mend the captions of AudioCaps 2.0 that a line break without quotes has cut in two."""
    rows: list[Row] = []
    for number, cells in table.rows:
        if rows and cells[0].strip() and not cells[0].strip().isdecimal() and not _SECONDS.fullmatch(cells[2].strip()):
            rows[-1][1][-1] = f"{rows[-1][1][-1].rstrip()} {','.join(filter(None, cells)).strip()}"
        else:
            rows.append((number, cells))
    return replace(table, rows=rows)


def _with_audiocaps_names(table: Table) -> Table:
    """Put "<youtube_id>_<start_time>" in place of each YouTube id."""
    rows, video, time = [], table.columns("youtube_id")[0], table.columns("start_time")[0]
    for number, cells in table.rows:
        name, start = cells[video].strip(), cells[time].strip()
        if name and not _SECONDS.fullmatch(start):
            raise AacpipeError(
                f"{table.where(number)}: the start time is '{start}'. Write it in plain seconds, such as 1200."
            )
        name = name and f"{name}_{float(start.replace(',', '.')):.10g}"
        rows.append((number, [*cells[:video], name, *cells[video + 1 :]]))
    return replace(table, rows=rows)


def _read_macs(path: Path) -> Table:
    """Read MACS' YAML as a table of one row a caption. Its nodes know their lines, and leave `no` and `007` text."""
    import yaml

    text, assumed = decode(path, read_bytes(path))
    loader, rows, line = getattr(yaml, "CBaseLoader", yaml.BaseLoader), [], 1
    steps = {"SequenceStartEvent": 1, "MappingStartEvent": 1, "SequenceEndEvent": -1, "MappingEndEvent": -1}
    try:
        depths = accumulate(steps.get(type(event).__name__, 0) for event in yaml.parse(text, loader))
        if any(depth > _MAX_YAML_DEPTH for depth in depths):
            raise TypeError
        for file in _fields(yaml.compose(text, loader))["files"].value:
            line, name = file.start_mark.line + 1, _text(_fields(file)["filename"])
            for note in _fields(file)["annotations"].value or [file]:  # a file without any is a row without a caption
                fields = _fields(note)
                tags = fields.get("tags")
                cells = [name, _text(fields.get("annotator_id")), _text(fields.get("sentence"))]
                cells.append(
                    json.dumps(list(map(_text, tags.value))) if tags and tags.id == "sequence" else _text(tags)
                )
                rows.append((note.start_mark.line + 1, cells))
    except yaml.YAMLError as error:
        place = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        problem = getattr(error, "problem", None) or getattr(error, "reason", error)
        raise AacpipeError(f"{path}{place}: not valid YAML ({problem}). Mend it, or download it again.") from error
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise AacpipeError(f"{path}, line {line}: not laid out as MACS is. It should read {_MACS_SHAPE}.") from error
    return Table(path, ("file_name", "annotator_id", "caption", "tags"), rows, encoding_assumed=assumed)


def _fields(node: Any) -> dict[str, Any]:
    return {key.value: value for key, value in node.value}


def _text(node: Any) -> str:
    if node and node.id != "scalar":
        raise TypeError
    return node.value if node and (node.style or node.value not in ("null", "~")) else ""
