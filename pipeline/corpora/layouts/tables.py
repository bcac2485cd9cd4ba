"""A table of captions or labels, or one for each split. That includes AudioCaps, MACS, WavCaps and Common Voice."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from ...base.errors import AacpipeError
from ...base.wording import counted
from ...tables.table import NotATableError, is_blank
from ..audio_files import find_audio, unlisted_audio, with_audio
from ..caption_tables import AUDIOCAPS, HUGGING_FACE, WAVCAPS, CaptionTable, Rank, as_caption_table, read_any_table
from ..clips import ClipList, Home
from ..columns import ColumnNotFoundError, Columns, TableOptions
from ..corpus import Corpus, Finding, passed_over
from ..discovery import Location, is_of_clips, unused_tables
from ..label_columns import without_unlikely
from ..labels import labels_caveat
from ..names import folders_of, is_audio_name, name_key, youtube_spellings
from ..splits import DEFAULT_SPLIT, WAVCAPS_SUBSETS, depth_of_splits, split_in, split_key, split_of_folder, split_roles
from .audio_folder import class_items

_SPLIT_ORDER = {"train": 0, "development": 1, "validation": 2, "evaluation": 3, "test": 4}
_OF_A_MODEL = "has captions that a model wrote, so any that were not corrected teach that model's mistakes."
_LABEL_STUDIO_PATH = re.compile(r"/data/(upload/\d+/|local-files/\?d=)(?P<stored>([0-9a-f]{8}-)?(?P<original>.+))")


def recognise(location: Location) -> list[CaptionTable]:
    """Return the table that the user named, or a folder's tables if they hold captions or times."""
    if not location.path.is_dir():
        return [as_caption_table(read_any_table(location.path, location.options), location.options)]
    tables = recognise_any(location)
    is_timed = tables and tables[0].times and tables[0].rank != Rank.DETECTIONS
    return tables if is_timed or (tables and tables[0].rank == Rank.CAPTIONS) else []


def recognise_any(location: Location) -> list[CaptionTable]:
    """Return a folder's shallowest tables of captions, or else of corrected captions, or else of labels."""
    tables, problems = location.tables
    corrected = [table for table in tables if table.rank == Rank.PREDICTIONS and _is_corrected(table, location)]
    tables = [table for table in tables if table.rank != Rank.PREDICTIONS]
    plain = [table for table in tables if is_of_clips(table.table)]
    # Which of several corrected tables is meant is for the user to say, and one of some clips is not of the folder.
    has_captions = any(table.rank == Rank.CAPTIONS for table in plain)
    if len(corrected) == 1 and not has_captions and not unlisted_audio(read(location, corrected)):
        plain = corrected
    tables = plain or [table for table in tables if table.rank == Rank.CAPTIONS]
    best = min(((table.rank, len(table.path.parts)) for table in tables), default=None)
    tables = [table for table in tables if (table.rank, len(table.path.parts)) == best]
    if best and best[0] > Rank.LABELS and class_items(location, find_audio(location.audio, location.folders)):
        tables = []

    # A file that is named like a good table but for its split, or that may be the only table, must not be lost.
    patterns = {_name_pattern(table.path) for table in tables}
    for file, problem in problems.items():
        is_other_split = _name_pattern(file) in patterns and (split_in(file.stem) or split_in(file.parent.name))
        is_broken = not isinstance(problem, ColumnNotFoundError | NotATableError)
        is_asked_for = location.options.named_columns and not tables and not isinstance(problem, NotATableError)
        if is_other_split or is_asked_for or (is_broken and all(table.rank != Rank.CAPTIONS for table in tables)):
            raise problem
    return tables


