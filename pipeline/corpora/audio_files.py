"""Finding audio files, and the one that each name in a table means.

A name is matched in rounds, from the exact path to a search of the whole folder. A file that one round gives
away is out of the later ones, and a file that fits two names goes to neither: a missing clip is reported, but a
wrong one would be trained on.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..base.errors import AacpipeError
from ..base.tasks import CAPTIONING, Task
from .clips import Clip, ClipList
from .corpus import Corpus, Item
from .folders import Folder, Folders, absolute
from .names import AUDIO_SUFFIXES, is_audio_name, loose_stem, name_key, split_audio_suffix, stem_key
from .splits import split_in, split_key
from .times import Stretch, file_of
from .wavcaps import subset_in

_File = tuple[Folder, str]  # its folder and its name: far cheaper to make and to compare than a Path
_Fit = tuple[int, bool]  # how many folders of the name's path agree, and whether one is named after the clip's split


def find_audio(folder: Path) -> list[Path]:
    """Return the audio and video files in and below `folder`, sorted."""
    return audio_below(folder, Folders())


def audio_below(root: Path, folders: Folders) -> list[Path]:
    files = [(folder.path, name) for folder in folders.walk(root) for name in _audio_names(folder)]
    files.sort(key=lambda file: (*file[0].parts, file[1]))
    return [folder / name for folder, name in files]


def located(path: Path, layout: str, clips: ClipList, audio: Path, folders: Folders, task: Task = CAPTIONING) -> Corpus:
    items = AudioIndex(audio, folders, list(clips.clips.values())).items()
    return Corpus(path, layout, task, items, tuple(clips.findings), audio)


def unlisted_audio(corpus: Corpus) -> list[Path]:
    listed = {file_of(item.source) for item in corpus.items if isinstance(item.source, Path | Stretch)}
    return [file for file in find_audio(corpus.audio_folder) if file not in listed] if corpus.audio_folder else []


class _Shelf(NamedTuple):
    """A folder that holds audio."""

    folder: Folder
    steps: list[str]  # from the root, case-folded
    groups: set[str]  # the splits or subsets that the steps are named after


class AudioIndex:
    """Resolves clips to files. It walks `root` only if a name is not found where its table says."""

    def __init__(self, root: Path, folders: Folders, clips: Sequence[Clip]) -> None:
        self._root = root
        self._folders = folders
        self._clips = clips
        self._splits = {split_key(split) for split in {clip.split for clip in clips if clip.group}}
        self._places: dict[tuple[str, str], Folder] = {}
        self._stems: dict[Folder, dict[str, list[str]]] = {}

    def items(self) -> tuple[Item, ...]:
        pairs = zip(self._clips, self._resolve(), strict=True)
        return tuple(
            Item(
                clip.split,
                clip.full_name,
                Stretch(file, clip.span) if file and clip.span else file,
                clip.texts,
                clip.tags,
                clip.labels,
            )
            for clip, file in pairs
        )

    def _resolve(self) -> list[Path | None]:
        """Return each clip's file, or None where it is not on disk."""
        files = [self._exactly(clip) for clip in self._clips]
        for find in () if all(files) else (self._nearby, self._anywhere):
            taken = set(filter(None, files))
            claims = defaultdict(list)
            for index, clip in enumerate(self._clips):
                if not files[index] and (claim := find(clip, taken)):
                    claims[claim[0]].append((claim[1], index))
            for file, claimants in claims.items():
                for index in self._winners(claimants):
                    files[index] = file
        return [file and file[0].path / file[1] for file in files]

    def _winners(self, claimants: list[tuple[_Fit, int]]) -> list[int]:
        """Return who gets a file: the clip that fits best, or several that have one name in different splits."""
        if len(claimants) == 1:
            return [claimants[0][1]]
        best = max(claimants)[0]
        winners = [index for fit, index in claimants if fit == best]
        names = {(name_key(self._clips[index].name), self._clips[index].spellings) for index in winners}
        return winners if len(names) == 1 else []

    def _exactly(self, clip: Clip) -> _File | None:
        parent, name = _parent_and_name(clip.spellings[0])
        written = clip.name.rpartition("/")[2]
        # Where a name is on disk in both Unicode forms, the table's own form is the one meant.
        forms = (written, name) if written != name and name_key(written) == name else (name,)
        for base in clip.folders:
            folder = self._place(base, parent)
            for form in forms:
                if form in folder.files:
                    return folder, form
        return None

    def _nearby(self, clip: Clip, taken: set[_File]) -> tuple[_File, _Fit] | None:
        """Look where the table says, for the name with another suffix, case, Unicode form or outer spaces."""
        for base in clip.folders:
            for spelling in clip.spellings:
                parent, name = _parent_and_name(spelling)
                if file := self._closest(self._place(base, parent), name, taken):
                    return file, (0, False)
        return None

    def _anywhere(self, clip: Clip, taken: set[_File]) -> tuple[_File, _Fit] | None:
        """Look in every folder whose path agrees with the name's, as for "x.wav" or "C:/data/audio/x.wav"."""
        for spelling in clip.spellings:
            parent, name = _parent_and_name(spelling)
            if parent and any(self._place(base, parent).files for base in clip.folders):
                continue  # the very folder is there, without the file
            shelves = self._shelves_by_stem.get(loose_stem(name))
            if not shelves:
                continue
            parents = parent.casefold().split("/")[:-1]
            found = defaultdict(list)
            for last_step in {parents[-1], ""} if parents else shelves:
                for shelf in shelves.get(last_step, ()):
                    if (fit := self._fit(shelf, parents, clip)) and (file := self._closest(shelf.folder, name, taken)):
                        found[fit].append(file)
            if found:
                best = max(found)
                if len(found[best]) > 1:
                    first, second, *_ = (folder.path / name for folder, name in found[best])
                    raise AacpipeError(
                        f"'{clip.name}' could be {first} or {second}. "
                        "Name the folder of audio with --audio-dir, or put each file's folder in the table."
                    )
                return found[best][0], best
        return None

    def _fit(self, shelf: _Shelf, parents: list[str], clip: Clip) -> _Fit | None:
        """Rate a folder as the clip's home, or rule it out."""
        shared = min(len(shelf.steps), len(parents))
        if shared and shelf.steps[-shared:] != parents[-shared:]:
            return None
        own = split_key(clip.group)
        if shared or not own or own in shelf.groups:
            return shared, own in shelf.groups
        # A split with no folder may have been carved out of another, whose own clips then have the first claim.
        return (0, False) if own not in self._housed_groups and shelf.groups <= self._splits else None

    def _closest(self, folder: Folder, name: str, taken: set[_File]) -> _File | None:
        stems = self._by_stem(folder)
        others = stems.get(loose_stem(name), []) if stems else []
        for other in _most_alike(name, others) if len(others) > 1 else others:
            if (folder, other) not in taken:
                return folder, other
        return None

    def _place(self, base: str, parent: str) -> Folder:
        if (base, parent) not in self._places:
            self._places[base, parent] = self._folders.at(str(absolute(Path(base, parent))))
        return self._places[base, parent]

    def _by_stem(self, folder: Folder) -> dict[str, list[str]]:
        if folder not in self._stems:
            stems = self._stems[folder] = {}
            for name in _audio_names(folder):
                # Under an ASCII locale, the accents of a name on disk arrive as escaped bytes.
                spelling = name.encode(errors="surrogateescape").decode(errors="replace")
                stems.setdefault(loose_stem(spelling), []).append(name)
        return self._stems[folder]

    @cached_property
    def _shelves(self) -> list[_Shelf]:
        shelves = []
        for folder in filter(self._by_stem, self._folders.walk(self._root)):
            steps = [name_key(step).casefold() for step in folder.path.relative_to(self._root).parts]
            groups = (step if step in self._splits else subset_in(step) or split_in(step) for step in steps)
            shelves.append(_Shelf(folder, steps, {split_key(group) for group in groups if group}))
        return shelves

    @cached_property
    def _shelves_by_stem(self) -> dict[str, dict[str, list[_Shelf]]]:
        """By stem and then by the folder's name, since thousands of folders may each hold a "001.wav"."""
        index: dict[str, dict[str, list[_Shelf]]] = {}
        for shelf in self._shelves:
            for stem in self._by_stem(shelf.folder):
                index.setdefault(stem, {}).setdefault("".join(shelf.steps[-1:]), []).append(shelf)
        return index

    @cached_property
    def _housed_groups(self) -> set[str]:
        return {group for shelf in self._shelves for group in shelf.groups}


def _audio_names(folder: Folder) -> list[str]:
    return [name for name in folder.visible_files() if is_audio_name(name)]


def _parent_and_name(spelling: str) -> tuple[str, str]:
    cut = spelling.rfind("/") + 1
    return spelling[:cut], spelling[cut:]


def _most_alike(name: str, others: list[str]) -> list[str]:
    """Return the formats of the one recording that `name` means, best first. "Dog" and "DOG" are two recordings."""
    others = [other for other in others if stem_key(other) == stem_key(name)] or others
    if len({stem_key(other) for other in others}) > 1:
        return []
    order = (split_audio_suffix(name)[1], *AUDIO_SUFFIXES)
    return sorted(others, key=lambda other: (order.index(split_audio_suffix(other)[1]), other))
