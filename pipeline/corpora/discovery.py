"""Where a dataset lies, which tables are there, and what else looks like data and was not used."""

import re
from collections import defaultdict
from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

from ..base.errors import AacpipeError
from ..tables.formats import TABLE_SUFFIXES
from ..tables.table import NotATableError, Table
from .caption_tables import MACS_SUFFIXES, CaptionTable, Rank, as_caption_table, read_any_table
from .columns import ColumnNotFoundError, Columns, TableOptions, is_raven
from .corpus import Corpus, Finding, passed_over, passed_over_files
from .folders import ARTIFACTS_MARKER, Folders
from .names import ARRAY_SUFFIX, is_audio_name, stem_key
from .splits import split_in
from .times import time_columns, without_span
from .track_files import TRACK_SUFFIXES, NoLabelsError, Track, lists_markers, read_track

_TABLE_DEPTH = 2  # as in data/train/metadata.csv
_LARGEST_LOOKED_INTO = 1 << 22  # bytes
_MOST_LOOKED_INTO = 100  # there may be a JSON file for each clip
_TEXT_SUFFIXES = (".txt", ".ann", ".scp", ".lab", ".lst", ".srt", ".vtt", ".stm", ".textgrid", ".xml", *TABLE_SUFFIXES)
_NOT_DATA = re.compile(r"readme|licen[cs]e|copying|changelog|requirements|citation|attribution|credits|.*predict")
_OF_A_MODEL = "a model wrote its captions, and they may not have been corrected"
_WHY_NOT = {
    Rank.PREDICTIONS: _OF_A_MODEL,
    Rank.FLAGS: "its columns of 0 and 1 may be labels, but the folders' names are taken for those",
    Rank.DETECTIONS: "a model wrote its labels, and the folder has labels of its own",
}
_TO_USE = "To use it, give it as the dataset"


