"""Sounds that last too long to stand out from the background, such as rain or minutes of a chainsaw."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...pipeline.corpora.times import Span
from ..inference.captioner import Captioner, ClipFeatures
from ..inference.descriptions import NOTHING, USUAL, Alternative, Description, Detail, Segment
from ..inference.detections import runs
from ..inference.hearing import cut
from ..inference.odds import expit
from ..nets.detector import CAPTIONED, FIRST_LABEL
from .timeline import divided, segment_of

log = logging.getLogger(__name__)

_SHORTEST_SECONDS = 45  # a shorter sound stands out, and a shorter recording is judged as one clip
_PRESENT, _ABSENT = 0.5, 0.2  # mean probabilities
_ASKED_EVERY = 3  # windows
_FAINT_DB = -50  # the detector ignores the level, and would take a recorder's hiss for rain


class Part(NamedTuple):
    """A few minutes of a recording, with a margin to each side."""

    clip: ClipFeatures
    offset: float  # where it starts in the recording
    own: Span  # within it, less the margins
    powers: np.ndarray  # of each of its seconds


class Window(NamedTuple):
    span: Span  # in the recording
    chances: np.ndarray  # (outputs,) the detector's mean probabilities, with no background taken out
    description: Description | None  # as of a clip, for some of the windows in which anything is present


def windows_in(captioner: Captioner, part: Part, seconds: float, detail: Detail) -> list[Window]:
    """Listen to a part in windows of about `seconds`."""
    assert captioner.judge
    clip, offset, own, powers = part
    detectors, is_short = captioner.judge.detectors, not offset and own.end < _SHORTEST_SECONDS
    chances, step = expit(detectors.logits(clip, against_background=False)), detectors.seconds_a_step
    spans = [own] if is_short else divided([own], seconds)
    means = [chances[int(start / step) : math.ceil(end / step)].mean(axis=0) for start, end in spans]
    for (start, end), mean in zip(spans, means, strict=True):
        if not is_short and np.median(powers[int(start) : math.ceil(end)]) < 10 ** (_FAINT_DB / 10):
            mean[:] = 0
        elif (example := captioner.corrected(cut(clip, start, end), NOTHING, USUAL)) and not example.is_unsure:
            mean[:] = np.arange(len(mean)) == CAPTIONED
    present = [place for place, mean in enumerate(means) if is_short or mean[CAPTIONED:].max() >= _PRESENT]
    asked, usual = present[::_ASKED_EVERY], replace(detail, confidence=True, min_confidence=None)
    described = dict(
        zip(asked, captioner.describe_features((cut(clip, *spans[at]) for at in asked), usual), strict=True)
    )
    return [
        Window(Span(offset + start, offset + end), means[place], described.get(place))
        for place, (start, end) in enumerate(spans)
    ]


def with_lasting(
    captioner: Captioner, events: list[Segment], windows: Sequence[Window], least: Mapping[str, float], origin: str
) -> list[Segment]:
    """Add the lasting sounds, which take in their own parts. A background below other events is only named.

    `least` has the scores that the user asks of some labels.
    """
    is_short, backgrounds = bool(windows) and windows[-1].span.end < _SHORTEST_SECONDS, set[str]()
    for sound, is_throughout in _whole_clip(captioner, windows[0]) if is_short else _lasting(captioner, windows):
        if any(sound.labels[label] < least.get(label, 0) for label in sound.given_labels):
            continue
        within = [event for event in events if event.start <= sound.end and sound.start <= event.end]
        named = {event.guess for event in within if event.given_labels}
        if is_short and _is_timed_by([event for event in within if event.guess == sound.guess], windows[0]):
            continue
        parts = [event for event in within if event.guess == sound.guess or (is_short and not named)]
        events = [event for event in events if event not in parts]
        if is_throughout and named - {sound.guess}:
            backgrounds.add(sound.caption)
        else:
            start, end = min(part.start for part in (sound, *parts)), max(part.end for part in (sound, *parts))
            events.append(replace(sound, start=start, end=end))
    if backgrounds:
        log.info("In %s, the events stand out from a background of: %s.", origin, "; ".join(sorted(backgrounds)))
    return events


def _is_timed_by(events: Sequence[Segment], window: Window) -> bool:
    """Whether a sound's events give it finer times. If they cover under half of it, they are only its swells."""
    heard_seconds = window.chances[CAPTIONED:].max() * (window.span.end - window.span.start)
    return bool(2 * sum(event.end - event.start for event in events if event.given_labels) > heard_seconds)


def _whole_clip(captioner: Captioner, window: Window) -> Iterator[tuple[Segment, bool]]:
    description, output = window.description, CAPTIONED + int(window.chances[CAPTIONED:].argmax())
    if description and _bears_out(captioner, description, output):
        yield segment_of(_of_only(captioner, description, output), window.span), True


def _lasting(captioner: Captioner, windows: Sequence[Window]) -> Iterator[tuple[Segment, bool]]:
    """Yield each lasting sound, and whether it may well go on throughout the recording."""
    for output, chances in list(enumerate(np.transpose([window.chances for window in windows])))[CAPTIONED:]:
        elsewhere = chances[chances < _PRESENT]
        is_throughout = len(elsewhere) <= 0.1 * len(chances) or elsewhere.mean() >= _ABSENT
        for first, last in runs(chances >= _PRESENT, longest_gap=2):
            span = Span(windows[first].span.start, windows[last - 1].span.end)
            described = [window.description for window in windows[first:last] if window.description]
            sure = [description for description in described if _bears_out(captioner, description, output)]
            if span.end - span.start >= _SHORTEST_SECONDS and 2 * len(sure) > len(described):
                surest = max(sure, key=lambda description: description.confidence or 0)
                yield segment_of(_of_only(captioner, surest, output), span), bool(is_throughout)


def _bears_out(captioner: Captioner, description: Description, output: int) -> bool:
    if output == CAPTIONED:
        return not description.is_unsure
    return captioner.labels[output - FIRST_LABEL] in description.given_labels


def _of_only(captioner: Captioner, description: Description, output: int) -> Description:
    """Reduce a clip's description to one of its labels."""
    assert captioner.judge
    if output == CAPTIONED:
        return description
    label = captioner.labels[output - FIRST_LABEL]
    guess = Alternative(captioner.judge.sentence([output - FIRST_LABEL]), description.labels[label])
    return replace(description, alternatives=[guess], trimmed="", given_labels=frozenset([label]))
