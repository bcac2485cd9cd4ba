"""What the page's script is given: scores, curves, clips and caveats, as plain values that JSON can hold."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...pipeline.base.paths import before_any_path, shortened
from ...pipeline.base.wording import counted
from ...pipeline.corpora.corpus import ClipId
from ..commands.results import ScoredRun
from ..commands.split_scores import paired
from ..runs.evaluations import label_metrics_of, label_sets, shown_metrics
from ..runs.metrics import read_metrics
from ..runs.run import MODEL_FILE, Run
from ..scoring.captions import FEW_CLIPS, Scorer, main_metrics
from ..scoring.labels import NONE_OF_THESE
from ..scoring.metric import METRICS, title
from ..scoring.transcripts import BY_CHARACTER_NOTE
from .confusions import matrix_of
from .pictures import Shown
from .sound import Sound

MAX_POINTS = 200  # of a curve; more steps than this are averaged in stretches, which also calms the noise


def page_content(
    clips: list[ClipId], runs: list[ScoredRun], left_out: list[str], shown: Mapping[ClipId, Shown], sound: Sound
) -> dict[str, Any]:
    """Gather all that the page shows. It is meant to be passed on, so only its links tell where any file lies."""
    runs, names = _without_paths(runs), shortened(name for _, name in clips)
    task, dataset = runs[0].task, runs[0].dataset
    metric = task.metric if any(run.evaluation.summary.get("has_captions", True) for run in runs) else "label_accuracy"
    clip_scores, given_labels = [_clip_scores(run, metric) for run in runs], [run.evaluation.labels for run in runs]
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
            "labels": [of_run.get(clip) for of_run in given_labels],
            "trueLabels": dataset.listing.labels.get(clip),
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
            "metric": title(metric),
            "range": {"cider_d": ", from 0 to 10", "label_accuracy": ": 1 if it is given exactly its labels"}.get(
                metric, ""
            ),
            "lowerIsBetter": METRICS[metric].lower_is_better,
        },
        "caveats": [*_split_caveats(clips, runs), *map(before_any_path, left_out)],
        "soundNotes": sound.notes,
        "metrics": _metric_entries(sorted({key for entry in run_entries for key in entry["scores"]}), metric),
        "curves": [
            _curve_entry(name, run_entries)
            for name in dict.fromkeys(name for entry in run_entries for name in entry["curves"])
        ],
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


def _clip_scores(run: ScoredRun, metric: str) -> dict[ClipId, float]:
    """Return a metric for each clip that can be scored by it."""
    if metric == "label_accuracy":
        truth, given = label_sets(run.dataset, [run.evaluation])
        return {clip: float(given[clip] == truth[clip]) for clip in truth}
    if not (scored := {clip: caption for clip, caption in run.captions.items() if run.dataset.listing.texts[clip]}):
        return {}
    scores = main_metrics(run.task, *paired(run.dataset, scored))[metric].per_clip.tolist()
    return dict(zip(scored, scores, strict=True))


def _run_entry(run: ScoredRun, first: ScoredRun) -> dict[str, Any]:
    curves = read_curves(Run(run.model_file.parent).metrics_file) if run.model_file.name == MODEL_FILE else {}
    return {
        "name": run.label,
        "caveats": list(_run_caveats(run)),
        "scores": _scores(run.evaluation.summary),
        "matrix": (labels := run.evaluation.summary.get("labels")) and matrix_of(labels),
        "gaps": {} if run is first else _gaps(run, first),
        "isCalibrated": run.evaluation.is_calibrated,
        "curves": {name: thinned(points) for name, points in curves.items()},
        "training": run.record
        and {
            "steps": run.record.step,
            "clips": run.record.training_clips,
            "parameters": run.record.parameters,
            "bestStep": run.record.best_step,
            "settings": run.settings,
        },
    }


def _metric_entries(keys: list[str], main: str) -> list[dict[str, Any]]:
    """Describe the table's columns. The main metric leads, as a phone shows only the first few."""
    return [
        {"key": key, "title": title(metric, key.partition(" ")[2]), "lowerIsBetter": display.lower_is_better}
        for metric, display in ({main: METRICS[main]} | METRICS).items()
        for key in keys
        if key.partition(" ")[0] == metric
    ]


