"""Scoring captions against references, both keyed by clip name."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.wording import counted, first_few
from .bleu import bleu
from .cider import cider
from .metric import Metric
from .ngrams import Ngrams
from .official import Official, OfficialOptions, OfficialScorer
from .ptb import tokenize_captions
from .resampling import RANDOMISATION_TRIALS
from .rouge import rouge_l
from .scores import Comparison, Scores

log = logging.getLogger(__name__)

FEW_CLIPS = 50

Predictions = Mapping[str, str]
References = Mapping[str, Sequence[str]]


def score_captions(
    predictions: Predictions, references: References, *, official: Official = None, seed: int = 0
) -> Scores:
    """Return every metric with its interval. Each clip of `references` needs a prediction."""
    (metrics,), unavailable = _measure_systems([predictions], references, official)
    scores = Scores.of(metrics, {name: predictions[name] for name in references}, seed=seed)
    return replace(scores, unavailable=unavailable)


def compare_captions(
    a: Predictions,
    b: Predictions,
    references: References,
    *,
    official: OfficialOptions | None = None,
    trials: int = RANDOMISATION_TRIALS,
    seed: int = 0,
) -> Comparison:
    """Test every metric's difference between two systems by paired approximate randomisation."""
    if trials < 1:
        raise AacpipeError(f"The test needs at least one trial, not {trials}.")
    (metrics_a, metrics_b), unavailable = _measure_systems([a, b], references, official)
    return replace(Comparison.of(metrics_a, metrics_b, trials=trials, seed=seed), unavailable=unavailable)


def cider_d(predictions: Predictions, references: References) -> Metric:
    """CIDEr-D alone, without intervals or warnings."""
    return cider(Ngrams(tokenize_predictions(predictions, references), tokenize_references(references)))


def python_metrics(predicted: Sequence[str], referenced: Sequence[Sequence[str]]) -> dict[str, Metric]:
    """Measure tokenised captions by the metrics that need no Java."""
    ngrams = Ngrams(predicted, referenced)
    return {**bleu(ngrams), "rouge_l": rouge_l(predicted, referenced), "cider_d": cider(ngrams)}


def tokenize_predictions(predictions: Predictions, references: References) -> list[str]:
    """Return one tokenised prediction for each clip of `references`, in that order."""
    if missing := [name for name in references if name not in predictions]:
        raise AacpipeError(f"There is no prediction for {counted(len(missing), 'clip')}:\n{first_few(missing)}")
    return tokenize_captions([predictions[name] for name in references])


def tokenize_references(references: References) -> list[list[str]]:
    if not references:
        raise AacpipeError("There is nothing to score: no clip has a reference caption.")
    if bare := [name for name, group in references.items() if not group or isinstance(group, str)]:
        raise AacpipeError(f"Every clip needs a list of reference captions. These have none:\n{first_few(bare)}")
    tokenized = iter(tokenize_captions([caption for group in references.values() for caption in group]))
    return [list(islice(tokenized, len(group))) for group in references.values()]


def _measure_systems(
    systems: Sequence[Predictions], references: References, official: Official
) -> tuple[list[dict[str, Metric]], dict[str, str]]:
    referenced = tokenize_references(references)
    tokenized = [tokenize_predictions(predictions, references) for predictions in systems]
    if len(references) < FEW_CLIPS:
        log.warning(
            "CIDEr-D means little on %s: it weighs words by their rarity among the scored clips, and is 0 on one.",
            counted(len(references), "clip"),
        )
    scorer = OfficialScorer.of(official)
    measured = []
    for predictions, predicted in zip(systems, tokenized, strict=True):
        if extra := [name for name in predictions if name not in references]:
            log.warning("Ignoring %s without references:\n%s", counted(len(extra), "prediction"), first_few(extra))
        if empty := [name for name, words in zip(references, predicted, strict=True) if not words]:
            log.warning("Scoring %s without a word:\n%s", counted(len(empty), "prediction"), first_few(empty))
        metrics = {**python_metrics(predicted, referenced), **scorer.measure(predicted, referenced)}
        if "spice" in metrics:
            metrics["spider"] = Metric.mean_of((metrics["cider_d"].per_clip + metrics["spice"].per_clip) / 2)
        measured.append(metrics)
    return measured, scorer.unavailable
