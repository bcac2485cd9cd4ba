"""Loading runs, and the model that `aacpipe.load` returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import IO, Any, Literal, overload

import numpy as np

from ...pipeline.base.content_keys import key_of_file, key_of_texts
from ...pipeline.base.devices import choose_device
from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.paths import expanded
from ...pipeline.base.settings import build, from_flags
from ...pipeline.store.artifacts import DEFAULT_FOLDER, Artifacts
from ...pipeline.store.features import read_extracted
from ..config.settings import DecodingSettings
from ..inference.captioner import Captioner, ClipFeatures
from ..inference.descriptions import Description, Detail, LabelledEvent, Segment
from ..inference.exports import read_models
from ..inference.models import TrainedModel
from ..runs.run import find_model_file
from .event_options import EventOptions
from .search import Hit, search

Place = str | PathLike[str]
Recording = Place | tuple[Any, float] | bytes | IO[bytes] | np.ndarray


class Model(Captioner):
    """A run, an export or an ensemble. Each method that is defined here without an underscore is public API."""

    def __init__(
        self, models: Sequence[TrainedModel], artifacts: Artifacts, key: str, decoding: DecodingSettings | None = None
    ) -> None:
        super().__init__(models, decoding)
        self.artifacts, self.key = artifacts, key  # that of the content of its files

    @overload
    def caption(self, audio: Recording, *, min_confidence: float | None = None) -> str: ...
    @overload
    def caption(
        self, audio: list[Recording], *, min_confidence: float | None = None, return_errors: Literal[False] = False
    ) -> list[str]: ...
    @overload
    def caption(
        self, audio: list[Recording], *, min_confidence: float | None = None, return_errors: bool
    ) -> list[str | AacpipeError]: ...
    @overload
    def caption(self, audio: np.ndarray, sample_rate: float, *, min_confidence: float | None = None) -> str: ...

    def caption(
        self,
        audio: Any,
        sample_rate: float | None = None,
        *,
        min_confidence: float | None = None,
        return_errors: bool = False,
    ) -> Any:
        """Describe a recording in a sentence, or each of a list. What the model doesn't know is "[unsure]"."""
        self.require_audio()
        return self._texts(audio if sample_rate is None else (audio, sample_rate), min_confidence, return_errors)

    @overload
    def predict(self, given: Recording) -> str: ...
    @overload
    def predict(self, given: list[Recording], *, return_errors: Literal[False] = False) -> list[str]: ...
    @overload
    def predict(self, given: list[Recording], *, return_errors: bool) -> list[str | AacpipeError]: ...

    def predict(self, given: Any, *, return_errors: bool = False) -> Any:
        """Return the text for a recording, an image file or a sentence, as the model takes, or for each of a list."""
        return self._texts(given, None, return_errors)

    def describe(
        self,
        audio: Recording | list[Recording],
        *,
        alternatives: int = 1,
        keywords: int = 0,
        min_confidence: float | None = None,
        return_errors: bool = False,
    ) -> Any:
        """Return the `caption`, `confidence`, `alternatives`, `keywords` and `labels` of one recording, or of each."""
        self.require_audio()
        self.warn_unless_calibrated()
        results = self._describe_all(audio, Detail(alternatives, keywords, True, min_confidence), return_errors)
        return results if isinstance(audio, list) else results[0]

    def timeline(
        self, audio: Recording, *, window: float | None = None, min_confidence: float | None = None
    ) -> list[Segment]:
        """Describe a long recording in parts of about `window` seconds, and merge neighbours that say the same."""
        from ...pipeline.audio.recordings import replayable  # stored features need no audio package
        from .timeline import in_windows

        self.require_sound()
        with replayable(audio) as source:
            return list(in_windows(self, source, window, Detail(min_confidence=min_confidence)))

    def events(
        self,
        audio: Recording,
        *,
        alternatives: int = 1,
        keywords: int = 0,
        min_confidence: float | None = None,
        thresholds: float | Mapping[str, float] | None = None,
        min_duration: float = EventOptions.min_duration,
    ) -> list[Segment]:
        """Describe each sound, with its `start` and `end`. Events may overlap."""
        from ...pipeline.audio.recordings import replayable
        from .events import find_events

        self.require_sound()
        self.warn_unless_calibrated()
        detail = Detail(alternatives, keywords, True, min_confidence)
        options = EventOptions(None, {} if thresholds is None else thresholds, min_duration)
        with replayable(audio) as source:
            return find_events(self, source, detail, options).segments

    def labelled_events(
        self,
        audio: Recording,
        *,
        min_confidence: float | None = None,
        thresholds: float | Mapping[str, float] | None = None,
        min_duration: float = EventOptions.min_duration,
    ) -> list[LabelledEvent]:
        """Return the `start`, `end`, `label` and `score` of each label of each event."""
        from .events import by_label

        self.require_labels()
        return by_label(
            self, self.events(audio, min_confidence=min_confidence, thresholds=thresholds, min_duration=min_duration)
        )

    def search(
        self, query: str | None, paths: Place | Sequence[Place], *, top: int = 10, like: Place | Sequence[Place] = ()
    ) -> list[Hit]:
        """Rank files, those in folders, and the parts of long ones by a phrase, by likeness to examples, or by both."""
        inputs = list(map(Path, _expanded_list(paths)))
        return search(self, self.artifacts, query or "", inputs, top=top, like=_expanded_list(like)).hits

    def with_decoding(self, **settings: float) -> "Model":
        """Return the same networks under other decoding settings, as in `with_decoding(beam=1)`."""
        decoding = build(DecodingSettings, asdict(self.decoding) | settings, origin="with_decoding")
        return Model(self.models, self.artifacts, self.key, decoding)

    def _texts(self, given: Any, min_confidence: float | None, return_errors: bool) -> Any:
        results = self._describe_all(given, Detail(min_confidence=min_confidence), return_errors)
        texts = [result.caption if isinstance(result, Description) else result for result in results]
        return texts if isinstance(given, list) else texts[0]

    def _describe_all(self, items: Any, detail: Detail, return_errors: bool) -> list[Description | AacpipeError]:
        items = items if isinstance(items, list) else [items]
        errors: dict[int, AacpipeError] = {}

        def usable() -> Iterator[ClipFeatures]:
            for place, item in enumerate(items):
                try:
                    yield self.features_of(item)
                except AacpipeError as error:
                    if not return_errors:
                        raise
                    errors[place] = error

        described = iter(list(self.describe_features(usable(), detail)))
        return [errors.get(place) or next(described) for place in range(len(items))]


