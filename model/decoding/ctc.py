"""CTC prefix scores (Watanabe et al., 2017), which keep a decoder from skipping speech or repeating it."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...pipeline.text.vocabulary import BLANK, EOS

_IMPOSSIBLE = -1e4  # finite, so that differences and running sums stay numbers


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
