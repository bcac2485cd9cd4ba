"""Clotho: for each split a table of captions, a table of metadata and a folder of audio."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ...base.errors import AacpipeError
from ..audio_files import audio_below
from ..cells import split_keywords
from ..clips import ClipList, Home, add_tags, texts_at
from ..columns import TableOptions, caption_columns, keyword_columns, name_column, read_clip_table
from ..folders import Folders
from ..names import name_key

_TABLE_NAME = re.compile(r"clotho_(captions|metadata)_([a-z]+)\.(csv|tsv|xlsx)", re.IGNORECASE)
_SPLITS = ("development", "validation", "evaluation", "test")
_TABLE_FOLDER = "clotho_csv_files"  # as the aac-datasets package lays it out


def is_clotho_table(name: str) -> bool:
    return bool(_TABLE_NAME.fullmatch(name))


def clotho_root(table: Path) -> Path:
    return table.parents[1] if table.parent.name == _TABLE_FOLDER else table.parent


def read_clotho(table: Path, audio: Path, folders: Folders, options: TableOptions, *, whole: bool) -> ClipList:
    """Read the split of `table`, or, if `whole`, every split that has tables beside it."""
    tables = _by_kind_and_split(table.parent / name for name in folders.at(str(table.parent)).files)
    listed = {split for _, split in (tables if whole else _by_kind_and_split([table]))}
    clips = ClipList()
    for split in (*_SPLITS, *sorted(listed.difference(_SPLITS))):
        captions, metadata = tables.get(("captions", split)), tables.get(("metadata", split))
        folder = _split_folder(audio, split, folders)
        home = Home(split, (str(folder or audio),), split)
        if captions and split in listed:
            _add_clips(clips, home, captions, options, with_captions=True)
        elif folder and metadata and split in listed:
            _add_clips(clips, home, metadata, options, with_captions=False)
        elif folder and whole and split == "test":
            for file in audio_below(folder, folders):
                clips.clip(home, file.relative_to(folder).as_posix())
        else:
            continue
        if metadata:
            _add_keywords(clips, split, metadata, options)
    if not clips.clips and not any(kind == "captions" for kind, _ in tables):
        raise AacpipeError(f"{table.parent} has Clotho's metadata only. Put the clotho_captions_*.csv files beside it.")
    _keep_namesakes_apart(clips, str(audio))
    return clips


def _keep_namesakes_apart(clips: ClipList, audio: str) -> None:
    """A name in two splits is two recordings, so in one folder for all splits its file could be either."""
    unhoused = [clip for clip in clips.clips.values() if clip.folders == (audio,)]
    counts = Counter(clip.spellings for clip in unhoused)
    for clip in unhoused:
        if counts[clip.spellings] > 1:
            clip.spellings = (f"{clip.split}/{clip.spellings[0]}",)


def _by_kind_and_split(paths: Iterable[Path]) -> dict[tuple[str, str], Path]:
    # In reverse, so that the published .csv wins over a copy that a spreadsheet saved beside it.
    matches = sorted(((path, match) for path in paths if (match := _TABLE_NAME.fullmatch(path.name))), reverse=True)
    return {(match[1].lower(), match[2].lower()): path for path, match in matches}


def _split_folder(audio: Path, split: str, folders: Folders) -> Path | None:
    for parent in (audio, audio / "clotho_audio_files", audio / f"clotho_audio_{split}"):
        if split in folders.at(str(parent)).subfolders:
            return parent / split
    return None


def _add_clips(clips: ClipList, home: Home, path: Path, options: TableOptions, *, with_captions: bool) -> None:
    table = read_clip_table(path, options)
    name = name_column(table, options.name_column)
    captions = caption_columns(table, options.caption_columns) if with_captions else []
    clips.add_table(table, lambda _, cells: clips.clip(home, cells[name]) if cells[name].strip() else None, captions)


def _add_keywords(clips: ClipList, split: str, path: Path, options: TableOptions) -> None:
    table = read_clip_table(path, options)
    name = name_column(table, None)
    for column in keyword_columns(table, options.keyword_column):
        for number, cells in table.rows:
            if clip := clips.clips.get((split, name_key(cells[name]))):
                add_tags(clip, texts_at(table, number, cells, column, split_keywords))
