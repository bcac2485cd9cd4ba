"""The result of `evaluate`, which a run keeps for each dataset and split."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...pipeline.base.atomic import publish
from ...pipeline.base.content_keys import key_of_bytes, key_of_file
from ...pipeline.base.errors import DamagedArtifact
from ...pipeline.base.outputs import keep_a_copy
from ...pipeline.base.records import read_record, write_record
from ...pipeline.base.settings import fingerprint
from ...pipeline.base.wording import counted
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.corpora.label_sets import spellings, spelt_as
from ...pipeline.store import upgrade
from ...pipeline.tables.formats import as_csv
from ...pipeline.workspace.dataset import Dataset, names_in_whole
from ...pipeline.workspace.workspace import Workspace
from ..scoring.labels import label_metrics
from ..scoring.metric import LABEL_METRICS, Metrics
from ..scoring.scores import PREDICTION_COLUMNS
from .record import FEWEST_TO_CHOOSE_BY, Fingerprints, RunRecord
from .run import Run

OF_EVENTS = "+events"  # ends the name of such a file, and is in no quoted split
_BY_MEANING = {"sbert_sim", "fense", "fer", "spider_fl"}


@dataclass(frozen=True)
class Evaluation:
    split: str
    model: str  # the content key of the model file
    inputs: Fingerprints
    summary: dict[str, Any]  # as `evaluate --json` prints it
    description: str  # as `evaluate` prints it
    dataset: str = ""  # its name, if that is known
    bias: str = ""  # what `evaluate` warned of
    dataset_id: str = ""
    is_foreign: bool = False  # the model has learned from another dataset
    is_whole: bool = False  # the split is all of a labelled dataset
    predictions: Sequence[tuple[str, str, str]] = ()  # split, name, caption
    confidences: Sequence[float] = ()  # of a captioner's predictions
    is_calibrated: bool = False
    known_labels: Sequence[str] = ()  # of the model
    given_labels: Sequence[Sequence[str]] = ()  # of each prediction
    quiet_tapes: str = ""  # a fingerprint of those that the dataset had, if events were scored
    is_tokenised: bool = True  # for the metrics that go by meaning, too

    @classmethod
    def read(cls, path: Path) -> "Evaluation":
        try:
            stored = upgrade.evaluation(read_record(path) or {})
            return cls(inputs=Fingerprints(**stored.pop("inputs")), **stored)
        except (KeyError, TypeError) as error:
            raise DamagedArtifact(f"{path} is damaged.") from error

    def write(self, path: Path) -> None:
        if self.is_of_events:
            write_record(path, asdict(self), checksum=True)
            return
        table, earlier = path.with_suffix(".csv"), self
        with suppress(DamagedArtifact):
            earlier = Evaluation.read(path)
        if not earlier._is_held_by(table):
            keep_a_copy(table, unless=self.as_csv())
        publish(table, self.as_csv())
        write_record(path, asdict(self._with_metrics_of(earlier)), checksum=True)

    def _with_metrics_of(self, earlier: "Evaluation") -> "Evaluation":
        """Add the metrics that only an earlier evaluation of the same captions has, as they may have taken long."""
        if (earlier.model, earlier.inputs.text, earlier.captions) != (self.model, self.inputs.text, self.captions):
            return self
        dropped = {*LABEL_METRICS, *(() if earlier.is_tokenised else _BY_MEANING)}
        of_texts = {key: ends for key, ends in earlier.summary.get("intervals", {}).items() if key not in dropped}
        intervals = self.summary.get("intervals", {})
        intervals = intervals | {key: ends for key, ends in of_texts.items() if key not in intervals}
        named = ["sbert_model"] if "sbert_sim" in intervals else []
        kept = {key: earlier.summary[key] for key in (*intervals, *named) if key in earlier.summary}
        return replace(self, summary=kept | self.summary | {"intervals": intervals}) if intervals else self

    def staleness(self, path: Path, run: Run, record: RunRecord, dataset: Dataset | None) -> str:
        """Say why the evaluation that is saved at `path` no longer holds, if so. Every command goes by this."""
        if self.model != key_of_file(run.model_file):
            return "the model changed"
        if self.predictions and not self._is_held_by(path.with_suffix(".csv")):
            return "its file of predictions was changed or deleted"
        if not self.is_tokenised and _BY_MEANING.intersection(self.summary):
            return "its SBERT or FENSE scores are of captions that were not tokenised"
        if self.is_of_events and dataset and dataset.is_available and self.quiet_tapes != quiet_tapes_key(dataset):
            return "its tapes without events changed"
        return record.staleness(dataset, self.inputs) if dataset else ""

    def dataset_in(self, workspace: Workspace, record: RunRecord) -> Dataset | None:
        """Open the dataset that was scored. Without an id, it is the run's own unless the names differ."""
        if self.dataset_id not in ("", record.dataset_id):
            return workspace.open(self.dataset_id) if self.dataset_id in workspace.records() else None
        return record.own_dataset(workspace) if self.dataset_id or self.dataset in ("", record.dataset) else None

    @property
    def captions(self) -> dict[ClipId, str]:
        return {(split, name): caption for split, name, caption in self.predictions}

    @property
    def labels(self) -> dict[ClipId, Sequence[str]]:
        """The labels that each clip was given, if the model has any."""
        return dict(zip(self.captions, self.given_labels, strict=False))

    @property
    def is_of_events(self) -> bool:
        return "events" in self.summary

    def listed_in(self, table: Path) -> "Evaluation":
        return replace(self, summary=self.summary | {"predictions": str(table)})

    def as_csv(self, name: Path = Path()) -> bytes:
        """Return the predictions in DCASE's submission format."""
        return as_csv(PREDICTION_COLUMNS, self._rows, name=name)

    @property
    def _rows(self) -> list[tuple[str, str]]:
        return list(zip(prediction_names(self.captions), self.captions.values(), strict=True))

    def _is_held_by(self, path: Path) -> bool:
        """Tell whether a file holds just these predictions."""
        is_same = key_of_file(path) == key_of_bytes(self.as_csv())
        return is_same or upgrade.holds_unguarded(path, [PREDICTION_COLUMNS, *self._rows])

    def as_json(self) -> dict[str, Any]:
        return self.summary

    def describe(self) -> str:
        table = self.summary.get("predictions")
        return self.description + (f"\n\nPredictions are in {table}." if table else "")


