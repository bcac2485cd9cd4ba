"""The head that tells which keywords or labels a clip holds."""

import math

import torch
from torch import Tensor, nn


class Tagger(nn.Module):
    """Pools each tag's logit over the steps that the tag itself attends to."""

    def __init__(self, hidden: int, tags: int) -> None:
        super().__init__()
        self.evidence, self.relevance = nn.Linear(hidden, tags), nn.Linear(hidden, tags, bias=False)
        nn.init.constant_(self.evidence.bias, -math.log(tags))  # a clip has few of them

    def forward(self, steps: Tensor, is_sound: Tensor | None = None) -> Tensor:
        """Return (clips, tags) for steps of the shape (clips, steps, hidden)."""
        relevance = self.relevance(steps)
        if is_sound is not None:
            relevance = relevance.masked_fill(~is_sound[..., None], -torch.inf)
        return (relevance.softmax(dim=1) * self.evidence(steps)).sum(dim=1)
