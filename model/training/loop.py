"""The training loop: steps, with reports, validations and checkpoints between them."""

import logging
import math
import signal
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from itertools import pairwise
from typing import NamedTuple

from torch import Tensor

from ...pipeline.base.atomic import publish
from ...pipeline.base.content_keys import key_of_bytes
from ...pipeline.base.progress import progress_bar
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.base.wording import counted, duration
from ..adapting.calibration import calibrate
from ..adapting.self_critical import self_critical_steps, train_self_critically
from ..config.settings import UnsuitableSettings
from ..inference.models import TrainedModel, as_checkpoint, read_checkpoint
from ..nets.attention import AttentionCaptioner
from ..runs.metrics import MetricsLog
from ..runs.record import FEWEST_TO_CHOOSE_BY, RunRecord, Validation
from ..runs.run import Run
from .learner import Learner
from .validation import is_better, pull_back, validate

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 15
_STEPS_TIMED = 4
_REPORT_SECONDS = 0.5  # reading a loss makes the CPU wait for a GPU, so fast steps are reported in bulk


class Snapshot(NamedTuple):
    validation: Validation
    weights: dict[str, Tensor]

    @classmethod
    def of(cls, model: TrainedModel, validation: Validation) -> "Snapshot":
        return cls(validation, {name: each.to("cpu", copy=True) for name, each in model.network.state_dict().items()})


def fit(learner: Learner, run: Run, record: RunRecord, last_step: int, max_seconds: float = math.inf) -> RunRecord:
    """Train from the run's checkpoint, if it has one, up to `last_step`, or until it has taken `max_seconds` in all."""
    group = learner.group
    saved = group.broadcast(read_checkpoint(run.resume_file) if group.is_leader and run.resume_file.exists() else None)
    best = None
    if saved:
        learner.restore(saved)
        best = saved["best"] and Snapshot(Validation(**saved["best"]["validation"]), saved["best"]["weights"])
        log.info("Resuming from step %d.", learner.step)
    supervisor = _Supervisor(learner, run, record, best, last_step) if group.is_leader else None
    if saved and saved.get("record", {}).get("stopped_early"):  # and was killed before writing its other files
        last_step = learner.step

    with (
        deferred_interrupts() as stop,
        progress_bar("Training", last_step, unit="step", done=learner.step) as bar,
        closing(learner.batches_until(last_step)) as batches,
    ):
        is_over = False
        while learner.step < last_step and not is_over and not group.any(stop.is_set()):
            losses = learner.learn_from(next(batches))
            if supervisor:
                supervisor.after_step(losses)
                bar.set_postfix_str(supervisor.latest_loss, refresh=False)
            is_over = group.any(bool(supervisor and (supervisor.has_stalled or supervisor.seconds >= max_seconds)))
            bar.update()
        bar.close()  # what follows may have a bar of its own
        if supervisor:
            record = supervisor.conclude() if is_over or learner.step >= last_step else supervisor.save()
        record = group.broadcast(record)  # nobody leaves before the checkpoint is safe
        if group.any(stop.is_set()):
            log.info("Saved step %d. The same command goes on from here.", learner.step)
            raise KeyboardInterrupt
    return record


