"""Describing a long recording in parts: in even windows, or event by event. Memory holds one batch of parts."""

import logging
import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from ...pipeline.audio.decoding import Audio, windows
from ...pipeline.audio.recordings import Samples, opened
from ...pipeline.audio.stretches import cut_out
from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.progress import with_progress
from ...pipeline.compose.phrases import NOTHING_HAPPENS
from ...pipeline.corpora.times import Span
from ..inference.captioner import Captioner, ClipFeatures
from ..inference.descriptions import SILENCE, Description, Detail, Segment, merged, say_the_same
from .activity import Activity, find_activity

log = logging.getLogger(__name__)

SHORTEST_WINDOW_SECONDS = 0.5
_CONTEXT_SECONDS = 0.5  # that the model hears on each side of a part
_SHORTEST_SECONDS = 2  # of what it hears
_BACKGROUND_SAMPLES = 7
_CLICK_SECONDS = 0.3  # such sounds alone don't make another one a mere background
_FAINT_DB = -50  # a background below this is never taken for a sound
_USUAL_PEAK, _LOUDEST_NOISE_DB = 0.25, -40  # a quiet sound is raised to the one, until its background reaches the other


def in_windows(captioner: Captioner, source: Path | Samples, window: float | None, detail: Detail) -> Iterator[Segment]:
    """Neighbours with the same caption are merged."""
    window, extractors, waiting = _checked(captioner, window), captioner.extractors(), deque[Span]()

    def features(audio: Audio) -> Iterator[ClipFeatures]:
        start, rate = 0, audio.sample_rate
        for samples in windows(audio.blocks, math.ceil(window * rate)):
            waiting.append(Span(start / rate, (start + len(samples)) / rate))
            start += len(samples)
            yield extractors.from_samples(samples, rate, origin=audio.origin)

    with opened(source) as audio:
        described = captioner.describe_features(features(audio), detail)
        yield from merged(Segment.of(*waiting.popleft(), each) for each in described)


def events(captioner: Captioner, source: Path | Samples, window: float | None, detail: Detail) -> list[Segment]:
    """What stands out from the background. If that is mostly the background's own sound, all of it is an event."""
    window = _checked(captioner, window)
    with opened(source) as audio:
        activity, origin = find_activity(audio), audio.origin

    def described(spans: Sequence[Span]) -> dict[Span, Segment]:
        said = captioner.describe_features(_features_of(captioner, source, spans, activity), detail)
        return {span: Segment.of(*span, each) for span, each in zip(spans, said, strict=True)}

    sounds, samples = _divided(activity.sounds, window), _background_samples(activity, window)
    segments = described(sorted([*sounds, *samples]))
    found, behind = [segments[span] for span in sounds], [segments[span] for span in samples]
    if 2 * sum(map(_names_a_sound, behind)) > len(behind):
        others = _unlike(behind, found)
        if 2 * _seconds(others) > _seconds(found) and any(each.end - each.start > _CLICK_SECONDS for each in others):
            [(caption, _)] = Counter(each.alternatives[0].caption for each in behind).most_common(1)
            log.info("In %s, the events stand out from a background of: %s.", origin, caption)
            found = others
        else:
            found = list(filter(_names_a_sound, described(_divided([Span(0, activity.seconds)], window)).values()))
    audible = (each for each in found if each.caption != SILENCE.caption)
    return list(merged((each if _names_a_sound(each) else _unsure(each) for each in audible), _are_one_sound))


def moments(captioner: Captioner, source: Path) -> tuple[list[Span], Iterator[ClipFeatures]]:
    """All of a recording, cut where its sounds begin and end."""
    with opened(source) as audio:
        activity = find_activity(audio)
    pauses = [pause for pause in activity.pauses if pause.end - pause.start >= _SHORTEST_SECONDS]
    spans = _divided(sorted([*activity.sounds, *pauses]), captioner.usual_seconds)
    return spans, _features_of(captioner, source, spans, activity)


def _divided(spans: Sequence[Span], longest: float) -> list[Span]:
    """Each in equal parts."""
    edges = (np.linspace(start, end, math.ceil((end - start) / longest) + 1).tolist() for start, end in spans)
    return [Span(*part) for own in edges for part in pairwise(own)]


def _features_of(
    captioner: Captioner, source: Path | Samples, spans: Sequence[Span], activity: Activity
) -> Iterator[ClipFeatures]:
    """Each with a little context. The recording was read before, so its faults are not told again."""
    wider, seconds = [], activity.seconds
    for start, end in spans:
        first = max(min(start - _CONTEXT_SECONDS, seconds - _SHORTEST_SECONDS), 0)
        wider.append(Span(first, min(max(end + _CONTEXT_SECONDS, first + _SHORTEST_SECONDS), seconds)))
    extractors = captioner.extractors()
    with opened(source) as audio:
        parts = with_progress(cut_out(audio, wider), "Listening", len(spans), unit="part")
        for samples, span in zip(parts, spans, strict=True):
            heard = _raised(samples, activity) if activity.sounds_at((span.start + span.end) / 2) else samples
            yield extractors.from_samples(heard, audio.sample_rate, origin=audio.origin)


def _raised(samples: np.ndarray, activity: Activity) -> np.ndarray:
    """Models learn from clips at a usual level, but a tape is often recorded far below it."""
    most = 10 ** ((_LOUDEST_NOISE_DB - activity.background_db) / 20)
    return samples * max(min(_USUAL_PEAK / max(float(np.abs(samples).max()), 1e-9), most), 1)


def _checked(captioner: Captioner, window: float | None) -> float:
    captioner.require_sound()
    window = captioner.usual_seconds if window is None else window
    if not SHORTEST_WINDOW_SECONDS <= window < math.inf:
        raise AacpipeError(f"The window must be at least {SHORTEST_WINDOW_SECONDS} seconds, not {window}.")
    return window


def _background_samples(activity: Activity, window: float) -> list[Span]:
    """A few parts, spread over the recording, whose context stays clear of its sounds."""
    if activity.background_db < _FAINT_DB:
        return []
    pauses = activity.pauses
    if activity.sounds:
        roomy = (pause for pause in pauses if pause.end - pause.start >= _SHORTEST_SECONDS)
        pauses = [Span(start + _CONTEXT_SECONDS, end - _CONTEXT_SECONDS) for start, end in roomy]
    parts = _divided(pauses, window)
    return parts[:: math.ceil(len(parts) / _BACKGROUND_SAMPLES) or 1]


def _unlike(background: Sequence[Segment], found: Sequence[Segment]) -> list[Segment]:
    """Those in which the model hears more than the background, or nothing that it knows."""
    usual, captions = set().union(*(each.heard for each in background)), {each.caption for each in background}
    return [each for each in found if each.heard - usual or not (each.heard or each.caption in captions)]


def _unsure(segment: Segment) -> Segment:
    """Something sounds, so the model is wrong to say that nothing happens."""
    return replace(segment, is_unsure=True, confidence=None if segment.confidence is None else 0.0)


def _names_a_sound(description: Description) -> bool:
    return description.alternatives[0].caption not in (SILENCE.caption, *NOTHING_HAPPENS)


def _are_one_sound(first: Description, second: Description) -> bool:
    is_reworded = first.heard and (first.heard, first.is_unsure) == (second.heard, second.is_unsure)
    return bool(is_reworded) or say_the_same(first, second)


def _seconds(segments: Sequence[Segment]) -> float:
    return sum(each.end - each.start for each in segments)