def load(run: Place | Sequence[Place], *, artifacts: Place = DEFAULT_FOLDER, device: str = "auto") -> Model:
    """Open a run by its name in `artifacts`, its folder or its model file, or an export. Several make an ensemble."""
    runs = _expanded_list(run)
    if not runs:
        raise AacpipeError("Name at least one run.")
    target, store = choose_device(device), Artifacts(Path(expanded(artifacts)))
    extracted = read_extracted(store)
    key = key_of_texts(key_of_file(find_model_file(store, name)) for name in runs)
    models: list[TrainedModel] = []
    for name in runs:
        for model in read_models(find_model_file(store, name), target):
            first = models[0] if models else model
            if mismatch := _mismatch(first, model):
                raise AacpipeError(f"The runs '{runs[0]}' and '{name}' can't form an ensemble: {mismatch}")
            features = model.config.features.relocated(extracted)
            models.append(replace(model.with_words(first.words), config=replace(model.config, features=features)))
    return Model(models, Artifacts(store.root.absolute()), key)


def load_with(workspace: Artifacts, runs: Sequence[str], device: str, assignments: Sequence[str] = ()) -> Model:
    """Load runs under other decoding settings, given as `--set` takes them."""
    model = load(runs, artifacts=workspace.root, device=device)
    decoding = from_flags(DecodingSettings, assignments, section="decoding", base=model.decoding)
    return Model(model.models, model.artifacts, model.key, decoding)


def _mismatch(first: TrainedModel, other: TrainedModel) -> str:
    """Say why two models can't form an ensemble, if so."""
    if first.config.task is not other.config.task:
        return f"one has learned the task '{first.config.task.name}', and the other '{other.config.task.name}'."
    if differing := set(first.words) ^ set(other.words):
        return (
            f"their vocabularies differ ({len(first.words)} and {len(other.words)} words; "
            f"only one has '{min(differing)}'). Train all members on the same text tables."
        )
    return ""


def _expanded_list(places: Place | Sequence[Place]) -> list[str]:
    return list(map(expanded, [places] if isinstance(places, str | PathLike) else places))
