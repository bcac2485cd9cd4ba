"""Finding a dataset's tables among whatever else its folder holds."""

import logging
import re
from itertools import groupby
from pathlib import Path

from ..base.errors import AacpipeError
from ..tables.formats import TABLE_SUFFIXES
from ..tables.table import NotATableError, Table
from .caption_tables import AUDIOCAPS, WAVCAPS, CaptionTable, as_caption_table, read_any_table
from .clotho import is_clotho_table
from .columns import ColumnNotFoundError, TableOptions
from .folders import ARTIFACTS_MARKER, Folders
from .macs import MACS_SUFFIXES
from .names import is_audio_name
from .splits import split_in, split_key

_log = logging.getLogger(__name__)

_MAX_DEPTH = 2  # as in data/train/metadata.csv
_OUTPUT_COLUMNS = ("caption_predicted", "cider_d")
_SPLIT_ORDER = ("train", "development", "validation", "evaluation", "test")


def table_files(root: Path, folders: Folders) -> list[Path]:
    """Return the files that may be tables of the dataset, shallow ones first."""
    if not root.is_dir():
        return [root]
    files = [
        folder.path / name
        for folder in folders.walk(root, _MAX_DEPTH)
        for name in folder.visible_files()
        if (lower := name.lower()).endswith(TABLE_SUFFIXES + MACS_SUFFIXES)
        and (lower.startswith("macs.") or not lower.endswith(MACS_SUFFIXES))
        and "predict" not in lower
        and name != ARTIFACTS_MARKER
    ]
    return sorted(files, key=lambda file: (len(file.parts), file))


def find_clotho_table(root: Path, files: list[Path]) -> Path | None:
    """Return one of Clotho's tables, if the folder holds that dataset."""
    tables = [file for file in files if is_clotho_table(file.name)]
    for other in tables[1:]:
        if len(other.parts) == len(tables[0].parts) and other.parent != tables[0].parent:
            raise AacpipeError(
                f"{root} holds Clotho twice, in {tables[0].parent} and in {other.parent}. "
                "Give one of them as the dataset."
            )
    return tables[0] if tables else None


def find_caption_tables(files: list[Path], options: TableOptions) -> tuple[list[CaptionTable], str]:
    """Return the shallowest tables that have names and captions. If there are none, also why one was no such table."""
    tables: list[CaptionTable] = []
    problems: dict[Path, AacpipeError] = {}
    for _, level in groupby(files, key=lambda file: len(file.parts)):
        for file in level:
            try:
                table = read_any_table(file, options)
                if not _is_stray(table):
                    tables.append(as_caption_table(table, options))
            except AacpipeError as error:
                problems[file] = error
        if tables:
            break
    if not tables:
        return [], _judge_without_tables(problems, columns_named=options.names_columns)
    _judge_beside_tables(problems, tables)
    return [table for table in tables if _is_plainly_captions(table.table)] or tables, ""


def _is_stray(table: Table) -> bool:
    """Know predictions, scores, and a lone JSON object, which describes the dataset or sits beside one file."""
    is_object = table.path.suffix.lower() == ".json" and table.row_word == "line" and len(table.rows) == 1
    return is_object or any(map(table.columns, _OUTPUT_COLUMNS))


def _is_plainly_captions(table: Table) -> bool:
    """Tell a table of clips from, say, one of classes with a name and a description each."""
    first_row = table.rows[0][1] if table.rows else []
    is_headed = any("caption" in title.lower() for title in table.header)
    return bool(is_headed or split_in(table.path.stem) or any(map(is_audio_name, first_row)))


def _judge_beside_tables(problems: dict[Path, AacpipeError], tables: list[CaptionTable]) -> None:
    """Stop at an unusable file that is named like a good table, but for its split: that split would be lost."""
    patterns = {_name_pattern(table.table.path) for table in tables}
    for file, problem in problems.items():
        if _name_pattern(file) in patterns and (split_in(file.stem) or split_in(file.parent.name)):
            raise problem
        if not isinstance(problem, ColumnNotFoundError | NotATableError):
            _log.warning("Passing over a table. %s", problem)


def _judge_without_tables(problems: dict[Path, AacpipeError], *, columns_named: bool) -> str:
    """Stop at a file that may be the captions, broken. Sound tables of something else only get a mention."""
    for problem in problems.values():
        if not isinstance(problem, ColumnNotFoundError | NotATableError):
            raise problem
    for file, problem in problems.items():
        if columns_named:
            raise problem
        if file.suffix.lower() != ".json":  # sidecars and settings are everywhere
            return str(problem)
    return ""


def _name_pattern(file: Path) -> str:
    """Return what "train/captions_train.csv" and "test/captions_test.csv" share."""
    return re.sub("[a-z]+", lambda word: "*" if split_in(word[0]) else word[0], file.with_suffix("").as_posix().lower())


def assign_splits(root: Path, tables: list[CaptionTable]) -> list[tuple[CaptionTable, str | None]]:
    """Pair each table with the split that its name or folder gives it, training first."""
    pairs = [(table, _split_of(root, table, alone=len(tables) == 1)) for table in tables]
    splits = {split_key(split) for _, split in pairs if split}
    are_subsets = all(table.layout == WAVCAPS for table in tables)
    if len(tables) > 1 and len(splits) < len(tables) and not are_subsets:
        names = ", ".join(str(table.table.path.relative_to(root)) for table in tables[:10])
        raise AacpipeError(
            f"{root} holds several tables of captions ({names}). Give the one to use as the dataset, "
            "with --audio-dir if the audio is not beside it, or name each after its split, as in train.csv."
        )
    return sorted(pairs, key=lambda pair: _SPLIT_ORDER.index(split_key(pair[1] or "train")))


def _split_of(root: Path, table: CaptionTable, *, alone: bool) -> str | None:
    path = table.table.path
    if alone and table.layout != AUDIOCAPS:  # "test.csv" is as likely a first try as a test split
        return split_in(path.parent.name) if path.parent != root and path.parent.name.isalpha() else None
    return split_in(path.stem) or (split_in(path.parent.name) if path.parent != root else None)
