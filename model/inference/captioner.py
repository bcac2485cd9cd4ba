"""Trained models, alone or as an ensemble, from features to words."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ...pipeline.base.errors import AacpipeError, explaining_memory
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.features.arrays import NO_AUDIO
from ...pipeline.features.kind import Inaudible
from ...pipeline.features.kinds import Features
from ...pipeline.features.text import packed_text
from ...pipeline.text.vocabulary import BOS, EOS, SPECIAL_WORDS, Vocabulary
from ..config.settings import DecodingSettings
from ..decoding.beam import Decoder, Ensemble, Hypothesis, beam_search, expected_counts, token_sums
from ..decoding.guidance import CtcPrefixes, Guided
from ..nets.encoder_decoder import EncoderDecoder
from .architectures import CropAverage, WholeClips
from .confidence import uncalibrated
from .descriptions import CAPTION_ONLY, SILENCE, Alternative, Attention, Description, Detail
from .models import TrainedModel

if TYPE_CHECKING:
    from ...pipeline.features.extractors import Extractors

log = logging.getLogger(__name__)

ClipFeatures = Mapping[Features, np.ndarray]  # time-major, for each kind that some member reads
Member = CropAverage | WholeClips

_LONGEST_USUAL_SECONDS = 30
_LESS_MEMORY = "Free some, lower decoding.beam, or take long recordings part by part with --timestamps."
_CLIPS_AT_ONCE = 32
_FRAMES_AT_ONCE = 1 << 17


class Captioner:
    """The first model sets the decoding. Nothing in it changes once it is made, so threads may share it."""

    def __init__(self, models: Sequence[TrainedModel], decoding: DecodingSettings | None = None) -> None:
        self.models = models
        self.decoding = decoding or models[0].config.decoding
        self.feature_settings = list(dict.fromkeys(model.config.features for model in models))
        self.keywords = list(dict.fromkeys(keyword for model in models for keyword in model.keywords))
        self.max_words = max(model.config.network.max_words for model in models)
        self.task = models[0].config.task
        self._vocabulary = Vocabulary(models[0].words, models[0].config.text.tokens)
        if self.decoding.is_guided and not all(model.guide for model in models):
            log.warning("keyword_guidance and rarity_bonus only steer captioners that this release has trained.")

    @property
    def takes_arrays(self) -> bool:
        return any(kind.input_folder for kind in self.feature_settings)

    @property
    def is_calibrated(self) -> bool:
        return all(model.calibration for model in self.models)

    def warn_unless_calibrated(self) -> None:
        if not self.is_calibrated:
            log.warning(
                "The confidence is not calibrated: it ranks this model's captions, but is not the share that is right. "
                "A captioner is calibrated when this release trains it, with ten validation clips or more."
            )

    @property
    def usual_seconds(self) -> float:
        """How much sound the first model learned to put into one caption."""
        model = self.models[0]
        crop = model.config.network.frames * model.config.features.seconds_a_frame
        longest = crop if model.architecture.learns_from_crops else _LONGEST_USUAL_SECONDS
        return max(round(min(model.clip_seconds or longest, longest)), 1)

    def caption_features(self, clips: Iterable[ClipFeatures]) -> Iterator[str]:
        return (description.caption for description in self.describe_features(clips))

    def describe_features(self, clips: Iterable[ClipFeatures], detail: Detail = CAPTION_ONLY) -> Iterator[Description]:
        """Describe clips in order, taking a batch at a time from `clips`."""
        has_warned = self.task is CAPTIONING  # whose paper cuts captions
        for batch, members in self.encoded(clips):
            with torch.inference_mode():
                found = self.decoded(members, len(batch), max(detail.alternatives, 1))
                keywords = self._keyword_probabilities(members)
                confidences = self._confidences(members, found) if detail.needs_confidence else [None] * len(batch)
            if not has_warned and any(len(own[0].tokens) == self.max_words for own in found):
                log.warning("Some output is cut off at %d tokens, the model's network.max_words.", self.max_words)
                has_warned = True
            for clip, best, chances, sure in zip(batch, found, keywords, confidences, strict=True):
                yield SILENCE if isinstance(clip, Inaudible) else self._description(best, chances, sure, detail)

    def word_chances(self, clips: Iterable[ClipFeatures]) -> Iterator[np.ndarray]:
        """For each clip, how often each word is expected in a caption, and then the probabilities of the `keywords`.

        All are lowered for an unfamiliar sound, which the model would take for one that it knows.
        """
        for batch, members in self.encoded(clips):
            with torch.inference_mode(), explaining_memory(_LESS_MEMORY):
                counts = expected_counts(Ensemble(members), len(batch), self.max_words).numpy()
                chances = np.hstack([counts, self._keyword_probabilities(members)])
                pairs = zip(self.models, members, strict=True)
                if known := [own.familiarities(each.steps()) for model, each in pairs if (own := model.calibration)]:
                    chances *= torch.stack(known).mean(0).numpy()[:, None]
            yield from (own * (not isinstance(clip, Inaudible)) for clip, own in zip(batch, chances, strict=True))

    def token_sums(self, clips: Iterable[ClipFeatures], texts: Iterable[str]) -> np.ndarray:
        """How well the models foresee a given text for each clip: a row of `beam.token_sums` for each."""
        tokens = (self._vocabulary.encode(self._vocabulary.split(text)) for text in texts)
        with torch.inference_mode(), explaining_memory(_LESS_MEMORY):
            sums = [token_sums(Ensemble(own), list(islice(tokens, len(batch)))) for batch, own in self.encoded(clips)]
            return np.concatenate(sums)

    def encoded(self, clips: Iterable[ClipFeatures]) -> Iterator[tuple[list[ClipFeatures], list[Member]]]:
        """Each batch, with each model's decoder for it."""
        for batch in _batches(iter(clips)):
            members = []
            with torch.inference_mode(), explaining_memory(_LESS_MEMORY):
                for model in self.models:
                    inputs = [model.as_input(clip[model.config.features]) for clip in batch]
                    members.append(model.architecture.decoder(model.network, inputs, self.decoding.crops))
            yield batch, members

    @explaining_memory(_LESS_MEMORY)
    def decoded(self, members: Sequence[Member], clips: int, wanted: int = 1) -> list[list[Hypothesis]]:
        found = beam_search(self._joined(members), clips, self.decoding, self.max_words, wanted=wanted)
        return [own or [Hypothesis((), -math.inf, -math.inf)] for own in found]

    def attention(self, clip: ClipFeatures, text: str) -> Attention:
        """Where the first model, an encoder-decoder, looks for each token of a text."""
        model = self.models[0]
        assert isinstance(model.network, EncoderDecoder)
        tokens, source = self._vocabulary.split(text), model.as_input(clip[model.config.features])
        with torch.inference_mode():
            inputs = torch.tensor([BOS, *self._vocabulary.encode(tokens)])
            weights = model.network.attention(torch.from_numpy(source), inputs).cpu().numpy()
        source_tokens = [model.source_words[token] for token in source] if model.source_words else []
        return Attention([*tokens, SPECIAL_WORDS[EOS]], source_tokens, weights)

    def extractors(self) -> "Extractors":
        """Worker processes can run its methods without loading torch."""
        from ...pipeline.features.extractors import Extractors  # stored features need no audio package

        if self.takes_arrays and self.feature_settings[1:]:
            raise AacpipeError("These runs read different features, and one file can't give all. `evaluate` can do it.")
        return Extractors(self.feature_settings, str(self.models[0].network.device))

    def features_of(self, given: Any) -> ClipFeatures:
        if self.task.medium == "text":
            if not isinstance(given, str) or not given.strip():
                raise AacpipeError(f"Cannot translate {given!r}. Give a sentence, or a list of sentences.")
            return dict.fromkeys(self.feature_settings, packed_text(given))
        if self.task.medium == "image" and not isinstance(given, str | os.PathLike):
            raise AacpipeError(f"Cannot read a {type(given).__name__}. Give an image's path, or a list of paths.")
        if self.takes_arrays and isinstance(given, np.ndarray | torch.Tensor):
            array = given.detach().cpu().float().numpy() if isinstance(given, torch.Tensor) else given
            return self.extractors().from_array(array)
        from ...pipeline.audio.recordings import replayable

        with replayable(given) as source:
            extractors = self.extractors()
            return extractors.from_file(source) if isinstance(source, Path) else extractors.from_samples(*source)

    def require_audio(self) -> None:
        if self.task.medium != "audio":
            raise AacpipeError(
                f"This model reads {self.task.inputs}, not audio. Use `predict`, which has no timestamps for it."
            )

    def require_sound(self) -> None:
        """For work that cuts a recording into parts."""
        self.require_audio()
        if self.takes_arrays:
            raise AacpipeError(f"Times, events and search need a model that hears, but {NO_AUDIO}.")

    def _joined(self, members: Sequence[Member]) -> Decoder:
        return Ensemble([self._steered(*pair) for pair in zip(self.models, members, strict=True)])

    def _steered(self, model: TrainedModel, member: Member) -> Decoder:
        settings = self.decoding
        if settings.ctc_share and member.ctc:
            return Ensemble([member, CtcPrefixes(*member.ctc)], (1 - settings.ctc_share, settings.ctc_share))
        if settings.is_guided and model.guide:
            return Guided(member, model.guide.bias(member.keyword_probabilities(), settings))
        return member

    def _keyword_probabilities(self, members: Sequence[Member]) -> np.ndarray:
        """(clips, keywords), each the mean over the members that know it."""
        columns: dict[str, list[np.ndarray]] = defaultdict(list)
        for model, member in zip(self.models, members, strict=True):
            probabilities = member.keyword_probabilities().cpu().numpy()
            for keyword, column in zip(model.keywords, probabilities.T, strict=True):
                columns[keyword].append(column)
        if len(members) == 1 or not columns:
            return probabilities
        return np.stack([np.mean(columns[keyword], axis=0) for keyword in self.keywords], axis=1)

    def _confidences(self, members: Sequence[Member], found: list[list[Hypothesis]]) -> list[Any]:
        best, each = [own[0] for own in found], []
        for model, member in zip(self.models, members, strict=True):
            keywords, own = member.keyword_probabilities().cpu(), model.calibration
            each.append(own.confidences(member.steps(), keywords, best) if own else uncalibrated(keywords, best))
        return torch.stack(each).mean(0).tolist()

    def _description(
        self, hypotheses: list[Hypothesis], probabilities: np.ndarray, confidence: float | None, detail: Detail
    ) -> Description:
        likeliest = np.argsort(-probabilities, kind="stable")[: detail.keywords]
        return Description(
            [Alternative(self._vocabulary.decode(each.tokens), math.exp(each.log_probability)) for each in hypotheses],
            {self.keywords[place]: float(probabilities[place]) for place in likeliest},
            confidence=confidence,
            is_unsure=confidence is not None and confidence < detail.min_confidence,
            heard=frozenset(self.keywords[place] for place in np.flatnonzero(probabilities > 0.5)),
        )


def _batches(clips: Iterator[ClipFeatures]) -> Iterator[list[ClipFeatures]]:
    while True:
        batch, frames = [], 0
        for clip in islice(clips, _CLIPS_AT_ONCE):
            batch.append(clip)
            frames += sum(map(len, clip.values()))
            if frames >= _FRAMES_AT_ONCE:
                break
        if not batch:
            return
        yield batch
