"""The network of the CFE paper, for speech, sentences and images: a front, an encoder and an attending decoder."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, ctc_loss, linear

from ...pipeline.text.vocabulary import BLANK, EOS, PAD
from ..config.settings import LossSettings, NetworkSettings
from .batch import Batch, Masked, sent
from .encoders import Encoder
from .fronts import FRONTS, ImageFront, ScaledEmbedding, SpeechFront, WordFront
from .network import AttendingNetwork, Encoded, LossTables, Sizes, weighted
from .recurrent import InputFeedingDecoder, LayeredDecoder, RecurrentDecoder
from .transformer import Memory, TransformerDecoder


class EncoderDecoder(AttendingNetwork):
    def __init__(self, settings: NetworkSettings, sizes: Sizes, *, medium: str, ctc: bool) -> None:
        super().__init__(settings, sizes.frame, channels=1)
        self.front, words = FRONTS[medium](sizes, settings), sizes.words
        self.encoder = Encoder(settings, raster=isinstance(self.front, ImageFront))
        self.ctc = nn.Linear(settings.hidden, words) if ctc else None
        self.word_embedding = ScaledEmbedding(words, settings)
        self.dropout = nn.Dropout(settings.input_dropout)
        self.decoder: RecurrentDecoder | TransformerDecoder
        if settings.decoder == "transformer":
            self.decoder = TransformerDecoder(settings)
        else:
            self.decoder = InputFeedingDecoder(settings) if settings.input_feeding else LayeredDecoder(settings)
        self.output_weight = None if settings.tied_embeddings else nn.Linear(settings.hidden, words).weight
        self.output_bias = nn.Parameter(torch.zeros(words))

    def forward(
        self, batch: Batch, step: int, tables: LossTables, weights: LossSettings, *, bf16: bool = False
    ) -> dict[str, Tensor]:
        encoded = self._encode(batch.features, batch.frames, bf16=bf16)
        is_word = batch.on_host.targets.flatten(0, 1) != PAD
        places = sent(is_word.flatten().nonzero()[:, 0], self.device)
        logits = self._logits(self._decode(batch.inputs, encoded).flatten(0, 1).index_select(0, places))
        word = cross_entropy(logits, batch.targets.flatten()[places], label_smoothing=weights.label_smoothing)
        # Both losses are reported for a token. By sentences, their sum is divided by the number of texts instead.
        scale = len(logits) / int(is_word[:, 0].sum()) if weights.normalisation == "sentences" else 1.0
        terms = {"word": (scale * (1 - weights.ctc_weight), word)}
        if self.ctc:
            steps = self.encoder.output_lengths(SpeechFront.output_lengths(batch.on_host.frames))
            terms["ctc"] = scale * weights.ctc_weight, _ctc_loss(self.ctc(encoded.values), steps, batch)
        return weighted(terms)

    def next_words(self, features: Tensor, frames: Tensor, inputs: Tensor) -> Tensor:
        decoded = self._decode(inputs, self._encode(features, frames))
        return self._logits(decoded).log_softmax(-1).unflatten(0, inputs.shape[:2])

    def word_parameters(self) -> list[Tensor]:
        untied = [] if self.output_weight is None else [self.output_weight]
        return [self.word_embedding.weight, self.output_bias, *untied, *(self.ctc.parameters() if self.ctc else [])]

    def keyword_parameters(self) -> list[Tensor]:
        return []

    def row_parameters(self) -> list[Tensor]:
        return [*self.word_parameters(), *(self.front.parameters() if isinstance(self.front, WordFront) else [])]

    def encode(self, clips: list[Tensor]) -> Encoded:
        encoded = Masked.of([self._encode_alone(clip).values[0] for clip in clips])
        by_frame = Masked(self.ctc(encoded.values).log_softmax(-1), encoded.mask) if self.ctc else None
        return Encoded(self.decoder.memory(*encoded), encoded, encoded.values[:, 0, :0], by_frame)

    def step(self, tokens: Tensor, memory: Memory, past: list[Any] | None) -> tuple[Tensor, list[Any]]:
        decoded, present = self.decoder(self.word_embedding(tokens[:, None]), memory, past)
        return self._logits(decoded[:, 0]).log_softmax(-1), present

    def attention(self, clip: Tensor, inputs: Tensor) -> Tensor:
        """Where the last layer looks after each of `inputs`: (heads, words, positions), or rows and columns."""
        memory = self.decoder.memory(*self._encode_alone(clip))
        weights = self.decoder.attention(self.word_embedding(inputs.to(self.device))[None], memory)[0]
        return weights.unflatten(2, (-(-len(clip) // 8), -1)) if isinstance(self.front, ImageFront) else weights

    def _encode(self, features: Tensor, frames: Tensor, *, bf16: bool = False) -> Masked:
        if isinstance(self.front, SpeechFront):
            features = self.standardise(features, frames)
        with self.precision(bf16):
            values, mask = self.front(features, frames)
        return self.encoder(values.float(), mask)

    def _encode_alone(self, clip: Tensor) -> Masked:
        size = clip.shape if isinstance(self.front, ImageFront) else len(clip)
        return self._encode(clip[None].to(self.device), torch.tensor([size], device=self.device))

    def _decode(self, inputs: Tensor, encoded: Masked) -> Tensor:
        words = self.dropout(self.word_embedding(inputs.flatten(0, 1)))
        return self.decoder(words, self.decoder.memory(*encoded))[0]

    def _logits(self, decoded: Tensor) -> Tensor:
        weight = self.word_embedding.weight if self.output_weight is None else self.output_weight
        return linear(decoded, weight, self.output_bias)


def _ctc_loss(logits: Tensor, steps: Tensor, batch: Batch) -> Tensor:
    """Graves et al. (2006), for each input's first text. One with more tokens than `steps` adds nothing."""
    texts = batch.on_host.targets[:, 0]
    lengths = ((texts != PAD) & (texts != EOS)).sum(1)
    by_step = logits.log_softmax(-1).transpose(0, 1)
    by_step, texts = (
        (by_step.cpu(), texts) if logits.device.type == "mps" else (by_step, batch.targets[:, 0])
    )  # no kernel
    total = ctc_loss(by_step, texts, steps, lengths, BLANK, reduction="sum", zero_infinity=True)
    return total.to(logits.device) / int((lengths + 1).sum())
