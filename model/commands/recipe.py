"""The `recipe` command: train the members that one of the paper's ensembles lacks, and print its table."""

import logging
import tomllib
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...pipeline.base.errors import AacpipeError, suggestion
from ...pipeline.base.outputs import Output
from ...pipeline.base.records import Result
from ...pipeline.base.wording import aligned
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.workspace import Workspace
from ..scoring.metric import METRICS, not_computed, title
from ..scoring.official import OfficialOptions, OfficialScorer
from .evaluate import evaluate
from .evaluating import EvaluateRequest
from .run import update_inputs
from .train import train
from .train_request import TrainRequest

log = logging.getLogger(__name__)

_PAPER_ORDER = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "cider_d", "meteor", "rouge_l", "spice", "spider")


def members(recipe: str, forms: Sequence[str], shared: TrainRequest) -> list[TrainRequest]:
    """Return the members' requests. Names and seeds follow from preset and number, so recipes share members."""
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


def follow_recipe(
    workspace: Workspace,
    dataset: Dataset,
    shared: TrainRequest,
    recipe: str,
    forms: Sequence[str],
    split: str | None,
    output: Output | None,
    official: OfficialOptions,
    jobs: int | None,
) -> Result:
    requests = members(recipe, sorted(set(forms)), shared)
    # The scorer names what is missing now, not after days of training.
    scoring = EvaluateRequest(split, official=OfficialScorer(official), device=shared.device)
    if split and split not in (splits := {item.split for item in dataset.corpus.items}):
        raise AacpipeError(f"{dataset.path} has no split '{split}' with audio. {suggestion(split, splits)}")
    plans = [request.plan(workspace, dataset) for request in requests]
    update_inputs(plans[0], jobs)
    records = {}
    for number, plan in enumerate(plans, start=1):
        log.info("Member %d of %d: %s", number, len(plans), plan.run.name)
        records[plan.run.name] = train(plan, renew=True).record

    stem = "-".join(filter(None, [shared.name, recipe, *forms, split]))
    folder = workspace.root / "recipes" / (dataset.id if len(workspace.records()) > 1 else "")
    output = output or Output(folder / f"{stem}.csv", "captions")
    ensemble = evaluate(workspace, list(records), dataset, replace(scoring, output=output))
    summary, scoring = ensemble.summary, replace(scoring, split=ensemble.split)
    is_scored = "intervals" in summary
    rows = {name: evaluate(workspace, [name], dataset, scoring).summary for name in records if is_scored}
    rows["ensemble"] = summary
    parameters = sum(record.parameters for record in records.values())
    is_trained_on = any(ensemble.split in record.training_splits for record in records.values())
    content = {"recipe": recipe, "rows": rows, "parameters": parameters, "trained_on_split": is_trained_on}

    heading = f"{recipe}: {len(records)} members, {parameters / 1e6:.1f} M parameters"
    if not is_scored:
        return Result(content, f"{heading}\n{ensemble.describe()}")
    lines = [f"{heading}, on {summary['clips']:,} clips of '{ensemble.split}'", *_table(rows)]
    lines += not_computed(summary["unavailable"])
    if is_trained_on:
        lines.append(f"The members were trained on '{ensemble.split}', so these scores are far too high.")
    lines += [summary["verdict"], f"The ensemble's predictions are in {output.path}."]
    return Result(content, "\n".join(filter(None, lines)))


def _table(rows: dict[str, dict[str, Any]]) -> list[str]:
    ordered = dict.fromkeys([*_PAPER_ORDER, *METRICS])
    metrics = [metric for metric in ordered if all(metric in scores for scores in rows.values())]
    table = [["× 100", *(title(metric, rows["ensemble"].get("sbert_model")) for metric in metrics)]]
    for name, scores in rows.items():
        table.append([name, *(f"{100 * scores[metric]:.1f}" for metric in metrics)])
        table.append(["  95%", *("–".join(f"{100 * end:.1f}" for end in scores["intervals"][m]) for m in metrics)])
    return aligned(table)
