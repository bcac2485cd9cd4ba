"""Scoring captions against references, both keyed by clip name."""

from collections.abc import Mapping, Sequence

from .bleu import bleu
from .cider import cider
from .ngrams import Ngrams
from .official import OfficialOptions
from .ptb import tokenize_captions
from .rouge import rouge_l
from .scores import Scores

__all__ = ["OfficialOptions", "Scores", "cider_d", "score_captions"]


def score_captions(
    predictions: Mapping[str, str], references: Mapping[str, Sequence[str]], *, official: OfficialOptions | None = None
) -> Scores:
    """Return every metric with its interval."""
    predicted, referenced = _tokenized(predictions, references)
    ngrams = Ngrams(predicted, referenced)
    metrics = {**bleu(ngrams), "rouge_l": rouge_l(predicted, referenced), "cider_d": cider(ngrams)}
    return Scores.of(metrics, {name: predictions[name] for name in references})


def cider_d(predictions: Mapping[str, str], references: Mapping[str, Sequence[str]]) -> float:
    """Return the corpus CIDEr-D alone, without intervals or warnings."""
    return cider(Ngrams(*_tokenized(predictions, references))).corpus


def _tokenized(
    predictions: Mapping[str, str], references: Mapping[str, Sequence[str]]
) -> tuple[list[str], list[list[str]]]:
    predicted = tokenize_captions([predictions[name] for name in references])
    return predicted, [tokenize_captions(group) for group in references.values()]
