"""The first layers of an encoder-decoder, which turn words, speech or an image into vectors of one size."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d, pad

from ..config.settings import NetworkSettings
from .batch import Masked, within
from .network import Sizes

_SPEECH_CHANNELS = 32
_POOLED_AFTER = (0, 1, 3)  # of the six convolutions of an image


class ScaledEmbedding(nn.Embedding):
    """Small weights, which learn quickly and can double as an output layer, scaled up where they meet other signals."""

    def __init__(self, words: int, settings: NetworkSettings) -> None:
        super().__init__(words, settings.hidden)
        nn.init.normal_(self.weight, std=settings.hidden**-0.5)
        is_added_to = settings.residual or settings.position_encoding or settings.decoder == "transformer"
        self._scale = settings.hidden**0.5 if is_added_to else 1

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens) * self._scale


class WordFront(nn.Module):
    def __init__(self, sizes: Sizes, settings: NetworkSettings) -> None:
        super().__init__()
        self.embedding = ScaledEmbedding(sizes.source_words, settings)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Masked:
        return Masked(self.embedding(tokens), within(lengths, tokens.shape[1]))


class SpeechFront(nn.Module):
    """Two convolutions that each halve time and frequency."""

    def __init__(self, sizes: Sizes, settings: NetworkSettings) -> None:
        super().__init__()
        self.layers = _convolutions([1, _SPEECH_CHANNELS, _SPEECH_CHANNELS], stride=2)
        self.projection = _projection(_SPEECH_CHANNELS * -(-sizes.frame[1] // 4), settings.hidden)

    @staticmethod
    def output_lengths(frames: Tensor) -> Tensor:
        return (frames + 3) // 4

    def forward(self, spectrograms: Tensor, lengths: Tensor) -> Masked:
        """(batch, time, 1, bands), with zeros for padding."""
        images = spectrograms[:, :, 0, :, None].contiguous().permute(0, 3, 1, 2)
        for layer in self.layers:
            images, lengths = layer(images), (lengths + 1) // 2
            mask = within(lengths, images.shape[2])
            images = _rectified(images, mask[:, :, None])
        return Masked(self.projection(images.permute(0, 2, 3, 1).flatten(2)), mask)


class ImageFront(nn.Module):
    """Six convolutions that pool by 8 on each axis. Batch norm is left out, since padding would enter its means."""

    def __init__(self, sizes: Sizes, settings: NetworkSettings) -> None:
        super().__init__()
        self.layers = _convolutions([1, *(settings.conv_channels * times for times in (1, 2, 4, 4, 8, 8))], stride=1)
        self.projection = _projection(8 * settings.conv_channels, settings.hidden)

    def forward(self, ink: Tensor, sizes: Tensor) -> Masked:
        """(batch, height, width), with zeros for padding, and each image's height and width."""
        images = pad(ink, (0, -ink.shape[2] % 8, 0, -ink.shape[1] % 8))[..., None].permute(0, 3, 1, 2)
        sizes = sizes + -sizes % 8
        for depth, layer in enumerate(self.layers):
            images = layer(images)
            if depth in _POOLED_AFTER:
                images, sizes = max_pool2d(images, 2), sizes // 2
            mask = within(sizes[:, 0], images.shape[2])[:, :, None] & within(sizes[:, 1], images.shape[3])[:, None]
            images = _rectified(images, mask)
        return Masked(self.projection(images.permute(0, 2, 3, 1)), mask)


def _convolutions(channels: list[int], stride: int) -> nn.ModuleList:
    layers = [nn.Conv2d(inputs, outputs, 3, stride, padding=1) for inputs, outputs in pairwise(channels)]
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.ModuleList(layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _rectified(images: Tensor, mask: Tensor) -> Tensor:
    """ReLU, with zeros for padding. Both are applied with the channels last, as they lie in memory."""
    return (images.permute(0, 2, 3, 1) * mask[..., None].to(images.dtype)).relu_().permute(0, 3, 1, 2)


def _projection(inputs: int, hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.LayerNorm(hidden))


FRONTS: dict[str, Callable[..., nn.Module]] = {"audio": SpeechFront, "text": WordFront, "image": ImageFront}
