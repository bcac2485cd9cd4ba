"""What `--init` adds to a training: the data that its origin learned from, and scores before and after."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.settings import fingerprint
from ...pipeline.base.tasks import Task
from ...pipeline.base.wording import aligned
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.workspace import Workspace
from ..config.settings import Config
from ..runs.record import EarlierData, Effect, RunRecord
from ..runs.run import MODEL_FILE, Run, find_model_file
from ..scoring.metric import figure, title
from ..training.data import TrainingData

if TYPE_CHECKING:
    from ..inference.models import TrainedModel

log = logging.getLogger(__name__)

_MOST_SCORED = 200  # clips of each kind


class Earlier(NamedTuple):
    source: EarlierData
    name: str
    data: TrainingData


@dataclass(frozen=True)
class FineTuning:
    dataset: Dataset
    data: TrainingData
    earlier: list[Earlier]

    @classmethod
    def begin(cls, workspace: Workspace, dataset: Dataset, data: TrainingData, config: Config) -> "FineTuning":
        """Find the origin's data, and that of its own origin in turn."""
        path, sources = find_model_file(workspace, config.training.init), []
        if record := Run(path.parent).read() if path.name == MODEL_FILE else None:
            own = record.own_dataset(workspace, needs_no_files=True)
            sources = [EarlierData(own.id if own else "", record.config.data), *record.earlier_data]
        found = list(_read_all(workspace, sources, dataset, config))
        if config.data.replay and not (found and all(found)):
            log.warning(
                "These artifacts lack data that '%s' learned from, so the model may forget what %s doesn't show. "
                "If you have that data, name it as a further DATASET, with --set replay=0.",
                config.training.init,
                dataset.name,
            )
        return cls(dataset, data, list(filter(None, found)))

    @classmethod
    def resume(cls, workspace: Workspace, dataset: Dataset, data: TrainingData, record: RunRecord) -> "FineTuning":
        found = list(_read_all(workspace, record.earlier_data, dataset, record.config))
        earlier = [each for each in found if each and each.source in record.earlier_data]
        if record.config.data.replay and not record.finished and len(earlier) < len(found):
            raise AacpipeError(
                f"The data of '{record.config.training.init}' that this run mixes in has changed or is gone. "
                "Give the run another --name, or pass --restart."
            )
        return cls(dataset, data, earlier)

    def before(self, origin: "TrainedModel") -> list[Effect]:
        return [Effect(*key, len(data.validation), _score(origin, data)) for key, data in self._samples().items()]

    def after(self, model: "TrainedModel", effects: Sequence[Effect]) -> list[Effect]:
        samples = self._samples()
        return [
            replace(each, after=_score(model, own) if (own := samples.get((each.dataset, each.role))) else None)
            for each in effects
        ]

    def _samples(self) -> dict[tuple[str, str], TrainingData]:
        """Each with the clips to score as its validation clips."""
        samples = {(self.dataset.label, "new, training"): replace(self.data, validation=self.data.training)}
        if not self.data.validates_on_training:
            samples[self.dataset.label, "new, validation"] = self.data
        samples |= {(each.name, "old, validation"): each.data for each in self.earlier if each.data.validation}
        return {
            key: replace(data, validation=sorted(data.validation, key=fingerprint)[:_MOST_SCORED])
            for key, data in samples.items()
        }


def effects_as_text(effects: Sequence[Effect], task: Task) -> str:
    rows = [[title(task.metric), f"{task.item}s", "before", "after"]]
    for each in effects:
        scores = ("" if score is None else figure(task.metric, score, 3) for score in (each.before, each.after))
        rows.append([f"{each.dataset} ({each.role})", f"{each.clips:,}", *scores])
    return "\n".join(aligned(rows))


def _read_all(
    workspace: Workspace, sources: Sequence[EarlierData], new: Dataset, config: Config
) -> Iterator[Earlier | None]:
    """From what is stored of each, the latest first. A clip that a later dataset has may be corrected there."""
    taken, seen = set(new.inputs(config.features).keys.values()), set()
    for source in sources:
        if source.dataset_id not in seen:
            seen.add(source.dataset_id)
            yield _read(workspace, source, config, taken)


def _read(workspace: Workspace, source: EarlierData, config: Config, taken: set[str]) -> Earlier | None:
    """Without the clips whose keys are `taken`, to which it then adds its own."""
    old = workspace.open(source.dataset_id) if source.dataset_id in workspace.records() else None
    try:
        data = TrainingData.as_stored(old, replace(config, data=source.settings)) if old else None
    except AacpipeError:
        return None
    if not (old and data) or data.text.settings.tokens != config.text.tokens:
        return None
    keys = {clip: entry.key for clip, entry in old.feature_set(config.features.name).entries.items()}
    is_kept, digests = np.array([keys[clip] not in taken for clip in data.training]), data.text.digests
    training, weights = list(compress(data.training, is_kept)), None if data.weights is None else data.weights[is_kept]
    validation = [clip for clip in data.validation if keys[clip] not in taken]
    taken.update(keys.values())
    source = replace(source, fingerprint=fingerprint([(*clip, keys[clip], digests[clip]) for clip in training]))
    return Earlier(source, old.label, replace(data, training=training, validation=validation, weights=weights))


def _score(model: "TrainedModel", data: TrainingData) -> float:
    from ..training.validation import main_score

    return main_score(model, data)
