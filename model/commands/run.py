"""The `run` command: every stage that is stale, in order."""

import logging
from dataclasses import asdict, dataclass
from typing import Any

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.tasks import Task
from ...pipeline.base.wording import counted
from ...pipeline.freshness import Freshness
from ...pipeline.last_dataset import DatasetChoice
from ...pipeline.stages.build_vocab import VocabResult, build_vocab, training_split_of
from ...pipeline.stages.extract import ExtractResult, extract, require_some_input
from ...pipeline.store.artifacts import Artifacts
from ...pipeline.store.features import FeatureSet, StoredFeatures
from ..config.settings import Config
from ..runs.evaluations import SavedEvaluation, saved_evaluations
from ..training.group import Group
from .evaluate import default_split, evaluate
from .train import TrainResult, train
from .train_request import TrainRequest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkflowResult:
    extracted: ExtractResult
    vocabulary: VocabResult
    trained: TrainResult
    evaluation: SavedEvaluation
    bad_clips: str

    def as_json(self) -> dict[str, Any]:
        stages = {"extract": asdict(self.extracted), "build-vocab": asdict(self.vocabulary)}
        return stages | {"train": self.trained.as_json(), "evaluate": self.evaluation.summary}

    def describe(self) -> str:
        return "\n\n".join(filter(None, [self.trained.describe(), self.evaluation.description, self.bad_clips]))


def run_stages(choice: DatasetChoice, request: TrainRequest, *, jobs: int | None = None) -> WorkflowResult:
    artifacts = choice.artifacts
    request = request.suited_to(choice.read().task, artifacts)
    extracted, vocabulary = prepare(choice, request.config(artifacts), jobs=jobs, device=request.device)
    trained = train(artifacts, request, renew_if_stale=True)
    evaluation = _fresh_evaluation(artifacts, trained, request.device)
    return WorkflowResult(
        extracted, vocabulary, trained, evaluation, _bad_clips(artifacts, extracted, trained.record.config.task)
    )


def prepare(
    choice: DatasetChoice, config: Config, *, jobs: int | None, device: str
) -> tuple[ExtractResult, VocabResult]:
    """Bring up to date what a run with this config reads."""
    if Group.from_environment().size > 1:
        raise AacpipeError("Only `train` runs under torchrun. Run `extract` and `build-vocab` first, on their own.")
    dataset = choice.read()
    dataset.require_medium_of(config.task)
    training_split_of(dataset.items, choice)  # a dataset without one is refused before it replaces the last
    extracted = extract(choice, config.features, jobs=jobs, device=device)
    require_some_input(extracted, choice)
    log.info(extracted.describe())
    vocabulary = build_vocab(choice, config.text)
    log.info(vocabulary.describe())
    return extracted, vocabulary


def _fresh_evaluation(artifacts: Artifacts, trained: TrainResult, device: str) -> SavedEvaluation:
    run, record, freshness = trained.run, trained.record, Freshness(artifacts)
    usable = StoredFeatures(FeatureSet(artifacts, record.config.features.name))
    split = default_split(usable, freshness.current_captions(), record)

    def saved() -> dict[str, SavedEvaluation]:
        return {evaluation.split: evaluation for evaluation in saved_evaluations(run)}

    earlier = saved().get(split)
    if earlier and not earlier.staleness(run, record, freshness):
        return earlier
    evaluate(artifacts, [run.name], split=split, device=device)
    return saved()[split]


def _bad_clips(artifacts: Artifacts, extracted: ExtractResult, task: Task) -> str:
    folder = FeatureSet(artifacts, extracted.feature_set).folder
    kinds = {
        "missing": (extracted.missing, f"without an {task.medium} file"),
        "failed": (extracted.failed, "with unusable audio" if task.medium == "audio" else "that can't be used"),
    }
    return "\n".join(
        f"Left out {counted(count, task.item)} {why}, listed in {folder / f'{name}.csv'}."
        for name, (count, why) in kinds.items()
        if count
    )
