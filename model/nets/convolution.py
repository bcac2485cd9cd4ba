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

STRIDE = 8  # frames of audio in each step that three blocks give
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
        on_cpu = images.device.type == "cpu"
        if on_cpu and images.shape[1] <= _FEW_CHANNELS and not images.requires_grad:
            weight, bias = self._folded(*self._statistics_from_input(images))
            return _PooledConvolution.apply(images, weight, bias.flatten()).relu_()
        if on_cpu:
            return self._pooled_before_norm(images)
        return max_pool2d(self.norm(self.convolution(images)), 2).relu()

    def _pooled_before_norm(self, images: Tensor) -> Tensor:
        """Pool, then normalise. A negative scale would turn maxima into minima, so its sign goes into the filter."""
        sign = torch.where(self.norm.weight < 0, -1.0, 1.0)
        convolved = conv2d(images, self.convolution.weight * sign[:, None, None, None], padding=1)
        pooled, mean, variance = _PoolingWithStatistics.apply(convolved)
        self._track(mean * sign, variance, convolved[:, 0].numel())
        scale = self.norm.weight * sign * torch.rsqrt(variance + self.norm.eps)
        scale, shift = (part[:, None, None].to(pooled.dtype) for part in (scale, self.norm.bias - mean * scale))
        return torch.addcmul(shift, pooled, scale).relu_()

    def _folded(self, mean: Any, variance: Any) -> tuple[Tensor, Tensor]:
        """Return the weight and bias of the convolution with batch norm folded in."""
        scale = self.norm.weight * torch.rsqrt(variance + self.norm.eps)
        return self.convolution.weight * scale[:, None, None, None], (self.norm.bias - mean * scale)[:, None, None]

    @torch.autocast("cpu", enabled=False)
    def _statistics_from_input(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the batch's mean and variance of each output channel."""
        patch_mean, patch_covariance, count = _patch_moments(images)
        filters = self.convolution.weight.flatten(1).double()
        mean, variance = (filters @ patch_mean).float(), (filters @ patch_covariance * filters).sum(1).float()
        self._track(mean, variance, count)
        return mean, variance.clamp(min=0)

    @torch.no_grad()
    def _track(self, mean: Tensor, variance: Tensor, count: int) -> None:
        """Update the running statistics as batch norm would."""
        norm: Any = self.norm
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * count / max(count - 1, 1), norm.momentum)
        norm.num_batches_tracked += 1


def as_images(spectrograms: Tensor) -> Tensor:
    """Turn (batch, time, channels, mels) into (batch, channels, time, mels), in the layout that convolves fastest."""
    return spectrograms.transpose(1, 2).contiguous(memory_format=torch.channels_last)


def as_sequence(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1).flatten(2)


def in_cached_slices(blocks: nn.Module, images: Tensor) -> Tensor:
    """Apply CNN blocks. Outside training they don't need the whole batch at once, and a CPU is faster without."""
    if blocks.training or images.device.type != "cpu":
        return blocks(images)
    return torch.cat([blocks(images[part]) for part in _slices(images)])


def _slices(images: Tensor) -> list[slice]:
    step = max(_PIXELS_AT_ONCE // images[0, 0].numel(), 1)
    return [slice(first, first + step) for first in range(0, len(images), step)]


def _patch_moments(images: Tensor) -> tuple[Tensor, Tensor, int]:
    """Return the mean and covariance of all 3×3 patches, in float64, and their number.

    Were the patches just outside the images counted too, two taps' products would depend only on their distance. That
    takes a seventh of the work, and the few patches outside are then taken off again.
    """
    channels, count = images.shape[1], images[:, 0].numel()
    padded = pad(images.transpose(0, 1).contiguous(), (2, 2, 2, 2))  # (channels, batch, height, width)
    planes, width = padded.flatten(1), padded.shape[3]
    taps = [row * width + column for row in range(3) for column in range(3)]
    at_distance = {}
    for distance in {abs(first - second) for first in taps for second in taps}:
        earlier = planes[:, : planes.shape[1] - distance]
        at_distance[distance] = torch.stack([earlier @ later for later in planes[:, distance:]], dim=1).double()
        at_distance[-distance] = at_distance[distance].T
    products = torch.stack([at_distance[second - first] for first in taps for second in taps])
    products = products.view(9, 9, channels, channels).permute(2, 0, 3, 1).reshape(9 * channels, -1)

    strips = padded[:, :, :3], padded[:, :, -3:], padded[:, :, 1:-1, :3], padded[:, :, 1:-1, -3:]
    patches = (strip.unfold(2, 3, 1).unfold(3, 3, 1).permute(0, 4, 5, 1, 2, 3).flatten(0, 2) for strip in strips)
    outside = torch.cat([patch.flatten(1) for patch in patches], dim=1)
    mean = (planes.sum(1).double().repeat_interleave(9) - outside.sum(1)) / count
    return mean, (products - outside @ outside.T) / count - mean.outer(mean), count


class _PooledConvolution(torch.autograd.Function):
    """`max_pool2d(conv2d(images, weight, bias))`, a slice at a time. It has no gradient for the images."""

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        batch, _, height, width = images.shape
        if torch.is_autocast_enabled("cpu"):
            images = images.bfloat16()
        shape = batch, len(weight), height // 2, width // 2
        pooled = torch.empty(shape, dtype=images.dtype, memory_format=torch.channels_last)
        context.winners = []
        for part in _slices(images):
            pooled[part], winners = max_pool2d(conv2d(images[part], weight, bias, padding=1), 2, return_indices=True)
            context.winners.append(winners)
        context.save_for_backward(images, weight)
        return pooled

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        images, weight = context.saved_tensors
        total = torch.zeros_like(weight)
        for part, winners in zip(_slices(images), context.winners, strict=True):
            unpooled = max_unpool2d(gradient[part], winners, (2, 2), output_size=images.shape[2:])
            total += conv2d_weight(images[part], weight.shape, unpooled, padding=1)
        return None, total, gradient.permute(0, 2, 3, 1).sum((0, 1), dtype=torch.float32).sum(0)


class _PoolingWithStatistics(torch.autograd.Function):
    """2×2 max-pooling, with the mean and variance of each channel before it. Its backward reuses the input's memory."""

    @staticmethod
    def forward(context: Any, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # Given running statistics in float32, it returns those of bfloat16 images as precisely.
        running_mean, running_variance = torch.zeros(2, images.shape[1])
        mean, variance = torch.batch_norm_update_stats(images, running_mean, running_variance, 0)
        pooled, winners = max_pool2d(images, 2, return_indices=True)
        context.save_for_backward(images, winners, mean)
        return pooled, mean, variance

    @staticmethod
    def backward(context: Any, of_pooled: Tensor, of_mean: Tensor, of_variance: Tensor) -> Tensor:
        images, winners, mean = context.saved_tensors
        slope = 2 * of_variance / images[:, 0].numel()
        offset = of_mean / images[:, 0].numel() - slope * mean
        offset, slope = (part[:, None, None].to(images.dtype) for part in (offset, slope))
        unpooled = max_unpool2d(of_pooled, winners, (2, 2), output_size=images.shape[2:])
        torch.addcmul(offset, images, slope, out=images).add_(unpooled)
        return images
