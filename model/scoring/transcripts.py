"""Scoring transcripts, translations and formulas: WER by jiwer, and BLEU by sacrebleu, in percent."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice

import numpy as np

from ...pipeline.base.tasks import Task
from ...pipeline.text.vocabulary import UNSPACED_SCRIPTS, plain_words
from .metric import Metric

BY_CHARACTER_NOTE = "The references are in a script without spaces, so each character counts as a word."

_CHARACTER = re.compile(f"[{UNSPACED_SCRIPTS}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")  # also Lao, Burmese and Khmer
_LOOKED_AT = 1000  # clips


def is_unspaced(references: Iterable[Sequence[str]]) -> bool:
    """Whether most have such characters. A few of them in an English corpus change none of its scores."""
    found = [any(map(_CHARACTER.search, texts)) for texts in islice(references, _LOOKED_AT)]
    return 2 * sum(found) > len(found)


def spaced(text: str) -> str:
    return " ".join(_CHARACTER.sub(r" \g<0> ", text).split())


def spaced_caption(text: str) -> str:
    """Captions lose their punctuation, but the official tokeniser doesn't know that of these scripts."""
    return spaced("".join(" " if not c.isascii() and unicodedata.category(c)[0] == "P" else c for c in text))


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
