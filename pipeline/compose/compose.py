"""The `compose` command: from labelled sounds to a dataset of scenes with captions."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..base.atomic import sole_writer
from ..base.wording import aligned, counted, duration, some_of
from ..corpora.folders import Folders
from ..corpora.labels import are_sentences, words_of
from ..corpora.times import file_of
from ..tables.formats import as_csv
from ..workspace.dataset import Dataset
from ..workspace.workspace import Workspace
from .labelled_sounds import SPLITS, labelled_items, read_sounds, sounds_by_split
from .other_sounds import other_files, other_sounds
from .phrases import Phrasebook, read_phrases
from .scene_folder import SceneFolder
from .scenes import Palette, Scene, roles_of
from .surroundings import plan_surrounded_scene

_CAPTIONS_A_SCENE = 5
_SCENES_A_SOUND, _FEWEST_SCENES, _MOST_SCENES = 3, 2000, 3000  # with fewer scenes, more false sounds are named


@dataclass(frozen=True)
class ComposeRequest:
    folder: Path
    phrases: Path | None = None
    scenes: int | None = None
    seed: int = 0
    force: bool = False
    jobs: int | None = None
    other: Sequence[Path] = ()  # folders or files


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
    grouped_by: str
    phrases: str  # the file
    other: dict[str, int]  # the excerpts without a label in each split
    other_seconds: float

    def describe(self) -> str:
        rows = [[split, f"{size['scenes']:,}", f"{size['sounds']:,}"] for split, size in self.splits.items()]
        other = "For fewer false sounds, add --other with recordings that hold no label, such as a site's own ambience."
        if excerpts := sum(self.other.values()):
            other = f"Other audio, without labels: {duration(self.other_seconds)}, in {counted(excerpts, 'excerpt')}."
        lines = [
            f"{counted(self.scenes, 'scene')} of {counted(len(self.labels), 'label')} in {self.folder}: "
            f"{self.mixed:,} mixed, {self.scenes - self.mixed:,} reused.",
            *aligned([["split", "scenes", "sounds"], *rows]),
            f"Sounds are grouped by {self.grouped_by}. Each group is in one split.",
            f"Backgrounds: {some_of(self.backgrounds) or 'only noise'}.",
            other,
            f"The captions come from templates, as in {self.example!r}",
            f"For other words or backgrounds, edit {self.phrases} and compose again without --phrases.",
            f"Train on them with {self.command}.",
        ]
        return "\n".join(lines)


def compose(workspace: Workspace, dataset: Dataset, request: ComposeRequest) -> Composed:
    """Write scenes and their captions. A scene's file is named after its plan, so only changed ones are mixed."""
    folder, items = request.folder, labelled_items(dataset)
    out = SceneFolder.read(folder)
    given = other_files(request.other, dataset.corpus)
    out.require_apart_from(_inputs(dataset, request))
    if not request.force:
        out.require_unedited()
    labels = sorted({label for item in items for label in item.labels})
    own_phrases = out.phrases if out.phrases.exists() else None
    source = request.phrases or own_phrases
    is_own = bool(source and own_phrases and source.samefile(own_phrases))
    is_edited = is_own and out.has_edited_phrases
    sentences = {item.texts[0] for item in dataset.corpus.items if item.texts and not (item.labels or item.holds_none)}
    phrasebook = Phrasebook(labels, read_phrases(source) if source else None, sentences)
    if source and (is_edited or not is_own):
        phrasebook.warn_of_mismatches()
    with sole_writer(folder, wait=False), sole_writer(workspace.sounds):
        sounds = read_sounds(dataset, items, request.jobs)
        by_split, grouped_by = sounds_by_split(sounds, dataset)
        others = other_sounds(dataset, given, sounds, by_split, request.jobs)
        roles = roles_of(by_split["train"], phrasebook.roles)
        counts = _scenes_by_split(request.scenes or usual_scenes(len(sounds)), by_split)
        palettes = {split: Palette([*pool, *others[split]], roles) for split, pool in by_split.items()}
        scenes, rows = _plan(palettes, counts, phrasebook, request.seed)
        header = ["file_name", "split", *(f"caption_{n + 1}" for n in range(_CAPTIONS_A_SCENE)), "keywords"]
        taught = (event.sound for name, scene in scenes.items() if name.startswith("train/") for event in scene.events)
        origin = {
            "dataset": dataset.name,
            "seed": request.seed,
            "phrases": phrasebook.phrases,
            "has_classes": not (sentences or are_sentences(items)),  # which a model can learn as labels
            "training_sounds": sorted({sound.key for sound in taught if sound.labels}),
        }
        if is_edited and phrasebook.bare:
            out.write_phrases(phrasebook.added_to(out.phrases, roles))
        phrases = None if is_edited else phrasebook.as_table(roles)
        mixed = out.update(scenes, as_csv(header, rows), phrases, origin, force=request.force, jobs=request.jobs)
    return Composed(
        folder=str(folder),
        scenes=len(scenes),
        mixed=mixed,
        splits={split: {"scenes": counts[split], "sounds": len(pool)} for split, pool in by_split.items()},
        labels=sorted({label for sound in sounds.values() for label in sound.labels}),
        backgrounds=sorted(roles.backgrounds),
        failed=len(items) - len(sounds),
        example=max((row[2] for row in rows[:5]), key=len),
        command=workspace.command("run", folder, "--preset", "compact"),
        grouped_by=grouped_by,
        phrases=str(out.phrases),
        other={split: len(pool) for split, pool in others.items()},
        other_seconds=round(sum(sound.seconds for pool in others.values() for sound in pool), 1),
    )


def usual_scenes(sounds: int) -> int:
    return min(max(_SCENES_A_SOUND * sounds, _FEWEST_SCENES), _MOST_SCENES)


def _scenes_by_split(scenes: int, splits: Collection[str]) -> dict[str, int]:
    held_out = max(scenes // 10, 1) if scenes >= len(splits) else 0
    return dict.fromkeys(splits, held_out) | {"train": scenes - held_out * (len(splits) - 1)}


def _inputs(dataset: Dataset, request: ComposeRequest) -> Iterator[Path]:
    """Yield the files and folders that `compose` reads, with those that links bring into the dataset."""
    corpus = dataset.corpus
    yield from filter(None, [corpus.path, request.phrases, *request.other, *map(file_of, dataset.files.values())])
    # A table names its files, so the scenes may lie in a new folder beside it.
    for root in filter(None, [*{corpus.path, corpus.audio_folder} - {corpus.path.parent}, *request.other]):
        for folder in Folders().walk(root):
            yield from (folder.path, *(folder.path / name for name in folder.files))


def _plan(
    palettes: Mapping[str, Palette], counts: Mapping[str, int], phrasebook: Phrasebook, seed: int
) -> tuple[dict[str, Scene], list[list[str]]]:
    """Return the scenes by name, and their table's rows. Each scene has its own generators for sound and words."""
    scenes, rows = {}, []
    for split, palette in palettes.items():
        for number in range(counts[split]):
            planning, wording = np.random.default_rng([seed, SPLITS.index(split), number]).spawn(2)
            scene = plan_surrounded_scene(palette, planning)
            name = f"{split}/{number:05}-{scene.digest:08}.flac"
            captions = [phrasebook.caption(scene, wording) for _ in range(_CAPTIONS_A_SCENE)]
            keywords = ";".join(words_of(label) for event in scene.events for label in event.sound.labels)
            scenes[name] = scene
            rows.append([name, split, *captions, keywords])
    return scenes, rows
