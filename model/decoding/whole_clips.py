"""A network that attends over its whole input as a Decoder."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..nets.network import AttendingNetwork


class WholeClips:
    def __init__(self, network: AttendingNetwork, clips: Sequence[np.ndarray]) -> None:
        self._network = network
        self._of_each_clip, self._keyword_logits, self.ctc = network.hear([torch.from_numpy(clip) for clip in clips])
        self._memory = self._of_each_clip
        self._owners = torch.arange(len(clips))  # each row's clip
        self._past: list[Any] | None = None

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
            self._owners, self._memory = (
                owners,
                self._of_each_clip.of_rows((clips if in_equal_runs else owners).to(device)),
            )
