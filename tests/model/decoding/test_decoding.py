from itertools import pairwise, product
from math import log

import numpy as np
import pytest
import torch
from scripted import Scripted, best

from aacpipe.model.config.settings import DecodingSettings, NetworkSettings
from aacpipe.model.decoding.beam import Ensemble, beam_search
from aacpipe.model.decoding.guidance import NO_KEYWORD, Guide, Guided
from aacpipe.model.inference.architectures import CropAverage, crop_starts
from aacpipe.model.nets.ntt import NttCaptioner
from aacpipe.model.training.batches import stack_padded
from aacpipe.pipeline.text.vocabulary import BOS, EOS, UNK

WORDS = A, B, C = 4, 5, 6


def random_rule(seed):
    def rule(index, words):
        return np.log(np.random.default_rng([seed, index, *words]).dirichlet([0.2, 0.2, 0.15, 0.2, 0.6, 0.6, 0.6]))

    return rule


def exhaustive(rule, index, settings, max_length):
    scored = {}
    for words in (words for length in range(1, max_length + 1) for words in product(WORDS, repeat=length)):
        size = settings.blocked_ngram
        ngrams = [words[start : start + size] for start in range(len(words) - size + 1)] if size else []
        if len(set(ngrams)) == len(ngrams):
            tokens = (*words, EOS)[:max_length]
            total = sum(rule(index, tokens[:position])[token] for position, token in enumerate(tokens))
            scored[words] = total / len(tokens) ** settings.length_penalty
    return sorted(scored.items(), key=lambda item: -item[1])


@pytest.mark.parametrize("blocked_ngram", [0, 1, 2, 3])
@pytest.mark.parametrize("length_penalty", [0.0, 1.0, 2.0])
def test_a_wide_beam_equals_exhaustive_search(blocked_ngram, length_penalty):
    settings, rule = DecodingSettings(400, blocked_ngram, 1, length_penalty), random_rule(blocked_ngram)
    for index, found in enumerate(best(Scripted(rule, 4), 4, settings, 5)):
        words, score = exhaustive(rule, index, settings, 5)[0]
        assert (found.tokens, found.score) == (words, pytest.approx(score, abs=1e-5))


@pytest.mark.parametrize("length_penalty", [0.0, 1.0])
def test_the_alternatives_of_a_wide_beam_are_the_runners_up_of_exhaustive_search(length_penalty):
    settings, rule = DecodingSettings(400, 2, 1, length_penalty), random_rule(5)
    for index, found in enumerate(beam_search(Scripted(rule, 4), 4, settings, 5, wanted=6)):
        expected = exhaustive(rule, index, settings, 5)[:6]
        assert [each.tokens for each in found] == [words for words, _ in expected]
        totals = [score * min(len(words) + 1, 5) ** length_penalty for words, score in expected]
        assert [each.log_probability for each in found] == pytest.approx(totals, abs=1e-5)


def test_asking_for_alternatives_leaves_the_caption_alone():
    rule, settings = random_rule(3), DecodingSettings(beam=2)
    with_others = beam_search(Scripted(rule, 20), 20, settings, 8, wanted=5)
    assert [found[0] for found in with_others] == best(Scripted(rule, 20), 20, settings, 8)


def from_table(table):
    def rule(_, words):
        return np.log([table.get(words, {EOS: 1}).get(token, 1e-9) for token in range(7)])

    return rule


def test_a_beam_finds_what_greedy_search_misses():
    rule = from_table({(): {A: 0.6, B: 0.4}, (A,): {B: 0.4, C: 0.35, EOS: 0.25}, (B,): {C: 0.9, EOS: 0.1}})
    greedy, wider = (best(Scripted(rule, 1), 1, DecodingSettings(beam=beam, length_penalty=0), 9)[0] for beam in (1, 2))
    assert (greedy.tokens, greedy.score) == ((A, B), pytest.approx(log(0.6 * 0.4)))
    assert (wider.tokens, wider.score) == ((B, C), pytest.approx(log(0.4 * 0.9)))


def test_a_caption_is_never_empty_or_unknown():
    rule = from_table({(): {EOS: 0.5, UNK: 0.3, BOS: 0.15, C: 0.05}})
    assert best(Scripted(rule, 1), 1, DecodingSettings(), 9)[0].tokens == (C,)


def test_a_narrow_beam_blocks_bigrams_and_ignores_its_batch():
    rule, settings = random_rule(7), DecodingSettings(beam=3, length_penalty=1.5)
    together = best(Scripted(rule, 12), 12, settings, 8)
    assert len({len(found.tokens) for found in together}) > 2
    for index, found in enumerate(together):
        alone = Scripted(lambda _, words, index=index: rule(index, words), 1)
        assert best(alone, 1, settings, 8) == [found]
        assert len(set(pairwise(found.tokens))) == len(found.tokens) - 1


