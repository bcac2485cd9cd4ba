"""Reading a dataset in any layout."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import AacpipeError
from .audio_files import AudioIndex, find_audio
from .clotho import clotho_root, is_clotho_table, read_clotho
from .columns import TableOptions
from .folders import Folders, absolute
from .item import Finding, Item

__all__ = ["Dataset", "Finding", "TableOptions", "read_dataset"]


@dataclass(frozen=True, slots=True)
class Dataset:
    path: Path  # the folder or table that was given, made absolute
    layout: str
    items: tuple[Item, ...]  # in the tables' order
    findings: tuple[Finding, ...]
    audio_folder: Path

    def unlisted(self) -> list[Path]:
        """Return the audio files that no item refers to."""
        listed = {item.source for item in self.items}
        return [file for file in find_audio(self.audio_folder) if file not in listed]


def read_dataset(path: Path, options: TableOptions = TableOptions()) -> Dataset:  # noqa: B008 (it is frozen)
    """Read a folder or a table file, recognising its layout."""
    path = absolute(path)
    folders = Folders()
    for folder in folders.walk(path):
        for name in folder.files:
            if is_clotho_table(name):
                table = folder.path / name
                audio = clotho_root(table)
                found = read_clotho(table, audio, folders, options, whole=True)
                clips = list(found.clips.values())
                sources = AudioIndex(audio, folders).resolve(clips)
                items = (Item(c.split, c.name, s, c.texts, c.tags) for c, s in zip(clips, sources, strict=True))
                return Dataset(path, "Clotho", tuple(items), tuple(found.findings), audio)
    raise AacpipeError(f"{path} is not a dataset.")
