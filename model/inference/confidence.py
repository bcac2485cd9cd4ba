"""How far a caption can be trusted: by how familiar the sound is, and by whether the tagger and the decoder agree."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, binary_cross_entropy, normalize, pad

from ..decoding.beam import Hypothesis

_WEIGHTS = (1.0, 0.6, 0.3)  # of the standardised `evidence`; most validation sets hold no unknown sound to fit them by
_NEIGHBOURS = 2
_STEPS_AT_ONCE = 1024
_USUAL_FAMILIARITY_LOGIT = 1.5
_STRANGE_SCORE, _UNLIKELY = -3.0, 0.3  # without a detector, a caption is withheld if it is below both


class Calibration(NamedTuple):
    centre: Tensor  # (hidden,) the mean encoded step of the training clips
    familiar: Tensor  # (steps, hidden) float16: a sample of their `directions`
    naming: Tensor  # (pairs, 2) a word, and a keyword that it names, or NO_KEYWORD for a word that the tagger never met
    mean: Tensor  # of the `evidence` on validation
    deviation: Tensor
    logistic: Tensor  # the slope and the offset that turn a `score` into the log-odds of being right

    def confidences(self, scores: Tensor) -> Tensor:
        slope, offset = self.logistic
        return (slope * scores + offset).sigmoid()

    @property
    def min_confidence(self) -> float:
        """The default. Free text is seldom wholly right, so a low confidence alone doesn't make a sound unknown."""
        return min(float(self.confidences(torch.tensor(_STRANGE_SCORE))), _UNLIKELY)

    def familiarities(self, steps: Sequence[Tensor]) -> Tensor:
        """Rate each clip from 0, for a sound like none in training, towards 1."""
        return ((self._nearness(steps) - self.mean[0]) / self.deviation[0] + _USUAL_FAMILIARITY_LOGIT).sigmoid()

    def evidence(self, steps: Sequence[Tensor], keywords: Tensor, captions: Sequence[Hypothesis]) -> Tensor:
        """Return (clips, 3): nearness to training, agreement with the keywords, and likelihood. More is better."""
        named = pad(torch.zeros_like(keywords), (0, 1))  # the last column is that of NO_KEYWORD
        for row, caption in zip(named, captions, strict=True):
            is_used = torch.isin(self.naming[:, 0], torch.tensor(caption.tokens, dtype=torch.int64))
            row[self.naming[is_used, 1]] = 1
        agreement = -(binary_cross_entropy(keywords, named[:, :-1], reduction="none").sum(1) + 1e-3).log()
        if (is_new := named[:, -1] > 0).any():
            agreement[is_new] = self.mean[1]
        likelihood = torch.tensor([max(caption.log_probability, -100) for caption in captions])
        return torch.stack([self._nearness(steps), agreement, likelihood], dim=1)

    def scores(self, evidence: Tensor) -> Tensor:
        return (evidence - self.mean) / self.deviation @ torch.tensor(_WEIGHTS)

    def _nearness(self, steps: Sequence[Tensor]) -> Tensor:
        """Rate each clip by its steps' distances to the nearest familiar ones. The cube lets the strangest decide."""
        familiar, cubes = self.familiar.float(), []
        for clip in steps:
            parts = directions(clip, self.centre).split(_STEPS_AT_ONCE)
            nearest = torch.cat([(part @ familiar.T).topk(min(_NEIGHBOURS, len(familiar))).values for part in parts])
            cubes.append((1.01 - nearest.mean(1)).pow(3).mean())
        return -torch.stack(cubes).log()


def directions(steps: Tensor, centre: Tensor) -> Tensor:
    """Return a unit vector for each step, averaged with its two neighbours."""
    return normalize(avg_pool1d(pad(normalize(steps - centre).T, (1, 1)), 3, 1).T)


def uncalibrated(keywords: Tensor, captions: Sequence[Hypothesis]) -> Tensor:
    """Return the probability of each caption's average word, times that of the likeliest keyword if there is any."""
    per_word = torch.tensor([math.exp(caption.log_probability / (len(caption.tokens) + 1)) for caption in captions])
    return per_word * keywords.amax(1) if keywords.shape[1] else per_word
