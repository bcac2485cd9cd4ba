"""The `recipe` command: train the members that one of the paper's ensembles lacks, and print its table."""

import logging
import tomllib
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...pipeline.base.errors import AacpipeError, suggestion
from ...pipeline.base.wording import aligned
from ...pipeline.last_dataset import DatasetChoice
from ..scoring.metric import not_computed, title
from ..scoring.official import OfficialOptions, OfficialScorer
from .evaluate import Evaluation, evaluate
from .run import prepare
from .train import train
from .train_request import TrainRequest

log = logging.getLogger(__name__)

ENSEMBLE = "ensemble"
_PAPER_ORDER = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "cider_d", "meteor", "rouge_l", "spice", "spider")


@dataclass(frozen=True)
class RecipeResult:
    recipe: str
    rows: dict[str, Evaluation]  # each member by name, then the ensemble
    parameters: int
    trained_on_split: bool

    def as_json(self) -> dict[str, Any]:
        rows = {name: evaluation.as_json() for name, evaluation in self.rows.items()}
        return {
            "recipe": self.recipe,
            "parameters": self.parameters,
            "trained_on_split": self.trained_on_split,
            "rows": rows,
        }

    def describe(self) -> str:
        ensemble = self.rows[ENSEMBLE]
        heading = f"{self.recipe}: {len(ensemble.runs)} members, {self.parameters / 1e6:.1f} M parameters"
        if ensemble.scores is None:
            return f"{heading}\n{ensemble.describe()}"
        scores = {name: row.scores for name, row in self.rows.items() if row.scores}
        metrics = [metric for metric in _PAPER_ORDER if all(metric in each.corpus for each in scores.values())]
        table = [["× 100", *map(title, metrics)]]
        for name, each in scores.items():
            table.append([name, *(f"{100 * each.corpus[metric]:.1f}" for metric in metrics)])
            table.append(["  95%", *("–".join(f"{100 * end:.1f}" for end in each.intervals[m]) for m in metrics)])
        lines = [f"{heading}, on {ensemble.scores.clips:,} clips of '{ensemble.split}'", *aligned(table)]
        lines += not_computed(ensemble.scores.unavailable)
        if self.trained_on_split:
            lines.append(f"The members were trained on '{ensemble.split}', so these scores are far too high.")
        return "\n".join([*lines, f"The ensemble's predictions are in {ensemble.saved_to}."])


def members(recipe: str, forms: Sequence[str], shared: TrainRequest) -> list[TrainRequest]:
    """A member's name and seed follow from its preset and number alone, so recipes share their members."""
    recipes = tomllib.loads(Path(__file__).with_name("recipes.toml").read_text())
    if recipe not in recipes:
        raise AacpipeError(f"There is no recipe '{recipe}'. {suggestion(recipe, recipes)}")
    return [
        replace(
            shared,
            preset="-".join([preset, *forms]),
            name="-".join(filter(None, [shared.name, preset, *forms, str(number)])),
            seed=zlib.crc32(f"{preset}-{number}".encode()),
        )
        for preset, count in recipes[recipe].items()
        for number in range(1, count + 1)
    ]


def follow_recipe(
    recipe: str,
    choice: DatasetChoice,
    shared: TrainRequest,
    *,
    forms: Sequence[str] = (),
    split: str | None = None,
    output: Path | None = None,
    official: OfficialOptions | None = None,
    jobs: int | None = None,
) -> RecipeResult:
    artifacts, requests = choice.artifacts, members(recipe, sorted(set(forms)), shared)
    scorer = OfficialScorer(official)  # names what is missing now, not after days of training
    if split and split not in (splits := {item.split for item in choice.read().items}):
        raise AacpipeError(f"{choice.path} has no split '{split}' with audio. {suggestion(split, splits)}")
    prepare(choice, requests[0].config(artifacts), jobs=jobs, device=shared.device)
    trained = []
    for number, request in enumerate(requests, start=1):
        log.info("Member %d of %d: %s", number, len(requests), request.name)
        trained.append(train(artifacts, request, renew_if_stale=True))

    names = [result.run.name for result in trained]
    options: dict[str, Any] = {"official": scorer, "device": shared.device, "with_baselines": False}
    output = (
        output or artifacts.root / "recipes" / f"{'-'.join(filter(None, [shared.name, recipe, *forms, split]))}.csv"
    )
    ensemble = evaluate(artifacts, names, split=split, output=output, **options)
    scored = names if ensemble.scores else []
    rows = {name: evaluate(artifacts, [name], split=ensemble.split, **options) for name in scored}
    parameters = sum(result.record.parameters for result in trained)
    return RecipeResult(
        recipe, rows | {ENSEMBLE: ensemble}, parameters, ensemble.split in trained[0].record.training_splits
    )
