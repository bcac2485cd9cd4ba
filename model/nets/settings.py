"""The settings of the network and its losses. This module is light, so `status` can import it."""

from dataclasses import dataclass
from typing import Literal

from ...pipeline.settings import bounded


@dataclass(frozen=True)
class NetworkSettings:
    """The defaults are Model1 of the NTT paper; its other models are other values."""

    architecture: Literal["ntt", "attention"] = "ntt"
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
    decoder_layers: int = bounded(2, 1)  # of the attention network
    input_dropout: float = bounded(0.0, 0, 0.99)  # of the attention network: on the embeddings or the CNN's output

    def __post_init__(self) -> None:
        if self.hidden % self.heads:
            raise ValueError(f"network.hidden ({self.hidden}) must be a multiple of network.heads ({self.heads}).")


@dataclass(frozen=True)
class LossSettings:
    """Section 2.4."""

    label_smoothing: float = bounded(0.1, 0, 1)
    caption_keyword_weight: float = bounded(1.0, 0)
    meta_keyword_weight: float = bounded(1.0, 0)
    keyword_decay: float = bounded(1e-4, 0, 1)  # both keyword weights shrink by this share at each step
    length_weight: float = bounded(0.01, 0)
    cooccurrence_weight: float = bounded(1.0, 0)
    tagging_weight: float = bounded(1.0, 0)  # the attention network's one keyword loss
