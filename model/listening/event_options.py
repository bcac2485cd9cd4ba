"""What a user may change about the events that a model finds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ...pipeline.base.errors import AacpipeError, suggestion
from ...pipeline.corpora.label_sets import spellings

if TYPE_CHECKING:
    from ..inference.captioner import Captioner


@dataclass(frozen=True)
class EventOptions:
    window: float | None = None  # seconds; by default, the model's usual length
    thresholds: float | Mapping[str, float] = field(default_factory=dict)  # for all labels, or by label. "" is the rest
    min_duration: float = 0.2  # seconds

    @classmethod
    def of(
        cls, events: bool, window: float | None, thresholds: Sequence[str], min_duration: float | None
    ) -> "EventOptions":
        """Read the command line's options, where a threshold is P or LABEL=P."""
        if (thresholds or min_duration is not None) and not events:
            raise AacpipeError("--threshold and --min-duration choose among events. Add --events.")
        by_label = {}
        for label, _, value in (threshold.rpartition("=") for threshold in thresholds):
            try:
                by_label[label] = float(value)
            except ValueError:
                raise AacpipeError(f"--threshold takes a score, as in 0.9 or dog=0.9, but not '{value}'.") from None
        return cls(window, by_label, cls.min_duration if min_duration is None else min_duration)

    def __post_init__(self) -> None:
        if not 0 <= self.min_duration < math.inf:
            raise AacpipeError(f"The shortest duration is a number of seconds, and can't be {self.min_duration}.")
        for value in self._by_label.values():
            if not 0 < value <= 1:
                raise AacpipeError(f"A threshold is a score above 0 and up to 1, and can't be {value}.")

    @property
    def _by_label(self) -> Mapping[str, float]:
        return self.thresholds if isinstance(self.thresholds, Mapping) else {"": self.thresholds}

    def stated_thresholds(self, captioner: "Captioner") -> dict[str, float]:
        """Return the threshold of each of the model's labels for which one is stated."""
        if not captioner.judge and self._by_label:
            raise AacpipeError(
                "This model has no detector, and so no thresholds. Use --min-confidence, or train one on labelled "
                "tapes or on the scenes of `compose`."
            )
        spelt = spellings(captioner.labels, self._by_label)
        stated = {spelt[label]: value for label, value in self._by_label.items()}
        if strange := min(stated.keys() - {"", *captioner.labels}, default=""):
            raise AacpipeError(f"The model has no label '{strange}'. {suggestion(strange, captioner.labels)}")
        return (dict.fromkeys(captioner.labels, stated.pop("")) if "" in stated else {}) | stated
