"""A bidirectional LSTM, and LSTM decoders with global attention (Luong et al., 2015).

The decoders are called as the Transformer decoder is: the inputs of a `Memory` own equal runs of rows, in order.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..config.settings import NetworkSettings
from .transformer import KeysAndValues, Memory


class Blstm(nn.Module):
    """Two LSTMs, one of which reads each sequence reversed. Packed sequences would forgo the CPU's fast kernels."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.forwards = nn.LSTM(inputs, outputs // 2, batch_first=True)
        self.backwards = nn.LSTM(inputs, outputs - outputs // 2, batch_first=True)

    def forward(self, sequence: Tensor, mask: Tensor) -> Tensor:
        steps = torch.arange(sequence.shape[1], device=sequence.device)
        mirrored = torch.where(mask, mask.sum(1, keepdim=True) - 1 - steps, steps)[..., None]
        backwards = self.backwards(sequence.take_along_dim(mirrored, dim=1))[0].take_along_dim(mirrored, dim=1)
        return torch.cat([self.forwards(sequence)[0], backwards], dim=-1)


class LstmState(NamedTuple):
    hidden: Tensor  # (rows, hidden)
    cell: Tensor
    fed: Tensor  # under input feeding, the attention's last output

    def of_rows(self, rows: Tensor) -> "LstmState":
        return LstmState(*(part[rows] for part in self))


class RecurrentDecoder(nn.Module, ABC):
    def __init__(self, settings: NetworkSettings, attentions: int) -> None:
        super().__init__()
        self._layers = settings.decoder_layers
        self.bridge = nn.Linear(settings.hidden, 2 * settings.hidden) if settings.bridge else None
        self.attentions: list[_GlobalAttention] = nn.ModuleList(  # type: ignore[assignment]
            _GlobalAttention(settings) for _ in range(attentions)
        )
        self.dropout = nn.Dropout(settings.dropout)

    def memory(self, encoded: Tensor, mask: Tensor) -> Memory:
        return Memory([KeysAndValues(attention.key(encoded), encoded) for attention in self.attentions], mask[:, None])

    def forward(
        self, words: Tensor, memory: Memory, past: list[LstmState] | None = None
    ) -> tuple[Tensor, list[LstmState]]:
        return self._decode(words, memory, past or self._start(memory, len(words)))[:2]

    def attention(self, words: Tensor, memory: Memory) -> Tensor:
        """The last layer's weights, (rows, one head, words, positions)."""
        return self._decode(words, memory, self._start(memory, len(words)))[2][:, None]

    @abstractmethod
    def _decode(self, words: Tensor, memory: Memory, past: list[LstmState]) -> tuple[Tensor, list[LstmState], Tensor]:
        """Return the outputs, each layer's state after them, and the attention's weights."""

    def _start(self, memory: Memory, rows: int) -> list[LstmState]:
        """Every layer starts from the mean of the encoder's output, or from a dense layer on that: the bridge."""
        encoded, mask = memory.layers[0].values, memory.mask.mT
        mean = ((encoded * mask).sum(1) / mask.sum(1)).repeat_interleave(rows // len(encoded), dim=0)
        hidden, cell = self.bridge(mean).tanh().chunk(2, dim=1) if self.bridge else (mean, mean)
        return [LstmState(hidden.contiguous(), cell.contiguous(), torch.zeros_like(mean))] * self._layers


class InputFeedingDecoder(RecurrentDecoder):
    """The CFE paper's: the first layer reads a word beside what the attention gave for the word before."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(settings, attentions=1)
        inputs = [2 * settings.hidden] + [settings.hidden] * (settings.decoder_layers - 1)
        self.cells = nn.ModuleList(nn.LSTMCell(size, settings.hidden) for size in inputs)

    def _decode(self, words: Tensor, memory: Memory, past: list[LstmState]) -> tuple[Tensor, list[LstmState], Tensor]:
        states, fed = [(layer.hidden, layer.cell) for layer in past], past[0].fed
        outputs, all_weights = [], []
        for word in words.unbind(1):
            value = torch.cat([word, fed], dim=1)
            for depth, cell in enumerate(self.cells):
                states[depth] = cell(self.dropout(value) if depth else value, states[depth])
                value = states[depth][0]
            output, weights = self.attentions[0](value[:, None], memory.layers[0], memory.mask)
            fed = self.dropout(output[:, 0])
            outputs.append(fed)
            all_weights.append(weights)
        return torch.stack(outputs, dim=1), [LstmState(*state, fed) for state in states], torch.cat(all_weights, dim=1)


class LayeredDecoder(RecurrentDecoder):
    """Each layer attends, and hands what it found to the next over a residual link.

    A layer then takes a whole text in one call rather than a word at a time, which trains far faster on a CPU.
    """

    def __init__(self, settings: NetworkSettings) -> None:
        hidden, layers = settings.hidden, range(settings.decoder_layers)
        super().__init__(settings, attentions=len(layers))
        self.lstms = nn.ModuleList(nn.LSTM(hidden, hidden, batch_first=True) for _ in layers)
        self.norms = nn.ModuleList(nn.LayerNorm(hidden) for _ in layers)
        self.norm = nn.LayerNorm(hidden)

    def _decode(self, words: Tensor, memory: Memory, past: list[LstmState]) -> tuple[Tensor, list[LstmState], Tensor]:
        present = []
        for depth, state in enumerate(past):
            read, (hidden, cell) = self.lstms[depth](words, (state.hidden[None], state.cell[None]))
            present.append(LstmState(hidden[0], cell[0], state.fed))
            read = self.norms[depth](read)
            found, weights = self.attentions[depth](read, memory.layers[depth], memory.mask)
            words = words + self.dropout(found) if depth else self.dropout(found)
        return self.norm(words), present, weights


class _GlobalAttention(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        hidden, concatenates = settings.hidden, settings.attention == "concat"
        self.key = nn.Identity() if settings.attention == "dot" else nn.Linear(hidden, hidden, bias=concatenates)
        self.query = nn.Linear(hidden, hidden, bias=False) if concatenates else None
        self.energy = nn.Parameter(torch.randn(hidden) * hidden**-0.5) if concatenates else None
        self.output = nn.Linear(2 * hidden, hidden)
        self._scale = 1 if settings.input_feeding else hidden**-0.5  # for queries of unit variance

    def forward(self, states: Tensor, offered: KeysAndValues, mask: Tensor) -> tuple[Tensor, Tensor]:
        """From (rows, words, hidden) to the same, and the weights (rows, words, positions)."""
        queries = states.reshape(len(mask), -1, states.shape[-1])  # an input's rows side by side
        if self.query is not None and self.energy is not None:
            scores = (self.query(queries)[:, :, None] + offered.keys[:, None]).tanh() @ self.energy
        else:
            scores = queries * self._scale @ offered.keys.mT
        weights = scores.masked_fill(~mask, -torch.inf).softmax(-1)
        found = (weights @ offered.values).view_as(states)
        return self.output(torch.cat([found, states], dim=-1)).tanh(), weights.view(*states.shape[:2], -1)
