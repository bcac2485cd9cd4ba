"""Each architecture's network, and that network as a Decoder for the beam search."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..config.settings import Config
from ..nets.attention import AttentionCaptioner
from ..nets.convolution import STRIDE
from ..nets.encoder_decoder import EncoderDecoder
from ..nets.network import AttendingNetwork, Network, Sizes
from ..nets.ntt import NttCaptioner


def crop_starts(frames: int, crop: int, count: int) -> list[int]:
    """Return the first frames of evenly spaced crops. Unlike random ones, they always give a clip the same caption.

    They lie on the network's stride, so that it can share their overlap. The last may end in a little padding.
    """
    spare = math.ceil((frames - crop) / STRIDE)
    if spare <= 0:
        return [0]
    steps = [spare // 2] if count == 1 else [round(spare * index / (count - 1)) for index in range(count)]
    return [STRIDE * step for step in steps]


class CropAverage:
    """Test-time augmentation (NTT paper, section 2.5): the outputs for several crops of a clip, averaged.

    Each hypothesis owns a run of the network's rows, one for each crop of its clip.
    """

    ctc = None

    def __init__(self, network: NttCaptioner, clips: Sequence[np.ndarray], crops: int) -> None:
        self._network, self._device = network, network.device
        starts = [crop_starts(len(clip), network.settings.frames, crops) for clip in clips]
        self._audio = list(map(network.embed_crops, map(torch.from_numpy, clips), starts))
        self._frames = list(map(len, clips))
        self._state = network.encode(torch.cat(self._audio)).state
        self._counts = torch.tensor(list(map(len, starts)))  # of each hypothesis's crops

    def steps(self) -> list[Tensor]:
        """Return each clip's encoded steps without padding, (steps, hidden), on the CPU."""
        steps = (math.ceil(frames / STRIDE) for frames in self._frames)
        return [crops[:, :count].flatten(0, 1).cpu() for crops, count in zip(self._audio, steps, strict=True)]

    def keyword_probabilities(self) -> Tensor:
        """Return (clips, keywords). A keyword is in a clip if it is in any crop."""
        return torch.stack([self._network.keyword_logits(crops).amax(dim=0) for crops in self._audio]).sigmoid()

    def advance(self, tokens: Tensor) -> Tensor:
        repeated = tokens.repeat_interleave(self._counts).to(self._device)
        outputs, self._state = self._network.step(repeated, self._state)
        if len(outputs) == len(tokens):
            return outputs
        # A clip has one crop or all of them, so repeating a lone crop's row leaves its mean the same.
        most = int(self._counts.max())
        if len(outputs) != most * len(tokens):
            times = (most // self._counts).repeat_interleave(self._counts)
            outputs = outputs.repeat_interleave(times.to(self._device), 0)
        return outputs.unflatten(0, (len(tokens), most)).mean(dim=1)

    def keep(self, rows: Tensor) -> None:
        old_firsts = (self._counts.cumsum(0) - self._counts)[rows]
        self._counts = self._counts[rows]
        shifts = (old_firsts - (self._counts.cumsum(0) - self._counts)).repeat_interleave(self._counts)
        network_rows = (torch.arange(len(shifts)) + shifts).to(self._device)
        self._state = tuple(part.index_select(0, network_rows) for part in self._state)


class WholeClips:
    """The Decoder of a network that attends over its whole input, and so ignores `crops`."""

    def __init__(self, network: AttendingNetwork, clips: Sequence[np.ndarray], crops: int = 1) -> None:
        self._network = network
        encoded = network.encode([torch.from_numpy(clip) for clip in clips])
        self._clip_memory, self._steps, self._keyword_logits, self.ctc = encoded
        self._memory = self._clip_memory
        self._owners = torch.arange(len(clips))  # each row's clip
        self._past: list[Any] | None = None

    def steps(self) -> list[Tensor]:
        return [values[mask] for values, mask in zip(*(part.cpu() for part in self._steps), strict=True)]

    def keyword_probabilities(self) -> Tensor:
        return self._keyword_logits.sigmoid()

    def advance(self, tokens: Tensor) -> Tensor:
        log_probabilities, self._past = self._network.step(tokens.to(self._network.device), self._memory, self._past)
        return log_probabilities

    def keep(self, rows: Tensor) -> None:
        device, owners = self._network.device, self._owners[rows]
        self._past = [layer.of_rows(rows.to(device)) for layer in self._past or []]
        if not owners.equal(self._owners):
            clips, counts = owners.unique_consecutive(return_counts=True)
            in_equal_runs = counts.min() == counts.max()  # as in beam search; a run then shares one copy of its clip
            self._memory = self._clip_memory.of_rows((clips if in_equal_runs else owners).to(device))
            self._owners = owners


def _ntt(config: Config, sizes: Sizes) -> Network:
    mels = sizes.frame[1]
    return NttCaptioner(config.network, mels=mels, words=sizes.words, keywords=sizes.keywords, labels=sizes.labels)


def _attention(config: Config, sizes: Sizes) -> Network:
    return AttentionCaptioner(config.network, sizes, is_spectrogram=config.features.has_hpss)


def _encoder_decoder(config: Config, sizes: Sizes) -> Network:
    return EncoderDecoder(config.network, sizes, medium=config.task.medium, ctc=bool(config.loss.ctc_weight))


class Architecture(NamedTuple):
    network: Callable[[Config, Sizes], Network]
    decoder: Callable[[Any, Sequence[np.ndarray], int], CropAverage | WholeClips]
    learns_from_crops: bool = False  # which decides its batches


ARCHITECTURES = {
    "ntt": Architecture(_ntt, CropAverage, learns_from_crops=True),
    "attention": Architecture(_attention, WholeClips),
    "encoder-decoder": Architecture(_encoder_decoder, WholeClips),
}
