"""Scores as text for people."""

from collections.abc import Mapping

from ...pipeline.wording import counted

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


def not_computed(unavailable: Mapping[str, str]) -> list[str]:
    return [f"Not computed: {', '.join(map(title, unavailable))}"] if unavailable else []


def clip_count(scored: int, missing: int) -> str:
    return f"only {scored:,} of {scored + missing:,} clips" if missing else counted(scored, "clip")
