"""Steering a decoder towards what its tagger hears. Left alone, it keeps to the safest and commonest words."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..config.settings import DecodingSettings
from .beam import Decoder

NO_KEYWORD = -1
_LEAST_PROBABILITY = 1e-6


class Guide(NamedTuple):
    """What guided decoding knows of a model's words, with one row for each."""

    keyword: Tensor  # the one that it is a form of, or NO_KEYWORD
    rarity: Tensor  # minus the logarithm of the share of training captions that have it; 0 in a small vocabulary

    def bias(self, keyword_probabilities: Tensor, settings: DecodingSettings) -> Tensor:
        """Return what to add to each word's log-probability, (clips, words)."""
        heard = pad(keyword_probabilities.cpu().clamp(min=_LEAST_PROBABILITY).log(), (0, 1))[:, self.keyword]
        bias = settings.keyword_guidance * heard + settings.rarity_bonus * self.rarity
        return bias.to(keyword_probabilities.device)


class Guided:
    """A Decoder whose log-probabilities are another's, shifted by each input's `bias` and normalised again."""

    def __init__(self, decoder: Decoder, bias: Tensor) -> None:
        self._decoder, self._bias = decoder, bias

    def advance(self, tokens: Tensor) -> Tensor:
        return torch.log_softmax(self._decoder.advance(tokens) + self._bias, dim=-1)

    def keep(self, rows: Tensor) -> None:
        self._decoder.keep(rows)
        self._bias = self._bias[rows.to(self._bias.device)]
