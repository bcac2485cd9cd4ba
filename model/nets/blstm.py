"""A bidirectional LSTM over padded, batch-first sequences."""

import torch
from torch import Tensor, nn


class Blstm(nn.Module):
    """Two LSTMs, one of which reads each sequence reversed. Packed sequences would forgo the CPU's fast kernels."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.forwards = nn.LSTM(inputs, outputs // 2, batch_first=True)
        self.backwards = nn.LSTM(inputs, outputs - outputs // 2, batch_first=True)

    def forward(self, sequence: Tensor, mask: Tensor) -> Tensor:
        steps = torch.arange(sequence.shape[1], device=sequence.device)
        mirrored = torch.where(mask, mask.sum(1, keepdim=True) - 1 - steps, steps)[..., None]
        backwards = self.backwards(sequence.take_along_dim(mirrored, dim=1))[0].take_along_dim(mirrored, dim=1)
        return torch.cat([self.forwards(sequence)[0], backwards], dim=-1)
