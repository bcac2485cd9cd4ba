"""A table of captions as a source of clips: one's own, or one of a published dataset."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from ..base.errors import AacpipeError
from ..base.wording import counted
from ..tables.table import Table, column_key, is_blank
from .audiocaps import AudioCapsNames, is_audiocaps, with_captions_rejoined
from .clips import VERDICT, Clip, ClipList, Home
from .columns import (
    ColumnNotFoundError,
    TableOptions,
    caption_columns,
    correction_columns,
    is_usual_column,
    keyword_columns,
    label_columns,
    name_column,
    read_clip_table,
    split_column,
)
from .corpus import Item, passed_over
from .labels import labels_caveat
from .macs import MACS_SUFFIXES, read_macs
from .names import name_key
from .splits import DEFAULT_SPLIT, split_in, split_of_folder
from .times import TimeColumns, time_columns, unread_times
from .wavcaps import WavCapsNames, is_wavcaps

AUDIOCAPS, HUGGING_FACE, MACS, OWN, WAVCAPS = "AudioCaps", "Hugging Face audio folder", "MACS", "table", "WavCaps"

LABELS = "table of labels"
_OF_A_MODEL = "has captions that a model wrote, so any that were not corrected teach that model's mistakes."
_LABEL_STUDIO_PATH = re.compile(r"/data/(upload/\d+/|local-files/\?d=)(?P<stored>([0-9a-f]{8}-)?(?P<own>.+))")

# Gives the clip of a row, from its number and cells, or None if the row has no name.
_Names = Callable[[ClipList, Home, int, list[str]], Clip | None]


@dataclass(frozen=True, slots=True)
class CaptionTable:
    table: Table
    layout: str
    names: _Names
    captions: list[int]
    keywords: list[int]
    split: int | None
    labels: list[int]
    times: TimeColumns | None
    unread: str = ""  # what the table holds that is not used

    @property
    def is_of_a_model(self) -> bool:
        return any(column in self.captions for column in self.table.columns("caption_predicted"))

    @property
    def is_uncorrected(self) -> bool:
        """Whether a model wrote it, and nothing in it shows that somebody has gone through it."""
        corrections = correction_columns(self.table)
        return self.is_of_a_model and is_blank(cells[column] for _, cells in self.table.rows for column in corrections)

    @property
    def rank(self) -> int:
        """Of a folder's tables, those of the lowest rank are the dataset."""
        return 1 if self.is_of_a_model else 0 if self.captions else 2

    def caveat(self, items: Sequence[Item]) -> str:
        return _OF_A_MODEL if self.is_of_a_model else "" if self.captions else labels_caveat(items)

    def add_to(self, clips: ClipList, split: str | None, bases: list[Path]) -> None:
        """Add the rows, to `split` unless they name their own. Names start from one of the `bases`."""
        spelled = {_split_spelling(known): known for known, _ in clips.clips}
        by_folder = {} if split else self._splits_by_folder()

        @cache
        def home(written: str) -> Home:
            # A lone test.csv is all for training, but its audio is still that in test/, not that in train/.
            group = written or split_in(self.table.path.stem) or ""
            folders = dict.fromkeys(str(folder) for base in bases for folder in (base / group, base))
            name = written or DEFAULT_SPLIT
            return Home(spelled.setdefault(_split_spelling(name), name), tuple(folders), group)

        def identify(number: int, cells: list[str]) -> Clip | None:
            if self.split is None:
                written = split or by_folder.get(number, "")
            elif not (written := cells[self.split].strip() or split or ""):
                if is_blank(cells[column] for column in self.captions or self.labels):
                    return None
                raise AacpipeError(f"{self.table.where(number)} has no split. Fill it in on every row.")
            place = home(written)._replace(span=self.times.span(cells)) if self.times else home(written)
            return self.names(clips, place, number, cells)

        clips.add_table(self.table, identify, self.captions, self.keywords, self.labels)
        if self.unread:
            clips.findings.append(passed_over(f"part of {self.table.path}", self.unread))

    def _splits_by_folder(self) -> dict[int, str]:
        """Return each row's split, if this is a Hugging Face table whose files lie in splits' folders."""
        if self.layout != HUGGING_FACE:
            return {}
        column = self.table.columns("file_name")[0]
        paths = {number: name_key(cells[column]).split("/")[:-1] for number, cells in self.table.rows if cells[column]}
        if not all(folders and folders[0] for folders in paths.values()):  # an absolute path's are not the dataset's
            return {}
        for depth in range(min(map(len, paths.values()), default=0)):
            splits = {name: split_of_folder(name) for name in {folders[depth] for folders in paths.values()}}
            # Beside two known splits, any other folder is one too. Beside one, that one is a class, as "train" can be.
            if all(splits.values()) or len(set(filter(None, splits.values()))) > 1:
                return {number: splits[folders[depth]] or folders[depth] for number, folders in paths.items()}
        return {}


