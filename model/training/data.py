"""Which clips a run trains and validates on, read from the artifacts alone."""

import logging
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ...pipeline.base.errors import AacpipeError, suggestion
from ...pipeline.base.settings import as_flags, fingerprint
from ...pipeline.base.tasks import SPEECH
from ...pipeline.base.wording import counted
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.corpora.splits import split_roles
from ...pipeline.dataset import Dataset
from ...pipeline.features.settings import FeatureSettings
from ...pipeline.staleness import require_fresh
from ...pipeline.store.features import StoredFeatures
from ...pipeline.text.tables import TextTables
from ...pipeline.text.vocabulary import SPECIAL_WORDS
from ..config.settings import Config

log = logging.getLogger(__name__)

# What never varies in training must not blow up later.
_SMALLEST_DEVIATION_DB = 1.0
_SMALLEST_SHARE_OF_USUAL_DEVIATION = 0.1  # embeddings have no unit


@dataclass(frozen=True)
class TrainingData:
    settings: FeatureSettings
    features: StoredFeatures
    text: TextTables
    training: list[ClipId]  # sorted, so that the order of a table's rows changes nothing
    validation: list[ClipId]
    training_splits: list[str]
    splits_read: set[str]  # all that the result depends on

    @classmethod
    def read(cls, dataset: Dataset, config: Config) -> "TrainingData":
        require_fresh(dataset, [config.features], config.text)
        features, text = dataset.features(config.features), dataset.tables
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
        training = [clip for clip in usable if clip[0] in splits]
        if not training:
            raise AacpipeError(
                f"No {task.item} of {' or '.join(splits)} has both a {task.label} and usable {task.inputs}."
            )
        # Splits that are named outright are pooled as in the paper, which holds its validation clips out of the pool.
        validation = [clip for clip in usable if clip[0] == roles.validation and not config.data.splits]
        if not validation:
            split_off = hold_out_speakers if task is SPEECH else hold_out
            training, validation = split_off(training, config.data.validation_clips)
        read = {roles.training, *splits, *(split for split, _ in validation)}
        return cls(config.features, features, text, training, validation, splits, read)

    @property
    def held_out(self) -> list[ClipId]:
        return [clip for clip in self.validation if clip[0] in self.training_splits]

    def describe(self) -> str:
        validation = f"{len(self.validation):,}{' held out' if self.held_out else ''}"
        return f"{counted(len(self.training), self.settings.task.item)} for training and {validation} for validation"

    def warn_of_pitfalls(self) -> None:
        task = self.settings.task
        listed = sum(split in self.training_splits for split in self.text.clip_split)
        if left_out := listed - len({*self.training, *self.held_out}):
            clips = counted(left_out, task.item)
            log.warning("Training leaves out %s without usable %s or %ss.", clips, task.inputs, task.label)
        if self.validation == self.training:
            log.warning("With only one clip, validation has to use the training clip.")
        if flags := as_flags(self.text.settings, base=task.text):
            log.info("The text tables were built with %s.", " ".join(flags))
        if self.text.settings.tokens == "words" and not self.text.keywords:
            log.warning("No keyword is frequent enough (text.min_keyword_count), so none is learned.")
        test_split = split_roles(set(self.text.clip_split)).test
        if test_split in self.training_splits:
            log.warning("Training on '%s': this run's scores on that split will mean nothing.", test_split)

    def feature_statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of each band."""
        if not self.settings.has_statistics:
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


def hold_out(clips: list[ClipId], wanted: int) -> tuple[list[ClipId], list[ClipId]]:
    """Split at random by name, not by seed, so that all members of an ensemble hold out the same clips."""
    count = max(min(wanted, len(clips) // 10), 1)
    shuffled = sorted(clips, key=fingerprint)
    return sorted(shuffled[count:]) or clips, sorted(shuffled[:count])


def hold_out_speakers(clips: list[ClipId], wanted: int) -> tuple[list[ClipId], list[ClipId]]:
    """Whole folders, which speech corpora keep a speaker's clips in, so that validation meets new voices."""
    sizes = Counter(_folder(clip) for clip in clips)
    room, held_out = min(wanted, len(clips) // 10), set()
    for folder in sorted(sizes, key=fingerprint):
        if sizes[folder] <= room:
            room -= sizes[folder]
            held_out.add(folder)
    if room > sum(sizes[folder] for folder in held_out) or not held_out:  # the folders are too few to be speakers
        return hold_out(clips, wanted)
    return [clip for clip in clips if _folder(clip) not in held_out], [c for c in clips if _folder(c) in held_out]


def _folder(clip: ClipId) -> str:
    return clip[1].rpartition("/")[0]
