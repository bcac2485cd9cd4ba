"""Reading a dataset in any layout."""

import stat
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..base.errors import AacpipeError
from ..base.tasks import CAPTIONING
from .columns import TableOptions
from .corpus import UNSURE, Corpus
from .discovery import Location, files_of_missing_clips
from .folders import Folders, absolute
from .groups import with_groups
from .layouts import audio_folder, clotho, im2latex, parallel, scenes, sphinx, tables, tracks
from .names import is_audio_name

# The first row whose `recognise` finds something wins, and its `read` receives what was found.
LAYOUTS: list[tuple[Callable[[Location], Any], Callable[[Location, Any], Corpus]]] = [
    (clotho.recognise, clotho.read),
    (scenes.recognise, scenes.read),
    (tracks.recognise_if_named, tracks.read),
    (tables.recognise, tables.read),  # any other file that the user names ends here, so the rest see only folders
    (sphinx.recognise, sphinx.read),
    (im2latex.recognise, im2latex.read),
    (parallel.recognise, parallel.read),
    (tracks.recognise, tracks.read),
    (tables.recognise_any, tables.read),  # a label for each whole recording says less than a track
    (audio_folder.recognise, audio_folder.read),  # takes any folder, so it stays last
]


def read_corpus(path: Path, options: TableOptions | None = None, folders: Folders | None = None) -> Corpus:
    """Read a folder or a table file in the first layout that recognises it.

    Afterwards, `folders` holds each folder with a file that the result depends on.
    """
    path, options, folders = absolute(path), options or TableOptions(), folders or Folders()
    root = path if _is_folder(path) else path.parent
    location = Location(path, replace(options, audio_dir=_audio_dir(root, options.audio_dir)), folders)
    for folder in (root, *(Path(file).parent for file in options.blacklists)):
        folders.at(str(folder))
    corpus = next(read(location, parts) for recognise, read in LAYOUTS if (parts := recognise(location)))
    if not (corpus.items or corpus.quiet_tapes):
        corpus.warn_of_unused()
        if any(negative.reason == UNSURE for negative in corpus.negatives):
            raise AacpipeError(
                f"{path} says [unsure] of all its audio, and a model can't learn from that alone. Add rows that "
                "name a sound, or give the audio to `aacpipe compose` with --other."
            )
        way_out = "Every row is passed over, as the warnings say" if corpus.findings else "Add a row or a line for each"
        raise AacpipeError(f"{path} ({corpus.layout}) lists no {corpus.task.item}s. {way_out}.")
    if options.blacklists and not (corpus.audio_folder and corpus.task is CAPTIONING):
        raise AacpipeError(f"--blacklist is for tables of captions, not for {path} ({corpus.layout}).")
    corpus = replace(corpus, caveat=corpus.caveat and f"{path.name} {corpus.caveat}")
    return with_groups(corpus, options).with_findings(files_of_missing_clips(corpus, folders))


def _is_folder(path: Path) -> bool:
    way_out = "Give a folder of audio, or a table of captions."
    try:
        is_folder = stat.S_ISDIR(path.stat().st_mode)
    except OSError as error:
        raise AacpipeError(f"Cannot read the dataset {path}: {error.strerror}. {way_out}") from error
    if not is_folder and is_audio_name(path.name):
        raise AacpipeError(f"{path} is one recording, not a dataset. {way_out}")
    return is_folder


def _audio_dir(root: Path, name: str | None) -> str | None:
    """Return the folder of audio that the user named, from the dataset's folder or else the working one."""
    if not name:
        return None
    for base in (root, Path()):
        if (base / name).is_dir() or Path(name).is_absolute():  # its files may be gone
            return str(absolute(base / name))
    raise AacpipeError(f"There is no folder {name}. Give --audio-dir the folder that holds the audio.")
