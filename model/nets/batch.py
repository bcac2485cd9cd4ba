"""Padded batches, their masks, and mix-up."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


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
    original: "Batch | None" = None  # of a batch that was sent to a device

    @property
    def on_host(self) -> "Batch":
        """The host's copy. Whatever decides a shape is read from it, so that the host never waits for a GPU."""
        return self.original or self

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
