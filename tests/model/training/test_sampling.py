"""The sampling and augmentation of the NTT paper's section 2.2. test_text.py works out the distributions."""

from collections import Counter

import numpy as np
import pytest

from aacpipe.model.config.settings import Config
from aacpipe.model.training.batches import CropBatches
from aacpipe.model.training.data import TrainingData
from aacpipe.model.training.group import Group
from aacpipe.model.training.hold_out import at_random
from aacpipe.pipeline.base.settings import build, parse_assignments
from aacpipe.pipeline.base.tasks import TextSettings
from aacpipe.pipeline.corpora.corpus import Item
from aacpipe.pipeline.corpora.holding_out import for_validation
from aacpipe.pipeline.text.building import make_tables
from aacpipe.pipeline.text.vocabulary import BOS, EOS, PAD

CAPTIONS = {"long": ("a dog", "a dog barks", "a cat"), "short": ("a dog barks at a cow",), "even": ("a cow moos",)}
FRAMES = {"long": 11, "short": 3, "even": 8}
CLIPS = [("train", name) for name in CAPTIONS]
TEXT = make_tables(
    [Item("train", n, None, texts, ("pet",)) for n, texts in CAPTIONS.items()], "train", TextSettings(1, 1)
)
DRAWS = 20_000


class CountingFeatures:
    """Frame i holds i + 1."""

    def frame_count(self, clip):
        return FRAMES[clip[1]]

    def frames(self, clip, start, stop):
        return np.arange(1, self.frame_count(clip) + 1, dtype="f4")[start:stop, None, None]


def source(*settings):
    config = build(Config, parse_assignments(Config, ["frames=8", "max_words=4", *settings]), origin="test")
    return CropBatches(
        TrainingData(config.features, CountingFeatures(), TEXT, CLIPS, CLIPS, ["train"], {"train"}),
        config,
        np.zeros((3, 64)),
    )


def frequencies(draws, outcomes):
    counts = Counter(draws)
    return pytest.approx([counts[outcome] / counts.total() for outcome in outcomes], abs=0.015)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_clips_follow_their_idf_distribution_unless_it_is_off(random):
    assert np.ptp(TEXT.clip_probability) > 0.1
    assert TEXT.clip_probability.tolist() == frequencies(source().draw_clips(DRAWS, random), CLIPS)
    assert frequencies(source("idf_clip_sampling=false").draw_clips(DRAWS, random), CLIPS) == [1 / 3] * 3


def test_captions_follow_their_idf_distribution_unless_it_is_off(random):
    for batches, expected in [
        (source(), TEXT.caption_probability[:3]),
        (source("idf_caption_sampling=false"), [1 / 3] * 3),
    ]:
        assert list(expected) == frequencies((batches.draw_caption(CLIPS[0], random) for _ in range(DRAWS)), range(3))


def test_words_are_replaced_by_their_weights_with_the_substitutes_distribution(random):
    batches, original = source("word_replacement=0.2"), TEXT.caption_tokens[3]
    drawn = np.array([batches.replace_words(3, random) for _ in range(DRAWS)])
    chances = 0.2 * TEXT.replacement_weights[3]
    assert chances.mean() == pytest.approx(0.2)
    for position, (token, chance) in enumerate(zip(original, chances, strict=True)):
        expected = chance * TEXT.replacement_distribution + (1 - chance) * np.eye(len(TEXT.words))[token]
        assert expected.tolist() == frequencies(drawn[:, position], range(len(TEXT.words)))


def test_every_crop_of_a_long_clip_is_equally_likely(random):
    batches = source()
    crops = (tuple(batches.draw_crop(CLIPS[0], random).ravel()) for _ in range(DRAWS))
    assert frequencies(crops, [tuple(range(first, first + 8)) for first in range(1, 5)]) == [0.25] * 4


