"""Leading a Decoder through given texts, to see how well it foresees them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from ...pipeline.text.vocabulary import BOS, EOS, PAD
from .beam import Decoder


def token_sums(decoder: Decoder, texts: Sequence[Sequence[int]]) -> np.ndarray:
    """For each text with its end: the summed loss, the tokens that were the likeliest, and all tokens."""
    tokens = pad_sequence([torch.tensor([BOS, *text, EOS]) for text in texts], padding_value=PAD)
    sums = torch.zeros(len(texts), 3, dtype=torch.float64)
    for given, wanted in pairwise(tokens):
        log_probabilities = decoder.advance(given).log_softmax(-1).cpu()  # an ensemble's mean doesn't sum to one
        loss, right = -log_probabilities.gather(1, wanted[:, None])[:, 0], log_probabilities.argmax(-1) == wanted
        sums += torch.stack([loss, right, torch.ones_like(loss)], dim=1) * (wanted != PAD)[:, None]
    return sums.numpy()
