"""What `compose` mixes: a dataset's labelled sounds, decoded once, with each recording in one split."""

import io
import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..audio.decoding import Audio
from ..audio.stretches import Source, for_each_recording
from ..base.atomic import partial_file, publish
from ..base.errors import AacpipeError
from ..base.progress import with_progress
from ..base.tasks import CAPTIONING
from ..base.wording import counted, first_few
from ..corpora.corpus import ClipId, Item
from ..corpora.groups import FEWEST_GROUPS
from ..corpora.holding_out import HINT, describe_groups, group_items, hold_out
from ..corpora.neighbours import Group
from ..corpora.splits import split_roles
from ..corpora.times import file_of, without_span
from ..tables.problems import Problem, report_once
from ..workspace.dataset import Dataset
from ..workspace.scanning import key_cache, keys_of_sources
from .scenes import MIXER_VERSION, LabelledSound, excerpt

log = logging.getLogger(__name__)

SPLITS = ("train", "validation", "test")
FEWEST_RECORDINGS = {"validation": FEWEST_GROUPS, "test": 5}  # that a label must have, to spare one for that split


def labelled_items(dataset: Dataset) -> list[Item]:
    """Return the clips that have a label. A clip's first caption stands in for a missing one."""
    corpus = dataset.corpus
    corpus.require_medium_of(CAPTIONING)
    corpus.warn_of_unused()
    sounds = [item for item in corpus.items if not item.holds_none]
    items = [replace(item, labels=item.labels or item.texts[:1]) for item in sounds if item.texts or item.labels]
    if not items:
        raise AacpipeError(
            f"{corpus.path} has no labels. Sort the audio into a folder for each kind of sound, "
            "or add a table with the columns file_name and label, or label tracks. "
            "For a single sound, give the folder above its own."
        )
    if bare := [Problem(item.split, item.name) for item in sounds if not (item.texts or item.labels)]:
        report_once(f"Leaving out {counted(len(bare), 'clip')} without a label", bare)
    return items


def read_sounds(dataset: Dataset, items: list[Item], jobs: int | None) -> dict[ClipId, LabelledSound]:
    """Return the usable sounds, and report the others. Each is decoded once, into the cache."""
    sounds, problems = {}, {}
    for item in items:
        clip = item.split, item.name
        if key := dataset.scanned().listing.keys.get(clip):
            sounds[clip] = cached_sound(dataset, item.name, key, item.labels)
        else:
            problems[clip] = "no such file, or it cannot be opened"
    causes = store_excerpts(dataset, {dataset.files[clip]: sound for clip, sound in sounds.items()}, jobs)
    problems |= {clip: causes[dataset.files[clip]] for clip in sounds if dataset.files[clip] in causes}
    if problems:
        unusable = [Problem(*clip, cause) for clip, cause in problems.items()]
        report_once(f"Leaving out {counted(len(unusable), 'sound')}", unusable)
    return {clip: sound for clip, sound in sorted(sounds.items()) if clip not in problems}


def cached_sound(dataset: Dataset, name: str, key: str, labels: tuple[str, ...] = ()) -> LabelledSound:
    cache = dataset.artifacts.sounds.absolute()  # workers outlive a change of the working directory
    return LabelledSound(name, key, labels, cache / f"{key}.{MIXER_VERSION}.npy")


def store_excerpts(dataset: Dataset, sounds: Mapping[Source, LabelledSound], jobs: int | None) -> dict[Source, str]:
    """Decode the sources whose sounds are not in the cache yet, and return the causes of those that failed."""
    pending, causes = {source: sound.file for source, sound in sounds.items() if not sound.file.exists()}, {}
    outcomes = for_each_recording(partial(_stored_excerpt, dataset.artifacts.sounds.absolute()), pending, jobs)
    for source, file, cause, _ in with_progress(outcomes, "Reading", len(pending)):
        if file is None:
            causes[source] = cause
        else:
            file.replace(pending[source])
    return causes


def _stored_excerpt(cache: Path, audio: Audio) -> Path:
    """Store an excerpt under a temporary name. Samples that went back from the workers would queue in memory."""
    buffer, file = io.BytesIO(), partial_file(cache)
    np.save(buffer, excerpt(audio))
    publish(file, buffer.getbuffer())
    return file


def sounds_by_split(
    sounds: Mapping[ClipId, LabelledSound], dataset: Dataset
) -> tuple[dict[str, list[LabelledSound]], str]:
    """Sort the sounds into the dataset's own splits, and give one that it lacks a tenth of each label's recordings.

    Also return what the sounds were grouped by.
    """
    roles = dict(zip(split_roles({split for split, _ in sounds}), SPLITS, strict=True))
    if others := sorted({split for split, _ in sounds} - roles.keys()):
        log.warning("Leaving out %s: only splits for training, validation and testing are used.", ", ".join(others))
    items = {(item.split, item.name): item for item in dataset.corpus.items}
    files = {clip: file_of(dataset.files[clip]) for clip in sounds if clip[0] in roles}
    keys = keys_of_sources(files, key_cache(dataset.artifacts, dataset.path))
    splits = _one_split_each({clip: items[clip] for clip in keys}, list(keys.values()), roles)
    if not (taught := [clip for clip in keys if splits[clip] == "train"]):
        raise AacpipeError(f"{dataset.path} has no usable labelled sound to train on. `aacpipe check` tells why.")

    labels, its_items = [sounds[clip].labels for clip in taught], [items[clip] for clip in taught]
    groups = group_items(its_items, [keys[clip] for clip in taught], labels)
    lacking = {split: fewest for split, fewest in FEWEST_RECORDINGS.items() if split not in splits.values()}
    spared = hold_out(groups, labels, 0.1, lacking)
    splits |= {clip: spared[group] for clip, group in zip(taught, groups, strict=True) if group in spared}
    if set(splits.values()) == {"train"}:
        message = "The recordings are too few to keep any out of training, so scores on the scenes will be too high. %s"
        log.warning(message, HINT)
    by_split = {split: [sounds[clip] for clip in keys if splits[clip] == split] for split in SPLITS}
    grouped_by = describe_groups(its_items, groups, dataset.corpus.grouped_by)
    return {split: pool for split, pool in by_split.items() if pool}, grouped_by


def _one_split_each(
    items: Mapping[ClipId, Item], keys: list[str], roles: Mapping[str | None, str]
) -> dict[ClipId, str]:
    """Return each clip's split. A recording that is known to lie in several goes to the one with most of it."""
    recordings: dict[Group, list[ClipId]] = defaultdict(list)
    for clip, group in zip(items, group_items(list(items.values()), keys), strict=True):
        recordings[group].append(clip)
    splits, torn = dict[ClipId, str](), []
    for clips in recordings.values():
        votes = Counter(roles[split] for split, _ in clips)
        splits |= dict.fromkeys(clips, max(reversed(SPLITS), key=votes.__getitem__))
        if len(votes) > 1:
            torn.append(without_span(clips[0][1]))
    if torn:
        message = "Keeping %s of several splits in the one with most of its sounds:\n%s"
        log.warning(message, counted(len(torn), "recording"), first_few(torn))
    return splits
