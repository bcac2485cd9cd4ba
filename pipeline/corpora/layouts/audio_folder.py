"""A folder of audio without any table: in class folders, or else without texts."""

from dataclasses import replace
from pathlib import Path

from ...base.errors import AacpipeError
from ...base.tasks import CAPTIONING
from ..audio_files import find_audio
from ..caption_tables import Rank
from ..corpus import Corpus, Finding, Item
from ..discovery import Location, unread_texts
from ..labels import class_folder_items, labels_caveat
from ..names import is_audio_name
from ..splits import DEFAULT_SPLIT

_NO_ANNOTATIONS = ("pkf", "sfk", "xmp", "json", "npy", "png", "jpg")  # editors' peaks, downloads' facts, pictures


def recognise(location: Location) -> list[Path]:
    """Return the audio files. No layout comes after this one, so it is an error if there are none."""
    if location.path.is_dir() and not location.audio.resolve().is_relative_to(location.path.resolve()):
        for table in (table for table in location.tables[0] if table.rank in (Rank.PREDICTIONS, Rank.DETECTIONS)):
            raise AacpipeError(
                f"A model wrote the tables in {location.path}, and they may not have been corrected. "
                f"Name those that you have corrected in the folder's place, such as {table.path}."
            )
    if files := find_audio(location.audio, location.folders):
        return files
    raise AacpipeError(
        f"{location.audio} holds no audio files and no table of captions, nor parallel text such as train.en beside "
        "train.de, nor im2latex's .lst files. Give the dataset's folder or table."
        + "".join(f"\nPassed over {finding.name}." for finding in unread_texts(location))
    )


def class_items(location: Location, files: list[Path]) -> list[Item]:
    """Label files by their folders. A lone folder is no class if its recordings have annotations that are not read."""

    def is_annotation(name: str) -> bool:
        stem, _, suffix = name.rpartition(".")
        return not is_audio_name(name) and stem in location.stems and suffix.lower() not in _NO_ANNOTATIONS

    by_name = _by_name(location, files)
    if (items := class_folder_items(by_name)) or location.tracks[1]:
        return items
    return class_folder_items(by_name, may_be_one=not any(location.folders.files(location.path, is_annotation)))


def _by_name(location: Location, files: list[Path]) -> dict[str, Path]:
    depth = len(location.audio.parts)
    return {"/".join(file.parts[depth:]): file for file in files}


def read(location: Location, files: list[Path]) -> Corpus:
    items = class_items(location, files)
    if not items:
        items = [Item(DEFAULT_SPLIT, name, file) for name, file in _by_name(location, files).items()]
        return Corpus.of(location.path, "audio folder", CAPTIONING, [*items, *unread_texts(location)])
    why = "it is in no class's folder"
    unlabelled = [Finding("empty caption", item.split, item.name, why) for item in items if not item.texts]
    corpus = Corpus.of(location.path, "class folders", CAPTIONING, [*items, *unlabelled, *unread_texts(location)])
    return replace(corpus, caveat=labels_caveat(items))
