"""Scoring transcripts, translations and formulas: WER by jiwer, and BLEU by sacrebleu, in percent."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...pipeline.base.tasks import Task
from ...pipeline.text.tokens import plain_words
from .characters import is_unspaced, spaced
from .metric import Metric


def transcript_metrics(task: Task, predicted: Sequence[str], referenced: Sequence[Sequence[str]]) -> dict[str, Metric]:
    predicted, referenced = _plain(predicted), list(map(_plain, referenced))
    return {name: measure(predicted, referenced) for name, measure in _MEASURES[task.name].items()}


def token_metrics(token_sums: np.ndarray) -> dict[str, Metric]:
    """From a model's loss, likeliest tokens and all tokens, for each reference."""
    return {
        "accuracy": Metric(token_sums, lambda sums: 100 * sums[..., 1] / sums[..., 2]),
        "perplexity": Metric(token_sums, lambda sums: np.exp(np.minimum(sums[..., 0] / sums[..., 2], 700))),
    }


def _plain(texts: Sequence[str]) -> list[str]:
    return [" ".join(plain_words(text)) for text in texts]


def _exact_match(predicted: Sequence[str], referenced: Sequence[Sequence[str]]) -> Metric:
    return Metric.mean_of([100 * (text in texts) for text, texts in zip(predicted, referenced, strict=True)])


def _wer(predicted: Sequence[str], referenced: Sequence[Sequence[str]]) -> Metric:
    import jiwer

    cut = spaced if is_unspaced(referenced) else str
    alignments = map(jiwer.process_words, (cut(texts[0]) for texts in referenced), map(cut, predicted))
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

    if tokeniser == "13a" and is_unspaced(referenced):  # sacrebleu's own for Chinese, which knows no kana or Thai
        tokeniser, predicted, referenced = (
            "zh",
            list(map(spaced, predicted)),
            [list(map(spaced, x)) for x in referenced],
        )
    scorer = BLEU(tokenize=tokeniser, effective_order=True)  # which changes no count, and spares a warning
    scores = map(scorer.sentence_score, predicted, referenced)
    counts = [(each.sys_len, each.ref_len, *each.counts, *each.totals) for each in scores]
    return Metric(np.array(counts, float), np.vectorize(formula, signature="(k)->()"))


_MEASURES: dict[str, dict[str, Callable[..., Metric]]] = {
    "speech": {"wer": _wer},
    "translation": {"bleu": partial(_bleu, tokeniser="13a")},
    "latex": {"bleu": partial(_bleu, tokeniser="none"), "exact_match": _exact_match},
}
