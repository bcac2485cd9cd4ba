"""The `recipe` command: train the members that one of the paper's ensembles lacks, and print its table."""

import logging
import tomllib
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...pipeline.base.errors import AacpipeError, suggestion
from ...pipeline.base.outputs import Output
from ...pipeline.base.wording import aligned
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.workspace import Workspace
from ..runs.evaluations import Evaluation
from ..scoring.metric import METRICS, not_computed, title
from ..scoring.official import OfficialOptions, OfficialScorer
from .evaluate import EvaluateRequest, evaluate
from .run import update_inputs
from .train import train
from .train_request import TrainRequest

log = logging.getLogger(__name__)

ENSEMBLE = "ensemble"
_PAPER_ORDER = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "cider_d", "meteor", "rouge_l", "spice", "spider")


@dataclass(frozen=True)
class RecipeRequest:
    recipe: str
    request: TrainRequest  # what all members share
    forms: Sequence[str]
    split: str | None
    output: Output | None
    official: OfficialOptions
    jobs: int | None


@dataclass(frozen=True)
class RecipeResult:
    recipe: str
    rows: dict[str, Evaluation]  # each member by name, then the ensemble
    parameters: int
    trained_on_split: bool

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"rows": {name: evaluation.summary for name, evaluation in self.rows.items()}}

    def describe(self) -> str:
        ensemble = self.rows[ENSEMBLE]
        heading = f"{self.recipe}: {len(ensemble.summary['runs'])} members, {self.parameters / 1e6:.1f} M parameters"
        if "intervals" not in (summary := ensemble.summary):
            return f"{heading}\n{ensemble.describe()}"
        scores = {name: row.summary for name, row in self.rows.items()}
        metrics = [
            metric
            for metric in dict.fromkeys([*_PAPER_ORDER, *METRICS])
            if all(metric in each for each in scores.values())
        ]
        table = [["× 100", *(title(metric, summary.get("sbert_model")) for metric in metrics)]]
        for name, each in scores.items():
            table.append([name, *(f"{100 * each[metric]:.1f}" for metric in metrics)])
            table.append(["  95%", *("–".join(f"{100 * end:.1f}" for end in each["intervals"][m]) for m in metrics)])
        lines = [f"{heading}, on {summary['clips']:,} clips of '{ensemble.split}'", *aligned(table)]
        lines += not_computed(summary["unavailable"])
        if self.trained_on_split:
            lines.append(f"The members were trained on '{ensemble.split}', so these scores are far too high.")
        lines += [summary["verdict"], f"The ensemble's predictions are in {summary['predictions']}."]
        return "\n".join(filter(None, lines))


def members(recipe: str, forms: Sequence[str], shared: TrainRequest) -> list[TrainRequest]:
    """A member's name and seed follow from its preset and number alone, so recipes share their members."""
    recipes = tomllib.loads(Path(__file__).with_name("recipes.toml").read_text())
    if recipe not in recipes:
        raise AacpipeError(f"There is no recipe '{recipe}'. {suggestion(recipe, recipes)}")
    requests = []
    for preset, count in recipes[recipe].items():
        for number in range(1, count + 1):
            name = "-".join(filter(None, [shared.name, preset, *forms, str(number)]))
            seed = zlib.crc32(f"{preset}-{number}".encode())
            requests.append(replace(shared, preset="-".join([preset, *forms]), name=name, seed=seed))
    return requests


def follow_recipe(workspace: Workspace, dataset: Dataset, plan: RecipeRequest) -> RecipeResult:
    requests, split = members(plan.recipe, sorted(set(plan.forms)), plan.request), plan.split
    # The scorer names what is missing now, not after days of training.
    scoring = EvaluateRequest(split, official=OfficialScorer(plan.official), device=plan.request.device)
    if split and split not in (splits := {item.split for item in dataset.corpus.items}):
        raise AacpipeError(f"{dataset.path} has no split '{split}' with audio. {suggestion(split, splits)}")
    members_plans = [request.plan(workspace, dataset) for request in requests]
    update_inputs(members_plans[0], plan.jobs)
    trained = []
    for number, member in enumerate(members_plans, start=1):
        log.info("Member %d of %d: %s", number, len(requests), member.run.name)
        trained.append(train(member, renew=True))
    names = [each.run.name for each in trained]
    stem = "-".join(filter(None, [plan.request.name, plan.recipe, *plan.forms, split]))
    folder = workspace.root / "recipes" / (dataset.id if len(workspace.records()) > 1 else "")
    output = plan.output or Output(folder / f"{stem}.csv", "captions")
    ensemble = evaluate(workspace, names, dataset, replace(scoring, output=output))
    scored = names if "intervals" in ensemble.summary else []
    rows = {name: evaluate(workspace, [name], dataset, replace(scoring, split=ensemble.split)) for name in scored}
    parameters = sum(each.record.parameters for each in trained)
    is_trained_on = ensemble.split in trained[0].record.training_splits
    return RecipeResult(plan.recipe, rows | {ENSEMBLE: ensemble}, parameters, is_trained_on)
