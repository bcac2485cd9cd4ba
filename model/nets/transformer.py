"""A Transformer decoder (Vaswani et al., 2017), normalised before each block, that reads whole captions or a word."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from ..config.settings import NetworkSettings

_LONGEST_WAVELENGTH = 1_000  # positions, over 2π


class Dropout(nn.Dropout):
    """Dropout that is cheaper on a CPU, which draws random numbers one by one: each decides four values."""

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.p and values.device.type == "cpu"):
            return super().forward(values)
        bits = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: values.numel()].view(values.shape).to(torch.float32)
        return values * draws.ge_(self.p * 2**16 - 2**15).mul_(1 / (1 - self.p)).to(values.dtype)


class KeysAndValues(NamedTuple):
    keys: Tensor  # (rows, heads, positions, hidden / heads)
    values: Tensor

    def of_rows(self, rows: Tensor) -> "KeysAndValues":
        return KeysAndValues(self.keys[rows], self.values[rows])


class Memory(NamedTuple):
    """The encoded input, as each layer of a decoder attends to it."""

    layers: list[KeysAndValues]
    mask: Tensor  # false for padding; it broadcasts over heads and words

    def of_rows(self, rows: Tensor) -> "Memory":
        return Memory([layer.of_rows(rows) for layer in self.layers], self.mask[rows])


class TransformerDecoder(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        layers = [_Layer(settings) for _ in range(settings.decoder_layers)]
        self.layers: list[_Layer] = nn.ModuleList(layers)  # type: ignore[assignment]
        self.norm = nn.LayerNorm(settings.hidden)

    def memory(self, audio: Tensor, is_sound: Tensor) -> Memory:
        return Memory([layer.to_audio.project(audio) for layer in self.layers], is_sound[:, None, None])

    def forward(
        self, words: Tensor, memory: Memory, past: list[KeysAndValues] | None = None
    ) -> tuple[Tensor, list[KeysAndValues]]:
        """Decode embedded words, (rows, words, hidden). The clips of `memory` own equal runs of rows, in order.

        With the `past` that an earlier call returned, each row is the one word that comes next.
        """
        first = past[0].keys.shape[2] if past else 0
        words = words + sinusoids(first, words.shape[1], words.shape[2], words.device)
        present = []
        for index, layer in enumerate(self.layers):
            words, seen = layer(words, past[index] if past else None, memory.layers[index], memory.mask)
            present.append(seen)
        return self.norm(words), present

    def attention(self, words: Tensor, memory: Memory) -> Tensor:
        """Return the last layer's weights over the input, (rows, heads, words, positions), for one row an input."""
        last, queries = self.layers[-1].to_audio, []
        with last.query.register_forward_hook(lambda _module, _inputs, output: queries.append(output)):
            self(words, memory)
        return _weights(last.by_head(queries[0]), memory.layers[-1].keys, memory.mask)


def sinusoids(first: int, count: int, width: int, device: torch.device) -> Tensor:
    """Return the encodings of `count` positions from `first` on, (count, width)."""
    pairs = math.ceil(width / 2)
    rates = _LONGEST_WAVELENGTH ** (-torch.arange(pairs, device=device) / pairs)
    angles = torch.arange(first, first + count, device=device)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width]


class _Layer(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        hidden = settings.hidden
        self.word_norm, self.audio_norm = nn.LayerNorm(hidden), nn.LayerNorm(hidden)
        self.to_words, self.to_audio = _Attention(hidden, settings.heads), _Attention(hidden, settings.heads)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(hidden), nn.Linear(hidden, 2 * hidden), nn.ReLU(), nn.Linear(2 * hidden, hidden)
        )
        self.dropout = Dropout(settings.dropout)

    def forward(
        self, words: Tensor, past: KeysAndValues | None, audio: KeysAndValues, is_sound: Tensor
    ) -> tuple[Tensor, KeysAndValues]:
        normalised = self.word_norm(words)
        seen = self.to_words.project(normalised)
        if past:
            seen = KeysAndValues(*(torch.cat(parts, dim=2) for parts in zip(past, seen, strict=True)))
        words = words + self.dropout(self.to_words(normalised, seen, causal=past is None))
        queries = self.audio_norm(words).view(len(is_sound), -1, words.shape[-1])  # a clip's captions side by side
        words = words + self.dropout(self.to_audio(queries, audio, mask=is_sound).view_as(words))
        return words + self.dropout(self.feed_forward(words)), seen


class _Attention(nn.Module):
    """Multi-head attention whose keys and values, unlike those of torch's, are computed once for all words."""

    def __init__(self, hidden: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.output = nn.Linear(hidden, hidden), nn.Linear(hidden, hidden)
        self.key_and_value = nn.Linear(hidden, 2 * hidden)

    def project(self, sequence: Tensor) -> KeysAndValues:
        return KeysAndValues(*map(self.by_head, self.key_and_value(sequence).chunk(2, dim=-1)))

    def forward(
        self, sequence: Tensor, source: KeysAndValues, *, mask: Tensor | None = None, causal: bool = False
    ) -> Tensor:
        queries = self.by_head(self.query(sequence))
        if queries.dtype == torch.bfloat16 and queries.is_cpu:  # where torch's fused kernel is ten times slower
            context = _weights(queries, source.keys, mask, causal=causal) @ source.values
        else:
            context = scaled_dot_product_attention(queries, *source, mask, is_causal=causal)
        return self.output(context.transpose(1, 2).flatten(2))

    def by_head(self, sequence: Tensor) -> Tensor:
        return sequence.unflatten(-1, (self.heads, -1)).transpose(1, 2)


def _weights(queries: Tensor, keys: Tensor, mask: Tensor | None, *, causal: bool = False) -> Tensor:
    """Return the weights of attention: over the positions in `mask`, or if `causal` over those up to each query's."""
    scores = queries / math.sqrt(keys.shape[-1]) @ keys.mT
    if causal:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    return (scores if mask is None else scores + mask.to(scores.dtype).log()).softmax(-1)
