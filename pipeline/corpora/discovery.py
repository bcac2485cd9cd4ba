"""Finding a dataset's tables among whatever else its folder holds."""

import re
from itertools import groupby
from pathlib import Path

from ..base.errors import AacpipeError
from ..tables.formats import TABLE_SUFFIXES
from ..tables.table import NotATableError, Table
from .caption_tables import AUDIOCAPS, WAVCAPS, CaptionTable, as_caption_table, read_any_table
from .columns import ColumnNotFoundError, TableOptions, is_raven
from .folders import ARTIFACTS_MARKER, Folders
from .layouts.clotho import is_clotho_table
from .macs import MACS_SUFFIXES
from .names import is_audio_name
from .splits import split_in, split_key, split_of_folder, split_roles
from .times import time_columns
from .wavcaps import is_excerpt

_LARGEST_LOOKED_INTO = 1 << 22  # bytes
OF_A_MODEL = "a model wrote its captions, and they may not have been corrected"
_MAX_DEPTH = 2  # as in data/train/metadata.csv
_SCORE_COLUMNS = ("cider_d", "wer", "bleu")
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


def find_caption_tables(files: list[Path], options: TableOptions) -> list[CaptionTable]:
    """Return the shallowest tables that have names and captions, or else corrected captions, or else labels."""
    tables: list[CaptionTable] = []
    problems: dict[Path, AacpipeError] = {}
    for _, level in groupby(files, key=lambda file: len(file.parts)):
        for file in _without_common_voices_pools(list(level)):
            try:
                table = read_any_table(file, options)
                if not _is_stray(table):
                    tables.append(as_caption_table(table, options))
            except AacpipeError as error:
                problems[file] = error
        if any(table.rank == 0 for table in tables):
            break
    tables = _likeliest(tables)
    # A file that is named like a good table but for its split, or that may be the only table, must not be lost.
    patterns = {_name_pattern(table.table.path) for table in tables}
    for file, problem in problems.items():
        is_other_split = _name_pattern(file) in patterns and (split_in(file.stem) or split_in(file.parent.name))
        is_broken = not isinstance(problem, ColumnNotFoundError | NotATableError)
        is_asked_for = options.named_columns and not tables and not isinstance(problem, NotATableError)
        if is_other_split or is_asked_for or (is_broken and all(table.rank for table in tables)):
            raise problem
    return tables


def _likeliest(tables: list[CaptionTable]) -> list[CaptionTable]:
    tables = [table for table in tables if not table.is_uncorrected]
    if sum(table.is_of_a_model for table in tables) > 1:  # which of them is meant is for the user to say
        tables = [table for table in tables if not table.is_of_a_model]
    tables = [each for each in tables if _is_plainly_captions(each.table)] or [each for each in tables if not each.rank]
    standing = [(table.rank, len(table.table.path.parts)) for table in tables]
    return [table for table, own in zip(tables, standing, strict=True) if own == min(standing)]


def _without_common_voices_pools(files: list[Path]) -> list[Path]:
    """They are huge, and hold the clips of its splits again."""
    names = {file.name for file in files}
    return [file for file in files if split_in(file.stem)] if {"train.tsv", "validated.tsv"} <= names else files


def may_hold_captions(file: Path, options: TableOptions, rank: int) -> str:
    """Why a file that was not read looks like data. Nothing for outputs, or for tables above that `rank`."""
    if file.stat().st_size > _LARGEST_LOOKED_INTO:
        return "it may hold more captions"
    try:
        table = read_any_table(file, options)
        if (
            _is_stray(table)
            or (found := as_caption_table(table, options)).rank > rank
            or not _is_plainly_captions(table)
        ):
            return ""
    except (ColumnNotFoundError, NotATableError):
        return ""
    except AacpipeError as error:
        return str(error).removeprefix(str(file)).strip(",: ")
    if found.is_of_a_model:
        return OF_A_MODEL
    return "it holds captions or labels too" if rank else "it holds captions too"


