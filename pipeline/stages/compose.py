"""The `compose` command: from labelled sounds to a dataset of scenes with captions."""

import io
import json
import os
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from ..base.atomic import publish, remove_partial_files
from ..base.content_keys import key_of_bytes, key_of_file
from ..base.errors import AacpipeError
from ..base.locks import LOCK_NAME, sole_writer
from ..base.outputs import Output
from ..base.progress import with_progress
from ..base.wording import SHOWN, aligned, counted
from ..base.workers import for_each_file
from ..corpora.labels import words_of
from ..dataset import Dataset
from ..tables.formats import as_csv
from ..workspace import Workspace
from .labelled_sounds import SPLITS, labelled_items, read_sounds, sounds_by_split
from .phrases import Phrasebook, read_phrases
from .scenes import (
    RATE,
    Palette,
    Scene,
    mix,
    plan_scene,
    roles_of,
)

_CAPTIONS_A_SCENE = 5
_MANIFEST, _TABLE = "manifest.json", "captions.csv"
_SCENE_FILE = re.compile(r"\d{5,}-\d{8}\.flac")
_ABOUT = "Scenes mixed by `aacpipe compose`. Their captions come from templates, and were not written by people."


@dataclass(frozen=True)
class ComposeRequest:
    folder: Path
    phrases: Path | None = None
    scenes: int = 2000
    seed: int = 0
    force: bool = False
    jobs: int | None = None


@dataclass(frozen=True)
class Composed:
    folder: str
    scenes: int
    mixed: int  # the others were there already
    splits: dict[str, dict[str, int]]  # the scenes and the sounds of each
    labels: list[str]
    backgrounds: list[str]
    failed: int
    example: str
    command: str

    def describe(self) -> str:
        rows = [[split, f"{own['scenes']:,}", f"{own['sounds']:,}"] for split, own in self.splits.items()]
        backgrounds = ", ".join(self.backgrounds[:SHOWN]) + (", ..." if self.backgrounds[SHOWN:] else "")
        lines = [
            f"{counted(self.scenes, 'scene')} of {counted(len(self.labels), 'label')} in {self.folder}: "
            f"{self.mixed:,} mixed, {self.scenes - self.mixed:,} reused.",
            *aligned([["split", "scenes", "sounds"], *rows]),
            f"Backgrounds: {backgrounds or 'only noise'}. A column `role` in --phrases chooses others.",
            f"The captions come from templates, as in {self.example!r}",
            f"Train on them with {self.command}.",
        ]
        return "\n".join(lines)


@dataclass(frozen=True)
class _SceneFile:
    path: Path
    scene: Scene = field(compare=False)

    def __fspath__(self) -> str:
        return os.fspath(self.path)


