"""Events for a model without a detector: whatever rises above the background is described by the captioner."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mode

import numpy as np

from ...pipeline.audio.decoding import GIVEN_SAMPLES
from ...pipeline.audio.recordings import Samples, opened
from ...pipeline.audio.stretches import cut_out
from ...pipeline.base.progress import with_progress
from ...pipeline.compose.english import NOTHING_HAPPENS, NOTHING_KNOWN
from ...pipeline.corpora.times import Span
from ..inference.captioner import Captioner, ClipFeatures
from ..inference.descriptions import SILENCE, Detail, Segment
from .activity import Activity, find_activity
from .timeline import divided, merged, segment_of

log = logging.getLogger(__name__)

_CONTEXT_SECONDS = 0.5  # that the model hears on each side of a part
_SHORTEST_SECONDS = 2  # of what it hears
_BACKGROUND_SAMPLES = 7
_NAMELESS = SILENCE.caption, *NOTHING_HAPPENS, *NOTHING_KNOWN
_FAINT_DB = -50  # a background below this is never taken for a sound
_USUAL_PEAK, _LOUDEST_NOISE_DB = 0.25, -40  # a quiet sound is raised to the one, until its background reaches the other


def activity_of(source: Path | Samples) -> Activity:
    with opened(source) as audio:
        return find_activity(audio)


def loud_events(
    captioner: Captioner, source: Path | Samples, activity: Activity, window: float, detail: Detail, shortest: float
) -> list[Segment]:
    """Describe what stands out from the background, or all of a recording that is one lasting sound."""

    def described(spans: Sequence[Span]) -> dict[Span, Segment]:
        descriptions = captioner.describe_features(_features_of(captioner, source, spans, activity), detail)
        return {span: segment_of(description, span) for span, description in zip(spans, descriptions, strict=True)}

    sounds = divided([sound for sound in activity.sounds if sound.end - sound.start >= shortest], window)
    segments = described(sorted([*sounds, *(samples := _background_samples(activity, window))]))
    events, named = (
        [segments[span] for span in sounds],
        list(filter(_names_a_sound, map(segments.__getitem__, samples))),
    )
    if 2 * len(named) > len(samples):
        keywords, captions = {word for part in named for word in part.heard}, {part.caption for part in named}
        others = [event for event in events if event.heard - keywords or not (event.heard or event.caption in captions)]
        if 2 * _seconds(others) > _seconds(events):
            origin, caption = source if isinstance(source, Path) else GIVEN_SAMPLES, mode(one.caption for one in named)
            log.info("In %s, the events stand out from a background of: %s.", origin, caption)
        else:
            events = list(filter(_names_a_sound, described(divided([Span(0, activity.seconds)], window)).values()))
    audible = (_doubted(event) for event in events if event.caption != SILENCE.caption)
    return list(merged(audible, _hear_the_same))


def split_at_sounds(captioner: Captioner, source: Path) -> tuple[list[Span], Iterator[ClipFeatures]]:
    """Cut all of a recording where its sounds begin and end, and return those spans with their features."""
    activity = activity_of(source)
    pauses = [pause for pause in activity.pauses if pause.end - pause.start >= _SHORTEST_SECONDS]
    spans = divided(sorted([*activity.sounds, *pauses]), captioner.usual_seconds)
    return spans, _features_of(captioner, source, spans, activity)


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


def _background_samples(activity: Activity, window: float) -> list[Span]:
    """Choose a few spans, spread over the recording, whose context stays clear of its sounds."""
    if activity.background_db < _FAINT_DB:
        return []
    pauses = activity.pauses
    if activity.sounds:
        roomy = (pause for pause in pauses if pause.end - pause.start >= _SHORTEST_SECONDS)
        pauses = [Span(start + _CONTEXT_SECONDS, end - _CONTEXT_SECONDS) for start, end in roomy]
    parts = divided(pauses, window)
    return parts[:: math.ceil(len(parts) / _BACKGROUND_SAMPLES) or 1]


def _doubted(segment: Segment) -> Segment:
    """Withhold a caption that says that nothing happens, since something does sound."""
    if segment.guess not in _NAMELESS:
        return segment
    return replace(segment.withheld(), confidence=None if segment.confidence is None else 0.0)


def _names_a_sound(segment: Segment) -> bool:
    return not segment.is_unsure and segment.guess not in _NAMELESS


def _hear_the_same(first: Segment, second: Segment) -> bool:
    return bool(first.heard) and (first.heard, first.is_unsure) == (second.heard, second.is_unsure)


def _seconds(segments: Sequence[Segment]) -> float:
    return sum(segment.end - segment.start for segment in segments)
