"""The network of the CFE paper, for speech, sentences and images: a front, an encoder and an attending decoder.

A front turns its medium into vectors of one size.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, ctc_loss, linear, max_pool2d, pad

from ...pipeline.text.vocabulary import BLANK, EOS, PAD
from ..config.settings import LossSettings, NetworkSettings
from .encoders import Encoder
from .network import AttendingNetwork, Batch, Encoded, LossTables, Masked, Sizes, precision, sent, weighted, within
from .recurrent import InputFeedingDecoder, LayeredDecoder
from .transformer import TransformerDecoder

_SPEECH_CHANNELS, _SPEECH_STRIDE = 32, 4
_POOLED_AFTER = (0, 1, 3)  # of the six convolutions of an image


class EncoderDecoder(AttendingNetwork):
    def __init__(self, settings: NetworkSettings, sizes: Sizes, *, medium: str, ctc: bool) -> None:
        super().__init__(settings, sizes.frame, channels=1)
        self.front, words = _FRONTS[medium](sizes, settings), sizes.words
        self.encoder = Encoder(settings, raster=isinstance(self.front, ImageFront))
        self.ctc = nn.Linear(settings.hidden, words) if ctc else None
        self.word_embedding = ScaledEmbedding(words, settings)
        self.dropout = nn.Dropout(settings.input_dropout)
        if settings.decoder == "transformer":
            self.decoder = TransformerDecoder(settings)
        else:
            self.decoder = InputFeedingDecoder(settings) if settings.input_feeding else LayeredDecoder(settings)
        self.output_weight = None if settings.tied_embeddings else nn.Linear(settings.hidden, words).weight
        self.output_bias = nn.Parameter(torch.zeros(words))

    def forward(
        self, batch: Batch, step: int, tables: LossTables, weights: LossSettings, *, bf16: bool = False
    ) -> dict[str, Tensor]:
        encoded = self.hear(batch.features, batch.frames, bf16=bf16)
        is_word = batch.on_host.targets.flatten(0, 1) != PAD
        places = sent(is_word.flatten().nonzero()[:, 0], self.device)
        states = self._decode(self.dropout(self.word_embedding(batch.inputs)), *encoded)
        logits = self.output(states.flatten(0, 2).index_select(0, places))
        word = cross_entropy(logits, batch.targets.flatten()[places], label_smoothing=weights.label_smoothing)
        # Both losses are reported for a token. By sentences, their sum is divided by the number of texts instead.
        scale = len(logits) / int(is_word[:, 0].sum()) if weights.normalisation == "sentences" else 1.0
        terms = {"word": (scale * (1 - weights.ctc_weight), word)}
        if self.ctc:
            steps = -(-batch.on_host.frames // (_SPEECH_STRIDE * self.encoder.stride))
            terms["ctc"] = scale * weights.ctc_weight, _ctc_loss(self.ctc(encoded.values), steps, batch)
        return weighted(terms)

    def word_parameters(self) -> list[Tensor]:
        untied = [] if self.output_weight is None else [self.output_weight]
        return [self.word_embedding.weight, self.output_bias, *untied, *(self.ctc.parameters() if self.ctc else [])]

    def row_parameters(self) -> list[Tensor]:
        return [*self.word_parameters(), *(self.front.parameters() if isinstance(self.front, WordFront) else [])]

    def encode(self, clips: list[Tensor]) -> Encoded:
        encoded = Masked.of([self._encode_alone(clip).values[0] for clip in clips])
        by_frame = Masked(self.ctc(encoded.values).log_softmax(-1), encoded.mask) if self.ctc else None
        return Encoded(self.decoder.memory(*encoded), encoded, encoded.values[:, 0, :0], by_frame)

    def attention(self, clip: Tensor, inputs: Tensor) -> Tensor:
        """Return where the last layer looks after each of `inputs`: (heads, words, positions), or rows and columns."""
        memory = self.decoder.memory(*self._encode_alone(clip))
        weights = self.decoder.attention(self.word_embedding(inputs.to(self.device))[None], memory)[0]
        return weights.unflatten(2, (-(-len(clip) // 8), -1)) if isinstance(self.front, ImageFront) else weights

    def hear(self, features: Tensor, frames: Tensor, *, bf16: bool = False) -> Masked:
        if isinstance(self.front, SpeechFront):
            features = self.standardise(features, frames)
        with precision(self.device, bf16):
            values, mask = self.front(features, frames)
        return self.encoder(values.float(), mask)

    def output(self, decoded: Tensor) -> Tensor:
        weight = self.word_embedding.weight if self.output_weight is None else self.output_weight
        return linear(decoded, weight, self.output_bias)

    def _encode_alone(self, clip: Tensor) -> Masked:
        size = clip.shape if isinstance(self.front, ImageFront) else len(clip)
        return self.hear(clip[None].to(self.device), torch.tensor([size], device=self.device))


def _ctc_loss(logits: Tensor, steps: Tensor, batch: Batch) -> Tensor:
    """Return the CTC loss (Graves et al., 2006) of each input's first text. One longer than `steps` adds nothing."""
    host_texts = batch.on_host.targets[:, 0]
    lengths = ((host_texts != PAD) & (host_texts != EOS)).sum(1)
    by_step, texts = logits.log_softmax(-1).transpose(0, 1), batch.targets[:, 0]
    if logits.device.type == "mps":  # which has no kernel for it
        by_step, texts = by_step.cpu(), host_texts
    total = ctc_loss(by_step, texts, steps, lengths, BLANK, reduction="sum", zero_infinity=True)
    return total.to(logits.device) / int((lengths + 1).sum())


