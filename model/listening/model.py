"""What `aacpipe.load` returns. Each method without a leading underscore that is defined here is public API."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import IO, Any, Literal, overload

import numpy as np

from ...pipeline.base.devices import choose_device
from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.paths import expanded
from ...pipeline.base.settings import build, from_flags
from ...pipeline.store.artifacts import DEFAULT_FOLDER, Artifacts
from ...pipeline.store.features import read_extracted
from ..config.settings import DecodingSettings
from ..inference.captioner import Captioner, ClipFeatures
from ..inference.descriptions import CAPTION_ONLY, Description, Detail, Segment
from ..inference.exports import read_models
from ..inference.models import TrainedModel
from ..runs.run import find_model_file
from .search import Hit, search

Recording = str | PathLike[str] | tuple[Any, float] | bytes | IO[bytes] | np.ndarray


class Model(Captioner):
    """A run, an export or an ensemble. Audio packages load on first use, since stored features need none."""

    def __init__(
        self, models: Sequence[TrainedModel], artifacts: Artifacts, decoding: DecodingSettings | None = None
    ) -> None:
        super().__init__(models, decoding)
        self.artifacts = artifacts

    @overload
    def caption(self, audio: Recording) -> str: ...
    @overload
    def caption(self, audio: list[Recording], *, return_errors: Literal[False] = False) -> list[str]: ...
    @overload
    def caption(self, audio: list[Recording], *, return_errors: bool) -> list[str | AacpipeError]: ...
    @overload
    def caption(self, audio: np.ndarray, sample_rate: float) -> str: ...

    def caption(self, audio: Any, sample_rate: float | None = None, *, return_errors: bool = False) -> Any:
        """Describe a recording in a sentence, or each of a list."""
        self.require_audio()
        given: Any = audio if sample_rate is None else (audio, sample_rate)
        return self.predict(given, return_errors=return_errors)

    @overload
    def predict(self, given: Recording) -> str: ...
    @overload
    def predict(self, given: list[Recording], *, return_errors: Literal[False] = False) -> list[str]: ...
    @overload
    def predict(self, given: list[Recording], *, return_errors: bool) -> list[str | AacpipeError]: ...

    def predict(self, given: Any, *, return_errors: bool = False) -> Any:
        """Return the text for a recording, an image file or a sentence, as the model takes, or for each of a list."""
        results = self._each(given, CAPTION_ONLY, return_errors)
        texts = [each.caption if isinstance(each, Description) else each for each in results]
        return texts if isinstance(given, list) else texts[0]

    def describe(
        self,
        audio: Recording | list[Recording],
        *,
        alternatives: int = 1,
        keywords: int = 0,
        min_confidence: float = 0,
        return_errors: bool = False,
    ) -> Any:
        """As `caption`, but each result has its `caption`, `confidence`, `alternatives` and `keywords`."""
        self.require_audio()
        results = self._each(audio, self._detail(alternatives, keywords, min_confidence), return_errors)
        return results if isinstance(audio, list) else results[0]

    def timeline(self, audio: Recording, *, window: float | None = None) -> list[Segment]:
        """Describe a long recording in parts of about `window` seconds, and merge neighbours that say the same."""
        from ...pipeline.audio.recordings import replayable
        from .timeline import in_windows

        self.require_sound()
        with replayable(audio) as source:
            return list(in_windows(self, source, window, CAPTION_ONLY))

    def events(
        self, audio: Recording, *, alternatives: int = 1, keywords: int = 0, min_confidence: float = 0
    ) -> list[Segment]:
        """Describe each sound that stands out from the background, with its `start` and `end`."""
        from ...pipeline.audio.recordings import replayable
        from .timeline import events

        self.require_sound()
        with replayable(audio) as source:
            return events(self, source, None, self._detail(alternatives, keywords, min_confidence))

    def search(
        self,
        query: str,
        paths: str | PathLike[str] | Sequence[str | PathLike[str]],
        *,
        top: int = 10,
    ) -> list[Hit]:
        """Rank files, those in folders, and the moments of long ones by a phrase. Bad files get a warning."""
        inputs = list(map(expanded, [paths] if isinstance(paths, str | PathLike) else paths))
        return search(self, self.artifacts, query, inputs, top=top).hits

    def with_decoding(self, **settings: float) -> "Model":
        """The same networks under other decoding settings, as in `with_decoding(beam=1)`."""
        decoding = build(DecodingSettings, asdict(self.decoding) | settings, origin="with_decoding")
        return Model(self.models, self.artifacts, decoding)

    def _detail(self, alternatives: int, keywords: int, min_confidence: float) -> Detail:
        self.warn_unless_calibrated()
        return Detail(alternatives, keywords, True, min_confidence)

    def _each(self, given: Any, detail: Detail, return_errors: bool) -> list[Description | AacpipeError]:
        items = given if isinstance(given, list) else [given]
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


def load(
    run: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    artifacts: str | os.PathLike[str] = DEFAULT_FOLDER,
    device: str = "auto",
) -> Model:
    """Open a run by its name in `artifacts`, its folder or its model file, or an export. Several make an ensemble."""
    runs = list(map(expanded, [run] if isinstance(run, str | os.PathLike) else run))
    if not runs:
        raise AacpipeError("Name at least one run.")
    chosen, store = choose_device(device), Artifacts(Path(expanded(artifacts)))
    members = [(each, model) for each in runs for model in read_models(find_model_file(store, each), chosen)]
    words = members[0][1].words
    for other_run, other in members[1:]:
        if (task := other.config.task) is not (first := members[0][1].config.task):
            raise AacpipeError(
                f"The runs '{runs[0]}' and '{other_run}' can't form an ensemble: one has learned the task "
                f"'{first.name}', and the other '{task.name}'."
            )
        if differing := sorted(set(other.words) ^ set(words)):
            raise AacpipeError(
                f"The runs '{runs[0]}' and '{other_run}' can't form an ensemble: their vocabularies differ "
                f"({len(words)} and {len(other.words)} words; only one has '{differing[0]}'). "
                "Train all members on the same text tables."
            )
    models = [_with_encoder_found(store, model.with_words(words)) for _, model in members]
    return Model(models, Artifacts(store.root.absolute()))


def load_with(workspace: Artifacts, runs: Sequence[str], device: str, assignments: Sequence[str] = ()) -> Model:
    """Load runs under other decoding settings, given as `--set` takes them."""
    captioner = load(runs, artifacts=workspace.root, device=device)
    decoding = from_flags(DecodingSettings, assignments, section="decoding", base=captioner.decoding)
    return Model(captioner.models, captioner.artifacts, decoding)


def _with_encoder_found(artifacts: Artifacts, model: TrainedModel) -> TrainedModel:
    features = model.config.features.relocated(read_extracted(artifacts))
    return replace(model, config=replace(model.config, features=features))
