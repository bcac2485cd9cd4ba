"""ROUGE-L (Lin 2004), as the COCO caption scorer computes it."""

from collections.abc import Sequence

from .metric import Metric

RECALL_WEIGHT = 1.2**2


def rouge_l(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> Metric:
    """Score tokenised captions."""
    return Metric.mean_of([_f_measure(*pair) for pair in zip(predictions, references, strict=True)])


def _f_measure(prediction: str, references: Sequence[str]) -> float:
    # Unlike BLEU and CIDEr-D, the official ROUGE-L splits at plain spaces only, so an empty caption is one word.
    predicted, precision, recall = prediction.split(" "), 0.0, 0.0
    for reference in references:
        common = longest_common_subsequence(predicted, words := reference.split(" "))
        precision, recall = max(precision, common / len(predicted)), max(recall, common / len(words))
    return (1 + RECALL_WEIGHT) * precision * recall / (recall + RECALL_WEIGHT * precision) if recall else 0.0


def longest_common_subsequence(a: Sequence[str], b: Sequence[str]) -> int:
    """Return its length. One integer holds a whole row of the usual table, a 0 bit wherever the row steps up."""
    places: dict[str, int] = {}
    for index, word in enumerate(a):
        places[word] = places.get(word, 0) | 1 << index
    row = all_ones = (1 << len(a)) - 1
    for own in filter(None, map(places.get, b)):
        matches = row & own
        row = (row + matches | row - matches) & all_ones
    return len(a) - row.bit_count()
