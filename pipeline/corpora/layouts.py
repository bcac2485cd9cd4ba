"""Reading a dataset in any layout."""

import logging
import stat
from dataclasses import dataclass, replace
from pathlib import Path

from ..base.errors import AacpipeError
from ..base.tasks import CAPTIONING, LATEX, SPEECH, TRANSLATION, Task
from .audio_files import AudioIndex, audio_below, find_audio
from .caption_tables import CaptionTable, as_caption_table, read_any_table
from .clips import ClipList
from .clotho import clotho_root, read_clotho
from .columns import TableOptions
from .corpus import Finding, Item
from .discovery import assign_splits, find_caption_tables, find_clotho_table, table_files
from .folders import Folders, absolute
from .im2latex import read_im2latex
from .names import is_audio_name
from .parallel import read_parallel
from .sphinx import read_sphinx
from .splits import DEFAULT_SPLIT

_log = logging.getLogger(__name__)

_READERS_WITHOUT_TABLES = {SPEECH: read_sphinx, LATEX: read_im2latex, TRANSLATION: read_parallel}


@dataclass(frozen=True, slots=True)
class Dataset:
    path: Path  # the folder or table that was given, made absolute
    layout: str
    items: tuple[Item, ...]  # in the tables' order
    findings: tuple[Finding, ...]
    audio_folder: Path  # where `unlisted` looks
    task: Task = CAPTIONING  # what its layout is meant for

    def require_medium_of(self, task: Task) -> None:
        if task.medium != self.task.medium:
            raise AacpipeError(
                f"{self.path} holds {self.task.inputs}, but these settings are for {task.inputs}. "
                f"`run` learns from it with --preset {self.task.preset}. For {task.inputs}, name another dataset to "
                "`run` or `extract`, best with --artifacts of its own."
            )

    def unlisted(self) -> list[Path]:
        """Return the audio files that no item refers to."""
        if self.task.medium != "audio":
            return []
        listed = {item.source for item in self.items}
        return [file for file in find_audio(self.audio_folder) if file not in listed]


def read_dataset(path: Path, options: TableOptions = TableOptions()) -> Dataset:  # noqa: B008 (it is frozen)
    """Read a folder or a table file, recognising its layout."""
    path = absolute(path)
    is_folder = _is_folder(path)
    root = path if is_folder else path.parent
    audio_dir = _audio_dir(root, options)
    folders = Folders()
    files = table_files(path, folders) if is_folder else [path]

    if table := find_clotho_table(root, files):
        audio = audio_dir or clotho_root(table)
        layout, clips = "Clotho", read_clotho(table, audio, folders, options, whole=is_folder)
    else:
        audio = audio_dir or root
        tables, near_miss = (
            find_caption_tables(files, options)
            if is_folder
            else ([as_caption_table(read_any_table(path, options), options)], "")
        )
        if not tables:
            return _read_other_layout(path, audio, folders, options) or _read_audio_folder(
                path, audio, folders, near_miss
            )
        layout, clips = tables[0].layout, _read_tables(root, tables, audio_dir)
    if not clips.clips:
        raise AacpipeError(f"{path} lists no clips. Add a row for each clip or caption below the header.")

    items = AudioIndex(audio, folders, list(clips.clips.values())).items()
    return Dataset(path, layout, items, tuple(clips.findings), audio)


def _is_folder(path: Path) -> bool:
    way_out = "Give a folder of audio, or a table of captions."
    try:
        is_folder = stat.S_ISDIR(path.stat().st_mode)
    except OSError as error:
        raise AacpipeError(f"Cannot read the dataset {path}: {error.strerror}. {way_out}") from error
    if not is_folder and is_audio_name(path.name):
        raise AacpipeError(f"{path} is one recording, not a dataset. {way_out}")
    return is_folder


def _audio_dir(root: Path, options: TableOptions) -> Path | None:
    """Return the folder of audio that the user named, from the dataset's folder or else the working one."""
    if not options.audio_dir:
        return None
    for base in (root, Path()):
        if (base / options.audio_dir).is_dir():
            return absolute(base / options.audio_dir)
    raise AacpipeError(f"There is no folder {options.audio_dir}. Give --audio-dir the folder that holds the audio.")


def _read_tables(root: Path, tables: list[CaptionTable], audio_dir: Path | None) -> ClipList:
    clips = ClipList()
    for table, split in assign_splits(root, tables):
        table.add_to(clips, split, [audio_dir] if audio_dir else [table.table.path.parent, root])
    return clips


def _read_other_layout(path: Path, audio: Path, folders: Folders, options: TableOptions) -> Dataset | None:
    for task, read in _READERS_WITHOUT_TABLES.items():
        if listing := read(path, folders, replace(options, audio_dir=options.audio_dir and str(audio))):
            if not listing.items:
                raise AacpipeError(f"{path} ({listing.layout}) lists no {task.item}s: its files are empty.")
            return Dataset(path, *listing, audio, task)
    return None


def _read_audio_folder(path: Path, audio: Path, folders: Folders, near_miss: str) -> Dataset:
    if near_miss:
        _log.warning("Reading the audio without captions. %s", near_miss)
    depth = len(audio.parts)
    items = tuple(Item(DEFAULT_SPLIT, "/".join(file.parts[depth:]), file) for file in audio_below(audio, folders))
    if not items:
        raise AacpipeError(
            f"{audio} holds no audio files and no table of captions, nor parallel text such as train.en beside "
            "train.de, nor im2latex's .lst files. Give the dataset's folder or table."
        )
    return Dataset(path, "audio folder", items, (), audio)
