"""The `compare` command: two systems, each a file of predictions or a run."""

import logging
from dataclasses import replace
from pathlib import Path

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.tasks import TASKS
from ...pipeline.workspace.workspace import Workspace
from ..runs.choice import dataset_for, record_of
from ..runs.evaluations import Evaluation, prediction_names
from ..runs.run import EXPORT_FILE
from ..scoring.captions import compare_captions
from ..scoring.metric import RANDOMISATION_TRIALS
from ..scoring.references import ReferenceFile
from ..scoring.scores import Comparison
from .evaluate import fresh_evaluation
from .score import Rows, ScoreRequest, in_common

log = logging.getLogger(__name__)


def compare(
    workspace: Workspace,
    a: str,
    b: str,
    request: ScoreRequest,
    trials: int = RANDOMISATION_TRIALS,
    device: str = "auto",
) -> Comparison:
    """With a run among them, the references are those of its dataset, unless a file of them is given."""
    runs = [each for each in (a, b) if not _is_table(Path(each))]
    of_runs, given = _predictions_of(workspace, runs, request, device) if runs else ({}, request.read())
    systems = [(each, of_runs[each] if each in runs else given.predictions(Path(each))) for each in (a, b)]
    (one, other), references = in_common(systems, given, request.partial)
    official, seed = request.official, request.seed
    found = compare_captions(one, other, references, task=given.task, official=official, trials=trials, seed=seed)
    return replace(found, missing=len(given.texts) - len(references), names=(a, b) if runs else ("", ""))


def _is_table(path: Path) -> bool:
    if path.suffix.lower() in (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx") and not path.exists():
        raise AacpipeError(f"The file {path} does not exist.")
    return path.exists() and not (path.is_dir() or path.suffix == ".pt" or path.name == EXPORT_FILE)


def _predictions_of(
    workspace: Workspace, runs: list[str], request: ScoreRequest, device: str
) -> tuple[dict[str, Rows], ReferenceFile]:
    named = request.references
    dataset = dataset_for(workspace, record_of(workspace, runs[0]), [named] if named and named.is_dir() else [])
    evaluations: dict[str, Evaluation] = {}
    split = request.split
    for run in runs:
        evaluations[run] = latest = fresh_evaluation(workspace, run, dataset, split, device)
        split = latest.split
        if latest.bias:
            log.warning("The run '%s' %s", run, latest.bias)
    if len(tasks := {each.summary["task"] for each in evaluations.values()}) > 1:
        raise AacpipeError(f"The runs have learned different tasks: {' and '.join(sorted(tasks))}.")
    clips = list(dict.fromkeys(clip for each in evaluations.values() for clip in each.captions))
    names = dict(zip(clips, prediction_names(clips), strict=True))
    rows: dict[str, Rows] = {
        run: [(names[clip], text) for clip, text in each.captions.items()] for run, each in evaluations.items()
    }
    task = request.task or tasks.pop()
    if named and not named.is_dir():
        return rows, replace(request, task=task, split=None).read()
    texts = {names[clip]: list(own) for clip in clips if (own := dataset.listing.texts[clip])}
    if not texts:
        raise AacpipeError(f"The split '{split}' has no references to score against.")
    log.info("The references are the split '%s' of %s.", split, dataset.label)
    return rows, ReferenceFile(dataset.path or dataset.home, TASKS[task], texts)
