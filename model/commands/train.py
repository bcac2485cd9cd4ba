"""The `train` stage: decide whether a run is new, resumed or done, and see it through."""

import logging
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from typing import Any

from ...pipeline.base.atomic import sole_writer
from ...pipeline.base.devices import choose_device
from ...pipeline.base.errors import AacpipeError, explaining_memory
from ...pipeline.base.settings import differences
from ...pipeline.base.wording import aligned, counted
from ...pipeline.corpora.corpus import ClipId
from ..adapting.origin import is_same_origin, origin_key
from ..config.settings import Config, TrainingSettings
from ..runs.record import Fingerprints, RunRecord
from ..runs.run import Run
from ..scoring.metric import figure, title
from ..training.data import TrainingData
from ..training.group import Group
from .train_request import Plan, refusal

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
        record = self.record
        progress = ("parameters", "step", "total_steps", "finished", "stopped_early", "verdict")
        summary = {"run": self.run.name, "folder": str(self.run.folder)} | {
            key: getattr(record, key) for key in progress
        }
        return summary | {"best": record.best and asdict(record.best), "effects": list(map(asdict, record.effects))}

    def describe(self) -> str:
        record, best = self.record, self.record.best
        reached = "finished" if record.finished else f"at step {record.step:,} of {record.total_steps:,}"
        reached += f" (stopped early, at step {record.step:,})" if record.stopped_early else ""
        already = "already " if self.already_done else ""
        sentences = [f"Run '{self.run.name}' is {already}{reached}, in {self.run.folder}."]
        if record.is_by_example:
            examples, origin = counted(record.training_clips, "example"), record.config.training.init
            sentences.append(f"It keeps {examples}, and describes what is unlike them as '{origin}' does.")
        if best:
            refined = f" and {counted(best.self_critical_steps, 'self-critical step')}" * bool(best.self_critical_steps)
            sentences.append(f"Its model is that of step {best.step:,}{refined}, with validation {best.describe()}.")
        effects = f"\n{_effects_as_text(record)}" if record.effects else ""
        return "\n".join(filter(None, [" ".join(sentences), record.verdict, effects]))


@explaining_memory("Free some, or lower training.batch_size or network.hidden.")
def train(plan: Plan, *, renew: bool = False) -> TrainResult:
    """Train or resume a run. One whose data or origin changed is refused or, with `renew`, set aside."""
    workspace, run, config, request = plan.workspace, plan.run, plan.config, plan.request
    data, group = TrainingData.read(plan.dataset, config), Group.from_environment()
    inputs = inputs_of(plan, data)
    if group.size > config.training.batch_size:
        raise AacpipeError(f"{group.size} processes can't share a batch of {config.training.batch_size}. Start fewer.")
    lock = sole_writer(run.folder, wait=False, lock_in=workspace.locks / run.folder.relative_to(workspace.root))
    with group.joined(), lock if group.is_leader else nullcontext():
        # `train --name` asks for the run as it began, whatever has become of its origin.
        asked = replace(inputs, origin="") if request.is_default and not renew else inputs
        resumes = group.is_leader and not request.restart and _can_resume(plan, asked, renew)
        record = run.read() if resumes else None
        if record and not run.intact_record():
            log.warning("%s was damaged or gone, and is rebuilt from %s.", run.record_file, run.resume_file.name)
            run.write(record)
        resumes, record, has_model = group.broadcast((resumes, record, record and run.has_model_of(record)))
        if record:
            data = data.holding_out(record.held_out, plan.dataset, config)
            _warn_of_split_groups(run, data, plan.dataset.listing.groups)
        max_steps = request.max_steps or sys.maxsize
        if (
            record
            and has_model
            and (record.finished or record.step >= max_steps or record.seconds >= request.max_seconds)
        ):
            return TrainResult(run, record, already_done=True)

        from ..adapting.phases import prepare  # a run with nothing to do never loads torch

        device = choose_device(request.device, group.local_rank if group.size > 1 else None)
        training = prepare(workspace, plan.dataset, config, data, run if resumes else None, device, group)
        if record is None:
            record = training.new_record(inputs, plan.preset)
            if group.is_leader:  # only now, when nothing is left that could stop the new run from being recorded
                if run.has_learned and not resumes:
                    log.warning("Starting '%s' anew. The earlier run is kept as '%s'.", run.name, run.set_aside().name)
                run.write(record)
        if not record.is_by_example:
            _announce(plan, record, data, str(device) if group.size == 1 else f"{group.size} × {device.type}")
        is_full_schedule = (config.training.epochs, config.training.steps) == (TrainingSettings.epochs, 0)
        if request.is_default and not resumes and device.type == "cpu" and is_full_schedule:
            log.warning(_SLOW_DEFAULT)
        record = training.carry_out(run, record, min(max_steps, record.total_steps), request.max_seconds)
        return TrainResult(run, record, already_done=False)


