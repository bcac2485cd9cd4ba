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
from typing import Any, NamedTuple

from torch import Tensor

from ...pipeline.base.atomic import publish
from ...pipeline.base.content_keys import key_of_bytes
from ...pipeline.base.progress import progress_bar
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.base.wording import counted, duration
from ..config.settings import UnsuitableSettings
from ..inference.models import TrainedModel, as_checkpoint
from ..runs.metrics import MetricsLog
from ..runs.record import FEWEST_TO_CHOOSE_BY, RunRecord, Validation
from ..runs.run import Run
from .learner import Learner
from .validation import is_better, validate

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 15
_STEPS_TIMED = 4
_REPORT_SECONDS = 0.5  # reading a loss makes the CPU wait for a GPU, so fast steps are reported in bulk


def fit(learner: Learner, monitor: "Monitor | None", last_step: int, stop: threading.Event) -> None:
    """Take steps until `last_step`, until the monitor ends them, or until `stop` is set in any process."""
    with (
        progress_bar("Training", last_step, unit="step", done=learner.step) as bar,
        closing(learner.batches_until(last_step)) as batches,
    ):
        while not learner.group.any(stop.is_set() or bool(monitor and monitor.is_over)):
            losses = learner.learn_from(next(batches))
            if monitor:
                monitor.after_step(losses)
                bar.set_postfix_str(monitor.latest_loss, refresh=False)
            bar.update()


class Snapshot(NamedTuple):
    validation: Validation
    weights: dict[str, Tensor]


