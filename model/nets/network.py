"""What training, fine-tuning and validation need of any network."""

import copy
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from ..config.settings import LossSettings, NetworkSettings
from .batch import Batch, Masked, within
from .transformer import Memory


class Sizes(NamedTuple):
    """What the data decides of a network."""

    frame: tuple[int, ...]  # (channels, width)
    words: int
    keywords: int = 0
    source_words: int = 0


class LossTables(NamedTuple):
    """What the losses know of the training text. A fine-tuned network may have more keywords, after these."""

    caption_keyword_prior: Tensor  # (keywords,)
    meta_keyword_prior: Tensor  # (keywords,)


class Network(nn.Module, ABC):
    feature_mean: Tensor
    feature_deviation: Tensor

    def __init__(self, settings: NetworkSettings, frame_shape: tuple[int, ...], channels: int) -> None:
        """It reads the first `channels` of each frame's (channels, width)."""
        super().__init__()
        self.settings, self.channels = settings, channels
        self.register_buffer("feature_mean", torch.zeros(frame_shape))
        self.register_buffer("feature_deviation", torch.ones(frame_shape))

    @abstractmethod
    def forward(
        self, batch: Batch, step: int, tables: LossTables, weights: LossSettings, *, bf16: bool = False
    ) -> dict[str, Tensor]:
        """Return each unweighted loss by name, and their weighted sum as "loss". `step` counts from 0."""

    @abstractmethod
    def next_words(self, features: Tensor, frames: Tensor, inputs: Tensor) -> Tensor:
        """The log-probabilities of what follows each of `inputs`, which is (clips, captions, words)."""

    @abstractmethod
    def word_parameters(self) -> list[Tensor]:
        """Those with a row for each word."""

    @abstractmethod
    def keyword_parameters(self) -> list[Tensor]:
        """Those with a row for each keyword."""

    def row_parameters(self) -> list[Tensor]:
        """All with a row for each entry of some vocabulary."""
        return [*self.word_parameters(), *self.keyword_parameters()]

    @property
    def device(self) -> torch.device:
        return self.feature_mean.device

    def copy(self) -> Self:
        copied = copy.deepcopy(self)
        for module in copied.modules():
            if isinstance(module, nn.RNNBase):
                module.flatten_parameters()  # copying scatters what cuDNN wants in one block
        return copied

    def standardise(self, features: Tensor, frames: Tensor) -> Tensor:
        """Scale each band to the training data's, so that zero padding stands for an average sound, not for 0 dB."""
        is_sound = within(frames, features.shape[1])
        kept = slice(self.channels)
        standard = (features[:, :, kept] - self.feature_mean[kept]) / self.feature_deviation[kept]
        return standard * is_sound[:, :, None, None]

    def precision(self, bf16: bool) -> AbstractContextManager:
        """For the audio embedding, which has most of the arithmetic. LSTMs have no bf16 kernels on many devices."""
        return torch.autocast(self.device.type, torch.bfloat16) if bf16 else nullcontext()


class Encoded(NamedTuple):
    memory: Memory  # what the decoder attends to
    steps: Masked  # the encoder's output
    keyword_logits: Tensor  # (clips, keywords)
    ctc: Masked | None = None  # the log-probabilities of each step


class AttendingNetwork(Network):
    """One that takes in a whole input, and attends over it for each word."""

    @abstractmethod
    def encode(self, clips: list[Tensor]) -> Encoded:
        """Each input is encoded alone, so none is padded."""

    @abstractmethod
    def step(self, tokens: Tensor, memory: Memory, past: list[Any] | None) -> tuple[Tensor, list[Any]]:
        """Read one token a row. Return the next one's log-probabilities, and states that each have `of_rows`."""


def weighted(terms: dict[str, tuple[float, Tensor]]) -> dict[str, Tensor]:
    """From each loss's weight and value to what `forward` returns."""
    total = torch.stack([weight * loss for weight, loss in terms.values()]).sum()
    return {"loss": total} | {f"{name}_loss": loss for name, (_, loss) in terms.items()}
