"""The `run` and `demo` commands: every stage that is stale, in order."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, replace
from typing import Any

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.progress import without_warnings
from ...pipeline.base.records import Result
from ...pipeline.base.settings import differences, merge
from ...pipeline.base.wording import counted
from ...pipeline.features.kinds import Features
from ...pipeline.stages.build_vocab import build_vocab, training_split_of
from ...pipeline.stages.extract import MISSING, ExtractRequest, extract_for_training, require_some_input
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.workspace import Workspace
from ..runs.choice import seeds_of
from ..runs.run import Run
from ..training.group import Group
from .evaluate import fresh_evaluation
from .evaluating import EvaluateRequest
from .results import results
from .train import train
from .train_request import Plan, TrainRequest

log = logging.getLogger(__name__)

_DEMO_DATASET = "demo-dataset"
_DEMO_CLIPS = {"development": 400, "validation": 40, "evaluation": 60}
_DEMO_SHOWN = 8


def run_stages(
    workspace: Workspace, dataset: Dataset, request: TrainRequest, seeds: int | None = None, jobs: int | None = None
) -> Result:
    """Bring a run up to date. With `seeds`, do that many as NAME-seedN, counting up from the request's seed."""
    summaries, trainings, scoring = [], [], EvaluateRequest(device=request.device)
    for member in _seed_plans(workspace, dataset, request, seeds) if seeds else [request.plan(workspace, dataset)]:
        member, summary = update_inputs(member, jobs)
        trained = train(member, renew=True)
        # Examples get their own captions, so scores on them tell nothing.
        splits = {split for split, _ in dataset.listing.digests}
        is_untested = trained.record.is_by_example and splits.issubset(trained.record.training_splits)
        with without_warnings() if is_untested else nullcontext():
            evaluation = fresh_evaluation(workspace, member.run.name, dataset, scoring)
        summaries.append(summary | {"train": trained.as_json(), "evaluate": evaluation.summary})
        trainings.append(trained.describe())
    content, scores = summaries[0], evaluation.describe()
    if seeds:
        table = results(workspace, (), [summary["train"]["run"] for summary in summaries], scoring)
        content, scores = {"runs": summaries, "results": table.as_json()}, table.describe()
    if is_untested:
        command = workspace.command("evaluate", "DATASET", "--run", member.run.name)
        scores = f"To test it, label some other recordings of these sounds, and run {command}."
    paragraphs = ["\n".join(trainings), scores, "\n".join(_bad_clips(dataset, member.config.features))]
    return Result(content, "\n\n".join(filter(None, paragraphs)))


def _seed_plans(workspace: Workspace, dataset: Dataset, request: TrainRequest, seeds: int) -> Iterator[Plan]:
    """Yield each seed's plan, once the one before it is trained."""
    plan = replace(request, restart=True).plan(workspace, dataset)  # a run of the plain name is not continued
    first = plan.config.training.seed
    members = [Run.named(workspace, f"{plan.run.name}-seed{seed}") for seed in range(first, first + seeds)]
    elders = [run for run in (plan.run, *seeds_of(workspace, plan.run.name)) if run.config]
    if elders and plan.request.is_default and not request.assignments and not all(run.config for run in members):
        raise AacpipeError(
            f"New seeds don't inherit from '{elders[0].name}'. Give the options that it was trained with."
        )
    for seed, member in enumerate(members, first):
        log.info("Seed %d, run %d of %d.", seed, seed - first + 1, seeds)
        of_seed = replace(plan.request, name=member.name, seed=seed, restart=request.restart).plan(workspace, dataset)
        eldest = members[0].config if seed > first else None
        settings = merge(of_seed.config.identity, {"training": {"seed": first}})
        if changes := eldest and differences(eldest.identity, settings):
            raise AacpipeError(
                f"'{member.name}' would differ from '{members[0].name}': {'; '.join(changes)}. "
                "Give the options that it was trained with, or another --name."
            )
        yield of_seed


def update_inputs(plan: Plan, jobs: int | None) -> tuple[Plan, dict[str, Any]]:
    """Update the features and vocabularies. Return the plan with what `extract` found out, and the stages' results."""
    if Group.from_environment().size > 1:
        raise AacpipeError("Only `train` runs under torchrun. Run `extract` and `build-vocab` first, on their own.")
    dataset, config = plan.dataset, plan.config
    dataset.corpus.require_medium_of(config.task)
    training_split_of(dataset.corpus)  # a dataset without one is refused before it becomes the one last used
    request = ExtractRequest(jobs=jobs, device=plan.request.device)
    is_fine_tuning = bool(config.training.init)
    extracted = extract_for_training(dataset, config.features, request, is_fine_tuning=is_fine_tuning)
    require_some_input(extracted, dataset)
    log.info(extracted.describe())
    vocabulary = build_vocab(dataset, config.text, is_fine_tuning=is_fine_tuning)
    log.info(vocabulary.describe())
    summary = {"extract": extracted.as_json(), "build-vocab": asdict(vocabulary)}
    return replace(plan, config=replace(config, features=extracted.settings)), summary


def _bad_clips(dataset: Dataset, features: Features) -> Iterator[str]:
    reasons = {"missing": f"without an {features.file_noun} file", "failed": f"with unusable {features.inputs_noun}"}
    for part in dataset.parts.values() or [dataset]:
        feature_set = part.feature_set(features.name)
        problems = (entry.problem for entry in feature_set.entries.values() if entry.problem)
        counts = Counter("missing" if problem == MISSING else "failed" for problem in problems)
        for name in filter(counts.get, reasons):
            table = feature_set.index_file.with_name(f"{name}.csv")
            yield f"Left out {counted(counts[name], dataset.task.item)} {reasons[name]}, listed in {table}."


def demo(workspace: Workspace, device: str) -> Result:
    """Do every stage on sounds that are computed here, and show how well the model names them."""
    from ...pipeline.compose.synthetic import SOUNDS, make_synthetic_dataset
    from ..listening.model import load

    if any(record.name != _DEMO_DATASET for record in workspace.records().values()):
        workspace = Workspace(workspace.root / "demo")  # so that the user's dataset stays the one last used
    folder = workspace.root / _DEMO_DATASET
    log.info("Making %d clips in %s. Their sounds and captions are synthetic.", sum(_DEMO_CLIPS.values()), folder)
    contents = make_synthetic_dataset(folder, _DEMO_CLIPS)
    stages = run_stages(workspace, workspace.dataset([folder]), TrainRequest("demo", device=device))

    tests = {folder / split / name: sounds for (split, name), sounds in contents.items() if split == "evaluation"}
    captions = load("demo", artifacts=workspace.root, device=device).caption(list(tests))
    rows, right = [("clip", "what is in it", "the model's caption")], 0
    for (path, sounds), caption in zip(tests.items(), captions, strict=True):
        rows.append((path.name, ", then ".join(sounds), caption))
        right += [word for word in caption.split() if word in SOUNDS] == sounds
    lines = [
        stages.describe(),
        "\nSynthetic clips that the model never trained on:",
        *(f"  {name:10}{sounds:21}{caption}" for name, sounds, caption in rows[: 1 + _DEMO_SHOWN]),
        f"{right} of {len(tests)} captions name the right sounds in the right order.",
        f"\nTry {workspace.command('caption', next(iter(tests)), '--run', 'demo')}.",
        "This model knows six synthetic sounds. For real ones: `aacpipe run DATASET --preset compact`.",
    ]
    return Result(stages, "\n".join(lines))
