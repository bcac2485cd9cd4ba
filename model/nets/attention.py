"""The network of the presets `compact` and `pretrained`: it hears a whole clip, and attends over time for each word."""

import torch
from torch import Tensor, nn

from ...pipeline.features.kinds import CHANNELS
from ..config.settings import LossSettings, NetworkSettings
from . import losses
from .batch import Batch, Masked, mixed, within
from .network import AttendingNetwork, Encoded, LossTables, Sizes, weighted
from .time_encoder import EmbeddingFrames, KeywordTagger, SpectrogramFrames, TimeEncoder
from .transformer import KeysAndValues, Memory, TransformerDecoder


class AttentionCaptioner(AttendingNetwork):
    def __init__(self, settings: NetworkSettings, sizes: Sizes, *, is_spectrogram: bool) -> None:
        frame, words, keywords, _ = sizes
        channels = (CHANNELS if settings.hpss else 1) if is_spectrogram else frame[0]
        super().__init__(settings, frame, channels)
        self.front = SpectrogramFrames(channels, frame[1], settings) if is_spectrogram else EmbeddingFrames(*frame)
        self.encoder = TimeEncoder(self.front.width, settings)
        self.tagger = KeywordTagger(settings.hidden, keywords) if keywords else None
        self.word_embedding = nn.Embedding(words, settings.hidden)
        self.decoder = TransformerDecoder(settings)
        self.output = nn.Linear(settings.hidden, words)

    def forward(
        self, batch: Batch, step: int, tables: LossTables, weights: LossSettings, *, bf16: bool = False
    ) -> dict[str, Tensor]:
        standardised = mixed(self.standardise(batch.features, batch.frames), batch.audio_share)
        frames = torch.where(batch.audio_share < 1, batch.frames.maximum(batch.frames.roll(1)), batch.frames)
        audio, is_sound, keyword_logits = self._encode(standardised, frames, bf16=bf16)
        states = self._decode(mixed(self.word_embedding(batch.inputs), batch.text_share), audio, is_sound)

        flat = states.flatten(1, 2), batch.targets.flatten(1)
        word = losses.output_word_loss(self.output, *flat, batch.text_share, weights.label_smoothing)
        terms = {"word": (1.0, word)}
        if self.tagger:
            present = batch.meta_keywords.maximum(batch.caption_keywords)
            loss = losses.tagging_loss(keyword_logits, present, batch.audio_share)
            terms["tagging"] = weights.tagging_weight, loss
        return weighted(terms)

    def next_words(self, features: Tensor, frames: Tensor, inputs: Tensor) -> Tensor:
        return self.output(self.read(inputs, *self.hear(features, frames))).log_softmax(-1)

    def hear(self, features: Tensor, frames: Tensor) -> Masked:
        return Masked(*self._encode(self.standardise(features, frames), frames)[:2])

    def read(self, inputs: Tensor, audio: Tensor, is_sound: Tensor) -> Tensor:
        """The decoder's state after each of `inputs`, which is (clips, captions, words)."""
        return self._decode(self.word_embedding(inputs), audio, is_sound)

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

    def step(
        self, tokens: Tensor, memory: Memory, past: list[KeysAndValues] | None
    ) -> tuple[Tensor, list[KeysAndValues]]:
        decoded, past = self.decoder(self.word_embedding(tokens[:, None]), memory, past)
        return self.output(decoded[:, 0]).log_softmax(-1), past

    def _encode(self, standardised: Tensor, frames: Tensor, *, bf16: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        with self.precision(bf16):
            sequence = self.front(standardised).float()
        is_sound = within(-(-frames // self.front.stride), sequence.shape[1])
        local, in_context = self.encoder(sequence, is_sound)
        return in_context, is_sound, self.tagger(local, is_sound) if self.tagger else local[:, 0, :0]

    def _decode(self, embedded_words: Tensor, audio: Tensor, is_sound: Tensor) -> Tensor:
        decoded, _ = self.decoder(embedded_words.flatten(0, 1), self.decoder.memory(audio, is_sound))
        return decoded.unflatten(0, embedded_words.shape[:2])
