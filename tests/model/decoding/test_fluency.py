"""Blocked repeats, known pairs and triples of words, and the choice by consensus."""

from itertools import product
from math import log

import numpy as np
import pytest
import torch
from scripted import Scripted, best

from aacpipe.model.config.settings import DecodingSettings
from aacpipe.model.decoding.beam import Hypothesis
from aacpipe.model.decoding.consensus import with_consensus_first
from aacpipe.model.decoding.fluency import NEW_TRIPLE_PENALTY, REPEATABLE, Grammar, KnownNgrams, WithoutRepeats
from aacpipe.model.decoding.guidance import NO_KEYWORD, Guide
from aacpipe.pipeline.text.vocabulary import BOS, EOS

WORDS = THE, BLOWS, BLOWING, WIND = 4, 5, 6, 7
CAPTIONS = [(THE, WIND, BLOWS), (WIND, THE, BLOWING, WIND), (WIND, BLOWS, THE, WIND)]


def triples_in(words):
    tokens = BOS, BOS, *words, EOS
    return list(zip(tokens, tokens[1:], tokens[2:], strict=False))


TRIPLES = [triple for caption in CAPTIONS for triple in triples_in(caption)]
GRAMMAR = Grammar(torch.tensor([REPEATABLE] * 5 + [0, 0, 1]), torch.tensor(TRIPLES, dtype=torch.int32))
WIDE = DecodingSettings(beam=1000, blocked_ngram=0)


def rule(index, words):
    return np.log(np.random.default_rng([index, *words]).dirichlet([1, 1, 0.5, 1, 2, 2, 2, 2]))


def cost_of_repeats(words):
    return 0 if words.count(BLOWS) + words.count(BLOWING) < 2 and words.count(WIND) < 2 else np.inf


def cost_of_ngrams(words):
    new = [triple for triple in triples_in(words)[:5] if triple not in TRIPLES]
    has_known_pairs = {triple[1:] for triple in new} <= {triple[1:] for triple in TRIPLES}
    return NEW_TRIPLE_PENALTY * len(new) if has_known_pairs else np.inf


@pytest.mark.parametrize(("kind", "cost"), [(WithoutRepeats, cost_of_repeats), (KnownNgrams, cost_of_ngrams)])
def test_a_wide_beam_finds_the_best_allowed_text_with_the_model_s_own_probability(kind, cost):
    def score(index, words):
        tokens = (*words, EOS)[:5]
        total = sum(rule(index, tokens[:place])[token] for place, token in enumerate(tokens))
        return (total - cost(words)) / len(tokens)

    texts = [words for length in range(1, 6) for words in product(WORDS, repeat=length) if cost(words) < np.inf]
    assert any(cost(found.tokens) for found in best(Scripted(rule, 6), 6, WIDE, 5))
    for index, found in enumerate(best(kind(Scripted(rule, 6), GRAMMAR), 6, WIDE, 5)):
        scores = {words: score(index, words) for words in texts}
        assert (found.tokens, found.score) == (max(scores, key=scores.get), pytest.approx(max(scores.values())))


def test_a_new_triple_of_known_pairs_is_discouraged_and_not_ruled_out():
    decoder = KnownNgrams(Scripted(lambda index, words: np.zeros(8), 1), GRAMMAR)
    *_, [after_the_wind] = (decoder.advance(torch.tensor([token])) for token in (BOS, THE, WIND))
    assert after_the_wind[[BLOWS, EOS, THE]].tolist() == [0, 0, -NEW_TRIPLE_PENALTY]
    assert after_the_wind[BLOWING] < -20


def test_a_text_goes_on_where_no_word_is_allowed():
    lone = Grammar(GRAMMAR.stem, torch.tensor([[BOS, BOS, THE]], dtype=torch.int32))
    [found] = best(KnownNgrams(Scripted(rule, 1), lone), 1, DecodingSettings(beam=2), 5)
    assert found.tokens[0] == THE


def first_by_consensus(beam, pool, counts, heard, guide, weight):
    first, *others = with_consensus_first(beam, pool, np.array(counts), np.array(heard), guide, weight)
    assert others == [other for other in beam if other != first]
    return beam.index(first)


def test_consensus_weighs_the_expected_words_against_the_score():
    counts, guide = (
        [0, 0, 1, 0, 2, 0.75, 0, 0.25],
        Guide(torch.full((8,), NO_KEYWORD), torch.tensor([0] * 5 + [2.0] * 3)),
    )
    beam = [Hypothesis(words, score, log(0.1)) for words, score in [((THE,), -1), ((WIND,), -1.1), ((BLOWS,), -1.4)]]
    # The agreements are 0, 0.25 and 0.75.
    assert [first_by_consensus(beam, 3, counts, [], guide, weight) for weight in (0.3, 0.5, 0.7)] == [0, 1, 2]
    assert first_by_consensus(beam, 2, counts, [], guide, 100) == 1


def test_consensus_adds_a_keyword_that_is_heard_and_drops_one_that_is_not():
    guide = Guide(torch.tensor([NO_KEYWORD] * 5 + [0, 0, 1]), torch.zeros(8))
    beam = [Hypothesis(words, -1, -1) for words in [(THE,), (WIND, BLOWS), (WIND,), (WIND, BLOWS, BLOWING)]]
    chosen = [first_by_consensus(beam, 4, [0] * 8, heard, guide, 8) for heard in ([0.1, 0.1], [0.9, 0.9], [0.1, 0.9])]
    assert chosen == [0, 1, 2]
