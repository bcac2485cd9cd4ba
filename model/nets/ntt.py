"""The captioner of Koizumi et al., "The NTT DCASE2020 Challenge Task 6 System" (2020), sections 2.3 and 2.4."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from ..config.settings import LossSettings, NetworkSettings
from . import losses
from .convolution import STRIDE, ConvBlock, as_images, as_sequence, in_cached_slices
from .encoders import CausalFeatureExtractor
from .network import Batch, LossTables, Masked, Network, mixed, precision, weighted, within
from .tagger import Labeller

State = tuple[Tensor, ...]  # the decoder's hidden and cell state, then what it attends to; rows first


class Encoding(NamedTuple):
    meta_keyword_logits: Tensor | None
    length_logits: Tensor
    state: State


_CHANNELS = 3  # the mixture, its harmonic part and its percussive part


class NttCaptioner(Network):
    """The paper's network. A dataset too small to have any keywords gets it without the keyword blocks."""

    def __init__(self, settings: NetworkSettings, *, mels: int, words: int, keywords: int, labels: int = 0) -> None:
        super().__init__(settings, (_CHANNELS, mels), _CHANNELS if settings.hpss else 1)
        hidden, decoder_size = settings.hidden, settings.hidden + settings.length_embedding

        embedding = CnnEmbedding if settings.audio_embedding == "cnn" else TransformerEmbedding
        self.audio_embedding = embedding(self.channels, mels, settings)
        self.caption_keywords = self.meta_keywords = self.attention = None
        if keywords:
            attends = settings.caption_keyword_block == "attention"
            self.caption_keywords = KeywordEstimator(keywords, settings, attention=attends)
        if keywords and settings.meta_keyword_block:
            self.meta_keywords = MetaKeywordBlock(keywords, settings)
            self.attention = KeywordAttention(hidden, decoder_size)
        self.encoder = (
            CausalFeatureExtractor(hidden, 2 * hidden, settings)
            if settings.encoder == "cfe"
            else remembering_lstm(hidden, hidden, layers=settings.encoder_layers, bidirectional=True)
        )
        self.length = LengthBlock(settings)
        self.word_embedding = nn.Embedding(words, hidden)
        self.decoder = remembering_lstm(hidden, decoder_size)
        self.output = nn.Linear(decoder_size, words)
        self.labeller = Labeller(hidden, labels) if labels else None

    def forward(
        self, batch: Batch, step: int, tables: LossTables, weights: LossSettings, *, bf16: bool = False
    ) -> dict[str, Tensor]:
        standardised = mixed(self.standardise(batch.features, batch.frames), batch.audio_share)
        with precision(self.device, bf16):
            audio = self.audio_embedding(standardised).float()
        encoding = self.encode(audio)
        log_probabilities, _ = self.decode(mixed(self.word_embedding(batch.inputs), batch.text_share), encoding.state)

        decay = (1 - weights.keyword_decay) ** step
        word = losses.word_loss(log_probabilities, batch.targets, batch.text_share, weights.label_smoothing)
        length = losses.length_loss(encoding.length_logits, batch.lengths, batch.text_share)
        terms = {"word": (1.0, word), "length": (weights.length_weight, length)}
        if self.caption_keywords:
            logits = self.caption_keywords(audio)
            loss = losses.keyword_loss(logits, batch.caption_keywords, batch.audio_share, tables.caption_keyword_prior)
            terms["caption_keyword"] = decay * weights.caption_keyword_weight, loss
        if self.caption_keywords and batch.unrelated_words is not None:
            loss = losses.cooccurrence_loss(log_probabilities, batch.targets, batch.text_share, batch.unrelated_words)
            terms["cooccurrence"] = weights.cooccurrence_weight, loss
        if encoding.meta_keyword_logits is not None:
            logits = encoding.meta_keyword_logits
            loss = losses.keyword_loss(logits, batch.meta_keywords, batch.audio_share, tables.meta_keyword_prior)
            terms["meta_keyword"] = decay * weights.meta_keyword_weight, loss
        if self.labeller:
            is_sound = within(-(-batch.heard_frames // STRIDE), audio.shape[1])
            loss = losses.label_loss(self.labeller, Masked(audio, is_sound), self.word_embedding, batch)
            terms["label"] = weights.tagging_weight, loss
        return weighted(terms)

    def next_words(self, features: Tensor, frames: Tensor, inputs: Tensor) -> Tensor:
        state = tuple(part.repeat_interleave(inputs.shape[1], dim=0) for part in self.start(features, frames))
        return self.decode(self.word_embedding(inputs.flatten(0, 1)), state)[0].unflatten(0, inputs.shape[:2])

    def word_parameters(self) -> list[Tensor]:
        return [self.word_embedding.weight, *self.output.parameters()]

    def keyword_parameters(self) -> list[Tensor]:
        parameters: list[Tensor] = [*self.caption_keywords.output.parameters()] if self.caption_keywords else []
        if self.meta_keywords:
            parameters += [*self.meta_keywords.estimator.output.parameters(), self.meta_keywords.embedding.weight]
        return parameters

    def keyword_logits(self, audio: Tensor) -> Tensor:
        """Return the logits of the meta keywords, or of the caption keywords in a model without that block."""
        estimator = self.meta_keywords.estimator if self.meta_keywords else self.caption_keywords
        return estimator(audio) if estimator else audio.new_zeros(len(audio), 0)

    def start(self, features: Tensor, frames: Tensor) -> State:
        """Return the decoder's state before its first word."""
        return self.encode(self.audio_embedding(self.standardise(features, frames))).state

    def embed_crops(self, clip: Tensor, starts: list[int]) -> Tensor:
        """Embed each crop of one clip, which may be on any device. `starts` rise."""
        length, span = self.settings.frames, starts[-1] + self.settings.frames

        def standardised(start: int, frames: int) -> Tensor:
            piece = clip[start : start + frames].to(self.device)
            padded = pad(piece, (0, 0, 0, 0, 0, frames - len(piece)))
            return self.standardise(padded[None], torch.tensor([len(piece)], device=piece.device))[0]

        aligned = not any(frame % STRIDE for frame in (length, *starts))
        sharing_pays = span + len(starts) * 4 * STRIDE < len(starts) * length
        if isinstance(self.audio_embedding, CnnEmbedding) and aligned and sharing_pays:
            return self.audio_embedding.overlapping_crops(standardised(0, span), starts, length)
        return self.audio_embedding(torch.stack([standardised(start, length) for start in starts]))

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """Read one token a row, and return the next one's log-probabilities (rows, vocabulary)."""
        log_probabilities, state = self.decode(self.word_embedding(tokens[:, None]), state)
        return log_probabilities[:, 0], state

    def encode(self, audio: Tensor) -> Encoding:
        """Read the embedded audio A, (batch, time / 8, hidden)."""
        sequence = audio
        meta_logits = None
        memory: State = ()
        if self.meta_keywords and self.attention:
            meta_logits, keywords = self.meta_keywords(audio)
            sequence = torch.cat([keywords, audio, keywords], dim=1)
            memory = self.attention.memory(keywords)
        hidden, cell = self._summary(sequence)
        length_logits, length = self.length(hidden, cell)
        state = torch.cat([hidden, length], dim=-1), torch.cat([cell, length], dim=-1), *memory
        return Encoding(meta_logits, length_logits, state)

    def _summary(self, sequence: Tensor) -> tuple[Tensor, ...]:
        """Return the encoder's hidden and cell state. The CFE has neither, and gives the mean of each direction."""
        if isinstance(self.encoder, CausalFeatureExtractor):
            return self.encoder(sequence, sequence.new_ones(sequence.shape[:2])).mean(dim=1).tanh().chunk(2, dim=1)
        return tuple(state[-2] + state[-1] for state in self.encoder(sequence)[1])  # the top layer's two directions

    def decode(self, embedded_words: Tensor, state: State) -> tuple[Tensor, State]:
        hidden, cell, *memory = state
        decoded, (hidden, cell) = self.decoder(embedded_words, (hidden[None], cell[None]))
        if self.attention:
            decoded = self.attention(decoded, *memory)
        return self.output(decoded).log_softmax(-1), (hidden[0], cell[0], *memory)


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