def quiet_tapes_key(dataset: Dataset) -> str:
    """Return a fingerprint of the tapes that are no clips, and so are in no listing."""
    return fingerprint(sorted((path.name, path.stat().st_size) for path in dataset.corpus.quiet_tapes))


def shown_metrics(summary: Mapping[str, Any]) -> list[str]:
    """Return the metrics that mean something. Those of captions don't, where the references are only labels' words."""
    return [
        metric
        for metric in summary.get("intervals", ())
        if summary.get("has_captions", True) or metric in LABEL_METRICS
    ]


def label_sets(dataset: Dataset, evaluations: Sequence[Evaluation]) -> list[dict[ClipId, set[str]]]:
    """Return the true labels, and those that each model gave, of the labelled clips that all evaluations have.

    All are spelt alike, and a true label counts as none if no model knows it.
    """
    known: set[str] = set()
    for evaluation in evaluations:
        known.update(spellings(known, evaluation.known_labels).values())
    sides = [spelt_as(known, labels) for labels in (dataset.listing.labels, *(one.labels for one in evaluations))]
    clips = [clip for clip in sides[0] if all(clip in side for side in sides)]
    return [{clip: set(side[clip]).intersection(known) for clip in clips} for side in sides]


def label_metrics_of(dataset: Dataset, evaluations: Sequence[Evaluation]) -> list[Metrics]:
    """Return each model's metrics on the `label_sets`, or nothing if there are none."""
    truth, *given = (list(side.values()) for side in label_sets(dataset, evaluations))
    return [label_metrics(said, truth) for said in given if truth]


def prediction_names(clips: Collection[ClipId]) -> list[str]:
    """Return the clips' names as the table spells them, with their splits if two would be alike."""
    names = [name for _, name in clips]
    return names if len(set(names)) == len(names) else list(map("/".join, clips))


def evaluation_file(run: Run, split: str, other_dataset: str = "", *, of_events: bool = False) -> Path:
    return run.folder / "evaluations" / other_dataset / f"{quote(split, safe='')}{OF_EVENTS * of_events}.json"


def evaluation_files(run: Run) -> list[Path]:
    return [*sorted(run.folder.glob("evaluations/*.json")), *sorted(run.folder.glob("evaluations/*/*.json"))]


def saved_evaluations(run: Run) -> Iterator[tuple[Path, Evaluation]]:
    """Yield a run's evaluations with their files. Damaged ones are skipped, and `status` names them."""
    for path in evaluation_files(run):
        with suppress(DamagedArtifact):
            yield path, Evaluation.read(path)


def bias_of(record: RunRecord, clips: Collection[ClipId], dataset: Dataset, workspace: Workspace) -> str:
    """Say why scores on these clips may mislead, in a sentence that lacks only the run as its subject."""
    task, changes = record.config.task, record.staleness(dataset)
    source = record.own_dataset(workspace) if changes else dataset
    if not source or (changes and source is dataset):
        return f"was trained on other data: {changes}."
    for name, part in source.parts.items():
        if changes and part.id == dataset.id:  # the run was trained on this dataset among others
            names = names_in_whole(name, dataset.listing)
            return bias_of(record, [names[clip] for clip in clips], source, workspace)
    # A common sentence may well recur. It is a copy only with the same translation, which its text's digest covers.
    by_text, features = task.medium == "text", record.config.features
    here, there = (data.listing.digests if by_text else data.usable_keys(features) for data in (dataset, source))
    held_out = set(record.held_out)
    taught = (clip for clip in there if clip[0] in record.training_splits and source.listing.texts[clip])
    trained_on = {there[clip] for clip in taught if clip not in held_out}
    if seen := sum(here.get(clip) in trained_on for clip in clips):  # by content, so copies count too
        what = "the audio of " if task.medium == "audio" else ""
        return f"was trained on {what}{counted(seen, task.item)} here, so its scores are too high."
    if seen := _count_in_scenes(record, source, [dataset.listing.keys.get(clip, "") for clip in clips], workspace):
        return f"was trained on scenes mixed from {counted(seen, task.item)} here, so its scores are too high."
    if changes:  # labels are meant to be scored on other data, but captions have their dataset's style
        return "" if dataset.listing.labels else f"was trained on another dataset, {source.label}."
    took_the_last = record.config.training.init and len(clips) < FEWEST_TO_CHOOSE_BY
    if clips and not took_the_last and all(clip in held_out or clip[0] in record.inputs.splits for clip in clips):
        return f"chose its model by these {task.item}s, so its scores are a little high. A test split avoids that."
    return ""


def _count_in_scenes(record: RunRecord, source: Dataset, keys: Sequence[str], workspace: Workspace) -> int:
    """Count the sounds that were mixed into the scenes that a run, or its origin, has learned from."""
    known = [earlier.dataset_id for earlier in record.earlier_data if earlier.dataset_id in workspace.records()]
    heard = {key for data in (source, *map(workspace.open, known)) for key in data.listing.mixed_from}
    return sum(key in heard for key in keys)
