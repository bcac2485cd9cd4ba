"""Scoring captions, or the texts of another task, against references. Both are keyed by clip name."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.tasks import CAPTIONING, Task
from ...pipeline.base.wording import counted, first_few
from .bleu import bleu
from .cider import cider
from .metric import RANDOMISATION_TRIALS, Metric
from .ngrams import Ngrams
from .official import Official, OfficialScorer
from .ptb import tokenize_captions
from .rouge import rouge_l
from .scores import Comparison, Scores
from .transcripts import is_unspaced, spaced_caption, transcript_metrics

log = logging.getLogger(__name__)

FEW_CLIPS = 50

Predictions = Mapping[str, str]
References = Mapping[str, Sequence[str]]


class _Measured(NamedTuple):
    metrics: dict[str, Metric]
    vocabulary: int


def score_captions(
    predictions: Predictions,
    references: References,
    *,
    task: Task = CAPTIONING,
    official: Official = None,
    more: Mapping[str, Metric] | None = None,
    seed: int = 0,
) -> Scores:
    """Return every metric, and any `more`, with its interval. Each clip of `references` needs a prediction."""
    [(metrics, vocabulary)], notes = _measure_systems([predictions], references, task, official)
    scores = Scores.of({**metrics, **(more or {})}, {name: predictions[name] for name in references}, seed=seed)
    return replace(scores, vocabulary=vocabulary, **notes)


def compare_captions(
    a: Predictions,
    b: Predictions,
    references: References,
    *,
    task: Task = CAPTIONING,
    official: Official = None,
    trials: int = RANDOMISATION_TRIALS,
    seed: int = 0,
) -> Comparison:
    """Test every metric's difference between two systems by paired approximate randomisation."""
    (first, second), notes = _measure_systems([a, b], references, task, official)
    found = Comparison.of(first.metrics, second.metrics, trials=trials, seed=seed)
    return replace(found, vocabularies=(first.vocabulary, second.vocabulary), **notes)


def main_metric(task: Task, predictions: Predictions, references: References) -> Metric:
    """The one that sums up a model, without intervals or warnings."""
    if task is CAPTIONING:
        return cider(Ngrams(tokenize_predictions(predictions, references), tokenize_references(references)))
    return _measure_systems([predictions], references, task, None)[0][0].metrics[task.metric]


def refuse_caption_metrics(task: Task, official: Official) -> None:
    options = official.options if isinstance(official, OfficialScorer) else official
    if task is not CAPTIONING and options and options.metrics:
        raise AacpipeError(
            f"METEOR, SPICE, SBERT and FENSE are for captions, not for {task.label}s. Leave their options out."
        )


def python_metrics(predicted: Sequence[str], referenced: Sequence[Sequence[str]]) -> dict[str, Metric]:
    """Measure tokenised captions by the metrics that need no Java."""
    ngrams = Ngrams(predicted, referenced)
    return {**bleu(ngrams), "rouge_l": rouge_l(predicted, referenced), "cider_d": cider(ngrams)}


def tokenize_predictions(predictions: Predictions, references: References) -> list[str]:
    """Return one tokenised prediction for each clip of `references`, in that order."""
    if missing := [name for name in references if name not in predictions]:
        raise AacpipeError(f"There is no prediction for {counted(len(missing), 'clip')}:\n{first_few(missing)}")
    return _tokenized([predictions[name] for name in references], references)


def tokenize_references(references: References) -> list[list[str]]:
    if not references:
        raise AacpipeError("There is nothing to score: no clip has a reference caption.")
    if bare := [name for name, group in references.items() if not group or isinstance(group, str)]:
        raise AacpipeError(f"Every clip needs a list of reference captions. These have none:\n{first_few(bare)}")
    tokenized = iter(_tokenized([caption for group in references.values() for caption in group], references))
    return [list(islice(tokenized, len(group))) for group in references.values()]


def _tokenized(captions: list[str], references: References) -> list[str]:
    return tokenize_captions(list(map(spaced_caption, captions)) if is_unspaced(references.values()) else captions)


def _measure_systems(
    systems: Sequence[Predictions], references: References, task: Task, official: Official
) -> tuple[list[_Measured], dict[str, Any]]:
    """With what the result has to say of all of them."""
    refuse_caption_metrics(task, official)
    notes: dict[str, Any] = {"noun": task.item, "by_character": is_unspaced(references.values())}
    if task is not CAPTIONING:
        in_order = ([system[name] for name in references] for system in systems)
        wanted = list(references.values())
        return [_Measured(transcript_metrics(task, each, wanted), vocabulary_of(each)) for each in in_order], notes
    referenced = tokenize_references(references)
    tokenized = [tokenize_predictions(predictions, references) for predictions in systems]
    if len(references) < FEW_CLIPS:
        message = "CIDEr-D means little on %s: it weighs words by their rarity among the scored clips, and is 0 on one."
        log.warning(message, counted(len(references), "clip"))
    scorer = OfficialScorer.of(official)
    measured = []
    for predictions, predicted in zip(systems, tokenized, strict=True):
        if extra := [name for name in predictions if name not in references]:
            log.warning("Ignoring %s without references:\n%s", counted(len(extra), "prediction"), first_few(extra))
        if empty := [name for name, words in zip(references, predicted, strict=True) if not words]:
            log.warning("Scoring %s without a word:\n%s", counted(len(empty), "prediction"), first_few(empty))
        metrics = python_metrics(predicted, referenced)
        metrics |= scorer.in_java(predicted, referenced, metrics["cider_d"])
        metrics |= scorer.by_meaning([predictions[name] for name in references], list(references.values()), metrics)
        measured.append(_Measured(metrics, vocabulary_of(predicted)))
    sbert_model = scorer.options.sbert if "sbert_sim" in scorer.available else None
    return measured, notes | {"unavailable": scorer.unavailable, "sbert_model": sbert_model}


def vocabulary_of(texts: Sequence[str]) -> int:
    return len({word for text in texts for word in text.split()})
