"""What a dataset's folder holds that looks like data, and that its reader did not use."""

import re
from collections import defaultdict
from collections.abc import Collection, Container, Iterator
from pathlib import Path

from ..base.errors import AacpipeError
from ..tables.formats import TABLE_SUFFIXES
from .caption_tables import as_caption_table, read_any_table
from .columns import TableOptions
from .corpus import Corpus, Finding, passed_over
from .discovery import OF_A_MODEL, holds_results, may_hold_captions, table_files
from .folders import Folders
from .names import ARRAY_SUFFIX, is_audio_name, stem_key
from .times import without_span

_TEXT_SUFFIXES = (".txt", ".scp", ".lab", ".lst", ".srt", ".vtt", ".stm", ".textgrid", ".xml", *TABLE_SUFFIXES)
_NOT_DATA = re.compile(
    r"(readme|licen[cs]e|copying|changelog|requirements|citation|attribution|credits)|.*predict", re.IGNORECASE
)
_TO_A_TABLE = "Put the texts into a table with the columns file_name and caption"


def unused_tables(
    root: Path, folders: Folders, used: Collection[Path], options: TableOptions, rank: int = 0
) -> Iterator[Finding]:
    """Tables of captions beside those in use. Of thousands, as of a JSON file for each clip, only the first few."""
    unused = [file for file in table_files(root, folders) if file not in used] if root.is_dir() else []
    for file in sorted(unused, key=lambda file: file.suffix == ".json")[:100]:
        if why := may_hold_captions(file, options, rank):
            yield passed_over(file, f"{why}. To use it, give it as the dataset")


def unread_texts(root: Path, folders: Folders, options: TableOptions, used: Container[Path] = ()) -> Iterator[Finding]:
    """For a folder in which no captions were found: files that may hold them, one line for each kind."""
    by_suffix = defaultdict(list)
    for folder in folders.walk(root):
        for name in sorted(folder.visible_files()):
            is_text = name.lower().endswith(_TEXT_SUFFIXES) or name == "text"
            if is_text and not _NOT_DATA.match(name) and folder.path / name not in used:
                by_suffix[Path(name).suffix.lower()].append(folder.path / name)
    for suffix, (first, *others) in by_suffix.items():
        why = f"it is in no layout that aacpipe reads. {_TO_A_TABLE}"
        if suffix in TABLE_SUFFIXES:
            try:
                table = read_any_table(first, options)
                if holds_results(table):
                    continue
                why = "tables are looked for only two folders down, with a row for each clip"
                if as_caption_table(table, options).is_of_a_model:
                    why = f"{OF_A_MODEL}. To use it, give it as the dataset"
            except AacpipeError as error:
                why = str(error).replace(str(first), "it")
        yield passed_over(f"{first} and {len(others):,} more like it" if others else first, why)


def files_of_missing_clips(corpus: Corpus, folders: Folders) -> Iterator[Finding]:
    """Such as the .raw files of AN4, which have no header to say what their bytes mean."""
    stems = {stem_key(without_span(item.name)).rpartition("/")[2] for item in corpus.items if item.source is None}
    found = [
        folder.path / name
        for folder in (folders.walk(corpus.audio_folder) if stems and corpus.audio_folder else ())
        for name in folder.visible_files()
        if name.rpartition(".")[0] in stems
        and not (is_audio_name(name) or name.lower().endswith((*_TEXT_SUFFIXES, ARRAY_SUFFIX)))
    ]
    if found:
        what = f"{min(found)} and {len(found) - 1:,} more like it" if found[1:] else found[0]
        yield passed_over(what, "a missing clip has that name, but the ending is of no audio format. Convert to WAV")
