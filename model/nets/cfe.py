"""The Causal Feature Extractor (Javaloy and García-Mateos, 2020, section 2.2), over sequences and over grids.

Inputs are (batch, length, width) or (batch, rows, columns, width), with a mask of what is not padding. Padding is
zeroed before each convolution, so it is the same to a layer as the space beyond an input's edge.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, leaky_relu, normalize, pad

from ..config.settings import NetworkSettings


def depth_for(kernel_width: int, receptive_field: int) -> int:
    """The fewest layers L with kernel × 2^(L − 1) ≥ field. An output then sees 1 + (kernel − 1)(2^L − 1) inputs."""
    return 1 + (math.ceil(receptive_field / kernel_width) - 1).bit_length()


class CausalFeatureExtractor(nn.Module):
    """The first half of each output comes from its own place and earlier ones, the second half from later ones."""

    def __init__(self, inputs: int, outputs: int, settings: NetworkSettings, *, raster: bool = False) -> None:
        super().__init__()
        self._raster = raster
        self.forwards = _Stack(inputs, outputs // 2, settings, raster=raster, backwards=False)
        self.backwards = _Stack(inputs, outputs - outputs // 2, settings, raster=raster, backwards=True)

    def forward(self, values: Tensor, mask: Tensor) -> Tensor:
        grid, mask = (values, mask[..., None]) if self._raster else (values[:, None], mask[:, None, :, None])
        features = torch.cat([self.forwards(grid, mask), self.backwards(grid, mask)], dim=-1) * mask
        return features if self._raster else features[:, 0]


class _Stack(nn.Module):
    def __init__(self, inputs: int, width: int, settings: NetworkSettings, *, raster: bool, backwards: bool) -> None:
        super().__init__()
        sizes = [inputs] + [width] * (depth_for(settings.kernel_width, settings.receptive_field) - 1)
        self.layers = nn.ModuleList(
            CausalConvolution(size, width, settings.kernel_width, 2**depth, raster=raster, backwards=backwards)
            for depth, size in enumerate(sizes)
        )
        self.shortcut = nn.Linear(inputs, width) if settings.residual else None
        self.norms = nn.ModuleList(map(nn.LayerNorm, sizes if settings.residual else []))
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, grid: Tensor, mask: Tensor) -> Tensor:
        if self.shortcut:
            total = self.shortcut(grid)
            for norm, layer in zip(self.norms, self.layers, strict=True):
                grid = total = total + self.dropout(leaky_relu(layer(norm(grid) * mask)))
            return total
        for depth, layer in enumerate(self.layers):
            grid = layer((self.dropout(leaky_relu(grid)) if depth else grid) * mask)
        return grid


class CausalConvolution(nn.Module):
    """Dilated and weight-normalised (Salimans and Kingma, 2016).

    In raster order the kernel is a centred square, less all that comes after its centre. Only the taps that are left
    have weights, so none of the others counts towards a filter's norm.
    """

    def __init__(self, inputs: int, outputs: int, width: int, dilation: int, *, raster: bool, backwards: bool) -> None:
        super().__init__()
        self._width, self._dilation, self._backwards = width, dilation, backwards
        self._above, self._after = (width // 2, (width - 1) // 2) if raster else (0, 0)
        taps = (self._above + 1) * width - self._after
        self.direction = nn.Parameter(torch.randn(outputs, inputs * taps) / math.sqrt(inputs * taps))
        self.length = nn.Parameter(torch.ones(outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, grid: Tensor) -> Tensor:
        weights = (normalize(self.direction) * self.length[:, None]).unflatten(1, (grid.shape[-1], -1))
        kernel = pad(weights, (0, self._after)).unflatten(2, (-1, self._width))
        left, right, top, bottom = self._width - 1 - self._after, self._after, self._above, 0
        if self._backwards:
            kernel, left, right, top, bottom = kernel.flip(2, 3), right, left, bottom, top
        padded = pad(grid, (0, 0, *(self._dilation * side for side in (left, right, top, bottom))))
        return conv2d(padded.permute(0, 3, 1, 2), kernel, self.bias, dilation=self._dilation).permute(0, 2, 3, 1)
