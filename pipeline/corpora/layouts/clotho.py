"""Clotho: for each split a table of captions, a table of metadata and a folder of audio."""

import re
from collections import Counter
from pathlib import Path

from ...base.errors import AacpipeError
from ..audio_files import find_audio, with_audio
from ..clips import ClipList, ClipTable, Home, joined, keywords_at
from ..columns import Columns, TableOptions, read_clip_table
from ..corpus import Corpus
from ..discovery import Location, unused_tables
from ..folders import Folders
from ..names import name_key

_TABLE_NAME = re.compile(r"clotho_(captions|metadata)_([a-z]+)\.(csv|tsv|xlsx)", re.IGNORECASE)
_SPLITS = ("development", "validation", "evaluation", "test")
_TABLE_FOLDER = "clotho_csv_files"  # as the aac-datasets package lays it out


def recognise(location: Location) -> list[Path]:
    """Return the shallowest of Clotho's tables."""
    files = [file for file in location.table_files if _TABLE_NAME.fullmatch(file.name)]
    files = [file for file in files if len(file.parts) == len(files[0].parts)]
    if others := [file.parent for file in files if file.parent != files[0].parent]:
        raise AacpipeError(
            f"{location.path} holds Clotho twice, in {files[0].parent} and in {others[0]}. "
            "Give one of them as the dataset."
        )
    return files


def read(location: Location, files: list[Path]) -> Corpus:
    """Read the splits of those tables. A table that the user names still has its split's other table beside it."""
    options, folders, parent = location.options, location.folders, files[0].parent
    audio = Path(options.audio_dir or (parent.parent if parent.name == _TABLE_FOLDER else parent))
    # In reverse, so that the published .csv wins over a copy that a spreadsheet saved beside it.
    matches = filter(None, map(_TABLE_NAME.fullmatch, sorted(folders.at(str(parent)).files, reverse=True)))
    tables = {(match[1].lower(), match[2].lower()): parent / match[0] for match in matches}
    splits = {file.stem.lower().rpartition("_")[2] for file in files} | ({"test"} if location.path.is_dir() else set())
    clips = ClipList()
    for split in (*filter(splits.__contains__, _SPLITS), *sorted(splits.difference(_SPLITS))):
        captions, metadata = tables.get(("captions", split)), tables.get(("metadata", split))
        folder = _split_folder(audio, split, folders)
        home = Home(split, (str(folder or audio),), split)
        listing = captions or (folder and metadata)
        if listing:
            columns = Columns(read_clip_table(listing, options), options)
            table = ClipTable(columns.table, columns.name(), columns.captions() if captions else [])
            clips.add_table(table, home)
        elif folder:
            for file in find_audio(folder, folders):
                clips.clip(home, file.relative_to(folder).as_posix())
        if metadata and listing:
            _add_keywords(clips, split, metadata, options)
    if not clips.clips and not any(kind == "captions" for kind, _ in tables):
        raise AacpipeError(f"{parent} has Clotho's metadata only. Put the clotho_captions_*.csv files beside it.")
    _keep_namesakes_apart(clips, str(audio))
    return with_audio(location, "Clotho", clips, audio).with_findings(unused_tables(location, files))


def _split_folder(audio: Path, split: str, folders: Folders) -> Path | None:
    parents = audio, audio / "clotho_audio_files", audio / f"clotho_audio_{split}"
    return next((parent / split for parent in parents if split in folders.at(str(parent)).subfolders), None)


def _add_keywords(clips: ClipList, split: str, path: Path, options: TableOptions) -> None:
    table = read_clip_table(path, options)
    name, keywords = Columns(table, TableOptions()).name(), Columns(table, options).keywords()
    for number, cells in table.rows:
        if clip := clips.clips.get((split, name_key(cells[name]))):
            clip.tags = joined(clip.tags, keywords_at(table, number, cells, keywords))


def _keep_namesakes_apart(clips: ClipList, audio: str) -> None:
    """Require a split's folder of a name that is in two splits: those are two recordings, and one file is of either."""
    unhoused = [clip for clip in clips.clips.values() if clip.home.folders == (audio,)]
    counts = Counter(clip.spellings for clip in unhoused)
    for clip in unhoused:
        if counts[clip.spellings] > 1:
            clip.spellings = (f"{clip.home.split}/{clip.spellings[0]}",)
