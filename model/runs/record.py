"""What is known of a run: its settings, its data and its progress."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from ...pipeline.base.settings import build, fingerprint
from ...pipeline.base.tasks import TEXT_VERSION, Task
from ...pipeline.features.kind import EXTRACTOR_VERSION
from ...pipeline.features.kinds import Features
from ...pipeline.store import upgrade
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.workspace import Workspace
from ..config.settings import Config, DataSettings

FEWEST_TO_CHOOSE_BY = 10  # validation clips
OTHER_ORIGIN = "the model that it started from has changed"


@dataclass(frozen=True)
class Fingerprints:
    """Fingerprints of what a result was made from: the data in some splits, and a fine-tuning's origin."""

    splits: list[str]
    audio: str
    text: str
    extractor_version: int = EXTRACTOR_VERSION
    text_version: int = TEXT_VERSION
    origin: str = ""  # the content key of its weights, if that is known
    labels: str | None = None  # empty if the splits have none, and None if that is not known
    times: str | None = None  # of scenes and passages; likewise

    @classmethod
    def current(cls, dataset: Dataset, features: Features, splits: Collection[str]) -> "Fingerprints":
        audio, text, labels = (
            sorted((*clip, value) for clip, value in column.items() if clip[0] in splits)
            for column in (dataset.usable_keys(features), dataset.listing.digests, dataset.listing.labels)
        )
        of_labels, of_times = fingerprint(labels) if labels else "", _times(dataset, features, splits)
        return cls(sorted(splits), fingerprint(audio), fingerprint(text), labels=of_labels, times=of_times)

    def has_other_origin(self, origin: str) -> bool:
        return bool(self.origin and origin) and self.origin != origin

    def changes(self, now: "Fingerprints", task: Task) -> str:
        """Say what differs `now`, if anything."""
        if self.has_other_origin(now.origin):
            return OTHER_ORIGIN
        if self.splits != now.splits:
            return f"the splits were {', '.join(self.splits)}, now {', '.join(now.splits)}"
        if (self.extractor_version, self.text_version) != (now.extractor_version, now.text_version):
            return "this version of aacpipe computes features or text tables differently"
        parts = {task.inputs: self.audio != now.audio, task.texts: self.text != now.text}
        changed = " and the ".join(part for part, differs in parts.items() if differs)
        changed = changed or ("" if self.labels in (None, now.labels) else "labels")
        changed = changed or ("" if now.times is None or self.times in (None, now.times) else "marked times")
        return changed and f"the {changed} of {' or '.join(self.splits)} changed"


def _times(dataset: Dataset, features: Features, splits: Collection[str]) -> str | None:
    """Return a fingerprint of the scenes' marks and of the usable passages, or None if those were not extracted."""
    index, passages = dataset.feature_set(features.name).intact_index, dataset.passages(features)
    if (stored := index.passages if index else {}) is None and passages:
        return None
    rows = [(*clip, "", marks) for clip, marks in dataset.listing.marks.items()]
    rows += [(split, name, key, marks) for split, name, marks, _, key in passages if (stored or {}).get(key, True)]
    rows = sorted(row for row in rows if row[0] in splits)
    return fingerprint(rows) if rows else ""


@dataclass(frozen=True)
class Validation:
    step: int
    cider_d: float | None  # of a captioner, if it was decoded
    word_loss: float  # per token, without smoothing or mix-up
    accuracy: float | None = None  # the percentage of tokens that are the likeliest
    self_critical_steps: int = 0  # that followed `step`, in a run of an earlier release
    label_accuracy: float | None = None  # the share of clips that are given exactly their labels

    def as_metrics(self) -> dict[str, float]:
        figures = {name: getattr(self, name) for name in ("label_accuracy", "cider_d", "word_loss", "accuracy")}
        return {f"validation_{name}": value for name, value in figures.items() if value is not None}

    def describe(self) -> str:
        if self.label_accuracy is not None:
            return f"label accuracy {self.label_accuracy:.3f}"
        if self.cider_d is not None:
            return f"CIDEr-D {self.cider_d:.3f}"
        return f"accuracy {self.accuracy:.2f}%, perplexity {perplexity(self.word_loss):.2f}"


def stored_config(values: Mapping[str, Any], origin: Path) -> Config:
    """Return the settings that a run, a model or an export has stored, in any format."""
    return build(Config, upgrade.config(values), origin=str(origin))


def perplexity(word_loss: float) -> float:
    return math.exp(min(word_loss, 700))  # more would overflow


