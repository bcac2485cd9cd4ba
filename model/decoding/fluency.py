"""Keeping a caption fluent: it names nothing twice, and joins its words only as training captions do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...pipeline.text.ragged import Ragged
from .beam import Decoder

REPEATABLE = -1
NEW_TRIPLE_PENALTY = 3.0  # mild, since even a large dataset lacks many good triples
_PENALTY = 30.0  # finite, so that a caption can go on where no word is allowed


@dataclass(frozen=True)
class Grammar:
    """How a model's training captions use its words."""

    stem: Tensor  # (words,) a number that the forms of a word share, or REPEATABLE
    triples: Tensor  # (triples, 3) int32: the words that stand in a row, with two BOS before a caption and EOS after it

    def after_word(self, word: int) -> np.ndarray:
        return self._by_word[word]

    def after_pair(self, earlier: int, word: int) -> np.ndarray:
        pairs, followers = self._by_pair
        key = earlier * len(self.stem) + word
        return followers[pairs.searchsorted(key) : pairs.searchsorted(key + 1)]

    def reordered(self, order: Tensor) -> "Grammar":
        """Return the grammar for another order of the words, which lists their present numbers."""
        return Grammar(self.stem[order], order.argsort()[self.triples].int())

    @cached_property
    def _by_word(self) -> Ragged:
        _, words, followers = self.triples.numpy().T
        return Ragged.of_cells(words, followers, len(self.stem))

    @cached_property
    def _by_pair(self) -> tuple[np.ndarray, np.ndarray]:
        earlier, words, followers = self.triples.long().numpy().T
        pairs = earlier * len(self.stem) + words
        order = pairs.argsort()
        return pairs[order], followers[order]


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


class KnownNgrams:
    """A Decoder that rules out a pair of words that no training caption has, and discourages such a triple."""

    def __init__(self, decoder: Decoder, grammar: Grammar) -> None:
        self._decoder, self._grammar = decoder, grammar
        self._earlier: Tensor | None = None  # each row's token before the latest

    def advance(self, tokens: Tensor) -> Tensor:
        earlier, self._earlier = tokens if self._earlier is None else self._earlier, tokens
        penalties = np.full((len(tokens), len(self._grammar.stem)), _PENALTY, np.float32)
        for row, before, token in zip(penalties, earlier.tolist(), tokens.tolist(), strict=True):
            row[self._grammar.after_word(token)] = NEW_TRIPLE_PENALTY
            row[self._grammar.after_pair(before, token)] = 0
        log_probabilities = self._decoder.advance(tokens)
        return log_probabilities - torch.from_numpy(penalties).to(log_probabilities.device)

    def keep(self, rows: Tensor) -> None:
        self._decoder.keep(rows)
        self._earlier = None if self._earlier is None else self._earlier[rows]