class ScaledEmbedding(nn.Embedding):
    """An embedding whose small weights learn quickly and can be tied, and are scaled up to meet other signals."""

    def __init__(self, words: int, settings: NetworkSettings) -> None:
        super().__init__(words, settings.hidden)
        nn.init.normal_(self.weight, std=settings.hidden**-0.5)
        is_added_to = settings.residual or settings.position_encoding or settings.decoder == "transformer"
        self._scale = settings.hidden**0.5 if is_added_to else 1

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens) * self._scale


class WordFront(nn.Module):
    def __init__(self, sizes: Sizes, settings: NetworkSettings) -> None:
        super().__init__()
        self.embedding = ScaledEmbedding(sizes.source_words, settings)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Masked:
        return Masked(self.embedding(tokens), within(lengths, tokens.shape[1]))


class SpeechFront(nn.Module):
    """Two convolutions that each halve time and frequency."""

    def __init__(self, sizes: Sizes, settings: NetworkSettings) -> None:
        super().__init__()
        self.layers = _convolutions([1, _SPEECH_CHANNELS, _SPEECH_CHANNELS], stride=2)
        self.projection = _projection(_SPEECH_CHANNELS * -(-sizes.frame[1] // _SPEECH_STRIDE), settings.hidden)

    def forward(self, spectrograms: Tensor, lengths: Tensor) -> Masked:
        """Embed (batch, time, 1, bands), with zeros for padding."""
        images = spectrograms[:, :, 0, :, None].contiguous().permute(0, 3, 1, 2)
        for layer in self.layers:
            images, lengths = layer(images), (lengths + 1) // 2
            mask = within(lengths, images.shape[2])
            images = _rectified(images, mask[:, :, None])
        return Masked(self.projection(images.permute(0, 2, 3, 1).flatten(2)), mask)


class ImageFront(nn.Module):
    """Six convolutions that pool by 8 on each axis. Batch norm is left out, since padding would enter its means."""

    def __init__(self, sizes: Sizes, settings: NetworkSettings) -> None:
        super().__init__()
        self.layers = _convolutions([1, *(settings.conv_channels * times for times in (1, 2, 4, 4, 8, 8))], stride=1)
        self.projection = _projection(8 * settings.conv_channels, settings.hidden)

    def forward(self, ink: Tensor, sizes: Tensor) -> Masked:
        """Embed (batch, height, width), with zeros for padding. `sizes` has each image's height and width."""
        images = pad(ink, (0, -ink.shape[2] % 8, 0, -ink.shape[1] % 8))[..., None].permute(0, 3, 1, 2)
        sizes = sizes + -sizes % 8
        for depth, layer in enumerate(self.layers):
            images = layer(images)
            if depth in _POOLED_AFTER:
                images, sizes = max_pool2d(images, 2), sizes // 2
            mask = within(sizes[:, 0], images.shape[2])[:, :, None] & within(sizes[:, 1], images.shape[3])[:, None]
            images = _rectified(images, mask)
        return Masked(self.projection(images.permute(0, 2, 3, 1)), mask)


def _convolutions(channels: list[int], stride: int) -> nn.ModuleList:
    layers = [nn.Conv2d(inputs, outputs, 3, stride, padding=1) for inputs, outputs in pairwise(channels)]
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.ModuleList(layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _rectified(images: Tensor, mask: Tensor) -> Tensor:
    """Apply ReLU and zero the padding, both with the channels last, as they lie in memory."""
    return (images.permute(0, 2, 3, 1) * mask[..., None].to(images.dtype)).relu_().permute(0, 3, 1, 2)


def _projection(inputs: int, hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.LayerNorm(hidden))


_FRONTS: dict[str, type[nn.Module]] = {"audio": SpeechFront, "text": WordFront, "image": ImageFront}
