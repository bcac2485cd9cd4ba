"""The captioner of Koizumi et al., "The NTT DCASE2020 Challenge Task 6 System" (2020), sections 2.3 and 2.4."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...pipeline.features.kinds import CHANNELS
from ..config.settings import LossSettings, NetworkSettings
from . import blocks, losses
from .batch import Batch, mixed
from .encoders import CausalFeatureExtractor
from .network import LossTables, Network, weighted

State = tuple[Tensor, ...]  # the decoder's hidden and cell state, then what it attends to; rows first


class Encoding(NamedTuple):
    meta_keyword_logits: Tensor | None
    length_logits: Tensor
    state: State


class NttCaptioner(Network):
    """The paper's network. A dataset too small to have any keywords gets it without the keyword blocks."""

    def __init__(self, settings: NetworkSettings, *, mels: int, words: int, keywords: int) -> None:
        super().__init__(settings, (CHANNELS, mels), CHANNELS if settings.hpss else 1)
        hidden, decoder_size = settings.hidden, settings.hidden + settings.length_embedding

        embedding = blocks.CnnEmbedding if settings.audio_embedding == "cnn" else blocks.TransformerEmbedding
        self.audio_embedding = embedding(self.channels, mels, settings)
        self.caption_keywords = self.meta_keywords = self.attention = None
        if keywords:
            attends = settings.caption_keyword_block == "attention"
            self.caption_keywords = blocks.KeywordEstimator(keywords, settings, attention=attends)
        if keywords and settings.meta_keyword_block:
            self.meta_keywords = blocks.MetaKeywordBlock(keywords, settings)
            self.attention = blocks.KeywordAttention(hidden, decoder_size)
        self.encoder = (
            CausalFeatureExtractor(hidden, 2 * hidden, settings)
            if settings.encoder == "cfe"
            else blocks.remembering_lstm(hidden, hidden, layers=settings.encoder_layers, bidirectional=True)
        )
        self.length = blocks.LengthBlock(settings)
        self.word_embedding = nn.Embedding(words, hidden)
        self.decoder = blocks.remembering_lstm(hidden, decoder_size)
        self.output = nn.Linear(decoder_size, words)

    def forward(
        self, batch: Batch, step: int, tables: LossTables, weights: LossSettings, *, bf16: bool = False
    ) -> dict[str, Tensor]:
        standardised = mixed(self.standardise(batch.features, batch.frames), batch.audio_share)
        with self.precision(bf16):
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
            padded = nn.functional.pad(piece, (0, 0, 0, 0, 0, frames - len(piece)))
            return self.standardise(padded[None], torch.tensor([len(piece)], device=piece.device))[0]

        aligned = not any(frame % blocks.STRIDE for frame in (length, *starts))
        sharing_pays = span + len(starts) * 4 * blocks.STRIDE < len(starts) * length
        if isinstance(self.audio_embedding, blocks.CnnEmbedding) and aligned and sharing_pays:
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
