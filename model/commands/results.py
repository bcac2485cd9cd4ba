"""The `results` command: the runs' scores side by side, with those that differ only in their seed folded together."""

import json
import logging
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.outputs import Output
from ...pipeline.base.records import Result
from ...pipeline.base.settings import flatten
from ...pipeline.base.tasks import TASKS, Task
from ...pipeline.base.wording import aligned, counted, markdown_table, plain_markdown
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.tables.formats import as_csv
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.workspace import Workspace
from ..runs.choice import chosen_runs, dataset_for
from ..runs.evaluations import Evaluation
from ..runs.manifest import without_paths
from ..runs.record import RunRecord
from ..runs.run import MODEL_FILE, Run, all_runs
from ..scoring.metric import LABEL_METRICS, METRICS, figure, title
from ..scoring.official import OfficialScorer
from .evaluate import fresh_evaluation
from .evaluating import EvaluateRequest

log = logging.getLogger(__name__)

_SEED = "training.seed"
_SEED_IN_A_NAME = re.compile(r"[-_]?(seed[-_]?)?\d+$")
_FORMAT_OF_SUFFIX = {".csv": "csv", ".tsv": "csv", ".md": "markdown", ".tex": "latex", ".json": "json"}
_IN_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "±": r"$\pm$", "–": "--"},
}

System = dict[str, Any]  # one run, or several that differ only in their seed, as --json prints it


@dataclass(frozen=True, eq=False)
class ScoredRun:
    label: str
    model_file: Path
    record: RunRecord | None
    dataset: Dataset
    evaluation: Evaluation

    @property
    def task(self) -> Task:
        return TASKS[self.evaluation.summary["task"]]

    @cached_property
    def captions(self) -> dict[ClipId, str]:
        return self.evaluation.captions

    @cached_property
    def settings(self) -> dict[str, Any]:
        return flatten(asdict(without_paths(self.record.config))) if self.record else {}


def scored_runs(
    workspace: Workspace, names: Sequence[str], request: EvaluateRequest, datasets: Sequence[Path] | Dataset
) -> tuple[list[ScoredRun], list[str]]:
    """Return the named runs with fresh evaluations, or else all that can be evaluated and a note on each other one.

    Runs on one open dataset must share a task and a split. Given paths, each run opens its dataset by `dataset_for`.
    """
    runs: list[ScoredRun] = []
    failures = {}
    chosen, request = chosen_runs(workspace, names), replace(request, official=OfficialScorer.of(request.official))
    for label, name, model_file in chosen:
        try:
            record = Run(model_file.parent).read() if model_file.name == MODEL_FILE else None
            dataset = datasets if isinstance(datasets, Dataset) else dataset_for(workspace, record, datasets)
            run = ScoredRun(label, model_file, record, dataset, fresh_evaluation(workspace, name, dataset, request))
            if isinstance(datasets, Dataset):
                if runs and run.task is not runs[0].task:
                    raise AacpipeError(
                        f"'{label}' has learned another task than '{runs[0].label}', and needs its own report."
                    )
                request = replace(request, split=run.evaluation.split)
            elif "intervals" not in run.evaluation.summary:
                raise AacpipeError(f"The split '{run.evaluation.split}' has no references to score against.")
            runs.append(run)
        except AacpipeError as error:
            if names:
                raise
            failures[label] = error
    if not runs:
        raise next(iter(failures.values()))
    return runs, [f"The run '{label}' is left out. {error}" for label, error in failures.items()]


def results(
    workspace: Workspace,
    datasets: Sequence[Path],
    runs: Sequence[str],
    request: EvaluateRequest,
    format: str | None = None,
    output: Output | None = None,
) -> Result:
    """Tabulate the runs, each scored on its own dataset unless one is named."""
    scored, notes = scored_runs(workspace, runs, request, datasets)
    if not runs:
        untrained = (run.name for run in all_runs(workspace) if not (run.model_file.exists() or run.old_number))
        notes += (f"The run '{name}' is left out, as it has no model yet." for name in untrained)
    groups = _group_seeds(scored)
    notes += (note for group in groups for note in _caveats(group))
    differing = _differing_settings([group[0].settings for group in groups if group[0].record])
    systems = [_system(name, group, differing) for name, group in zip(_group_names(groups), groups, strict=True)]

    content, path = {"systems": systems, "notes": notes}, output.path if output else Path()
    format = format or _FORMAT_OF_SUFFIX.get(path.suffix.lower(), "text")
    if format == "json":
        text = json.dumps(content)
    elif format == "csv":
        text = _as_csv(systems, path)
        for note in notes:  # CSV has no place for them
            log.warning("%s", note)
    else:
        text = _as_tables(systems, notes, format)
    if output:
        output.write(f"{text}\n".encode(errors="backslashreplace"))
    return Result(content, f"Wrote the table to {path}." if output else text)


