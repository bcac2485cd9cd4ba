"""Drawing and augmenting training batches (NTT paper, section 2.2).

A batch depends only on the seed and the step, so resuming a run needs no state from here.
"""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from ...pipeline.corpora.corpus import ClipId
from ...pipeline.text.tables import normalised
from ...pipeline.text.vocabulary import BOS, EOS, PAD
from ..config.settings import Config
from ..inference.architectures import ARCHITECTURES
from ..inference.models import input_reader
from ..nets.network import UNLABELLED, Batch
from .augmentation import Augmenter
from .data import TrainingData
from .group import Group

log = logging.getLogger(__name__)

Arrays = Sequence[np.ndarray]
_VALIDATION_CLIPS_AT_ONCE = 16
_FRAMES_A_BATCH = 1 << 16  # with padding; a batch of very long clips is taken in parts, since they are never cropped
_PIXELS_A_FRAME = 16  # which take about as much memory
_LENGTH_JITTER = 0.1  # of the logarithm; lets a clip meet other clips in each epoch


def batch_source(data: TrainingData, config: Config, feature_mean: np.ndarray) -> "BatchSource":
    kind = CropBatches if ARCHITECTURES[config.network.architecture].learns_from_crops else WholeClipBatches
    return kind(data, config, feature_mean)


