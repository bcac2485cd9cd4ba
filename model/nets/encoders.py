"""The encoder of an encoder-decoder: the CFE, or one of the baselines of its paper. Padding changes no output."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..config.settings import NetworkSettings
from .batch import Masked
from .cfe import CausalFeatureExtractor
from .recurrent import Blstm
from .transformer import sinusoids

_ROWS_TOLD_APART = 64


class Encoder(nn.Module):
    """Only the CFE and the row LSTM read an image as a grid. The others get its rows end to end."""

    def __init__(self, settings: NetworkSettings, *, raster: bool) -> None:
        super().__init__()
        self._settings = settings
        self.dropout = nn.Dropout(settings.input_dropout)
        is_cfe = settings.encoder == "cfe"
        self.layers = _Cfe(settings, raster=raster) if is_cfe else _BASELINES[settings.encoder](settings)
        self.norm = nn.LayerNorm(settings.hidden) if settings.residual else nn.Identity()

    def forward(self, values: Tensor, mask: Tensor) -> Masked:
        """Return a sequence; an image's is flattened by rows."""
        if self._settings.position_encoding or self._settings.encoder == "transformer":
            values = values + _positions(values)
        values = self.dropout(values)
        if self._settings.encoder not in ("cfe", "row-lstm"):
            values, mask = _closed_up(values.flatten(1, -2), mask.flatten(1))
        values, mask = self.layers(values, mask)
        return Masked(self.norm(values).flatten(1, -2), mask.flatten(1))

    def output_lengths(self, lengths: Tensor) -> Tensor:
        halvings = self._settings.encoder_layers - 1 if self._settings.encoder == "pyramid" else 0
        return -(-lengths // 2**halvings)


class _Cfe(CausalFeatureExtractor):
    def __init__(self, settings: NetworkSettings, *, raster: bool) -> None:
        super().__init__(settings.hidden, settings.hidden, settings, raster=raster)

    def forward(self, values: Tensor, mask: Tensor) -> Masked:  # type: ignore[override]
        return Masked(super().forward(values, mask), mask)


class _Lstm(nn.Module):
    def __init__(self, settings: NetworkSettings, *, pyramid: bool = False) -> None:
        super().__init__()
        self._residual, self._pyramid, hidden = settings.residual, pyramid, settings.hidden
        inputs = [hidden] + [hidden * (2 if pyramid else 1)] * (settings.encoder_layers - 1)
        self.layers = nn.ModuleList(Blstm(size, hidden) for size in inputs)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, values: Tensor, mask: Tensor) -> Masked:
        for depth, layer in enumerate(self.layers):
            inputs = values
            if depth and self._pyramid:
                pairs = pad(values * mask[..., None], (0, 0, 0, values.shape[1] % 2)).unflatten(1, (-1, 2))
                inputs, values, mask = pairs.flatten(2), pairs.mean(2), mask[:, ::2]
            if self._residual:
                values = values + self.dropout(layer(inputs, mask))
            else:
                values = layer(self.dropout(inputs) if depth else inputs, mask)
        return Masked(values, mask)


class _Pyramid(_Lstm):
    """Listen, Attend and Spell (Chan et al., 2016): each layer above the first reads two steps of the last as one."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(settings, pyramid=True)


class _RowLstm(_Lstm):
    """Im2Text (Deng et al., 2017): each row is a sequence of its own, led by an embedding of the row's number."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(settings)
        self.rows = nn.Embedding(_ROWS_TOLD_APART, settings.hidden)

    def forward(self, values: Tensor, mask: Tensor) -> Masked:
        numbers = torch.arange(values.shape[1], device=values.device).clamp(max=_ROWS_TOLD_APART - 1)
        led = torch.cat([self.rows(numbers)[:, None].expand(len(values), -1, -1, -1), values], dim=2)
        rows, _ = super().forward(led.flatten(0, 1), pad(mask, (1, 0), value=True).flatten(0, 1))
        return Masked(rows[:, 1:].unflatten(0, mask.shape[:2]), mask)


class _Transformer(nn.Module):
    """Vaswani et al. (2017), in the proportions of the Transformer decoder."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        sizes = settings.hidden, settings.heads, 2 * settings.hidden, settings.dropout
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(*sizes, batch_first=True, norm_first=True)
            for _ in range(settings.encoder_layers)
        )
        self.norm = nn.Identity() if settings.residual else nn.LayerNorm(settings.hidden)  # else the Encoder has one

    def forward(self, values: Tensor, mask: Tensor) -> Masked:
        for layer in self.layers:
            values = layer(values, src_key_padding_mask=~mask)
        return Masked(self.norm(values), mask)


_BASELINES = {"lstm": _Lstm, "pyramid": _Pyramid, "row-lstm": _RowLstm, "transformer": _Transformer}


def _positions(values: Tensor) -> Tensor:
    """In a grid, half of the channels tell the row and half the column."""
    if values.ndim == 3:
        return sinusoids(0, values.shape[1], values.shape[2], values.device)
    _, rows, columns, hidden = values.shape
    down, across = sinusoids(0, rows, hidden // 2, values.device), sinusoids(0, columns, -(-hidden // 2), values.device)
    return torch.cat([down[:, None].expand(-1, columns, -1), across.expand(rows, -1, -1)], dim=-1)


def _closed_up(values: Tensor, mask: Tensor) -> Masked:
    """Move the padding at the end of each row of an image behind its last row."""
    order = (~mask).byte().argsort(dim=1, stable=True)
    return Masked(values.take_along_dim(order[..., None], dim=1), mask.take_along_dim(order, dim=1))
