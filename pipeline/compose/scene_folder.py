"""The folder that `compose` writes. Its manifest alone says which files in it may be replaced or deleted."""

import io
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import soundfile

from ..base.atomic import LOCK_NAME, publish, remove_partial_files
from ..base.content_keys import UNREADABLE, key_of_bytes, key_of_file
from ..base.devices import keep_small_blocks
from ..base.errors import AacpipeError
from ..base.outputs import keep_a_copy
from ..base.progress import with_progress
from ..base.workers import for_each_file
from ..corpora.layouts.scenes import ABOUT, MANIFEST_FILE, PHRASES_FILE, TABLE_FILE
from .labelled_sounds import SPLITS
from .mixing import mix
from .scenes import Scene
from .strangers import RATE

_OWN_NAMES = (MANIFEST_FILE, TABLE_FILE, PHRASES_FILE, LOCK_NAME, *SPLITS)


@dataclass(frozen=True)
class _SceneFile:
    """A scene to mix, which `for_each_file` can take for a path."""

    path: Path
    scene: Scene = field(compare=False)

    def __fspath__(self) -> str:
        return os.fspath(self.path)


@dataclass(frozen=True)
class SceneFolder:
    path: Path
    listed: set[str]  # the scenes' files
    table_keys: list[str]  # of the contents that `compose` may have left in its table
    phrase_keys: list[str]  # and of those in its file of phrases that hold no edit by the user

    @classmethod
    def read(cls, path: Path) -> "SceneFolder":
        """Open a folder that is new, holds only phrases or was written by `compose`, and refuse any other."""
        for link in filter(Path.is_symlink, (path / name for name in _OWN_NAMES)):
            raise AacpipeError(f"{link} is a link, and `compose` writes nothing outside {path}. Name a new folder.")
        if (path / MANIFEST_FILE).exists():
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                stored = json.loads((path / MANIFEST_FILE).read_bytes())
                if stored["about"] == ABOUT:
                    listed = {scene["file_name"] for scene in stored["scenes"]}.union(stored.get("to_delete", ()))
                    keys = (list(map(str, stored.get(name) or ())) for name in ("table_keys", "phrase_keys"))
                    return cls(path, listed, *keys)
        elif all(file.is_dir() or file == path / PHRASES_FILE for file in path.rglob("[!.]*")):
            return cls(path, set(), [], [])
        raise AacpipeError(f"{path} holds something other than scenes of `aacpipe compose`. Name a new folder.")

    @property
    def phrases(self) -> Path:
        return self.path / PHRASES_FILE

    @property
    def has_edited_phrases(self) -> bool:
        return self.phrases.exists() and key_of_file(self.phrases) not in self.phrase_keys

    def require_apart_from(self, inputs: Iterable[Path]) -> None:
        """Refuse to write into any of these folders, or to replace or delete any of these files."""
        files = [self.path / MANIFEST_FILE, self.path / TABLE_FILE, *self._files_among(self.listed)]
        folders = [*(self.path / split for split in SPLITS), self.path, *self.path.resolve().parents]
        touched = set(filter(None, map(_identity, files + folders)))
        for path in (path for path in inputs if _identity(path) in touched):
            if path.is_dir():
                raise AacpipeError(
                    f"Scenes in {self.path} would lie within the dataset, in {path}. Name another folder."
                )
            raise AacpipeError(f"{path} is an input, and writing to {self.path} would lose it. Name a new folder.")

    def require_unedited(self) -> None:
        if self.table_keys and key_of_file(table := self.path / TABLE_FILE) not in (UNREADABLE, *self.table_keys):
            raise AacpipeError(f"{table} was changed after aacpipe wrote it. Pass --force to replace it.")

    def write_phrases(self, content: bytes) -> None:
        """Replace the file of phrases. An edited one is copied first, unless the content only adds rows to it."""
        if self.has_edited_phrases and not content.startswith(self.phrases.read_bytes()):
            keep_a_copy(self.phrases, unless=content)
        _write_if_changed(self.phrases, content)

    def update(
        self,
        scenes: Mapping[str, Scene],
        table: bytes,
        phrases: bytes | None,
        origin: Mapping[str, Any],
        *,
        force: bool,
        jobs: int | None,
    ) -> int:
        """Make the folder hold these scenes and this table, and return how many scenes had to be mixed.

        The `phrases` replace those in the folder. Without any, these are the user's, and stay.
        """
        for name in scenes:
            if name not in self.listed and os.path.lexists(path := self.path / name):
                raise AacpipeError(f"{path} was not written by `aacpipe compose`. Move it away, or name a new folder.")
        key, unwanted = key_of_bytes(table), self.listed - scenes.keys()
        # A file is listed from before it is written until after it is deleted, so a killed command loses track of none.
        keys = sorted({*self.table_keys, key})
        phrase_keys = [key_of_bytes(phrases)] if phrases else []
        pending = {"table_keys": keys, "phrase_keys": sorted({*self.phrase_keys, *phrase_keys})}
        self._write_manifest(scenes, {**origin, **pending, "to_delete": sorted(unwanted)})
        if phrases:
            self.write_phrases(phrases)
        mixed = self._mix_missing(scenes, jobs)
        if not force and key_of_file(self.path / TABLE_FILE) not in keys:
            keep_a_copy(self.path / TABLE_FILE, unless=table)
        _write_if_changed(self.path / TABLE_FILE, table)
        for path in self._files_among(unwanted):
            path.unlink()
        for split in SPLITS:
            remove_partial_files(self.path / split)
        self._write_manifest(scenes, {**origin, "table_keys": [key], "phrase_keys": phrase_keys, "to_delete": []})
        return mixed

    def _files_among(self, names: set[str]) -> list[Path]:
        """Return the files of the splits that have these names. Whatever a name says, it can't lead anywhere else."""
        return [path for split in SPLITS for path in (self.path / split).glob("*") if f"{split}/{path.name}" in names]

    def _mix_missing(self, scenes: Mapping[str, Scene], jobs: int | None) -> int:
        folder = self.path.absolute()  # workers outlive a change of the working directory
        missing = [_SceneFile(folder / name, scene) for name, scene in scenes.items() if not (folder / name).exists()]
        outcomes = for_each_file(_write_scene, missing, jobs)
        for file, _, cause, _ in with_progress(outcomes, "Mixing", len(missing), unit="scene"):
            if cause:
                raise AacpipeError(f"Cannot mix {file.path}: {cause}.")
        return len(missing)

    def _write_manifest(self, scenes: Mapping[str, Scene], heading: Mapping[str, Any]) -> None:
        start = json.dumps({"about": ABOUT, **heading})[:-1]
        lines = ",\n".join(json.dumps(_entry(name, scene)) for name, scene in scenes.items())  # a line for each scene
        _write_if_changed(self.path / MANIFEST_FILE, f'{start}, "scenes": [\n{lines}\n]}}\n'.encode())


