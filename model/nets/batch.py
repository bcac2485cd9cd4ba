"""Padded batches: what a network learns from, and what in it is not padding."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Batch(NamedTuple):
    """Mix-up pairs each example with the one before it; the network does the mixing.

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

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device) for tensor in self))


def partners(values: Tensor) -> Tensor:
    return values.roll(1, dims=0)


def mixed(values: Tensor, share: Tensor) -> Tensor:
    """β × each example + (1 − β) × its partner."""
    return torch.lerp(partners(values), values, share.view(-1, *[1] * (values.ndim - 1)).to(values.dtype))


class Masked(NamedTuple):
    values: Tensor  # (batch, length, hidden), or (batch, rows, columns, hidden) for images
    mask: Tensor  # the same less the last axis; false for padding

    @classmethod
    def of(cls, sequences: list[Tensor]) -> "Masked":
        padded = nn.utils.rnn.pad_sequence(sequences, batch_first=True)
        return cls(padded, within(torch.tensor(list(map(len, sequences)), device=padded.device), padded.shape[1]))


def within(lengths: Tensor, size: int) -> Tensor:
    return torch.arange(size, device=lengths.device) < lengths[:, None]
