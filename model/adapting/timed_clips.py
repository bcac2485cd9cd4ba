"""The audio in which the times of all sounds are known: composed scenes, and passages of labelled tapes."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...pipeline.corpora.corpus import Mark, Passage
from ...pipeline.workspace.dataset import Dataset
from ..training.data import TrainingData

log = logging.getLogger(__name__)


class TimedClip(NamedTuple):
    frames: Callable[[], np.ndarray]  # reads its stored features, (frames, channels, width)
    marks: Sequence[Mark]  # which may run past the frames, where a passage runs past the end of its tape


def timed_clips(dataset: Dataset, data: TrainingData) -> tuple[list[TimedClip], list[TimedClip]]:
    """Return the scenes and passages for training, and those for validation, from the artifacts alone."""
    feature_set, scenes = dataset.feature_set(data.settings.name), dataset.listing.marks
    training, validation = (
        [TimedClip(partial(data.features.frames, clip), scenes[clip]) for clip in side if clip in scenes]
        for side in (data.training, data.validation)
    )
    locations, by_key = feature_set.index.passages, defaultdict[str, list[Passage]](list)
    for passage in dataset.passages(data.settings):
        by_key[passage.key].append(passage)  # two datasets of a combination may label the same tape
    if by_key and locations is None:
        command = dataset.artifacts.command("extract", dataset.argument, *data.settings.flags)
        log.warning(
            "No times are learned from %s, whose passages have no features. Run %s first.", dataset.name, command
        )
    trained, validated = set(data.training), set(data.validation)
    validation_splits = {split for split, _ in validated}.difference(data.training_splits)
    for key, passages in by_key.items():
        if not (location := (locations or {}).get(key)):
            continue
        marks = sorted({mark for passage in passages for mark in passage.marks})
        timed = TimedClip(partial(feature_set.read, key, location), marks)
        clips = {clip for passage in passages for clip in passage.clips}
        clips = set(filter(data.features.__contains__, clips)) or clips  # one that failed is on neither side
        splits = {passage.split for passage in passages}
        if clips <= trained and splits.issubset(data.training_splits):
            training.append(timed)
        if clips <= validated if clips else splits <= validation_splits:
            validation.append(timed)
    return training, validation
