"""Labels, which stand in for captions where a dataset has none, and class folders as their source."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..base.wording import counted, some_of
from .corpus import Item
from .names import Steps, folders_of
from .splits import DEFAULT_SPLIT, depth_of_splits, split_of_folder, telling_words

NO_CALL = "nocall"  # BirdNET's and BirdCLEF's word for a clip that holds none of the labels

_ABSENCE = re.compile(r"\s*no[ _-]?(call|event|detection)s?\s*", re.IGNORECASE)
_OF_ANY_AUDIO = re.compile(
    r"(new|old|my|all|raw|misc|temp|tmp|untitled|unknown|folder|copy|media|field|mp|ogg|(wav|audio|sound)file|original"
    r"|input|output|sample|example|download|upload|export|source|tape|take|track|session|batch|site|day|[a-z])s?"
)
_OF_A_RECORDER = re.compile(r"(\d{3}|memos|recordings)$", re.IGNORECASE)  # as in ZOOM0001 and Voice Memos
_WORDS_OF_A_SENTENCE = 3
_CLASSES_TOO = ("other", "clean")  # which say nothing in a split's name
_NO_CLASSES = ("unlabeled", "unlabelled", "unsorted")
_NUMBERING = re.compile(r"^(\d+ - |0\d+[-_. ]+(?=\D))")  # as in "001 - Dog bark", but not "2-note call"


def labels_caveat(items: Iterable[Item]) -> str:
    """Warn of training on labels. The text lists them, since a layout can't always tell a class from a site."""
    labels = sorted({label for item in items for label in item.labels})
    separator = "; " if any("," in label for label in labels) else ", "
    some = some_of([label[:40] for label in labels], separator)
    return (
        f"has no captions, but {counted(len(labels), 'label')} ({some}), so a model learns to give one clip's label. "
        "`aacpipe compose` mixes labelled sounds into scenes with sentences."
    )


def are_sentences(items: Iterable[Item]) -> bool:
    """Whether the labels describe single clips, as a track's may, and are no classes: most are long, and used once."""
    uses = Counter(label for item in items for label in item.labels)
    described = sum(
        count == 1 and len(words_of(label).split()) >= _WORDS_OF_A_SENTENCE for label, count in uses.items()
    )
    return 2 * described > uses.total()


def is_absence(label: str) -> bool:
    return bool(_ABSENCE.fullmatch(label))


def words_of(label: str) -> str:
    return " ".join(_NUMBERING.sub("", label).replace("_", " ").split()) or label


def caption_of(labels: Sequence[str]) -> tuple[str, ...]:
    return (" and ".join(map(words_of, labels)),) if labels else ()


def class_folder_items(files: dict[str, Path], *, may_be_one: bool = False) -> list[Item]:
    """Label files by their paths in the dataset. Return nothing unless the folders name classes.

    If `may_be_one`, a single class will do, provided that it has every file and its name is not one like "new".
    """
    folders = {name: folders_of(name) for name in files}
    paths = set(folders.values())
    depth = depth_of_splits(paths)
    classes = {
        path: tuple(name for at, name in enumerate(path) if at != depth and _may_be_a_class(name)) for path in paths
    }
    # In animals/dog the label is dog, but so it is in dog/indoors beside cat/indoors.
    for level in (slice(-1, None), slice(1)):
        labels = {path: names[level] for path, names in classes.items()}
        if len(set(filter(None, labels.values()))) > 1:
            break
    else:
        labels = {path: names[-1:] for path, names in classes.items()}
        words = [telling_words("".join(label)) for label in set(labels.values())]
        is_of_a_recorder = any(_OF_A_RECORDER.search(name) for label in labels.values() for name in label)
        if not may_be_one or len(words) != 1 or all(map(_OF_ANY_AUDIO.fullmatch, words[0])) or is_of_a_recorder:
            return []

    def split(path: Steps) -> str:
        return DEFAULT_SPLIT if depth is None or depth >= len(path) else split_of_folder(path[depth]) or path[depth]

    items = []
    for name, path in folders.items():
        item = Item(split(path), name, files[name], caption_of(labels[path]), labels[path], labels[path])
        items.append(replace(item, labels=(), holds_none=True) if any(map(is_absence, item.labels)) else item)
    return items


def _may_be_a_class(name: str) -> bool:
    """Whether a folder's name says more than a date, a speaker's "p225", "wav" or "fold3"."""
    is_word = any(len(word) > 1 or not word.isascii() for word in telling_words(name))
    is_letter = len(name) == 1 and name.isalpha()
    return (is_word or is_letter or name.lower() in _CLASSES_TOO) and name.lower() not in _NO_CLASSES
