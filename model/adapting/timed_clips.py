"""The audio that a detector learns from: composed scenes, passages of labelled tapes, and a fine-tuning's clips."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...pipeline.corpora.corpus import ClipId, Mark, Passage
from ...pipeline.features.kinds import Features, detector_features
from ...pipeline.store.features import FeatureSet, StoredFeatures
from ...pipeline.workspace.dataset import Dataset
from ..training.data import TrainingData

log = logging.getLogger(__name__)


class TimedClip(NamedTuple):
    read: Callable[[], dict[Features, np.ndarray]]  # its stored frames, of each kind that a detector hears
    marks: Sequence[Mark] | None  # which may run past the end of its tape. None where the times are not known
    labels: Sequence[str] | None = None  # of such a clip, unless it has only captions


class TimedData(NamedTuple):
    training: list[TimedClip]
    validation: list[TimedClip]


def timed_data(dataset: Dataset, data: TrainingData) -> TimedData:
    """Return a dataset's clips and passages, from the artifacts alone. A tape's clips are left to its passages."""
    sets = {kind: dataset.feature_set(kind.name) for kind in detector_features(data.settings)}
    if not all(feature_set.intact_index for feature_set in sets.values()):
        return TimedData([], [])
    stores, listing = {kind: StoredFeatures(feature_set) for kind, feature_set in sets.items()}, dataset.listing
    passages = dataset.passages(data.settings)
    covered = {clip for passage in passages for clip in passage.clips}

    def timed(clips: list[ClipId]) -> list[TimedClip]:
        usable = (clip for clip in clips if clip not in covered and all(clip in store for store in stores.values()))
        return [TimedClip(partial(read, clip), listing.marks.get(clip), data.labels.get(clip)) for clip in usable]

    def read(clip: ClipId) -> dict[Features, np.ndarray]:
        return {kind: store.frames(clip) for kind, store in stores.items()}

    if passages and any(feature_set.index.passages is None for feature_set in sets.values()):
        command = dataset.artifacts.command("extract", dataset.argument, *data.settings.flags)
        log.warning("No times are learned from %s, whose passages have no features. Run %s.", dataset.name, command)
    training, validation = _of_passages(passages, sets, data)
    return TimedData(timed(data.training) + training, timed(data.validation) + validation)


def _of_passages(passages: Sequence[Passage], sets: dict[Features, FeatureSet], data: TrainingData) -> TimedData:
    """Put each passage on the side of its clips. One that has clips of both sides is on neither."""
    locations = {kind: feature_set.index.passages or {} for kind, feature_set in sets.items()}

    def read(key: str) -> dict[Features, np.ndarray]:
        return {kind: sets[kind].read(key, place) for kind in sets if (place := locations[kind][key])}

    by_key, sides = defaultdict[str, list[Passage]](list), TimedData([], [])
    for passage in passages:
        if all(stored.get(passage.key) for stored in locations.values()):
            by_key[passage.key].append(passage)  # two datasets of a combination may label the same tape
    trained, validated = set(data.training), set(data.validation)
    validation_splits = {split for split, _ in validated}.difference(data.training_splits)
    for key, alike in by_key.items():
        timed = TimedClip(partial(read, key), sorted({mark for passage in alike for mark in passage.marks}))
        clips, splits = {clip for passage in alike for clip in passage.clips}, {passage.split for passage in alike}
        clips = set(filter(data.features.__contains__, clips)) or clips  # one that failed is on neither side
        if clips <= trained and splits.issubset(data.training_splits):
            sides.training.append(timed)
        if clips <= validated if clips else splits <= validation_splits:
            sides.validation.append(timed)
    return sides