def _identity(path: Path) -> tuple[int, int] | None:
    """Return what all names of one file or folder share, whatever their links and their case."""
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _write_if_changed(path: Path, content: bytes) -> None:
    if key_of_file(path) != key_of_bytes(content):
        publish(path, content)


def _write_scene(file: _SceneFile) -> None:
    """Mix and store a scene in its worker, so that finished scenes never queue in memory for a slow disk."""
    if file.path.is_symlink():  # a broken one, which `publish` would follow
        file.path.unlink()
    keep_small_blocks()
    flac = io.BytesIO()
    soundfile.write(flac, mix(file.scene), RATE, "PCM_16", format="FLAC", compression_level=0.2)
    publish(file.path, flac.getbuffer())


def _entry(name: str, scene: Scene) -> dict[str, Any]:
    """Describe a scene for the manifest."""
    roles = [("event" if len(group) == 1 else "simultaneous") for group in scene.groups for _ in group]
    sounds = [
        {
            "labels": event.sound.labels,
            "source": event.sound.name,
            "role": role,
            "start": event.start,
            "end": round(event.end, 3),
            "peak_db": event.peak_db,
            "speed": event.speed,
        }
        for event, role in zip(scene.events, [*roles, "background"], strict=False)
    ]
    heading = {"file_name": name, "split": name.partition("/")[0], "seconds": scene.seconds}
    noise_db, other = scene.noise and scene.noise.level_db, [event.sound.name for event in scene.unlabelled]
    return heading | {"sounds": sounds, "noise_db": noise_db, "other": other, "marks": scene.marks}
