"""What a decoder would say on average, rather than at best."""

import numpy as np
import torch
from torch import Tensor

from ...pipeline.text.vocabulary import BOS, EOS
from .beam import Decoder

_SAMPLES = 6


def expected_counts(decoder: Decoder, inputs: int, max_length: int) -> Tensor:
    """How often each token occurs in a text, (inputs, vocabulary): its summed probabilities along a few sampled ones.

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
