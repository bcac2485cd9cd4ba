"""From a detector's logits to events with a start and an end."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import expit, logit

from ..nets.detector import UNKNOWN

SHORTEST_EVENT_SECONDS = 0.2  # by default
LONGEST_PAUSE_SECONDS = 1.5  # within one event, as between barks
_SMOOTHING_SECONDS = 0.55
_FADE = 1.5  # an event lasts while its logit stays within this of the threshold


class Detection(NamedTuple):
    start: float  # seconds
    end: float
    output: int  # of the detector
    scores: np.ndarray  # (outputs,) the highest that each has within the event

    @property
    def score(self) -> float:
        return float(self.scores[self.output])

    def overlaps(self, start: float, end: float) -> bool:
        return self.start < end and start < self.end


def detections_in(logits: np.ndarray, thresholds: np.ndarray, seconds_a_step: float) -> list[Detection]:
    """Return the events of each output in the order of their starts. An unknown sound is one that no other explains."""
    smoothed = uniform_filter1d(logits, max(round(_SMOOTHING_SECONDS / seconds_a_step), 1), axis=0)
    scores = expit(smoothed)
    scores[:, UNKNOWN] = scores.sum(axis=1).clip(max=1)  # the outputs may share a sound, so that none has enough of it
    lowest = expit(np.minimum(logit(thresholds) - _FADE, 0))

    def detected(output: int) -> Iterator[Detection]:
        for first, last in runs(scores[:, output] > lowest[output], LONGEST_PAUSE_SECONDS / seconds_a_step):
            if (peaks := scores[first:last].max(axis=0))[output] >= thresholds[output]:
                start, end = first and first + 0.25, last - 0.25 * (last < len(scores))  # it fills part of these steps
                yield Detection(start * seconds_a_step, end * seconds_a_step, output, peaks)

    known = [event for output in range(len(thresholds)) if output != UNKNOWN for event in detected(output)]
    unknown = [event for event in detected(UNKNOWN) if not any(other.overlaps(*event[:2]) for other in known)]
    return sorted(known + unknown, key=lambda event: event[:3])


def runs(is_set: np.ndarray, longest_gap: float) -> Iterator[tuple[int, int]]:
    """Yield the first place of each run of set places, and the one after its last."""
    places = np.flatnonzero(is_set)
    for run in np.split(places, np.flatnonzero(np.diff(places) > max(longest_gap, 1)) + 1):
        if len(run):
            yield int(run[0]), int(run[-1]) + 1
