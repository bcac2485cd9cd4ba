"""The .npy file of each clip, in a folder that is named and nested like the audio. The audio itself may be absent."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ..base.errors import AacpipeError
from .corpus import ClipId, Corpus, Item
from .folders import Folders
from .names import ARRAY_SUFFIX, name_key, stem_key
from .splits import split_in, split_key
from .times import file_of


class _Fit(NamedTuple):
    shared_folders: int  # with the path of the clip's audio
    is_in_its_split: bool
    height: int  # less for each folder down


def find_arrays(root: Path) -> list[Path]:
    found = ((folder.path, name) for folder in Folders().walk(root) for name in sorted(folder.visible_files()))
    return [folder / name for folder, name in found if name.lower().endswith(ARRAY_SUFFIX)]


def arrays_of(corpus: Corpus, root: Path) -> dict[ClipId, Path]:
    """A file goes to the clip that fits it best. One that fits two recordings equally goes to neither."""
    own = root / (corpus.path if corpus.path.is_dir() else corpus.path.parent).name
    shelves = _Shelves(own if own.is_dir() and find_arrays(own) else root)
    claims: dict[Path, list[tuple[_Fit, Item]]] = defaultdict(list)
    for item in corpus.items:
        if fits := sorted(shelves.fits(item), reverse=True):
            if fits[1:] and fits[0][0] == fits[1][0]:
                raise AacpipeError(f"'{item.name}' could be {fits[0][1]} or {fits[1][1]}. Keep one of them.")
            claims[fits[0][1]].append((fits[0][0], item))
    files: dict[ClipId, Path] = {}
    for file, claimants in claims.items():
        best = max(fit for fit, _ in claimants)
        winners = [item for fit, item in claimants if fit == best]
        if len({item.source or item.split + item.name for item in winners}) == 1:
            files |= {(item.split, item.name): file for item in winners}
    return files


class _Shelves:
    def __init__(self, root: Path) -> None:
        # By stem and then by the folder's name, since thousands of folders may each hold a "001.npy".
        self._files: dict[str, dict[str, list[tuple[list[str], Path]]]] = defaultdict(lambda: defaultdict(list))
        for file in find_arrays(root):
            *folders, name = map(name_key, file.parts[len(root.parts) :])
            self._files[stem_key(name[: -len(ARRAY_SUFFIX)])]["".join(folders[-1:])].append((folders, file))

    def fits(self, item: Item) -> Iterator[tuple[_Fit, Path]]:
        *parents, name = name_key(item.name).split("/")
        by_folder = self._files.get(stem_key(name.removesuffix(ARRAY_SUFFIX)), {})
        of_audio = parents
        if item.source and not isinstance(item.source, str):
            of_audio = list(map(name_key, file_of(item.source).parts[:-1]))
        for last in {parents[-1], ""} if parents else by_folder:
            for folders, file in by_folder.get(last, ()):
                if _shared(folders, parents) == min(len(folders), len(parents)):
                    splits = {split_key(split_in(folder) or folder) for folder in folders}
                    yield _Fit(_shared(folders, of_audio), split_key(item.split) in splits, -len(folders)), file


def _shared(some: list[str], others: list[str]) -> int:
    """How many of their last folders agree."""
    return sum(takewhile(bool, map(str.__eq__, reversed(some), reversed(others))))
