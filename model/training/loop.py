"""The training loop. Every random choice follows from the seed and the step, so a resumed run is the same run."""

import logging
import math
import time
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...pipeline.errors import AacpipeError
from ...pipeline.progress import progress_bar
from ..nets.batch import Batch
from ..nets.ntt import LossTables
from .batches import BatchSource
from .checkpoint import TrainedModel, read_checkpoint, write_checkpoint
from .config import Config
from .data import TrainingData
from .interrupts import deferred_interrupts
from .metrics_log import MetricsLog
from .runs import Run, RunRecord, Validation
from .validation import is_better, validate

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 20
_REPORT_SECONDS = 0.5  # reading a loss makes the CPU wait for a GPU, so fast steps are reported in bulk


class Snapshot(NamedTuple):
    validation: Validation
    weights: dict[str, Tensor]


class Trainer:
    def __init__(self, config: Config, data: TrainingData, device: torch.device) -> None:
        self.settings, self.data, self.device = config.training, data, device
        self.batches = BatchSource(data, config)
        self.total_steps = self.settings.total_steps(len(data.training))
        torch.manual_seed(self.settings.seed)
        self.model = TrainedModel.untrained(config, data.text.words, data.text.keywords)
        self.network = self.model.network.to(device)
        self.optimizer = torch.optim.AdamW(
            self.network.parameters(), weight_decay=self.settings.weight_decay, fused=device.type != "mps" or None
        )
        tables = data.text.caption_keyword_prior, data.text.meta_keyword_prior, data.text.cooccurrence
        self.loss_tables = LossTables(*(torch.tensor(table, dtype=torch.float32, device=device) for table in tables))
        self.step = 0
        self.best: Snapshot | None = None
        self._unreported: list[tuple[int, dict[str, Tensor]]] = []

    def fit(self, run: Run, record: RunRecord, max_steps: int | None) -> RunRecord:
        """Train from the run's checkpoint, if it has one, to the end of the schedule or to `max_steps`."""
        mean, deviation = self.data.feature_statistics()
        self.network.feature_mean.copy_(torch.from_numpy(mean))
        self.network.feature_deviation.copy_(torch.from_numpy(deviation))
        if run.resume_file.exists():
            self._restore(run)
        metrics = MetricsLog(run.metrics_file, self.step)
        last_step = min(max_steps or self.total_steps, self.total_steps)
        validate_every = self.settings.validate_every or self.settings.epoch_steps(len(self.data.training))
        saved_at = reported_at = time.monotonic()

        with deferred_interrupts() as stop, progress_bar("Training", last_step, unit="step", done=self.step) as bar:
            while self.step < last_step and not stop.is_set():
                self.learn_from(self.batches.training_batch(self.step))
                validating = self.step % validate_every == 0 or self.step == self.total_steps
                saving = time.monotonic() - saved_at > CHECKPOINT_SECONDS or (validating and not self.best)
                if validating or saving or time.monotonic() - reported_at > _REPORT_SECONDS:
                    bar.set_postfix_str(f"loss {self._report_losses(run, metrics):.3f}", refresh=False)
                    reported_at = time.monotonic()
                if validating:
                    self.best = self._validated(run, metrics)
                if saving and self.step < last_step:
                    self._save(run, record, self.best)
                    saved_at = time.monotonic()
                bar.update()

            self._report_losses(run, metrics)
            if self.step < last_step:
                self._save(run, record, self.best)
                log.info("Saved step %d. The same command goes on from here.", self.step)
                raise KeyboardInterrupt
            # A stop between validations gets an extra one. It picks the model for now, but not for a continued run.
            on_schedule = self.step % validate_every == 0 or self.step == self.total_steps
            return self._save(run, record, self.best if on_schedule else self._validated(run, metrics))

    def learn_from(self, batch: Batch) -> None:
        dropout_seed = np.random.SeedSequence([self.settings.seed, self.step]).generate_state(1)[0]
        torch.manual_seed(int(dropout_seed))
        self.optimizer.param_groups[0]["lr"] = self.settings.learning_rate_at(self.step, self.total_steps)
        losses = self.network(batch.to(self.device), self.step, self.loss_tables, self.model.config.loss)
        losses["loss"].backward()
        if self.settings.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.settings.max_gradient_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.step += 1
        self._unreported.append((self.step, {name: loss.detach() for name, loss in losses.items()}))

    def _report_losses(self, run: Run, metrics: MetricsLog) -> float:
        """Log the steps since the last call, and return the latest loss."""
        loss = math.nan
        for step, losses in self._unreported:
            values = {name: round(value.item(), 6) for name, value in losses.items()}
            loss = values["loss"]
            if not math.isfinite(loss):
                raise self._divergence(run, step)
            rate = self.settings.learning_rate_at(step - 1, self.total_steps)
            metrics.add([{"step": step, "learning_rate": rate, **values}])
        self._unreported.clear()
        return loss

    def _validated(self, run: Run, metrics: MetricsLog) -> Snapshot:
        """Validate the network, and return the better of it and the best so far."""
        validation = validate(self.model, self.data, self.batches, self.step)
        if not math.isfinite(validation.word_loss):
            raise self._divergence(run, self.step)
        scores = {"validation_cider_d": validation.cider_d, "validation_word_loss": validation.word_loss}
        metrics.add([{"step": self.step, **scores}])
        improved = is_better(validation, self.best.validation if self.best else None, self.settings.select_by)
        line = "Step %d: validation CIDEr-D %.3f, word loss %.3f%s"
        log.info(line, self.step, validation.cider_d, validation.word_loss, " (best)" if improved else "")
        if self.best and not improved:
            return self.best
        return Snapshot(
            validation, {name: value.to("cpu", copy=True) for name, value in self.network.state_dict().items()}
        )

    def _save(self, run: Run, record: RunRecord, chosen: Snapshot | None) -> RunRecord:
        """The resume file comes first and is complete in itself; the other two are made again from it after a kill."""
        weights = self.network.state_dict()
        if not all(value.isfinite().all() for value in weights.values()):
            raise self._divergence(run, self.step)
        best = self.best and {"validation": asdict(self.best.validation), "weights": self.best.weights}
        state = {"step": self.step, "weights": weights, "optimizer": self.optimizer.state_dict()["state"], "best": best}
        write_checkpoint(run.resume_file, state)
        if chosen:
            self.model.write(run.model_file, chosen.weights)
        record = replace(record, step=self.step, best=chosen.validation if chosen else record.best)
        run.write(record)
        return record

    def _restore(self, run: Run) -> None:
        state = read_checkpoint(run.resume_file)
        self.step = state["step"]
        self.network.load_state_dict(state["weights"])
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["optimizer"]})
        if state["best"]:
            self.best = Snapshot(Validation(**state["best"]["validation"]), state["best"]["weights"])
        log.info("Resuming from step %d.", self.step)

    def _divergence(self, run: Run, step: int) -> AacpipeError:
        kept = f"The last good checkpoint stays in {run.folder}. " if run.resume_file.exists() else ""
        return AacpipeError(
            f"Training diverged: the loss is not finite at step {step}. {kept}"
            "Start again with a lower training.learning_rate, or with training.max_gradient_norm=1."
        )
