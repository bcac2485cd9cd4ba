"""What every network takes and offers: padded batches with their masks and mix-up, and the calls of training."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from ..config.settings import LossSettings, NetworkSettings
from .recurrent import RecurrentDecoder
from .tagger import Labeller
from .transformer import Memory, TransformerDecoder

UNLABELLED = -1


class Batch(NamedTuple):
    """The examples of one step. Mix-up pairs each with the one before it, and the network does the mixing.

    Where a clip comes with several captions, `inputs` and `targets` are (batch, captions, words + 1).
    """

    features: Tensor  # (batch, time, channels, width), as stored; or (batch, tokens), or (batch, height, width)
    frames: Tensor  # (batch,) how much of `time` is sound rather than padding; for images, (batch, 2)
    inputs: Tensor  # (batch, words + 1) BOS and the words, some of them replaced
    targets: Tensor  # (batch, words + 1) the words and EOS, then PAD
    lengths: Tensor  # (batch,) words, at most `max_words`
    caption_keywords: Tensor  # (batch, keywords) 0 or 1
    meta_keywords: Tensor  # (batch, keywords) 0 or 1
    audio_share: Tensor  # (batch,) β, the example's own share in its mixture
    text_share: Tensor  # (batch,) β again, or 1 where text is not mixed
    unrelated_words: Tensor | None = None  # (batch, vocabulary) for the co-occurrence loss
    labels: Tensor | None = None  # (batch, labels) 0 or 1, and UNLABELLED throughout where a clip's are not known
    original: "Batch | None" = None  # of a batch that was sent to a device

    @property
    def on_host(self) -> "Batch":
        """The host's copy. Whatever decides a shape is read from it, so that the host never waits for a GPU."""
        return self.original or self

    @property
    def heard_frames(self) -> Tensor:
        """How much of each mixture is sound."""
        return torch.where(self.audio_share < 1, self.frames.maximum(partners(self.frames)), self.frames)

    def ready_for(self, device: torch.device) -> "Batch":
        return self._mapped(lambda tensor: _pinned(tensor, device))

    def to(self, device: torch.device) -> "Batch":
        return self._mapped(lambda tensor: sent(tensor, device))._replace(original=self)

    def _mapped(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        fields: list[Any] = [change(field) if isinstance(field, Tensor) else field for field in self]
        return Batch(*fields)


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy from the host, without waiting for the work that a CUDA device has queued."""
    return _pinned(tensor, device).to(device, non_blocking=device.type == "cuda")


def _pinned(tensor: Tensor, device: torch.device) -> Tensor:
    if device.type != "cuda":
        return tensor
    with torch.cuda.device(device):  # a new thread would otherwise claim memory on the first GPU
        return tensor.pin_memory()


def precision(device: torch.device, bf16: bool) -> AbstractContextManager:
    """Return a context in which products and convolutions take bfloat16, if that is wanted."""
    return torch.autocast(device.type, torch.bfloat16) if bf16 else nullcontext()


def partners(values: Tensor) -> Tensor:
    return values.roll(1, dims=0)


def mixed(values: Tensor, share: Tensor) -> Tensor:
    """Return β × each example + (1 − β) × its partner."""
    return torch.lerp(partners(values), values, share.view(-1, *[1] * (values.ndim - 1)).to(values.dtype))


class Masked(NamedTuple):
    values: Tensor  # (batch, length, hidden), or (batch, rows, columns, hidden) for images
    mask: Tensor  # the same less the last axis; false for padding

    @classmethod
    def of(cls, sequences: list[Tensor]) -> "Masked":
        padded = nn.utils.rnn.pad_sequence(sequences, batch_first=True)
        lengths = torch.tensor(list(map(len, sequences)), device=padded.device)
        return cls(padded, within(lengths, padded.shape[1]))


def within(lengths: Tensor, size: int) -> Tensor:
    return torch.arange(size, device=lengths.device) < lengths[:, None]


class Sizes(NamedTuple):
    """The sizes of a network that follow from its data."""

    frame: tuple[int, ...]  # (channels, width)
    words: int
    keywords: int = 0
    source_words: int = 0
    labels: int = 0


class LossTables(NamedTuple):
    """The keywords' priors in the training text. A fine-tuned network may have more keywords, after these."""

    caption_keyword_prior: Tensor  # (keywords,)
    meta_keyword_prior: Tensor  # (keywords,)


class Network(nn.Module, ABC):
    """A network with its own losses. It reads the first `channels` of each frame's (channels, width)."""

    feature_mean: Tensor
    feature_deviation: Tensor
    word_embedding: nn.Embedding
    labeller: Labeller | None  # of a captioner that has learned labels

    def __init__(self, settings: NetworkSettings, frame_shape: tuple[int, ...], channels: int) -> None:
        super().__init__()
        self.settings, self.channels = settings, channels
        self.labeller = None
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

    def label_parameters(self) -> list[Tensor]:
        """Return the parameters that have a row for each label."""
        return list(self.labeller.parameters()) if self.labeller else []

    def row_parameters(self) -> list[Tensor]:
        """Return the parameters that have a row for each entry of some vocabulary."""
        return [*self.word_parameters(), *self.keyword_parameters(), *self.label_parameters()]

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


class Encoded(NamedTuple):
    memory: Memory  # what the decoder attends to
    steps: Masked  # the encoder's output
    keyword_logits: Tensor  # (clips, keywords)
    ctc: Masked | None = None  # the log-probabilities of each step


class AttendingNetwork(Network):
    """A network that encodes a whole input, and attends over it for each word."""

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