def _group_seeds(runs: list[ScoredRun]) -> list[list[ScoredRun]]:
    groups: list[list[ScoredRun]] = []
    for run in sorted(runs, key=lambda run: "-seed" not in run.label):  # a plain run must not split those of --seeds
        if group := next((group for group in groups if all(_is_another_seed(run, other) for other in group)), None):
            group.append(run)
        else:
            groups.append([run])
    return sorted(groups, key=lambda group: min(map(runs.index, group)))


def _is_another_seed(run: ScoredRun, other: ScoredRun) -> bool:
    def all_but_the_seed(record: RunRecord, evaluation: Evaluation) -> object:
        settings = flatten(record.config.identity) | {_SEED: None}
        inputs = [replace(of, labels=of.labels or "") for of in (record.inputs, evaluation.inputs)]
        return settings, inputs, record.finished or record.step, evaluation.split

    if not (run.record and other.record) or run.settings[_SEED] == other.settings[_SEED]:
        return False
    return all_but_the_seed(run.record, run.evaluation) == all_but_the_seed(other.record, other.evaluation)


def _group_names(groups: list[list[ScoredRun]]) -> list[str]:
    """Name each group by what its runs' names share, if that tells it from the others, and else by all of them."""
    full_names, short_names = [", ".join(run.label for run in group) for group in groups], []
    for group, full in zip(groups, full_names, strict=True):
        stems = {_SEED_IN_A_NAME.sub("", run.label) for run in group}
        short_names.append(stems.pop() if len(stems) == 1 and len(group) > 1 else full)
    pairs = zip(short_names, full_names, strict=True)
    return [short if short and short_names.count(short) == 1 else full for short, full in pairs]


