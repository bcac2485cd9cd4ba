"""The `run` command: every stage that is stale, in order."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.wording import counted
from ...pipeline.dataset import Dataset
from ...pipeline.stages.build_vocab import VocabResult, build_vocab, training_split_of
from ...pipeline.stages.extract import MISSING, ExtractRequest, ExtractResult, extract, require_some_input
from ...pipeline.workspace import Workspace
from ..config.settings import Config
from ..runs.evaluations import Evaluation
from ..training.group import Group
from .evaluate import fresh_evaluation
from .train import TrainResult, train
from .train_request import TrainRequest

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkflowResult:
    extracted: ExtractResult
    vocabulary: VocabResult
    trained: TrainResult
    evaluation: Evaluation
    bad_clips: str

    def as_json(self) -> dict[str, Any]:
        stages = {"extract": asdict(self.extracted), "build-vocab": asdict(self.vocabulary)}
        return stages | {"train": self.trained.as_json(), "evaluate": self.evaluation.summary}

    def describe(self) -> str:
        return "\n\n".join(filter(None, [self.trained.describe(), self.evaluation.describe(), self.bad_clips]))


def run_stages(
    workspace: Workspace, dataset: Dataset, request: TrainRequest, jobs: int | None = None
) -> WorkflowResult:
    request = request.suited_to(dataset.corpus.task, workspace)
    extracted, vocabulary = prepare(workspace, dataset, request.config(workspace, dataset), jobs, request.device)
    trained = train(workspace, dataset, request, renew=True)
    evaluation = fresh_evaluation(workspace, trained.run.name, dataset, None, request.device)
    return WorkflowResult(
        extracted, vocabulary, trained, evaluation, "\n".join(_bad_clips(dataset, extracted.feature_set))
    )


def prepare(
    workspace: Workspace, dataset: Dataset, config: Config, jobs: int | None, device: str
) -> tuple[ExtractResult, VocabResult]:
    """Bring up to date what a run with this config reads."""
    if Group.from_environment().size > 1:
        raise AacpipeError("Only `train` runs under torchrun. Run `extract` and `build-vocab` first, on their own.")
    dataset.corpus.require_medium_of(config.task)
    training_split_of(dataset.corpus)  # a dataset without one is refused before it becomes the one last used
    extracted = extract(workspace, dataset, config.features, ExtractRequest(jobs=jobs, device=device))
    require_some_input(extracted, dataset)
    log.info(extracted.describe())
    vocabulary = build_vocab(workspace, dataset, config.text)
    log.info(vocabulary.describe())
    return extracted, vocabulary


def _bad_clips(dataset: Dataset, set_name: str) -> Iterator[str]:
    task = dataset.task
    reasons = {"missing": f"without an {task.medium} file", "failed": f"with unusable {task.inputs}"}
    for feature_set in (part.feature_set(set_name) for part in dataset.parts.values() or [dataset]):
        lacking = Counter(
            "missing" if each.problem == MISSING else "failed" for each in feature_set.entries.values() if each.problem
        )
        for name in filter(lacking.get, reasons):
            table = feature_set.index_file.with_name(f"{name}.csv")
            yield f"Left out {counted(lacking[name], task.item)} {reasons[name]}, listed in {table}."
