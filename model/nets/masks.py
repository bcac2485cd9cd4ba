"""Padded batches, and what in them is not padding."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Masked(NamedTuple):
    values: Tensor  # (batch, length, hidden), or (batch, rows, columns, hidden) for images
    mask: Tensor  # the same less the last axis; false for padding

    @classmethod
    def of(cls, sequences: list[Tensor]) -> "Masked":
        padded = nn.utils.rnn.pad_sequence(sequences, batch_first=True)
        return cls(padded, within(torch.tensor(list(map(len, sequences)), device=padded.device), padded.shape[1]))


def within(lengths: Tensor, size: int) -> Tensor:
    return torch.arange(size, device=lengths.device) < lengths[:, None]