def _is_stray(table: Table) -> bool:
    """Know scores, Raven's tables, and a lone JSON object, which describes the dataset or sits beside one file."""
    is_object = table.path.suffix.lower() == ".json" and table.row_word == "line" and len(table.rows) == 1
    return is_object or is_raven(table) or holds_results(table)


def holds_results(table: Table) -> bool:
    return any(map(table.columns, _SCORE_COLUMNS)) or table.header[:2] == ("finding", "split")


def _is_plainly_captions(table: Table) -> bool:
    """Tell a table of clips from, say, one of classes with a name and a description each."""
    first_row = table.rows[0][1] if table.rows else []
    is_headed = any("caption" in title.lower() for title in table.header)
    return bool(is_headed or time_columns(table) or split_in(table.path.stem) or any(map(is_audio_name, first_row)))


def _name_pattern(file: Path) -> str:
    """Return what "train/captions_train.csv" and "test/captions_test.csv" share."""
    return re.sub("[a-z]+", lambda word: "*" if split_in(word[0]) else word[0], file.with_suffix("").as_posix().lower())


def assign_splits(root: Path, tables: list[CaptionTable]) -> list[tuple[CaptionTable, str | None]]:
    """Pair the tables to use with the splits that their names or folders give them, training first."""
    if all(table.layout == WAVCAPS for table in tables):
        whole = [each for each in tables if not is_excerpt(each.table.path, [other.table.path for other in tables])]
        return [(table, _split_of(root, table, alone=len(whole) == 1)) for table in whole]
    pairs = [(table, _split_of(root, table, alone=len(tables) == 1)) for table in tables]
    if named := [table.table.path for table, split in pairs if split]:
        pairs = [(table, split or _custom_split(table.table.path, named)) for table, split in pairs]
        if any(split_roles([split]).training for _, split in pairs if split):  # or else a nameless table is for that
            pairs = [(table, split) for table, split in pairs if split or table.split is not None]
    is_timed = all(table.times for table, _ in pairs)
    if (
        len(pairs) > 1
        and not (is_timed and _are_of_different_files(tables))
        and len({split_key(split) for _, split in pairs if split}) < len(pairs)
    ):
        names = ", ".join(str(table.table.path.relative_to(root)) for table in tables[:10])
        raise AacpipeError(
            f"{root} holds several tables of captions ({names}). Give the one to use as the dataset, "
            "with --audio-dir if the audio is not beside it, or name each after its split, as in train.csv."
        )
    order = {split: place for place, split in enumerate(_SPLIT_ORDER)}
    return sorted(pairs, key=lambda pair: order.get(split_key(pair[1] or "train"), len(order)))


def _are_of_different_files(tables: list[CaptionTable]) -> bool:
    """Each recording may have a table of its own. Two of one recording are as likely two versions."""
    named = [{cell for _, cells in each.table.rows for cell in cells if is_audio_name(cell)} for each in tables]
    return all(named) and sum(map(len, named)) == len(set().union(*named))


def _split_of(root: Path, table: CaptionTable, *, alone: bool) -> str | None:
    path = table.table.path
    by_folder = split_of_folder(path.parent.name) if path.parent != root else None
    if alone and table.layout != AUDIOCAPS:  # "test.csv" is as likely a first try as a test split
        return by_folder if path.parent.name.isalpha() else None
    return split_in(path.stem) or by_folder


def _custom_split(path: Path, named: list[Path]) -> str | None:
    """That of extra/metadata.csv beside train/metadata.csv, or of captions_extra.csv beside captions_train.csv."""
    for other in named:
        if other.name == path.name and other.parent.parent == path.parent.parent:
            return path.parent.name
        before, word, after = other.name.lower().partition(split_in(other.stem) or "/")
        own = re.fullmatch(rf"{re.escape(before)}(\w+){re.escape(after)}", path.name.lower())
        if word and own and other.stem.lower() != word:
            return own[1]
    return None
