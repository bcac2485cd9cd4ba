"""A run is a sequence: prepare, fit, calibrate, and learn times."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.features.kinds import detector_features
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.staleness import require_fresh, text_command
from ...pipeline.workspace.workspace import Workspace
from ..config.settings import Config
from ..inference.exports import read_models
from ..inference.models import CPU, TrainedModel, read_checkpoint
from ..runs.record import Fingerprints, RunRecord
from ..runs.run import Run, find_model_file
from ..training.data import TrainingData
from ..training.group import Group
from ..training.learner import Learner, Start
from ..training.loop import Monitor, deferred_interrupts, fit
from .calibration import calibrate
from .correcting import Correcting, without_examples_among
from .detection import trained_detector
from .fine_tuning import FineTuning, pull_back
from .grammar import grammar_of
from .guide import guide_of
from .labels import with_labels
from .origin import require_same_shapes
from .rehearsal import Rehearsal, with_new_sounds
from .replay import Replayed, find_replayed, reopen_replayed
from .thresholds import fit_thresholds
from .timed_clips import timed_data

log = logging.getLogger(__name__)


def prepare(
    workspace: Workspace,
    dataset: Dataset,
    config: Config,
    data: TrainingData,
    resumed: Run | None,
    device: torch.device,
    group: Group,
) -> "Training | Correcting":
    """Make ready a run that starts, or goes on from its checkpoint. This writes nothing."""
    has_checkpoint = resumed and group.is_leader and resumed.resume_file.exists()
    saved = group.broadcast(read_checkpoint(resumed.resume_file) if resumed and has_checkpoint else None)
    if not config.training.init:
        return Training(dataset, config, data, saved, None, device, group)
    if data.text.lacks_rare_words:
        raise AacpipeError(f"Fine-tuning needs newer text tables. Run {text_command(dataset, config.text)}.")
    if resumed and saved:  # a run that goes on starts from itself, since its origin may be gone
        origin = TrainedModel.from_content(saved, resumed.resume_file, CPU)
        record = group.broadcast(resumed.read() if group.is_leader else None)
        replayed = reopen_replayed(workspace, dataset, record) if record else []
    else:
        path = find_model_file(workspace, config.training.init)
        origin = group.broadcast(read_models(path, CPU) if group.is_leader else [])[0]
        replayed = find_replayed(workspace, dataset, config)
    require_same_shapes(origin.config, config)
    tuning = FineTuning(config, origin, dataset, data, replayed, is_resumed=bool(saved))
    if tuning.method == "examples":
        return Correcting(dataset, tuning, device, group)
    return Training(dataset, config, tuning.data, saved, tuning, device, group)


class Training:
    """One run in one process, from its start or its `saved` checkpoint on."""

    def __init__(
        self,
        dataset: Dataset,
        config: Config,
        data: TrainingData,
        saved: dict[str, Any] | None,
        tuning: FineTuning | None,
        device: torch.device,
        group: Group,
    ) -> None:
        self._dataset, self._data, self._saved, self._tuning = dataset, data, saved, tuning
        self._rehearses = bool(tuning and tuning.method == "rehearsal")
        if self._tuning:
            self._start = self._tuning.start()
        else:
            known = self._saved["labels"] if self._saved else {}
            self._start = _from_scratch(config, with_labels(data, known, may_grow=not self._saved))
        if not self._saved and (self._start.model.detector or dataset.has_times):
            require_fresh(dataset, detector_features(config.features)[:-1])
        self._learner = Learner(self._start, device, group)

    def new_record(self, inputs: Fingerprints, preset: str) -> RunRecord:
        learner, data = self._learner, self._data
        record = RunRecord(
            config=learner.model.config,
            inputs=inputs,
            training_splits=data.training_splits,
            training_clips=len(data.training),
            held_out=data.held_out,
            parameters=sum(parameter.numel() for parameter in learner.network.parameters()),
            total_steps=learner.total_steps,
            dataset=self._dataset.name,
            dataset_id=self._dataset.id,
            vocabulary_size=len(learner.model.words),
            preset=preset,
        )
        if not self._tuning or self._saved or not learner.group.is_leader:
            return record
        self._tuning.announce(self._start)
        sources = [old.source for old in self._tuning.replayed]
        return replace(record, earlier_data=sources, effects=self._tuning.effects_before(learner.device))

    def carry_out(self, run: Run, record: RunRecord, last_step: int, max_seconds: float) -> RunRecord:
        """Train up to `last_step`, or until the run has taken `max_seconds` in all, and leave a usable model."""
        learner, group = self._learner, self._learner.group
        if self._saved:
            learner.restore(self._saved)
            log.info("Resuming from step %d.", learner.step)
        if self._rehearses:
            learner.penalty = Rehearsal(learner.model, learner.anchor)
        monitor = Monitor(learner, run, record, self._saved, last_step, max_seconds) if group.is_leader else None
        with deferred_interrupts() as stop:
            fit(learner, monitor, last_step, stop)
            if monitor:
                record = self._conclude(monitor, stop) if monitor.is_over else monitor.save()
            record = group.broadcast(record)  # nobody leaves before the checkpoint is safe
            if group.any(stop.is_set()):
                log.info("Saved step %d. The same command goes on from here.", learner.step)
                raise KeyboardInterrupt
        return record

    def _conclude(self, monitor: Monitor, stop: threading.Event) -> RunRecord:
        """Calibrate the model and train its detector. All is saved at once, so no finished run lacks either."""
        learner, config = self._learner, self._learner.model.config
        is_anchored = bool(learner.anchor) and learner.step == learner.total_steps
        if is_anchored and not self._rehearses:
            pull_back(learner)
        model, validation = monitor.chosen_model(takes_last=is_anchored)
        if self._rehearses:
            model = without_examples_among(model, self._dataset, self._data)
            model = self._with_detector(replace(model, calibration=with_new_sounds(model, learner)), (), stop)
        elif config.task is CAPTIONING:
            replayed = self._tuning.replayed if self._tuning and config.data.replay else ()
            model = replace(model, calibration=calibrate(model, [self._data, *(old.data for old in replayed)]))
            model = self._with_detector(model, replayed, stop)
        if self._tuning:
            monitor.record = replace(monitor.record, effects=self._tuning.effects_after(model, monitor.record.effects))
        return monitor.save(model, validation)

    def _with_detector(self, model: TrainedModel, replayed: Sequence[Replayed], stop: threading.Event) -> TrainedModel:
        if not (model.detector or self._dataset.has_times) or not detector_features(model.config.features):
            return model
        own, earlier = timed_data(self._dataset, self._data), [timed_data(old.dataset, old.data) for old in replayed]
        steps = min(model.config.training.detector_steps, 3 * self._learner.step)
        detector = trained_detector(
            model, own.training, [clip for old in earlier for clip in old.training], steps, stop
        )
        model = replace(model, detector=detector)
        if self._dataset.has_times or not self._rehearses:
            fit_thresholds(model, [clip for data in (own, *earlier) for clip in data.validation])
        return model


def _from_scratch(config: Config, data: TrainingData) -> Start:
    start = Start.untrained(config, data)
    model = replace(start.model, guide=guide_of(start.model, data))
    return replace(start, model=replace(model, grammar=grammar_of(model, data)))
