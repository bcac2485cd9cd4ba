"""What training, fine-tuning and validation need of any network."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from ..config.settings import LossSettings, NetworkSettings
from .batch import Batch, Masked, within
from .recurrent import RecurrentDecoder
from .transformer import Memory, TransformerDecoder


class Sizes(NamedTuple):
    """The sizes of a network that follow from its data."""

    frame: tuple[int, ...]  # (channels, width)
    words: int
    keywords: int = 0
    source_words: int = 0


class LossTables(NamedTuple):
    """The keywords' priors in the training text. A fine-tuned network may have more keywords, after these."""

    caption_keyword_prior: Tensor  # (keywords,)
    meta_keyword_prior: Tensor  # (keywords,)


class Network(nn.Module, ABC):
    """A network with its own losses. It reads the first `channels` of each frame's (channels, width)."""

    feature_mean: Tensor
    feature_deviation: Tensor

    def __init__(self, settings: NetworkSettings, frame_shape: tuple[int, ...], channels: int) -> None:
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
        """Return the log-probabilities of what follows each of `inputs`, which is (clips, captions, words)."""

    @abstractmethod
    def word_parameters(self) -> list[Tensor]:
        """Return the parameters that have a row for each word."""

    def keyword_parameters(self) -> list[Tensor]:
        """Return the parameters that have a row for each keyword."""
        return []

    def row_parameters(self) -> list[Tensor]:
        """Return the parameters that have a row for each entry of some vocabulary."""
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
        """Autocast the audio embedding, which has most of the arithmetic. LSTMs often have no bf16 kernels."""
        return torch.autocast(self.device.type, torch.bfloat16) if bf16 else nullcontext()


class Encoded(NamedTuple):
    memory: Memory  # what the decoder attends to
    steps: Masked  # the encoder's output
    keyword_logits: Tensor  # (clips, keywords)
    ctc: Masked | None = None  # the log-probabilities of each step


class AttendingNetwork(Network):
    """A network that encodes a whole input, and attends over it for each word."""

    word_embedding: nn.Embedding
    decoder: RecurrentDecoder | TransformerDecoder
    output: Callable[[Tensor], Tensor]  # from the decoder's states to logits

    @abstractmethod
    def hear(self, features: Tensor, frames: Tensor) -> Masked:
        """Encode a padded batch."""

    @abstractmethod
    def encode(self, clips: list[Tensor]) -> Encoded:
        """Encode each input alone, so that none is padded."""

    def read(self, inputs: Tensor, encoded: Tensor, mask: Tensor) -> Tensor:
        """Return the decoder's state after each of `inputs`, which is (clips, captions, words)."""
        return self._decode(self.word_embedding(inputs), encoded, mask)

    def next_words(self, features: Tensor, frames: Tensor, inputs: Tensor) -> Tensor:
        return self.output(self.read(inputs, *self.hear(features, frames))).log_softmax(-1)

    def step(self, tokens: Tensor, memory: Memory, past: list[Any] | None) -> tuple[Tensor, list[Any]]:
        """Read one token a row. Return the next one's log-probabilities, and states that each have `of_rows`."""
        decoded, present = self.decoder(self.word_embedding(tokens[:, None]), memory, past)
        return self.output(decoded[:, 0]).log_softmax(-1), present

    def _decode(self, embedded_words: Tensor, encoded: Tensor, mask: Tensor) -> Tensor:
        decoded, _ = self.decoder(embedded_words.flatten(0, 1), self.decoder.memory(encoded, mask))
        return decoded.unflatten(0, embedded_words.shape[:2])


def weighted(terms: dict[str, tuple[float, Tensor]]) -> dict[str, Tensor]:
    """Turn each loss's weight and value into what `Network.forward` returns."""
    total = torch.stack([weight * loss for weight, loss in terms.values()]).sum()
    return {"loss": total} | {f"{name}_loss": loss for name, (_, loss) in terms.items()}
