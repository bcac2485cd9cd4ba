"""Batches of whole clips, and the changes to their features."""

from collections import Counter

import numpy as np
import pytest

from aacpipe.model.config.settings import AugmentationSettings, Config
from aacpipe.model.training.augmentation import Augmenter, shifted, stretched
from aacpipe.model.training.batches import batch_source
from aacpipe.model.training.data import TrainingData
from aacpipe.model.training.group import Group
from aacpipe.pipeline.base.settings import build, parse_assignments
from aacpipe.pipeline.base.tasks import TextSettings
from aacpipe.pipeline.corpora.corpus import Item
from aacpipe.pipeline.features.logmel import LogMel
from aacpipe.pipeline.features.pretrained import Pretrained
from aacpipe.pipeline.text.building import make_tables
from aacpipe.pipeline.text.vocabulary import PAD

MEAN = np.full((3, 64), -1.0)


class LengthsAsNames:
    def frame_count(self, clip):
        return int(clip[1])

    def frames(self, clip):
        return np.ones((int(clip[1]), 1, 1), "f4")


def source(lengths, *settings):
    plain = ["architecture=attention", "idf_clip_sampling=false", "idf_caption_sampling=false", "batch_size=4"]
    config = build(Config, parse_assignments(Config, [*plain, *settings]), origin="test")
    clips = [("train", str(length)) for length in lengths]
    items = [Item(*clip, None, ("one", "two", "three", "four")[: 1 + int(clip[1]) % 4], ()) for clip in clips]
    text = make_tables(items, "train", TextSettings(1, 1))
    return batch_source(
        TrainingData(config.features, LengthsAsNames(), text, clips, clips, ["train"], {"train"}), config, MEAN
    )


def test_an_epoch_has_every_clip_whole_among_others_of_its_length():
    lengths = [*range(10, 18), *range(1_000, 1_008)]
    epochs = [
        [source(lengths).training_batch(step, Group())[0] for step in range(first, first + 4)] for first in (0, 4)
    ]
    for batches in epochs:
        assert sorted(frames for batch in batches for frames in batch.frames.tolist()) == lengths
        assert all(batch.features.shape[1] < 2 * batch.frames.min() for batch in batches)
    assert len({frozenset(frozenset(batch.frames.tolist()) for batch in batches) for batches in epochs}) == 2


def test_a_group_shares_the_clips_of_a_step():
    batches = source(range(10, 21))
    shares = [batches.training_batch(2, Group(rank, 3))[0].frames.tolist() for rank in range(3)]
    assert Counter(frames for share in shares for frames in share) == Counter(
        batches.training_batch(2, Group())[0].frames.tolist()
    )


def test_a_clip_brings_different_captions_up_to_the_limit():
    batch = source(range(8, 12), "captions_per_clip=3").training_batch(0, Group())[0]
    for frames, first_words in zip(batch.frames.tolist(), batch.targets[..., 0].tolist(), strict=True):
        assert len(set(first_words) - {PAD}) == min(1 + frames % 4, 3)


def augmented(clip, features=LogMel(), seed=0, **settings):  # noqa: B008
    return Augmenter(AugmentationSettings(**settings), features, MEAN)(clip.copy(), np.random.default_rng(seed))


def test_stretching_and_shifting():
    ramp = np.arange(6.0)
    assert stretched(ramp, 2, 0.5).tolist() == [1, 3, 5]
    assert stretched(ramp[:3], 0.5, 0).tolist() == [0, 0, 1, 1, 2, 2]
    assert shifted(ramp[None, None], 1.5).ravel().tolist() == [0, 0, 0.5, 1.5, 2.5, 3.5]
    assert shifted(ramp[None, None], -1).ravel().tolist() == [1, 2, 3, 4, 5, 5]


def test_masks_cover_their_share_with_the_mean():
    clip = np.zeros((20_000, 3, 64), "f4")
    assert -augmented(clip, time_mask_share=0.1).mean() == pytest.approx(0.1, abs=0.015)
    masked = [(augmented(clip[:2], seed=seed, band_mask=8) == -1).all(axis=(0, 1)).sum() for seed in range(200)]
    assert max(masked) in (15, 16)


def test_gain_and_equaliser_are_the_same_for_every_frame_and_channel():
    curve = augmented(np.zeros((5, 3, 64), "f4"), gain_db=2, equaliser_db=3)
    assert (curve == curve[0, 0]).all()
    assert 0 < np.ptp(curve) <= 6
    assert np.abs(curve).max() <= 5


def test_a_share_of_the_clips_loses_its_top_bands():
    augment = Augmenter(AugmentationSettings(low_pass=0.4), LogMel(), MEAN)
    random = np.random.default_rng(0)
    clips = np.array([augment(np.zeros((2, 3, 64), "f4"), random) for _ in range(2000)])
    assert not clips[..., :42].any()
    assert (clips[..., -1] < -40).mean() == pytest.approx(0.4, abs=0.04)


def test_embeddings_are_spared_what_needs_a_spectrogram_and_a_lone_frame_survives():
    clip, all_of_them = (
        np.random.default_rng(0).random((1, 3, 64), "f4"),
        {"band_mask": 8, "band_shift": 2, "gain_db": 6},
    )
    for seed in range(20):
        changed = augmented(clip, Pretrained("hf:x"), seed, time_mask_share=1, time_stretch=0.3, **all_of_them)
        assert np.array_equal(changed, clip)


def test_a_batch_with_very_long_clips_comes_in_parts_so_every_clip_gets_its_share():
    lengths = [*range(10, 24), 30_000, 70_000]
    batches = source(lengths)
    parts = [part for step in range(12) for part in batches.training_batch(step, Group())]
    assert Counter(frames for part in parts for frames in part.frames.tolist()) == dict.fromkeys(lengths, 3)
    assert max(part.features.shape[0] * part.features.shape[1] for part in parts) == 70_000
    assert [len(batch.frames) for batch in batches.validation_batches()] == [1, 2, 13]