def read_any_table(path: Path, options: TableOptions) -> Table:
    table = read_macs(path) if path.suffix.lower() in MACS_SUFFIXES else read_clip_table(path, options)
    return with_captions_rejoined(table) if is_audiocaps(table) else table


def as_caption_table(table: Table, options: TableOptions) -> CaptionTable:
    """Recognise the table's layout and columns. Without captions, a model's will do, or else labels."""
    layout, names = recognise_names(table, options.name_column)
    keywords, labels = keyword_columns(table, options.keyword_column), label_columns(table, options.label_column)
    times, unread = None if options.whole_files else time_columns(table), ""
    if layout in (OWN, HUGGING_FACE) and not (times or options.whole_files):
        unread = unread_times(table, name_column(table, options.name_column))
    try:
        captions = caption_columns(table, options.caption_columns)
    except ColumnNotFoundError:
        captions, labels = table.columns("caption_predicted")[:1], labels or keywords
        if options.caption_columns or not (captions or labels):
            raise
        if captions:
            corrected = _corrected(table, captions[0])
            table, unread = corrected, ". ".join(_unread_of_output(table, corrected))
        else:
            layout = layout if layout == HUGGING_FACE else LABELS
    split = split_column(table, options.split_column)
    return CaptionTable(table, layout, names, captions, keywords, split, labels, times, unread)


def _unread_of_output(table: Table, corrected: Table) -> Iterator[str]:
    if verdicts := len(table.rows) - len(corrected.rows):
        yield f"{counted(verdicts, 'row')} with a verdict such as [silence] in place of a caption"
    for column, title in enumerate(table.header):
        is_known = is_usual_column(column_key(title)) or column in correction_columns(table)
        if not is_known and any(" " in cells[column].strip() for _, cells in table.rows):
            yield f"The column '{title}' is not read. If it holds corrections, head it 'correction'"


def _corrected(table: Table, predicted: int) -> Table:
    """People correct what `caption` wrote in place, or in a column of their own."""
    rows, columns = [], [*correction_columns(table), predicted]
    for number, cells in table.rows:
        texts = (cells[column].strip() for column in columns)
        if not VERDICT.fullmatch(text := next(filter(None, texts), "")):
            rows.append((number, [*cells[:predicted], text, *cells[predicted + 1 :]]))
    return replace(table, rows=rows)


def recognise_names(table: Table, given: str | None, flag: str | None = "--name-column") -> tuple[str, _Names]:
    """Return the table's layout, and its way of naming clips."""
    if not given and is_audiocaps(table):
        return AUDIOCAPS, AudioCapsNames(table)
    if not given and is_wavcaps(table):
        return WAVCAPS, WavCapsNames(table)
    column = name_column(table, given, flag)

    def names(clips: ClipList, home: Home, number: int, cells: list[str]) -> Clip | None:
        if not cells[column].strip():
            return None
        clip = clips.clip(home, cells[column])
        if upload := _LABEL_STUDIO_PATH.fullmatch(clip.name):  # which its own copy of the file has, but the user's not
            clip.spellings = (name_key(clip.name), *(name_key(unquote(upload[part])) for part in ("stored", "own")))
        return clip

    if table.path.suffix.lower() in MACS_SUFFIXES:
        return MACS, names
    return HUGGING_FACE if table.path.stem.lower() == "metadata" and table.columns("file_name") else OWN, names


def _split_spelling(split: str) -> str:
    """Return what "train", "Train" and "train." share, as people type them into a column."""
    return unicodedata.normalize("NFKC", split).casefold().rstrip(".")
