"""What a model says of a recording, or of a part of one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from ...pipeline.base.errors import AacpipeError

LABEL_THRESHOLD = 0.5
WITHHELD = 0.4999  # scales the score of a label that is withheld, so that it is not given


@dataclass(frozen=True)
class Detail:
    """What is wanted beside the caption."""

    alternatives: int = 0  # counting the caption itself
    keywords: int = 0
    confidence: bool = False
    min_confidence: float | None = 0  # below it, the caption is withheld. None leaves that to the model

    def __post_init__(self) -> None:
        if not 0 <= (self.min_confidence or 0) <= 1:
            raise AacpipeError(f"A confidence is a number from 0 to 1, so its minimum can't be {self.min_confidence}.")
        if min(self.alternatives, self.keywords) < 0:
            raise AacpipeError("The number of alternatives or keywords can't be negative.")

    @property
    def needs_confidence(self) -> bool:
        """Whether the user has asked for something that rests on it."""
        return self.confidence or bool(self.min_confidence)


BEST_GUESS, USUAL = Detail(), Detail(min_confidence=None)


@dataclass(frozen=True)
class Alternative:
    caption: str
    probability: float  # of exactly these words


@dataclass(frozen=True)
class Description:
    """A caption with its details. `caption`, `confidence`, `alternatives`, `keywords` and `labels` are public API."""

    alternatives: list[Alternative]  # best first
    keywords: dict[str, float]  # probabilities, the likeliest first
    confidence: float | None = field(default=None, kw_only=True)
    is_unsure: bool = field(default=False, kw_only=True)
    trimmed: str = field(default="", kw_only=True)  # the caption without a background that is only guessed
    heard: frozenset[str] = field(default=frozenset(), kw_only=True)  # the keywords that are likelier than not
    labels: dict[str, float] = field(default_factory=dict, kw_only=True)  # every label's score, the likeliest first
    given_labels: frozenset[str] = field(default=frozenset(), kw_only=True)  # that the model stands by

    @property
    def caption(self) -> str:
        return "[unsure]" if self.is_unsure else self.trimmed or self.guess

    @property
    def guess(self) -> str:
        """The best sentence, however unsure the model is of it."""
        return self.alternatives[0].caption

    def with_scores(self, labels: Sequence[str], scores: Iterable[float]) -> Self:
        # Rounded here, so that whoever counts from the written scores gets the labels that were given.
        pairs = zip(labels, (round(float(score), 4) for score in scores), strict=True)
        ranked = dict(sorted(pairs, key=lambda pair: -pair[1]))
        given = frozenset(label for label in ranked if ranked[label] >= LABEL_THRESHOLD)
        return replace(self, labels=ranked, given_labels=given)

    def withheld(self) -> Self:
        if self.is_unsure:
            return self
        lowered = (score * WITHHELD for score in self.labels.values())
        return replace(self.with_scores(list(self.labels), lowered), is_unsure=True)

    def __repr__(self) -> str:
        return f"Description({self._summary})"

    @property
    def _summary(self) -> str:
        return f"caption={self.caption!r}" + ("" if self.confidence is None else f", confidence={self.confidence:.2f}")


NOTHING = Description([Alternative("", 1.0)], {})  # the translation of an empty line
SILENCE = Description([Alternative("[silence]", 1.0)], {}, confidence=1.0)


@dataclass(frozen=True)
class Segment(Description):
    """The description of a part of a recording. `start` and `end` are public API too."""

    start: float  # seconds
    end: float

    def __repr__(self) -> str:
        return f"Segment(start={self.start:.3f}, end={self.end:.3f}, {self._summary})"


@dataclass(frozen=True)
class LabelledEvent(Segment):
    """One label of an event, whose caption is that label's phrase. `label` and `score` are public API too."""

    label: str
    score: float

    def __repr__(self) -> str:
        return (
            f"LabelledEvent(start={self.start:.3f}, end={self.end:.3f}, label={self.label!r}, score={self.score:.2f})"
        )
