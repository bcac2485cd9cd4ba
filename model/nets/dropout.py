"""Dropout that costs a CPU less."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """A CPU draws its random numbers one by one, so each is made to decide four values."""

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.p and values.device.type == "cpu"):
            return super().forward(values)
        bits = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: values.numel()].view(values.shape).to(torch.float32)
        return values * draws.ge_(self.p * 2**16 - 2**15).mul_(1 / (1 - self.p)).to(values.dtype)
