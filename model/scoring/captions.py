"""Scoring a system's texts against references, and against two deaf baselines. All texts are keyed by clip name."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.tasks import CAPTIONING, Task
from ...pipeline.base.wording import aligned, counted, first_few
from .cider import cider, cider_of_each_as_constant
from .metric import (
    RANDOMISATION_TRIALS,
    Metric,
    Metrics,
    bootstrap_intervals,
    derangement,
    randomisation_p_values,
    title,
)
from .ngrams import Ngrams, bleu
from .official import Official, OfficialScorer
from .ptb import tokenize_captions
from .scores import Comparison, Scores
from .transcripts import is_unspaced, spaced_caption, transcript_metrics

log = logging.getLogger(__name__)

FEW_CLIPS = 50
MAX_TRAINING_CLIPS = 5000  # for the constant caption: all of Clotho's, and a sample of a larger dataset
_SEED = 0
_ROUGE_RECALL_WEIGHT = 1.2**2

Predictions = Mapping[str, str]
References = Mapping[str, Sequence[str]]


def main_metrics(task: Task, predictions: Predictions, references: References) -> Metrics:
    """Return the metrics that are quick to compute, the task's own among them, without intervals or warnings."""
    scorer = Scorer(references, task, warns=False)
    if task is not CAPTIONING:
        return scorer.measure(predictions)[0]
    ngrams = Ngrams(scorer.predicted(predictions), scorer.referenced)
    return {**bleu(ngrams), "cider_d": cider(ngrams)}


def refuse_caption_metrics(task: Task, official: Official) -> None:
    options = official.options if isinstance(official, OfficialScorer) else official
    if task is not CAPTIONING and options and options.metrics:
        raise AacpipeError(
            f"METEOR, SPICE, SBERT and FENSE are for captions, not for {task.label}s. Leave their options out."
        )


class Scorer:
    """Measures systems against one set of references, which it tokenises once."""

    def __init__(self, references: References, task: Task, official: Official = None, *, warns: bool = True) -> None:
        refuse_caption_metrics(task, official)
        if not references:
            raise AacpipeError("There is nothing to score: no clip has a reference caption.")
        if bare := [name for name, group in references.items() if not group or isinstance(group, str)]:
            raise AacpipeError(f"Every clip needs a list of reference captions. These have none:\n{first_few(bare)}")
        if warns and task is CAPTIONING and len(references) < FEW_CLIPS:
            reason = "it weighs words by their rarity among the scored clips, and is 0 on one"
            log.warning("CIDEr-D means little on %s: %s.", counted(len(references), "clip"), reason)
        self._references, self._task, self._warns = references, task, warns
        self._official = OfficialScorer.of(official)
        self._by_character = is_unspaced(references.values())
        texts = iter(self._tokenized([text for group in references.values() for text in group]))
        self.referenced = [list(islice(texts, len(group))) for group in references.values()]

    def predicted(self, predictions: Predictions) -> list[str]:
        """Return the tokenised prediction of each clip, in the order of the references."""
        if missing := [name for name in self._references if name not in predictions]:
            raise AacpipeError(f"There is no prediction for {counted(len(missing), 'clip')}:\n{first_few(missing)}")
        return self._tokenized([predictions[name] for name in self._references])

    def measure(self, predictions: Predictions) -> tuple[Metrics, int]:
        """Return a system's metrics, and how many different words it uses."""
        predicted = self.predicted(predictions)
        vocabulary = len({word for text in predicted for word in text.split()})
        if self._task is not CAPTIONING:
            return transcript_metrics(self._task, predicted, self.referenced), vocabulary
        empty = [name for name, words in zip(self._references, predicted, strict=True) if not words]
        if empty and self._warns:
            log.warning("Scoring %s without a word:\n%s", counted(len(empty), "prediction"), first_few(empty))
        metrics = python_metrics(predicted, self.referenced)
        metrics |= self._official.in_java(predicted, self.referenced, metrics["cider_d"])
        if self._by_character:  # a sentence model splits such a script by itself
            predicted = tokenize_captions([predictions[name] for name in self._references])
        referenced = list(map(tokenize_captions, self._references.values())) if self._by_character else self.referenced
        return metrics | self._official.by_meaning(predicted, referenced, metrics), vocabulary

    def score(self, predictions: Predictions, more: Metrics | None = None, seed: int = 0) -> Scores:
        """Return every metric, and any `more`, with its interval. Each clip of the references needs a prediction."""
        metrics, vocabulary = self.measure(predictions)
        metrics |= more or {}
        return Scores(
            corpus={name: metric.corpus for name, metric in metrics.items()},
            intervals=bootstrap_intervals(metrics, seed=seed),
            predictions={name: predictions[name] for name in self._references},
            per_clip={name: metric.per_clip.tolist() for name, metric in metrics.items()},
            vocabulary=vocabulary,
            **self._conditions(),
        )

    def compare(
        self,
        a: Predictions,
        b: Predictions,
        trials: int = RANDOMISATION_TRIALS,
        seed: int = 0,
        leading: Sequence[Metrics] = ({}, {}),
    ) -> Comparison:
        """Test every metric's difference between two systems by paired approximate randomisation.

        Each system's `leading` metrics come first, and may be of other clips.
        """
        (metrics_a, vocabulary_a), (metrics_b, vocabulary_b) = self.measure(a), self.measure(b)
        leading_a, leading_b = leading
        p_values = randomisation_p_values(leading_a, leading_b, trials, seed) if leading_a else {}
        p_values |= randomisation_p_values(metrics_a, metrics_b, trials, seed)
        metrics_a, metrics_b = metrics_a | leading_a, metrics_b | leading_b
        return Comparison(
            a={name: metrics_a[name].corpus for name in p_values},
            b={name: metrics_b[name].corpus for name in p_values},
            p_values=p_values,
            trials=trials,
            vocabularies=(vocabulary_a, vocabulary_b),
            **self._conditions(),
        )

    def _conditions(self) -> dict[str, Any]:
        """Return the fields that `Scores` and `Comparison` share."""
        return {
            "clips": len(self._references),
            "noun": self._task.item,
            "by_character": self._by_character,
            "sbert_model": self._official.options.sbert if "sbert_sim" in self._official.available else None,
            "unavailable": self._official.unavailable,
        }

    def _tokenized(self, texts: list[str]) -> list[str]:
        if self._task is not CAPTIONING:
            return texts  # their metrics have tokenisers of their own
        return tokenize_captions(list(map(spaced_caption, texts)) if self._by_character else texts)


