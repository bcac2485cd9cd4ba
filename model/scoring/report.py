"""Scores as text for people."""

from collections.abc import Mapping, Sequence

from ...pipeline.problems import counted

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
    return [f"Not computed: {', '.join(map(title, unavailable))}"] if unavailable else []


def clip_count(scored: int, missing: int) -> str:
    return f"only {scored:,} of {scored + missing:,} clips" if missing else counted(scored, "clip")