class Monitor:
    """Reports, validates and saves between a learner's steps. Only the leader of a group has one."""

    def __init__(
        self,
        learner: Learner,
        run: Run,
        record: RunRecord,
        saved: dict[str, Any] | None,
        last_step: int,
        max_seconds: float,
    ) -> None:
        self._learner, self._run, self._last_step, self._max_seconds = learner, run, last_step, max_seconds
        self.record, self.latest_loss = record, ""
        self.metrics = MetricsLog(run.metrics_file, run.folder / "tensorboard", learner.step)
        self._interval = learner.settings.steps_between_validations(learner.data.epoch, len(learner.data.validation))
        self._best: Snapshot | None = None
        if best := saved and saved["best"]:
            self._best = Snapshot(Validation(**best["validation"]), best["weights"])
        self._is_validated = bool(self._best) and self._validation_is_due  # this step
        self._unreported: dict[int, dict[str, Tensor]] = {}
        self._saved_at = self._reported_at = time.monotonic()
        self._began_at = time.monotonic() - record.seconds
        self._step_ends = [time.monotonic()]

    @property
    def is_over(self) -> bool:
        return self._learner.step >= self._last_step or self._has_stalled or self._seconds >= self._max_seconds

    def after_step(self, losses: dict[str, Tensor]) -> None:
        self._unreported[self._learner.step], self._is_validated = losses, False
        self._tell_duration()
        if time.monotonic() - self._reported_at > _REPORT_SECONDS:
            self._report()
        had_model = bool(self._best)
        if self._validation_is_due and self._learner.step < self._learner.total_steps:  # `chosen_model` does the last
            self._best = self._better_after_validating(decodes=self._learner.settings.select_by == "cider_d")
        is_due = bool(self._best) != had_model or time.monotonic() - self._saved_at > CHECKPOINT_SECONDS
        if is_due and not self.is_over:
            self.save()

    def chosen_model(self, *, takes_last: bool = False) -> tuple[TrainedModel, Validation]:
        """Return a copy of the best model, once the fit is over.

        A stop between validations gets an extra one. That picks the model for now, but not for a continued run.
        """
        learner = self._learner
        chosen = (
            self._best if self._best and self._is_validated else self._better_after_validating(takes_last=takes_last)
        )
        if self._validation_is_due:
            self._best = chosen
        if self._has_stalled:
            validations = counted(learner.settings.patience, "validation")
            log.info("Stopping early, after %s without a better model.", validations)
        self.record = replace(self.record, step=learner.step, stopped_early=self._has_stalled)
        network = learner.model.network.copy().eval()
        network.load_state_dict(chosen.weights)
        model, validation = replace(learner.model, network=network), chosen.validation
        if validation.cider_d is None and model.config.task is CAPTIONING:  # it was chosen by its loss alone
            validation = validate(model, learner.data, learner.batches, validation.step, decodes=True)
        return model, validation

    def save(self, model: TrainedModel | None = None, validation: Validation | None = None) -> RunRecord:
        """Save the run, with this model or else the best so far.

        The resume file comes first and is complete in itself: after a kill, the other two are made again from it.
        """
        self._report()
        learner, best = self._learner, self._best
        state, chosen = learner.state(), Snapshot(validation, _weights_of(model)) if model and validation else best
        if not all(weights.isfinite().all() for weights in state["weights"].values()):
            raise self._divergence(learner.step)
        self.record = replace(self.record, step=learner.step, diverged_at=None, seconds=round(self._seconds, 2))
        if chosen:
            model_file = as_checkpoint((model or learner.model).description() | {"weights": chosen.weights})
            self.record = replace(self.record, best=chosen.validation, model_key=key_of_bytes(model_file))
        state["best"] = best and {"validation": asdict(best.validation), "weights": best.weights}
        publish(self._run.resume_file, as_checkpoint(state | {"record": asdict(self.record)}))
        if chosen:
            publish(self._run.model_file, model_file)
        self._run.write(self.record)
        self._saved_at = time.monotonic()
        return self.record

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._began_at

    @property
    def _validation_is_due(self) -> bool:
        return self._learner.step % self._interval == 0 or self._learner.step == self._learner.total_steps

    @property
    def _has_stalled(self) -> bool:
        """Whether patience has run out. A fit with an anchor always goes on to its last step."""
        learner, patience = self._learner, self._learner.settings.patience
        if not (patience and self._best) or learner.anchor or learner.step == learner.total_steps:
            return False
        return learner.step - self._best.validation.step >= patience * self._interval

    def _tell_duration(self) -> None:
        ends, left = self._step_ends, self._learner.total_steps - self._learner.step
        if len(ends) > _STEPS_TIMED:
            return
        ends.append(time.monotonic())
        if left and (len(ends) > _STEPS_TIMED or self._learner.step == self._last_step):
            pace = statistics.median_low(later - earlier for earlier, later in pairwise(ends))  # the first is slow
            steps = counted(left, "step")
            log.info("At this pace, the %s to go take about %s, plus validation.", steps, duration(left * pace))

    def _report(self) -> None:
        for step, losses in self._unreported.items():
            values = {name: round(loss.item(), 6) for name, loss in losses.items()}
            if not math.isfinite(values["loss"]):
                raise self._divergence(step)
            rate = self._learner.settings.learning_rate_at(step - 1, self._learner.total_steps)
            self.metrics.add({"step": step, "learning_rate": rate, **values})
            self.latest_loss = f"loss {values['loss']:.3f}"
        self._unreported.clear()
        self._reported_at = time.monotonic()

    def _better_after_validating(self, *, takes_last: bool = False, decodes: bool = True) -> Snapshot:
        self._report()
        learner, best, self._is_validated = self._learner, self._best, True
        result = validate(learner.model, learner.data, learner.batches, learner.step, decodes=decodes)
        if not math.isfinite(result.word_loss):
            raise self._divergence(learner.step)
        self.metrics.add({"step": result.step, **result.as_metrics()})
        takes_last |= learner.keeps_last
        improved = not best or takes_last or is_better(result, best.validation, learner.settings.select_by)
        is_telling = not takes_last and len(learner.data.validation) >= FEWEST_TO_CHOOSE_BY
        remark = " (best)" if improved and is_telling else ""
        remark = " (worse than chance)" if self.record.is_worse_than_chance(result) else remark
        log.info("Step %d: validation %s, word loss %.3f%s", result.step, result.describe(), result.word_loss, remark)
        return best if best and not improved else Snapshot(result, _weights_of(learner.model))

    def _divergence(self, step: int) -> UnsuitableSettings:
        self._run.write(replace(self.record, diverged_at=step))
        kept = f"The last good checkpoint stays in {self._run.folder}. " if self._run.resume_file.exists() else ""
        return UnsuitableSettings(
            f"Training diverged: the loss is not finite at step {step}. {kept}"
            "Pass --restart with a lower training.learning_rate, or with training.max_gradient_norm=1."
        )


def _weights_of(model: TrainedModel) -> dict[str, Tensor]:
    return {name: weights.to("cpu", copy=True) for name, weights in model.network.state_dict().items()}


@contextmanager
def deferred_interrupts() -> Iterator[threading.Event]:
    """Set an event at the first Ctrl-C or SIGTERM, so that the step can be saved. A second one interrupts at once."""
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
