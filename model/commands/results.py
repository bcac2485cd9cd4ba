"""The `results` command: the runs' scores side by side, with those that differ only in their seed folded together."""

import json
import logging
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.outputs import Output
from ...pipeline.base.settings import flatten
from ...pipeline.base.wording import counted
from ...pipeline.workspace.workspace import Workspace
from ..runs.choice import Chosen, chosen_runs, dataset_for
from ..runs.evaluations import Evaluation
from ..runs.manifest import without_paths
from ..runs.record import RunRecord
from ..runs.run import MODEL_FILE, Run, all_runs
from ..scoring.metric import METRICS
from ..scoring.official import OfficialOptions, OfficialScorer
from .evaluate import fresh_evaluation
from .results_formats import FORMAT_OF_SUFFIX, Figure, ResultsTable, System

log = logging.getLogger(__name__)

_SEED = "training.seed"
_SEED_IN_A_NAME = re.compile(r"[-_]?(seed[-_]?)?\d+$")


@dataclass(frozen=True)
class ResultsRequest:
    runs: Sequence[str] = ()  # by default, all that have a model and are not set aside
    split: str | None = None
    format: str | None = None
    output: Output | None = None
    official: OfficialOptions | None = None
    device: str = "auto"


@dataclass(frozen=True, eq=False)
class _Scored:
    label: str
    record: RunRecord | None
    dataset: str
    evaluation: Evaluation

    @cached_property
    def settings(self) -> dict[str, Any]:
        return flatten(asdict(without_paths(self.record.config))) if self.record else {}

    def is_another_seed_of(self, other: "_Scored") -> bool:
        return bool(self.record) and self._system == other._system and self.settings[_SEED] != other.settings[_SEED]

    @property
    def _system(self) -> object:
        if not (record := self.record):
            return None
        progress, scored_on = record.finished or record.step, (self.evaluation.split, self.evaluation.inputs)
        return flatten(record.config.identity) | {_SEED: None}, record.inputs, progress, scored_on


def results(workspace: Workspace, datasets: Sequence[Path], request: ResultsRequest) -> ResultsTable:
    """Each run is scored on its own dataset, unless one is named. An evaluation that is lacking or stale is made."""
    chosen, scorer = chosen_runs(workspace, request.runs), OfficialScorer(request.official)
    scored, notes = [], []
    for each in chosen:
        try:
            scored.append(_scored(workspace, each, datasets, request, scorer))
        except AacpipeError as error:
            if request.runs or (not scored and each is chosen[-1]):
                raise
            notes.append(f"The run '{each.label}' is left out. {error}")
    if not request.runs:
        without = (run.name for run in all_runs(workspace) if not (run.model_file.exists() or run.old_number))
        notes += (f"The run '{name}' is left out, as it has no model yet." for name in without)

    groups: list[list[_Scored]] = []
    for one in sorted(scored, key=lambda each: "-seed" not in each.label):  # a plain run must not split those
        if group := next((group for group in groups if all(map(one.is_another_seed_of, group))), None):
            group.append(one)
        else:
            groups.append([one])
    groups.sort(key=lambda group: min(map(scored.index, group)))
    notes += (note for group in groups for note in _caveats(group))
    names, differing = _names(groups), _differing_settings(groups)
    systems = [_system(name, group, differing) for name, group in zip(names, groups, strict=True)]
    output = request.output
    table = ResultsTable(
        systems, notes, request.format or FORMAT_OF_SUFFIX.get(output.path.suffix.lower() if output else "", "text")
    )
    for note in notes if table.format == "csv" else ():  # which has no place for them
        log.warning("%s", note)
    return table.written_to(output) if output else table


def _scored(
    workspace: Workspace, run: Chosen, datasets: Sequence[Path], request: ResultsRequest, scorer: OfficialScorer
) -> _Scored:
    record = Run(run.model_file.parent).read() if run.model_file.name == MODEL_FILE else None
    dataset = dataset_for(workspace, record, datasets)
    evaluation = fresh_evaluation(workspace, run.name, dataset, request.split, request.device, scorer)
    if "intervals" not in evaluation.summary:
        raise AacpipeError(f"The split '{evaluation.split}' has no references to score against.")
    return _Scored(run.label, record, dataset.label, evaluation)


def _names(groups: list[list[_Scored]]) -> list[str]:
    """What the names of a group's runs share, if that tells it from the others."""
    stems = [{_SEED_IN_A_NAME.sub("", each.label) for each in group} for group in groups]
    listed = [", ".join(each.label for each in group) for group in groups]
    short = [
        min(own) if len(own) == 1 and group[1:] else full
        for own, group, full in zip(stems, groups, listed, strict=True)
    ]
    return [name if name and short.count(name) == 1 else full for name, full in zip(short, listed, strict=True)]


def _differing_settings(groups: list[list[_Scored]]) -> list[str]:
    known = [group[0].settings for group in groups if group[0].record]
    keys = [
        key
        for key in dict.fromkeys(key for each in known for key in each)
        if key not in (_SEED, "features.encoder_key")
    ]
    return [key for key in keys if len({json.dumps(each.get(key)) for each in known}) > 1]


def _system(name: str, group: list[_Scored], differing: list[str]) -> System:
    first, summaries = group[0], [each.evaluation.summary for each in group]
    scores = {}
    for metric in _shared_metrics(group):
        values = [each[metric] for each in summaries]
        scores[metric] = Figure(statistics.fmean(values), statistics.stdev(values) if values[1:] else None, values)
    return System(
        name=name,
        runs=[each.label for each in group],
        seeds=[each.settings[_SEED] for each in group if each.record],
        dataset=first.dataset,
        split=first.evaluation.split,
        clips=summaries[0]["clips"],
        scores=scores,
        sbert_model=summaries[0]["sbert_model"] if "sbert_sim" in scores else None,
        settings={key: first.settings[key] for key in differing if key in first.settings},
    )


def _shared_metrics(group: list[_Scored]) -> list[str]:
    summaries = [each.evaluation.summary for each in group]
    shared = [metric for metric in (*METRICS, "vocabulary") if all(metric in each for each in summaries)]
    has_one_model = len({each.get("sbert_model") for each in summaries}) == 1
    return [metric for metric in shared if metric != "sbert_sim" or has_one_model]


def _caveats(group: list[_Scored]) -> Iterator[str]:
    for each in group:
        record, evaluation = each.record, each.evaluation
        if record and not record.finished:
            yield f"The run '{each.label}' stands at step {record.step:,} of {record.total_steps:,}."
        if missing := evaluation.summary["missing"]:
            yield f"The scores of '{each.label}' leave out {counted(missing, 'clip')} without usable features."
        if evaluation.bias:
            yield f"The run '{each.label}' {evaluation.bias}"
        if verdict := evaluation.summary["verdict"]:
            yield f"{each.label}: {verdict}"
    had = {metric for each in group for metric in each.evaluation.summary["intervals"]}
    if partial := sorted(had - set(_shared_metrics(group))):
        yield f"Not every seed of '{group[0].label}' has {', '.join(partial)}. Give `results` that metric's option."
