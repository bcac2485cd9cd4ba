"""Scores as text for people."""

from collections.abc import Mapping, Sequence

TITLES = {
    **{f"bleu_{order}": f"BLEU-{order}" for order in (1, 2, 3, 4)},
    "rouge_l": "ROUGE-L",
    "cider_d": "CIDEr-D",
    "meteor": "METEOR",
    "spice": "SPICE",
    "spider": "SPIDEr",
}


def title(metric: str) -> str:
    return TITLES.get(metric, metric)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a table's lines, with the first column flush left and the others flush right."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([label.ljust(first), *map(str.rjust, cells, others)]) for label, *cells in rows]


def not_computed(unavailable: Mapping[str, str]) -> list[str]:
    return [f"{title(metric)} was not computed. {reason}" for metric, reason in unavailable.items()]


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