def read(location: Location, tables: list[CaptionTable]) -> Corpus:
    tables, findings = without_unlikely(tables)
    clips, used, rank = ClipList(findings=findings), _assign_splits(location.root, tables), tables[0].rank
    for table, split in used:
        bases = [location.audio] if location.options.audio_dir else [table.path.parent, location.root]
        _add(clips, table, split, bases)
    corpus = with_audio(location, tables[0].layout, clips, location.audio)
    caveat = labels_caveat(corpus.items) if rank >= Rank.LABELS else _OF_A_MODEL if rank == Rank.PREDICTIONS else ""
    blacklists = [file for file in location.table_files if file.name.startswith("blacklist") and file != location.path]
    unused = unused_tables(location, [*blacklists, *(table.path for table, _ in used)], rank)
    titles = dict.fromkeys(f"'{table.table.header[table.group]}'" for table, _ in used if table.group is not None)
    corpus = replace(corpus, caveat=caveat, grouped_by=f"the column {' or '.join(titles)}" if titles else "")
    return corpus.with_findings([*_unused_blacklists(clips, blacklists), *unused])


def _is_corrected(table: CaptionTable, location: Location) -> bool:
    return not is_blank(table.table.cells(*Columns(table.table, location.options).corrections()))


def _name_pattern(file: Path) -> str:
    """Return what "train/captions_train.csv" and "test/captions_test.csv" share."""
    return re.sub("[a-z]+", lambda word: "*" if split_in(word[0]) else word[0], file.with_suffix("").as_posix().lower())


def _assign_splits(root: Path, tables: list[CaptionTable]) -> list[tuple[CaptionTable, str | None]]:
    """Pair the tables to use with the splits that their names or folders give them, training first."""
    if all(table.layout == WAVCAPS for table in tables):
        # fsd_final_2s.json lists some clips of fsd_final.json again.
        excerpts = tuple(f"{table.path.stem}_" for table in tables if table.path.stem in WAVCAPS_SUBSETS)
        whole = [table for table in tables if not table.path.stem.startswith(excerpts)]
        return [(table, _split_of(root, table, alone=len(whole) == 1)) for table in whole]
    pairs = [(table, _split_of(root, table, alone=len(tables) == 1)) for table in tables]
    named = [table.path for table, split in pairs if split]
    pairs = [(table, split or _custom_split(table.path, named)) for table, split in pairs]
    if split_roles(split for _, split in pairs if split).training:  # or else a nameless table is for training
        pairs = [(table, split) for table, split in pairs if split or table.split is not None]
    splits = {split_key(split) for _, split in pairs if split}
    if len(pairs) > max(len(splits), 1) and not _are_of_different_recordings([table for table, _ in pairs]):
        names = ", ".join(str(table.path.relative_to(root)) for table in tables[:10])
        raise AacpipeError(
            f"{root} holds several tables of captions ({names}). Give the one to use as the dataset, "
            "with --audio-dir if the audio is not beside it, or name each after its split, as in train.csv."
        )
    return sorted(pairs, key=lambda pair: _SPLIT_ORDER.get(split_key(pair[1] or "train"), len(_SPLIT_ORDER)))


def _are_of_different_recordings(tables: list[CaptionTable]) -> bool:
    """Whether each table has stretches of recordings of its own. Two of one recording are as likely two versions."""
    files = [{cell for _, cells in table.table.rows for cell in cells if is_audio_name(cell)} for table in tables]
    return all(table.times for table in tables) and all(files) and sum(map(len, files)) == len(set().union(*files))


def _split_of(root: Path, table: CaptionTable, *, alone: bool) -> str | None:
    by_folder = split_of_folder(table.path.parent.name) if table.path.parent != root else None
    above = next(filter(None, map(split_of_folder, table.path.relative_to(root).parts[:-2])), None)
    if alone and table.layout != AUDIOCAPS:  # "test.csv" is as likely a first try as a test split
        return by_folder if table.path.parent.name.isalpha() else None
    return split_in(table.path.stem) or by_folder or above


def _custom_split(path: Path, named: list[Path]) -> str | None:
    """Return "extra" for extra/metadata.csv beside train/metadata.csv, or for x_extra.csv beside x_train.csv."""
    for other in named:
        if other.name == path.name and other.parent.parent == path.parent.parent:
            return path.parent.name
        before, word, after = other.name.lower().partition(split_in(other.stem) or "/")
        match = re.fullmatch(rf"{re.escape(before)}(\w+){re.escape(after)}", path.name.lower())
        if word and match and other.stem.lower() != word:
            return match[1]
    return None


