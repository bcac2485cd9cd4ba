"""Labels, which stand in for captions where a dataset has none, and class folders as their source."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from .corpus import Item
from .splits import DEFAULT_SPLIT, split_of_folder, telling_words

LABELS_CAVEAT = (
    "has labels and no captions, so a model learns to give one clip's label. "
    "`aacpipe compose` mixes labelled sounds into scenes with sentences."
)
_CLASSES_TOO = ("other", "clean")  # which say nothing in a split's name
_NUMBERING = re.compile(r"^\d+\s*[-_.]\s*")  # as in "001 - Dog bark"


def words_of(label: str) -> str:
    return " ".join(_NUMBERING.sub("", label).replace("_", " ").split()) or label


def caption_of(labels: Sequence[str]) -> tuple[str, ...]:
    return (" and ".join(map(words_of, labels)),) if labels else ()


def class_folder_items(files: dict[str, Path]) -> list[Item]:
    """`files` are by their paths in the dataset. None at all unless their folders name two classes or more."""
    folders = {name: tuple(name.split("/")[:-1]) for name in files}
    splits = _splits(set(folders.values()))
    subjects = {path: _subjects(path, splits.get(path)) for path in folders.values()}
    parents: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for path in subjects.values():
        for depth, name in enumerate(path):
            parents[name].add(path[:depth])
    # In animals/dog the label is dog, but so it is in dog/indoors beside cat/indoors.
    labels = {
        path: [name for name in own if len(parents[name]) == 1][-1:] or own[-1:] for path, own in subjects.items()
    }
    if len({label for own in labels.values() for label in own}) < 2:
        return []
    return [
        Item(splits.get(path, DEFAULT_SPLIT), name, files[name], caption_of(own), own, own)
        for name, path in folders.items()
        for own in [tuple(labels[path])]
    ]


def _splits(paths: set[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """Among classes, "train" is a vehicle. It is a split only at a depth where every folder is one."""
    for depth in range(min(map(len, paths))):
        if all(split_of_folder(path[depth]) for path in paths):
            return {path: split_of_folder(path[depth]) or "" for path in paths}
    return {}


def _subjects(path: tuple[str, ...], split: str | None) -> tuple[str, ...]:
    """The folders that say something: not the split's, nor a date, nor one like "wav" or "fold3"."""
    place = next((depth for depth, name in enumerate(path) if split and split_of_folder(name) == split), None)
    return tuple(name for depth, name in enumerate(path) if depth != place and _may_be_a_class(name))


def _may_be_a_class(name: str) -> bool:
    is_word = any(len(word) > 1 or not word.isascii() for word in telling_words(name))  # not a speaker's "p225"
    return is_word or name.lower() in _CLASSES_TOO or (len(name) == 1 and name.isalpha())
