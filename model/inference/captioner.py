"""Trained models, alone or as an ensemble, ready to caption."""

import logging
import math
import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import torch

from ...pipeline.base.errors import AacpipeError, explaining_memory
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.features.packing import Inaudible, packed_text
from ...pipeline.features.settings import FeatureSettings
from ...pipeline.text.vocabulary import BOS, EOS, SPECIAL_WORDS, Vocabulary
from ..config.settings import DecodingSettings
from ..decoding.beam import Decoder, Ensemble, beam_search, token_sums
from ..decoding.ctc import CtcPrefixes
from ..nets.encoder_decoder import EncoderDecoder
from .architectures import CropAverage, WholeClips
from .descriptions import CAPTION_ONLY, SILENCE, Alternative, Attention, Description, Detail, Segment, merged
from .models import TrainedModel

if TYPE_CHECKING:
    from ...pipeline.features.audio import Audio
    from ...pipeline.features.extractors import EachKind

log = logging.getLogger(__name__)

Recording = str | os.PathLike[str] | tuple[Any, float]
ClipFeatures = Mapping[FeatureSettings, np.ndarray]  # time-major, for each kind that some member reads

SHORTEST_WINDOW_SECONDS = 0.5
_LONGEST_USUAL_SECONDS = 30
_LESS_MEMORY = "Free some, lower decoding.beam, or take long recordings part by part with --timestamps."
_CLIPS_AT_ONCE = 32
_FRAMES_AT_ONCE = 1 << 17


