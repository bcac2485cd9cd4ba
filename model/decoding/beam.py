"""Beam search over a batch of inputs, and other walks through a Decoder. They know only its two calls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...pipeline.text.vocabulary import BOS, EOS, PAD, UNK
from ..config.settings import DecodingSettings

_SAMPLES = 6  # texts an input, for `expected_counts`


class Decoder(Protocol):
    """A source of next tokens. It holds a row of state for each hypothesis; at first, one for each input."""

    def advance(self, tokens: Tensor) -> Tensor:
        """Feed each row its latest token, and return the log-probabilities of the next, (rows, vocabulary)."""

    def keep(self, rows: Tensor) -> None:
        """Go on with these rows, in this order. A row may be named several times."""


class Ensemble:
    """A Decoder that averages its members' log-probabilities, evenly or by `shares` (NTT paper, section 2.7)."""

    def __init__(self, members: Sequence[Decoder], shares: Sequence[float] | None = None) -> None:
        self._members, self._shares = members, shares

    def advance(self, tokens: Tensor) -> Tensor:
        outputs = [member.advance(tokens) for member in self._members]
        if self._shares:
            outputs = [len(outputs) * share * output for share, output in zip(self._shares, outputs, strict=True)]
        return sum(outputs[1:], outputs[0]) / len(outputs) if len(outputs) > 1 else outputs[0]

    def keep(self, rows: Tensor) -> None:
        for member in self._members:
            member.keep(rows)


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...]  # without BOS and EOS
    score: float  # log-probability / (tokens scored) ** length_penalty
    log_probability: float


def beam_search(
    decoder: Decoder, inputs: int, settings: DecodingSettings, max_length: int, *, wanted: int = 1
) -> list[list[Hypothesis]]:
    """Return up to `wanted` hypotheses for each input, best first. One ends with EOS, or by reaching `max_length`."""
    best: list[list[Hypothesis]] = [[] for _ in range(inputs)]
    searching = torch.arange(inputs)
    history = torch.full((inputs, 1, 1), BOS)  # (searching, hypotheses, tokens)
    scores = torch.zeros(inputs, 1)

    def score_to_beat(index: int) -> float:
        return best[index][-1].score if len(best[index]) == wanted else -math.inf

    def offer(totals: Tensor, length: int) -> None:
        divisor = length**settings.length_penalty
        top, which = (totals / divisor).topk(min(wanted, totals.shape[1]))
        for row, (index, offered) in enumerate(zip(searching.tolist(), top.tolist(), strict=True)):
            for place, score in enumerate(offered):
                if score > score_to_beat(index):
                    words = tuple(history[row, which[row, place], 1:].tolist())
                    candidates = [*best[index], Hypothesis(words, score, score * divisor)]
                    best[index] = sorted(candidates, key=lambda hypothesis: -hypothesis.score)[:wanted]

    for length in range(1, max_length + 1):
        count, width = scores.shape
        log_probabilities = decoder.advance(history[..., -1].flatten())
        _forbid(log_probabilities, history.flatten(0, 1).to(log_probabilities.device), settings.blocked_ngram)
        endings = scores + log_probabilities[:, EOS].view(count, width).cpu()
        log_probabilities[:, EOS] = -math.inf

        scores, parents, tokens = _best_continuations(scores, log_probabilities, settings.beam)
        # An ending counts only if it would have earned a place in the beam.
        rivals = torch.cat([scores, endings], dim=1)
        last_place = rivals.topk(min(settings.beam, rivals.shape[1])).values[:, -1:]
        offer(endings.masked_fill(endings < last_place, -math.inf), length)
        rows = parents + width * torch.arange(count)[:, None]
        history = torch.cat([history.flatten(0, 1)[rows], tokens[..., None]], dim=-1)
        if length == max_length:
            offer(scores, length)
            break

        # More words only lower a log-probability, which bounds what a hypothesis can still reach.
        reachable = scores[:, 0] / (length if settings.early_stop else max_length) ** settings.length_penalty
        hopeful = reachable > torch.tensor([score_to_beat(index) for index in searching.tolist()])
        if not hopeful.any():
            break
        searching, history, scores = searching[hopeful], history[hopeful], scores[hopeful]
        decoder.keep(rows[hopeful].flatten())
    return best


