"""The network that gives each label a logit at every step of a recording."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool1d

from .convolution import as_images, as_sequence
from .transformer import Dropout

# The outputs before the labels': a sound of no label, and one that only the captions of a fine-tuning describe.
UNKNOWN, CAPTIONED, FIRST_LABEL = 0, 1, 2

_HIDDEN, _CHANNELS, _DROPOUT, _EMBEDDING_DROPOUT = 96, 16, 0.1, 0.6
_RANGE_DB, _PEAK_FRAMES = 60, 65  # a spectrogram is heard this far below its peak among so many frames
_REMEMBERED_STEPS = 1024


class FrameClassifier(nn.Module):
    """Hears frames against their recording's background, or by themselves. A step sees about 3 s to each side."""

    remembered: Tensor  # some encoded steps of its training, which a fine-tuning without that data keeps the outputs of

    def __init__(self, shape: tuple[int, ...], labels: int, *, is_spectrogram: bool) -> None:
        super().__init__()
        self.shape, self.is_spectrogram, self.stride = tuple(shape), is_spectrogram, 2 if is_spectrogram else 1
        self.front, width = nn.Sequential(), 2 * math.prod(shape)
        if is_spectrogram:
            sizes = 2 * shape[0], *(_CHANNELS * block for block in range(1, 5))
            for block, strides in enumerate([(1, 2), (2, 2), (1, 2), (1, 2)]):
                convolution = nn.Conv2d(sizes[block], sizes[block + 1], 3, strides, padding=1, bias=False)
                self.front.extend([convolution, nn.BatchNorm2d(sizes[block + 1]), nn.ReLU()])
            width = sizes[-1] * math.ceil(shape[1] / 16)
        self.projection = _block(width, 1, 1, _DROPOUT if is_spectrogram else _EMBEDDING_DROPOUT)
        dilations = (1, 2, 4, 8) if is_spectrogram else (1, 2, 2)
        self.context = nn.ModuleList(_block(_HIDDEN, 3, dilation, _DROPOUT) for dilation in dilations)
        self.output = nn.Linear(_HIDDEN, FIRST_LABEL + labels)
        nn.init.constant_(self.output.bias, -3)  # most steps hold no given label
        self.register_buffer("remembered", torch.zeros(_REMEMBERED_STEPS, _HIDDEN, dtype=torch.float16))

    def forward(self, frames: Tensor, background: Tensor, has_background: Tensor) -> Tensor:
        """Return (clips, steps, outputs). Frames are (clips, time, channels, width), and so is the background.

        That may have one frame for all, and counts only for the clips that `has_background` marks.
        """
        return self.output(self.encode(frames, background, has_background))

    def encode(self, frames: Tensor, background: Tensor, has_background: Tensor) -> Tensor:
        has_background = has_background[:, None, None, None]
        if self.is_spectrogram:
            steps = as_sequence(self.front(as_images(_against(background, frames, has_background))))
        else:
            steps = torch.cat([frames, (frames - background) * has_background], dim=2).flatten(2)
        steps = self.projection(steps.mT)
        for block in self.context:
            steps = steps + block(steps)
        return steps.mT


def _block(inputs: int, kernel: int, dilation: int, dropout: float) -> nn.Module:
    convolution = nn.Conv1d(inputs, _HIDDEN, kernel, padding=kernel // 2 * dilation, dilation=dilation, bias=False)
    return nn.Sequential(Dropout(dropout), convolution, nn.BatchNorm1d(_HIDDEN), nn.ReLU())


def _against(background: Tensor, decibels: Tensor, has_background: Tensor) -> Tensor:
    """Return a spectrogram with the background's power taken out, and how far it rises above that background.

    Both are relative to the peak nearby, so the level of a recording makes no difference.
    """
    peak = max_pool1d(decibels[:, None, :, 0].amax(3), _PEAK_FRAMES, 1, _PEAK_FRAMES // 2)[:, 0, :, None, None]
    floor = peak - _RANGE_DB
    decibels, background = decibels.maximum(floor), background.maximum(floor)
    rise = decibels - background
    left = 1 - 1.3 * torch.exp(rise.clamp(min=2) * (-math.log(10) / 10))  # the share of the power
    cleaned = torch.where(rise > 2, decibels + 10 * left.log10(), floor)
    heard = torch.where(has_background, cleaned.maximum(floor), decibels)
    return torch.cat([(heard - peak) / 15 + 2, torch.where(has_background, rise.clamp(-10, 30) / 10, -1)], dim=2)