def _announce(plan: Plan, record: RunRecord, data: TrainingData, where: str) -> None:
    """Say what is about to be trained, and what of the data it won't learn."""
    config, size, steps = plan.config, counted(record.parameters, "parameter"), counted(record.total_steps, "step")
    log.info("Training '%s' on %s: %s, %s, %s.", plan.run.name, where, size, data.describe(), steps)
    data.warn_of_pitfalls()
    if config.text.tokens == "words" and not (data.text.keywords or config.training.init):
        log.warning("No keyword is frequent enough (text.min_keyword_count), so none is learned.")
    most = config.network.max_words
    if too_long := int((data.text.caption_length > most).sum()):
        texts = counted(too_long, config.task.label)
        log.warning("Training cuts %s off after %d tokens. network.max_words allows more.", texts, most)


def _warn_of_split_groups(run: Run, data: TrainingData, groups: Mapping[ClipId, str]) -> None:
    trained_on = {groups[clip] for clip in data.training if clip in groups}
    if shared := sum(groups.get(clip) in trained_on for clip in data.held_out):
        message = "'%s' keeps its hold-out, in which %s a group with training. --restart chooses anew."
        log.warning(message, run.name, f"{counted(shared, 'clip')} {'shares' if shared == 1 else 'share'}")


def inputs_of(plan: Plan, data: TrainingData) -> Fingerprints:
    of_data = Fingerprints.current(plan.dataset, plan.config.features, data.splits_read)
    return replace(of_data, origin=origin_key(plan.workspace, plan.config.training.init))


def _can_resume(plan: Plan, inputs: Fingerprints, renew: bool) -> bool:
    """Tell whether the run goes on, rather than beginning anew. Raise if it may do neither."""
    run, config = plan.run, plan.config
    if not run.has_learned:
        return False
    if (stored := run.config) is None:
        raise refusal(run, f"{run.folder} holds a model, but its run.json and resume.pt are damaged or gone.")
    record, has_other_origin = run.read(), False
    if is_same_origin(plan.workspace, stored.training.init, config.training.init):
        stored = replace(stored, training=replace(stored.training, init=config.training.init))
        has_other_origin = record is not None and record.inputs.has_other_origin(inputs.origin)
    if not has_other_origin and (changed := differences(stored.identity, config.identity)):  # most are the origin's
        raise refusal(run, f"The run '{run.name}' has other settings: {'; '.join(changed)}.")
    if record is None:
        log.warning("%s is damaged or gone. It is rebuilt, trusting that the data is the same.", run.record_file)
    elif changes := record.inputs.changes(inputs, config.task):
        cause = f"The run '{run.name}' {'is stale' if has_other_origin else 'was trained on other data'}: {changes}."
        if not renew:
            raise refusal(run, cause)
        log.info("%s", cause)
        return _bring_back(run, config, inputs)
    elif not run.can_go_on(record):
        raise refusal(run, f"The run '{run.name}' can't go on: {run.resume_file} is gone.")
    return True


def _bring_back(run: Run, config: Config, inputs: Fingerprints) -> bool:
    """Swap in a run of these very settings, data and origin that was set aside, if there is one."""
    for earlier in run.earlier_runs():
        record = earlier.read()
        if not record or (record.config.identity, record.inputs.origin) != (config.identity, inputs.origin):
            continue
        if not record.inputs.changes(inputs, config.task) and earlier.can_go_on(record):
            log.warning("'%s' is '%s' again. The other is kept as '%s'.", earlier.name, run.name, run.set_aside().name)
            earlier.folder.rename(run.folder)
            return True
    return False


def _effects_as_text(record: RunRecord) -> str:
    """Return a table of the scores before and after, with a heading wherever the metric changes."""
    task, rows = record.config.task, []
    for metric, effects in groupby(record.effects, lambda effect: effect.metric or task.metric):
        rows.append([title(metric), f"{task.item}s", "before", "after"])
        for effect in effects:
            scores = ("–" if score is None else figure(metric, score, 3) for score in (effect.before, effect.after))
            rows.append([f"{effect.dataset} ({effect.role})", f"{effect.clips:,}", *scores])
    return "\n".join(aligned(rows))
