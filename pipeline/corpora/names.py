"""Matching names that are spelt differently: a table's to files, and predictions to references.

A missing clip is reported, but a wrong one would be trained on or scored. So a doubtful name goes to nobody.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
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


class Wanted(NamedTuple):
    """A name that is looked for."""

    recording: Any  # equal for names that mean the same, which may share what they find
    spellings: tuple[str, ...]  # the paths that it may have, the likeliest first
    groups: tuple[str, ...] = ()  # its split or dataset, which a further folder may be named after


def match(
    wanted: Iterable[Wanted],
    offered: Mapping[str, T],
    rate: Callable[[Wanted, Steps, Steps], Fit | None],
    settle: Callable[[Wanted, list[T]], T | None] = lambda *_: None,
) -> dict[Wanted, T]:
    """Return what each wanted name means among the offered paths, whatever its audio suffix, case and outer spaces.

    `rate` says how well the wanted and the offered folders fit, or rules them out with None. `settle` decides
    between offers that fit equally. An offer goes to the name that fits best, and to neither of two that tie.
    """
    # By stem and then by the last folder, since thousands of folders may each hold a "001.wav".
    index: dict[str, dict[str, list[tuple[Steps, str, T]]]] = {}
    for path, offer in offered.items():
        folders, stem = _folders_and_stem(path)
        last = "".join(folders[-1:]).casefold()
        index.setdefault(_loose(stem), {}).setdefault(last, []).append((folders, stem, offer))

    def best_offer(request: Wanted, spelling: str) -> tuple[T | None, Fit]:
        folders, stem = _folders_and_stem(spelling)
        by_folder, by_fit = index.get(_loose(stem), {}), defaultdict(list)
        for key in set(map(str.casefold, (folders[-1], "", *request.groups))) if folders else by_folder:
            for candidate in by_folder.get(key, ()):
                if fit := rate(request, folders, candidate[0]):
                    by_fit[fit].append(candidate)
        if not by_fit:
            return None, ()
        places, stems, ties = zip(*by_fit[max(by_fit)], strict=True)
        if len(ties) > 1 and len(set(places)) == 1 and stem in stems:  # in one folder, "dog" is not "Dog"
            ties = tuple(offer for offer, other in zip(ties, stems, strict=True) if other == stem)
        return ties[0] if len(ties) == 1 else settle(request, list(ties)), (*max(by_fit), stem in stems)

    claims: dict[T, list[tuple[Fit, Wanted]]] = defaultdict(list)
    for request in dict.fromkeys(wanted) if index else ():
        for spelling in request.spellings:
            claimed, fit = best_offer(request, spelling)
            if claimed:
                claims[claimed].append((fit, request))
                break
    matches = {}
    for offer, claimants in claims.items():
        best = max(claimants)[0]
        winners = [request for fit, request in claimants if fit == best]
        if len({request.recording for request in winners}) == 1:
            matches.update(dict.fromkeys(winners, offer))
    return matches


def shared_folders(some: Steps, others: Steps) -> int:
    """Count the last folders on which two paths agree, in any case."""
    pairs = enumerate(zip(reversed(some), reversed(others), strict=False))
    return next((count for count, (a, b) in pairs if a.casefold() != b.casefold()), min(len(some), len(others)))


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


def _folders_and_stem(path: str) -> tuple[Steps, str]:
    """Split a path. The stem of a stretch keeps its times, as "x@1-2" for "x.wav@1-2"."""
    path = stem_key(path)
    if "@" in path:
        whole = without_span(path)
        path = split_audio_suffix(whole)[0] + path.removeprefix(whole)
    return folders_of(path), path.rpartition("/")[2]


def _loose(stem: str) -> str:
    """Return a stem without its case, outer spaces and odd kinds of space."""
    return _GUARDS.sub("", unicodedata.normalize("NFKC", stem).replace("\r\n", "\n")).strip().casefold()
