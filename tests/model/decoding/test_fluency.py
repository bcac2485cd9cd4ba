"""Blocked repeats, known pairs of words, and the choice by consensus."""

from itertools import pairwise, product
from math import log

import numpy as np
import pytest
import torch
from scripted import Scripted, best

from aacpipe.model.config.settings import DecodingSettings
from aacpipe.model.decoding.beam import Hypothesis
from aacpipe.model.decoding.consensus import with_consensus_first
from aacpipe.model.decoding.fluency import REPEATABLE, Grammar, KnownPairs, WithoutRepeats
from aacpipe.pipeline.text.vocabulary import BOS, EOS

WORDS = THE, BLOWS, BLOWING, WIND = 4, 5, 6, 7
PAIRS = {
    (BOS, THE),
    (BOS, WIND),
    (THE, WIND),
    (THE, BLOWING),
    (WIND, BLOWS),
    (WIND, THE),
    (BLOWS, THE),
    (BLOWING, WIND),
}
PAIRS |= {(BLOWS, EOS), (WIND, EOS)}
GRAMMAR = Grammar(torch.tensor([REPEATABLE] * 5 + [0, 0, 1]), torch.tensor(sorted(PAIRS), dtype=torch.int32))
WIDE = DecodingSettings(beam=1000, blocked_ngram=0)


def rule(index, words):
    return np.log(np.random.default_rng([index, *words]).dirichlet([1, 1, 0.5, 1, 2, 2, 2, 2]))


def has_no_repeat(words):
    return words.count(BLOWS) + words.count(BLOWING) < 2 and words.count(WIND) < 2


def has_known_pairs(words):
    return PAIRS.issuperset(pairwise((BOS, *words, EOS)[:6]))


@pytest.mark.parametrize(("kind", "is_allowed"), [(WithoutRepeats, has_no_repeat), (KnownPairs, has_known_pairs)])
def test_a_wide_beam_finds_the_best_allowed_text_with_the_model_s_own_probability(kind, is_allowed):
    texts = [words for length in range(1, 6) for words in product(WORDS, repeat=length) if is_allowed(words)]
    assert not all(is_allowed(found.tokens) for found in best(Scripted(rule, 6), 6, WIDE, 5))
    for index, found in enumerate(best(kind(Scripted(rule, 6), GRAMMAR), 6, WIDE, 5)):
        ended = {words: (*words, EOS)[:5] for words in texts}
        scores = {
            words: np.mean([rule(index, tokens[:place])[token] for place, token in enumerate(tokens)])
            for words, tokens in ended.items()
        }
        assert (found.tokens, found.score) == (max(scores, key=scores.get), pytest.approx(max(scores.values())))


def test_a_text_goes_on_where_no_word_is_allowed():
    lone = Grammar(GRAMMAR.stem, torch.tensor([[BOS, THE]], dtype=torch.int32))
    [found] = best(KnownPairs(Scripted(rule, 1), lone), 1, DecodingSettings(beam=2), 5)
    assert found.tokens[0] == THE


def test_consensus_weighs_the_expected_words_against_the_score():
    counts, rarity = np.array([0, 0, 1, 0, 2, 0.75, 0, 0.25]), np.array([0, 0, 0, 0, 0, 2, 2, 2.0])
    beam = [Hypothesis(words, score, log(0.1)) for words, score in [((THE,), -1), ((WIND,), -1.1), ((BLOWS,), -1.4)]]
    # The agreements are 0, 0.25 and 0.75.
    for weight, first in ((0.3, 0), (0.5, 1), (0.7, 2)):
        assert with_consensus_first(beam, 3, counts, rarity, weight) == [beam[first], *beam[:first], *beam[first + 1 :]]
    assert with_consensus_first(beam, 2, counts, rarity, 100)[0] == beam[1]