def token_sums(decoder: Decoder, texts: Sequence[Sequence[int]]) -> np.ndarray:
    """Return for each text, with its end: the summed loss, the number of tokens foreseen, and the number of all."""
    tokens = pad_sequence([torch.tensor([BOS, *text, EOS]) for text in texts], padding_value=PAD)
    sums = torch.zeros(len(texts), 3, dtype=torch.float64)
    for inputs, targets in pairwise(tokens):
        log_probabilities = decoder.advance(inputs).log_softmax(-1).cpu()  # an ensemble's mean doesn't sum to one
        loss, right = -log_probabilities.gather(1, targets[:, None])[:, 0], log_probabilities.argmax(-1) == targets
        sums += torch.stack([loss, right, torch.ones_like(loss)], dim=1) * (targets != PAD)[:, None]
    return sums.numpy()


def expected_counts(decoder: Decoder, inputs: int, max_length: int) -> Tensor:
    """Estimate how often each token occurs in a text, (inputs, vocabulary), by its probabilities along sampled ones.

    Every input gets the same evenly spread draws, so its result does not depend on the others.
    """
    places = np.random.default_rng(0).permuted(np.tile(np.arange(_SAMPLES), (max_length, 1)), axis=1)
    draws = torch.from_numpy((places + 0.5) / _SAMPLES).float()
    probabilities = decoder.advance(torch.full((inputs,), BOS)).softmax(-1).cpu()
    counts = probabilities.clone()
    owners, is_open = torch.arange(inputs), torch.ones(inputs, _SAMPLES, dtype=torch.bool)
    rows = owners.repeat_interleave(_SAMPLES).view(inputs, _SAMPLES)
    for draw in draws[1:]:
        totals = probabilities.cumsum(-1)[rows]
        tokens = torch.searchsorted(totals, draw[:, None].repeat(len(rows), 1, 1))[..., 0]
        is_open &= tokens != EOS
        if not (going := is_open.any(dim=1)).any():
            break
        decoder.keep(rows[going].flatten())
        owners, is_open = owners[going], is_open[going]
        probabilities = decoder.advance(tokens[going].flatten()).softmax(-1).cpu()
        rows = torch.arange(len(probabilities)).view(-1, _SAMPLES)
        counts[owners] += (is_open[:, None] / _SAMPLES @ probabilities[rows])[:, 0]
    return counts


def _best_continuations(scores: Tensor, log_probabilities: Tensor, beam: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return for each input the scores of the best `beam`, the hypotheses that they continue, and their tokens."""
    branches = min(beam, log_probabilities.shape[1])
    gains, tokens = (part.cpu().view(len(scores), -1) for part in log_probabilities.topk(branches))
    totals = scores.repeat_interleave(branches, dim=1) + gains
    totals, chosen = totals.topk(min(beam, totals.shape[1]))
    return totals, chosen // branches, tokens.gather(1, chosen)


def _forbid(log_probabilities: Tensor, history: Tensor, blocked_ngram: int) -> None:
    """Rule out the special tokens, an empty caption, and any word that would repeat an n-gram."""
    log_probabilities[:, [PAD, BOS, UNK]] = -math.inf
    words = history[:, 1:]
    if not words.shape[1]:
        log_probabilities[:, EOS] = -math.inf
    if 0 < blocked_ngram <= words.shape[1]:
        ngrams = words.unfold(1, blocked_ngram, 1)  # (rows, positions, n)
        starts_alike = (ngrams[..., :-1] == ngrams[:, -1:, 1:]).all(dim=-1)
        log_probabilities.scatter_(1, ngrams[..., -1].where(starts_alike, PAD), -math.inf)