@dataclass
class Location:
    """The folder or file that the user gave as a dataset. Every layout's `recognise` and `read` receive it."""

    path: Path
    options: TableOptions
    folders: Folders  # whatever is listed through this is watched for changes

    @property
    def root(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @property
    def audio(self) -> Path:
        return Path(self.options.audio_dir or self.root)

    @cached_property
    def table_files(self) -> list[Path]:
        """The files that may be tables of the dataset, shallow ones first."""
        files = self.folders.files(self.path, _may_be_a_table, _TABLE_DEPTH) if self.path.is_dir() else [self.path]
        return sorted(files, key=lambda file: (len(file.parts), file))

    @cached_property
    def tables(self) -> tuple[list[CaptionTable], dict[Path, AacpipeError]]:
        """A folder's tables, down to the first level that has captions, and why each other file is none."""
        tables, problems = list[CaptionTable](), {}
        for _, level in groupby(self.table_files, key=lambda file: len(file.parts)):
            files = list(level)
            if {"train.tsv", "validated.tsv"} <= {file.name for file in files}:
                files = [file for file in files if split_in(file.stem)]  # Common Voice's others duplicate its splits
            for file in files:
                try:
                    table = read_any_table(file, self.options)
                    if not _is_stray(table) and not lists_markers(Columns(table, self.options), lambda: self.stems):
                        tables.append(as_caption_table(table, self.options))
                except AacpipeError as error:
                    problems[file] = error
            if any(table.rank == Rank.CAPTIONS for table in tables):
                break
        return tables, problems

    @cached_property
    def tracks(self) -> tuple[list[Track], dict[Path, NoLabelsError]]:
        """The label tracks at any depth, and why each file that only looks like one is none."""
        tracks, problems = [], {}
        for file in self.folders.files(self.path, _may_be_a_track) if self.path.is_dir() else [self.path]:
            try:
                if _may_be_a_track(file.name) and (track := read_track(file, self.options, lambda: self.stems)):
                    tracks.append(track)
            except NoLabelsError as error:
                problems[file] = error
        return tracks, problems

    @cached_property
    def stems(self) -> set[str]:
        """The names of the recordings, without their folders and suffixes."""
        return {file.stem for file in self.folders.files(self.audio, is_audio_name)}


def _may_be_a_track(name: str) -> bool:
    return name.lower().endswith(TRACK_SUFFIXES)


def _may_be_a_table(name: str) -> bool:
    name = name.lower()
    is_table = name.endswith(TABLE_SUFFIXES) or (name.startswith("macs.") and name.endswith(MACS_SUFFIXES))
    return is_table and "predict" not in name and name != ARTIFACTS_MARKER


def _may_hold_texts(name: str) -> bool:
    return (name.lower().endswith(_TEXT_SUFFIXES) or name == "text") and not _NOT_DATA.match(name.lower())


def _is_stray(table: Table) -> bool:
    """Whether a table holds scores, is Raven's, or is a lone JSON object that describes the dataset or one file."""
    is_object = table.path.suffix.lower() == ".json" and table.row_word == "line" and len(table.rows) == 1
    return is_object or is_raven(table) or _holds_results(table)


def _holds_results(table: Table) -> bool:
    return any(map(table.columns, ("cider_d", "wer", "bleu"))) or table.header[:2] == ("finding", "split")


def is_of_clips(table: Table) -> bool:
    """Whether a table is plainly of clips, and not, say, of classes with a name and a description each."""
    first_row = table.rows[0][1] if table.rows else []
    is_headed = any("caption" in title.lower() for title in table.header)
    return bool(is_headed or time_columns(table) or split_in(table.path.stem) or any(map(is_audio_name, first_row)))


def unused_tables(location: Location, used: Collection[Path], rank: Rank = Rank.CAPTIONS) -> Iterator[Finding]:
    """Report the tables beside those in use whose texts are as trusted as `rank`."""
    used = {*used, location.path}
    unused = [file for file in location.table_files if file not in used]
    for file in sorted(unused, key=lambda file: file.suffix == ".json")[:_MOST_LOOKED_INTO]:
        if why := _why_data(file, location.options, rank):
            yield passed_over(file, f"{why}. {_TO_USE}")


def _why_data(file: Path, options: TableOptions, rank: Rank) -> str:
    """Say why a table looks like data, if it does."""
    if file.stat().st_size > _LARGEST_LOOKED_INTO:
        return "it may hold more captions"
    try:
        table = read_any_table(file, options)
        if _is_stray(table) or (its_rank := as_caption_table(table, options).rank) > rank or not is_of_clips(table):
            return ""
    except (ColumnNotFoundError, NotATableError):
        return ""
    except AacpipeError as error:
        return str(error).removeprefix(str(file)).strip(",: ")
    if its_rank == Rank.PREDICTIONS:
        return _OF_A_MODEL
    return "it holds captions too" if rank == Rank.CAPTIONS else "it holds captions or labels too"


def unread_texts(location: Location, used: Container[Path] = ()) -> Iterator[Finding]:
    """Report the files that may hold captions in a folder where none were found, one line for each kind."""
    by_kind, problems = defaultdict(list), location.tracks[1]
    for file in location.folders.files(location.path, _may_hold_texts):
        if file not in used:
            by_kind[file.suffix.lower(), str(problems.get(file, "")).replace(str(file), "it")].append(file)
    for (suffix, problem), files in by_kind.items():
        why = "it is in no layout that aacpipe reads. Put the texts into a table with the columns file_name and caption"
        if suffix in TABLE_SUFFIXES and not problem:
            try:
                table = read_any_table(files[0], location.options)
                if _holds_results(table):
                    continue
                why = "tables are looked for only two folders down, with a row for each clip"
                if (rank := as_caption_table(table, location.options).rank) in _WHY_NOT:
                    why = f"{_WHY_NOT[rank]}. {_TO_USE}"
            except AacpipeError as error:
                why = str(error).replace(str(files[0]), "it")
        yield passed_over_files(files, problem or why)


def files_of_missing_clips(corpus: Corpus, folders: Folders) -> Iterator[Finding]:
    """Report files of no audio format that are named like missing clips, such as the headerless .raw files of AN4."""
    stems = {stem_key(without_span(item.name)).rpartition("/")[2] for item in corpus.items if item.source is None}

    def is_namesake(name: str) -> bool:
        is_known = is_audio_name(name) or name.lower().endswith((*_TEXT_SUFFIXES, ARRAY_SUFFIX))
        return not is_known and name.rpartition(".")[0] in stems

    if stems and corpus.audio_folder and (files := sorted(folders.files(corpus.audio_folder, is_namesake))):
        why = "a missing clip has that name, but the ending is of no audio format. Convert to WAV"
        yield passed_over_files(files, why)
