"""What a model says of a recording, or of a part of one."""

from dataclasses import dataclass, field

from ...pipeline.base.errors import AacpipeError

LABEL_THRESHOLD = 0.5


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
    """A caption with its details. `caption`, `confidence`, `alternatives`, `keywords` and `labels` are public API."""

    alternatives: list[Alternative]  # best first
    keywords: dict[str, float]  # probabilities, the likeliest first
    confidence: float | None = field(default=None, kw_only=True)
    is_unsure: bool = field(default=False, kw_only=True)
    heard: frozenset[str] = field(default=frozenset(), kw_only=True)  # the keywords that are likelier than not
    labels: dict[str, float] = field(default_factory=dict, kw_only=True)  # every label's score, the likeliest first

    @property
    def caption(self) -> str:
        return "[unsure]" if self.is_unsure else self.alternatives[0].caption

    @property
    def given_labels(self) -> set[str]:
        """The labels that the model stands by."""
        return set() if self.is_unsure else {label for label, score in self.labels.items() if score >= LABEL_THRESHOLD}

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
