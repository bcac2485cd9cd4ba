"""What scoring clips and scoring events share: the runs, what may bias their scores, and keeping the result."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...pipeline.base.content_keys import key_of_file
from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.outputs import Output
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.remembering import remember
from ...pipeline.workspace.workspace import Workspace
from ..listening.event_options import EventOptions
from ..runs.evaluations import Evaluation, bias_of, evaluation_file
from ..runs.record import Fingerprints
from ..runs.run import Run, find_model_file
from ..scoring.official import Official

if TYPE_CHECKING:
    from ..listening.model import Model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvaluateRequest:
    split: str | None = None
    output: Output | None = None
    per_clip: Output | None = None
    assignments: Sequence[str] = ()  # of decoding settings
    official: Official = None
    device: str = "auto"
    jobs: int | None = None  # for a labelled dataset's features
    event_options: EventOptions = field(default_factory=EventOptions)


class Evaluator:
    """A run or an ensemble, loaded to be scored on one dataset."""

    def __init__(self, workspace: Workspace, runs: Sequence[str], dataset: Dataset, request: EvaluateRequest) -> None:
        from ..listening.model import load_with  # a saved evaluation needs no torch

        self._workspace, self._runs, self._dataset, self._request = workspace, runs, dataset, request
        self._model_files = [find_model_file(workspace, run) for run in runs]
        self._model_key = key_of_file(self._model_files[0])
        self._records = [Run(path.parent).read() for path in self._model_files]
        self.model: Model = load_with(workspace, runs, request.device, request.assignments)
        self.record = self._records[0]
        self.own_dataset = self.record.own_dataset(workspace) if self.record else None

    @cached_property
    def is_foreign(self) -> bool:
        return any(record.is_foreign_to(self._dataset, self._workspace) for record in self._records if record)

    def warn_of_bias(self, clips: Collection[ClipId]) -> str:
        """Warn of each run whose scores on these clips may mislead, and return the first reason."""
        biases = [bias_of(record, clips, self._dataset, self._workspace) if record else "" for record in self._records]
        for run, bias in zip(self._runs, biases, strict=True):
            if bias:
                log.warning("The run '%s' %s", run, bias)
        return next(filter(None, biases), "")

    def conclude(
        self, split: str, clips: Collection[ClipId], scores: Mapping[str, Any], text: str, **fields: Any
    ) -> Evaluation:
        """Return the evaluation of some clips, with any further `fields`. It is saved with a lone run."""
        dataset, runs = self._dataset, self._runs
        # A labelled dataset with a single split calls it "train" only for want of another name.
        is_whole = bool(dataset.listing.labels) and all(clip[0] == split for clip in dataset.listing.digests)
        who = f"Run '{runs[0]}'" if len(runs) == 1 else f"Ensemble of {len(runs)} runs"
        where = f"'{split}'"
        if self.is_foreign:
            where = dataset.label if is_whole else f"{where} of {dataset.label}"
        subject = {"runs": list(runs), "task": self.model.task.name, "dataset": dataset.name, "split": split}
        evaluation = Evaluation(
            split=split,
            model=self._model_key,
            inputs=Fingerprints.current(dataset, self.model.feature_settings[0], {clip[0] for clip in clips}),
            summary={**scores, **subject, "predictions": None},
            description=f"{who} on {where}:\n{text}",
            dataset=dataset.name,
            dataset_id=dataset.id,
            is_foreign=self.is_foreign,
            is_whole=is_whole,
            **fields,
        )
        return self._kept(evaluation)

    def _kept(self, evaluation: Evaluation) -> Evaluation:
        """Save the evaluation of a lone run that was decoded by its own settings."""
        files, record, dataset = self._model_files, self.record, self._dataset
        keeper = Run(self._workspace.runs / files[0].absolute().parent.name)  # a run elsewhere may be someone else's
        is_changed = self._request.assignments or self._request.event_options != EventOptions()
        if [path.resolve() for path in files] != [keeper.model_file.resolve()] or is_changed:
            return evaluation
        # A record without a dataset's id may have matched by the name alone.
        is_own = record and self.own_dataset is dataset and (record.dataset_id or not record.staleness(dataset))
        of_events = evaluation.is_of_events
        path = evaluation_file(keeper, evaluation.split, "" if is_own else dataset.id, of_events=of_events)
        saved = evaluation if of_events else evaluation.listed_in(path.with_suffix(".csv"))
        try:
            if of_events:  # which extracts nothing, so the dataset may be new here
                remember(dataset, in_passing=True)
            saved.write(path)
        except (AacpipeError, OSError) as error:  # as on read-only artifacts
            log.warning("The result is not kept with the run. %s.", str(error).partition(". ")[0])
            return evaluation
        return saved