def _add(clips: ClipList, table: CaptionTable, split: str | None, bases: list[Path]) -> None:
    """Add a table's rows, to `split` unless they name their own. Names start from one of the `bases`."""
    splits = {_split_spelling(known): known for known, _ in clips.clips}
    by_folder = _splits_by_folder(table) if table.layout == HUGGING_FACE and not split else {}
    subset = WAVCAPS_SUBSETS.get(table.path.stem, table.path.stem)
    folder = Columns(table.table, TableOptions()).folder()

    @cache
    def home(written: str, subfolder: str) -> Home:
        name = splits.setdefault(_split_spelling(written or DEFAULT_SPLIT), written or DEFAULT_SPLIT)
        if table.layout == WAVCAPS:  # the audio is deep in the archives' folders, never by the table
            return Home(name, (), subset, lambda key: (key.removeprefix(f"{subset}/").removesuffix(".wav") + ".flac",))
        # A lone test.csv is all for training, but its audio is still that in test/, not that in train/.
        group = written or split_in(table.path.stem) or ""
        steps = (name_key(subfolder), group, "") if subfolder else (group, "")
        folders = tuple(dict.fromkeys(str(base / step) for base in bases for step in steps))
        if table.layout == AUDIOCAPS:  # an id is the same video in any folder, AudioSet's "eval_segments" too
            return Home(name, folders, "", youtube_spellings)
        return Home(name, folders, group, _label_studio_spellings, split_in(table.path.stem) or "")

    def home_of(number: int, cells: list[str]) -> Home | None:
        subfolder = "" if folder is None else cells[folder].strip()
        if table.split is None:
            return home(split or by_folder.get(number, ""), subfolder)
        if written := cells[table.split].strip() or split:
            return home(written, subfolder)
        if is_blank(cells[column] for column in table.captions or table.labels):
            return None
        raise AacpipeError(f"{table.table.where(number)} has no split. Fill it in on every row.")

    if table.layout == WAVCAPS:  # subsets number their clips alike, so an id that is taken becomes "<subset>/<id>"
        for number, cells in table.table.rows:
            place = home_of(number, cells)
            namesake = place and clips.clips.get((place.split, name_key(cells[table.name])))
            if namesake and namesake.home.group != subset:
                cells[table.name] = f"{subset}/{cells[table.name]}"
    clips.add_table(table, home_of)
    if table.unread:
        clips.findings.append(passed_over(f"part of {table.path}", table.unread))


def _splits_by_folder(table: CaptionTable) -> dict[int, str]:
    """Return each row's split, if the files of a Hugging Face table lie in splits' folders."""
    column = table.table.columns("file_name")[0]
    paths = {number: folders_of(name_key(cells[column])) for number, cells in table.table.rows if cells[column]}
    depth = depth_of_splits(set(paths.values()))
    # Each path must reach that far, and an absolute path's folders are not the dataset's.
    if depth is None or not all(depth < len(folders) and folders[0] for folders in paths.values()):
        return {}
    splits = {name: split_of_folder(name) or name for name in {folders[depth] for folders in paths.values()}}
    return {number: splits[folders[depth]] for number, folders in paths.items()}


def _split_spelling(split: str) -> str:
    """Return what "train", "Train" and "train." share, as people type them into a column."""
    return unicodedata.normalize("NFKC", split).casefold().rstrip(".")


def _label_studio_spellings(key: str) -> tuple[str, ...]:
    """Return a name, and for a path into Label Studio's uploads also the name of the user's own file."""
    upload = _LABEL_STUDIO_PATH.fullmatch(key)
    return (key, name_key(unquote(upload["stored"])), name_key(unquote(upload["original"]))) if upload else (key,)


def _unused_blacklists(clips: ClipList, blacklists: list[Path]) -> Iterator[Finding]:
    advice = "that it lists will be used. Pass it as --blacklist to leave them out"
    for path in blacklists:
        try:
            if listed := clips.listed_in(path):
                yield passed_over(path, f"{counted(len(listed), 'clip')} {advice}")
        except AacpipeError as error:  # nobody has asked for it
            yield passed_over(path, str(error).replace(str(path), "it"))
