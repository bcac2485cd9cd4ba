"""The blocks of the NTT paper's section 2.3. Sequences are (batch, time, features)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from ..config.settings import NetworkSettings
from .convolution import ConvBlock, as_images, as_sequence, in_cached_slices

STRIDE = 8  # frames of audio in each step of its embedding


class CnnEmbedding(nn.Module):
    """𝒜: three CNN blocks and two fully connected layers. Time shrinks eightfold."""

    def __init__(self, channels: int, mels: int, settings: NetworkSettings) -> None:
        super().__init__()
        width, hidden = settings.conv_channels, settings.hidden
        self.convolutions = nn.Sequential(ConvBlock(channels, width), ConvBlock(width, width), ConvBlock(width, width))
        self.dense = nn.Sequential(
            nn.Linear(width * (mels // 8), hidden),
            nn.ReLU(),
            nn.Dropout(settings.dropout),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
        )

    def forward(self, spectrograms: Tensor) -> Tensor:
        return self.dense(self._convolved(spectrograms))

    def overlapping_crops(self, spectrogram: Tensor, starts: list[int], length: int) -> Tensor:
        """Return what `forward` gives for crops of one clip, convolving their overlap once.

        All lie on multiples of STRIDE. Only a crop's first and last step can tell that it was cut out, and each of
        those depends on 15 frames.
        """
        whole = self._convolved(spectrogram[None])[0]
        crops = torch.stack([whole[start // STRIDE : (start + length) // STRIDE] for start in starts])
        edge_starts = [*starts, *(start + length - 2 * STRIDE for start in starts)]
        firsts, lasts = self._convolved(torch.stack([spectrogram[at : at + 2 * STRIDE] for at in edge_starts])).chunk(2)
        crops[:, 0], crops[:, -1] = firsts[:, 0], lasts[:, -1]
        return self.dense(crops)

    def _convolved(self, spectrograms: Tensor) -> Tensor:
        return as_sequence(in_cached_slices(self.convolutions, as_images(spectrograms)))


class TransformerEmbedding(nn.Module):
    """Model5's 𝒜: one CNN block, then one Transformer block used twice, dropping every other frame each time."""

    def __init__(self, channels: int, mels: int, settings: NetworkSettings) -> None:
        super().__init__()
        width, hidden = settings.conv_channels, settings.hidden
        self.convolution = ConvBlock(channels, width)
        self.dense = nn.Linear(width * (mels // 2), hidden)
        self.transformer = nn.TransformerEncoderLayer(hidden, settings.heads, 4 * hidden, batch_first=True)

    def forward(self, spectrograms: Tensor) -> Tensor:
        sequence = self.dense(as_sequence(in_cached_slices(self.convolution, as_images(spectrograms))))
        for _ in range(2):
            sequence = self.transformer(sequence)[:, ::2]
        return sequence


class SelfAttention(nn.Module):
    def __init__(self, hidden: int, heads: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(hidden, heads, batch_first=True)

    def forward(self, sequence: Tensor) -> Tensor:
        return self.attention(sequence, sequence, sequence, need_weights=False)[0]


class KeywordEstimator(nn.Module):
    """𝒞, and the first half of ℳ: each keyword's highest logit over time."""

    def __init__(self, keywords: int, settings: NetworkSettings, *, attention: bool) -> None:
        super().__init__()
        hidden = settings.hidden
        linear = nn.Sequential(nn.Linear(hidden, hidden), nn.ReLU())
        self.context = SelfAttention(hidden, settings.heads) if attention else linear
        self.output = nn.Linear(hidden, keywords)

    def forward(self, audio: Tensor) -> Tensor:
        return self.output(self.context(audio)).max(dim=1).values


class MetaKeywordBlock(nn.Module):
    """ℳ: the meta keywords' logits, and the embeddings of the likeliest, best first."""

    def __init__(self, keywords: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.top = min(settings.top_keywords, keywords)
        self.estimator = KeywordEstimator(keywords, settings, attention=True)
        self.embedding = nn.Embedding(keywords, settings.hidden)

    def forward(self, audio: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.estimator(audio)
        return logits, self.embedding(logits.topk(self.top).indices)


class LengthBlock(nn.Module):
    """ℒ: the logits of the caption's length, and an embedding of their distribution."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.estimator = nn.Linear(2 * settings.hidden, settings.max_words)
        self.embedding = nn.Linear(settings.max_words, settings.length_embedding)

    def forward(self, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.estimator(torch.cat([hidden, cell], dim=-1))
        return logits, self.embedding(logits.softmax(-1))


class KeywordAttention(nn.Module):
    """H + tanh(M′), where M′ is the decoder's single-head attention over the meta keywords."""

    def __init__(self, keyword_size: int, decoder_size: int) -> None:
        super().__init__()
        self.query = nn.Linear(decoder_size, decoder_size)
        self.key = nn.Linear(keyword_size, decoder_size)
        self.value = nn.Linear(keyword_size, decoder_size)

    def memory(self, keywords: Tensor) -> tuple[Tensor, Tensor]:
        """Return the keys and values, which stay the same for every word of a caption."""
        return self.key(keywords), self.value(keywords)

    def forward(self, decoded: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return decoded + scaled_dot_product_attention(self.query(decoded), keys, values).tanh()


def remembering_lstm(inputs: int, hidden: int, *, layers: int = 1, bidirectional: bool = False) -> nn.LSTM:
    """Make an LSTM whose forget gates start mostly open: the sound has to outlast the keywords that follow it."""
    lstm = nn.LSTM(inputs, hidden, layers, batch_first=True, bidirectional=bidirectional)
    for name, parameter in lstm.named_parameters():
        if name.startswith("bias_ih"):
            nn.init.constant_(parameter[hidden : 2 * hidden], 2.0)
    return lstm
