"""The settings of the network and its losses. This module is light, so `status` can import it."""

from dataclasses import dataclass
from typing import Literal

from ...pipeline.settings import bounded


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
    # Of the encoder-decoder alone.
    normalisation: Literal["tokens", "sentences"] = "tokens"  # what the summed loss of a batch is divided by
    ctc_weight: float = bounded(0.0, 0, 0.99)  # the share of a CTC loss on the encoder's output