class Captioner:
    """Of this class, `caption`, `predict` and `timeline` are public API. The first model sets the decoding."""

    def __init__(self, models: Sequence[TrainedModel], decoding: DecodingSettings | None = None) -> None:
        self.models = models
        self.decoding = decoding or models[0].config.decoding
        self.feature_settings = list(dict.fromkeys(model.config.features for model in models))
        self._vocabulary = Vocabulary(models[0].words, models[0].config.text.tokens)
        self.task = models[0].config.task

    @overload
    def caption(self, audio: Recording) -> str: ...
    @overload
    def caption(self, audio: list[Recording]) -> list[str]: ...
    @overload
    def caption(self, audio: np.ndarray, sample_rate: float) -> str: ...

    def caption(self, audio: Any, sample_rate: float | None = None) -> str | list[str]:
        """Describe a file or `(samples, sample_rate)` in a sentence, or each of a list of these."""
        self.require_audio()
        if sample_rate is not None:
            audio = (audio, sample_rate)
        return self.predict(audio)

    @overload
    def predict(self, given: Recording) -> str: ...
    @overload
    def predict(self, given: list[Recording]) -> list[str]: ...

    def predict(self, given: Any) -> str | list[str]:
        """Return the text for a recording, an image file or a sentence, as the model takes, or for each of a list."""
        if isinstance(given, list):
            return list(self.caption_features(map(self.features_of, given)))
        return self.predict([given])[0]

    def timeline(self, audio: Recording, *, window: float | None = None) -> list[Segment]:
        """Describe a long recording in parts of about `window` seconds, and merge neighbours that say the same."""
        return list(self.segments(audio, window))

    def segments(self, audio: Recording, window: float | None, detail: Detail = CAPTION_ONLY) -> Iterator[Segment]:
        """Memory holds one batch of windows, however long the recording is."""
        from ...pipeline.features.audio import windows

        self.require_audio()
        window = self.usual_seconds if window is None else window
        if not SHORTEST_WINDOW_SECONDS <= window < math.inf:
            raise AacpipeError(f"The window must be at least {SHORTEST_WINDOW_SECONDS} seconds, not {window}.")
        extractors, waiting = self._extractors(), deque[tuple[float, float]]()

        def features(recording: "Audio") -> Iterator[ClipFeatures]:
            start, rate = 0, recording.sample_rate
            for samples in windows(recording.blocks, math.ceil(window * rate)):
                waiting.append((start / rate, (start + len(samples)) / rate))
                start += len(samples)
                yield extractors.from_samples(samples, rate, origin=recording.origin)

        with _opened(audio) as recording:
            yield from merged(
                Segment.of(*waiting.popleft(), each) for each in self.describe(features(recording), detail)
            )

    @property
    def usual_seconds(self) -> float:
        """How much sound the first model learned to put into one caption."""
        model = self.models[0]
        crop = model.config.network.frames * model.config.features.seconds_a_frame
        longest = crop if model.architecture.learns_from_crops else _LONGEST_USUAL_SECONDS
        return max(round(min(model.clip_seconds or longest, longest)), 1)

    def caption_features(self, clips: Iterable[ClipFeatures]) -> Iterator[str]:
        return (description.caption for description in self.describe(clips))

    def describe(self, clips: Iterable[ClipFeatures], detail: Detail = CAPTION_ONLY) -> Iterator[Description]:
        """Describe clips in order, taking a batch at a time from `clips`."""
        max_words = max(model.config.network.max_words for model in self.models)
        has_warned = self.task is CAPTIONING  # whose paper cuts captions
        for batch in _batches(iter(clips)):
            with torch.inference_mode(), explaining_memory(_LESS_MEMORY):
                members = self._members(batch)
                keywords = self._keywords(members, detail.keywords) if detail.keywords else [{}] * len(batch)
                wanted = max(detail.alternatives, 1)
                found = beam_search(self._joined(members), len(batch), self.decoding, max_words, wanted=wanted)
            if not has_warned and any(len(best.tokens) == max_words for own in found for best in own[:1]):
                log.warning("Some output is cut off at %d tokens, the model's network.max_words.", max_words)
                has_warned = True
            for clip, hypotheses, own_keywords in zip(batch, found, keywords, strict=True):
                decode = self._vocabulary.decode
                alternatives = [Alternative(decode(each.tokens), math.exp(each.log_probability)) for each in hypotheses]
                description = Description(alternatives or [Alternative("", 0.0)], own_keywords)
                yield SILENCE if isinstance(clip, Inaudible) else description

    def token_sums(self, clips: Iterable[ClipFeatures], texts: Iterable[str]) -> np.ndarray:
        """How well the models foresee a given text for each clip: a row of `beam.token_sums` for each."""
        tokens = (self._vocabulary.encode(self._vocabulary.split(text)) for text in texts)
        with torch.inference_mode(), explaining_memory(_LESS_MEMORY):
            batches = _batches(iter(clips))
            sums = [token_sums(Ensemble(self._members(batch)), list(islice(tokens, len(batch)))) for batch in batches]
            return np.concatenate(sums)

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

    def file_reader(self) -> Callable[[Path], ClipFeatures]:
        """A function that worker processes can run without loading torch."""
        return self._extractors().from_file

    def _extractors(self) -> "EachKind":
        from ...pipeline.features.extractors import EachKind  # stored features need no audio package

        return EachKind(self.feature_settings, str(self.models[0].network.device))

    def features_of(self, given: Any) -> ClipFeatures:
        if self.task.medium == "text":
            if not isinstance(given, str) or not given.strip():
                raise AacpipeError(f"Cannot translate {given!r}. Give a sentence, or a list of sentences.")
            return dict.fromkeys(self.feature_settings, packed_text(given))
        if isinstance(given, str | os.PathLike):
            return self._extractors().from_file(Path(given))
        if self.task.medium == "image":
            raise AacpipeError(f"Cannot read a {type(given).__name__}. Give an image's path, or a list of paths.")
        return self._extractors().from_samples(*_samples_and_rate(given))

    def require_audio(self) -> None:
        if self.task.medium != "audio":
            raise AacpipeError(
                f"This model reads {self.task.inputs}, not audio. Use `predict`, which has no timestamps for it."
            )

    def _members(self, batch: list[ClipFeatures]) -> list[CropAverage | WholeClips]:
        members = []
        for model in self.models:
            clips = [model.as_input(clip[model.config.features]) for clip in batch]
            members.append(model.architecture.decoder(model.network, clips, self.decoding.crops))
        return members

    def _joined(self, members: Sequence[CropAverage | WholeClips]) -> Decoder:
        shares = 1 - self.decoding.ctc_share, self.decoding.ctc_share
        return Ensemble([Ensemble([m, CtcPrefixes(*m.ctc)], shares) if shares[1] and m.ctc else m for m in members])

    def _keywords(self, members: Sequence[CropAverage | WholeClips], count: int) -> list[dict[str, float]]:
        """A keyword's probability is the mean over the members that know it."""
        columns: dict[str, list[np.ndarray]] = defaultdict(list)
        for model, member in zip(self.models, members, strict=True):
            probabilities = member.keyword_probabilities().cpu().numpy()
            for keyword, column in zip(model.keywords, probabilities.T, strict=True):
                columns[keyword].append(column)
        means = {keyword: np.mean(each, axis=0).tolist() for keyword, each in columns.items()}
        of_clips = (Counter({keyword: means[keyword][clip] for keyword in means}) for clip in range(len(probabilities)))
        return [dict(each.most_common(count)) for each in of_clips]


def _opened(recording: Any) -> AbstractContextManager["Audio"]:
    from ...pipeline.features.audio import audio_from_samples, open_audio

    if isinstance(recording, str | os.PathLike):
        return open_audio(Path(recording))
    return nullcontext(audio_from_samples(*_samples_and_rate(recording)))


def _samples_and_rate(recording: Any) -> tuple[Any, float]:
    if isinstance(recording, tuple) and len(recording) == 2 and isinstance(recording[1], int | float | np.number):
        return recording[0], float(recording[1])
    raise AacpipeError(
        f"Cannot caption a {type(recording).__name__}. Give a path, (samples, sample_rate), or a list of these."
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