class BatchSource(ABC):
    def __init__(self, data: TrainingData, config: Config, feature_mean: np.ndarray) -> None:
        self._data, self._text, self._config = data, data.text, config
        self._augmentation = config.augmentation
        self._augment = Augmenter(config.augmentation, config.features, feature_mean)
        weights = self._text.clip_probability[[self._text.rows[clip] for clip in data.training]]
        if len({split for split, _ in data.training}) > 1:  # each split's probabilities sum to one, whatever its size
            sizes = Counter(self._text.clip_split)
            weights = weights * [sizes[split] for split, _ in data.training]
        if not self._augmentation.idf_clip_sampling:
            weights = np.ones(len(weights))
        self._clip_totals = np.cumsum(normalised(weights * data.draw_weights))
        self._substitute_totals = np.cumsum(self._text.replacement_distribution)

    @abstractmethod
    def training_batch(self, step: int, group: Group) -> list[Batch]:
        """Return this process's share of a step's batch, in several parts if it would not fit into memory as one."""

    @abstractmethod
    def plain_features(self, clip: ClipId) -> np.ndarray: ...

    def validation_batches(self, clips: Sequence[ClipId] = ()) -> Iterator[Batch]:
        """Yield every caption of every validation clip, or of other `clips`, without augmentation."""
        clips = sorted(clips or self._data.validation, key=self._data.features.frame_count, reverse=True)
        while clips:
            count = min(_VALIDATION_CLIPS_AT_ONCE, _clips_that_fit(self._load_of(clips[0])))
            yield self.plain_batch(clips[:count])
            clips = clips[count:]

    def plain_batch(self, clips: Sequence[ClipId]) -> Batch:
        captions = [self._captions_of(clip) for clip in clips]
        inputs = [[self._text.caption_tokens[caption] for caption in rows] for rows in captions]
        return self._batch(clips, captions, [self.plain_features(clip) for clip in clips], inputs, np.ones(len(clips)))

    def draw_clips(self, count: int, random: np.random.Generator) -> list[ClipId]:
        return [self._data.training[index] for index in _draw(self._clip_totals, count, random)]

    def draw_caption(self, clip: ClipId, random: np.random.Generator) -> int:
        captions = self._captions_of(clip)
        if not self._augmentation.idf_caption_sampling:
            return captions[random.integers(len(captions))]
        return captions[_draw(np.cumsum(self._text.caption_probability[captions]), 1, random)[0]]

    def replace_words(self, caption: int, random: np.random.Generator) -> np.ndarray:
        tokens = self._text.caption_tokens[caption]
        chances = self._augmentation.word_replacement * self._text.replacement_weights[caption]
        is_replaced = random.random(len(tokens)) < chances
        return np.where(is_replaced, _draw(self._substitute_totals, len(tokens), random), tokens)

    def draw_shares(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Draw mix-up's β for each pair. Partners are drawn alike, so the first may as well be the louder one."""
        alpha = self._augmentation.mixup_alpha
        shares = random.beta(alpha, alpha, count) if alpha else np.ones(count)
        return np.maximum(shares, 1 - shares)

    def _load_of(self, clip: ClipId) -> int:
        """Return how many frames of a batch's memory a clip takes."""
        return len(self.plain_features(clip))

    def _random(self, step: int, group: Group) -> np.random.Generator:
        return np.random.default_rng([self._config.training.seed, step, group.rank])

    def _captions_of(self, clip: ClipId) -> np.ndarray:
        return self._text.clip_captions[self._text.rows[clip]]

    def _padded_lengths(self, features: Arrays, longest_caption: int) -> tuple[int, int]:
        """Return the numbers of frames and of words that a batch is padded to."""
        return max(map(len, features)), min(longest_caption, self._config.network.max_words)

    def _batch(
        self, clips: Sequence[ClipId], captions: Arrays, features: Arrays, words: Sequence[Arrays], shares: np.ndarray
    ) -> Batch:
        """Assemble a batch. For each clip, `captions` has one or more rows of the tables, and `words` their inputs."""
        text = self._text
        frames, most = self._padded_lengths(features, text.caption_length[np.concatenate(captions)].max())
        inputs, targets = np.full((2, len(clips), max(map(len, captions)), most + 1), PAD, np.int64)
        caption_keywords, meta_keywords = np.zeros((2, len(clips), len(text.keywords)), np.float32)
        for row, clip in enumerate(clips):
            meta_keywords[row, text.meta_keywords[text.rows[clip]]] = 1
            for place, (caption, tokens) in enumerate(zip(captions[row], words[row], strict=True)):
                length = min(len(tokens), most)
                inputs[row, place, : length + 1] = [BOS, *tokens[:length]]
                targets[row, place, :length] = text.caption_tokens[caption][:length]
                if length == len(tokens):  # a cropped caption must not teach ending in mid-sentence
                    targets[row, place, length] = EOS
                caption_keywords[row, text.caption_keywords[caption]] = 1
        lengths = np.minimum([len(of_clip[0]) for of_clip in words], most).astype(np.int64)
        audio_share = shares.astype(np.float32)
        text_share = audio_share if self._augmentation.mixup_text else np.ones_like(audio_share)
        arrays = inputs, targets, lengths, caption_keywords, meta_keywords, audio_share, text_share
        batch = Batch(*stack_padded(features, frames), *map(torch.from_numpy, arrays))  # type: ignore[arg-type]
        return batch._replace(labels=torch.tensor(list(map(self._labels_of, clips)))) if self._data.phrases else batch

    def _labels_of(self, clip: ClipId) -> list[float]:
        labels = self._data.labels.get(clip)
        return [float(UNLABELLED if labels is None else label in labels) for label in self._data.phrases]


class CropBatches(BatchSource):
    """For the paper's network: clips drawn with replacement, each as one crop and one caption of fixed lengths."""

    def training_batch(self, step: int, group: Group) -> list[Batch]:
        random = self._random(step, group)
        clips = self.draw_clips(group.share_of(self._config.training.batch_size), random)
        captions = [self.draw_caption(clip, random) for clip in clips]
        crops = [self._augment(self.draw_crop(clip, random), random)[: self._config.network.frames] for clip in clips]
        inputs = [[self.replace_words(caption, random)] for caption in captions]
        shares = self.draw_shares(len(clips), random)
        batch = self._batch(clips, list(np.array(captions)[:, None]), crops, inputs, shares)
        unrelated = torch.from_numpy(np.stack([self.unrelated_words(clip) for clip in clips]))
        return [batch._replace(inputs=batch.inputs[:, 0], targets=batch.targets[:, 0], unrelated_words=unrelated)]

    def unrelated_words(self, clip: ClipId) -> np.ndarray:
        """Mark the words that never occurred with any of a clip's meta keywords, if it has any."""
        keywords, together = self._text.meta_keywords[self._text.rows[clip]], self._text.cooccurrence
        assert together is not None or not len(keywords)
        unrelated = np.full(len(self._text.words), len(keywords) > 0)
        unrelated[np.concatenate([[EOS], *(together[keyword] for keyword in keywords if together)])] = False
        return unrelated

    def plain_features(self, clip: ClipId) -> np.ndarray:
        return self._crop(clip, self._spare_frames(clip) // 2)

    def draw_crop(self, clip: ClipId, random: np.random.Generator) -> np.ndarray:
        return self._crop(clip, int(random.integers(self._spare_frames(clip) + 1)))

    def _spare_frames(self, clip: ClipId) -> int:
        return max(self._data.features.frame_count(clip) - self._config.network.frames, 0)

    def _crop(self, clip: ClipId, start: int) -> np.ndarray:
        return self._data.features.frames(clip, start, start + self._config.network.frames)

    def _padded_lengths(self, features: Arrays, longest_caption: int) -> tuple[int, int]:
        return self._config.network.frames, self._config.network.max_words


class WholeClipBatches(BatchSource):
    """Whole clips of about one length, each with several captions, epoch by epoch."""

    def __init__(self, data: TrainingData, config: Config, feature_mean: np.ndarray) -> None:
        super().__init__(data, config, feature_mean)
        self._as_input, self._medium = input_reader(config, data.text.source_words), config.task.medium
        self._classes = np.array([self._size_class(clip) for clip in data.training])
        self._frames = np.array([self._load_of(clip) for clip in data.training])
        if _clips_that_fit(self._frames.max()) < config.training.batch_size:
            log.warning("The longest %ss are so long that their batches are taken in parts.", config.task.item)
        self._latest_epoch: dict[int, np.ndarray] = {}

    def training_batch(self, step: int, group: Group) -> list[Batch]:
        random = self._random(step, group)
        indices, parts = self.clips_of_step(step)[group.rank :: group.size], []
        if len(indices) > _clips_that_fit(self._frames[indices].max()):
            indices = indices[np.argsort(-self._frames[indices], kind="stable")]
        while len(indices):
            part, indices = np.split(indices, [_clips_that_fit(self._frames[indices].max())])
            parts.append(self._part([self._data.training[index] for index in part], random))
        return parts

    def _part(self, clips: list[ClipId], random: np.random.Generator) -> Batch:
        captions = [self.draw_captions(clip, random) for clip in clips]
        features = [self._augment(self.plain_features(clip), random) for clip in clips]
        inputs = [[self.replace_words(caption, random) for caption in rows] for rows in captions]
        return self._batch(clips, captions, features, inputs, self.draw_shares(len(clips), random))

    def plain_features(self, clip: ClipId) -> np.ndarray:
        return self._as_input(self._data.features.frames(clip))

    def clips_of_step(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, self._config.training.epoch_steps(len(self._frames)))
        if epoch not in self._latest_epoch:
            self._latest_epoch = {epoch: self._batches_of_epoch(epoch)}
        return self._latest_epoch[epoch][place]

    def draw_captions(self, clip: ClipId, random: np.random.Generator) -> np.ndarray:
        most = self._config.data.captions_per_clip
        if self._augmentation.idf_caption_sampling:
            return np.array([self.draw_caption(clip, random) for _ in self._captions_of(clip)[:most]])
        return random.permutation(self._captions_of(clip))[:most]

    def _batches_of_epoch(self, epoch: int) -> np.ndarray:
        settings = self._config.training
        random = np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=[epoch]))
        count = settings.epoch_steps(len(self._frames)) * settings.batch_size
        if self._augmentation.idf_clip_sampling:
            indices = _draw(self._clip_totals, count, random)
        elif self._data.weights is not None:  # at even steps, so each clip comes as often as it should, to within one
            indices = np.searchsorted(
                self._clip_totals, (np.arange(count) + random.random()) / count * self._clip_totals[-1]
            )
        else:
            indices = np.resize(random.permutation(len(self._frames)), count)  # a few come twice, to fill the batches
        lengths = np.log(self._frames[indices]) + random.normal(0, _LENGTH_JITTER, count)
        classes = self._classes[indices]
        # Every other class runs from long to short, so that a batch across two of them is still of one length.
        by_length = indices[np.lexsort([lengths * (-1) ** classes, classes])]
        return random.permutation(random.permuted(by_length.reshape(-1, settings.batch_size), axis=1))

    def _load_of(self, clip: ClipId) -> int:
        return -(-self._data.features.frame_count(clip) // (_PIXELS_A_FRAME if self._medium == "image" else 1))

    def _size_class(self, clip: ClipId) -> int:
        """Return what a batch's clips should share: the height of an image, or the length of a translation."""
        if self._medium == "image":
            return -(-len(self.plain_features(clip)) // 8)
        return int(self._text.caption_length[self._captions_of(clip)[0]]) if self._medium == "text" else 0


def _clips_that_fit(frames: int) -> int:
    return max(_FRAMES_A_BATCH // frames, 1)


def stack_padded(crops: Arrays, length: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return (crops, length, ...) with zeros after each crop's end, and the crops' lengths, or the images' shapes."""
    sizes = [crop.shape if crop.ndim == 2 else len(crop) for crop in crops]
    if crops[0].ndim == 2:
        width = max(image.shape[1] for image in crops)
        crops = [np.pad(image, ((0, 0), (0, width - image.shape[1]))) for image in crops]
    stacked = np.empty((len(crops), length, *crops[0].shape[1:]), crops[0].dtype if crops[0].ndim == 1 else np.float32)
    for row, crop in zip(stacked, crops, strict=True):
        row[: len(crop)], row[len(crop) :] = crop, 0
    return torch.from_numpy(stacked), torch.tensor(sizes)


def _draw(running_totals: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Sample a categorical distribution in time that doesn't grow with its size, unlike `random.choice`."""
    return np.searchsorted(running_totals, random.random(count) * running_totals[-1], side="right")
