"""Finding audio files, and the one that each clip's name means."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path

from ..base.errors import AacpipeError
from ..base.tasks import CAPTIONING, Task
from .clips import Clip, ClipList
from .corpus import QUIET, Corpus, Item, Negative, passed_over_files
from .discovery import Location
from .folders import Folder, Folders, absolute
from .names import (
    AUDIO_SUFFIXES,
    Fit,
    Name,
    Wanted,
    is_audio_name,
    match,
    name_key,
    shared_folders,
    split_audio_suffix,
    stem_key,
)
from .splits import split_in, split_key, subset_in
from .times import WHOLE_FILE, Stretch, file_of

_File = tuple[Folder, str]  # its folder and its name: far cheaper to make and to compare than a Path


def find_audio(root: Path, folders: Folders | None = None) -> list[Path]:
    """Return the audio and video files in and below `root`, sorted."""
    return sorted((folders or Folders()).files(root, is_audio_name), key=lambda file: file.parts)


def unlisted_audio(corpus: Corpus) -> list[Path]:
    listed = _files_of(corpus.items).union(negative.file for negative in corpus.negatives if negative.file)
    return [file for file in find_audio(corpus.audio_folder) if file not in listed] if corpus.audio_folder else []


def _files_of(items: Sequence[Item]) -> set[Path]:
    return {file_of(item.source) for item in items if isinstance(item.source, Path | Stretch)}


def with_audio(location: Location, layout: str, clips: ClipList, audio: Path, task: Task = CAPTIONING) -> Corpus:
    """Return the corpus of the clips that are on no blacklist, each with its file in or below `audio`, or with None."""
    for blacklist in location.options.blacklists if task is CAPTIONING else ():
        clips.leave_out(Path(blacklist))
    items, negatives, kept = [], list[Negative](), [*clips.clips.values(), *clips.with_negatives.values()]
    with_events, tapes = {clip.key for clip in kept if clip.span}, dict[Path, str]()
    for clip, file in zip(kept, _Search(audio, location.folders, kept).run(), strict=True):
        path = file and file[0].path / file[1]
        source = Stretch(path, clip.span) if path and clip.span else path
        if clip.is_tape or clip.negatives:
            tapes |= {path: clip.home.split} if path and clip.is_tape else {}
            negatives += (
                Negative(clip.home.split, clip.name, path, *row) for row in clip.negatives or [(WHOLE_FILE, QUIET)]
            )
            continue
        holds_none = clip.is_marked_absent and not clip.labels and clip.key not in with_events
        items.append(
            Item(clip.home.split, clip.full_name, source, clip.texts, clip.tags, clip.labels, holds_none, clip.group)
        )
    marked = _files_of(items) if tapes else set()
    quiet_tapes = {path: split for path, split in tapes.items() if path not in marked}
    corpus = Corpus(location.path, layout, task, tuple(items), tuple(clips.findings), audio, quiet_tapes=quiet_tapes)
    corpus = replace(corpus, negatives=negatives, is_partly_marked=location.options.is_partly_marked)
    why = "it marks a sound as absent, unsure or unlikely, so it is no clip"
    return corpus.with_findings([passed_over_files(clips.absent_rows, why)] if clips.absent_rows else [])


class _Search:
    """Looks for clips' files in three rounds. A file that one round gives away is out of the later ones."""

    def __init__(self, root: Path, folders: Folders, clips: Sequence[Clip]) -> None:
        self._root, self._folders, self._clips = root, folders, clips
        self._place = cache(lambda base, parent: folders.at(str(absolute(Path(base, parent)))))
        self._taken: set[_File] = set()

    def run(self) -> list[_File | None]:
        files = list(map(self._exactly, self._clips))
        for find in (self._nearby, self._anywhere):
            if missing := [clip for clip, file in zip(self._clips, files, strict=True) if not file]:
                self._taken = set(filter(None, files))
                matches = iter(find(missing))
                files = [file or next(matches) for file in files]
        return files

    def _exactly(self, clip: Clip) -> _File | None:
        parent, name = _parent_and_name(clip.spellings[0])
        written = clip.name.rpartition("/")[2]
        # Where a name is on disk in both Unicode forms, the table's own form is the one meant.
        forms = (written, name) if written != name and name_key(written) == name else (name,)
        for base in clip.home.folders:
            folder = self._place(base, parent)
            for form in forms:
                if form in folder.files:
                    return folder, form
        return None

    def _nearby(self, clips: list[Clip]) -> list[_File | None]:
        """Look where the table says, for the name with another suffix, case, Unicode form or outer spaces."""
        wanted, numbers = [], dict[Folder, str]()  # a number stands for each folder, whose path may be long
        for clip in clips:
            paths = []
            for base in clip.home.folders:
                for parent, name in map(_parent_and_name, clip.spellings):
                    if (folder := self._place(base, parent)).holds_audio:
                        paths.append(f"{numbers.setdefault(folder, str(len(numbers)))}/{name}")
            wanted.append(Wanted((clip.key, clip.spellings), tuple(paths)))
        return match(wanted, _offers(numbers), _in_one_folder, self._choose)

    def _anywhere(self, clips: list[Clip]) -> list[_File | None]:
        """Look in every folder whose path agrees with the name's, as for "x.wav" or "C:/data/audio/x.wav"."""
        folders = [folder for folder in self._folders.walk(self._root) if folder.holds_audio]
        if not folders:
            return [None] * len(clips)
        places = {folder: folder.path.relative_to(self._root).as_posix() for folder in folders}
        splits = set(map(split_key, {clip.home.split for clip in self._clips if clip.home.group}))

        @cache
        def groups_in(steps: tuple[str, ...]) -> set[str]:
            lowered = map(str.casefold, steps)
            groups = (step if step in splits else subset_in(step) or split_in(step) for step in lowered)
            return {split_key(group) for group in groups if group}

        housed = {group for path in places.values() for group in groups_in(tuple(name_key(path).split("/")))}

        def rate(request: Wanted, name: Name, file: Name) -> Fit | None:
            shared = shared_folders(name.folders, file.folders, str.casefold) if name.folders else 0
            if shared < min(len(name.folders), len(file.folders)):
                return None
            group, groups = request.groups[0], groups_in(file.folders)
            if shared or not group or not groups.isdisjoint(request.groups):
                return shared, group in groups, request.groups[-1] in groups
            # A split with no folder may have been carved out of another, whose own clips then have the first claim.
            return (0, False, False) if group not in housed and groups <= splits else None

        wanted = []
        for clip in clips:
            spellings = tuple(spelling for spelling in clip.spellings if self._may_be_anywhere(clip, spelling))
            groups = split_key(clip.home.group), split_key(clip.home.part_of or clip.home.group)
            wanted.append(Wanted((clip.key, clip.spellings), spellings, groups))
        return match(wanted, _offers(places), rate, self._choose)

    def _may_be_anywhere(self, clip: Clip, spelling: str) -> bool:
        """Whether to search for a spelling. There is no point if the very folder that it gives is there."""
        parent, _ = _parent_and_name(spelling)
        return not (parent and any(self._place(base, parent).files for base in clip.home.folders))

    def _choose(self, request: Wanted, name: Name, files: list[_File]) -> _File | None:
        """Return the best free format of the recording that a name means. "Dog" and "DOG" are two recordings."""
        if len(files) == 1:
            return None if files[0] in self._taken else files[0]
        suffixes, choices = (split_audio_suffix(request.spellings[0])[1], *AUDIO_SUFFIXES), []
        for _, group in groupby(files, key=lambda file: file[0]):
            beside = list(group)
            formats = [file for file in beside if stem_key(file[1]) == name.stem] or beside
            free = [file for file in formats if file not in self._taken]
            if free and len({stem_key(file[1]) for file in formats}) == 1:
                choices.append(min(free, key=lambda file: (suffixes.index(split_audio_suffix(file[1])[1]), file[1])))
            if len(choices) > 1:
                first, second = (folder.path / name for folder, name in choices)
                raise AacpipeError(
                    f"'{request.recording[0]}' could be {first} or {second}. "
                    "Name the folder of audio with --audio-dir, or put each file's folder in the table."
                )
        return choices[0] if choices else None


def _parent_and_name(spelling: str) -> tuple[str, str]:
    cut = spelling.rfind("/") + 1
    return spelling[:cut], spelling[cut:]


def _offers(places: dict[Folder, str]) -> dict[str, _File]:
    """Return the audio files of some folders by their paths."""
    return {
        # Under an ASCII locale, the accents of a name on disk arrive as escaped bytes.
        f"{path}/{name}".encode(errors="surrogateescape").decode(errors="surrogateescape"): (folder, name)
        for folder, path in places.items()
        for name in folder.visible_files()
        if is_audio_name(name)
    }


def _in_one_folder(_: Wanted, name: Name, file: Name) -> Fit | None:
    return (0,) if name.folders == file.folders else None
