"""The network of the presets `compact` and `pretrained`: it hears a whole clip, and attends over time for each word."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..config.settings import LossSettings, NetworkSettings
from . import losses
from .convolution import STRIDE, ConvBlock, as_images, as_sequence
from .encoders import Blstm, CausalFeatureExtractor
from .network import AttendingNetwork, Batch, Encoded, LossTables, Masked, Sizes, mixed, precision, weighted, within
from .tagger import Labeller, Tagger
from .transformer import Dropout, TransformerDecoder

_FRAMES_AT_ONCE = 512 * STRIDE  # outside training, which bounds the memory that a long recording takes


class AttentionCaptioner(AttendingNetwork):
    def __init__(self, settings: NetworkSettings, sizes: Sizes, *, is_spectrogram: bool) -> None:
        frame, words, keywords = sizes.frame, sizes.words, sizes.keywords
        channels = 1 if is_spectrogram and not settings.hpss else frame[0]
        super().__init__(settings, frame, channels)
        self.front: nn.Module
        if is_spectrogram:
            self.front = SpectrogramFrames(channels, frame[1], settings)
            self._stride, width = STRIDE, self.front.width
        else:
            self.front = nn.Flatten(2)  # a pretrained encoder's layers, side by side
            self._stride, width = 1, math.prod(frame)
        self.encoder = TimeEncoder(width, settings)
        self.tagger = Tagger(settings.hidden, keywords) if keywords else None
        self.word_embedding = nn.Embedding(words, settings.hidden)
        self.decoder = TransformerDecoder(settings)
        self.output: nn.Linear = nn.Linear(settings.hidden, words)
        self.labeller = Labeller(settings.hidden, sizes.labels) if sizes.labels else None

    def forward(
        self, batch: Batch, step: int, tables: LossTables, weights: LossSettings, *, bf16: bool = False
    ) -> dict[str, Tensor]:
        standardised = mixed(self.standardise(batch.features, batch.frames), batch.audio_share)
        with precision(self.device, bf16):
            audio, is_sound, keyword_logits = self._encode(standardised, batch.heard_frames)
            states = self._decode(mixed(self.word_embedding(batch.inputs), batch.text_share), audio, is_sound)
            flat = states.flatten(1, 2), batch.targets.flatten(1)
            word = losses.output_word_loss(self.output, *flat, batch.text_share, weights.label_smoothing)
        terms = {"word": (1.0, word)}
        if self.tagger:
            present = batch.meta_keywords.maximum(batch.caption_keywords)
            loss = losses.tagging_loss(keyword_logits, present, batch.audio_share)
            terms["tagging"] = weights.tagging_weight, loss
        if self.labeller:
            loss = losses.label_loss(self.labeller, Masked(audio, is_sound), self.word_embedding, batch)
            terms["label"] = weights.tagging_weight, loss
        return weighted(terms)

    def hear(self, features: Tensor, frames: Tensor) -> Masked:
        return Masked(*self._encode(self.standardise(features, frames), frames)[:2])

    def word_parameters(self) -> list[Tensor]:
        return [self.word_embedding.weight, *self.output.parameters()]

    def keyword_parameters(self) -> list[Tensor]:
        return list(self.tagger.parameters()) if self.tagger else []

    def encode(self, clips: list[Tensor]) -> Encoded:
        encoded, keyword_logits = [], []
        for clip in clips:
            frames = torch.tensor([len(clip)], device=self.device)
            audio, _, logits = self._encode(self.standardise(clip[None].to(self.device), frames), frames)
            encoded.append(audio[0])
            keyword_logits.append(logits[0])
        steps = Masked.of(encoded)
        return Encoded(self.decoder.memory(*steps), steps, torch.stack(keyword_logits))

    def _encode(self, standardised: Tensor, frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the encoded steps, their mask, and the keywords' logits."""
        sequence = self.front(standardised)
        is_sound = within(-(-frames // self._stride), sequence.shape[1])
        local, in_context = self.encoder(sequence, is_sound)
        return in_context, is_sound, self.tagger(local, is_sound).float() if self.tagger else local[:, 0, :0]


class SpectrogramFrames(nn.Module):
    """Three CNN blocks, each twice as wide as the last."""

    def __init__(self, channels: int, mels: int, settings: NetworkSettings) -> None:
        super().__init__()
        first = settings.conv_channels
        self.blocks = nn.Sequential(
            ConvBlock(channels, first), ConvBlock(first, 2 * first), ConvBlock(2 * first, 4 * first)
        )
        self.width = 4 * first * (mels // STRIDE)

    def forward(self, spectrograms: Tensor) -> Tensor:
        spectrograms = pad(spectrograms, (0, 0, 0, 0, 0, -spectrograms.shape[1] % STRIDE))
        if self.training:
            return self._convolved(spectrograms)
        parts = []
        for start in range(0, spectrograms.shape[1], _FRAMES_AT_ONCE):
            margin = min(start, STRIDE)  # a step depends on less than one step's frames to each side
            part = self._convolved(spectrograms[:, start - margin : start + _FRAMES_AT_ONCE + STRIDE])
            parts.append(part[:, margin // STRIDE :][:, : _FRAMES_AT_ONCE // STRIDE])
        return torch.cat(parts, dim=1)

    def _convolved(self, spectrograms: Tensor) -> Tensor:
        return as_sequence(self.blocks(as_images(spectrograms)))


class TimeEncoder(nn.Module):
    """A projection, a convolution over neighbouring steps, and BLSTMs or CFEs. Padding never changes an output."""

    def __init__(self, width: int, settings: NetworkSettings) -> None:
        super().__init__()
        hidden = settings.hidden
        self.projection = nn.Sequential(
            Dropout(settings.input_dropout), nn.Linear(width, hidden), nn.LayerNorm(hidden), nn.GELU()
        )
        self.neighbours = nn.Sequential(nn.Conv1d(hidden, hidden, 3, padding=1), nn.GELU(), Dropout(settings.dropout))
        self.context = nn.ModuleList(
            CausalFeatureExtractor(hidden, hidden, settings) if settings.encoder == "cfe" else Blstm(hidden, hidden)
            for _ in range(settings.encoder_layers)
        )
        self.norm = nn.LayerNorm(hidden)

    def forward(self, sequence: Tensor, is_sound: Tensor) -> tuple[Tensor, Tensor]:
        """Return each step as it is heard among its neighbours, and in the context of the whole clip."""
        local = self.projection(sequence) * is_sound[..., None]
        in_context = local = (local + self.neighbours(local.mT).mT).float()
        with torch.autocast(local.device.type, enabled=False):  # LSTMs often have no bf16 kernels
            for layer in self.context:
                in_context = in_context + layer(in_context, is_sound)
        return local, self.norm(in_context)
