"""Images of formulas in Harvard's layout: a file of formulas, and for each split a list of `image line-number`."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...base.errors import AacpipeError
from ...base.tasks import LATEX
from ...tables.text_files import read_lines
from ..columns import TableOptions
from ..corpus import Corpus, Finding, Item
from ..folders import Folder, Folders
from ..splits import in_order_of_use, split_in, split_key

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
_ORIGINAL_FORM = re.compile(r"(\d+) (\S+) [a-z_]+")  # im2latex-100k as published: line number, image, rendering


def read_im2latex(root: Path, folders: Folders, options: TableOptions) -> Corpus | None:
    """The lists may also be one folder down, as unpacking an archive leaves them."""
    for folder in folders.walk(root, 1):
        # Of two lists for one purpose, the normalised formulas and the filtered images are the ones in use.
        lists = sorted(
            (name for name in folder.visible_files() if name.endswith(".lst")),
            key=lambda name: ("norm" in name or "filter" in name, name),
        )
        formulas = [name for name in lists if "formula" in name and not split_in(name)]
        splits = {split: name for name in lists if (split := split_in(name))}
        if formulas and splits:
            book = folder.path / formulas[-1]
            lines = read_lines(book)
            entries = (
                _entries(split, folder.path / splits[split], book, lines, _image_folders(folder, folders, split))
                for split in in_order_of_use(splits)
            )
            return Corpus.of(root, "im2latex", LATEX, [entry for own in entries for entry in own])
    return None


def find_images(root: Path) -> list[Path]:
    files = (folder.path / name for folder in Folders().walk(root) for name in folder.visible_files())
    return sorted(file for file in files if file.suffix.lower() in IMAGE_SUFFIXES)


def _image_folders(home: Folder, folders: Folders, split: str) -> list[Folder]:
    """A split that has a folder looks only there, and never in another's. Processed images displace the raw ones."""
    names = {name: split_key(split_in(name) or "") for name in sorted(home.subfolders)}
    own = [name for name in names if names[name] == split_key(split)] or [name for name in names if not names[name]]
    own = [name for name in own if "processed" in name] or own
    return [*(folders.at(str(home.path / name)) for name in own), home]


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
            raise AacpipeError(
                f"{where} reads {line[:80]!r}. It must be an image's name and its formula's line number."
            )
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
    spellings = [name, *(name + suffix for suffix in IMAGE_SUFFIXES)]
    if "/" in name:
        found = [folder.path / name for folder in images if (folder.path / name).is_file()]
    else:
        found = [folder.path / each for folder in images for each in spellings if each in folder.files]
    if len(found) > 1:
        raise AacpipeError(f"The image {name} could be {found[0]} or {found[1]}. Move one of them away.")
    return found[0] if found else None
