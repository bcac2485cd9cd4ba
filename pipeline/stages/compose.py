"""The `compose` command: from labelled sounds to a dataset of scenes with captions."""

import io
import json
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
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
from ..base.tasks import CAPTIONING
from ..base.wording import SHOWN, aligned, counted, first_few
from ..base.workers import for_each_file
from ..corpora.corpus import ClipId, Item
from ..corpora.labels import words_of
from ..corpora.splits import split_roles
from ..corpora.times import file_of, without_span
from ..dataset import Dataset
from ..features.stretches import for_each_recording
from ..tables.formats import as_csv
from ..tables.problems import Problem, report_once
from ..workspace import Workspace
from .phrases import Phrasebook, read_phrases
from .scenes import (
    MIXER_VERSION,
    RATE,
    LabelledSound,
    Palette,
    Scene,
    excerpt,
    mix,
    plan_scene,
    roles_of,
)

log = logging.getLogger(__name__)

_SPLITS = ("train", "validation", "test")
_CAPTIONS_A_SCENE = 5
_FEWEST_RECORDINGS = {"validation": 3, "test": 5}  # that a label must have, to spare one for that split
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
    folder, items = request.folder, _labelled_items(dataset)
    _require_free(folder, dataset)
    table = Output(folder / _TABLE, "scenes", request.force).checked()
    labels = sorted({label for item in items for label in item.labels})
    phrasebook = Phrasebook(labels, read_phrases(request.phrases) if request.phrases else None)
    with sole_writer(folder, wait=False), sole_writer(workspace.sounds):
        sounds = _sounds(dataset, items, request.jobs)
        by_split = _by_split(sounds, dataset)
        roles = roles_of(by_split["train"], phrasebook.roles)
        held_out = max(request.scenes // 10, request.scenes >= len(by_split))
        counts = dict.fromkeys(by_split, held_out) | {"train": request.scenes - held_out * (len(by_split) - 1)}
        scenes, rows = {}, []
        for split, own in by_split.items():
            palette = Palette(own, roles)
            for number in range(counts[split]):
                planning, wording = np.random.default_rng([request.seed, _SPLITS.index(split), number]).spawn(2)
                scene = plan_scene(palette, planning)
                scenes[name := f"{split}/{number:05}-{scene.digest:08}.flac"] = scene
                captions = [phrasebook.caption(scene, wording) for _ in range(_CAPTIONS_A_SCENE)]
                rows.append([name, split, *captions, _keywords(scene)])
        mixed = _mix_missing(folder, scenes, request.jobs)
        header = ["file_name", "split", *(f"caption_{n + 1}" for n in range(_CAPTIONS_A_SCENE)), "keywords"]
        if key_of_file(table.path) != key_of_bytes(content := as_csv(header, rows, for_people=True)):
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


def _labelled_items(dataset: Dataset) -> list[Item]:
    """Without a label, a clip's first caption is its phrase."""
    corpus = dataset.corpus
    corpus.require_medium_of(CAPTIONING)
    corpus.warn_of_unused()
    items = [replace(item, labels=item.labels or item.texts[:1]) for item in corpus.items if item.texts or item.labels]
    if not items:
        raise AacpipeError(
            f"{corpus.path} has no labels. Sort the audio into a folder for each kind of sound, "
            "or add a table with the columns file_name and label, or label tracks."
        )
    if bare := [Problem(item.split, item.name) for item in corpus.items if not (item.texts or item.labels)]:
        report_once(f"Leaving out {counted(len(bare), 'clip')} without a label", bare)
    return items


def _require_free(folder: Path, dataset: Dataset) -> None:
    if dataset.corpus.path.is_dir() and folder.resolve().is_relative_to(dataset.corpus.path.resolve()):
        raise AacpipeError(f"{folder} is within the dataset, and would become part of it. Name a folder beside it.")
    is_ours = (folder / _MANIFEST).is_file() and _ABOUT.encode() in (folder / _MANIFEST).read_bytes()[:1000]
    others = (path for path in folder.rglob("[!.]*") if path.is_file() and not _SCENE_FILE.fullmatch(path.name))
    is_begun = (folder / LOCK_NAME).exists() and not (folder / _MANIFEST).exists()
    if not is_ours and any(not (is_begun and path == folder / _TABLE) for path in others):
        raise AacpipeError(f"{folder} holds something other than scenes of `aacpipe compose`. Name a new folder.")


def _sounds(dataset: Dataset, items: list[Item], jobs: int | None) -> dict[ClipId, LabelledSound]:
    """Each recording is decoded once, into the cache."""
    sounds, problems = {}, {}
    for item in items:
        if key := dataset.source_keys.get(clip := (item.split, item.name)):
            sounds[clip] = LabelledSound(
                item.name, key, item.labels, dataset.artifacts.sounds / f"{key}-{MIXER_VERSION}.npy"
            )
        else:
            problems[clip] = "no such file, or it cannot be opened"
    pending = {dataset.files[clip]: sound.file for clip, sound in sounds.items() if not sound.file.exists()}
    causes = {}
    for source, samples, cause, _ in with_progress(for_each_recording(excerpt, pending, jobs), "Reading", len(pending)):
        if samples is None:
            causes[source] = cause
        else:
            np.save(buffer := io.BytesIO(), samples)
            publish(pending[source], buffer.getbuffer())
    problems |= {clip: causes[dataset.files[clip]] for clip in sounds if dataset.files[clip] in causes}
    if problems:
        report_once(
            f"Leaving out {counted(len(problems), 'sound')}", [Problem(*clip, why) for clip, why in problems.items()]
        )
    return {clip: sound for clip, sound in sorted(sounds.items()) if clip not in problems}


def _by_split(sounds: Mapping[ClipId, LabelledSound], dataset: Dataset) -> dict[str, list[LabelledSound]]:
    """The dataset's own splits, and for any that it lacks a tenth of each label's recordings, whatever the seed."""
    own = dict(zip(split_roles({split for split, _ in sounds}), _SPLITS, strict=True))
    if others := sorted({split for split, _ in sounds} - own.keys()):
        log.warning("Leaving out %s: only splits for training, validation and testing are used.", ", ".join(others))
    recordings: dict[str, list[ClipId]] = defaultdict(list)  # by content, so that copies stay together too
    for clip in (clip for clip in sounds if clip[0] in own):
        recordings[dataset.file_keys[file_of(dataset.files[clip])]].append(clip)
    votes = {key: Counter(own[split] for split, _ in clips) for key, clips in sorted(recordings.items())}
    if torn := [without_span(recordings[key][0][1]) for key in votes if len(votes[key]) > 1]:
        log.warning(
            "%s in several splits, and kept in the one with most of its sounds:\n%s",
            counted(len(torn), "recording"),
            first_few(torn),
        )
    splits = {key: max(reversed(_SPLITS), key=each.__getitem__) for key, each in votes.items()}
    labels = {
        key: {label for clip in recordings[key] for label in sounds[clip].labels}
        for key in splits
        if splits[key] == "train"
    }
    if not labels:
        raise AacpipeError(f"{dataset.path} has no usable labelled sound to train on. `aacpipe check` tells why.")
    totals = Counter(chain(*labels.values()))
    for split in (split for split in _FEWEST_RECORDINGS if split not in splits.values()):
        room = {label: max(total // 10, total >= _FEWEST_RECORDINGS[split]) for label, total in totals.items()}
        for key in labels:
            if splits[key] == "train" and all(room[label] for label in labels[key]):
                splits[key] = split
                room |= {label: room[label] - 1 for label in labels[key]}
    if set(splits.values()) == {"train"}:
        log.warning(
            "The recordings are too few to keep any out of training, so scores on these scenes will be too high."
        )
    by_split = {
        split: [sounds[clip] for key in splits if splits[key] == split for clip in recordings[key]] for split in _SPLITS
    }
    return {split: each for split, each in by_split.items() if each}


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
    for split in _SPLITS:
        remove_partial_files(folder / split)
        for path in (folder / split).glob("*.flac"):
            if _SCENE_FILE.fullmatch(path.name) and f"{split}/{path.name}" not in scenes:
                path.unlink()
