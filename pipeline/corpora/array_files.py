"""The .npy file of each clip, in a folder that is named and nested like the audio. The audio itself may be absent.

A missing file is reported, but a wrong one would be trained on. So a doubtful file goes to nobody.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ..base.errors import AacpipeError
from .corpus import ClipId, Corpus, Item
from .folders import Folders
from .names import ARRAY_SUFFIX, loose_stem, name_key, stem_key
from .splits import split_key, split_of_folder
from .times import Stretch, file_of


class _Fit(NamedTuple):
    shared_folders: int  # with the path of the clip's audio
    is_in_its_dataset: bool
    is_in_its_split: bool
    is_spelt_alike: bool
    height: int  # less for each folder down


class _File(NamedTuple):
    folders: list[str]
    stem: str
    path: Path


def find_arrays(root: Path) -> list[Path]:
    found = ((folder.path, name) for folder in Folders().walk(root) for name in sorted(folder.visible_files()))
    return [folder / name for folder, name in found if name.lower().endswith(ARRAY_SUFFIX)]


def folder_name(dataset: Path) -> str:
    return name_key((dataset.parent if dataset.is_file() else dataset).name)


def arrays_of(corpus: Corpus, root: Path, other_datasets: Collection[str]) -> dict[ClipId, Path]:
    """A file goes to the clip that fits it best, and to neither of two recordings that fit it equally."""
    shelves = _Shelves(corpus, root, other_datasets)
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
        if len({item.source or (item.split, item.name) for item in winners}) == 1:
            files |= {(item.split, item.name): file for item in winners}
    return files


class _Shelves:
    def __init__(self, corpus: Corpus, root: Path, other_datasets: Collection[str]) -> None:
        self._dataset, self._splits = folder_name(corpus.path), {split_key(item.split) for item in corpus.items}
        self._others, self._is_audiocaps = set(other_datasets) - {self._dataset}, corpus.layout == "AudioCaps"
        # By stem and then by the folder's name, since thousands of folders may each hold a "001.npy".
        self._files: dict[str, dict[str, list[_File]]] = defaultdict(lambda: defaultdict(list))
        seen = set()
        for path in find_arrays(root):
            *folders, name = map(name_key, path.parts[len(root.parts) :])
            stem = stem_key(name[: -len(ARRAY_SUFFIX)])
            self._files[loose_stem(stem)]["".join(folders[-1:])].append(_File(folders, stem, path))
            seen.update(folders)
        self._housed_splits = set(map(self._split_of, seen))

    def fits(self, item: Item) -> Iterator[tuple[_Fit, Path]]:
        *folders, name = _steps(item)
        stems = stem_key(name), stem_key(name_key(item.name).rpartition("/")[2].removesuffix(ARRAY_SUFFIX))
        of_video = [f"Y{stems[1]}", f"Y{stems[1].rpartition('_')[0]}"] if self._is_audiocaps else []
        for stem in set(map(loose_stem, (*stems, *of_video))):
            by_folder = self._files.get(stem, {})
            for last in {folders[-1], "", self._dataset, item.split} if folders else by_folder:
                for file in by_folder.get(last, ()):
                    if self._may_be_of(item, folders, file.folders):
                        is_in_split = split_key(item.split) in map(self._split_of, file.folders)
                        place = _shared(file.folders, folders), self._dataset in file.folders, is_in_split
                        yield _Fit(*place, file.stem in stems, -len(file.folders)), file.path

    def _may_be_of(self, item: Item, own: list[str], folders: list[str]) -> bool:
        """Each of a file's folders is one of the audio's, or is named after the clip's dataset or split."""
        shared, split = _shared(folders, own), split_key(item.split)
        for folder in folders[: len(folders) - shared]:
            if other := self._split_of(folder):
                # A split without a folder may have been carved out of another, whose own clips have the first claim.
                is_right = other == split or (other in self._splits and split not in self._housed_splits)
            else:  # without the audio, nothing is known of the folders above those in the clip's name
                is_unknown = not item.source and shared == len(own) and folder not in self._others
                is_right = folder == self._dataset or is_unknown
            if not is_right:
                return False
        return True

    def _split_of(self, folder: str) -> str:
        return split_key(folder if split_key(folder) in self._splits else split_of_folder(folder) or "")


def _steps(item: Item) -> list[str]:
    """Of the path of its audio, or else of its name."""
    if not isinstance(item.source, Path | Stretch):
        return name_key(item.name).split("/")
    span = item.source.span if isinstance(item.source, Stretch) else ""
    return name_key(f"{file_of(item.source).as_posix()}{span}").split("/")


def _shared(some: list[str], others: list[str]) -> int:
    """How many of their last folders agree."""
    return sum(takewhile(bool, map(str.__eq__, reversed(some), reversed(others))))
