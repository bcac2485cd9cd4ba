"""Decoders that steer another one.

Left alone, a captioner keeps to the safest and commonest words, so it is guided towards what its tagger hears. CTC
prefix scores (Watanabe et al., 2017) keep a speech decoder from skipping speech or repeating it.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...pipeline.text.vocabulary import BLANK, EOS
from ..config.settings import DecodingSettings
from .beam import Decoder

NO_KEYWORD = -1
_LEAST_PROBABILITY = 1e-6
_IMPOSSIBLE = -1e4  # finite, so that differences and running sums stay numbers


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


class CtcPrefixes:
    """A Decoder that gives a token the probability of all texts that go on with it, over that of the text so far."""

    def __init__(self, log_probabilities: Tensor, mask: Tensor) -> None:
        """Take (clips, steps, vocabulary). The sums run over a whole clip, which needs float64, and so the CPU."""
        values, mask = log_probabilities.cpu().double(), mask.cpu()
        self._device = log_probabilities.device
        only_blank = torch.full_like(values[0, 0], _IMPOSSIBLE).index_fill(0, torch.tensor(BLANK), 0)
        self._values = values.where(mask[..., None], only_blank)
        self._probabilities = self._values.exp()
        self._owners = torch.arange(len(values))
        # For each row and number of steps from 0: the log-probability that those steps spell the row's text and end
        # in a blank, or in its last token.
        self._after_blank = _running(self._values[..., BLANK])
        self._after_token = torch.full_like(self._after_blank, _IMPOSSIBLE)
        self._last: Tensor | None = None

    def advance(self, tokens: Tensor) -> Tensor:
        tokens = tokens.cpu()
        token_scores = self._values[self._owners, :, tokens]
        if self._last is not None:  # the first token is BOS
            repeats = (tokens == self._last)[:, None]  # which need a blank between them
            ready = self._after_blank.where(repeats, self._after_blank.logaddexp(self._after_token))
            self._after_token = _held(ready, token_scores)
            self._after_blank = _held(self._after_token, self._values[self._owners, :, BLANK])
        self._last = tokens

        spelt = self._after_blank.logaddexp(self._after_token)
        peak = spelt.amax(dim=1, keepdim=True)
        starts, following = (spelt[:, :-1] - peak).exp(), torch.empty(len(tokens), self._values.shape[2]).double()
        for clip in self._owners.unique().tolist():
            following[self._owners == clip] = starts[self._owners == clip] @ self._probabilities[clip]
        following = following.log() + peak
        following.scatter_(1, tokens[:, None], (self._after_blank[:, :-1] + token_scores).logsumexp(1, keepdim=True))
        following[:, EOS], following[:, BLANK] = spelt[:, -1], -torch.inf
        return following.log_softmax(-1).clamp(min=_IMPOSSIBLE).float().to(self._device)

    def keep(self, rows: Tensor) -> None:
        self._owners = self._owners[rows]
        self._after_blank, self._after_token = self._after_blank[rows], self._after_token[rows]
        self._last = None if self._last is None else self._last[rows]


def _running(steps: Tensor) -> Tensor:
    return pad(steps.cumsum(1), (1, 0))


def _held(entering: Tensor, staying: Tensor) -> Tensor:
    """Solve held[t + 1] = logaddexp(held[t], entering[t]) + staying[t] for all t at once."""
    total = _running(staying)
    held = (entering - total)[:, :-1].logcumsumexp(1) + total[:, 1:]
    return pad(held, (1, 0), value=-torch.inf)
