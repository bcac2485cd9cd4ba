"""The CNN block: 3×3 convolution, batch norm, ReLU, 2×2 max-pooling, in an order that does less work.

ReLU commutes with max-pooling, so it comes last, on a quarter of the values. Batch norm is linear once its statistics
are known, so it can be folded into the convolution's weights. For the first block they follow from the input alone,
and its output, by far the network's largest tensor, never has to exist as a whole.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d, max_unpool2d, pad
from torch.nn.grad import conv2d_weight

_FEW_CHANNELS = 3  # up to here, the covariance of the 3×3 patches is cheaper than that of the outputs
_PIXELS_AT_ONCE = 30_000  # at 64 channels, 8 MB: a slice of the batch that stays in the cache


class ConvBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)  # batch norm would cancel a bias
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, images: Tensor) -> Tensor:
        if not self.training:
            weight, bias = self._folded(self.norm.running_mean, self.norm.running_var)
            return max_pool2d(conv2d(images, weight, padding=1), 2).add_(bias).relu_()
        on_cpu = images.device.type == "cpu" and not torch.is_autocast_enabled("cpu")
        if on_cpu and images.shape[1] <= _FEW_CHANNELS and not images.requires_grad:
            weight, bias = self._folded(*self._statistics_from_input(images))
            return _PooledConvolution.apply(images, weight).add_(bias).relu_()
        return max_pool2d(self.norm(self.convolution(images)), 2).relu()

    def _folded(self, mean: Any, variance: Any) -> tuple[Tensor, Tensor]:
        scale = self.norm.weight * torch.rsqrt(variance + self.norm.eps)
        return self.convolution.weight * scale[:, None, None, None], (self.norm.bias - mean * scale)[:, None, None]

    def _statistics_from_input(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The batch's mean and variance of each output channel. Updates the running ones as batch norm would."""
        patch_mean, patch_covariance, count = _patch_moments(images)
        filters = self.convolution.weight.flatten(1).double()
        mean, variance = (filters @ patch_mean).float(), (filters @ patch_covariance * filters).sum(1).float()
        norm: Any = self.norm
        with torch.no_grad():
            norm.running_mean.lerp_(mean, norm.momentum)
            norm.running_var.lerp_(variance * count / (count - 1), norm.momentum)
            norm.num_batches_tracked += 1
        return mean, variance.clamp(min=0)


def in_cached_slices(blocks: nn.Module, images: Tensor) -> Tensor:
    """Apply CNN blocks. Outside training they don't need the whole batch at once, and a CPU is faster without."""
    if blocks.training or images.device.type != "cpu":
        return blocks(images)
    return torch.cat([blocks(images[part]) for part in _slices(images)])


def _slices(images: Tensor) -> list[slice]:
    step = max(_PIXELS_AT_ONCE // images[0, 0].numel(), 1)
    return [slice(first, first + step) for first in range(0, len(images), step)]


def _patch_moments(images: Tensor) -> tuple[Tensor, Tensor, int]:
    """The mean and covariance of all 3×3 patches, in float64, and their number."""
    padded = pad(images.contiguous(), (1, 1, 1, 1))
    sums, products = [], []
    for part in _slices(images):
        patches = padded[part].unfold(2, 3, 1).unfold(3, 3, 1).permute(0, 1, 4, 5, 2, 3).flatten(1, 3).flatten(2)
        sums.append(patches.sum(2))
        products.append(patches @ patches.mT)
    count = images[:, 0].numel()
    mean = torch.cat(sums).double().sum(0) / count
    return mean, torch.cat(products).double().sum(0) / count - mean.outer(mean), count


class _PooledConvolution(torch.autograd.Function):
    """`max_pool2d(conv2d(images, weight))`, a slice at a time. It has a gradient for the weight only."""

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor) -> Tensor:
        batch, _, height, width = images.shape
        pooled = torch.empty(batch, len(weight), height // 2, width // 2, memory_format=torch.channels_last)
        context.winners = []
        for part in _slices(images):
            pooled[part], winners = max_pool2d(conv2d(images[part], weight, padding=1), 2, return_indices=True)
            context.winners.append(winners.int())
        context.save_for_backward(images, weight)
        return pooled

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        images, weight = context.saved_tensors
        total = torch.zeros_like(weight)
        for part, winners in zip(_slices(images), context.winners, strict=True):
            unpooled = max_unpool2d(gradient[part], winners.long(), (2, 2), output_size=images.shape[2:])
            total += conv2d_weight(images[part], weight.shape, unpooled, padding=1)
        return None, total
