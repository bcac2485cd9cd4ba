"""Trained models, alone or as an ensemble, from features to words."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from ...pipeline.base.errors import AacpipeError, explaining_memory
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.compose.english import NOTHING_KNOWN
from ...pipeline.features.arrays import NO_AUDIO
from ...pipeline.features.kind import Inaudible
from ...pipeline.features.kinds import Features
from ...pipeline.features.text import packed_text
from ...pipeline.text.vocabulary import BOS, EOS, SPECIAL_WORDS, Vocabulary
from ..config.settings import DecodingSettings
from ..decoding.beam import Decoder, Ensemble, Hypothesis, beam_search, expected_counts, token_sums
from ..decoding.consensus import with_consensus_first
from ..decoding.fluency import KnownNgrams, WithoutRepeats
from ..decoding.guidance import CtcPrefixes, Guided
from ..nets.encoder_decoder import EncoderDecoder
from .architectures import CropAverage, WholeClips
from .confidence import uncalibrated
from .descriptions import BEST_GUESS, SILENCE, Alternative, Description, Detail
from .detector import Detectors
from .examples import Examples
from .judge import Judge
from .likeness import Likeness, sound_vector
from .models import TrainedModel, input_reader, phrases_of

if TYPE_CHECKING:
    from ...pipeline.features.extractors import Extractors

log = logging.getLogger(__name__)

ClipFeatures = Mapping[Features, np.ndarray]  # time-major, for each kind that some member reads
Member = CropAverage | WholeClips

_LONGEST_USUAL_SECONDS = 30
_LESS_MEMORY = "Free some, lower decoding.beam, or take long recordings part by part with --timestamps."
_CLIPS_AT_ONCE = 32
_FRAMES_AT_ONCE = 1 << 17


class Attention(NamedTuple):
    tokens: list[str]  # of the output, with its end
    source_tokens: list[str]  # of a sentence that was translated
    weights: np.ndarray  # (heads, tokens, positions), or for an image (heads, tokens, rows, columns)


class Captioner:
    """Runs models together, by default with the first one's decoding. It never changes, so threads may share it."""

    def __init__(self, models: Sequence[TrainedModel], decoding: DecodingSettings | None = None) -> None:
        self.models = models
        self.decoding = decoding or models[0].config.decoding
        self.keywords = list(dict.fromkeys(keyword for model in models for keyword in model.keywords))
        self.phrases = phrases_of(models)
        self.labels = sorted(self.phrases)
        self._vocabulary, self.judge = Vocabulary(models[0].words, models[0].config.text.tokens), None
        kinds = [model.config.features for model in models]
        if len(members := [(model.detector, list(model.labels)) for model in models if model.detector]) == len(models):
            self.judge = Judge(Detectors(members, self.labels), self.phrases, self._vocabulary)
            kinds += self.judge.detectors.kinds
        elif members:
            log.warning("Not every member of the ensemble has a detector, so none is used. Expect more false sounds.")
        self.thresholds = (
            dict(zip(self.labels, self.judge.detectors.thresholds.tolist(), strict=True)) if self.judge else {}
        )
        self.feature_settings = list(dict.fromkeys(kinds))
        self.max_words = max(model.config.network.max_words for model in models)
        self.task = models[0].config.task
        self.takes_arrays = any(kind.input_folder for kind in self.feature_settings)
        self.is_calibrated = all(model.calibration for model in models)
        self.examples = {
            place: Examples(model.examples, self.likenesses[place])
            for place, model in enumerate(models)
            if model.examples
        }
        self._readers = [input_reader(model.config, model.source_words) for model in models]
        if (self.decoding.is_guided or self.decoding.consensus) and not all(model.guide for model in models):
            log.warning("keyword_guidance, rarity_bonus and consensus only steer captioners that this release trained.")
        if (self.decoding.block_repeats or self.decoding.known_ngrams) and not all(model.grammar for model in models):
            log.warning("block_repeats and known_ngrams only steer captioners that this release trained from scratch.")

    def warn_unless_calibrated(self) -> None:
        if not self.is_calibrated:
            log.warning(
                "The confidence is not calibrated: it ranks this model's captions, but is not the share that is right. "
                "A captioner is calibrated when this release trains it, with ten validation clips or more."
            )

    @cached_property
    def likenesses(self) -> list[Likeness]:
        return [Likeness(model.calibration) for model in self.models]

    @property
    def min_confidence(self) -> float:
        """The confidence below which a caption is withheld, unless the user names another."""
        if self.judge:
            return self.judge.confidence(float(self.judge.detectors.least_evidence))
        least = [model.calibration.min_confidence for model in self.models if model.calibration]
        return float(np.mean(least)) if self.is_calibrated else 0

    @property
    def usual_seconds(self) -> float:
        """How much sound the first model learned to put into one caption."""
        model = self.models[0]
        crop = model.config.network.frames * model.config.features.seconds_a_frame
        longest = crop if model.architecture.learns_from_crops else _LONGEST_USUAL_SECONDS
        return max(round(min(model.clip_seconds or longest, longest)), 1)

    def caption_features(self, clips: Iterable[ClipFeatures]) -> Iterator[str]:
        return (description.caption for description in self.describe_features(clips))

    def describe_features(self, clips: Iterable[ClipFeatures], detail: Detail = BEST_GUESS) -> Iterator[Description]:
        """Describe clips in order, taking a batch at a time from `clips`."""
        least = self.min_confidence if detail.min_confidence is None else detail.min_confidence
        is_rated = detail.confidence or least > 0 or bool(self.examples)
        for clip, description, evidence in self.drafts(clips, detail, is_rated=is_rated):
            if self.judge and not isinstance(clip, Inaudible):
                description, _ = self.judge.checked(clip, description, evidence, trims=least > 0)
            description = self.corrected(clip, description, detail) or description
            is_doubted = (description.confidence or 0) < least or description.guess in NOTHING_KNOWN
            yield description.withheld() if least and is_doubted else description

    def corrected(self, clip: ClipFeatures, description: Description, detail: Detail) -> Description | None:
        """Describe a clip as the examples that it is much like, if there are such, in place of the networks."""
        if not self.examples or isinstance(clip, Inaudible):
            return None
        least, confidence = self.min_confidence, description.confidence or 0
        is_sure = confidence >= least and not description.is_unsure and description.guess not in NOTHING_KNOWN
        [vectors] = self.sound_vectors([clip])
        matches = (
            own.best_match(vectors[place], confidence * is_sure, next(iter(description.labels), ""))
            for place, own in self.examples.items()
        )
        match = max(matches, key=lambda match: match.log_odds)
        return match.applied_to(description, self.labels, least, detail) if match.log_odds > 0 else None

    def drafts(
        self, clips: Iterable[ClipFeatures], detail: Detail, *, is_rated: bool = False
    ) -> Iterator[tuple[ClipFeatures, Description, float]]:
        """Yield each clip with what the captioners alone say of it and, if it `is_rated`, their evidence for that."""
        has_warned = self.task is CAPTIONING  # whose paper cuts captions
        for batch, members in self.encoded(clips):
            with torch.inference_mode():
                beams = self.decoded(members, len(batch), max(detail.alternatives, 1))
                best = [beam[0] for beam in beams]
                keywords, labels = self._keyword_probabilities(members), self._label_scores(members, best)
                ratings = self._ratings(members, best) if is_rated else [(None, 0.0)] * len(batch)
            if not has_warned and any(len(hypothesis.tokens) == self.max_words for hypothesis in best):
                log.warning("Some output is cut off at %d tokens, the model's network.max_words.", self.max_words)
                has_warned = True
            for clip, beam, chances, rating, scores in zip(batch, beams, keywords, ratings, labels, strict=True):
                if isinstance(clip, Inaudible):
                    yield clip, SILENCE.with_scores(self.labels, 0 * scores), 0.0
                else:
                    description = self._description(beam, chances, rating[0], detail)
                    yield clip, description.with_scores(self.labels, scores), rating[1]

    def sound_vectors(self, clips: Iterable[ClipFeatures]) -> Iterator[list[np.ndarray]]:
        """Yield for each clip every model's `sound_vector`."""
        for batch, members in self.encoded(clips):
            yield from self._sound_vectors(batch, members)

    def word_chances(self, clips: Iterable[ClipFeatures]) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """Yield for each clip the chances of each word in a caption, keyword and label, with its `sound_vectors`.

        All chances are lowered for an unfamiliar sound, which the model would take for one that it knows.
        """
        for batch, members in self.encoded(clips):
            with torch.inference_mode(), explaining_memory(_LESS_MEMORY):
                counts = expected_counts(Ensemble(members), len(batch), self.max_words).numpy()
                chances = np.hstack([counts, self._keyword_probabilities(members), self._label_scores(members)])
                familiarities = [
                    model.calibration.familiarities(member.steps())
                    for model, member in zip(self.models, members, strict=True)
                    if model.calibration
                ]
                if familiarities:
                    chances *= torch.stack(familiarities).mean(0).numpy()[:, None]
            chances[[isinstance(clip, Inaudible) for clip in batch]] = 0
            yield from zip(chances, self._sound_vectors(batch, members), strict=True)

    @torch.inference_mode()
    @explaining_memory(_LESS_MEMORY)
    def token_sums(self, clips: Iterable[ClipFeatures], texts: Iterable[str]) -> np.ndarray:
        """Measure how well the models foresee a given text for each clip, as a row of `beam.token_sums`."""
        tokens = (self._vocabulary.encode(self._vocabulary.split(text)) for text in texts)
        batches = ((Ensemble(members), list(islice(tokens, len(batch)))) for batch, members in self.encoded(clips))
        return np.concatenate([token_sums(decoder, targets) for decoder, targets in batches])

    def encoded(self, clips: Iterable[ClipFeatures]) -> Iterator[tuple[list[ClipFeatures], list[Member]]]:
        """Yield batches of the clips, each with every model's decoder for it."""
        for batch in _batches(clips):
            members = []
            with torch.inference_mode(), explaining_memory(_LESS_MEMORY):
                for model, read in zip(self.models, self._readers, strict=True):
                    inputs = [read(clip[model.config.features]) for clip in batch]
                    members.append(model.architecture.decoder(model.network, inputs, self.decoding.crops))
            yield batch, members

    @explaining_memory(_LESS_MEMORY)
    def decoded(self, members: Sequence[Member], clips: int, wanted: int = 1) -> list[list[Hypothesis]]:
        """Return from one to `wanted` hypotheses for each clip of a batch, best first."""
        settings, guide = self.decoding, self.models[0].guide
        if not (settings.consensus and guide and guide.rarity.any()):
            return self._searched(members, clips, settings, wanted)
        wider, pool = replace(settings, beam=2 * settings.beam), 4 * settings.beam
        beams = self._searched(members, clips, wider, max(wanted, pool))
        guided = Ensemble(list(map(self._guided, self.models, map(copy, members))))
        counts = expected_counts(guided, clips, self.max_words).numpy()
        return [
            with_consensus_first(beam, pool, expected, heard, guide, settings.consensus)[:wanted]
            for beam, expected, heard in zip(beams, counts, self._keyword_probabilities(members), strict=True)
        ]

    @torch.inference_mode()
    def attention(self, clip: ClipFeatures, text: str) -> Attention:
        """Return where the first model, an encoder-decoder, looks for each token of a text."""
        model = self.models[0]
        assert isinstance(model.network, EncoderDecoder)
        tokens, source = self._vocabulary.split(text), self._readers[0](clip[model.config.features])
        inputs = torch.tensor([BOS, *self._vocabulary.encode(tokens)])
        weights = model.network.attention(torch.from_numpy(source), inputs).cpu().numpy()
        source_tokens = [model.source_words[token] for token in source] if model.source_words else []
        return Attention([*tokens, SPECIAL_WORDS[EOS]], source_tokens, weights)

    def extractors(self) -> "Extractors":
        """Return the extractors of the models' features, which worker processes can run without loading torch."""
        from ...pipeline.features.extractors import Extractors  # stored features need no audio package

        if self.takes_arrays and self.feature_settings[1:]:
            raise AacpipeError("These runs read different features, and one file can't give all. `evaluate` can do it.")
        return Extractors(self.feature_settings, str(self.models[0].network.device))

    def features_of(self, item: Any) -> ClipFeatures:
        """Compute the features of a sentence, an image, an array or a recording, as the Python API takes them."""
        if self.task.medium == "text":
            if not isinstance(item, str) or not item.strip():
                raise AacpipeError(f"Cannot translate {item!r}. Give a sentence, or a list of sentences.")
            return dict.fromkeys(self.feature_settings, packed_text(item))
        if self.task.medium == "image" and not isinstance(item, str | os.PathLike):
            raise AacpipeError(f"Cannot read a {type(item).__name__}. Give an image's path, or a list of paths.")
        extractors = self.extractors()
        if self.takes_arrays and isinstance(item, np.ndarray | torch.Tensor):
            return extractors.from_array(item.detach().cpu().float().numpy() if torch.is_tensor(item) else item)
        from ...pipeline.audio.recordings import replayable

        with replayable(item) as source:
            return extractors.from_file(source) if isinstance(source, Path) else extractors.from_samples(*source)

    def require_audio(self) -> None:
        if self.task.medium != "audio":
            raise AacpipeError(
                f"This model reads {self.task.inputs}, not audio. Use `predict`, which has no timestamps for it."
            )

    def require_sound(self) -> None:
        """Refuse a model that can't listen to parts of a recording."""
        self.require_audio()
        if self.takes_arrays:
            raise AacpipeError(f"Times, events and search need a model that hears, but {NO_AUDIO}.")

    def require_labels(self) -> None:
        if not self.labels:
            raise AacpipeError(
                "This model has no labels: it learned from captions alone, or an earlier release trained it. "
                "Train one on a labelled dataset, or on the scenes that `compose` makes of one."
            )

    def _sound_vectors(self, batch: Sequence[ClipFeatures], members: Sequence[Member]) -> Iterator[list[np.ndarray]]:
        for clip, *steps in zip(batch, *(member.steps() for member in members), strict=True):
            vectors = (sound_vector(own, clip, one.calibration) for one, own in zip(self.models, steps, strict=True))
            yield [vector * (not isinstance(clip, Inaudible)) for vector in vectors]  # silence is like nothing

    def _searched(
        self, members: Sequence[Member], clips: int, settings: DecodingSettings, wanted: int
    ) -> list[list[Hypothesis]]:
        # Decoding changes a member, and its shallow copy can start again without encoding the clips again.
        decoder = Ensemble(list(map(self._steered, self.models, map(copy, members))))
        beams = beam_search(decoder, clips, settings, self.max_words, wanted=wanted)
        return [beam or [Hypothesis((), -math.inf, -math.inf)] for beam in beams]

    def _steered(self, model: TrainedModel, member: Member) -> Decoder:
        settings = self.decoding
        if settings.ctc_share and member.ctc:
            return Ensemble([member, CtcPrefixes(*member.ctc)], (1 - settings.ctc_share, settings.ctc_share))
        decoder = self._guided(model, member)
        if settings.block_repeats and model.grammar:
            decoder = WithoutRepeats(decoder, model.grammar)
        return KnownNgrams(decoder, model.grammar) if settings.known_ngrams and model.grammar else decoder

    def _guided(self, model: TrainedModel, member: Member) -> Decoder:
        if self.decoding.is_guided and model.guide:
            return Guided(member, model.guide.bias(member.keyword_probabilities(), self.decoding))
        return member

    def _keyword_probabilities(self, members: Sequence[Member]) -> np.ndarray:
        """Return (clips, keywords), each the mean over the members that know that keyword."""
        columns: dict[str, list[np.ndarray]] = defaultdict(list)
        for model, member in zip(self.models, members, strict=True):
            probabilities = member.keyword_probabilities().cpu().numpy()
            for keyword, column in zip(model.keywords, probabilities.T, strict=True):
                columns[keyword].append(column)
        if len(members) == 1 or not columns:
            return probabilities
        return np.stack([np.mean(columns[keyword], axis=0) for keyword in self.keywords], axis=1)

    def _label_scores(self, members: Sequence[Member], best: Sequence[Hypothesis] = ()) -> np.ndarray:
        """Return (clips, labels), each the mean over the members that know that label.

        Without the `best` captions, only the sound counts.
        """
        columns: dict[str, list[np.ndarray]] = defaultdict(list)
        for model, member in zip(self.models, members, strict=True):
            if labeller := model.network.labeller:
                device, embedding = model.network.device, model.network.word_embedding
                words = (embedding(torch.tensor([*caption.tokens, EOS], device=device)) for caption in best)
                scores = torch.stack([labeller(steps.to(device), next(words, None)) for steps in member.steps()])
                for label, column in zip(model.labels, scores.cpu().numpy().T, strict=True):
                    columns[label].append(column)
        unheard = [np.zeros(len(members[0].keyword_probabilities()))]  # a label that only examples have
        means = [np.mean(columns[label] or unheard, 0, float) for label in self.labels]
        return np.array(means).reshape(-1, len(unheard[0])).T

    def _ratings(self, members: Sequence[Member], best: list[Hypothesis]) -> list[Any]:
        """Return each caption's confidence, and the evidence for it: 0 is usual on validation, and more is better."""
        rows = []
        for model, member in zip(self.models, members, strict=True):
            keywords = member.keyword_probabilities().cpu()
            if fitted := model.calibration:
                scores = fitted.scores(fitted.evidence(member.steps(), keywords, best))
                rows.append(torch.stack([fitted.confidences(scores), scores], dim=1))
            else:
                rows.append(torch.stack([uncalibrated(keywords, best), torch.zeros(len(best))], dim=1))
        return torch.stack(rows).mean(0).tolist()

    def _description(
        self, beam: list[Hypothesis], probabilities: np.ndarray, confidence: float | None, detail: Detail
    ) -> Description:
        likeliest = np.argsort(-probabilities, kind="stable")[: detail.keywords]
        return Description(
            [Alternative(self._vocabulary.decode(text.tokens), math.exp(text.log_probability)) for text in beam],
            {self.keywords[place]: float(probabilities[place]) for place in likeliest},
            confidence=confidence,
            heard=frozenset(self.keywords[place] for place in np.flatnonzero(probabilities > 0.5)),
        )


def _batches(clips: Iterable[ClipFeatures]) -> Iterator[list[ClipFeatures]]:
    batch, frames = [], 0
    for clip in clips:
        batch.append(clip)
        frames += sum(map(len, clip.values()))
        if len(batch) == _CLIPS_AT_ONCE or frames >= _FRAMES_AT_ONCE:
            yield batch
            batch, frames = [], 0
    if batch:
        yield batch
