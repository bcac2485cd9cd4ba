"""The heads that tell which keywords or labels a clip holds."""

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


class Labeller(nn.Module):
    """Scores labels twice: from the encoded sound, and from the embedded words of the model's caption.

    The decoder weighs whole sentences, and so tells better than a tagger how many sounds there are. The mean of both
    scores follows the caption, and says how far the sound alone bears it out.
    """

    def __init__(self, hidden: int, labels: int) -> None:
        super().__init__()
        self.of_sound, self.of_words = Tagger(hidden, labels), Tagger(hidden, labels)

    def forward(self, steps: Tensor, words: Tensor | None) -> Tensor:
        """Return one clip's scores from 0 to 1. Both inputs have the shape (length, hidden)."""
        of_words = [] if words is None else [self.of_words(words[None])]
        return torch.cat([self.of_sound(steps[None]), *of_words]).sigmoid().mean(dim=0)