def _differing_settings(configs: list[dict[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for config in configs for key in config if key not in (_SEED, "features.encoder_key"))
    return [key for key in keys if len({json.dumps(config.get(key)) for config in configs}) > 1]


def _system(name: str, group: list[ScoredRun], differing: list[str]) -> System:
    first, scores = group[0], {}
    for metric in _shared_metrics(group):
        values = [run.evaluation.summary[metric] for run in group]
        deviation = statistics.stdev(values) if len(values) > 1 else None
        scores[metric] = {"mean": statistics.fmean(values), "deviation": deviation, "values": values}
    return {
        "name": name,
        "runs": [run.label for run in group],
        "seeds": [run.settings[_SEED] for run in group if run.record],
        "dataset": first.dataset.label,
        "split": first.evaluation.split,
        "clips": first.evaluation.summary["clips"],
        "scores": scores,
        "has_captions": first.evaluation.summary.get("has_captions", True),
        "sbert_model": first.evaluation.summary["sbert_model"] if "sbert_sim" in scores else None,
        "settings": {key: first.settings[key] for key in differing if key in first.settings},
    }


def _shared_metrics(group: list[ScoredRun]) -> list[str]:
    summaries = [run.evaluation.summary for run in group]
    shared = [metric for metric in (*METRICS, "vocabulary") if all(metric in summary for summary in summaries)]
    has_one_model = len({summary.get("sbert_model") for summary in summaries}) == 1
    return [metric for metric in shared if metric != "sbert_sim" or has_one_model]


def _caveats(group: list[ScoredRun]) -> Iterator[str]:
    for run in group:
        if run.record and not run.record.finished:
            yield f"The run '{run.label}' stands at step {run.record.step:,} of {run.record.total_steps:,}."
        if missing := run.evaluation.summary.get("missing"):
            yield f"The scores of '{run.label}' leave out {counted(missing, 'clip')} without usable features."
        if run.evaluation.bias:
            yield f"The run '{run.label}' {run.evaluation.bias}"
        if verdict := run.evaluation.summary["verdict"]:
            yield f"{run.label}: {verdict}"
    metrics = {metric for run in group for metric in run.evaluation.summary["intervals"]}
    if partial := sorted(metrics - set(_shared_metrics(group))):
        yield f"Not every seed of '{group[0].label}' has {', '.join(partial)}. Give `results` that metric's option."


def _as_csv(systems: list[System], path: Path) -> str:
    metrics, keys = _columns(systems)
    header = ["name", "runs", "seeds", "dataset", "split", "clips"]
    header += (f"{metric}{end}" for metric in metrics for end in ("", "_deviation"))
    rows = []
    for system in systems:
        row = [system["name"], len(system["runs"]), " ".join(map(str, system["seeds"]))]
        row += system["dataset"], system["split"], system["clips"]
        row += (system["scores"].get(metric, {}).get(key) for metric in metrics for key in ("mean", "deviation"))
        rows.append([*row, system["sbert_model"], *(_setting(system, key) for key in keys)])
    return as_csv([*header, "sbert_model", *keys], rows, name=path).decode().rstrip("\n")


def _as_tables(systems: list[System], notes: list[str], format: str) -> str:
    """Return a table of the scores, one of the settings that differ, and the notes, as text, Markdown or LaTeX."""
    (metrics, keys), names = _columns(systems), [system["name"] for system in systems]
    scores = [
        ["", *names],
        ["Runs", *(str(len(system["runs"])) for system in systems)],
        ["Scored on", *(f"{system['dataset']}/{system['split']}" for system in systems)],
    ]
    sbert_models = list(dict.fromkeys(system["sbert_model"] for system in systems if system["sbert_model"]))
    for metric in metrics:
        for model in sbert_models if metric == "sbert_sim" else [None]:
            label = title(metric, model) if metric in METRICS else "Vocabulary"
            if set(cells := [_score(system, metric, model) for system in systems]) != {"–"}:
                scores.append([label, *cells])
    settings = [[key, *(_setting(system, key) or "–" for system in systems)] for key in keys]
    if any(len(system["runs"]) > 1 for system in systems):
        notes = ["A figure with ± is the mean and the sample standard deviation over seeds.", *notes]

    if format == "text":  # a terminal is narrow, so each system is a column
        lines = aligned(scores + settings)
        return "\n\n".join("\n".join(block) for block in (lines[: len(scores)], lines[len(scores) :], notes) if block)
    as_table, as_note = (markdown_table, plain_markdown) if format == "markdown" else (_latex_table, _plain_latex)
    tables = [as_table(list(zip(*scores, strict=True)))]
    if settings:
        tables.append(as_table([["Setting", *names], *settings]))
    return "\n\n".join([*tables, *map(as_note, notes)])


def _columns(systems: list[System]) -> tuple[list[str], list[str]]:
    """Return the metrics and the settings that any system has."""
    metrics = [metric for metric in (*METRICS, "vocabulary") if any(metric in system["scores"] for system in systems)]
    return metrics, list(dict.fromkeys(key for system in systems for key in system["settings"]))


def _score(system: System, metric: str, sbert_model: str | None) -> str:
    is_shown = metric in system["scores"] and (system["has_captions"] or metric in LABEL_METRICS)
    if not is_shown or sbert_model not in (None, system["sbert_model"]):
        return "–"
    mean, deviation = system["scores"][metric]["mean"], system["scores"][metric]["deviation"]
    numbers = [mean] if deviation is None else [mean, deviation]
    return " ± ".join(figure(metric, number, 3) if metric in METRICS else f"{number:.0f}" for number in numbers)


def _setting(system: System, key: str) -> str:
    value = system["settings"].get(key, "")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _latex_table(rows: Sequence[Sequence[str]]) -> str:
    header, *body = (" & ".join(map(_plain_latex, row)) + r" \\" for row in rows)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"])


def _plain_latex(text: str) -> str:
    return re.sub(r"\s+", " ", text).translate(str.maketrans(_IN_LATEX))
