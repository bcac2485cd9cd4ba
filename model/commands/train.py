"""The `train` stage: decide whether a run is new, resumed or done, and see it through."""

import logging
import math
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from ...pipeline.base.atomic import sole_writer
from ...pipeline.base.devices import choose_device
from ...pipeline.base.errors import AacpipeError, explaining_memory
from ...pipeline.base.settings import differences
from ...pipeline.base.wording import counted
from ...pipeline.store.artifacts import Artifacts
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.staleness import text_command
from ...pipeline.workspace.workspace import Workspace
from ..adapting.fine_tuning import FineTuning, effects_as_text
from ..config.settings import Config, TrainingSettings
from ..runs.record import FEWEST_TO_CHOOSE_BY, Fingerprints, RunRecord
from ..runs.run import Run, find_model_file, is_same_init, origin_key
from ..training.data import TrainingData
from ..training.group import Group
from .train_request import TrainRequest, require_same_shapes

if TYPE_CHECKING:
    from ..inference.models import TrainedModel
    from ..training.learner import Learner

log = logging.getLogger(__name__)


_SLOW_DEFAULT = (
    "Without --preset this trains model1, the NTT paper's network, for 300 epochs, which is slow on a CPU. "
    "--preset compact is made for one."
)


@dataclass(frozen=True)
class TrainResult:
    run: Run
    record: RunRecord
    already_done: bool

    def as_json(self) -> dict[str, Any]:
        told = {
            key: getattr(self.record, key)
            for key in ("parameters", "step", "total_steps", "finished", "stopped_early", "verdict")
        }
        best = self.record.best and asdict(self.record.best)
        return {
            "run": self.run.name,
            "folder": str(self.run.folder),
            **told,
            "best": best,
            "effects": list(map(asdict, self.record.effects)),
        }

    def describe(self) -> str:
        record, best = self.record, self.record.best
        reached = "finished" if record.finished else f"at step {record.step:,} of {record.total_steps:,}"
        reached += f" (stopped early, at step {record.step:,})" if record.stopped_early else ""
        already = "already " if self.already_done else ""
        sentences = [f"Run '{self.run.name}' is {already}{reached}, in {self.run.folder}."]
        if best:
            refined = f" and {counted(best.self_critical_steps, 'self-critical step')}" * bool(best.self_critical_steps)
            sentences.append(f"Its model is that of step {best.step:,}{refined}, with validation {best.describe()}.")
        effects = f"\n{effects_as_text(record.effects, record.config.task)}" if record.effects else ""
        return "\n".join(filter(None, [" ".join(sentences), record.verdict, effects]))


def train(workspace: Workspace, dataset: Dataset, request: TrainRequest, *, renew: bool = False) -> TrainResult:
    """Train or resume a run. One whose data or origin changed is refused or, with `renew`, set aside."""
    request = request.suited_to(dataset.task, workspace)
    return train_run(
        workspace, dataset, request.run(workspace), request.config(workspace, dataset), request, renew=renew
    )


@explaining_memory("Free some, or lower training.batch_size or network.hidden.")
def train_run(
    workspace: Workspace, dataset: Dataset, run: Run, config: Config, request: TrainRequest, *, renew: bool = False
) -> TrainResult:
    """Of `request`, this takes only where to stop, the device and whether to restart."""
    data, group = TrainingData.read(dataset, config), Group.from_environment()
    inputs = inputs_of(dataset, config, data)
    if group.size > config.training.batch_size:
        raise AacpipeError(f"{group.size} processes can't share a batch of {config.training.batch_size}. Start fewer.")
    lock = sole_writer(run.folder, wait=False, lock_in=workspace.locks / run.folder.relative_to(workspace.root))
    with group.joined(), lock if group.is_leader else nullcontext():
        # `train --name` asks for the run as it began, whatever has become of its origin.
        asked = replace(inputs, origin="") if request.is_default and not renew else inputs
        resumes = group.is_leader and not request.restart and _can_resume(workspace, run, config, asked, renew)
        record = run.read() if resumes else None
        if record and not run.sound_record():
            log.warning("%s was damaged or gone, and is rebuilt from %s.", run.record_file, run.resume_file.name)
            run.write(record)
        resumes, record, has_model = group.broadcast((resumes, record, record and run.has_model_of(record)))
        if record and has_model and _is_done(record, request):
            return TrainResult(run, record, already_done=True)

        from ..inference.models import TrainedModel  # a run with nothing to do never loads torch
        from ..training.learner import Learner
        from ..training.loop import fit

        device = choose_device(request.device, group.local_rank if group.size > 1 else None)
        origin, tuning = None, FineTuning(dataset, data, [])
        if config.training.init:
            if data.text.lacks_rare_words:
                raise AacpipeError(f"Fine-tuning needs newer text tables. Run {text_command(dataset, config.text)}.")
            origin = group.broadcast(_origin(workspace, config, run, resumed=resumes) if group.is_leader else None)
            if record:
                tuning = FineTuning.resume(workspace, dataset, data, record)
            elif not resumes:
                tuning = FineTuning.begin(workspace, dataset, data, config)
        learner = Learner(config, data, device, group, origin, [each.data for each in tuning.earlier])
        if record is None:
            record = _new_record(learner, dataset, data, inputs)
            if origin and not resumes and group.is_leader:
                _announce(learner, origin, tuning)
                origin.network.to(device)
                record = replace(
                    record, earlier_data=[each.source for each in tuning.earlier], effects=tuning.before(origin)
                )
            if group.is_leader:  # only now, when nothing is left that could stop the new run from being recorded
                if run.has_learned and not resumes:
                    log.warning("Starting '%s' anew. The earlier run is kept as '%s'.", run.name, run.set_aside().name)
                run.write(record)
        where = device if group.size == 1 else f"{group.size} × {device.type}"
        size, steps = counted(record.parameters, "parameter"), counted(record.total_steps, "step")
        log.info("Training '%s' on %s: %s, %s, %s.", run.name, where, size, data.describe(), steps)
        data.warn_of_pitfalls()
        schedule = config.training.epochs, config.training.steps
        if request.is_default and not resumes and device.type == "cpu" and schedule == (TrainingSettings.epochs, 0):
            log.warning(_SLOW_DEFAULT)
        record = fit(
            learner, run, record, min(request.max_steps or record.total_steps, record.total_steps), request.max_seconds
        )
        if record.effects and group.is_leader:
            effects = tuning.after(TrainedModel.read(run.model_file, device), record.effects)
            run.write(record := replace(record, effects=effects, effects_of=record.model_key))
        return TrainResult(run, record, already_done=False)


