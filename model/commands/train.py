"""The `train` stage: decide whether a run is new, resumed or done, and see it through."""

import logging
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.locks import sole_writer
from ...pipeline.base.settings import differences
from ...pipeline.base.wording import counted
from ...pipeline.freshness import require_fresh
from ...pipeline.store.artifacts import Artifacts
from ..config.settings import Config
from ..runs.run import Fingerprints, Run, RunRecord, find_model_file
from ..training.data import TrainingData
from ..training.group import Group
from .train_request import TrainRequest, require_same_shapes

if TYPE_CHECKING:
    from ..inference.models import TrainedModel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainResult:
    run: Run
    record: RunRecord
    already_done: bool

    def as_json(self) -> dict[str, Any]:
        record = self.record
        progress = {"step": record.step, "total_steps": record.total_steps, "finished": record.finished}
        best = record.best and asdict(record.best)
        return {
            "run": self.run.name,
            "folder": str(self.run.folder),
            "parameters": record.parameters,
            **progress,
            "best": best,
        }

    def describe(self) -> str:
        record, best = self.record, self.record.best
        reached = f"at step {record.step:,} of {record.total_steps:,}" if not record.finished else "finished"
        chosen = f" Its model is that of step {best.step:,}, with validation {best.describe()}." if best else ""
        return f"Run '{self.run.name}' is {'already ' * self.already_done}{reached}, in {self.run.folder}.{chosen}"


def train(artifacts: Artifacts, request: TrainRequest, *, renew_if_stale: bool = False) -> TrainResult:
    """Train or resume a run. One whose data changed is refused or, with `renew_if_stale`, set aside and begun anew."""
    request = request.suited_to(artifacts.task, artifacts)
    return train_run(artifacts, request.run(artifacts), request.config(artifacts), request, renew_if_stale)


def train_run(
    artifacts: Artifacts, run: Run, config: Config, request: TrainRequest, renew_if_stale: bool = False
) -> TrainResult:
    """Of `request`, this takes only where to stop, the device and whether to restart."""
    freshness = require_fresh(artifacts, [config.features], config.text)
    data = TrainingData.read(artifacts, config)
    inputs = Fingerprints.current(freshness, config.features, data.splits_read)

    group = Group.from_environment()
    if group.size > config.training.batch_size:
        raise AacpipeError(f"{group.size} processes can't share a batch of {config.training.batch_size}. Start fewer.")
    total_steps = config.training.total_steps(len(data.training))
    last_step = min(request.max_steps or total_steps, total_steps)

    with group.joined(), sole_writer(run.folder, wait=False) if group.is_leader else nullcontext():
        record = None
        if group.is_leader:
            record = _record_to_continue(run, request, config, inputs, renew_if_stale)
        record, has_model = group.broadcast((record, record and run.has_model_of(record)))
        if record and has_model and (record.step >= last_step or record.seconds >= request.max_seconds):
            return TrainResult(run, record, already_done=True)

        from ...pipeline.base.devices import choose_device  # a run with nothing to do never loads torch
        from ..training.learner import Learner
        from ..training.loop import fit

        device = choose_device(request.device, group.local_rank if group.size > 1 else None)
        origin = None
        if config.training.init:
            if data.text.lacks_rare_words:
                raise AacpipeError(f"Fine-tuning needs newer text tables. Run {freshness.text_command(config.text)}.")
            origin = group.broadcast(_origin(artifacts, config, run, resumed=bool(record)) if group.is_leader else None)
        learner = Learner(config, data, device, group, origin)
        if origin and record is None:
            new_words = counted(len(learner.model.words) - len(origin.words), "new word")
            log.info("Starting from '%s', with %s.", config.training.init, new_words)
        if record is None:
            parameters = sum(parameter.numel() for parameter in learner.network.parameters())
            clips = data.training_splits, len(data.training), data.held_out
            record = RunRecord(config, inputs, *clips, parameters, total_steps, dataset=artifacts.dataset_name)
            if group.is_leader:  # only now, when nothing is left that could stop the new run from being recorded
                if run.has_learned:
                    log.warning("Starting '%s' anew. The earlier run is kept as '%s'.", run.name, run.set_aside().name)
                run.write(record)
        log.info(
            "Training '%s' on %s: %s, %s for training and %s for validation, %s.",
            run.name,
            learner.device if group.size == 1 else f"{group.size} × {learner.device.type}",
            counted(record.parameters, "parameter"),
            counted(len(data.training), config.task.item),
            f"{len(data.validation):,}{' held out' if data.held_out else ''}",
            counted(total_steps, "step"),
        )
        data.warn_of_pitfalls()
        return TrainResult(run, fit(learner, run, record, last_step, request.max_seconds), already_done=False)


def _origin(artifacts: Artifacts, config: Config, run: Run, *, resumed: bool) -> "TrainedModel":
    from ..inference.loading import read_models
    from ..inference.models import CPU

    model = read_models(run.resume_file if resumed else find_model_file(artifacts, config.training.init), CPU)[0]
    require_same_shapes(model.config, config)
    return model


def _record_to_continue(
    run: Run, request: TrainRequest, config: Config, inputs: Fingerprints, renew_if_stale: bool
) -> RunRecord | None:
    """Return the record of the run to go on with, or None if a new one is to begin."""
    if request.restart or not run.has_learned:
        return None
    way_out = f"Give this one another --name, or pass --restart, which keeps the old run as {run.name}.old-N."
    record = run.read()
    if record is None:
        raise AacpipeError(f"{run.folder} holds a model, but {run.record_file.name} is gone. {way_out}")
    if other_settings := differences(record.config.identity, config.identity):
        raise AacpipeError(f"The run '{run.name}' has other settings: {'; '.join(other_settings)}. {way_out}")
    if changes := record.inputs.changes(inputs, config.task):
        if not renew_if_stale:
            raise AacpipeError(f"The run '{run.name}' was trained on other data: {changes}. {way_out}")
        log.info("The run '%s' is stale: %s.", run.name, changes)
        return None
    if not run.resume_file.exists() and not (record.finished and run.has_model_of(record)):
        raise AacpipeError(f"The run '{run.name}' can't go on: {run.resume_file} is gone. {way_out}")
    return record
