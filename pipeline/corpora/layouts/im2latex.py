"""Images of formulas in Harvard's layout: a file of formulas, and for each split a list of `image line-number`."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...base.errors import AacpipeError
from ...base.tasks import LATEX
from ...tables.text_files import read_lines
from ..corpus import Corpus, Finding, Item
from ..discovery import Location
from ..folders import Folder, Folders
from ..splits import in_order_of_use, split_in, split_key

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
_ORIGINAL_FORM = re.compile(r"(\d+) (\S+) [a-z_]+")  # im2latex-100k as published: line number, image, rendering


def recognise(location: Location) -> Folder | None:
    """Return the folder of the lists, which may be one down, as unpacking an archive leaves it."""
    return next((folder for folder in location.folders.walk(location.path, 1) if all(_lists(folder))), None)


def read(location: Location, folder: Folder) -> Corpus:
    books, lists = _lists(folder)
    formulas, entries = read_lines(books[-1]), list[Item | Finding]()
    for split in in_order_of_use(lists):
        entries += _entries(split, lists[split], books[-1], formulas, _image_folders(folder, location.folders, split))
    return Corpus.of(location.path, "im2latex", LATEX, entries)


def find_images(root: Path) -> list[Path]:
    return sorted(Folders().files(root, lambda name: name.lower().endswith(IMAGE_SUFFIXES)))


def _lists(folder: Folder) -> tuple[list[Path], dict[str, Path]]:
    """Return the lists of formulas, the best last, and each split's list. Normalised and filtered ones are better."""
    names = [name for name in folder.visible_files() if name.endswith(".lst")]
    names.sort(key=lambda name: ("norm" in name or "filter" in name, name))
    books = [folder.path / name for name in names if "formula" in name and not split_in(name)]
    return books, {split: folder.path / name for name in names if (split := split_in(name))}


def _image_folders(home: Folder, folders: Folders, split: str) -> list[Folder]:
    """Return a split's own folders, or else those of no split, and `home`. Processed images displace the raw ones."""
    splits = {name: split_key(split_in(name) or "") for name in sorted(home.subfolders)}
    names = [name for name in splits if splits[name] == split_key(split)] or [
        name for name in splits if not splits[name]
    ]
    names = [name for name in names if "processed" in name] or names
    return [*(folders.at(str(home.path / name)) for name in names), home]


def _entries(split: str, path: Path, book: Path, formulas: list[str], images: list[Folder]) -> Iterator[Item | Finding]:
    listed: dict[str, int] = {}
    for number, line in enumerate(read_lines(path), start=1):
        if not line:
            continue
        where = f"{path}, line {number}"
        name, _, index = line.rpartition(" ")
        if original := _ORIGINAL_FORM.fullmatch(line):
            index, name = original.groups()
        if not (name and index.isascii() and index.isdigit()):
            raise AacpipeError(f"{where} reads {line[:80]!r}. It must be an image's name and a formula's line number.")
        if int(index) >= len(formulas):
            raise AacpipeError(
                f"{where} asks for formula {index}, but {book} has only {len(formulas):,} lines. They count from 0."
            )
        if name in listed:
            if listed[name] != int(index):
                raise AacpipeError(f"{where} gives {name} a second formula. Keep one line for each image.")
            yield Finding("duplicate row", split, name, where)
            continue
        listed[name], formula = int(index), formulas[int(index)]
        if not formula:
            yield Finding("empty line", split, name, f"{book}, line {int(index) + 1}; the image has no formula")
        yield Item(split, name, _find(name, images), (formula,) if formula else ())


def _find(name: str, images: list[Folder]) -> Path | None:
    if "/" in name:
        files = [folder.path / name for folder in images if (folder.path / name).is_file()]
    else:
        spellings = [name + suffix for suffix in ("", *IMAGE_SUFFIXES)]
        files = [folder.path / spelling for folder in images for spelling in spellings if spelling in folder.files]
    if len(files) > 1:
        raise AacpipeError(f"The image {name} could be {files[0]} or {files[1]}. Move one of them away.")
    return files[0] if files else None
