"""What the page's script is given: plain values that JSON can hold."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ...pipeline.freshness import Freshness
from ...pipeline.settings import flatten
from ...pipeline.store.artifacts import ClipId
from ..scoring.report import LOWER_IS_BETTER, TITLES
from .caveats import run_caveats, split_caveats
from .curves import curve_title, is_main_curve, read_curves
from .inputs import Shown
from .results import Results, RunResult
from .sound import Sound


def page_content(freshness: Freshness, results: Results, shown: Mapping[ClipId, Shown], sound: Sound) -> dict[str, Any]:
    runs, task = [_run(freshness, result) for result in results.runs], results.task
    curves = dict.fromkeys(name for run in runs for name in run["curves"])
    pooled = len({split for split, _ in results.references}) > 1
    clips = [
        {
            "name": "/".join(clip) if pooled else clip[1],
            "seconds": shown[clip].seconds,
            "sentence": shown[clip].sentence,
            "attention": shown[clip].attention,
            "references": list(references),
            "captions": [run.captions.get(clip) for run in results.runs],
            "scores": [round(run.clip_scores[clip], 4) if clip in run.clip_scores else None for run in results.runs],
            "link": sound.links.get(clip),
            "excerpt": sound.excerpts.get(clip),
            "silence": sound.silences.get(clip),
        }
        for clip, references in results.references.items()
    ]
    return {
        "dataset": freshness.dataset_path.name if freshness.dataset_path else "",
        "split": results.split,
        "task": {
            **{key: getattr(task, key) for key in ("name", "medium", "item", "label")},
            "metric": TITLES[task.metric],
            "lowerIsBetter": task.metric in LOWER_IS_BETTER,
        },
        "caveats": list(split_caveats(results)),
        "soundNotes": sound.notes,
        "metrics": [{"key": key, "title": TITLES[key]} for key in TITLES if any(key in run["scores"] for run in runs)],
        "curves": [{"key": name, "title": curve_title(name), "main": is_main_curve(name)} for name in curves],
        "runs": runs,
        "baselines": _baselines(results),
        "clips": clips,
    }


def _run(freshness: Freshness, result: RunResult) -> dict[str, Any]:
    record = result.record
    return {
        "name": result.label,
        "caveats": list(run_caveats(freshness, result)),
        "scores": _scores(result.summary),
        "curves": read_curves(result.run.metrics_file) if result.run else {},
        "training": record
        and {
            "steps": record.step,
            "clips": record.training_clips,
            "parameters": record.parameters,
            "bestStep": record.best and record.best.step,
            "settings": flatten(asdict(record.config)),
        },
    }


def _baselines(results: Results) -> list[dict[str, Any]]:
    """Those of the first run that has any. The constant caption is the same for all."""
    for run in results.runs:
        if baselines := run.summary.get("baselines"):
            constant, shuffled = baselines["constant"], baselines["shuffled"]
            return [
                {"name": "Best constant caption", "detail": constant["caption"], "scores": _scores(constant)},
                {"name": "Shuffled captions", "detail": run.label, "scores": _scores(shuffled)},
            ]
    return []


def _scores(summary: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    intervals = summary.get("intervals", {})
    return {key: {"value": summary[key], "low": low, "high": high} for key, (low, high) in intervals.items()}
