"""Everything that decides what a run learns, and how it decodes."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.settings import bounded
from ...pipeline.base.tasks import CAPTIONING, Task, TextSettings
from ...pipeline.features.kinds import Features
from ...pipeline.features.logmel import LogMel


class UnsuitableSettings(AacpipeError):
    """A training failed that other settings might see through."""


@dataclass(frozen=True)
class DataSettings:
    splits: tuple[str, ...] = ()  # to train on; by default, the dataset's training split
    validation_clips: int = bounded(96, 1)  # about so many are held out when no other split validates, or a tenth
    captions_per_clip: int = bounded(3, 1)  # that the attention network learns from one encoding of the clip
    weights: tuple[str, ...] = ()  # DATASET=N draws each clip of one of several datasets N times as often
    replay: float = bounded(0.0, 0, 0.95)  # the share of a fine-tuning's clips that come from its origin's data


@dataclass(frozen=True)
class AugmentationSettings:
    """Section 2.2 of the NTT paper, and then changes to the features that it doesn't make."""

    idf_clip_sampling: bool = True
    idf_caption_sampling: bool = True
    word_replacement: float = bounded(0.1, 0, 1)  # the mean share of the decoder's input words that is replaced
    mixup_alpha: float = bounded(0.4, 0)  # β ~ Beta(α, α); 0 turns mix-up off
    mixup_text: bool = True  # false keeps only the caption of the louder clip in each pair

    time_stretch: float = bounded(0.0, 0, 1)  # the pace changes by a factor of up to e ** this, either way
    time_mask_share: float = bounded(0.0, 0, 1)  # SpecAugment: about this much of a clip is masked
    # These need a spectrogram, and are left out for embeddings.
    band_mask: int = bounded(0, 0)  # SpecAugment: two masks, each of up to this many mel bands
    band_shift: float = bounded(0.0, 0)  # mel bands, either way
    gain_db: float = bounded(0.0, 0)
    equaliser_db: float = bounded(0.0, 0)  # the most that a smooth random curve adds or takes
    low_pass: float = bounded(0.0, 0, 1)  # the share of clips that lose their top bands, as at a lower sample rate
    zoom: float = bounded(0.0, 0, 1)  # of images: each side changes by a factor of up to e ** this, either way


@dataclass(frozen=True)
class NetworkSettings:
    """The defaults are Model1 of the NTT paper; its other models are other values."""

    architecture: Literal["ntt", "attention", "encoder-decoder"] = "ntt"
    frames: int = bounded(216, 8, 20_000)  # T, the crop that the network hears
    max_words: int = bounded(20, 1, 1_000)  # N and L_max
    hpss: bool = True  # false reads only the mixture's channel
    audio_embedding: Literal["cnn", "transformer"] = "cnn"
    conv_channels: int = bounded(64, 1)
    hidden: int = bounded(120, 2)  # D
    heads: int = bounded(4, 1)
    dropout: float = bounded(0.3, 0, 0.99)
    caption_keyword_block: Literal["attention", "linear"] = "attention"
    meta_keyword_block: bool = True  # false also removes the decoder's attention to it
    top_keywords: int = bounded(15, 1)  # K_m
    encoder_layers: int = bounded(2, 1)
    length_embedding: int = bounded(8, 1)  # D_l
    decoder_layers: int = bounded(2, 1)  # not of the NTT paper's network
    input_dropout: float = bounded(0.0, 0, 0.99)  # nor this: on the embeddings or the CNN's output

    encoder: Literal["lstm", "cfe", "transformer", "row-lstm", "pyramid"] = "lstm"  # captioners have the first two
    kernel_width: int = bounded(5, 2, 99)  # of the CFE
    receptive_field: int = bounded(20, 1, 10_000)  # which decides its depth
    residual: bool = False  # links around the layers of the CFE, and of an encoder-decoder's LSTM encoder

    # Of the encoder-decoder alone.
    position_encoding: bool = False
    decoder: Literal["rnn", "transformer"] = "rnn"
    bridge: bool = False
    attention: Literal["dot", "general", "concat"] = "general"
    input_feeding: bool = True
    tied_embeddings: bool = False  # the output layer's weights are the words' embeddings

    def __post_init__(self) -> None:
        is_captioner = self.architecture != "encoder-decoder"
        if is_captioner and self.encoder not in ("lstm", "cfe"):
            raise ValueError(f"a captioner's network.encoder is lstm or cfe, not {self.encoder}.")
        if (is_captioner or "transformer" in (self.encoder, self.decoder)) and self.hidden % self.heads:
            raise ValueError(f"network.hidden ({self.hidden}) must be a multiple of network.heads ({self.heads}).")

    @property
    def shape(self) -> dict[str, Any]:
        """The settings that decide which weights there are."""
        free = {"frames", "dropout", "input_dropout"}
        if self.architecture != "ntt":  # which has an output for each length
            free.add("max_words")
        return {key: value for key, value in asdict(self).items() if key not in free}


