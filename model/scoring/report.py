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
    "wer": "WER %",
    "bleu": "BLEU",
    "exact_match": "Exact match %",
    "accuracy": "Token accuracy %",
    "perplexity": "Perplexity",
}
LOWER_IS_BETTER = ("wer", "perplexity")
_OF_TWO_DECIMALS = ("wer", "bleu", "exact_match", "accuracy", "perplexity")


def title(metric: str) -> str:
    return TITLES.get(metric, metric)


def figure(metric: str, score: float, decimals: int = 4, sign: str = "") -> str:
    return f"{score:{sign}.{2 if metric in _OF_TWO_DECIMALS else decimals}f}"


def not_computed(unavailable: Mapping[str, str]) -> list[str]:
    return [f"Not computed: {', '.join(map(title, unavailable))}"] if unavailable else []


def clip_count(scored: int, missing: int, noun: str = "clip") -> str:
    return f"only {scored:,} of {scored + missing:,} {noun}s" if missing else counted(scored, noun)
