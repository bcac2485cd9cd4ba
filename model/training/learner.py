"""A network with its optimiser. Every random choice follows from the seed and the step, so resuming is exact."""

from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.text.vocabulary import SPECIAL_WORDS
from ..config.settings import Config
from ..inference.models import TrainedModel
from ..nets.batch import Batch
from ..nets.network import LossTables
from .batches import batch_source
from .data import TrainingData
from .group import Group
from .guide import guide_of
from .optimisation import Optimisation

_FEWEST_TO_HEAR_ANEW = 200  # clips
_BATCHES_AHEAD = 2
_DROPOUT_STREAM = 1  # keeps dropout's seed apart from the batch's


class Learner:
    def __init__(
        self,
        config: Config,
        data: TrainingData,
        device: torch.device,
        group: Group,
        origin: TrainedModel | None = None,
        earlier: Sequence[TrainingData] = (),
    ) -> None:
        """With an `origin`, the network starts as that model, and knows its words and keywords besides the data's."""
        self.settings, self.device, self.group = config.training, device, group
        self.step, self.sources = 0, [data, *(earlier if config.data.replay else ())]

        torch.manual_seed(self.settings.seed)
        (mean, deviation), own_clips = data.feature_statistics(), len(data.training)
        if origin:
            data = replace(data, text=data.text.with_more_words(origin.words, data.training_splits))
            data = replace(data, text=replace(data.text, source_words=list(origin.source_words)))
            data = data.with_replay(earlier, config)
            model = grown(origin, config, data.text.words, data.text.keywords)
        else:
            text = data.text
            model = TrainedModel.untrained(config, text.words, text.keywords, mean.shape, text.source_words)
            model.network.feature_mean.copy_(torch.from_numpy(mean))
            model.network.feature_deviation.copy_(torch.from_numpy(deviation))
        self.total_steps = self.settings.total_steps(data.epoch)
        self.data, self.batches = data, batch_source(data, config, mean)
        self.network = model.network.to(device).train()
        # With nothing to replay, the origin's weights are all that is left of what it learned. And even beside replay,
        # a few clips that are drawn again and again claim whatever was recorded like them.
        is_few = own_clips < _FEWEST_TO_HEAR_ANEW
        is_anchored = origin and config.data.replay and (not earlier or (is_few and len(data.training) > own_clips))
        self.anchor = {name: each.clone() for name, each in self.network.state_dict().items()} if is_anchored else {}
        self._frozen = torch.nn.Module()
        if is_anchored and is_few:
            self._frozen = getattr(self.network, "front", self._frozen).requires_grad_(False)
        self._losses_of = group.synchronised(self.network)
        self._optimisation = Optimisation(self.network, self.settings)
        guide = guide_of(model, data, origin) if config.task is CAPTIONING else None
        # What is validated and kept.
        self.model = replace(model, network=self._optimisation.averaged, clip_seconds=data.median_seconds, guide=guide)
        tables = data.text.caption_keyword_prior, data.text.meta_keyword_prior
        self.loss_tables = LossTables(*(torch.tensor(table, dtype=torch.float32, device=device) for table in tables))

    def batches_until(self, last_step: int) -> Generator[list[Batch], None, None]:
        """Those of the steps to come, each assembled in another thread while the ones before it are learned from."""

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
        weights, bf16 = self.model.config.loss, self.settings.precision == "bf16"
        totals: dict[str, Tensor] = {}
        clips = sum(len(batch.frames) for batch in batches)
        for batch in batches:
            with nullcontext() if batch is batches[-1] else self.group.unsynchronised(self._losses_of):
                losses = self._losses_of(batch.to(self.device), self.step, self.loss_tables, weights, bf16=bf16)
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
        if any(state.get(key, []) != now[key] for key in ("words", "keywords", "source_words")):
            raise AacpipeError("The vocabulary or the keywords have changed since this run began. Pass --restart.")
        self.step = state["step"]
        self.network.load_state_dict(state["weights"])
        self._optimisation.restore(state)
        self.anchor = {name: each.to(self.device) for name, each in state.get("anchor", {}).items()}


@torch.no_grad()
def grown(origin: TrainedModel, config: Config, words: list[str], keywords: list[str]) -> TrainedModel:
    """A model with the weights of `origin`. Its keywords are `keywords`, and after them the origin's others."""
    keywords = list(dict.fromkeys([*keywords, *origin.keywords]))
    model = TrainedModel.untrained(config, words, keywords, origin.network.feature_mean.shape, origin.source_words)
    network, learned = model.network, origin.network.state_dict()
    rows = dict.fromkeys(network.word_parameters(), (words, origin.words, len(SPECIAL_WORDS)))
    rows |= dict.fromkeys(network.keyword_parameters(), (keywords, origin.keywords, 0))

    for name, tensor in network.state_dict(keep_vars=True).items():
        if name in learned:  # an origin without keywords lacks their blocks
            tensor.copy_(_regrouped(learned[name], tensor, *rows[tensor]) if tensor in rows else learned[name])
    return model


def _regrouped(learned: Tensor, fresh: Tensor, names: Sequence[str], known: Sequence[str], special: int) -> Tensor:
    """Known names keep their rows. A new one starts near the mean of those, so it is neither favoured nor ruled out."""
    position = {name: row for row, name in enumerate(known)}
    mean = learned[special:].mean(dim=0)
    rows = [learned[position[name]] if name in position else mean + fresh[row] for row, name in enumerate(names)]
    return torch.stack(rows)
