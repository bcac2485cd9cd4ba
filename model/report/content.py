"""What the page's script is given: scores, curves, clips and caveats, as plain values that JSON can hold."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...pipeline.base.paths import before_any_path, shortened
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.base.wording import counted
from ...pipeline.corpora.corpus import ClipId
from ..commands.evaluate import paired
from ..commands.results import ScoredRun
from ..runs.metrics import read_metrics
from ..runs.run import MODEL_FILE, Run
from ..scoring.captions import FEW_CLIPS, Scorer, main_metrics
from ..scoring.metric import METRICS, title
from ..scoring.transcripts import BY_CHARACTER_NOTE
from .pictures import Shown
from .sound import Sound

MAX_POINTS = 200  # of a curve; more steps than this are averaged in stretches, which also calms the noise


def page_content(
    clips: list[ClipId], runs: list[ScoredRun], left_out: list[str], shown: Mapping[ClipId, Shown], sound: Sound
) -> dict[str, Any]:
    """Gather all that the page shows. It is meant to be passed on, so only its links tell where any file lies."""
    runs, names = _without_paths(runs), shortened(name for _, name in clips)
    task, dataset = runs[0].task, runs[0].dataset
    clip_scores = list(map(_clip_scores, runs))
    # Only captioners have confidences.
    confidences = [dict(zip(run.captions, run.evaluation.confidences, strict=False)) for run in runs]
    is_pooled = len({split for split, _ in clips}) > 1
    clip_entries = [
        {
            "name": f"{clip[0]}/{names[clip[1]]}" if is_pooled else names[clip[1]],
            "seconds": shown[clip].seconds,
            "sentence": shown[clip].sentence,
            "attention": shown[clip].attention,
            "references": list(dataset.listing.texts[clip]),
            "captions": [run.captions.get(clip) for run in runs],
            "scores": [of_run.get(clip) for of_run in clip_scores],
            "confidences": [of_run.get(clip) for of_run in confidences],
            "link": sound.links.get(clip),
            "start": sound.starts.get(clip),
            "excerpt": sound.excerpts.get(clip),
            "silence": sound.silences.get(clip),
        }
        for clip in clips
    ]
    run_entries = [_run_entry(run, runs[0]) for run in runs]
    return {
        "dataset": dataset.name,
        "split": runs[0].evaluation.split,
        "task": {
            **{key: getattr(task, key) for key in ("name", "medium", "item", "label")},
            "metric": title(task.metric),
            "lowerIsBetter": METRICS[task.metric].lower_is_better,
        },
        "caveats": [*_split_caveats(clips, runs), *map(before_any_path, left_out)],
        "soundNotes": sound.notes,
        "metrics": _metric_entries(sorted({key for entry in run_entries for key in entry["scores"]})),
        "curves": list(map(_curve_entry, dict.fromkeys(name for entry in run_entries for name in entry["curves"]))),
        "runs": run_entries,
        "baselines": _baselines(runs),
        "clips": clip_entries,
    }


def _without_paths(runs: list[ScoredRun]) -> list[ScoredRun]:
    """Shorten the names of runs and sentence models that were given by absolute paths."""
    labels = shortened(run.label for run in runs)
    models = shortened(run.evaluation.summary.get("sbert_model") or "" for run in runs)
    renamed = []
    for run in runs:
        summary = run.evaluation.summary | {"sbert_model": models.get(run.evaluation.summary.get("sbert_model", ""))}
        renamed.append(replace(run, label=labels[run.label], evaluation=replace(run.evaluation, summary=summary)))
    return renamed


def _clip_scores(run: ScoredRun) -> dict[ClipId, float]:
    """Return the task's main metric for each clip that has references."""
    if not (scored := {clip: caption for clip, caption in run.captions.items() if run.dataset.listing.texts[clip]}):
        return {}
    scores = main_metrics(run.task, *paired(run.dataset, scored))[run.task.metric].per_clip.tolist()
    return {clip: round(score, 4) for clip, score in zip(scored, scores, strict=True)}


def _run_entry(run: ScoredRun, first: ScoredRun) -> dict[str, Any]:
    return {
        "name": run.label,
        "caveats": list(_run_caveats(run)),
        "scores": _scores(run.evaluation.summary),
        "gaps": {} if run is first else _gaps(run, first),
        "isCalibrated": run.evaluation.is_calibrated,
        "curves": read_curves(Run(run.model_file.parent).metrics_file) if run.model_file.name == MODEL_FILE else {},
        "training": run.record
        and {
            "steps": run.record.step,
            "clips": run.record.training_clips,
            "parameters": run.record.parameters,
            "bestStep": run.record.best_step,
            "settings": run.settings,
        },
    }


