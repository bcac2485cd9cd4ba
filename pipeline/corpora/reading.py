"""Reading a dataset in any layout."""

import stat
from dataclasses import replace
from pathlib import Path

from ..base.errors import AacpipeError
from ..base.tasks import CAPTIONING
from .audio_files import audio_below, located, unlisted_audio
from .blacklists import without_blacklisted
from .caption_tables import CaptionTable, as_caption_table, read_any_table
from .clips import ClipList
from .columns import TableOptions
from .corpus import Corpus, Finding, Item
from .discovery import assign_splits, find_caption_tables, find_clotho_table, table_files
from .folders import Folders, absolute
from .labels import class_folder_items, labels_caveat
from .layouts.clotho import clotho_root, is_clotho_table, read_clotho
from .layouts.im2latex import read_im2latex
from .layouts.parallel import read_parallel
from .layouts.sphinx import read_sphinx
from .layouts.tracks import read_tracks
from .leftovers import files_of_missing_clips, unread_texts, unused_tables
from .names import is_audio_name
from .splits import DEFAULT_SPLIT


def read_corpus(path: Path, options: TableOptions | None = None, folders: Folders | None = None) -> Corpus:
    """Read a folder or a table file with the first reader that recognises its layout.

    Afterwards, `folders` holds each folder with a file that the result depends on.
    """
    path, options, folders = absolute(path), options or TableOptions(), folders or Folders()
    options = replace(options, audio_dir=_audio_dir(path if _is_folder(path) else path.parent, options))
    for file in (*options.blacklists, *([] if path.is_dir() else [str(path)])):
        folders.at(str(Path(file).parent))
    corpus = next(corpus for read in READERS if (corpus := read(path, folders, options)))
    if not corpus.items:
        corpus.warn_of_unused()
        raise AacpipeError(f"{path} ({corpus.layout}) lists no {corpus.task.item}s. Add a row or a line for each.")
    if options.blacklists and not (corpus.audio_folder and corpus.task is CAPTIONING):
        raise AacpipeError(f"--blacklist is for tables of captions, not for {path} ({corpus.layout}).")
    corpus = replace(corpus, caveat=corpus.caveat and f"{path.name} {corpus.caveat}")
    return corpus.with_findings(files_of_missing_clips(corpus, folders))


def _read_clotho(path: Path, folders: Folders, options: TableOptions) -> Corpus | None:
    files = table_files(path, folders)
    if not (table := find_clotho_table(path, files)):
        return None
    audio = Path(options.audio_dir or clotho_root(table))
    clips = read_clotho(table, audio, folders, options, whole=path.is_dir())
    without_blacklisted(clips, options.blacklists, [])
    used = [file for file in files if file.parent == table.parent and is_clotho_table(file.name)]
    return located(path, "Clotho", clips, audio, folders).with_findings(unused_tables(path, folders, used, options))


def _read_tables(path: Path, folders: Folders, options: TableOptions, besides: Path | None = None) -> Corpus | None:
    if not path.is_dir():
        tracks = read_tracks(path, folders, options)
        return tracks or _of_tables(path, [as_caption_table(read_any_table(path, options), options)], folders, options)
    if options.label_column and (tracks := read_tracks(path, folders, options)):
        return tracks
    if not (tables := find_caption_tables([file for file in table_files(path, folders) if file != besides], options)):
        return None
    first = tables[0]
    if first.rank and not first.times and (tracks := read_tracks(path, folders, options)):
        return tracks  # which say more than a label for each whole tape
    corpus = _of_tables(path, tables, folders, options)
    if first.is_of_a_model and unlisted_audio(corpus):  # corrections of some clips don't stand for the whole folder
        return _read_tables(path, folders, options, besides=first.table.path)
    return corpus


def _of_tables(path: Path, tables: list[CaptionTable], folders: Folders, options: TableOptions) -> Corpus:
    root = path if path.is_dir() else path.parent
    clips, audio, used = ClipList(), Path(options.audio_dir or root), assign_splits(root, tables)
    for table, split in used:
        table.add_to(clips, split, [audio] if options.audio_dir else [table.table.path.parent, root])
    blacklists = [file for file in table_files(path, folders) if file.name.startswith("blacklist") and path == root]
    without_blacklisted(clips, options.blacklists, blacklists)
    read = [*blacklists, *(table.table.path for table, _ in used)]
    corpus = located(path, tables[0].layout, clips, audio, folders)
    corpus = replace(corpus, caveat=tables[0].caveat(corpus.items))
    return corpus.with_findings(unused_tables(path, folders, read, options, tables[0].rank))


def _read_audio_folder(path: Path, folders: Folders, options: TableOptions) -> Corpus:
    audio, unread = Path(options.audio_dir or path), list(unread_texts(path, folders, options))
    files, depth = audio_below(audio, folders), len(audio.parts)
    if not files:
        raise AacpipeError(
            f"{audio} holds no audio files and no table of captions, nor parallel text such as train.en beside "
            "train.de, nor im2latex's .lst files. Give the dataset's folder or table."
            + "".join(f"\nPassed over {finding.name}." for finding in unread)
        )
    named = {"/".join(file.parts[depth:]): file for file in files}
    if items := class_folder_items(named):
        loose = [
            Finding("empty caption", each.split, each.name, "it is in no class's folder")
            for each in items
            if not each.labels
        ]
        return replace(
            Corpus.of(path, "class folders", CAPTIONING, [*items, *loose, *unread]), caveat=labels_caveat(items)
        )
    items = [Item(DEFAULT_SPLIT, name, file) for name, file in named.items()]
    return Corpus.of(path, "audio folder", CAPTIONING, [*items, *unread])


READERS = (_read_clotho, _read_tables, read_sphinx, read_im2latex, read_parallel, read_tracks, _read_audio_folder)


def _is_folder(path: Path) -> bool:
    way_out = "Give a folder of audio, or a table of captions."
    try:
        is_folder = stat.S_ISDIR(path.stat().st_mode)
    except OSError as error:
        raise AacpipeError(f"Cannot read the dataset {path}: {error.strerror}. {way_out}") from error
    if not is_folder and is_audio_name(path.name):
        raise AacpipeError(f"{path} is one recording, not a dataset. {way_out}")
    return is_folder


def _audio_dir(root: Path, options: TableOptions) -> str | None:
    """Return the folder of audio that the user named, from the dataset's folder or else the working one."""
    if not options.audio_dir:
        return None
    for base in (root, Path()):
        if (base / options.audio_dir).is_dir() or Path(options.audio_dir).is_absolute():  # its files may be gone
            return str(absolute(base / options.audio_dir))
    raise AacpipeError(f"There is no folder {options.audio_dir}. Give --audio-dir the folder that holds the audio.")
