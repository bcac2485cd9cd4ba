"""A network with its optimiser. Every random choice follows from the seed and the step, so resuming is exact."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...pipeline.errors import AacpipeError
from ..nets.batch import Batch
from ..nets.ntt import LossTables
from .batches import BatchSource
from .checkpoint import TrainedModel
from .config import Config
from .data import TrainingData
from .team import Team

_DROPOUT_STREAM = 1  # keeps dropout's seed apart from the batch's


class Learner:
    def __init__(self, config: Config, data: TrainingData, device: torch.device, team: Team) -> None:
        self.settings, self.data, self.device, self.team = config.training, data, device, team
        self.batches = BatchSource(data, config)
        self.total_steps = self.settings.total_steps(len(data.training))
        self.step = 0

        torch.manual_seed(self.settings.seed)
        self.model = TrainedModel.untrained(config, data.text.words, data.text.keywords)
        self.network = self.model.network.to(device)
        mean, deviation = data.feature_statistics()
        self.network.feature_mean.copy_(torch.from_numpy(mean))
        self.network.feature_deviation.copy_(torch.from_numpy(deviation))
        self._losses_of = team.synchronised(self.network)
        self._optimizer = torch.optim.AdamW(
            self.network.parameters(), weight_decay=self.settings.weight_decay, fused=device.type != "mps" or None
        )
        tables = data.text.caption_keyword_prior, data.text.meta_keyword_prior, data.text.cooccurrence
        self.loss_tables = LossTables(*(torch.tensor(table, dtype=torch.float32, device=device) for table in tables))

    def next_batch(self) -> Batch:
        return self.batches.training_batch(self.step, self.team)

    def learn_from(self, batch: Batch) -> dict[str, Tensor]:
        """Take one step, and return its losses."""
        seeds = np.random.SeedSequence([self.settings.seed, self.step, self.team.rank, _DROPOUT_STREAM])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        self._optimizer.param_groups[0]["lr"] = self.settings.learning_rate_at(self.step, self.total_steps)
        bf16 = self.settings.precision == "bf16"
        try:
            losses = self._losses_of(
                batch.to(self.device), self.step, self.loss_tables, self.model.config.loss, bf16=bf16
            )
            losses["loss"].backward()
        except torch.OutOfMemoryError as error:
            raise AacpipeError(f"{self.device} is out of memory. Free some, or lower training.batch_size.") from error
        if self.settings.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.settings.max_gradient_norm)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.step += 1
        return {name: loss.detach() for name, loss in losses.items()}

    def state(self) -> dict[str, Any]:
        learned = {"weights": self.network.state_dict(), "optimizer": self._optimizer.state_dict()["state"]}
        return {**self.model.description(), "step": self.step, **learned}

    def restore(self, state: dict[str, Any]) -> None:
        if (state["words"], state["keywords"]) != (self.model.words, self.model.keywords):
            raise AacpipeError("The vocabulary or the keywords have changed since this run began. Pass --restart.")
        self.step = state["step"]
        self.network.load_state_dict(state["weights"])
        # How the optimiser computes depends on the device, so only what it has learned is taken over.
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state["optimizer"]})
