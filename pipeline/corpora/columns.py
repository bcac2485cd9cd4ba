"""Which columns of a table hold the names, captions, splits and keywords."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from ..base.errors import AacpipeError, suggestion
from ..tables.formats import read_table
from ..tables.table import Table, column_key
from .names import is_audio_name
from .times import is_time_column

# Patterns for `column_key`s, the surest first. Two different matches of one pattern are ambiguous.
_FILE = ("filename", "(audio|sound|wav|clip)?(file|filename|filepath|path)|fname|audio|wav|infile")
_IDENTIFIER = (
    "(audio|sound|clip|recording)name|name|clip|recording",
    "(audio|sound|clip|file|image|video)id|youtubeid",
    "id",
)
_CAPTION = (
    r"(audio)?captions?(text)?\d*",
    r"(description|text|sentence|reference|ref|annotation|transcript|transcription|captions?reference)s?\d*",
)
_PREDICTION = ("captionpredicted", "predictedcaption|predictions?|predicted|hypothesis|candidate", *_CAPTION)
_SPLIT = ("split", "(data|dataset)split|subset|partition|set")
_KEYWORD = ("keywords?", "tags?")
_LABEL = (
    "(event|sound|class|primary)?labels?(name)?",
    "(sound|event)?(class(es)?|category|categories)(name)?",
    "commonname|species(name|code)?",
    "scenelabel|(sound|event|call)type|event|subject",
    "manualid",
    "autoid|top1match",
    "(english|vernacular|scientific)name|specificepithet|sp",
)
_CORRECTION = ("(caption)?(correct(ed|ions?)|fix(ed)?|edit(ed)?|revised)(caption)?|(correct|my|new|true)caption",)
_ANY_COLUMN = "|".join((*_FILE, *_IDENTIFIER, *_PREDICTION, *_SPLIT, *_KEYWORD, *_LABEL))
_LETTER = re.compile(r"[^\W\d]")
_NUMBER = re.compile(r"[\d\s.,+−-]*(e[+-]?\d+)?|nan|-?inf(inity)?", re.IGNORECASE)
_MAY_SAY_NUMBERS = re.compile("caption|text|transcript")  # as for spoken digits
_SAMPLE_ROWS = 20


@dataclass(frozen=True, slots=True)
class TableOptions:
    """What the user says about a dataset where guessing would be ambiguous."""

    name_column: str | None = None
    caption_columns: tuple[str, ...] = ()
    split_column: str | None = None
    keyword_column: str | None = None
    audio_dir: str | None = None
    source_language: str | None = None
    target_language: str | None = None
    blacklists: tuple[str, ...] = ()
    label_column: str | None = None
    whole_files: bool = False  # a table's times are not of the files that it names
    group_column: str | None = None
    group_pattern: str | None = None
    is_partly_marked: bool = False

    def __bool__(self) -> bool:
        return any(astuple(self))

    @property
    def named_columns(self) -> list[str]:
        named = self.name_column, *self.caption_columns, self.split_column, self.keyword_column, self.label_column
        return list(filter(None, (*named, self.group_column)))


class ColumnNotFoundError(AacpipeError):
    """The table has no column for something that is needed."""


def read_clip_table(path: Path, options: TableOptions) -> Table:
    """Read a table whose header has usual column names, or those in `options`."""
    keys = set(map(column_key, options.named_columns))
    return read_table(path, lambda key: key in keys or is_usual_column(key))


def is_usual_column(key: str) -> bool:
    return bool(re.fullmatch(_ANY_COLUMN, key)) or is_time_column(key)


def has_words(cells: Iterable[str]) -> bool:
    """Whether some cell holds more than a number."""
    return not all(map(_NUMBER.fullmatch, cells))


def is_raven(table: Table) -> bool:
    return all(map(table.columns, ("Selection", "Begin Time (s)", "End Time (s)")))


def _family(title: str) -> str:
    """Return what "caption_1" and "Captions" share."""
    return column_key(title).rstrip("0123456789").removesuffix("s")


@dataclass(frozen=True)
class Columns:
    """Finds the positions of a table's columns: by the titles in the options, or else by their usual headers."""

    table: Table
    options: TableOptions
    has_flags: bool = True  # whether messages may advise flags such as --name-column

    def name(self) -> int:
        if self.options.name_column:
            return self._only(self._named(self.options.name_column, "--name-column"), "file names")
        columns = self.files() or self.identifiers()
        self._require(columns, "file names", "file_name", "--name-column")
        return self._only(columns, "file names", "--name-column")

    def files(self) -> list[int]:
        """Return the columns that plainly name files. Label Studio's "file_upload" only repeats the task's file."""
        columns = self.matching(_FILE) or self._holding_audio_names()
        return [column for column in columns if self.table.header[column] != "file_upload"] or columns

    def identifiers(self) -> list[int]:
        return self.matching(_IDENTIFIER)

    def captions(self) -> list[int]:
        if titles := self.options.caption_columns:
            return list(dict.fromkeys(column for title in titles for column in self._named(title, "--caption-column")))
        columns, header = self.matching(_CAPTION), self.table.header
        # A column such as "annotation" that is empty or only counts gives way to any other texts or labels.
        texts = [at for at in columns if _MAY_SAY_NUMBERS.search(header[at].lower()) or has_words(self.table.cells(at))]
        if texts != columns and (self.labels() or texts) and len({_family(header[at]) for at in columns}) > bool(texts):
            columns = texts
        self._require(columns, "captions", "caption", "--caption-column")
        if len({_family(header[column]) for column in columns}) > 1:
            raise self._ambiguous(columns, "captions", "--caption-column")
        return sorted(columns, key=lambda column: re.sub(r"\D", "", header[column]).zfill(9))

    def prediction(self) -> int:
        columns = self.matching(_PREDICTION)
        self._require(columns, "predicted captions", "caption_predicted")
        return self._only(columns, "predicted captions")

    def split(self) -> int | None:
        columns = self._named(self.options.split_column, "--split-column") or self.matching(_SPLIT)
        return self._only(columns, "splits", "--split-column") if columns else None

    def keywords(self) -> list[int]:
        return self._named(self.options.keyword_column, "--keyword-column") or self.matching(_KEYWORD)

    def labels(self) -> list[int]:
        """Return the column of labels, preferring a class's name to its number."""
        columns = [column for pattern in _LABEL for column in self.matching([pattern])]
        worded = [column for column in columns if any(map(_LETTER.search, self.table.cells(column)))]
        return self._named(self.options.label_column, "--label-column") or (worded or columns)[:1]

    def folder(self) -> int | None:
        return next(iter(self.matching(["(sub)?(folder|dir|directory)(name)?"])), None)

    def corrections(self) -> list[int]:
        return self.matching(_CORRECTION)

    def matching(self, patterns: Sequence[str]) -> list[int]:
        keys = list(map(column_key, self.table.header))
        matches = ([column for column, key in enumerate(keys) if re.fullmatch(pattern, key)] for pattern in patterns)
        return next(filter(None, matches), [])

    def _holding_audio_names(self) -> list[int]:
        sample, columns = [cells for _, cells in self.table.rows[:_SAMPLE_ROWS]], range(len(self.table.header))
        counts = (sum(is_audio_name(cells[column].strip()) for cells in sample) for column in columns)
        return [column for column, count in enumerate(counts) if count > len(sample) / 2]

    def _named(self, title: str | None, flag: str) -> list[int]:
        columns = self.table.columns(title) if title else []
        if title and not columns:
            advice = suggestion(title, self.table.header)
            raise ColumnNotFoundError(f"{self.table.path} has no column '{title}' ({flag}). {advice}")
        return columns

    def _require(self, columns: list[int], content: str, usual: str, flag: str = "") -> None:
        if not columns:
            titles = ", ".join(repr(title[:40]) for title in self.table.header[:12])
            way_out = f"Head that column '{usual}'" + (f", or name it with {flag}" if flag and self.has_flags else "")
            raise ColumnNotFoundError(
                f"{self.table.path} has no column of {content}: its header reads {titles}. {way_out}."
            )

    def _only(self, columns: list[int], content: str, flag: str = "") -> int:
        """Return the first of some columns, which must all hold the same."""
        first, *others = columns
        if any(cells[other] != cells[first] for other in others for _, cells in self.table.rows):
            raise self._ambiguous(columns, content, flag)
        return first

    def _ambiguous(self, columns: list[int], content: str, flag: str) -> AacpipeError:
        titles = " or ".join(f"'{self.table.header[column]}'" for column in columns)
        way_out = f"Say which with {flag}." if flag and self.has_flags else "Rename or remove all but one."
        return AacpipeError(f"{self.table.path}: the {content} could be in column {titles}. {way_out}")