def compose(workspace: Workspace, dataset: Dataset, request: ComposeRequest) -> Composed:
    """A scene's file is named after its plan, so only scenes that are new or changed are mixed."""
    folder, items = request.folder, labelled_items(dataset)
    _require_free(folder, dataset)
    table = Output(folder / _TABLE, "scenes", request.force).checked()
    labels = sorted({label for item in items for label in item.labels})
    phrasebook = Phrasebook(labels, read_phrases(request.phrases) if request.phrases else None)
    with sole_writer(folder, wait=False), sole_writer(workspace.sounds):
        sounds = read_sounds(dataset, items, request.jobs)
        by_split = sounds_by_split(sounds, dataset)
        roles = roles_of(by_split["train"], phrasebook.roles)
        held_out = max(request.scenes // 10, request.scenes >= len(by_split))
        counts = dict.fromkeys(by_split, held_out) | {"train": request.scenes - held_out * (len(by_split) - 1)}
        palettes = {split: Palette(own, roles) for split, own in by_split.items()}
        scenes, rows = _plan(palettes, counts, phrasebook, request.seed)
        mixed = _mix_missing(folder, scenes, request.jobs)
        header = ["file_name", "split", *(f"caption_{n + 1}" for n in range(_CAPTIONS_A_SCENE)), "keywords"]
        if key_of_file(table.path) != key_of_bytes(content := as_csv(header, rows)):
            table.write(content)
        if key_of_file(folder / _MANIFEST) != key_of_bytes(content := _manifest(dataset, request.seed, scenes)):
            publish(folder / _MANIFEST, content)
        _remove_earlier_scenes(folder, scenes)
    return Composed(
        folder=str(folder),
        scenes=len(scenes),
        mixed=mixed,
        splits={split: {"scenes": counts[split], "sounds": len(own)} for split, own in by_split.items()},
        labels=sorted({label for sound in sounds.values() for label in sound.labels}),
        backgrounds=sorted(roles.backgrounds),
        failed=len(items) - len(sounds),
        example=max((row[2] for row in rows[:5]), key=len),
        command=workspace.command("run", folder, "--preset", "compact"),
    )


def _require_free(folder: Path, dataset: Dataset) -> None:
    if dataset.corpus.path.is_dir() and folder.resolve().is_relative_to(dataset.corpus.path.resolve()):
        raise AacpipeError(f"{folder} is within the dataset, and would become part of it. Name a folder beside it.")
    is_ours = (folder / _MANIFEST).is_file() and _ABOUT.encode() in (folder / _MANIFEST).read_bytes()[:1000]
    others = (path for path in folder.rglob("[!.]*") if path.is_file() and not _SCENE_FILE.fullmatch(path.name))
    is_begun = (folder / LOCK_NAME).exists() and not (folder / _MANIFEST).exists()
    if not is_ours and any(not (is_begun and path == folder / _TABLE) for path in others):
        raise AacpipeError(f"{folder} holds something other than scenes of `aacpipe compose`. Name a new folder.")


def _plan(
    palettes: Mapping[str, Palette], counts: Mapping[str, int], phrasebook: Phrasebook, seed: int
) -> tuple[dict[str, Scene], list[list[str]]]:
    """The scenes by name, and the rows of their table. Each scene has its own generators, for sound and for words."""
    scenes, rows = {}, []
    for split, palette in palettes.items():
        for number in range(counts[split]):
            planning, wording = np.random.default_rng([seed, SPLITS.index(split), number]).spawn(2)
            scene = plan_scene(palette, planning)
            scenes[name := f"{split}/{number:05}-{scene.digest:08}.flac"] = scene
            captions = [phrasebook.caption(scene, wording) for _ in range(_CAPTIONS_A_SCENE)]
            rows.append([name, split, *captions, _keywords(scene)])
    return scenes, rows


def _keywords(scene: Scene) -> str:
    return ";".join(words_of(label) for event in scene.events for label in event.sound.labels)


def _mix_missing(folder: Path, scenes: Mapping[str, Scene], jobs: int | None) -> int:
    missing = [_SceneFile(folder / name, scene) for name, scene in scenes.items() if not (folder / name).exists()]
    for file, flac, cause, _ in with_progress(
        for_each_file(_as_flac, missing, jobs), "Mixing", len(missing), unit="scene"
    ):
        if flac is None:
            raise AacpipeError(f"Cannot mix {file.path}: {cause}.")
        publish(file.path, flac)
    return len(missing)


def _as_flac(file: _SceneFile) -> bytes:
    soundfile.write(buffer := io.BytesIO(), mix(file.scene), RATE, "PCM_16", format="FLAC", compression_level=0.2)
    return buffer.getvalue()


def _manifest(dataset: Dataset, seed: int, scenes: Mapping[str, Scene]) -> bytes:
    def entry(name: str, scene: Scene) -> dict[str, Any]:
        roles = [("event" if len(group) == 1 else "simultaneous") for group in scene.groups for _ in group]
        sounds = [
            {
                "labels": each.sound.labels,
                "source": each.sound.name,
                "role": role,
                "start": each.start,
                "end": round(each.end, 3),
                "peak_db": each.peak_db,
                "speed": each.speed,
            }
            for each, role in zip(scene.events, [*roles, "background"], strict=False)
        ]
        told = {"file_name": name, "split": name.partition("/")[0], "seconds": scene.seconds}
        return told | {"sounds": sounds, "noise_db": scene.noise and scene.noise.level_db}

    heading = json.dumps({"about": _ABOUT, "dataset": dataset.name, "seed": seed})[:-1]
    lines = ",\n".join(json.dumps(entry(*each)) for each in scenes.items())  # a line for each scene
    return f'{heading}, "scenes": [\n{lines}\n]}}\n'.encode()


def _remove_earlier_scenes(folder: Path, scenes: Container[str]) -> None:
    for split in SPLITS:
        remove_partial_files(folder / split)
        for path in (folder / split).glob("*.flac"):
            if _SCENE_FILE.fullmatch(path.name) and f"{split}/{path.name}" not in scenes:
                path.unlink()
