"""Which clips a run trains and validates on, read from the artifacts alone."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ...pipeline.base.errors import AacpipeError, suggestion
from ...pipeline.base.settings import as_flags
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.base.wording import counted
from ...pipeline.corpora.corpus import ClipId, part_of
from ...pipeline.corpora.splits import split_roles
from ...pipeline.features.kinds import Features
from ...pipeline.store.features import StoredFeatures
from ...pipeline.store.text import read_tables
from ...pipeline.tables.problems import Problem, report_once
from ...pipeline.text.tables import TextTables
from ...pipeline.text.vocabulary import SPECIAL_WORDS
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.staleness import require_fresh
from ..config.settings import Config, DataSettings
from .hold_out import divide

log = logging.getLogger(__name__)

# What never varies in training must not blow up later.
_SMALLEST_DEVIATION_DB = 1.0
_SMALLEST_SHARE_OF_USUAL_DEVIATION = 0.1  # embeddings have no unit


@dataclass(frozen=True)
class TrainingData:
    settings: Features
    features: StoredFeatures
    text: TextTables
    training: list[ClipId]  # sorted, so that the order of a table's rows changes nothing
    validation: list[ClipId]
    training_splits: list[str]
    splits_read: set[str]  # all that the result depends on
    weights: np.ndarray | None = None  # how often each training clip is drawn, if not evenly
    epoch_clips: int = 0  # how many draws make an epoch, if not one for each clip
    labels: Mapping[ClipId, Sequence[str]] = field(default_factory=dict)  # of the clips whose labels are known
    phrases: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by label; in a fit, of those to be learned

    @classmethod
    def read(cls, dataset: Dataset, config: Config) -> "TrainingData":
        require_fresh(dataset, [config.features], config.text)
        return cls.as_stored(dataset, config)

    @classmethod
    def as_stored(cls, dataset: Dataset, config: Config) -> "TrainingData":
        features = StoredFeatures(dataset.feature_set(config.features.name))
        text = (
            read_tables(dataset.text.path, with_cooccurrence=True)
            if config.network.architecture == "ntt"
            else dataset.text.tables
        )
        if len(text.words) == len(SPECIAL_WORDS) and not config.training.init:
            raise AacpipeError(
                f"No word occurs {text.settings.min_word_count} times in the training captions. "
                "Add captions, or pass --set text.min_word_count=1 to `aacpipe run`."
            )
        captioned = sorted(clip for clip, row in text.rows.items() if len(text.clip_captions[row]))
        known_splits = {split for split, _ in captioned}
        roles = split_roles(known_splits)
        assert roles.training, "build-vocab refuses a dataset without one"
        splits = list(config.data.splits or [roles.training])
        if split := next((split for split in splits if split not in known_splits), None):
            raise AacpipeError(f"data.splits: there is no captioned split '{split}'. {suggestion(split, known_splits)}")

        task = config.task
        usable = [clip for clip in captioned if clip in features]
        if not any(clip[0] in splits for clip in usable):
            raise AacpipeError(
                f"No {task.item} of {' or '.join(splits)} has both a {task.label} and usable {task.inputs}."
            )
        training, validation = divide(usable, splits, roles.validation, dataset, config)
        read = {roles.training, *splits, *(split for split, _ in validation)}
        data = cls(
            config.features, features, text, training, validation, splits, read, _weights(training, config, dataset)
        )
        return (
            replace(data, labels=dataset.listing.labels, phrases=dataset.listing.phrases)
            if task is CAPTIONING
            else data
        )

    def holding_out(self, clips: Collection[ClipId], dataset: Dataset, config: Config) -> "TrainingData":
        """Return the data with an existing run's hold-out, which today's rules might choose differently."""
        pool, held_out = sorted([*self.training, *self.held_out]), set(clips)
        training = [clip for clip in pool if clip not in held_out]
        if training == self.training or not training:
            return self
        unseen = [clip for clip in self.validation if clip[0] not in self.training_splits]
        validation = sorted([*unseen, *held_out.intersection(pool)]) or training[: config.data.validation_clips]
        return replace(self, training=training, validation=validation, weights=_weights(training, config, dataset))

    @property
    def epoch(self) -> int:
        return self.epoch_clips or len(self.training)

    @cached_property
    def validates_on_training(self) -> bool:
        return any(clip in self.training for clip in self.validation[:1])

    @property
    def held_out(self) -> list[ClipId]:
        return [clip for clip in self.validation if clip[0] in self.training_splits and not self.validates_on_training]

    @property
    def draw_weights(self) -> np.ndarray:
        return np.ones(len(self.training)) if self.weights is None else self.weights

    def describe(self) -> str:
        validation = f"{len(self.validation):,}{' held out' if self.held_out else ''}"
        return f"{counted(len(self.training), self.settings.task.item)} for training and {validation} for validation"

    def warn_of_pitfalls(self) -> None:
        task = self.settings.task
        listed = sum(split in self.training_splits for split in self.text.clip_split)
        if left_out := listed - len({*self.training, *self.held_out}):
            clips = counted(left_out, task.item)
            log.warning("Training leaves out %s without usable %s or %ss.", clips, task.inputs, task.label)
        if self.validates_on_training:
            what = "clip" if len(self.training) == 1 else "recording"
            log.warning(
                "With only one %s, validation has to use the training clips, and its scores are too high.", what
            )
        tested = [clip for clip in self.features if clip[0] not in self.splits_read]
        if copies := self.features.copies(self.training, tested) if task.medium != "text" else {}:
            problems = [Problem(*clip, f"the same {task.medium} as {'/'.join(copy)}") for clip, copy in copies.items()]
            report_once(f"Scores will be too high, as test clips have copies in training ({len(copies):,})", problems)
        if flags := as_flags(self.text.settings, base=task.text):
            log.info("The text tables were built with %s.", " ".join(flags))
        test_split = split_roles(set(self.text.clip_split)).test
        if test_split in self.training_splits:
            log.warning("Training on '%s': this run's scores on that split will mean nothing.", test_split)

    def feature_statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the standard deviation of each band."""
        if not self.settings.seconds_a_frame:
            return np.zeros((1, 1)), np.ones((1, 1))
        mean, deviation = self.features.statistics(self.training)
        if self.settings.in_decibels:
            return mean, np.maximum(deviation, _SMALLEST_DEVIATION_DB)
        usual = np.median(deviation, axis=-1, keepdims=True)
        return mean, np.maximum(deviation, _SMALLEST_SHARE_OF_USUAL_DEVIATION * usual + 1e-6)

    @property
    def median_seconds(self) -> float | None:
        frames = np.median([self.features.frame_count(clip) for clip in self.training])
        return float(frames * self.settings.seconds_a_frame) or None


def _weights(clips: list[ClipId], config: Config, dataset: Dataset) -> np.ndarray | None:
    by_part = weights_by_part(config.data, dataset)
    return np.array([by_part.get(part_of(clip), 1) for clip in clips], float) if by_part else None


def weights_by_part(settings: DataSettings, dataset: Dataset) -> dict[str, float]:
    """Return the weight of each dataset that has one. An entry gives its name among the others, or its path."""
    weights = {}
    for entry in settings.weights:
        name, _, number = entry.rpartition("=")
        if not (name and re.fullmatch(r"\d*\.?\d+(e[+-]?\d\d?)?", number) and float(number)):
            raise AacpipeError(f"--weight {entry}: write it as DATASET=N, with a number above 0.")
        if not dataset.parts:
            raise AacpipeError(f"--weight is for one of several datasets, but {dataset.name} is the only one.")
        by_path = (part for part in dataset.parts if dataset.parts[part].path == Path(name).resolve())
        if not (part := name if name in dataset.parts else next(by_path, None)):
            raise AacpipeError(f"--weight {entry}: there is no such dataset. {suggestion(name, dataset.parts)}")
        weights[part] = float(number)
    return weights
