"""The attention network's encoder: from features to a sequence of what is heard when. Sequences are batch-first."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..config.settings import NetworkSettings
from .blocks import STRIDE, as_images, as_sequence
from .cfe import CausalFeatureExtractor
from .convolution import ConvBlock
from .dropout import Dropout
from .recurrent import Blstm

_FRAMES_AT_ONCE = 512 * STRIDE  # outside training, which bounds the memory that a long recording takes


class SpectrogramFrames(nn.Module):
    """Three CNN blocks, each twice as wide as the last."""

    stride = STRIDE

    def __init__(self, channels: int, mels: int, settings: NetworkSettings) -> None:
        super().__init__()
        first = settings.conv_channels
        self.blocks = nn.Sequential(
            ConvBlock(channels, first), ConvBlock(first, 2 * first), ConvBlock(2 * first, 4 * first)
        )
        self.width = 4 * first * (mels // STRIDE)

    def forward(self, spectrograms: Tensor) -> Tensor:
        spectrograms = pad(spectrograms, (0, 0, 0, 0, 0, -spectrograms.shape[1] % STRIDE))
        if self.training:
            return self._convolved(spectrograms)
        parts = []
        for start in range(0, spectrograms.shape[1], _FRAMES_AT_ONCE):
            margin = min(start, STRIDE)  # a step depends on less than one step's frames to each side
            part = self._convolved(spectrograms[:, start - margin : start + _FRAMES_AT_ONCE + STRIDE])
            parts.append(part[:, margin // STRIDE :][:, : _FRAMES_AT_ONCE // STRIDE])
        return torch.cat(parts, dim=1)

    def _convolved(self, spectrograms: Tensor) -> Tensor:
        return as_sequence(self.blocks(as_images(spectrograms)))


class EmbeddingFrames(nn.Module):
    """A pretrained encoder's layers, side by side."""

    stride = 1

    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.width = layers * width

    def forward(self, embeddings: Tensor) -> Tensor:
        return embeddings.flatten(2)


class TimeEncoder(nn.Module):
    """A projection, a convolution over neighbouring steps, and BLSTMs or CFEs. Padding never changes an output."""

    def __init__(self, width: int, settings: NetworkSettings) -> None:
        super().__init__()
        hidden = settings.hidden
        self.projection = nn.Sequential(
            Dropout(settings.input_dropout), nn.Linear(width, hidden), nn.LayerNorm(hidden), nn.GELU()
        )
        self.neighbours = nn.Sequential(nn.Conv1d(hidden, hidden, 3, padding=1), nn.GELU(), Dropout(settings.dropout))
        self.context = nn.ModuleList(
            CausalFeatureExtractor(hidden, hidden, settings) if settings.encoder == "cfe" else Blstm(hidden, hidden)
            for _ in range(settings.encoder_layers)
        )
        self.norm = nn.LayerNorm(hidden)

    def forward(self, sequence: Tensor, is_sound: Tensor) -> tuple[Tensor, Tensor]:
        """Return each step as it is heard among its neighbours, and in the context of the whole clip."""
        local = self.projection(sequence) * is_sound[..., None]
        in_context = local = local + self.neighbours(local.mT).mT
        for layer in self.context:
            in_context = in_context + layer(in_context, is_sound)
        return local, self.norm(in_context)


class KeywordTagger(nn.Module):
    """Each keyword's logit, pooled over the steps that the keyword itself attends to."""

    def __init__(self, hidden: int, keywords: int) -> None:
        super().__init__()
        self.evidence, self.relevance = nn.Linear(hidden, keywords), nn.Linear(hidden, keywords, bias=False)
        nn.init.constant_(self.evidence.bias, -math.log(keywords))  # a clip has few of them

    def forward(self, audio: Tensor, is_sound: Tensor) -> Tensor:
        weights = self.relevance(audio).masked_fill(~is_sound[..., None], -torch.inf).softmax(dim=1)
        return (weights * self.evidence(audio)).sum(dim=1)