class _Supervisor:
    """Keeps the run's files in step with the learner."""

    def __init__(self, learner: Learner, run: Run, record: RunRecord, best: Snapshot | None, last_step: int) -> None:
        self._learner, self._run, self._record, self._best = learner, run, record, best
        self._metrics = MetricsLog(run.metrics_file, run.folder / "tensorboard", learner.step)
        self._last_step = last_step
        self._unreported: dict[int, dict[str, Tensor]] = {}
        self._saved_at = self._reported_at = time.monotonic()
        self._began_at = time.monotonic() - record.seconds
        self._step_ends = [time.monotonic()]
        self.latest_loss = ""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began_at

    @property
    def has_stalled(self) -> bool:
        """A fine-tuning that is to be pulled back at its last step always gets there."""
        learner, settings = self._learner, self._learner.settings
        if not (settings.patience and self._best) or learner.anchor or learner.step == learner.total_steps:
            return False
        waited = learner.step - self._best.validation.step
        return waited >= settings.patience * settings.steps_between_validations(learner.data.epoch)

    def after_step(self, losses: dict[str, Tensor]) -> None:
        self._unreported[self._learner.step] = losses
        self._tell_duration()
        if time.monotonic() - self._reported_at > _REPORT_SECONDS:
            self._report()
        first_model = self._validation_is_due() and not self._best
        if self._validation_is_due():
            self._best = self._better_after_validating()
        is_due = first_model or time.monotonic() - self._saved_at > CHECKPOINT_SECONDS
        is_last = self._learner.step >= self._last_step or self.has_stalled
        if is_due and not is_last:  # or a kill could leave it finished, but not calibrated
            self.save()

    def conclude(self) -> RunRecord:
        """A stop between validations gets an extra one. That picks the model for now, but not for a continued run."""
        chosen = self._best if self._validation_is_due() else self._better_after_validating()
        model = self._learner.model
        if self.has_stalled:
            log.info(
                "Stopping early, after %s without a better model.",
                counted(model.config.training.patience, "validation"),
            )
            self._record = replace(self._record, stopped_early=True)
        if chosen and model.config.task is CAPTIONING:
            network = model.network.copy().eval()
            network.load_state_dict(chosen.weights)
            model = replace(model, network=network)
            is_finished = self.has_stalled or self._learner.step == self._learner.total_steps
            if is_finished and model.config.training.self_critical_steps:
                chosen = self._better_after_self_criticism(model, chosen)
                network.load_state_dict(chosen.weights)
                network.eval()
            model = replace(model, calibration=calibrate(model, self._learner.sources))
        return self.save(chosen, model)

    def save(self, chosen: Snapshot | None = None, described: TrainedModel | None = None) -> RunRecord:
        """The resume file comes first and is complete in itself: after a kill, the other two are made again from it."""
        self._report()
        state, chosen = self._learner.state(), chosen or self._best
        if not all(value.isfinite().all() for value in state["weights"].values()):
            raise self._divergence(self._learner.step)
        best = self._best and {"validation": asdict(self._best.validation), "weights": self._best.weights}
        self._record = replace(self._record, step=self._learner.step, diverged_at=None, seconds=round(self.seconds, 2))
        if chosen:
            model = as_checkpoint((described or self._learner.model).description() | {"weights": chosen.weights})
            self._record = replace(self._record, best=chosen.validation, model_key=key_of_bytes(model))
        publish(self._run.resume_file, as_checkpoint(state | {"best": best, "record": asdict(self._record)}))
        if chosen:
            publish(self._run.model_file, model)
        self._run.write(self._record)
        self._saved_at = time.monotonic()
        return self._record

    def _tell_duration(self) -> None:
        ends, left = self._step_ends, self._learner.total_steps - self._learner.step
        if len(ends) > _STEPS_TIMED:
            return
        ends.append(time.monotonic())
        if left and (len(ends) > _STEPS_TIMED or self._learner.step == self._last_step):
            pace = statistics.median_low(later - earlier for earlier, later in pairwise(ends))  # the first is slow
            log.info(
                "At this pace, the %s to go take about %s, plus validation.",
                counted(left, "step"),
                duration(left * pace),
            )

    def _validation_is_due(self) -> bool:
        learner = self._learner
        every = learner.settings.steps_between_validations(learner.data.epoch)
        return learner.step % every == 0 or learner.step == learner.total_steps

    def _report(self) -> None:
        for step, losses in self._unreported.items():
            values = {name: round(loss.item(), 6) for name, loss in losses.items()}
            if not math.isfinite(values["loss"]):
                raise self._divergence(step)
            rate = self._learner.settings.learning_rate_at(step - 1, self._learner.total_steps)
            self._metrics.add({"step": step, "learning_rate": rate, **values})
            self.latest_loss = f"loss {values['loss']:.3f}"
        self._unreported.clear()
        self._reported_at = time.monotonic()

    def _better_after_validating(self) -> Snapshot:
        self._report()
        learner, best = self._learner, self._best
        if is_pulled_back := bool(learner.anchor) and learner.step == learner.total_steps:
            share = pull_back(learner.model, learner.anchor, learner.data, learner.batches)
            log.info("Against forgetting, %.0f%% of the change to the weights is kept.", 100 * share)
        result = validate(learner.model, learner.data, learner.batches, learner.step)
        if not math.isfinite(result.word_loss):
            raise self._divergence(learner.step)
        self._metrics.add({"step": result.step, **result.as_metrics()})
        is_few = len(learner.data.validation) < FEWEST_TO_CHOOSE_BY
        takes_last = is_pulled_back or learner.data.validates_on_training or (is_few and bool(learner.settings.init))
        improved = not best or takes_last or is_better(result, best.validation, learner.settings.select_by)
        remark = " (best)" if improved and not (is_few or takes_last) else ""
        remark = " (worse than chance)" if self._record.is_worse_than_chance(result) else remark
        log.info("Step %d: validation %s, word loss %.3f%s", result.step, result.describe(), result.word_loss, remark)
        if best and not improved:
            return best
        return Snapshot.of(learner.model, result)

    def _better_after_self_criticism(self, model: TrainedModel, chosen: Snapshot) -> Snapshot:
        data, batches, before = self._learner.data, self._learner.batches, chosen.validation.cider_d or 0
        objections = {
            "it is for the attention network": not isinstance(model.network, AttentionCaptioner),
            "there are too few validation clips to tell if it helps": len(data.validation) < FEWEST_TO_CHOOSE_BY,
            "CIDEr-D is above training.self_critical_below": before >= model.config.training.self_critical_below,
        }
        if objection := next((why for why, holds in objections.items() if holds), None):
            log.info("Self-critical training is left out, as %s.", objection)
            return chosen
        assert isinstance(model.network, AttentionCaptioner)
        steps = self_critical_steps(model.config, data)
        train_self_critically(model.network, model.config, data, batches, steps)
        result = replace(validate(model, data, batches, chosen.validation.step), self_critical_steps=steps)
        self._metrics.add({"step": self._learner.step + steps, **result.as_metrics()})
        helped = (result.cider_d or 0) > before
        verdict = "" if helped else " That is no better, so it is undone."
        log.info(
            "Self-critical training of step %d, for %s: validation %s.%s",
            result.step,
            counted(steps, "step"),
            result.describe(),
            verdict,
        )
        return Snapshot.of(model, result) if helped else chosen

    def _divergence(self, step: int) -> UnsuitableSettings:
        self._run.write(replace(self._record, diverged_at=step))
        kept = f"The last good checkpoint stays in {self._run.folder}. " if self._run.resume_file.exists() else ""
        return UnsuitableSettings(
            f"Training diverged: the loss is not finite at step {step}. {kept}"
            "Pass --restart with a lower training.learning_rate, or with training.max_gradient_norm=1."
        )


@contextmanager
def deferred_interrupts() -> Iterator[threading.Event]:
    """A first Ctrl-C or SIGTERM sets the event, so that the step can be saved. A second one interrupts at once."""
    asked_to_stop = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield asked_to_stop
        return

    def handle(*_: object) -> None:
        if asked_to_stop.is_set():
            raise KeyboardInterrupt
        asked_to_stop.set()

    earlier = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked_to_stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
