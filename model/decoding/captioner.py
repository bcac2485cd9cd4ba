"""Trained models, alone or as an ensemble, ready to caption."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch

from ...pipeline.errors import AacpipeError
from ...pipeline.features.settings import FeatureSettings
from ...pipeline.settings import from_flags
from ...pipeline.store.artifacts import DEFAULT_FOLDER, Artifacts
from ...pipeline.text.vocabulary import Vocabulary
from ..devices import choose_device
from ..training.checkpoint import TrainedModel
from ..training.runs import find_model_file
from .beam import beam_search
from .crops import CropAverage
from .ensemble import Ensemble
from .settings import DecodingSettings

Recording = str | os.PathLike[str] | tuple[Any, float]
ClipFeatures = Mapping[FeatureSettings, np.ndarray]  # time-major, for each kind that some member reads

_CLIPS_AT_ONCE = 32
_FRAMES_AT_ONCE = 1 << 17


class Captioner:
    """Of this class, `caption` is public API. Decoding follows the first model's settings."""

    def __init__(self, models: Sequence[TrainedModel], decoding: DecodingSettings | None = None) -> None:
        self.models = models
        self.decoding = decoding or models[0].config.decoding
        self.feature_settings = list(dict.fromkeys(model.config.features for model in models))
        self._vocabulary = Vocabulary(models[0].words)

    @overload
    def caption(self, audio: Recording) -> str: ...
    @overload
    def caption(self, audio: list[Recording]) -> list[str]: ...
    @overload
    def caption(self, audio: np.ndarray, sample_rate: float) -> str: ...

    def caption(self, audio: Any, sample_rate: float | None = None) -> str | list[str]:
        """Describe a file or `(samples, sample_rate)` in a sentence, or each of a list of these."""
        if sample_rate is not None:
            audio = (audio, sample_rate)
        if isinstance(audio, list):
            return list(self.caption_features(map(self._features, audio)))
        return next(self.caption_features([self._features(audio)]))

    def caption_features(self, clips: Iterable[ClipFeatures]) -> Iterator[str]:
        """Caption clips in order, taking a batch at a time from `clips`."""
        max_words = max(model.config.network.max_words for model in self.models)
        for batch in _batches(iter(clips)):
            with torch.inference_mode():
                members = [
                    CropAverage(model.network, [clip[model.config.features] for clip in batch], self.decoding.crops)
                    for model in self.models
                ]
                hypotheses = beam_search(Ensemble(members), len(batch), self.decoding, max_words)
            yield from (self._vocabulary.decode(hypothesis.tokens) for hypothesis in hypotheses)

    def with_decoding(self, assignments: Sequence[str]) -> "Captioner":
        """The same models under other decoding settings, given as `--set` takes them."""
        return Captioner(self.models, from_flags(DecodingSettings, assignments, section="decoding", base=self.decoding))

    def file_reader(self) -> Callable[[Path], ClipFeatures]:
        """A function that worker processes can run without loading torch."""
        from ...pipeline.features.logmel import EachKind  # stored features need no audio package

        return EachKind(self.feature_settings).from_file

    def _features(self, recording: Any) -> ClipFeatures:
        from ...pipeline.features.logmel import EachKind

        if isinstance(recording, str | os.PathLike):
            return EachKind(self.feature_settings).from_file(Path(recording))
        if isinstance(recording, tuple) and len(recording) == 2 and isinstance(recording[1], int | float | np.number):
            return EachKind(self.feature_settings).from_samples(recording[0], float(recording[1]))
        raise AacpipeError(
            f"Cannot caption a {type(recording).__name__}. Give a path, (samples, sample_rate), or a list of these."
        )


def load(
    run: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    artifacts: str | os.PathLike[str] = DEFAULT_FOLDER,
    device: str = "auto",
) -> Captioner:
    """Open a run by its name in `artifacts`, its folder or its model file. Several runs make an ensemble."""
    runs = [run] if isinstance(run, str | os.PathLike) else list(run)
    if not runs:
        raise AacpipeError("Name at least one run.")
    chosen = choose_device(device)
    models = [TrainedModel.read(find_model_file(Artifacts(Path(artifacts)), each), chosen) for each in runs]
    for other_run, other in zip(runs[1:], models[1:], strict=True):
        if set(other.words) != set(models[0].words):
            differing = sorted(set(other.words) ^ set(models[0].words))
            raise AacpipeError(
                f"The runs '{runs[0]}' and '{other_run}' can't form an ensemble: their vocabularies differ "
                f"({len(models[0].words)} and {len(other.words)} words; only one has '{differing[0]}'). "
                "Train all members on the same text tables."
            )
    return Captioner([model.with_words(models[0].words) for model in models])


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
