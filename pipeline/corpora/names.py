"""Matching names that are spelt differently: a table's to files, and predictions to references.

A missing clip is reported, but a wrong one would be trained on or scored. So a doubtful name goes to nobody.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar

from .times import without_span

# In order of preference, for a clip that is on disk in several formats: lossless, lossy, then video.
AUDIO_SUFFIXES = (
    *("wav", "wave", "flac", "aiff", "aif", "aifc", "w64", "rf64", "bwf", "caf", "au", "snd", "sph", "wv", "ape"),
    *("ogg", "oga", "opus", "m4a", "m4b", "aac", "mp3", "mp2", "mka", "weba", "wma", "ac3", "amr"),
    *("mp4", "m4v", "mov", "mkv", "webm", "avi", "ogv", "mpg", "mpeg", "wmv", "flv", "3gp", "mts", "m2ts"),
)
ARRAY_SUFFIX = ".npy"
_SUFFIX_SET = frozenset(AUDIO_SUFFIXES)
_IDLE_STEPS = re.compile(r"(?<![^/])\./|(?<=[^/]/)/+")  # "./" and doubled slashes
_GUARDS = re.compile(r"^'+(?=\s*[=+@-])")  # a table's reader removes one, which may have been the name's own

T = TypeVar("T")
Steps = tuple[str, ...]  # the folders of a path
Fit = tuple[int, ...]  # the greater, the better


class Name(NamedTuple):
    """A path without its audio suffix. The stem of a stretch keeps its times, as "x@1-2" for "x.wav@1-2"."""

    folders: Steps
    stem: str

    @classmethod
    def of(cls, path: str) -> "Name":
        path = stem_key(path)
        if "@" in path:
            whole = without_span(path)
            path = split_audio_suffix(whole)[0] + path.removeprefix(whole)
        steps = tuple(path.split("/"))
        return cls(steps[:-1], steps[-1])


class Wanted(NamedTuple):
    """A clip whose name is looked for."""

    recording: Any  # equal for clips of one recording, which may share what they find
    spellings: tuple[str, ...]  # the paths that it may have, the likeliest first
    groups: tuple[str, ...] = ()  # its split or dataset, which a further folder may be named after


def match(
    wanted: Sequence[Wanted],
    offered: Mapping[str, T],
    rate: Callable[[Wanted, Name, Name], Fit | None],
    choose: Callable[[Wanted, Name, list[T]], T | None],
) -> list[T | None]:
    """Return what each wanted name means among the offered paths, whatever its audio suffix, case and outer spaces.

    `rate` says how well a wanted and an offered name fit, or rules them out with None. `choose` takes one of the
    offers that fit best, or none. An offer goes to the recording that fits best, and to neither of two that tie.
    """

    @cache
    def index(*, by_folder: bool) -> dict[str, list[tuple[Name, T]]]:
        """Group the offers by stem, or also by the last folder, since thousands may each hold a "001.wav"."""
        groups = defaultdict(list)
        for path, offer in offered.items():
            name = Name.of(path)
            folder = name.folders[-1].casefold() if by_folder and name.folders else ""
            groups[f"{folder}/{_loose(name.stem)}"].append((name, offer))
        return groups

    def best_offers(request: Wanted, name: Name) -> tuple[Fit, list[T]]:
        groups, stem, by_fit = index(by_folder=bool(name.folders)), _loose(name.stem), defaultdict(list)
        for folder in set(map(str.casefold, (name.folders[-1], "", *request.groups))) if name.folders else [""]:
            for other, offer in groups.get(f"{folder}/{stem}", ()):
                if fit := rate(request, name, other):
                    by_fit[fit].append(offer)
        return max(by_fit.items(), default=((), []))

    claims: dict[T, list[tuple[Fit, int]]] = defaultdict(list)
    for position, request in enumerate(wanted):
        for name in map(Name.of, request.spellings):
            fit, offers = best_offers(request, name)
            if offers and (chosen := choose(request, name, offers)):
                claims[chosen].append((fit, position))
                break

    matches: list[T | None] = [None] * len(wanted)
    for offer, claimants in claims.items():
        best, first = max(claimants)
        winners = [position for fit, position in claimants if fit == best]
        if len(winners) == 1 or all(wanted[winner].recording == wanted[first].recording for winner in winners):
            for winner in winners:
                matches[winner] = offer
    return matches


def shared_folders(some: Steps, others: Steps, key: Callable[[str], str] = str) -> int:
    """Count the last folders on which two paths agree."""
    return sum(takewhile(bool, map(str.__eq__, map(key, reversed(some)), map(key, reversed(others)))))


def youtube_spellings(name: str) -> tuple[str, ...]:
    """Return what the file of AudioCaps' clip "<youtube_id>_<start_time>" may be called."""
    return name, f"Y{name}", f"Y{name.rpartition('_')[0]}"


def name_key(name: str) -> str:
    """Return what a name's spellings share, whatever their Unicode form and slashes. Case and spaces count."""
    if name[-1:].isspace() and is_audio_name(name.rstrip()):  # but not those after the suffix, which nobody can see
        name = name.rstrip()
    key = unicodedata.normalize("NFC", name).replace("\\", "/")
    return _IDLE_STEPS.sub("", key) if "./" in key or "//" in key else key


def split_audio_suffix(name: str) -> tuple[str, str]:
    """Return the stem and the lower-case audio suffix. "take.2" has none, so it is all stem."""
    stem, dot, suffix = name.rpartition(".")
    suffix = suffix.lower()
    return (stem, suffix) if dot and suffix in _SUFFIX_SET else (name, "")


def is_audio_name(name: str) -> bool:
    return bool(split_audio_suffix(name)[1])


def stem_key(name: str) -> str:
    """Return what "x.wav" and "x.flac" share."""
    return split_audio_suffix(name_key(name))[0]


def folders_of(path: str) -> Steps:
    return tuple(path.split("/")[:-1])


def _loose(stem: str) -> str:
    """Return a stem without its case, outer spaces and odd kinds of space."""
    stem = unicodedata.normalize("NFKC", stem).replace("\r\n", "\n")
    return (_GUARDS.sub("", stem) if "'" in stem else stem).strip().casefold()
