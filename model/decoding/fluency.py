"""Keeping a caption fluent: it names nothing twice, and joins its words only as training captions do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...pipeline.text.ragged import Ragged
from .beam import Decoder

REPEATABLE = -1
_PENALTY = 30.0  # finite, so that a caption can go on where no word is allowed


@dataclass(frozen=True)
class Grammar:
    """How a model's training captions use its words."""

    stem: Tensor  # (words,) a number that the forms of a word share, or REPEATABLE
    pairs: Tensor  # (pairs, 2) int32: a word or BOS, and a word or EOS that may follow it

    @cached_property
    def followers(self) -> Ragged:
        first, second = self.pairs.numpy().T
        return Ragged.of_cells(first, second, len(self.stem))

    def reordered(self, order: Tensor) -> "Grammar":
        """Return the grammar for another order of the words, which lists their present numbers."""
        return Grammar(self.stem[order], order.argsort()[self.pairs].int())


class WithoutRepeats:
    """A Decoder that rules out the forms of the words that a text already has.

    The other words don't gain the probability of those, or a blocked "helicopter" would turn into a sure "chainsaw".
    """

    def __init__(self, decoder: Decoder, grammar: Grammar) -> None:
        self._decoder, self._stem = decoder, grammar.stem
        self._is_used: Tensor | None = None  # (rows, words)

    def advance(self, tokens: Tensor) -> Tensor:
        stems = self._stem[tokens.cpu(), None]
        is_used = (stems == self._stem) & (stems != REPEATABLE)
        self._is_used = is_used if self._is_used is None else is_used | self._is_used
        log_probabilities = self._decoder.advance(tokens)
        return log_probabilities - _PENALTY * self._is_used.to(log_probabilities.device)

    def keep(self, rows: Tensor) -> None:
        self._decoder.keep(rows)
        self._is_used = None if self._is_used is None else self._is_used[rows]


class KnownPairs:
    """A Decoder that rules out a word, or the end, where training captions don't have it after the last word."""

    def __init__(self, decoder: Decoder, grammar: Grammar) -> None:
        self._decoder, self._followers = decoder, grammar.followers

    def advance(self, tokens: Tensor) -> Tensor:
        penalties = np.full((len(tokens), len(self._followers)), _PENALTY, np.float32)
        for row, token in zip(penalties, tokens.tolist(), strict=True):
            row[self._followers[token]] = 0
        log_probabilities = self._decoder.advance(tokens)
        return log_probabilities - torch.from_numpy(penalties).to(log_probabilities.device)

    def keep(self, rows: Tensor) -> None:
        self._decoder.keep(rows)
