"""Scoring transcripts, translations and formulas in percent, and by character where a script has no spaces."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from ...pipeline.base.tasks import LATEX, SPEECH, Task
from ...pipeline.text.vocabulary import UNSPACED_SCRIPTS, plain_words
from .metric import Metric, Metrics

BY_CHARACTER_NOTE = "The references are in a script without spaces, so each character counts as a word."

_CHARACTER = re.compile(f"[{UNSPACED_SCRIPTS}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")  # also Lao, Burmese and Khmer
_SAMPLED_CLIPS = 1000


def is_unspaced(references: Iterable[Sequence[str]]) -> bool:
    """Tell whether most references are in a script without spaces. A few such characters change no English score."""
    flags = [any(map(_CHARACTER.search, texts)) for texts in islice(references, _SAMPLED_CLIPS)]
    return 2 * sum(flags) > len(flags)


def _spaced(text: str) -> str:
    return " ".join(_CHARACTER.sub(r" \g<0> ", text).split())


def spaced_caption(text: str) -> str:
    """Make each character of an unspaced script a word, and drop non-ASCII punctuation, which PTB may keep."""
    return _spaced("".join(" " if not c.isascii() and unicodedata.category(c)[0] == "P" else c for c in text))


def transcript_metrics(task: Task, predicted: Sequence[str], referenced: Sequence[Sequence[str]]) -> Metrics:
    """Measure the texts of any task but captioning."""
    predicted, referenced = _plain(predicted), list(map(_plain, referenced))
    if task is LATEX:
        exact = [100 * (text in texts) for text, texts in zip(predicted, referenced, strict=True)]
        return {"bleu": _bleu(predicted, referenced, "none"), "exact_match": Metric.mean_of(exact)}
    tokeniser = "13a"
    if is_unspaced(referenced):  # sacrebleu's tokeniser for Chinese knows no kana or Thai, so they are spaced here
        tokeniser, predicted = "zh", list(map(_spaced, predicted))
        referenced = [list(map(_spaced, texts)) for texts in referenced]
    return {"wer": _wer(predicted, referenced)} if task is SPEECH else {"bleu": _bleu(predicted, referenced, tokeniser)}


def token_metrics(token_sums: np.ndarray) -> Metrics:
    """Return accuracy and perplexity from each reference's summed loss, correct tokens and number of tokens."""
    return {
        "accuracy": Metric(token_sums, lambda sums: 100 * sums[..., 1] / sums[..., 2]),
        "perplexity": Metric(token_sums, lambda sums: np.exp(np.minimum(sums[..., 0] / sums[..., 2], 700))),
    }


def _plain(texts: Sequence[str]) -> list[str]:
    return [" ".join(plain_words(text)) for text in texts]


def _wer(predicted: Sequence[str], referenced: Sequence[Sequence[str]]) -> Metric:
    import jiwer

    counts = []
    for prediction, references in zip(predicted, referenced, strict=True):
        alignment = jiwer.process_words(references[0], prediction)
        missed = alignment.substitutions + alignment.deletions
        counts.append((missed + alignment.insertions, missed + alignment.hits))
    return Metric(np.array(counts, float), lambda sums: 100 * sums[..., 0] / sums[..., 1])


def _bleu(predicted: Sequence[str], referenced: Sequence[Sequence[str]], tokeniser: str) -> Metric:
    from sacrebleu import BLEU

    def formula(sums: np.ndarray) -> float:
        length, reference_length, *ngrams = np.rint(sums).astype(int).tolist()
        return BLEU.compute_bleu(ngrams[:4], ngrams[4:], length, reference_length, smooth_method="exp").score

    scorer = BLEU(tokenize=tokeniser, effective_order=True)  # which changes no count, and spares a warning
    scores = map(scorer.sentence_score, predicted, referenced)
    counts = [(score.sys_len, score.ref_len, *score.counts, *score.totals) for score in scores]
    return Metric(np.array(counts, float), np.vectorize(formula, signature="(k)->()"))