def inputs_of(dataset: Dataset, config: Config, data: TrainingData) -> Fingerprints:
    of_data = Fingerprints.current(dataset, config.features, data.splits_read)
    return replace(of_data, origin=origin_key(dataset.artifacts, config.training.init))


def _is_done(record: RunRecord, request: TrainRequest) -> bool:
    """As far as is asked for now. A kill may have come between a fine-tuning's last step and its scores."""
    is_there = (
        record.finished or record.step >= (request.max_steps or math.inf) or record.seconds >= request.max_seconds
    )
    return is_there and (not record.effects or record.effects_of == record.model_key)


def _new_record(learner: "Learner", dataset: Dataset, data: TrainingData, inputs: Fingerprints) -> RunRecord:
    parameters = sum(parameter.numel() for parameter in learner.network.parameters())
    clips = data.training_splits, len(data.training), data.held_out
    record = RunRecord(learner.model.config, inputs, *clips, parameters, learner.total_steps, dataset=dataset.name)
    return replace(record, dataset_id=dataset.id, vocabulary_size=len(learner.model.words))


def _announce(learner: "Learner", origin: "TrainedModel", tuning: FineTuning) -> None:
    config = learner.model.config
    new_words = counted(len(learner.model.words) - len(origin.words), "new word")
    log.info("Starting from '%s', with %s.", config.training.init, new_words)
    if config.data.replay and (names := " and ".join(each.name for each in tuning.earlier if each.data.training)):
        log.info("Against forgetting, %.0f%% of the clips are drawn from %s.", 100 * config.data.replay, names)
    if len(tuning.data.validation) < FEWEST_TO_CHOOSE_BY:
        clips = counted(len(tuning.data.validation), config.task.item)
        log.info("A validation of %s is too small to choose a model by, so the last step's is kept.", clips)


def _origin(artifacts: Artifacts, config: Config, run: Run, *, resumed: bool) -> "TrainedModel":
    from ..inference.exports import read_models
    from ..inference.models import CPU

    model = read_models(run.resume_file if resumed else find_model_file(artifacts, config.training.init), CPU)[0]
    require_same_shapes(model.config, config)
    return model


def _can_resume(artifacts: Artifacts, run: Run, config: Config, inputs: Fingerprints, renew: bool) -> bool:
    """False if a new run is to begin."""
    if not run.has_learned:
        return False
    way_out = f"Give this one another --name, or pass --restart, which keeps the old run as {run.name}.old-N."
    if (own := run.config) is None:
        raise AacpipeError(f"{run.folder} holds a model, but its run.json and resume.pt are damaged or gone. {way_out}")
    record, has_other_origin = run.read(), False
    if is_same_init(artifacts, own.training.init, config.training.init):
        own = replace(own, training=replace(own.training, init=config.training.init))
        has_other_origin = record is not None and record.inputs.has_other_origin(inputs.origin)
    if not has_other_origin and (other_settings := differences(own.identity, config.identity)):  # it inherits most
        raise AacpipeError(f"The run '{run.name}' has other settings: {'; '.join(other_settings)}. {way_out}")
    if record is None:
        log.warning("%s is damaged or gone. It is rebuilt, trusting that the data is the same.", run.record_file)
    elif changes := record.inputs.changes(inputs, config.task):
        cause = f"The run '{run.name}' {'is stale' if has_other_origin else 'was trained on other data'}: {changes}."
        if not renew:
            raise AacpipeError(f"{cause} {way_out}")
        log.info("%s", cause)
        return _bring_back(run, config, inputs)
    elif not run.can_go_on(record):
        raise AacpipeError(f"The run '{run.name}' can't go on: {run.resume_file} is gone. {way_out}")
    return True


def _bring_back(run: Run, config: Config, inputs: Fingerprints) -> bool:
    """Swap in a run of these very settings, data and origin that was set aside, if there is one."""
    for earlier in run.earlier_runs():
        record = earlier.read()
        if (
            record
            and (record.config.identity, record.inputs) == (config.identity, inputs)
            and earlier.can_go_on(record)
        ):
            log.warning("'%s' is '%s' again. The other is kept as '%s'.", earlier.name, run.name, run.set_aside().name)
            earlier.folder.rename(run.folder)
            return True
    return False
