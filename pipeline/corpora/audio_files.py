"""Finding audio files, and the one that each clip's name means."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from ..base.errors import AacpipeError
from ..base.tasks import CAPTIONING, Task
from .clips import Clip, ClipList
from .corpus import Corpus, Item
from .discovery import Location
from .folders import Folder, Folders, absolute
from .names import (
    AUDIO_SUFFIXES,
    Fit,
    Steps,
    Wanted,
    is_audio_name,
    match,
    name_key,
    shared_folders,
    split_audio_suffix,
    stem_key,
)
from .splits import split_in, split_key, subset_in
from .times import Stretch, file_of

_File = tuple[Folder, str]  # its folder and its name: far cheaper to make and to compare than a Path


def find_audio(root: Path, folders: Folders | None = None) -> list[Path]:
    """Return the audio and video files in and below `root`, sorted."""
    return sorted((folders or Folders()).files(root, is_audio_name), key=lambda file: file.parts)


def unlisted_audio(corpus: Corpus) -> list[Path]:
    listed = {file_of(item.source) for item in corpus.items if isinstance(item.source, Path | Stretch)}
    return [file for file in find_audio(corpus.audio_folder) if file not in listed] if corpus.audio_folder else []


def with_audio(location: Location, layout: str, clips: ClipList, audio: Path, task: Task = CAPTIONING) -> Corpus:
    """Return the corpus of the clips that are on no blacklist, each with its file in or below `audio`, or with None."""
    for blacklist in location.options.blacklists if task is CAPTIONING else ():
        clips.leave_out(Path(blacklist))
    items, kept = [], list(clips.clips.values())
    for clip, file in zip(kept, _Search(audio, location.folders, kept).run(), strict=True):
        path = file and file[0].path / file[1]
        source = Stretch(path, clip.span) if path and clip.span else path
        items.append(Item(clip.home.split, clip.full_name, source, clip.texts, clip.tags, clip.labels))
    return Corpus(location.path, layout, task, tuple(items), tuple(clips.findings), audio)


class _Search:
    """Looks for clips' files in three rounds. A file that one round gives away is out of the later ones."""

    def __init__(self, root: Path, folders: Folders, clips: Sequence[Clip]) -> None:
        self._root, self._folders, self._clips = root, folders, clips
        self._place = cache(lambda base, parent: folders.at(str(absolute(Path(base, parent)))))

    def run(self) -> list[_File | None]:
        files = list(map(self._exactly, self._clips))
        for find in (self._nearby, self._anywhere):
            if missing := [clip for clip, file in zip(self._clips, files, strict=True) if not file]:
                found = iter(find(missing, set(filter(None, files))))
                files = [file or next(found) for file in files]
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

    def _nearby(self, clips: list[Clip], taken: set[_File]) -> Iterable[_File | None]:
        """Look where the table says, for the name with another suffix, case, Unicode form or outer spaces."""
        wanted, places = [], {}
        for clip in clips:
            paths = []
            for base in clip.home.folders:
                for parent, name in map(_parent_and_name, clip.spellings):
                    if (folder := self._place(base, parent)).files:
                        places[folder] = str(folder.path)
                        paths.append(f"{folder.path}/{name}")
            wanted.append(Wanted(_recording(clip), tuple(paths)))
        matches = match(wanted, _offers(places, taken), lambda _, a, b: (0,) if a == b else None, _best_format)
        return map(matches.get, wanted)

    def _anywhere(self, clips: list[Clip], taken: set[_File]) -> Iterable[_File | None]:
        """Look in every folder whose path agrees with the name's, as for "x.wav" or "C:/data/audio/x.wav"."""
        places = {
            folder: folder.path.relative_to(self._root).as_posix()
            for folder in self._folders.walk(self._root)
            if any(map(is_audio_name, folder.visible_files()))
        }
        splits = set(map(split_key, {clip.home.split for clip in self._clips if clip.home.group}))

        @cache
        def groups_in(folders: Steps) -> set[str]:
            names = (
                name if name in splits else subset_in(name) or split_in(name) for name in map(str.casefold, folders)
            )
            return {split_key(name) for name in names if name}

        housed = {group for path in places.values() for group in groups_in(tuple(name_key(path).split("/")))}

        def rate(request: Wanted, folders: Steps, offered: Steps) -> Fit | None:
            shared, group, groups = shared_folders(folders, offered), request.groups[0], groups_in(offered)
            if shared < min(len(folders), len(offered)):
                return None
            if shared or not group or group in groups:
                return shared, group in groups
            # A split with no folder may have been carved out of another, whose own clips then have the first claim.
            return (0, False) if group not in housed and groups <= splits else None

        wanted = [Wanted(_recording(clip), self._astray(clip), (split_key(clip.home.group),)) for clip in clips]
        return map(match(wanted, _offers(places, taken), rate, _best_format).get, wanted)

    def _astray(self, clip: Clip) -> tuple[str, ...]:
        """Return a clip's spellings, less those whose very folder is there without the file."""
        return tuple(
            parent + name
            for parent, name in map(_parent_and_name, clip.spellings)
            if not (parent and any(self._place(base, parent).files for base in clip.home.folders))
        )


def _recording(clip: Clip) -> tuple[str, ...]:
    return name_key(clip.name), *clip.spellings


def _parent_and_name(spelling: str) -> tuple[str, str]:
    cut = spelling.rfind("/") + 1
    return spelling[:cut], spelling[cut:]


def _offers(places: dict[Folder, str], taken: set[_File]) -> dict[str, _File]:
    """Return the free audio files of some folders by their paths. An ASCII locale's escaped bytes become accents."""
    return {
        f"{path}/{name}".encode(errors="surrogateescape").decode(errors="surrogateescape"): (folder, name)
        for folder, path in places.items()
        for name in folder.visible_files()
        if is_audio_name(name) and (folder, name) not in taken
    }


def _best_format(request: Wanted, files: list[_File]) -> _File | None:
    """Choose among the formats of one recording. "Dog" and "DOG" are two recordings, so neither is chosen."""
    paths = sorted({folder: folder.path / name for folder, name in files}.values())
    if len(paths) > 1:
        raise AacpipeError(
            f"'{request.recording[0]}' could be {paths[0]} or {paths[1]}. "
            "Name the folder of audio with --audio-dir, or put each file's folder in the table."
        )
    if len({stem_key(name) for _, name in files}) > 1:
        return None
    order = (split_audio_suffix(request.spellings[0])[1], *AUDIO_SUFFIXES)
    return min(files, key=lambda file: (order.index(split_audio_suffix(file[1])[1]), file[1]))