def _metric_entries(keys: list[str]) -> list[dict[str, Any]]:
    return [
        {"key": key, "title": title(metric, key.partition(" ")[2]), "lowerIsBetter": display.lower_is_better}
        for metric, display in METRICS.items()
        for key in keys
        if key.partition(" ")[0] == metric
    ]


def _gaps(run: ScoredRun, first: ScoredRun) -> dict[str, dict[str, float | None]]:
    """Return each score's gap to the first run's, if both had the same clips, with a p-value where texts decide."""
    of_first, first_references = paired(first.dataset, first.captions)
    of_run, references = paired(run.dataset, run.captions)
    if not references or references != first_references:
        return {}
    p_values = Scorer(references, run.task).compare(of_first, of_run).p_values
    a, b = _scores(first.evaluation.summary), _scores(run.evaluation.summary)
    return {key: {"by": b[key]["value"] - a[key]["value"], "p": p_values.get(key)} for key in b if key in a}


def _baselines(runs: list[ScoredRun]) -> list[dict[str, Any]]:
    """Return the constant caption's scores, which all runs share, and those of each run's shuffled captions."""
    by_run = {run.label: run.evaluation.summary["baselines"] for run in runs if "baselines" in run.evaluation.summary}
    constants = [baselines["constant"] for baselines in by_run.values()]
    rows = [("Best constant caption", constant["caption"], constant) for constant in constants[:1]]
    rows += (("Shuffled captions", label, baselines["shuffled"]) for label, baselines in by_run.items())
    return [{"name": name, "detail": detail, "scores": _scores(summary)} for name, detail, summary in rows]


def _scores(summary: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """Return each metric with its interval. Similarities by different models count as different metrics."""
    keys = {"sbert_sim": f"sbert_sim {summary.get('sbert_model')}"}
    intervals = summary.get("intervals", {}).items()
    return {keys.get(key, key): {"value": summary[key], "low": low, "high": high} for key, (low, high) in intervals}


def _split_caveats(clips: list[ClipId], runs: list[ScoredRun]) -> Iterator[str]:
    first = runs[0]
    scored = sum(bool(first.dataset.listing.texts[clip]) for clip in clips)
    if not scored:
        yield f"The split has no {first.task.label}s to score against."
    elif scored < FEW_CLIPS and first.task is CAPTIONING:
        yield f"CIDEr-D means little on {counted(scored, 'clip')}: it weighs words by their rarity among them."
    if first.evaluation.summary.get("by_character"):
        yield BY_CHARACTER_NOTE
    if any(len(run.captions) != len(clips) for run in runs):
        yield "The runs did not all caption the same clips, so their scores can't be compared."


def _run_caveats(run: ScoredRun) -> Iterator[str]:
    record, evaluation = run.record, run.evaluation
    if missing := evaluation.summary.get("missing"):
        yield f"Its scores leave out {counted(missing, run.task.item)} without usable {run.task.inputs}."
    yield from filter(None, [record and record.verdict, evaluation.summary["verdict"]])
    if not record:
        yield "It comes without a record of its training, so it may have been trained on these clips."
        return
    if record.diverged_at:
        yield f"Its training diverged at step {record.diverged_at:,}."
    elif not record.finished:
        yield f"Its training stands at step {record.step:,} of {record.total_steps:,}."
    if evaluation.bias:
        yield f"It {evaluation.bias}"


def read_curves(path: Path) -> dict[str, list[tuple[float, float]]]:
    """Return each metric's (step, value) points."""
    series = defaultdict(list)
    for entry in read_metrics(path):
        for name, value in entry.items():
            if name != "step" and isinstance(value, int | float) and math.isfinite(value):
                series[name].append((entry["step"], value))
    return {name: _thinned(np.array(points, float)) for name, points in series.items()}


def _curve_entry(name: str) -> dict[str, Any]:
    words = "training loss" if name == "loss" else name.replace("cider_d", "CIDEr-D").replace("_", " ")
    is_main = name == "loss" or name.startswith("validation_")
    return {"key": name, "title": words[:1].upper() + words[1:], "main": is_main}


def _thinned(points: np.ndarray) -> list[tuple[float, float]]:
    means = (stretch.mean(axis=0) for stretch in np.array_split(points, min(len(points), MAX_POINTS)))
    return [(round(step), float(f"{value:.5g}")) for step, value in means]