@dataclass(frozen=True)
class LossSettings:
    """Section 2.4 of the NTT paper."""

    label_smoothing: float = bounded(0.1, 0, 1)
    caption_keyword_weight: float = bounded(1.0, 0)
    meta_keyword_weight: float = bounded(1.0, 0)
    keyword_decay: float = bounded(1e-4, 0, 1)  # both keyword weights shrink by this share at each step
    length_weight: float = bounded(0.01, 0)
    cooccurrence_weight: float = bounded(1.0, 0)
    tagging_weight: float = bounded(1.0, 0)  # of the attention network's keywords, and of any network's labels
    # Of the encoder-decoder alone.
    normalisation: Literal["tokens", "sentences"] = "tokens"  # what the summed loss of a batch is divided by
    ctc_weight: float = bounded(0.0, 0, 0.99)  # the share of a CTC loss on the encoder's output


@dataclass(frozen=True)
class TrainingSettings:
    """Section 2.6 of the NTT paper."""

    init: str = ""  # the run or export to start from
    by_example: bool = False  # a few clips are kept beside that model's network, which is not trained
    seed: int = bounded(0, 0, 2**32 - 1)
    batch_size: int = bounded(48, 1)
    epochs: int = bounded(300, 1)
    fewest_steps: int = bounded(0, 0)  # a small dataset gets more epochs, to reach this
    steps: int = bounded(0, 0)  # above 0, this replaces both
    optimizer: Literal["adamw", "muon", "sgd"] = "adamw"
    learning_rate: float = bounded(1e-4, 0)
    warmup_steps: int = bounded(0, 0)
    schedule: Literal["constant", "cosine", "staircase"] = "constant"
    learning_rate_decay: float = bounded(0.5, 0, 1)  # the staircase's factor, at half-way and after each tenth more
    weight_decay: float = bounded(0.01, 0)
    max_gradient_norm: float = bounded(0.0, 0)  # 0 never clips
    averaged_steps: int = bounded(0, 0)  # the model is a moving average of the weights of about this many steps
    precision: Literal["float32", "bf16", "auto"] = "float32"  # of the products in a step; the weights stay float32
    validate_every: int = bounded(0, 0)  # steps; 0 is once an epoch
    validation_share: float = bounded(0.0, 0)  # but rarer, to read at most so many clips for each one trained on
    select_by: Literal["cider_d", "word_loss", "accuracy"] = "cider_d"
    patience: int = bounded(0, 0)  # stop after this many validations without a better model; 0 never does
    detector_steps: int = bounded(3000, 0)  # where the times of labels are known; at most thrice the fit's

    def epoch_steps(self, clips: int) -> int:
        return math.ceil(clips / self.batch_size)

    def total_steps(self, clips: int) -> int:
        return self.steps or max(self.epochs * self.epoch_steps(clips), self.fewest_steps)

    def steps_between_validations(self, clips: int, validation_clips: int) -> int:
        """Return `validate_every`, or else an epoch, unless `fewest_steps` or `validation_share` ask for more."""
        stretched_epoch = 0 if self.steps else self.fewest_steps // self.epochs
        affordable = self.validation_share and self.epoch_steps(round(validation_clips / self.validation_share))
        return self.validate_every or max(self.epoch_steps(clips), stretched_epoch, int(affordable))

    def learning_rate_at(self, step: int, total_steps: int) -> float:
        """Return the learning rate of a step, counted from 0."""
        warmup = min((step + 1) / self.warmup_steps, 1) if self.warmup_steps else 1
        decay = (1 + math.cos(math.pi * step / total_steps)) / 2 if self.schedule == "cosine" else 1
        if self.schedule == "staircase":
            decay = self.learning_rate_decay ** max(10 * step // total_steps - 4, 0)
        return self.learning_rate * warmup * decay


@dataclass(frozen=True)
class DecodingSettings:
    """Section 2.5 of the NTT paper."""

    beam: int = bounded(5, 1, 1_000)
    blocked_ngram: int = bounded(2, 0)  # no n-gram of this size occurs twice in a caption; 0 allows any
    crops: int = bounded(5, 1, 1_000)
    length_penalty: float = bounded(1.0, 0, 4)  # captions are ranked by log-probability / length ** this
    ctc_share: float = bounded(0.0, 0, 1)  # of CTC in a token's score, for a model that has learned with it
    early_stop: bool = False  # give up once no hypothesis, as it stands, outranks the best that has ended
    keyword_guidance: float = bounded(0.0, 0, 4)  # a word's score gains this times its keyword's log-probability
    rarity_bonus: float = bounded(0.0, 0, 1)  # and this times its rarity in the training captions
    block_repeats: bool = False  # no word comes twice in any form, unless training captions often repeat it
    known_ngrams: bool = False  # words are joined as in the training captions: pairs always, triples mostly
    consensus: float = bounded(0.0, 0, 100)  # how much a caption gains by having the words that are expected

    @property
    def is_guided(self) -> bool:
        return bool(self.keyword_guidance or self.rarity_bonus)


@dataclass(frozen=True)
class Config:
    features: Features = field(default_factory=LogMel)
    text: TextSettings = field(default_factory=TextSettings)
    data: DataSettings = field(default_factory=DataSettings)
    augmentation: AugmentationSettings = field(default_factory=AugmentationSettings)
    network: NetworkSettings = field(default_factory=NetworkSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    decoding: DecodingSettings = field(default_factory=DecodingSettings)

    @property
    def task(self) -> Task:
        return self.features.task

    @property
    def identity(self) -> dict[str, Any]:
        """The settings as plain values. An encoder counts by its content, not by where it lies."""
        return asdict(self) | {"features": self.features.identity}

    def __post_init__(self) -> None:
        task, is_captioner = self.task, self.network.architecture != "encoder-decoder"
        if is_captioner != (task is CAPTIONING):
            raise ValueError(
                f"The network '{self.network.architecture}' can't read the features {self.features.kind}. "
                f"Use --preset {task.preset}."
            )
        misfits = {
            f"text.tokens={self.text.tokens}": is_captioner != (self.text.tokens == "words"),
            "augmentation.mixup_alpha": not is_captioner and self.augmentation.mixup_alpha,
            "training.select_by=cider_d": not is_captioner and self.training.select_by == "cider_d",
            "network.encoder=row-lstm": self.network.encoder == "row-lstm" and task.medium != "image",
            "network.encoder=pyramid": self.network.encoder == "pyramid" and task.medium != "audio",
            "loss.ctc_weight": self.loss.ctc_weight and task.name != "speech",
        }
        if misfit := next((setting for setting, is_wrong in misfits.items() if is_wrong), None):
            raise ValueError(f"{misfit} does not suit the task '{task.name}'. Start from --preset {task.preset}.")
        if self.network.architecture == "ntt" and not self.features.has_hpss:
            raise ValueError(
                f"The paper's network can't read the features {self.features.kind}. Use --preset pretrained."
            )
