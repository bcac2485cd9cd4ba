"""The Causal Feature Extractor (Javaloy and García-Mateos, 2020, section 2.2), and the baselines of its paper.

Inputs are (batch, length, width) or (batch, rows, columns, width), with a mask of what is not padding. Padding changes
no output.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, leaky_relu, normalize, pad

from ..config.settings import NetworkSettings
from .network import Masked
from .transformer import sinusoids

_ROWS_TOLD_APART = 64


class Encoder(nn.Module):
    """The encoder of an encoder-decoder. The CFE and the row LSTM read an image as a grid, the others as a sequence."""

    def __init__(self, settings: NetworkSettings, *, raster: bool) -> None:
        super().__init__()
        self._settings = settings
        self.stride = 2 ** (settings.encoder_layers - 1) if settings.encoder == "pyramid" else 1
        self.dropout = nn.Dropout(settings.input_dropout)
        self.layers = (
            CausalFeatureExtractor(settings.hidden, settings.hidden, settings, raster=raster)
            if settings.encoder == "cfe"
            else _BASELINES[settings.encoder](settings)
        )
        self.norm = nn.LayerNorm(settings.hidden) if settings.residual else nn.Identity()

    def forward(self, values: Tensor, mask: Tensor) -> Masked:
        """Return a sequence; an image's is flattened by rows."""
        if self._settings.position_encoding or self._settings.encoder == "transformer":
            values = values + _positions(values)
        values = self.dropout(values)
        if self._settings.encoder not in ("cfe", "row-lstm"):
            values, mask = _closed_up(values.flatten(1, -2), mask.flatten(1))
        values = self.norm(self.layers(values, mask))
        return Masked(values.flatten(1, -2), mask.flatten(1)[:, :: self.stride])


def depth_for(kernel_width: int, receptive_field: int) -> int:
    """Return the fewest layers L with kernel × 2^(L − 1) ≥ field. They see 1 + (kernel − 1)(2^L − 1) inputs."""
    return 1 + (math.ceil(receptive_field / kernel_width) - 1).bit_length()


class CausalFeatureExtractor(nn.Module):
    """Two stacks of causal convolutions, which give half of each output: one from earlier places, one from later.

    Padding is zeroed before each convolution, so it is the same to a layer as the space beyond an input's edge.
    """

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
    """A dilated causal convolution with weight normalisation (Salimans and Kingma, 2016).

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


class Blstm(nn.Module):
    """A bidirectional LSTM, made of two plain ones. Packed sequences would forgo the CPU's fast kernels."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.forwards = nn.LSTM(inputs, outputs // 2, batch_first=True)
        self.backwards = nn.LSTM(inputs, outputs - outputs // 2, batch_first=True)

    def forward(self, sequence: Tensor, mask: Tensor) -> Tensor:
        steps = torch.arange(sequence.shape[1], device=sequence.device)
        mirrored = torch.where(mask, mask.sum(1, keepdim=True) - 1 - steps, steps)[..., None]
        backwards = self.backwards(sequence.take_along_dim(mirrored, dim=1))[0].take_along_dim(mirrored, dim=1)
        return torch.cat([self.forwards(sequence)[0], backwards], dim=-1)


class _Lstm(nn.Module):
    """A stack of BLSTMs. In a pyramid (Chan et al., 2016), each layer above the first reads two steps as one."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self._residual, self._pyramid, hidden = settings.residual, settings.encoder == "pyramid", settings.hidden
        inputs = [hidden] + [hidden * (2 if self._pyramid else 1)] * (settings.encoder_layers - 1)
        self.layers = nn.ModuleList(Blstm(size, hidden) for size in inputs)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, values: Tensor, mask: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers):
            inputs = values
            if depth and self._pyramid:
                pairs = pad(values * mask[..., None], (0, 0, 0, values.shape[1] % 2)).unflatten(1, (-1, 2))
                inputs, values, mask = pairs.flatten(2), pairs.mean(2), mask[:, ::2]
            if self._residual:
                values = values + self.dropout(layer(inputs, mask))
            else:
                values = layer(self.dropout(inputs) if depth else inputs, mask)
        return values


class _RowLstm(_Lstm):
    """The row encoder of Im2Text (Deng et al., 2017): each row is a sequence, led by an embedding of its number."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(settings)
        self.rows = nn.Embedding(_ROWS_TOLD_APART, settings.hidden)

    def forward(self, values: Tensor, mask: Tensor) -> Tensor:
        numbers = torch.arange(values.shape[1], device=values.device).clamp(max=_ROWS_TOLD_APART - 1)
        led = torch.cat([self.rows(numbers)[:, None].expand(len(values), -1, -1, -1), values], dim=2)
        rows = super().forward(led.flatten(0, 1), pad(mask, (1, 0), value=True).flatten(0, 1))
        return rows[:, 1:].unflatten(0, mask.shape[:2])


class _Transformer(nn.Module):
    """The encoder of Vaswani et al. (2017), in the proportions of the Transformer decoder."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        sizes = settings.hidden, settings.heads, 2 * settings.hidden, settings.dropout
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(*sizes, batch_first=True, norm_first=True)
            for _ in range(settings.encoder_layers)
        )
        self.norm = nn.Identity() if settings.residual else nn.LayerNorm(settings.hidden)  # else the Encoder has one

    def forward(self, values: Tensor, mask: Tensor) -> Tensor:
        for layer in self.layers:
            values = layer(values, src_key_padding_mask=~mask)
        return self.norm(values)


_BASELINES = {"lstm": _Lstm, "pyramid": _Lstm, "row-lstm": _RowLstm, "transformer": _Transformer}


def _positions(values: Tensor) -> Tensor:
    """Return the position encodings. In a grid, half of the channels tell the row and half the column."""
    if values.ndim == 3:
        return sinusoids(0, values.shape[1], values.shape[2], values.device)
    _, rows, columns, hidden = values.shape
    down, across = sinusoids(0, rows, hidden // 2, values.device), sinusoids(0, columns, -(-hidden // 2), values.device)
    return torch.cat([down[:, None].expand(-1, columns, -1), across.expand(rows, -1, -1)], dim=-1)


def _closed_up(values: Tensor, mask: Tensor) -> Masked:
    """Move the padding at the end of each row of an image behind its last row."""
    order = (~mask).byte().argsort(dim=1, stable=True)
    return Masked(values.take_along_dim(order[..., None], dim=1), mask.take_along_dim(order, dim=1))