@dataclass(frozen=True)
class EarlierData:
    """A dataset that the origin of a fine-tuning had learned from."""

    dataset_id: str
    settings: DataSettings
    fingerprint: str = ""  # of the clips that are taken from it
    held_out: Sequence[tuple[str, str]] | None = None  # by the origin, if that is known
    is_first: bool = True  # the run that learned from it had nothing earlier to keep

    @classmethod
    def of(cls, stored: Mapping[str, Any], origin: Path) -> "EarlierData":
        source = cls(**{**stored, "settings": build(DataSettings, stored["settings"], origin=str(origin))})
        return replace(source, held_out=source.held_out and [(split, name) for split, name in source.held_out])


@dataclass(frozen=True)
class Effect:
    """A fine-tuning's effect on one metric."""

    dataset: str
    role: str  # "new, training", "new, validation" or "old, validation"
    clips: int
    before: float
    after: float | None = None
    metric: str = ""  # its key in METRICS; by default, the task's own


@dataclass(frozen=True)
class RunRecord:
    config: Config
    inputs: Fingerprints
    training_splits: list[str]
    training_clips: int
    held_out: list[tuple[str, str]]  # validation clips that were taken from the training splits
    parameters: int
    total_steps: int
    step: int = 0
    best: Validation | None = None  # that of the model file
    model_key: str = ""  # its content key
    diverged_at: int | None = None  # the step whose loss was not finite
    dataset: str = ""  # its name, for the model card
    seconds: float = 0  # of training and validating
    dataset_id: str = ""
    vocabulary_size: int = 0
    earlier_data: Sequence[EarlierData] = ()
    effects: Sequence[Effect] = ()
    stopped_early: bool = False
    preset: str = ""  # that it began with, if that is known

    @classmethod
    def of(cls, stored: Mapping[str, Any], origin: Path) -> "RunRecord":
        parts: dict[str, Any] = {
            "config": stored_config(stored["config"], origin),
            "inputs": Fingerprints(**stored["inputs"]),
            "held_out": [tuple(clip) for clip in stored["held_out"]],
            "best": stored["best"] and Validation(**stored["best"]),
            "earlier_data": tuple(EarlierData.of(source, origin) for source in stored.get("earlier_data", ())),
            "effects": tuple(Effect(**effect) for effect in stored.get("effects", ())),
        }
        return cls(**upgrade.run_record(stored) | parts)

    @property
    def finished(self) -> bool:
        return self.step >= self.total_steps or self.stopped_early

    @property
    def is_by_example(self) -> bool:
        """Whether it is a fine-tuning that keeps its clips as examples, and takes no steps."""
        return not self.total_steps

    @property
    def best_step(self) -> int | None:
        """Where the model's validation stands in the metrics, which count self-critical steps on from the last step."""
        if self.best and self.best.self_critical_steps:
            return self.step + self.best.self_critical_steps
        return self.best.step if self.best else None

    def staleness(self, dataset: Dataset, inputs: Fingerprints | None = None) -> str:
        """Say how `dataset` differs from `inputs`, which default to what the run was trained on."""
        inputs = replace(inputs, times=None) if inputs else self.inputs  # only training reads the times
        return inputs.changes(Fingerprints.current(dataset, self.config.features, inputs.splits), self.config.task)

    def own_dataset(self, workspace: Workspace, *, needs_no_files: bool = False) -> Dataset | None:
        """Open the dataset that the run was trained on, which may have changed since.

        A displaced dataset counts once it has turned up elsewhere, or if the caller `needs_no_files`.
        One whose id is not here is known by its data. The name only serves if the id is unknown.
        """
        records = list(workspace.records().values())
        is_here = self.dataset_id in workspace.records()
        if is_here:
            records = [record for record in workspace.displaced_from(self.dataset_id) if record.path or needs_no_files]
        candidates = chain(
            (record.id for record in records if not self.staleness(workspace.open(record.id))),
            [self.dataset_id] if is_here else [],
            (record.id for record in records if record.name == self.dataset and not self.dataset_id),
        )
        return next(map(workspace.open, candidates), None)

    def is_foreign_to(self, dataset: Dataset, workspace: Workspace) -> bool:
        return self.own_dataset(workspace) is not dataset and bool(self.staleness(dataset))

    @property
    def verdict(self) -> str:
        """What a user must know before relying on the model, if anything."""
        if not (self.best and self.is_worse_than_chance(self.best)):
            return ""
        return (
            f"The model is no better than chance: its validation word loss is {self.best.word_loss:.2f}, and a uniform "
            f"guess gives {math.log(self.vocabulary_size):.2f}. It needs more steps, or a lower training.learning_rate."
        )

    def is_worse_than_chance(self, validation: Validation) -> bool:
        return 0 < self.vocabulary_size < perplexity(validation.word_loss)