def test_an_ensemble_searches_on_the_mean_log_probability():
    rules, settings = [random_rule(1), random_rule(2)], DecodingSettings(beam=400, length_penalty=1.0)
    for index, found in enumerate(best(Ensemble([Scripted(rule, 3) for rule in rules]), 3, settings, 4)):
        words, score = exhaustive(lambda *state: (rules[0](*state) + rules[1](*state)) / 2, index, settings, 4)[0]
        assert (found.tokens, found.score) == (words, pytest.approx(score, abs=1e-5))


def test_crops_span_the_clip():
    assert crop_starts(316, 216, 5) == [0, 24, 48, 80, 104]
    assert crop_starts(316, 216, 1) == [48]
    assert crop_starts(216, 216, 5) == crop_starts(3, 216, 5) == [0]


@torch.inference_mode()
def test_batched_crop_averaging_equals_one_crop_and_one_hypothesis_at_a_time():
    torch.manual_seed(0)
    network = NttCaptioner(NetworkSettings(frames=64, conv_channels=4, hidden=8), mels=8, words=7, keywords=3).eval()
    clips = [np.random.default_rng(n).normal(0, 20, (n, 3, 8)).astype("f4") for n in (400, 5, 64, 83)]

    def rule(index, words):
        outputs = []
        for start in crop_starts(len(clips[index]), 64, 5):
            state = network.start(*stack_padded([clips[index][start : start + 64]], 64))
            outputs.append(network.decode(network.word_embedding(torch.tensor([[BOS, *words]])), state)[0][0, -1])
        return torch.stack(outputs).mean(dim=0).numpy()

    settings = DecodingSettings(beam=3, length_penalty=1.0)
    batched, plain = (best(decoder, 4, settings, 5) for decoder in (CropAverage(network, clips, 5), Scripted(rule, 4)))
    assert [found.tokens for found in batched] == [found.tokens for found in plain]
    assert [found.score for found in batched] == pytest.approx([found.score for found in plain], abs=1e-5)


@torch.inference_mode()
@pytest.mark.parametrize("frames", [217, 237, 323])
def test_sharing_the_overlap_of_crops_changes_nothing(frames):
    torch.manual_seed(0)
    network = NttCaptioner(NetworkSettings(conv_channels=8), mels=16, words=7, keywords=3).eval()
    clip, starts = 20 * torch.randn(frames, 3, 16), crop_starts(frames, 216, 5)
    apart = torch.cat([network.embed_crops(clip, [start]) for start in starts])
    network.audio_embedding.forward = None  # only the shared path is left
    torch.testing.assert_close(network.embed_crops(clip, starts), apart)


def test_early_stop_gives_up_on_what_only_length_could_save():
    def rule(index, words):
        sure = {(): {A: 0.9, B: 0.1}, (A,): {EOS: 0.9}}.get(words, {B: 1})
        return [log(sure.get(token, 1e-9)) for token in range(7)]

    for early_stop, expected in ((False, (B,) * 40), (True, (A,))):
        settings = DecodingSettings(beam=2, blocked_ngram=0, early_stop=early_stop)
        assert best(Scripted(rule, 1), 1, settings, 40)[0].tokens == expected


def test_guidance_shifts_each_input_s_words_by_its_own_keywords_and_by_rarity():
    common, rare, other = 4, 5, 6
    guide = Guide(torch.tensor([NO_KEYWORD] * 4 + [0, 1, NO_KEYWORD]), torch.tensor([0, 0, 0, 0, 0, 0, 3.0]))
    heard = torch.tensor([[0.9, 0.1], [0.1, 0.9]])

    def rule(index, words):
        return np.log(np.array([0, 0, 1, 0, 0, 0, 0] if words else [0, 0, 0, 0, 0.6, 0.3, 0.1]) + 1e-9)

    def said(**settings):
        settings = DecodingSettings(beam=2, **settings)
        return best(Guided(Scripted(rule, 2), guide.bias(heard, settings)), 2, settings, 5)

    assert [each.tokens for each in said()] == [(common,), (common,)]
    assert [each.tokens for each in said(rarity_bonus=1)] == [(other,), (other,)]
    first, second = said(keyword_guidance=1)
    assert (first.tokens, second.tokens) == ((common,), (rare,))
    assert np.exp(second.log_probability) == pytest.approx(0.27 / (0.06 + 0.27 + 0.1), abs=1e-4)
