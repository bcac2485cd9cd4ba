"""A network with its optimiser. Every random choice follows from the seed and the step, so resuming is exact."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...pipeline.base.devices import takes_bf16
from ...pipeline.base.errors import AacpipeError
from ..config.settings import Config
from ..inference.models import TrainedModel
from ..nets.network import Batch, LossTables, Network
from .batches import batch_source
from .data import TrainingData
from .group import Group
from .optimisation import Optimisation

_BATCHES_AHEAD = 2
_DROPOUT_STREAM = 1  # keeps dropout's seed apart from the batch's


@dataclass(frozen=True)
class Start:
    """What a fit begins with."""

    model: TrainedModel
    data: TrainingData
    mean_frame: np.ndarray  # fills the masks of augmentation
    frozen: torch.nn.Module | None = None  # a part of the network that doesn't learn
    keeps_last: bool = False  # the last step's model is kept, rather than the best on validation
    anchor: dict[str, Tensor] = field(default_factory=dict)  # weights that are needed after the last step

    @classmethod
    def untrained(cls, config: Config, data: TrainingData) -> "Start":
        """Start with random weights, and the statistics of the data's features."""
        text, (mean, deviation) = data.text, data.feature_statistics()
        torch.manual_seed(config.training.seed)
        model = TrainedModel.untrained(config, text.words, text.keywords, mean.shape, text.source_words, data.phrases)
        model.network.feature_mean.copy_(torch.from_numpy(mean))
        model.network.feature_deviation.copy_(torch.from_numpy(deviation))
        return cls(model, data, mean)


class Learner:
    def __init__(self, start: Start, device: torch.device, group: Group) -> None:
        model, data = start.model, start.data
        self.settings, self.device, self.group = model.config.training, device, group
        self.data, self.batches = data, batch_source(data, model.config, start.mean_frame)
        self.step, self.total_steps = 0, self.settings.total_steps(data.epoch)
        self.keeps_last, self.anchor = start.keeps_last or data.validates_on_training, start.anchor
        self.network = model.network.to(device).train()
        self._frozen = (start.frozen or torch.nn.Module()).requires_grad_(False)
        self.penalty: Callable[[Network], Tensor] | None = None  # a further loss, which needs no batch
        self._losses_of = group.synchronised(self.network)
        self._bf16 = takes_bf16(self.settings.precision, device)
        self._optimisation = Optimisation(self.network, self.settings, bf16=self._bf16)
        # What is validated and kept.
        self.model = replace(model, network=self._optimisation.averaged, clip_seconds=data.median_seconds)
        tables = data.text.caption_keyword_prior, data.text.meta_keyword_prior
        self.loss_tables = LossTables(*(torch.tensor(table, dtype=torch.float32, device=device) for table in tables))

    def batches_until(self, last_step: int) -> Generator[list[Batch], None, None]:
        """Yield the batches of the steps to come, each assembled in another thread while earlier ones are learned."""

        def assembled(step: int) -> list[Batch]:
            return [part.ready_for(self.device) for part in self.batches.training_batch(step, self.group)]

        ahead: deque[Future[list[Batch]]] = deque()
        with ThreadPoolExecutor(1) as thread:
            for step in range(self.step, last_step):
                ahead.append(thread.submit(assembled, step))
                if len(ahead) > _BATCHES_AHEAD:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()

    def learn_from(self, batches: list[Batch]) -> dict[str, Tensor]:
        """Take one step on the parts of a batch, and return its losses."""
        seeds = np.random.SeedSequence([self.settings.seed, self.step, self.group.rank, _DROPOUT_STREAM])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        self._frozen.eval()
        weights, totals = self.model.config.loss, dict[str, Tensor]()
        clips = sum(len(batch.frames) for batch in batches)
        if self.penalty:
            self.penalty(self.network).backward()
        for batch in batches:
            with nullcontext() if batch is batches[-1] else self.group.unsynchronised(self._losses_of):
                losses = self._losses_of(batch.to(self.device), self.step, self.loss_tables, weights, bf16=self._bf16)
                (losses["loss"] * (share := len(batch.frames) / clips)).backward()
            totals = {name: totals.get(name, 0) + share * loss.detach() for name, loss in losses.items()}
        self._optimisation.apply_gradients(self.step, self.total_steps)
        self.step += 1
        return totals

    def state(self) -> dict[str, Any]:
        learned = {"weights": self.network.state_dict(), "anchor": self.anchor, **self._optimisation.state()}
        return {**self.model.description(), "step": self.step, **learned}

    def restore(self, state: dict[str, Any]) -> None:
        now = self.model.description()
        if any(state[key] != now[key] for key in ("words", "keywords", "source_words")):
            raise AacpipeError("The vocabulary or the keywords have changed since this run began. Pass --restart.")
        self.step, self.anchor = state["step"], state["anchor"]
        self.network.load_state_dict(state["weights"])
        self._optimisation.restore(state)