def _gaps(run: ScoredRun, first: ScoredRun) -> dict[str, dict[str, float | None]]:
    """Return each score's gap to the first run's, if both had the same clips, with a p-value where texts decide."""
    of_first, first_references = paired(first.dataset, first.captions)
    of_run, references = paired(run.dataset, run.captions)
    if not references or references != first_references:
        return {}
    are_alike = first.evaluation.known_labels == run.evaluation.known_labels  # or each has its own "none of these"
    by_labels = label_metrics_of(run.dataset, [first.evaluation, run.evaluation]) if are_alike else []
    p_values = (
        Scorer(references, run.task, warns=False).compare(of_first, of_run, leading=by_labels or ({}, {})).p_values
    )
    a, b = _scores(first.evaluation.summary), _scores(run.evaluation.summary)
    return {key: {"by": b[key]["value"] - a[key]["value"], "p": p_values.get(key)} for key in b if key in a}


def _baselines(runs: list[ScoredRun]) -> list[dict[str, Any]]:
    """Return the scores of constant labels and of a constant caption, and those of each run's shuffled output."""
    constants: dict[str, dict[str, Any]] = {}
    shuffled: dict[str, dict[str, Any]] = defaultdict(dict)  # by run
    for run in runs:
        summary = run.evaluation.summary
        of_labels = summary.get("labels", {}).get("baselines")
        of_captions = summary.get("has_captions", True) and summary.get("baselines")
        for name, baselines in (("Commonest labels", of_labels), ("Best constant caption", of_captions)):
            if baselines:
                constant = baselines["constant"]
                detail = constant.get("caption") or ", ".join(constant["labels"]) or NONE_OF_THESE
                constants.setdefault(name, {"name": name, "detail": detail, "scores": _scores(constant)})
                shuffled[run.label] |= _scores(baselines["shuffled"])
    name = "Shuffled captions" if "Best constant caption" in constants else "Shuffled labels"
    return [*constants.values(), *({"name": name, "detail": run, "scores": scores} for run, scores in shuffled.items())]


def _scores(summary: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """Return each metric with its interval. Similarities by different models count as different metrics."""
    keys = {"sbert_sim": f"sbert_sim {summary.get('sbert_model')}"}
    intervals = ((metric, summary["intervals"][metric]) for metric in shown_metrics(summary))
    return {keys.get(key, key): {"value": summary[key], "low": low, "high": high} for key, (low, high) in intervals}


def _split_caveats(clips: list[ClipId], runs: list[ScoredRun]) -> Iterator[str]:
    first = runs[0]
    scored = sum(bool(first.dataset.listing.texts[clip]) for clip in clips)
    if not scored:
        yield f"The split has no {first.task.label}s to score against."
    elif scored < FEW_CLIPS and "cider_d" in shown_metrics(first.evaluation.summary):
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


def read_curves(path: Path) -> dict[str, list[tuple[int, float]]]:
    """Return each metric's (step, value) points."""
    series = defaultdict(list)
    for entry in read_metrics(path):
        for name, value in entry.items():
            if name != "step" and isinstance(value, int | float) and math.isfinite(value):
                series[name].append((entry["step"], value))
    return dict(series)


def _curve_entry(name: str, runs: list[dict[str, Any]]) -> dict[str, Any]:
    words = "training loss" if name == "loss" else name.replace("cider_d", "CIDEr-D").replace("_", " ")
    words = words.replace("validation accuracy", "validation token accuracy")  # beside that of labels
    is_line = any(len(run["curves"].get(name, ())) > 1 for run in runs)  # some are measured only at the end
    is_main = name == "loss" or (name.startswith("validation_") and is_line)
    return {"key": name, "title": words[:1].upper() + words[1:], "main": is_main}


def thinned(points: list[tuple[int, float]]) -> list[dict[str, float]]:
    """Average a curve in stretches. Only the page rounds, since rounding twice can change the last digit."""
    stretches = (stretch.T for stretch in np.array_split(np.array(points, float), min(len(points), MAX_POINTS)))
    return [{"first": int(steps[0]), "last": int(steps[-1]), "value": values.mean()} for steps, values in stretches]
