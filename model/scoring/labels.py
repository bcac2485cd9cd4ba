"""Scoring the labels that a model gives to clips: accuracy, each label's precision and recall, and the confusions."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from ...pipeline.base.wording import SHOWN, aligned, counted, some_of
from ...pipeline.corpora.label_sets import distinct
from .metric import LABEL_METRICS, Metric, Metrics, bootstrap_intervals, derangement, figure, title

NONE_OF_THESE = "[none of these]"

LabelSets = Sequence[Set[str]]  # the labels of each clip


def label_metrics(given: LabelSets, truth: LabelSets) -> Metrics:
    """Measure the share of clips that are given exactly their labels, and the mean F1 of the labels that occur."""
    metrics = {"label_accuracy": Metric.mean_of([said == true for said, true in zip(given, truth, strict=True)])}
    if labels := distinct(truth):
        said, true = (np.array([[label in of_clip for label in labels] for of_clip in side]) for side in (given, truth))
        metrics["macro_f1"] = Metric(np.hstack([said & true, said, true]).astype(float), _macro_f1)
    return metrics


def _macro_f1(sums: np.ndarray) -> np.ndarray:
    hits, said, true = np.split(sums, 3, axis=-1)
    return (2 * hits / np.maximum(said + true, 1)).sum(-1) / np.maximum((true > 0).sum(-1), 1)


def figures_of(hits: int, said: int, true: int) -> dict[str, float | None]:
    """Return precision, recall and F1. Each is None where it would divide by zero."""
    ratios = {"precision": (hits, said), "recall": (hits, true), "f1": (2 * hits, said + true)}
    return {name: part / whole if whole else None for name, (part, whole) in ratios.items()}


def summarise_labels(given: LabelSets, truth: LabelSets, known: Collection[str]) -> dict[str, Any]:
    """Return what `evaluate --json` has under `labels`. A true label that is not `known` counts as none."""
    unknown = [label for label in distinct(truth) if label not in known]
    truth = [true - set(unknown) for true in truth]
    scores = _scores(given, truth)
    pairs = [(said or {NONE_OF_THESE}, true or {NONE_OF_THESE}) for said, true in zip(given, truth, strict=True)]
    hits = Counter(label for said, true in pairs for label in said & true)
    said, true = (Counter(label for labels in side for label in labels) for side in zip(*pairs, strict=True))
    per_label = {
        label: {"clips": true[label], **figures_of(hits[label], said[label], true[label])}
        for label in sorted(said | true)
    }
    [(commonest, _)] = Counter(tuple(sorted(labels)) for labels in truth).most_common(1)
    shuffled = [given[clip] for clip in derangement(len(given))]
    return {
        "clips": len(truth),
        "accuracy": scores["label_accuracy"],
        "macro_f1": scores.get("macro_f1"),
        "intervals": scores["intervals"],
        "none_of_these": per_label.pop(NONE_OF_THESE, None),
        "per_label": per_label,
        "confusions": _confusions(pairs),
        "unknown": unknown,
        "baselines": {
            "constant": {"labels": list(commonest), **_scores([set(commonest)] * len(truth), truth)},
            "shuffled": _scores(shuffled, truth),
        },
    }


def _scores(given: LabelSets, truth: LabelSets) -> dict[str, Any]:
    metrics = label_metrics(given, truth)
    intervals = {name: list(interval) for name, interval in bootstrap_intervals(metrics).items()}
    return {name: metric.corpus for name, metric in metrics.items()} | {"intervals": intervals}


def _confusions(pairs: Sequence[tuple[Set[str], Set[str]]]) -> dict[str, dict[str, int]]:
    """Count, for each true label, the clips in which it was heard as each label."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for said, true in pairs:
        missed, wrong = true - said, said - true
        for label in true:
            if label in missed:
                counts[label].update(wrong or [NONE_OF_THESE])
            else:  # a wrong label is put down to the missed ones, if there are any
                counts[label].update([label, *(() if missed else wrong)])
    return {label: dict(sorted(counts[label].items())) for label in sorted(counts)}


def verdict_on(labels: Mapping[str, Any]) -> str:
    """Say if a model beats neither deaf system. Clips that all have the same labels can't show that."""
    constant, shuffled = labels["baselines"]["constant"], labels["baselines"]["shuffled"]
    if constant["label_accuracy"] == 1 or labels["accuracy"] > constant["label_accuracy"]:
        return ""
    if labels["macro_f1"] > shuffled["intervals"]["macro_f1"][1]:  # as where one label is far the commonest
        return ""
    return "The model is no better than giving every clip the same labels, so these scores don't show that it hears."


def describe_labels(labels: Mapping[str, Any]) -> list[str]:
    """Return the paragraphs that `evaluate` prints of a summary."""
    rows = [[counted(labels["clips"], "labelled clip"), "score", "95% interval", "constant", "shuffled"]]
    for metric, score in main_scores(labels).items():
        interval = " to ".join(figure(metric, bound) for bound in labels["intervals"][metric])
        deaf = (figure(metric, baseline[metric]) for baseline in labels["baselines"].values())
        rows.append([title(metric), figure(metric, score), interval, *deaf])
    lines = aligned(rows)
    if unknown := labels["unknown"]:
        lines.append(lacking_note(unknown, "count as none of these"))
    mistakes = sorted(_mistakes(labels["confusions"]), key=lambda mistake: -mistake[2])
    if any(said == NONE_OF_THESE for _, said, _ in mistakes):
        lines.append("A label that the model is unsure of is withheld, as in `caption`, and counts as missed.")
    confusions = [[f"{true} as {said}", f"{count:,}"] for true, said, count in mistakes[:SHOWN]]
    heading = "Commonest confusions" if mistakes[SHOWN:] else "Confusions"
    tables = [lines, aligned(label_rows(labels)), confusions and aligned([[heading, "clips"], *confusions])]
    return ["\n".join(table) for table in tables if table]


def main_scores(labels: Mapping[str, Any]) -> dict[str, float]:
    """Return a summary's figures by their keys in METRICS."""
    scores = dict(zip(LABEL_METRICS, (labels["accuracy"], labels["macro_f1"]), strict=True))
    return {metric: score for metric, score in scores.items() if score is not None}


def label_rows(labels: Mapping[str, Any]) -> list[list[str]]:
    """Return a table of each label's figures, with its header."""
    rows = [["Label", "clips", "precision", "recall", "F1"]]
    for label, figures in [*labels["per_label"].items(), (NONE_OF_THESE, labels["none_of_these"])]:
        if figures:
            rows.append(
                [label, f"{figures['clips']:,}", *(share(figures[key]) for key in ("precision", "recall", "f1"))]
            )
    return rows


def share(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


def lacking_note(unknown: Sequence[str], consequence: str) -> str:
    return f"Labels that the model lacks {consequence}: {some_of(unknown)}."


def _mistakes(confusions: Mapping[str, Mapping[str, int]]) -> Iterator[tuple[str, str, int]]:
    return ((true, said, count) for true, row in confusions.items() for said, count in row.items() if said != true)
