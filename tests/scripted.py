"""A decoder that follows a rule, to test the search apart from any network."""

import numpy as np
import torch

from aacpipe.model.decoding.beam import beam_search


class Scripted:
    """A Decoder whose output is `rule(input, words so far)`."""

    def __init__(self, rule, inputs):
        self.rule, self.rows = rule, [(index, ()) for index in range(inputs)]

    def advance(self, tokens):
        self.rows = [(index, (*past, token)) for (index, past), token in zip(self.rows, tokens.tolist(), strict=True)]
        return torch.tensor(np.array([self.rule(index, past[1:]) for index, past in self.rows]), dtype=torch.float32)

    def keep(self, rows):
        self.rows = [self.rows[row] for row in rows]


def best(*arguments):
    return [found for [found] in beam_search(*arguments)]
