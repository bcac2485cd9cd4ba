"""The `tune` command: random search, with a time budget for each trial (CFE paper, section 3.1).

A trial is a run of its own, outside `runs/`, and is judged on the validation data alone.
"""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ...pipeline.base.atomic import sole_writer
from ...pipeline.base.devices import choose_device
from ...pipeline.base.errors import AacpipeError, OutOfMemory
from ...pipeline.base.outputs import Output
from ...pipeline.base.records import Result, read_record, write_record
from ...pipeline.base.settings import differences, flatten
from ...pipeline.base.wording import aligned, counted
from ...pipeline.corpora.columns import TableOptions
from ...pipeline.workspace.workspace import Workspace
from ..config.preset_files import as_config_file
from ..config.settings import Config, UnsuitableSettings
from ..config.space import Space, draw, read_space, with_values
from ..runs.choice import dataset_for
from ..runs.record import Fingerprints, stored_config
from ..runs.run import Run
from ..scoring.metric import METRICS, figure, title
from ..training.data import TrainingData
from .run import update_inputs
from .train import inputs_of, train
from .train_request import Plan, Search, TrainRequest, default_preset

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    number: int
    values: dict[str, Any]
    steps: int = 0
    score: float | None = None  # the task's main metric
    word_loss: float | None = None
    failure: str = ""
    verdict: str = ""


def tune(
    workspace: Workspace,
    request: TrainRequest,
    datasets: Sequence[Path],
    table: TableOptions,
    space_file: Path,
    trials: int,
    minutes: float,
    output: Output | None,
    jobs: int | None,
) -> Result:
    """Add trials until there are enough. The best config so far is written after each."""
    dataset = workspace.dataset(datasets, table if datasets else None)
    folder = workspace.tunings / request.run(workspace, dataset.task).name
    if not datasets:  # a search that goes on keeps its dataset
        dataset = dataset_for(workspace, Run(folder / "trial-1").read())
    output = output or Output(folder / "best.toml", "settings")
    stored = read_record(folder / "trials.json") if any(folder.glob("trial-*")) else None
    begun = stored_config(stored["config"], folder) if stored else None
    plan = replace(request, max_seconds=60 * minutes).plan(workspace, dataset, Search(begun, Run(folder / "trial-1")))
    space = read_space(space_file, plan.config)
    if datasets:
        plan, _ = update_inputs(plan, jobs)
    base, data = plan.config, TrainingData.read(dataset, plan.config)
    terms = {"config": asdict(base), "space": space, "minutes": minutes, "inputs": asdict(inputs_of(plan, data))}

    with sole_writer(folder, wait=False):
        done = _earlier_trials(folder, terms, base)
        while True:
            write_record(folder / "trials.json", terms | {"trials": list(map(asdict, done))})
            if best := _best(done, base.task.metric):
                chosen = with_values(base, best.values, origin=str(folder))
                heading = f"# The best settings that `aacpipe tune` found, in trial {best.number}.\n"
                output.write((heading + as_config_file(chosen, request.preset or default_preset(base.task))).encode())
            if len(done) >= trials:
                break
            run = Run(folder / f"trial-{len(done) + 1}")
            values = _values_of(run, space) or draw(space, base.training.seed, [trial.values for trial in done])
            if not values:
                log.warning("The space has no other settings than the %s so far.", counted(len(done), "trial"))
                break
            trial = Trial(len(done) + 1, values)
            listed = ", ".join(f"{key}={value}" for key, value in values.items())
            log.info("Trial %d of %d: %s", trial.number, trials, listed)
            done.append(_attempt(replace(plan, run=run), trial, data))
    if not best:
        raise AacpipeError(f"All {counted(len(done), 'trial')} failed. The last: {done[-1].failure}")
    return _result(done, best, base.task.metric, output.path)


def _values_of(trial: Run, space: Space) -> dict[str, Any]:
    """Return the values of a trial that has begun, which goes on with them."""
    settings = flatten(asdict(trial.config)) if trial.config else {}
    return {key: settings[key] for key in sorted(space) if settings}


def _best(trials: list[Trial], metric: str) -> Trial | None:
    """Return the best trial. The word loss breaks ties, as between trials too short to score above 0."""
    sign = 1 if METRICS[metric].lower_is_better else -1
    scored = [trial for trial in trials if not trial.failure]
    return min(scored, key=lambda trial: (sign * (trial.score or 0), trial.word_loss), default=None)


def _result(trials: list[Trial], best: Trial, metric: str, config: Path) -> Result:
    rows = [["trial", title(metric), "word loss", "steps", *(key.rpartition(".")[2] for key in best.values)]]
    for trial in trials:
        name = f"{trial.number} (best)" if trial is best and not trial.verdict else str(trial.number)
        scores = ["failed", ""] if trial.score is None else [figure(metric, trial.score), f"{trial.word_loss:.3f}"]
        rows.append([name, *scores, f"{trial.steps:,}", *(str(trial.values[key]) for key in best.values)])
    advice = best.verdict or f"Train the best with --config {config}."
    content = {"metric": metric, "trials": list(map(asdict, trials)), "config": str(config), "best": asdict(best)}
    return Result(content, "\n".join([*aligned(rows), f"The scores are of validation. {advice}"]))


def _earlier_trials(folder: Path, terms: dict[str, Any], base: Config) -> list[Trial]:
    """Return the trials of a search that goes on, which must have been made on the same terms."""
    earlier = read_record(folder / "trials.json")
    if not earlier or not any(folder.glob("trial-*")):
        return []
    trials = [Trial(**trial) for trial in earlier.pop("trials")]
    earlier["config"] = stored_config(earlier["config"], folder).identity
    now = terms | {"config": base.identity}
    of_data = Fingerprints(**earlier.pop("inputs")).changes(Fingerprints(**now.pop("inputs")), base.task)
    if changes := list(filter(None, [*differences(earlier, now), of_data])):
        raise AacpipeError(
            f"The search in {folder} began on other terms, so its trials would not compare: {'; '.join(changes)}. "
            "Give this one another --name."
        )
    return trials


def _attempt(plan: Plan, trial: Trial, data: TrainingData) -> Trial:
    """Train and score a trial. Settings that don't go together, diverge or exhaust a GPU fail it alone."""
    from ..inference.models import TrainedModel
    from ..training.validation import decoded_scores

    try:
        config = with_values(plan.config, trial.values, origin=f"trial {trial.number}")
    except AacpipeError as error:
        return _failed(trial, error)
    try:
        record = train(replace(plan, config=config)).record
    except (UnsuitableSettings, OutOfMemory) as error:
        return _failed(trial, error)
    assert record.best, "a run that stops is validated"
    model = TrainedModel.read(plan.run.model_file, choose_device(plan.request.device))
    score = decoded_scores(model, data)[plan.config.task.metric]
    return replace(trial, steps=record.step, score=score, word_loss=record.best.word_loss, verdict=record.verdict)


def _failed(trial: Trial, error: AacpipeError) -> Trial:
    cause = str(error).split(". ")[0].removesuffix(".") + "."  # its advice is for a run of one's own
    log.warning("Trial %d failed. %s", trial.number, cause)
    return replace(trial, failure=cause)
