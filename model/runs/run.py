"""A run's folder and its record. This module is light, so `status` can import it."""

import math
import os
import re
from collections.abc import Collection
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path

from ...pipeline.base.content_keys import key_of_file
from ...pipeline.base.errors import AacpipeError, suggestion
from ...pipeline.base.locks import LOCK_NAME
from ...pipeline.base.records import read_record, write_record
from ...pipeline.base.settings import build
from ...pipeline.base.tasks import CAPTIONING, TEXT_VERSION, Task
from ...pipeline.features.settings import EXTRACTOR_VERSION, FeatureSettings
from ...pipeline.freshness import Freshness, splits_fingerprint
from ...pipeline.store.artifacts import Artifacts
from ..config.settings import Config

MODEL_FILE = "model.pt"
EXPORT_FILE = "config.json"


@dataclass(frozen=True)
class Fingerprints:
    """Fingerprints of the data in some splits."""

    splits: list[str]
    audio: str
    text: str
    extractor_version: int = EXTRACTOR_VERSION
    text_version: int = TEXT_VERSION

    @classmethod
    def current(cls, freshness: Freshness, features: FeatureSettings, splits: Collection[str]) -> "Fingerprints":
        audio, text = freshness.current_audio(features), freshness.current_text()
        return cls(sorted(splits), splits_fingerprint(audio, splits), splits_fingerprint(text, splits))

    def changes(self, now: "Fingerprints", task: Task = CAPTIONING) -> str:
        if self.splits != now.splits:
            return f"the splits were {', '.join(self.splits)}, now {', '.join(now.splits)}"
        if (self.extractor_version, self.text_version) != (now.extractor_version, now.text_version):
            return "this version of aacpipe computes features or text tables differently"
        changed = [task.inputs] * (self.audio != now.audio) + [task.texts] * (self.text != now.text)
        return f"the {' and the '.join(changed)} of {' or '.join(self.splits)} changed" if changed else ""


@dataclass(frozen=True)
class Validation:
    step: int
    cider_d: float | None  # of captioners
    word_loss: float  # per token, without smoothing or mix-up
    accuracy: float | None = None  # the percentage of tokens that are the likeliest; formats 1 and 2 have none

    def describe(self) -> str:
        if self.cider_d is not None:
            return f"CIDEr-D {self.cider_d:.3f}"
        return f"accuracy {self.accuracy:.2f}%, perplexity {perplexity(self.word_loss):.2f}"


def perplexity(word_loss: float) -> float:
    return math.exp(min(word_loss, 700))  # more would overflow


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
    dataset: str = ""  # its name, for the model card; format 1 has none
    seconds: float = 0  # of training and validating; formats 1 and 2 have none

    @property
    def finished(self) -> bool:
        return self.step >= self.total_steps

    def staleness(self, freshness: Freshness, inputs: Fingerprints | None = None) -> str:
        """What has changed in the data that it was trained on, or else in that of `inputs`."""
        inputs = inputs or self.inputs
        return inputs.changes(Fingerprints.current(freshness, self.config.features, inputs.splits), self.config.task)


@dataclass(frozen=True)
class Run:
    folder: Path

    @classmethod
    def named(cls, artifacts: Artifacts, name: str) -> "Run":
        if not re.fullmatch(r"\w[\w.+=,@ -]{0,99}", name):
            raise AacpipeError(f"'{name}' can't name a run. Use up to 100 letters, digits, '-', '_' and '.'.")
        return cls(artifacts.runs / name)

    @property
    def name(self) -> str:
        return self.folder.absolute().name

    @property
    def is_set_aside(self) -> bool:
        return bool(re.search(r"\.old-\d+$", self.name))

    @property
    def model_file(self) -> Path:
        return self.folder / MODEL_FILE

    @property
    def resume_file(self) -> Path:
        return self.folder / "resume.pt"

    @property
    def metrics_file(self) -> Path:
        return self.folder / "metrics.jsonl"

    @property
    def record_file(self) -> Path:
        return self.folder / "run.json"

    def read(self) -> RunRecord | None:
        stored = read_record(self.record_file)
        if stored is None:
            return None
        stored["config"] = build(Config, stored["config"], origin=str(self.record_file))
        stored["inputs"] = Fingerprints(**stored["inputs"])
        stored["held_out"] = [tuple(clip) for clip in stored["held_out"]]
        stored["best"] = stored["best"] and Validation(**stored["best"])
        return RunRecord(**stored)

    def write(self, record: RunRecord) -> None:
        write_record(self.record_file, asdict(record))

    def has_model_of(self, record: RunRecord) -> bool:
        return bool(record.model_key) and key_of_file(self.model_file) == record.model_key

    @property
    def has_learned(self) -> bool:
        return self.resume_file.exists() or self.model_file.exists()

    def set_aside(self) -> "Run":
        """Move this run's files to a free name beside it. The caller holds the lock, which stays."""
        kept = next(path for n in count(1) if not (path := self.folder.with_name(f"{self.name}.old-{n}")).exists())
        kept.mkdir()
        # The record goes last: a move that is cut short is then taken up again, not mistaken for a new run.
        for path in sorted(self.folder.iterdir(), key=lambda path: path == self.record_file):
            if path.name != LOCK_NAME:
                path.rename(kept / path.name)
        return Run(kept)


def all_runs(artifacts: Artifacts) -> list[Run]:
    return [Run(path.parent) for path in sorted(artifacts.runs.glob("*/run.json"))]


def name_of_model(path: Path) -> str:
    """That of the run or export that a model file belongs to, or of a file that was taken out of one."""
    return path.absolute().parent.name if path.name in (MODEL_FILE, EXPORT_FILE) else path.name.removesuffix(".pt")


def find_model_file(artifacts: Artifacts, run: str | os.PathLike[str]) -> Path:
    """`run` is a name under the artifacts, a run's folder, a model file, or an export, whose manifest is returned."""
    places = [artifacts.runs / run, Path(run), artifacts.exports / run]
    for place in places:
        for path in (place / MODEL_FILE, place / EXPORT_FILE, place):
            if path.is_file():
                return path
    if any(Run(place).record_file.exists() for place in places):
        command = artifacts.command("train", "--name", Path(run).name)
        raise AacpipeError(f"The run '{run}' has no model file: it stopped early, or the file is gone. Run {command}.")
    names = [each.name for each in all_runs(artifacts)]
    way_out = suggestion(str(run), names) if names else f"Train one with {artifacts.command('run', 'DATASET')}."
    raise AacpipeError(
        f"There is no run '{run}', neither in {artifacts.runs} nor as a path. {way_out}{artifacts.hint_if_unused()}"
    )
