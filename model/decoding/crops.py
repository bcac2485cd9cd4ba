"""Test-time augmentation (NTT paper, section 2.5): the outputs for several crops of a clip, averaged."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..nets.ntt import NttCaptioner

_FRAMES_AT_ONCE = 2048  # keeps the first convolution's output near the size of a CPU's cache


def crop_starts(frames: int, crop: int, count: int) -> list[int]:
    """Evenly spaced rather than random: the same clip always gets the same caption, and is covered better."""
    spare = frames - crop
    if spare <= 0:
        return [0]
    return [spare // 2] if count == 1 else [round(spare * index / (count - 1)) for index in range(count)]


def stack_padded(crops: Sequence[np.ndarray], length: int) -> tuple[Tensor, Tensor]:
    """Return (crops, length, ...) with zeros after each crop's end, and the crops' own lengths."""
    stacked = np.empty((len(crops), length, *crops[0].shape[1:]), np.float32)
    for row, crop in zip(stacked, crops, strict=True):
        row[: len(crop)], row[len(crop) :] = crop, 0
    return torch.from_numpy(stacked), torch.tensor([len(crop) for crop in crops])


class CropAverage:
    """A Decoder over one network. Each hypothesis owns a run of the network's rows, one for each crop of its clip."""

    def __init__(self, network: NttCaptioner, clips: Sequence[np.ndarray], crops: int) -> None:
        self._network, self._device = network, network.feature_mean.device
        length = network.settings.frames
        starts = [crop_starts(len(clip), length, crops) for clip in clips]
        pieces = [clip[start : start + length] for clip, some in zip(clips, starts, strict=True) for start in some]
        at_once = max(_FRAMES_AT_ONCE // length, 1) if self._device.type == "cpu" else len(pieces)
        groups = (stack_padded(pieces[first : first + at_once], length) for first in range(0, len(pieces), at_once))
        states = [network.start(features.to(self._device), frames.to(self._device)) for features, frames in groups]
        self._state = tuple(torch.cat(parts) for parts in zip(*states, strict=True))
        self._counts = torch.tensor([len(some) for some in starts])

    def advance(self, tokens: Tensor) -> Tensor:
        each_crop, self._state = self._network.step(
            tokens.repeat_interleave(self._counts).to(self._device), self._state
        )
        if len(each_crop) == len(tokens):
            return each_crop
        # A clip has one crop or all of them, so repeating a lone crop's row leaves its mean the same.
        most = int(self._counts.max())
        if len(each_crop) != most * len(tokens):
            each_crop = each_crop.repeat_interleave(
                (most // self._counts).repeat_interleave(self._counts).to(self._device), 0
            )
        return each_crop.unflatten(0, (len(tokens), most)).mean(dim=1)

    def keep(self, rows: Tensor) -> None:
        old_firsts = (self._counts.cumsum(0) - self._counts)[rows]
        self._counts = self._counts[rows]
        shifts = (old_firsts - (self._counts.cumsum(0) - self._counts)).repeat_interleave(self._counts)
        network_rows = (torch.arange(len(shifts)) + shifts).to(self._device)
        self._state = tuple(part.index_select(0, network_rows) for part in self._state)
