"""What a model says of a recording, or of a part of one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from ...pipeline.base.errors import AacpipeError

if TYPE_CHECKING:
    import numpy as np

UNSURE = "[unsure]"


@dataclass(frozen=True)
class Detail:
    """What is wanted beside the caption."""

    alternatives: int = 0  # counting the caption itself
    keywords: int = 0
    confidence: bool = False
    min_confidence: float = 0  # below it, the caption is withheld

    def __post_init__(self) -> None:
        if not 0 <= self.min_confidence <= 1:
            raise AacpipeError(f"A confidence is a number from 0 to 1, so its minimum can't be {self.min_confidence}.")
        if min(self.alternatives, self.keywords) < 0:
            raise AacpipeError("The number of alternatives or keywords can't be negative.")

    @property
    def needs_confidence(self) -> bool:
        return self.confidence or bool(self.min_confidence)


CAPTION_ONLY = Detail()


@dataclass(frozen=True)
class Alternative:
    caption: str
    probability: float  # of exactly these words


@dataclass(frozen=True)
class Description:
    """Of this class, `caption`, `confidence`, `alternatives` and `keywords` are public API."""

    alternatives: list[Alternative]  # best first
    keywords: dict[str, float]  # probabilities, the likeliest first
    confidence: float | None = field(default=None, kw_only=True)
    is_unsure: bool = field(default=False, kw_only=True)
    heard: frozenset[str] = field(default=frozenset(), kw_only=True)  # the keywords that are likelier than not

    @property
    def caption(self) -> str:
        return UNSURE if self.is_unsure else self.alternatives[0].caption

    def __repr__(self) -> str:
        return f"Description({self._summary})"

    @property
    def _summary(self) -> str:
        return f"caption={self.caption!r}" + ("" if self.confidence is None else f", confidence={self.confidence:.2f}")


class Attention(NamedTuple):
    tokens: list[str]  # of the output, with its end
    source_tokens: list[str]  # of a sentence that was translated
    weights: "np.ndarray"  # (heads, tokens, positions), or for an image (heads, tokens, rows, columns)


NOTHING = Description([Alternative("", 1.0)], {})  # the translation of an empty line
SILENCE = Description([Alternative("[silence]", 1.0)], {}, confidence=1.0)


@dataclass(frozen=True)
class Segment(Description):
    """It adds `start` and `end` to the public API."""

    start: float  # seconds
    end: float

    @classmethod
    def of(cls, start: float, end: float, description: Description) -> "Segment":
        return cls(**vars(description), start=start, end=end)

    def __repr__(self) -> str:
        return f"Segment(start={self.start:.3f}, end={self.end:.3f}, {self._summary})"


def say_the_same(first: Description, second: Description) -> bool:
    return first.caption == second.caption


def merged(
    segments: Iterable[Segment], are_alike: Callable[[Segment, Segment], bool] = say_the_same
) -> Iterator[Segment]:
    """Join segments that touch and are alike. They keep the description of the likeliest among them."""
    held = None
    for segment in segments:
        if held and held.end >= segment.start and are_alike(held, segment):
            likeliest = max(held, segment, key=lambda each: each.alternatives[0].probability)
            held = replace(likeliest, start=held.start, end=segment.end)
            continue
        if held:
            yield held
        held = segment
    if held:
        yield held
