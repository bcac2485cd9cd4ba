"""Each loss of the NTT paper's section 2.4, against a case worked out from its equation."""

from math import log

import pytest
import torch
from torch import tensor

from aacpipe.model.nets import losses
from aacpipe.pipeline.text.vocabulary import EOS, PAD

# Six tokens: PAD, BOS, EOS, UNK and two words.
FIRST, SECOND = [0.05, 0.05, 0.1, 0.1, 0.5, 0.2], [0.1, 0.1, 0.4, 0.1, 0.05, 0.25]
OUTPUTS = tensor([[FIRST, SECOND], [SECOND, FIRST]]).log()
UNMIXED = tensor([1.0, 1.0])


def smoothed(distribution, target):
    return -0.9 * log(distribution[target]) - 0.1 * sum(map(log, distribution)) / 6


def test_word_loss_is_smoothed_and_skips_padding():
    expected = (smoothed(FIRST, 4) + smoothed(SECOND, EOS) + smoothed(SECOND, 5)) / 3
    assert losses.word_loss(OUTPUTS, tensor([[4, EOS], [5, PAD]]), UNMIXED, 0.1).item() == pytest.approx(expected)


def test_word_loss_mixes_the_labels_of_a_pair():
    first = 0.75 * (smoothed(FIRST, 4) + smoothed(SECOND, EOS)) + 0.25 * smoothed(FIRST, 5)
    second = 0.6 * smoothed(SECOND, 5) + 0.4 * (smoothed(SECOND, 4) + smoothed(FIRST, EOS))
    loss = losses.word_loss(OUTPUTS, tensor([[4, EOS], [5, PAD]]), tensor([0.75, 0.6]), 0.1)
    assert loss.item() == pytest.approx((first + second) / (1.75 + 1.4))


def test_keyword_loss_is_equation_1_under_mixup():
    logits, prior = tensor([[0.8, 0.3], [0.8, 0.3]]).logit(), tensor([0.25, 0.1])
    first_present = -(log(0.8) / 0.25 + log(0.7) / 0.9) / 2
    second_present = -(log(0.2) / 0.75 + log(0.3) / 0.1) / 2
    loss = losses.keyword_loss(logits, torch.eye(2), tensor([1.0, 0.7]), prior)
    assert loss.item() == pytest.approx((first_present + 0.7 * second_present + 0.3 * first_present) / 2)


def test_keyword_loss_survives_priors_of_zero_and_one():
    loss = losses.keyword_loss(torch.zeros(1, 2), tensor([[0.0, 1.0]]), tensor([1.0]), tensor([0.0, 1.0]))
    assert loss.item() == pytest.approx(log(2), rel=1e-4)


def test_length_loss_counts_lengths_from_one():
    logits = tensor([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]]).log()
    expected = -(0.9 * log(0.2) + 0.1 * log(0.5) + log(0.1)) / 2
    assert losses.length_loss(logits, tensor([1, 3]), tensor([0.9, 1.0])).item() == pytest.approx(expected)


def test_cooccurrence_loss_is_equation_3_under_mixup_and_skips_padding():
    unrelated = tensor([[1, 1, 0, 0, 0, 1], [1, 1, 0, 1, 1, 0]]).bool()
    loss = losses.cooccurrence_loss(OUTPUTS, tensor([[4, EOS], [5, PAD]]), tensor([0.75, 1.0]), unrelated)
    first = 0.75 * (0.3 + 0.45) + 0.25 * 0.7
    assert loss.item() == pytest.approx((first + 0.35) / 2 / 6)
