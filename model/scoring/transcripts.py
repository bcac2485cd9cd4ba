"""Scoring transcripts, translations and formulas: WER by jiwer, and BLEU by sacrebleu, in percent."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...pipeline.base.tasks import CAPTIONING, LATEX, SPEECH, Task
from ...pipeline.text.tokens import plain_words
from .captions import Predictions, References, cider_d
from .metric import Metric
from .resampling import RANDOMISATION_TRIALS
from .scores import Comparison, Scores


def score_transcripts(
    task: Task, predictions: Predictions, references: References, *, token_sums: np.ndarray | None = None, seed: int = 0
) -> Scores:
    """With a model's `token_sums` for each reference, its token accuracy and perplexity come too."""
    metrics = _measure(task, predictions, references)
    if token_sums is not None:
        metrics["accuracy"] = Metric(token_sums, lambda sums: 100 * sums[..., 1] / sums[..., 2])
        metrics["perplexity"] = Metric(token_sums, lambda sums: np.exp(np.minimum(sums[..., 0] / sums[..., 2], 700)))
    return replace(Scores.of(metrics, {name: predictions[name] for name in references}, seed=seed), noun=task.item)


def compare_transcripts(
    task: Task,
    a: Predictions,
    b: Predictions,
    references: References,
    *,
    trials: int = RANDOMISATION_TRIALS,
    seed: int = 0,
) -> Comparison:
    measured = (_measure(task, system, references) for system in (a, b))
    return replace(Comparison.of(*measured, trials=trials, seed=seed), noun=task.item)


def main_metric(task: Task, predictions: Predictions, references: References) -> Metric:
    """The one that sums up a model of any task, without intervals or warnings."""
    if task is CAPTIONING:
        return cider_d(predictions, references)
    return _measure(task, predictions, references)[task.metric]


def _measure(task: Task, predictions: Predictions, references: References) -> dict[str, Metric]:
    predicted = [_plain(predictions[name]) for name in references]
    referenced = [list(map(_plain, texts)) for texts in references.values()]
    if task is SPEECH:
        return {"wer": _wer(predicted, [texts[0] for texts in referenced])}
    if task is not LATEX:
        return {"bleu": _bleu(predicted, referenced, "13a")}
    exact = [100 * (text in texts) for text, texts in zip(predicted, referenced, strict=True)]
    return {"bleu": _bleu(predicted, referenced, "none"), "exact_match": Metric.mean_of(exact)}


def _plain(text: str) -> str:
    return " ".join(plain_words(text))


def _wer(predicted: Sequence[str], referenced: Sequence[str]) -> Metric:
    import jiwer

    alignments = map(jiwer.process_words, referenced, predicted)
    counts = [
        (each.substitutions + each.deletions + each.insertions, each.substitutions + each.deletions + each.hits)
        for each in alignments
    ]
    return Metric(np.array(counts, float), lambda sums: 100 * sums[..., 0] / sums[..., 1])


def _bleu(predicted: Sequence[str], referenced: Sequence[Sequence[str]], tokeniser: str) -> Metric:
    from sacrebleu import BLEU

    def formula(sums: np.ndarray) -> float:
        length, reference_length, *ngrams = np.rint(sums).astype(int).tolist()
        return BLEU.compute_bleu(ngrams[:4], ngrams[4:], length, reference_length, smooth_method="exp").score

    scorer = BLEU(tokenize=tokeniser, effective_order=True)  # which changes no count, and spares a warning
    scores = map(scorer.sentence_score, predicted, referenced)
    counts = [(each.sys_len, each.ref_len, *each.counts, *each.totals) for each in scores]
    return Metric(np.array(counts, float), np.vectorize(formula, signature="(k)->()"))
