"""What a model says of a recording, or of a part of one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np


class Detail(NamedTuple):
    """How many of each are wanted beside the caption."""

    alternatives: int = 0  # counting the caption itself
    keywords: int = 0


CAPTION_ONLY = Detail()


@dataclass(frozen=True)
class Alternative:
    caption: str
    probability: float  # of exactly these words


@dataclass(frozen=True)
class Description:
    alternatives: list[Alternative]  # best first
    keywords: dict[str, float]  # probabilities, the likeliest first

    @property
    def caption(self) -> str:
        return self.alternatives[0].caption


class Attention(NamedTuple):
    tokens: list[str]  # of the output, with its end
    source_tokens: list[str]  # of a sentence that was translated
    weights: "np.ndarray"  # (heads, tokens, positions), or for an image (heads, tokens, rows, columns)


NOTHING = Description([Alternative("", 1.0)], {})  # the translation of an empty line
SILENCE = Description([Alternative("[silence]", 1.0)], {})


@dataclass(frozen=True)
class Segment(Description):
    """Of this class, `start`, `end` and `caption` are public API."""

    start: float  # seconds
    end: float

    @classmethod
    def of(cls, start: float, end: float, description: Description) -> "Segment":
        return cls(description.alternatives, description.keywords, start, end)

    def __repr__(self) -> str:
        return f"Segment(start={self.start:.3f}, end={self.end:.3f}, caption={self.caption!r})"


def merged(segments: Iterable[Segment]) -> Iterator[Segment]:
    """Join neighbours with the same caption. They keep the alternatives and keywords of the surest among them."""
    held = None
    for segment in segments:
        if held and held.caption == segment.caption:
            surest = max(held, segment, key=lambda each: each.alternatives[0].probability)
            held = replace(surest, start=held.start, end=segment.end)
            continue
        if held:
            yield held
        held = segment
    if held:
        yield held
