"""What the page's script is given: scores, curves, clips and caveats, as plain values that JSON can hold."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...pipeline.base.paths import before_any_path, shortened
from ...pipeline.base.settings import flatten
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.base.wording import counted
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.workspace.dataset import Dataset
from ..runs.manifest import without_paths
from ..runs.metrics import read_metrics
from ..scoring.captions import FEW_CLIPS, compare_captions
from ..scoring.metric import METRICS, title
from ..scoring.transcripts import BY_CHARACTER_NOTE
from .pictures import Shown
from .results import Results, RunResult
from .sound import Sound

MAX_POINTS = 200  # of a curve; more steps than this are averaged in stretches, which also calms the noise


def page_content(dataset: Dataset, results: Results, shown: Mapping[ClipId, Shown], sound: Sound) -> dict[str, Any]:
    """Gather all that the page shows. It is meant to be passed on, so only its links tell where any file lies."""
    results, names = _without_paths(results), shortened(name for _, name in results.references)
    runs, task = [_run(result, results) for result in results.runs], results.task
    curves = dict.fromkeys(name for run in runs for name in run["curves"])
    pooled = len({split for split, _ in results.references}) > 1
    clips = [
        {
            "name": f"{clip[0]}/{names[clip[1]]}" if pooled else names[clip[1]],
            "seconds": shown[clip].seconds,
            "sentence": shown[clip].sentence,
            "attention": shown[clip].attention,
            "references": list(references),
            "captions": [run.captions.get(clip) for run in results.runs],
            "scores": [round(run.clip_scores[clip], 4) if clip in run.clip_scores else None for run in results.runs],
            "confidences": [run.confidences.get(clip) for run in results.runs],
            "link": sound.links.get(clip),
            "start": sound.starts.get(clip),
            "excerpt": sound.excerpts.get(clip),
            "silence": sound.silences.get(clip),
        }
        for clip, references in results.references.items()
    ]
    return {
        "dataset": dataset.name,
        "split": results.split,
        "task": {
            **{key: getattr(task, key) for key in ("name", "medium", "item", "label")},
            "metric": title(task.metric),
            "lowerIsBetter": METRICS[task.metric].lower_is_better,
        },
        "caveats": list(split_caveats(results)),
        "soundNotes": sound.notes,
        "metrics": _metrics(runs),
        "curves": [{"key": name, "title": curve_title(name), "main": is_main_curve(name)} for name in curves],
        "runs": runs,
        "baselines": _baselines(results),
        "clips": clips,
    }


def _without_paths(results: Results) -> Results:
    """Shorten the names of runs and sentence models that were given by absolute paths, and errors that hold one."""
    labels = shortened(run.label for run in results.runs)
    models = shortened(run.evaluation.summary.get("sbert_model") or "" for run in results.runs)
    runs = []
    for run in results.runs:
        summary = run.evaluation.summary | {"sbert_model": models.get(run.evaluation.summary.get("sbert_model", ""))}
        runs.append(replace(run, label=labels[run.label], evaluation=replace(run.evaluation, summary=summary)))
    return replace(results, runs=runs, left_out=list(map(before_any_path, results.left_out)))


def _run(result: RunResult, results: Results) -> dict[str, Any]:
    record = result.record
    return {
        "name": result.label,
        "caveats": list(run_caveats(result)),
        "scores": _scores(result.evaluation.summary),
        "gaps": _gaps(result, results),
        "isCalibrated": result.evaluation.is_calibrated,
        "curves": read_curves(result.run.metrics_file) if result.run else {},
        "training": record
        and {
            "steps": record.step,
            "clips": record.training_clips,
            "parameters": record.parameters,
            "bestStep": record.best_step,
            "settings": flatten(asdict(without_paths(record.config))),
        },
    }


def _metrics(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    keys = sorted({key for run in runs for key in run["scores"]})
    return [
        {"key": key, "title": title(metric, key.partition(" ")[2]), "lowerIsBetter": display.lower_is_better}
        for metric, display in METRICS.items()
        for key in keys
        if key.partition(" ")[0] == metric
    ]


def _gaps(result: RunResult, results: Results) -> dict[str, dict[str, float | None]]:
    """To the first run, if both were scored on the same clips. Metrics that the texts alone decide get a p-value."""
    first = results.runs[0]
    if result is first or not result.clip_scores or result.clip_scores.keys() != first.clip_scores.keys():
        return {}
    a, b = ({repr(clip): each.captions[clip] for clip in result.clip_scores} for each in (first, result))
    references = {repr(clip): results.references[clip] for clip in result.clip_scores}
    p_values = compare_captions(a, b, references, task=results.task).p_values
    theirs, own = _scores(first.evaluation.summary), _scores(result.evaluation.summary)
    return {
        key: {"by": own[key]["value"] - theirs[key]["value"], "p": p_values.get(key)} for key in own if key in theirs
    }


def _baselines(results: Results) -> list[dict[str, Any]]:
    """The constant caption is the same for all runs."""
    each = {run.label: own for run in results.runs if (own := run.evaluation.summary.get("baselines"))}
    rows = [("Best constant caption", own["constant"]["caption"], own["constant"]) for own in each.values()][:1]
    rows += (("Shuffled captions", label, own["shuffled"]) for label, own in each.items())
    return [{"name": name, "detail": detail, "scores": _scores(summary)} for name, detail, summary in rows]


def _scores(summary: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """Similarities by different models are different metrics."""
    keys = {"sbert_sim": f"sbert_sim {summary.get('sbert_model')}"}
    intervals = summary.get("intervals", {}).items()
    return {keys.get(key, key): {"value": summary[key], "low": low, "high": high} for key, (low, high) in intervals}


def split_caveats(results: Results) -> Iterator[str]:
    scored = sum(map(bool, results.references.values()))
    if not scored:
        yield f"The split has no {results.task.label}s to score against."
    elif scored < FEW_CLIPS and results.task is CAPTIONING:
        yield f"CIDEr-D means little on {counted(scored, 'clip')}: it weighs words by their rarity among them."
    if results.runs[0].evaluation.summary.get("by_character"):
        yield BY_CHARACTER_NOTE
    if any(len(run.captions) != len(results.references) for run in results.runs):
        yield "The runs did not all caption the same clips, so their scores can't be compared."
    yield from results.left_out


def run_caveats(result: RunResult) -> Iterator[str]:
    if missing := result.evaluation.summary.get("missing"):
        yield f"Its scores leave out {counted(missing, result.task.item)} without usable {result.task.inputs}."
    record = result.record
    yield from filter(None, [record and record.verdict, result.evaluation.summary["verdict"]])
    if not record:
        yield "It comes without a record of its training, so it may have been trained on these clips."
        return
    if record.diverged_at:
        yield f"Its training diverged at step {record.diverged_at:,}."
    elif not record.finished:
        yield f"Its training stands at step {record.step:,} of {record.total_steps:,}."
    if bias := result.evaluation.bias:
        yield f"It {bias}"


def read_curves(path: Path) -> dict[str, list[tuple[float, float]]]:
    """Return each metric's (step, value) points."""
    series = defaultdict(list)
    for entry in read_metrics(path):
        for name, value in entry.items():
            if name != "step" and isinstance(value, int | float) and math.isfinite(value):
                series[name].append((entry["step"], value))
    return {name: _thinned(np.array(points, float)) for name, points in series.items()}


def curve_title(name: str) -> str:
    words = "training loss" if name == "loss" else name.replace("cider_d", "CIDEr-D").replace("_", " ")
    return words[:1].upper() + words[1:]


def is_main_curve(name: str) -> bool:
    return name == "loss" or name.startswith("validation_")


def _thinned(points: np.ndarray) -> list[tuple[float, float]]:
    means = (stretch.mean(axis=0) for stretch in np.array_split(points, min(len(points), MAX_POINTS)))
    return [(round(step), float(f"{value:.5g}")) for step, value in means]
