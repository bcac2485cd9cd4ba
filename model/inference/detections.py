"""From a detector's logits to the stretches in which an event may lie."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..nets.detector import UNKNOWN
from .odds import expit, logit

LONGEST_PAUSE_SECONDS = 1.5  # within one event, as between barks
_SMOOTHING_SECONDS = 0.55
_LEAST_PEAK, _FADE = -0.5, 1.5  # logits. An event lasts while it stays within _FADE of its peak, or above 0


class Candidate(NamedTuple):
    start: float  # seconds
    end: float
    output: int  # of the detector
    peaks: np.ndarray  # (outputs,) the highest logit that each has within it

    def overlaps(self, start: float, end: float) -> bool:
        return self.start < end and start < self.end


def candidates_in(logits: np.ndarray, seconds_a_step: float) -> list[Candidate]:
    """Return each output's candidates. Those of UNKNOWN are where anything sounds, whether known or not."""
    logits = smoothed(logits, seconds_a_step)
    logits[:, UNKNOWN] = logit(expit(logits).sum(axis=1))
    candidates = []
    for output, column in enumerate(logits.T):
        for first, last in runs(column > _LEAST_PEAK - _FADE, LONGEST_PAUSE_SECONDS / seconds_a_step):
            if (peak := column[first:last].max()) < _LEAST_PEAK:
                continue
            is_heard = column[first:last] > min(peak - _FADE, 0)
            for begin, stop in first + np.array(list(runs(is_heard, LONGEST_PAUSE_SECONDS / seconds_a_step))):
                # A sound fills only part of its first and last steps, unless the recording cuts it off.
                start, end = begin + 0.25 if begin else 0, stop - 0.25 if stop < len(column) else stop
                times = float(start * seconds_a_step), float(end * seconds_a_step)
                candidates.append(Candidate(*times, output, logits[begin:stop].max(axis=0)))
    return sorted(candidates, key=lambda candidate: candidate[:3])


def smoothed(logits: np.ndarray, seconds_a_step: float) -> np.ndarray:
    size = max(round(_SMOOTHING_SECONDS / seconds_a_step), 1)
    padded = np.pad(logits, [(size // 2, (size - 1) // 2), (0, 0)], "symmetric")
    return sliding_window_view(padded, size, axis=0).mean(axis=2)


def runs(is_set: np.ndarray, longest_gap: float) -> Iterator[tuple[int, int]]:
    """Yield the first place of each run of set places, and the one after its last."""
    places = np.flatnonzero(is_set)
    for run in np.split(places, np.flatnonzero(np.diff(places) > max(longest_gap, 1)) + 1):
        if len(run):
            yield int(run[0]), int(run[-1]) + 1
