"""Learning curves from a run's metrics, whatever they are called."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from ..training.metrics_log import read_metrics

MAX_POINTS = 200  # of a curve; more steps than this are averaged in stretches, which also calms the noise


def read_curves(path: Path) -> dict[str, list[tuple[float, float]]]:
    """Return each metric's (step, value) points."""
    series = defaultdict(list)
    for entry in read_metrics(path):
        if isinstance(entry, dict) and _is_number(entry.get("step")):
            for name, value in entry.items():
                if name != "step" and _is_number(value):
                    series[name].append((entry["step"], value))
    return {name: _thinned(np.array(points, float)) for name, points in series.items()}


def curve_title(name: str) -> str:
    words = "training loss" if name == "loss" else name.replace("cider_d", "CIDEr-D").replace("_", " ")
    return words[:1].upper() + words[1:]


def is_main_curve(name: str) -> bool:
    return name == "loss" or name.startswith("validation_")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _thinned(points: np.ndarray) -> list[tuple[float, float]]:
    means = (stretch.mean(axis=0) for stretch in np.array_split(points, min(len(points), MAX_POINTS)))
    return [(round(step), float(f"{value:.5g}")) for step, value in means]