def python_metrics(predicted: Sequence[str], referenced: Sequence[Sequence[str]]) -> Metrics:
    """Measure tokenised captions by the metrics that need no Java."""
    ngrams = Ngrams(predicted, referenced)
    rouge_l = Metric.mean_of(list(map(_rouge_l, predicted, referenced)))
    return {**bleu(ngrams), "rouge_l": rouge_l, "cider_d": cider(ngrams)}


def _rouge_l(prediction: str, references: Sequence[str]) -> float:
    """Return one clip's ROUGE-L (Lin 2004). The official one splits at plain spaces, so an empty caption is a word."""
    from rapidfuzz.distance import LCSseq  # training does without it

    predicted, precision, recall = prediction.split(" "), 0.0, 0.0
    for reference in references:
        words = reference.split(" ")
        common = LCSseq.similarity(predicted, words)
        precision, recall = max(precision, common / len(predicted)), max(recall, common / len(words))
    if not recall:
        return 0.0
    return (1 + _ROUGE_RECALL_WEIGHT) * precision * recall / (recall + _ROUGE_RECALL_WEIGHT * precision)


@dataclass(frozen=True)
class Baselines:
    """Two systems that don't hear. A model that doesn't beat them has learned captions, but not sounds."""

    constant_caption: str
    constant: Scores  # of that caption for every clip
    shuffled: Scores  # of the model's own captions, each given to another clip

    def as_json(self) -> dict[str, Any]:
        constant = {"caption": self.constant_caption, **self.constant.as_json()}
        return {"constant": constant, "shuffled": self.shuffled.as_json()}

    def describe(self) -> str:
        rows = [("Without hearing", "constant", "shuffled")]
        for name, score in self.constant.corpus.items():
            rows.append((title(name), f"{score:.4f}", f"{self.shuffled.corpus[name]:.4f}"))
        return "\n".join([*aligned(rows), f"The best constant training caption is {self.constant_caption!r}."])


def score_baselines(predictions: Predictions, references: References, training_captions: References) -> Baselines:
    """Score the best constant training caption, and the predictions shuffled among the clips."""
    caption = best_constant_caption(training_captions)
    names = list(references)
    shuffled = {name: predictions[names[other]] for name, other in zip(names, derangement(len(names)), strict=True)}
    scorer = Scorer(references, CAPTIONING, warns=False)
    return Baselines(caption, scorer.score(dict.fromkeys(names, caption)), scorer.score(shuffled))


def best_constant_caption(training_captions: References) -> str:
    """Return the training caption with the highest CIDEr-D over the training clips. No other split is looked at."""
    names = sorted(name for name, group in training_captions.items() if group)
    chosen = np.sort(np.random.default_rng(_SEED).permutation(len(names))[:MAX_TRAINING_CLIPS])
    clips = {names[index]: training_captions[names[index]] for index in chosen}
    scores = cider_of_each_as_constant(Ngrams([], Scorer(clips, CAPTIONING, warns=False).referenced))
    return [caption for group in clips.values() for caption in group][int(scores.argmax())]
