"""Which columns of a table hold the names, captions, splits and keywords."""

import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from ..base.errors import AacpipeError, suggestion
from ..tables.formats import read_table
from ..tables.table import Table, column_key
from .names import is_audio_name
from .times import is_time_column

# Patterns for `column_key`s, the surest first. Two different matches of one pattern are ambiguous.
_FILE = ("filename", "(audio|sound|wav|clip)?(file|filename|filepath|path)|fname|audio|wav")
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
)
_CORRECTION = ("(caption)?(correct(ed|ions?)|fix(ed)?|edit(ed)?|revised)(caption)?|(correct|my|new|true)caption",)
_ANY_COLUMN = "|".join((*_FILE, *_IDENTIFIER, *_PREDICTION, *_SPLIT, *_KEYWORD, *_LABEL))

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

    def __bool__(self) -> bool:
        return any(astuple(self))

    @property
    def named_columns(self) -> list[str]:
        named = self.name_column, *self.caption_columns, self.split_column, self.keyword_column, self.label_column
        return list(filter(None, named))


class ColumnNotFoundError(AacpipeError):
    """The table has no column for something that is needed."""


def read_clip_table(path: Path, options: TableOptions) -> Table:
    """Read a table whose header has usual column names, or those in `options`."""
    keys = set(map(column_key, options.named_columns))
    return read_table(path, lambda key: key in keys or is_usual_column(key))


def is_usual_column(key: str) -> bool:
    return bool(re.fullmatch(_ANY_COLUMN, key)) or is_time_column(key)


def name_column(table: Table, given: str | None, flag: str | None = "--name-column") -> int:
    if given:
        return _only(table, _named(table, given, flag), "file names", None)
    columns = _matching(table, _FILE) or _holding_audio_names(table) or _matching(table, _IDENTIFIER)
    if not columns:
        raise _not_found(table, "file names", "file_name", flag)
    return _only(table, columns, "file names", flag)


def caption_columns(table: Table, given: Sequence[str], flag: str | None = "--caption-column") -> list[int]:
    if given:
        return list(dict.fromkeys(column for name in given for column in _named(table, name, flag)))
    columns = _matching(table, _CAPTION)
    if not columns:
        raise _not_found(table, "captions", "caption", flag)
    families = {column_key(table.header[column]).rstrip("0123456789").removesuffix("s") for column in columns}
    if len(families) > 1:
        raise _ambiguous(table, columns, "captions", flag)
    return sorted(columns, key=lambda column: re.sub(r"\D", "", table.header[column]).zfill(9))


def prediction_column(table: Table) -> int:
    columns = _matching(table, _PREDICTION)
    if not columns:
        raise _not_found(table, "predicted captions", "caption_predicted", None)
    return _only(table, columns, "predicted captions", None)


def split_column(table: Table, given: str | None, flag: str | None = "--split-column") -> int | None:
    columns = _named(table, given, flag) if given else _matching(table, _SPLIT)
    return _only(table, columns, "splits", flag) if columns else None


def keyword_columns(table: Table, given: str | None) -> list[int]:
    return _named(table, given, "--keyword-column") if given else _matching(table, _KEYWORD)


def label_columns(table: Table, given: str | None) -> list[int]:
    """A class's name is preferred to its number."""
    if given:
        return _named(table, given, "--label-column")
    columns = [column for pattern in _LABEL for column in _matching(table, [pattern])]
    named = [column for column in columns if any(re.search(r"[^\W\d]", cells[column]) for _, cells in table.rows)]
    return (named or columns)[:1]


def is_raven(table: Table) -> bool:
    return all(map(table.columns, ("Selection", "Begin Time (s)", "End Time (s)")))


def correction_columns(table: Table) -> list[int]:
    return _matching(table, _CORRECTION)


def _matching(table: Table, patterns: Sequence[str]) -> list[int]:
    keys = [column_key(title) for title in table.header]
    matches = ([column for column, key in enumerate(keys) if re.fullmatch(pattern, key)] for pattern in patterns)
    return next(filter(None, matches), [])


def _holding_audio_names(table: Table) -> list[int]:
    sample = [cells for _, cells in table.rows[:_SAMPLE_ROWS]]
    counts = (sum(is_audio_name(cells[column].strip()) for cells in sample) for column in range(len(table.header)))
    return [column for column, count in enumerate(counts) if count > len(sample) / 2]


def _named(table: Table, name: str, flag: str | None) -> list[int]:
    columns = table.columns(name)
    if not columns:
        raise ColumnNotFoundError(f"{table.path} has no column '{name}' ({flag}). {suggestion(name, table.header)}")
    return columns


def _only(table: Table, columns: list[int], content: str, flag: str | None) -> int:
    first, *others = columns
    if any(cells[other] != cells[first] for other in others for _, cells in table.rows):
        raise _ambiguous(table, columns, content, flag)
    return first


def _ambiguous(table: Table, columns: list[int], content: str, flag: str | None) -> AacpipeError:
    titles = " or ".join(f"'{table.header[column]}'" for column in columns)
    way_out = f"Say which with {flag}." if flag else "Rename or remove all but one."
    return AacpipeError(f"{table.path}: the {content} could be in column {titles}. {way_out}")


def _not_found(table: Table, content: str, usual: str, flag: str | None) -> ColumnNotFoundError:
    titles = ", ".join(repr(title[:40]) for title in table.header[:12])
    return ColumnNotFoundError(
        f"{table.path} has no column of {content}: its header reads {titles}. "
        f"Head that column '{usual}'{f', or name it with {flag}' if flag else ''}."
    )
