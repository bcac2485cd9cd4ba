"""Drawing and augmenting training batches (NTT paper, section 2.2).

A batch depends only on the seed and the step, so resuming a run needs no state from here.
"""

from collections.abc import Sequence

import numpy as np
import torch

from ...pipeline.store.artifacts import ClipId
from ...pipeline.text.idf import normalised
from ...pipeline.text.vocabulary import BOS, EOS, PAD
from ..nets.batch import Batch
from .config import Config
from .data import TrainingData
from .team import Team


class BatchSource:
    def __init__(self, data: TrainingData, config: Config) -> None:
        self._data, self._text, self._config = data, data.text, config
        self._augmentation = config.augmentation
        weights = self._text.clip_probability[[self._text.rows[clip] for clip in data.training]]
        if len(data.training_splits) > 1:  # each split's probabilities sum to one, however many clips it has
            sizes = {split: self._text.clip_split.count(split) for split in data.training_splits}
            weights = weights * [sizes[split] for split, _ in data.training]
        if not self._augmentation.idf_clip_sampling:
            weights = np.ones(len(weights))
        self._clip_totals = np.cumsum(normalised(weights))
        self._substitute_totals = np.cumsum(self._text.replacement_distribution)

    def training_batch(self, step: int, team: Team) -> Batch:
        random = np.random.default_rng([self._config.training.seed, step, team.rank])
        clips = self.draw_clips(team.share_of(self._config.training.batch_size), random)
        captions = [self.draw_caption(clip, random) for clip in clips]
        crops = [self.draw_crop(clip, random) for clip in clips]
        inputs = [self.replace_words(caption, random) for caption in captions]
        return self._batch(clips, captions, crops, inputs, self.draw_shares(len(clips), random))

    def plain_batch(self, clips: Sequence[ClipId], captions: Sequence[int]) -> Batch:
        """The given captions with the middle of their clips, not augmented."""
        starts = [self._spare_frames(clip) // 2 for clip in clips]
        crops = [self._crop(clip, start) for clip, start in zip(clips, starts, strict=True)]
        inputs = [self._text.caption_tokens[caption] for caption in captions]
        return self._batch(clips, captions, crops, inputs, np.ones(len(clips)))

    def draw_clips(self, count: int, random: np.random.Generator) -> list[ClipId]:
        return [self._data.training[index] for index in _draw(self._clip_totals, count, random)]

    def draw_caption(self, clip: ClipId, random: np.random.Generator) -> int:
        captions = self._text.clip_captions[self._text.rows[clip]]
        if not self._augmentation.idf_caption_sampling:
            return captions[random.integers(len(captions))]
        return captions[_draw(np.cumsum(self._text.caption_probability[captions]), 1, random)[0]]

    def draw_crop(self, clip: ClipId, random: np.random.Generator) -> np.ndarray:
        return self._crop(clip, int(random.integers(self._spare_frames(clip) + 1)))

    def replace_words(self, caption: int, random: np.random.Generator) -> np.ndarray:
        tokens = self._text.caption_tokens[caption]
        chances = self._augmentation.word_replacement * self._text.replacement_weights[caption]
        return np.where(
            random.random(len(tokens)) < chances, _draw(self._substitute_totals, len(tokens), random), tokens
        )

    def draw_shares(self, count: int, random: np.random.Generator) -> np.ndarray:
        """β for each pair. Partners are alike in distribution, so the first may as well be the louder one."""
        alpha = self._augmentation.mixup_alpha
        shares = random.beta(alpha, alpha, count) if alpha else np.ones(count)
        return np.maximum(shares, 1 - shares)

    def _spare_frames(self, clip: ClipId) -> int:
        return max(self._data.features.frame_count(clip) - self._config.network.frames, 0)

    def _crop(self, clip: ClipId, start: int) -> np.ndarray:
        return self._data.features.frames(clip, start, start + self._config.network.frames)

    def _batch(
        self,
        clips: Sequence[ClipId],
        captions: Sequence[int],
        crops: Sequence[np.ndarray],
        input_words: Sequence[np.ndarray],
        shares: np.ndarray,
    ) -> Batch:
        text, most = self._text, self._config.network.max_words
        inputs, targets = np.full((2, len(clips), most + 1), PAD, np.int64)
        caption_keywords, meta_keywords = np.zeros((2, len(clips), len(text.keywords)), np.float32)
        lengths = np.minimum(text.caption_length[list(captions)], most).astype(np.int64)
        for row, (clip, caption, length) in enumerate(zip(clips, captions, lengths, strict=True)):
            inputs[row, : length + 1] = [BOS, *input_words[row][:length]]
            targets[row, :length] = text.caption_tokens[caption][:length]
            if length == text.caption_length[caption]:  # a cropped caption must not teach ending in mid-sentence
                targets[row, length] = EOS
            caption_keywords[row, text.caption_keywords[caption]] = 1
            meta_keywords[row, text.meta_keywords[text.rows[clip]]] = 1
        audio_share = shares.astype(np.float32)
        text_share = audio_share if self._augmentation.mixup_text else np.ones_like(audio_share)
        labels = inputs, targets, lengths, caption_keywords, meta_keywords, audio_share, text_share
        return Batch(*stack_padded(crops, self._config.network.frames), *map(torch.from_numpy, labels))


def stack_padded(crops: Sequence[np.ndarray], length: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return (crops, length, ...) with zeros after each crop's end, and the crops' own lengths."""
    stacked = np.empty((len(crops), length, *crops[0].shape[1:]), np.float32)
    for row, crop in zip(stacked, crops, strict=True):
        row[: len(crop)], row[len(crop) :] = crop, 0
    return torch.from_numpy(stacked), torch.tensor([len(crop) for crop in crops])


def _draw(running_totals: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Sample a categorical distribution in time that doesn't grow with its size, unlike `random.choice`."""
    return np.searchsorted(running_totals, random.random(count) * running_totals[-1], side="right")
