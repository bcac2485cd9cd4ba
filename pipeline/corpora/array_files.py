"""The .npy file of each clip, in a folder that is named and nested like the audio. The audio itself may be absent."""

from collections.abc import Collection
from functools import cache
from pathlib import Path

from ..base.errors import AacpipeError
from .corpus import ClipId, Corpus, Item
from .folders import Folders
from .names import ARRAY_SUFFIX, Fit, Name, Wanted, folders_of, match, name_key, shared_folders, youtube_spellings
from .splits import split_key, split_of_folder


def find_arrays(root: Path) -> list[Path]:
    return list(Folders().files(root, lambda name: name.lower().endswith(ARRAY_SUFFIX)))


def folder_name(dataset: Path) -> str:
    """Return what a dataset's subfolder is called among the arrays of several."""
    return name_key((dataset.parent if dataset.is_file() else dataset).name)


def arrays_of(corpus: Corpus, root: Path, other_datasets: Collection[str]) -> dict[ClipId, Path]:
    """Return each clip's file, whose folders must be the audio's, or be named after its dataset or split."""
    dataset, splits = folder_name(corpus.path), {split_key(item.split) for item in corpus.items}
    offered = {"/".join(file.parts[len(root.parts) :])[: -len(ARRAY_SUFFIX)]: file for file in find_arrays(root)}

    @cache
    def split_of(folder: str) -> str:
        return split_key(folder if split_key(folder) in splits else split_of_folder(folder) or "")

    housed = {split_of(folder) for path in offered for folder in folders_of(name_key(path))}

    def rate(request: Wanted, audio: Name, array: Name) -> Fit | None:
        shared, split = shared_folders(audio.folders, array.folders), split_key(request.groups[0])
        for folder in array.folders[: len(array.folders) - shared]:
            if other := split_of(folder):
                # A split without a folder may have been carved out of another, whose own clips have the first claim.
                is_right = other == split or (other in splits and split not in housed)
            else:  # without the audio, nothing is known of the folders above those in the clip's name
                is_right = folder == dataset or (shared == len(audio.folders) and folder not in other_datasets)
            if not is_right:
                return None
        is_in_split = split in map(split_of, array.folders)
        is_spelt_alike = array.stem == audio.stem or array.stem == Name.of(request.spellings[-1]).stem
        return shared, dataset in array.folders, is_in_split, is_spelt_alike, -len(array.folders)

    def request_for(item: Item) -> Wanted:
        parent, slash, name = name_key(str(item.source or item.name)).rpartition("/")
        listed = name_key(item.name).rpartition("/")[2].removesuffix(ARRAY_SUFFIX)
        names = dict.fromkeys([name, *(youtube_spellings(listed) if corpus.layout == "AudioCaps" else [listed])])
        recording = item.source or (item.split, item.name)
        return Wanted(recording, tuple(parent + slash + name for name in names), (item.split, dataset))

    files = match(list(map(request_for, corpus.items)), offered, rate, _only)
    return {(item.split, item.name): file for item, file in zip(corpus.items, files, strict=True) if file}


def _only(request: Wanted, _: Name, files: list[Path]) -> Path:
    if len(files) > 1:
        raise AacpipeError(f"'{request.spellings[0]}' could be {files[0]} or {files[1]}. Keep one of them.")
    return files[0]
