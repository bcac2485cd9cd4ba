"""The `run` command: every stage that is stale, in order."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.wording import counted
from ...pipeline.features.kinds import Features
from ...pipeline.stages.build_vocab import VocabResult, build_vocab, training_split_of
from ...pipeline.stages.extract import MISSING, ExtractRequest, ExtractResult, extract, require_some_input
from ...pipeline.workspace.dataset import Dataset
from ..runs.choice import seeds_of
from ..runs.evaluations import Evaluation
from ..runs.run import Run
from ..training.group import Group
from .evaluate import fresh_evaluation
from .results import ResultsRequest, results
from .results_formats import ResultsTable
from .train import TrainResult, train
from .train_request import Plan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkflowResult:
    extracted: ExtractResult
    vocabulary: VocabResult
    trained: TrainResult
    evaluation: Evaluation
    bad_clips: str

    def as_json(self) -> dict[str, Any]:
        stages = {"extract": self.extracted.as_json(), "build-vocab": asdict(self.vocabulary)}
        return stages | {"train": self.trained.as_json(), "evaluate": self.evaluation.summary}

    def describe(self) -> str:
        return "\n\n".join(filter(None, [self.trained.describe(), self.evaluation.describe(), self.bad_clips]))


def run_stages(plan: Plan, jobs: int | None = None) -> WorkflowResult:
    plan, extracted, vocabulary = update_inputs(plan, jobs)
    trained = train(plan, renew=True)
    evaluation = fresh_evaluation(plan.workspace, plan.run.name, plan.dataset, None, plan.request.device)
    bad_clips = "\n".join(_bad_clips(plan.dataset, plan.config.features))
    return WorkflowResult(extracted, vocabulary, trained, evaluation, bad_clips)


@dataclass(frozen=True)
class SeedsResult:
    runs: list[WorkflowResult]
    table: ResultsTable

    def as_json(self) -> dict[str, Any]:
        return {"runs": [each.as_json() for each in self.runs], "results": self.table.as_json()}

    def describe(self) -> str:
        trained = "\n".join(each.trained.describe() for each in self.runs)
        return "\n\n".join(filter(None, [trained, self.table.describe(), self.runs[-1].bad_clips]))


def run_seeds(plan: Plan, seeds: int, jobs: int | None = None) -> SeedsResult:
    """Do one run for each seed, counting up from the plan's own. Each is named NAME-seedN."""
    workspace, request, first = plan.workspace, plan.request, plan.config.training.seed
    members = [Run.named(workspace, f"{plan.run.name}-seed{seed}") for seed in range(first, first + seeds)]
    elders = [run for run in (plan.run, *seeds_of(workspace, plan.run.name)) if run.config]
    if elders and request.is_default and not request.assignments and not all(run.config for run in members):
        raise AacpipeError(
            f"New seeds don't inherit from '{elders[0].name}'. Give the options that it was trained with."
        )
    runs: list[WorkflowResult] = []
    for seed, member in enumerate(members, first):
        log.info("Seed %d, run %d of %d.", seed, len(runs) + 1, seeds)
        runs.append(run_stages(replace(request, name=member.name, seed=seed).plan(workspace, plan.dataset), jobs))
    return SeedsResult(
        runs, results(workspace, (), ResultsRequest([run.name for run in members], device=request.device))
    )


def update_inputs(plan: Plan, jobs: int | None) -> tuple[Plan, ExtractResult, VocabResult]:
    """Bring up to date what a run reads. The plan comes back with what `extract` has found out about its features."""
    if Group.from_environment().size > 1:
        raise AacpipeError("Only `train` runs under torchrun. Run `extract` and `build-vocab` first, on their own.")
    dataset, config = plan.dataset, plan.config
    dataset.corpus.require_medium_of(config.task)
    training_split_of(dataset.corpus)  # a dataset without one is refused before it becomes the one last used
    extracted = extract(dataset, config.features, ExtractRequest(jobs=jobs, device=plan.request.device))
    require_some_input(extracted, dataset)
    log.info(extracted.describe())
    vocabulary = build_vocab(dataset, config.text)
    log.info(vocabulary.describe())
    return replace(plan, config=replace(config, features=extracted.settings)), extracted, vocabulary


def _bad_clips(dataset: Dataset, features: Features) -> Iterator[str]:
    task, set_name = dataset.task, features.name
    reasons = {
        "missing": f"without an {features.file_noun} file",
        "failed": f"with unusable {features.inputs_noun}",
    }
    for feature_set in (part.feature_set(set_name) for part in dataset.parts.values() or [dataset]):
        lacking = Counter(
            "missing" if each.problem == MISSING else "failed" for each in feature_set.entries.values() if each.problem
        )
        for name in filter(lacking.get, reasons):
            table = feature_set.index_file.with_name(f"{name}.csv")
            yield f"Left out {counted(lacking[name], task.item)} {reasons[name]}, listed in {table}."
