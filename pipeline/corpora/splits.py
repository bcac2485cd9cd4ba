"""Which of a dataset's splits is for training, validation and testing, going by their names."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

_TRAINING = ("train", "training", "development", "dev")
_VALIDATION = ("validation", "val", "valid", "dev", "development", "validate")
_TEST = ("evaluation", "eval", "test", "testing")
_SYNONYMS = {"training": "train", "dev": "development", "eval": "evaluation", "testing": "test"}
_SYNONYMS |= dict.fromkeys(("val", "valid", "validate"), "validation")
_BENCHMARKS = {"newstest": "test", "newsdev": "dev", "tst": "test"}  # WMT's and IWSLT's
_FILLER = re.compile(
    r"(data|dataset|set|split|part|audio|wav|flac|sound|clip|file|fold|segment|recording)s?|clean|other|v"
)

DEFAULT_SPLIT = "train"
WAVCAPS_SUBSETS = {
    "as_final": "AudioSet_SL",
    "bbc_final": "BBC_Sound_Effects",
    "fsd_final": "FreeSound",
    "sb_final": "SoundBible",
}


class SplitRoles(NamedTuple):
    training: str | None
    validation: str | None
    test: str | None


def split_roles(splits: Iterable[str]) -> SplitRoles:
    """Give the splits their roles. Clotho's "development" trains, but beside a "train" split it validates."""
    unassigned = {split.lower(): split for split in splits}

    def take(names: tuple[str, ...]) -> str | None:
        return next((unassigned.pop(name) for name in names if name in unassigned), None)

    training, validation = take(_TRAINING), take(_VALIDATION)
    named_as_tests = sorted(name for name in unassigned if split_in(name) in _TEST)  # as in test_2016_flickr
    return SplitRoles(training, validation, take((*_TEST, *named_as_tests)))


def named_split(asked: str, splits: Collection[str]) -> str:
    """Return the split that a name or a role means: `test` finds test_2016_flickr, and `validation` finds val."""
    roles = split_roles(splits)
    by_role = {"validation": roles.validation, "test": roles.test}.get(split_key(asked))
    return asked if asked in splits else by_role or asked


def in_order_of_use(splits: Iterable[str]) -> list[str]:
    """Sort splits with training first, then validation and testing."""
    return sorted(splits, key=lambda split: [not role for role in split_roles([split])])


def split_in(name: str) -> str | None:
    """Return the one split that a file is named after, as in "captions_train", "val" or "newstest2014"."""
    words = (_BENCHMARKS.get(word, word) for word in re.findall(r"[a-z]+", name.lower()))
    splits = [word for word in words if word in (*_TRAINING, *_VALIDATION, *_TEST)]
    return splits[0] if len(splits) == 1 else None


def split_of_folder(name: str) -> str | None:
    """Return the split that a folder is named after. "train_set" is one, but "train_station" is a class."""
    return split_in(name) if len(telling_words(name)) == 1 else None


def depth_of_splits(paths: Collection[tuple[str, ...]]) -> int | None:
    """Return the level of the splits' folders. "train" is one only alone or beside another split, else a vehicle."""
    for depth in range(max(map(len, paths), default=0)):
        splits = {split_of_folder(path[depth]) for path in paths if depth < len(path)}
        if None not in splits or len(splits) > 2:
            return depth
    return None


def subset_in(folder_name: str) -> str | None:
    """Return the subset of WavCaps that a folder such as "FreeSound_flac" is named after."""
    name = folder_name.lower().removesuffix("_flac")
    return next((subset for subset in WAVCAPS_SUBSETS.values() if subset.lower() == name), None)


def telling_words(folder_name: str) -> list[str]:
    """Return the words of a folder's name, less those like "audio" or "fold" that say nothing of its content."""
    return [word for word in re.findall(r"[^\W\d_]+", folder_name.lower()) if not _FILLER.fullmatch(word)]


def split_key(split: str) -> str:
    """Return what "val", "Valid" and "validation" share."""
    return _SYNONYMS.get(split.lower(), split.lower())
