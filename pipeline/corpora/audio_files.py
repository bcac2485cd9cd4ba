"""Finding audio files, and the one that each name in a table means.

A name is matched in rounds, from the exact path to a search of the whole folder. A file that one round gives
away is out of the later ones, and a file that fits two names goes to neither: a missing clip is reported, but a
wrong one would be trained on.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path, PurePath

from ..errors import AacpipeError
from .clips import Clip
from .folders import Folder, Folders, absolute
from .names import AUDIO_SUFFIXES, is_audio_name, name_key, split_audio_suffix
from .splits import split_in, split_key

_File = tuple[Path, str]  # its folder and its name: far cheaper to make and to compare than one Path


def find_audio(folder: Path) -> list[Path]:
    """Return the audio and video files in and below `folder`, sorted."""
    return audio_below(folder, Folders())


def audio_below(root: Path, folders: Folders) -> list[Path]:
    files = [(folder.path, name) for folder in folders.walk(root) for name in _audio_names(folder)]
    files.sort(key=lambda file: (*file[0].parts, file[1]))
    return [folder / name for folder, name in files]


class AudioIndex:
    """Resolves clips to files. It walks `root` only if a name is not found where its table says."""

    def __init__(self, root: Path, folders: Folders) -> None:
        self._root = root
        self._folders = folders
        self._places: dict[tuple[str, str], Folder] = {}
        self._stems: dict[Path, dict[str, list[str]]] = {}

    def resolve(self, clips: Sequence[Clip]) -> list[Path | None]:
        """Return each clip's file, or None where it is not on disk."""
        self._groups = {split_key(group) for group in {clip.group for clip in clips}}
        files = [self._exactly(clip) for clip in clips]
        # One name in two splits may share a file; two spellings of it, such as those of a YouTube id, may not.
        for find in (self._nearby, self._anywhere):
            unfound = [index for index, file in enumerate(files) if file is None]
            if not unfound:
                break
            taken = set(filter(None, files))
            claims = defaultdict(list)
            for index in unfound:
                if file := find(clips[index], taken):
                    claims[file].append(index)
            for file, claimants in claims.items():
                if len({clips[index].spellings for index in claimants}) == 1:
                    for index in claimants:
                        files[index] = file
        return [file and file[0] / file[1] for file in files]

    def _exactly(self, clip: Clip) -> _File | None:
        parent, _, name = clip.spellings[0].rpartition("/")
        for base in clip.folders:
            folder = self._place(base, parent)
            # Where a name exists in both Unicode forms, the table's own form is the one meant.
            for candidate in (clip.name[len(clip.name.rpartition("/")[0]) :].lstrip("/"), name):
                if candidate in folder.files:
                    return folder.path, candidate
        return None

    def _nearby(self, clip: Clip, taken: set[_File]) -> _File | None:
        """Look where the table says, for the name with another suffix, case, Unicode form or outer spaces."""
        for base in clip.folders:
            for spelling in clip.spellings:
                parent, _, name = spelling.rpartition("/")
                if file := self._closest(self._place(base, parent), name, taken):
                    return file
        return None

    def _anywhere(self, clip: Clip, taken: set[_File]) -> _File | None:
        """Look in every folder whose path agrees with the name's, as for "x.wav" or "C:/data/audio/x.wav"."""
        for spelling in clip.spellings if self._holders else ():
            *parents, name = spelling.casefold().split("/")
            name = spelling.rpartition("/")[2]
            found = defaultdict(list)
            for folder, steps in self._holders.get(_loose_stem(name), ()):
                rank = self._rank(steps, parents, clip)
                if rank and (file := self._closest(folder, name, taken)):
                    found[rank].append(file)
            if found:
                first, *others = found[max(found)]
                if others:
                    raise AacpipeError(
                        f"'{clip.name}' could be {PurePath(*first)} or {PurePath(*others[0])}. "
                        "Name the folder of audio with --audio-dir, or put each file's folder in the table."
                    )
                return first
        return None

    def _rank(self, steps: list[str], parents: list[str], clip: Clip) -> tuple[int, bool] | None:
        """Rate a folder, given as the steps from the root, as the clip's home. None rules it out."""
        shared = min(len(steps), len(parents))
        if steps[len(steps) - shared :] != parents[len(parents) - shared :]:
            return None
        groups = self._groups_of(steps)
        own = split_key(clip.group)
        # A split without a folder of its own may have been carved out of another.
        if groups and own not in groups and not shared and own in self._housed_groups:
            return None
        return shared, own in groups

    def _groups_of(self, steps: Iterable[str]) -> set[str]:
        keys = (step.removesuffix("_flac") for step in steps)
        return {key if key in self._groups else split_key(split_in(key) or "") for key in keys} - {""}

    def _closest(self, folder: Folder, name: str, taken: set[_File]) -> _File | None:
        names = self._by_stem(folder).get(_loose_stem(name))
        if not names:
            return None
        if len(names) > 1:
            names = _most_alike(name, names)
        return next(((folder.path, other) for other in names if (folder.path, other) not in taken), None)

    def _place(self, base: str, parent: str) -> Folder:
        if (base, parent) not in self._places:
            self._places[base, parent] = self._folders.at(str(absolute(Path(base, parent))))
        return self._places[base, parent]

    def _by_stem(self, folder: Folder) -> dict[str, list[str]]:
        if folder.path not in self._stems:
            stems = self._stems[folder.path] = {}
            for name in _audio_names(folder):
                stems.setdefault(_loose_stem(name), []).append(name)
        return self._stems[folder.path]

    @cached_property
    def _tree(self) -> list[tuple[Folder, list[str]]]:
        """The folders that hold audio, each with its steps from the root."""
        return [
            (folder, [name_key(step).casefold() for step in folder.path.relative_to(self._root).parts])
            for folder in self._folders.walk(self._root)
            if self._by_stem(folder)
        ]

    @cached_property
    def _holders(self) -> dict[str, list[tuple[Folder, list[str]]]]:
        holders = defaultdict(list)
        for entry in self._tree:
            for stem in self._by_stem(entry[0]):
                holders[stem].append(entry)
        return holders

    @cached_property
    def _housed_groups(self) -> set[str]:
        return self._groups_of(step for _, steps in self._tree for step in steps)


def _audio_names(folder: Folder) -> list[str]:
    return [name for name in folder.visible_files() if is_audio_name(name)]


def _stem(name: str) -> str:
    return split_audio_suffix(name_key(name).rstrip())[0]


def _loose_stem(name: str) -> str:
    return _stem(name).lstrip().casefold()


def _most_alike(name: str, others: list[str]) -> list[str]:
    """Return the formats of the one recording that `name` means, best first. "Dog" and "DOG" are two recordings."""
    others = [other for other in others if _stem(other) == _stem(name)] or others
    if len({_stem(other) for other in others}) > 1:
        return []
    order = (split_audio_suffix(name)[1], *AUDIO_SUFFIXES)
    return sorted(others, key=lambda other: (order.index(split_audio_suffix(other)[1]), other))
