"""Everything that decides what a run learns. This module is light, so `status` can import it."""

import math
from dataclasses import dataclass, field
from typing import Literal

from ...pipeline.features.settings import FeatureSettings
from ...pipeline.settings import bounded
from ...pipeline.text.settings import TextSettings
from ..decoding.settings import DecodingSettings
from ..nets.settings import LossSettings, NetworkSettings


@dataclass(frozen=True)
class DataSettings:
    splits: tuple[str, ...] = ()  # to train on; by default, the dataset's training split
    validation_clips: int = bounded(96, 1)  # held out when no other split validates, but never above a tenth


@dataclass(frozen=True)
class AugmentationSettings:
    """Section 2.2 of the NTT paper."""

    idf_clip_sampling: bool = True
    idf_caption_sampling: bool = True
    word_replacement: float = bounded(0.1, 0, 1)  # the mean share of the decoder's input words that is replaced
    mixup_alpha: float = bounded(0.4, 0)  # β ~ Beta(α, α); 0 turns mix-up off
    mixup_text: bool = True  # false keeps only the caption of the louder clip in each pair


@dataclass(frozen=True)
class TrainingSettings:
    """Section 2.6."""

    seed: int = bounded(0, 0, 2**32 - 1)
    batch_size: int = bounded(48, 1)
    epochs: int = bounded(300, 1)
    steps: int = bounded(0, 0)  # above 0, this replaces `epochs`
    learning_rate: float = bounded(1e-4, 0)
    warmup_steps: int = bounded(0, 0)
    schedule: Literal["constant", "cosine"] = "constant"
    weight_decay: float = bounded(0.01, 0)
    max_gradient_norm: float = bounded(0.0, 0)  # 0 never clips
    precision: Literal["float32", "bf16"] = "float32"  # of the audio embedding; the weights stay float32
    validate_every: int = bounded(0, 0)  # steps; 0 is once an epoch
    select_by: Literal["cider_d", "word_loss"] = "cider_d"

    def epoch_steps(self, clips: int) -> int:
        return math.ceil(clips / self.batch_size)

    def total_steps(self, clips: int) -> int:
        return self.steps or self.epochs * self.epoch_steps(clips)

    def learning_rate_at(self, step: int, total_steps: int) -> float:
        """`step` counts from 0."""
        warmup = min((step + 1) / self.warmup_steps, 1) if self.warmup_steps else 1
        decay = (1 + math.cos(math.pi * step / total_steps)) / 2 if self.schedule == "cosine" else 1
        return self.learning_rate * warmup * decay


@dataclass(frozen=True)
class Config:
    features: FeatureSettings = field(default_factory=FeatureSettings)
    text: TextSettings = field(default_factory=TextSettings)
    data: DataSettings = field(default_factory=DataSettings)
    augmentation: AugmentationSettings = field(default_factory=AugmentationSettings)
    network: NetworkSettings = field(default_factory=NetworkSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    decoding: DecodingSettings = field(default_factory=DecodingSettings)
