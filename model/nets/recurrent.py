"""LSTM decoders with global attention (Luong et al., 2015).

Each is called as the Transformer decoder is: the inputs of a `Memory` own equal runs of rows, in order.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..config.settings import NetworkSettings
from .transformer import KeysAndValues, Memory


class LstmState(NamedTuple):
    hidden: Tensor  # (rows, hidden)
    cell: Tensor
    fed: Tensor  # under input feeding, the attention's last output

    def of_rows(self, rows: Tensor) -> "LstmState":
        return LstmState(*(part[rows] for part in self))


States = list[LstmState]  # one for each layer


class RecurrentDecoder(nn.Module):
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

    def attention(self, words: Tensor, memory: Memory) -> Tensor:
        """Return the last layer's weights over the input, (rows, one head, words, positions)."""
        weights = []
        with self.attentions[-1].register_forward_hook(lambda _module, _inputs, output: weights.append(output[1])):
            self(words, memory)
        return torch.cat(weights, dim=1)[:, None]

    def _start(self, memory: Memory, rows: int) -> States:
        """Start every layer from the mean of the encoder's output, or from a dense layer on that: the bridge."""
        encoded, mask = memory.layers[0].values, memory.mask.mT
        mean = ((encoded * mask).sum(1) / mask.sum(1)).repeat_interleave(rows // len(encoded), dim=0)
        hidden, cell = self.bridge(mean).tanh().chunk(2, dim=1) if self.bridge else (mean, mean)
        return [LstmState(hidden.contiguous(), cell.contiguous(), torch.zeros_like(mean))] * self._layers


class InputFeedingDecoder(RecurrentDecoder):
    """The CFE paper's decoder: its first layer reads a word beside the attention's output for the word before."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(settings, attentions=1)
        inputs = [2 * settings.hidden] + [settings.hidden] * (settings.decoder_layers - 1)
        self.cells = nn.ModuleList(nn.LSTMCell(size, settings.hidden) for size in inputs)

    def forward(self, words: Tensor, memory: Memory, past: States | None = None) -> tuple[Tensor, States]:
        past = past or self._start(memory, len(words))
        states, fed = [(layer.hidden, layer.cell) for layer in past], past[0].fed
        outputs = []
        for word in words.unbind(1):
            value = torch.cat([word, fed], dim=1)
            for depth, cell in enumerate(self.cells):
                states[depth] = cell(self.dropout(value) if depth else value, states[depth])
                value = states[depth][0]
            output, _ = self.attentions[0](value[:, None], memory.layers[0], memory.mask)
            fed = self.dropout(output[:, 0])
            outputs.append(fed)
        return torch.stack(outputs, dim=1), [LstmState(*state, fed) for state in states]


class LayeredDecoder(RecurrentDecoder):
    """A decoder in which each layer attends, and hands the result to the next over a residual link.

    A layer then takes a whole text in one call rather than a word at a time, which trains far faster on a CPU.
    """

    def __init__(self, settings: NetworkSettings) -> None:
        hidden, layers = settings.hidden, range(settings.decoder_layers)
        super().__init__(settings, attentions=len(layers))
        self.lstms = nn.ModuleList(nn.LSTM(hidden, hidden, batch_first=True) for _ in layers)
        self.norms = nn.ModuleList(nn.LayerNorm(hidden) for _ in layers)
        self.norm = nn.LayerNorm(hidden)

    def forward(self, words: Tensor, memory: Memory, past: States | None = None) -> tuple[Tensor, States]:
        present = []
        for depth, state in enumerate(past or self._start(memory, len(words))):
            outputs, (hidden, cell) = self.lstms[depth](words, (state.hidden[None], state.cell[None]))
            present.append(LstmState(hidden[0], cell[0], state.fed))
            attended, _ = self.attentions[depth](self.norms[depth](outputs), memory.layers[depth], memory.mask)
            words = words + self.dropout(attended) if depth else self.dropout(attended)
        return self.norm(words), present


class _GlobalAttention(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        hidden, concatenates = settings.hidden, settings.attention == "concat"
        self.key = nn.Identity() if settings.attention == "dot" else nn.Linear(hidden, hidden, bias=concatenates)
        self.query = nn.Linear(hidden, hidden, bias=False) if concatenates else None
        self.energy = nn.Parameter(torch.randn(hidden) * hidden**-0.5) if concatenates else None
        self.output = nn.Linear(2 * hidden, hidden)
        self._scale = 1 if settings.input_feeding else hidden**-0.5  # for queries of unit variance

    def forward(self, states: Tensor, source: KeysAndValues, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the attentional states (rows, words, hidden), and the weights (rows, words, positions)."""
        queries = states.reshape(len(mask), -1, states.shape[-1])  # an input's rows side by side
        if self.query is not None and self.energy is not None:
            scores = (self.query(queries)[:, :, None] + source.keys[:, None]).tanh() @ self.energy
        else:
            scores = queries * self._scale @ source.keys.mT
        weights = scores.masked_fill(~mask, -torch.inf).softmax(-1)
        context = (weights @ source.values).view_as(states)
        return self.output(torch.cat([context, states], dim=-1)).tanh(), weights.view(*states.shape[:2], -1)