def test_mixing_shares_are_beta_distributed(random):
    shares = source().draw_shares(DRAWS, random)
    assert np.mean((shares - 0.5) ** 2) == pytest.approx(
        1 / (4 * (2 * 0.4 + 1)), abs=0.003
    )  # Beta(0.4, 0.4)'s variance
    assert source("mixup_alpha=0").draw_shares(3, random).tolist() == [1, 1, 1]


def test_short_inputs_are_padded_and_long_captions_cropped_without_an_end():
    batch = source().plain_batch(CLIPS[:2])
    a, dog, barks, at = map(TEXT.words.index, ["a", "dog", "barks", "at"])
    assert batch.features.flatten(1).tolist() == [[2, 3, 4, 5, 6, 7, 8, 9], [1, 2, 3, 0, 0, 0, 0, 0]]
    assert batch.frames.tolist() == [8, 3]
    assert batch.inputs[:, 0].tolist() == [[BOS, a, dog, PAD, PAD], [BOS, a, dog, barks, at]]
    assert batch.targets[:, 0].tolist() == [[a, dog, EOS, PAD, PAD], [a, dog, barks, at, PAD]]
    assert batch.targets[1, 1:].eq(PAD).all()  # it has one caption, and its neighbour three
    assert batch.lengths.tolist() == [2, 4]
    assert [{TEXT.keywords[k] for k in row.nonzero()} for row in batch.meta_keywords] == [
        {"long", "pet"},
        {"short", "pet"},
    ]


def test_replacement_spares_the_targets_and_model4_mixes_no_text():
    plain, changed = (
        source(*s).training_batch(0, Group())[0]
        for s in (["word_replacement=0"], ["word_replacement=1", "mixup_text=false"])
    )
    assert plain.targets.equal(changed.targets)
    assert not plain.inputs.equal(changed.inputs)
    assert plain.text_share.equal(plain.audio_share)
    assert changed.text_share.min() == 1 > changed.audio_share.min() >= 0.5


def test_a_batch_depends_on_seed_step_and_rank_alone():
    def shares(seed, step, rank):
        return tuple(source(f"seed={seed}").training_batch(step, Group(rank, 2))[0].audio_share.tolist())

    assert shares(0, 5, 0) == shares(0, 5, 0)
    assert len({shares(0, 5, 0), shares(1, 5, 0), shares(0, 6, 0), shares(0, 5, 1)}) == 4
    assert [Group(rank, 5).share_of(48) for rank in range(5)] == [10, 10, 10, 9, 9]


@pytest.mark.parametrize(("clips", "sizes"), [(2893 + 1045, (3842, 96)), (200, (180, 20)), (2, (1, 1))])
def test_holding_out_gives_the_papers_split_and_never_much_above_a_tenth(clips, sizes):
    names = [("train", str(index)) for index in range(clips)]
    by_name = for_validation([Item(*name, None) for name in names], [""] * clips, 96)
    for validation in (at_random(names, 96), by_name):
        assert (clips - len(set(validation)), len(validation)) == sizes


@pytest.mark.parametrize(
    ("name", "allowed"), [("1", "dog barks"), ("2", "cat purrs"), ("both", "dog barks cat purrs"), ("untagged", None)]
)
def test_words_are_unrelated_if_they_never_occurred_with_any_keyword_of_the_clip(name, allowed):
    items = [
        Item("train", "1", None, ("dog barks",), ("dog",)),
        Item("train", "2", None, ("cat purrs",), ("cat",)),
        Item("train", "3", None, ("cow moos",), ("cow",)),
        Item("test", "both", None, ("cow",), ("dog", "cat")),
        Item("test", "untagged", None, ("cow",)),
    ]
    text, clips = make_tables(items, "train", TextSettings(1, 1)), [("train", "1")]
    data = TrainingData(Config().features, None, text, clips, clips, ["train"], {"train"})
    unrelated = CropBatches(data, Config(), np.zeros(1)).unrelated_words(("train" if name.isdigit() else "test", name))
    assert set(np.compress(~unrelated, text.words)) == ({"<eos>", *allowed.split()} if allowed else set(text.words))
