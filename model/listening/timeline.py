"""Describing a long recording in parts: in even windows, or event by event. Memory holds one batch of parts."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import mode

import numpy as np

from ...pipeline.audio.decoding import GIVEN_SAMPLES, Audio, windows
from ...pipeline.audio.recordings import Samples, opened
from ...pipeline.audio.stretches import cut_out
from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.progress import with_progress
from ...pipeline.compose.phrases import NOTHING_HAPPENS
from ...pipeline.corpora.times import Span
from ..inference.captioner import Captioner, ClipFeatures
from ..inference.descriptions import SILENCE, Alternative, Description, Detail, LabelledEvent, Segment
from .activity import Activity, find_activity

log = logging.getLogger(__name__)

_SHORTEST_WINDOW_SECONDS = 0.5
_CONTEXT_SECONDS = 0.5  # that the model hears on each side of a part
_SHORTEST_SECONDS = 2  # of what it hears
_BACKGROUND_SAMPLES = 7
_CLICK_SECONDS = 0.3  # such sounds alone don't make another one a mere background
_FAINT_DB = -50  # a background below this is never taken for a sound
_USUAL_PEAK, _LOUDEST_NOISE_DB = 0.25, -40  # a quiet sound is raised to the one, until its background reaches the other


def in_windows(captioner: Captioner, source: Path | Samples, window: float | None, detail: Detail) -> Iterator[Segment]:
    """Describe a recording in even windows, and merge neighbours with the same caption."""
    window, extractors, waiting = _checked_window(captioner, window), captioner.extractors(), deque[Span]()

    def features(audio: Audio) -> Iterator[ClipFeatures]:
        start, rate = 0, audio.sample_rate
        for samples in windows(audio.blocks, math.ceil(window * rate)):
            waiting.append(Span(start / rate, (start + len(samples)) / rate))
            start += len(samples)
            yield extractors.from_samples(samples, rate, origin=audio.origin)

    with opened(source) as audio:
        described = captioner.describe_features(features(audio), detail)
        yield from merged(_segment(description, waiting.popleft()) for description in described)


def activity_of(source: Path | Samples) -> Activity:
    with opened(source) as audio:
        return find_activity(audio)


def events(
    captioner: Captioner, source: Path | Samples, window: float | None, detail: Detail, activity: Activity | None = None
) -> list[Segment]:
    """Describe what stands out from the background, or all of a recording that is mostly one lasting sound."""
    window = _checked_window(captioner, window)
    activity, origin = activity or activity_of(source), source if isinstance(source, Path) else GIVEN_SAMPLES

    def described(spans: Sequence[Span]) -> dict[Span, Segment]:
        descriptions = captioner.describe_features(_features_of(captioner, source, spans, activity), detail)
        return {span: _segment(description, span) for span, description in zip(spans, descriptions, strict=True)}

    sounds, samples = _divided(activity.sounds, window), _background_samples(activity, window)
    segments = described(sorted([*sounds, *samples]))
    foreground, background = [segments[span] for span in sounds], [segments[span] for span in samples]
    if 2 * sum(map(_names_a_sound, background)) > len(background):
        distinct = _unlike(background, foreground)
        if 2 * sum(_seconds(distinct)) > sum(_seconds(foreground)) and max(_seconds(distinct)) > _CLICK_SECONDS:
            caption = mode(segment.alternatives[0].caption for segment in background)
            log.info("In %s, the events stand out from a background of: %s.", origin, caption)
            foreground = distinct
        else:
            whole = described(_divided([Span(0, activity.seconds)], window))
            foreground = list(filter(_names_a_sound, whole.values()))
    audible = (_doubted(segment) for segment in foreground if segment.caption != SILENCE.caption)
    return list(merged(audible, _hear_the_same))


def by_label(captioner: Captioner, segments: Sequence[Segment]) -> list[LabelledEvent]:
    """Return an event for each label of each segment. One that goes on into the next segment stays one event."""
    events, latest = list[LabelledEvent](), dict[str, int]()
    for segment in segments:
        for label in sorted(segment.given_labels):
            score, phrase = segment.labels[label], captioner.phrases[label][0]
            times = round(segment.start, 3), round(segment.end, 3)  # as they are written
            event = LabelledEvent(
                [Alternative(phrase, score)],
                segment.keywords,
                *times,
                label,
                score,
                confidence=segment.confidence,
                labels=segment.labels,
            )
            if label in latest and (earlier := events[latest[label]]).end >= event.start:
                surest = max(earlier, event, key=lambda part: part.score)
                events[latest[label]] = replace(surest, start=earlier.start, end=event.end)
            else:
                latest[label] = len(events)
                events.append(event)
    return events


def split_at_sounds(captioner: Captioner, source: Path) -> tuple[list[Span], Iterator[ClipFeatures]]:
    """Cut all of a recording where its sounds begin and end, and return those spans with their features."""
    activity = activity_of(source)
    pauses = [pause for pause in activity.pauses if pause.end - pause.start >= _SHORTEST_SECONDS]
    spans = _divided(sorted([*activity.sounds, *pauses]), captioner.usual_seconds)
    return spans, _features_of(captioner, source, spans, activity)


def merged(
    segments: Iterable[Segment], are_alike: Callable[[Segment, Segment], bool] = lambda *_: False
) -> Iterator[Segment]:
    """Join segments that touch and have one caption or `are_alike`. They keep the description of the likeliest."""
    held = None
    for segment in segments:
        if held and held.end >= segment.start and (held.caption == segment.caption or are_alike(held, segment)):
            likeliest = max(held, segment, key=lambda part: part.alternatives[0].probability)
            held = replace(likeliest, start=held.start, end=segment.end)
            continue
        if held:
            yield held
        held = segment
    if held:
        yield held


def _segment(description: Description, span: Span) -> Segment:
    return Segment(**vars(description), start=span.start, end=span.end)


def _divided(spans: Sequence[Span], longest: float) -> list[Span]:
    """Cut each span into equal parts of at most `longest` seconds."""
    grids = (np.linspace(start, end, math.ceil((end - start) / longest) + 1).tolist() for start, end in spans)
    return [Span(*part) for edges in grids for part in pairwise(edges)]


def _features_of(
    captioner: Captioner, source: Path | Samples, spans: Sequence[Span], activity: Activity
) -> Iterator[ClipFeatures]:
    """Yield the features of each span with a little context."""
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
    """Amplify a quiet sound towards the level of training clips, since a tape is often recorded far below it."""
    peak = max(float(np.abs(samples).max()), 1e-9)
    most = 10 ** ((_LOUDEST_NOISE_DB - activity.background_db) / 20)
    return samples * max(min(_USUAL_PEAK / peak, most), 1)


def _checked_window(captioner: Captioner, window: float | None) -> float:
    captioner.require_sound()
    window = captioner.usual_seconds if window is None else window
    if not _SHORTEST_WINDOW_SECONDS <= window < math.inf:
        raise AacpipeError(f"The window must be at least {_SHORTEST_WINDOW_SECONDS} seconds, not {window}.")
    return window


def _background_samples(activity: Activity, window: float) -> list[Span]:
    """Choose a few spans, spread over the recording, whose context stays clear of its sounds."""
    if activity.background_db < _FAINT_DB:
        return []
    pauses = activity.pauses
    if activity.sounds:
        roomy = (pause for pause in pauses if pause.end - pause.start >= _SHORTEST_SECONDS)
        pauses = [Span(start + _CONTEXT_SECONDS, end - _CONTEXT_SECONDS) for start, end in roomy]
    parts = _divided(pauses, window)
    return parts[:: math.ceil(len(parts) / _BACKGROUND_SAMPLES) or 1]


def _unlike(background: Sequence[Segment], segments: Sequence[Segment]) -> list[Segment]:
    """Return the segments in which the model hears more than the background, or nothing that it knows."""
    keywords = {keyword for sample in background for keyword in sample.heard}
    captions = {sample.caption for sample in background}
    return [part for part in segments if part.heard - keywords or not (part.heard or part.caption in captions)]


def _doubted(segment: Segment) -> Segment:
    """Withhold a caption that says that nothing happens, since something does sound."""
    if _names_a_sound(segment):
        return segment
    return replace(segment, is_unsure=True, confidence=None if segment.confidence is None else 0.0)


def _names_a_sound(segment: Segment) -> bool:
    return segment.alternatives[0].caption not in (SILENCE.caption, *NOTHING_HAPPENS)


def _hear_the_same(first: Segment, second: Segment) -> bool:
    return bool(first.heard) and (first.heard, first.is_unsure) == (second.heard, second.is_unsure)


def _seconds(segments: Sequence[Segment]) -> list[float]:
    return [segment.end - segment.start for segment in segments]
