"""A recording's events, by a model's detector if it has one, and else by their loudness."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ...pipeline.audio.decoding import Audio, windows
from ...pipeline.audio.recordings import Samples, opened
from ...pipeline.base.progress import progress_bar
from ...pipeline.corpora.times import Span
from ...pipeline.features.kind import Inaudible
from ..inference.captioner import Captioner, ClipFeatures
from ..inference.descriptions import USUAL, Alternative, Description, Detail, LabelledEvent, Segment
from ..inference.detections import LONGEST_PAUSE_SECONDS, runs
from ..inference.hearing import Heard, cut, heard_in
from ..nets.detector import CAPTIONED, FIRST_LABEL, UNKNOWN
from .event_options import EventOptions
from .loud_events import activity_of, loud_events
from .timeline import checked_window, divided, segment_of

log = logging.getLogger(__name__)

_PART_SECONDS, _PART_SAMPLES, _MARGIN_SECONDS = 300, 1 << 24, 4  # at most in memory, and heard to each side
_LEAST_UNKNOWN = 1.0  # the logit at which an unknown sound is worth a row
_LASTING_SECONDS, _RAISED_DB = 45, 6  # such a sound is part of the background, unless it is this much louder


class Events(NamedTuple):
    segments: list[Segment]  # in the order of their starts; they may overlap
    seconds: float  # of the recording


def find_events(captioner: Captioner, source: Path | Samples, detail: Detail, options: EventOptions) -> Events:
    window, thresholds = checked_window(captioner, options.window), options.thresholds_for(captioner)
    if not captioner.judge:
        activity = activity_of(source)
        return Events(loud_events(captioner, source, activity, window, detail, options.min_duration), activity.seconds)
    events, lasting, seconds = list[Segment](), list[Segment](), 0.0
    with opened(source) as audio, progress_bar("Listening", None, unit="second") as bar:
        for clip, offset, own in _parts(captioner, audio):
            if not isinstance(clip, Inaudible):
                standing_out = _standing_out(captioner, clip, thresholds, detail)
                for found, into in (standing_out, events), (_lasting(captioner, clip, own, window, detail), lasting):
                    into += filter(None, (_placed(segment, own, offset) for segment in found))
            bar.update(round(own.end - own.start))
            seconds = offset + own.end
    events = _with_lasting(_joined(events), _joined(lasting), seconds, audio.origin)
    return Events([event for event in events if event.end - event.start >= options.min_duration], seconds)


def by_label(captioner: Captioner, segments: Sequence[Segment]) -> list[LabelledEvent]:
    """Return an event for each label of each segment. One that goes on into the next segment stays one event."""
    events, latest = list[LabelledEvent](), dict[str, int]()
    for segment in segments:
        for label in sorted(segment.given_labels):
            score, phrase = segment.labels[label], captioner.phrases[label][0]
            times = round(segment.start, 3), round(segment.end, 3)  # as they are written
            event = LabelledEvent([Alternative(phrase, score)], segment.keywords, *times, label, score)
            event = replace(event, confidence=segment.confidence, labels=segment.labels)
            if label in latest and (earlier := events[latest[label]]).end >= event.start:
                surest = max(earlier, event, key=lambda part: part.score)
                events[latest[label]] = replace(surest, start=earlier.start, end=max(earlier.end, event.end))
            else:
                latest[label] = len(events)
                events.append(event)
    return events


def _parts(captioner: Captioner, audio: Audio) -> Iterator[tuple[ClipFeatures, float, Span]]:
    """Yield the features of a few minutes at a time, where they start, and the span in them that no other part has."""
    extractors, rate = captioner.extractors(), audio.sample_rate
    parts, margin = windows(audio.blocks, min(_PART_SECONDS * rate, _PART_SAMPLES)), _MARGIN_SECONDS * rate
    samples, before, start = next(parts), np.zeros(0, np.float32), 0
    while len(samples):
        following = next(parts, samples[:0])
        clip = extractors.from_samples(np.concatenate([before, samples, following[:margin]]), rate, origin=audio.origin)
        yield clip, (start - len(before)) / rate, Span(len(before) / rate, (len(before) + len(samples)) / rate)
        samples, before, start = following, samples[-margin:].copy(), start + len(samples)


def _standing_out(captioner: Captioner, clip: ClipFeatures, thresholds: list[float], detail: Detail) -> list[Segment]:
    """Return a segment for each label that is heard, and for each sound that no label explains."""
    heard = heard_in(captioner, clip, detail, least_unknown=_LEAST_UNKNOWN)
    # What a fine-tuning's captions describe is the decoder's to say, and may be a correction of the detector's label.
    kept = [one for one in heard if one.candidate.output == CAPTIONED and one.candidate.peaks[CAPTIONED] >= 0]
    others = [one for one in heard if not any(one.candidate.overlaps(*other.candidate[:2]) for other in kept)]
    kept += (one for one in others if one.label is not None and one.scores[one.label] >= thresholds[one.label])
    unexplained = (one for one in others if not any(one.candidate.overlaps(*other.candidate[:2]) for other in kept))
    kept += [one for one in unexplained if one.candidate.output == UNKNOWN]
    return [segment_of(_described(captioner, one, detail), Span(*one.candidate[:2])) for one in kept]


def _described(captioner: Captioner, heard: Heard, detail: Detail) -> Description:
    """Name just the label that was detected. An unknown sound has the likeliest label as its guess."""
    assert captioner.judge
    judge, draft, output = captioner.judge, heard.draft, heard.candidate.output
    score = expit(heard.candidate.peaks[CAPTIONED])
    if output != CAPTIONED:
        ranked = sorted(range(len(heard.scores)), key=lambda label: (label != heard.label, -heard.scores[label]))
        likeliest = ranked[: max(detail.alternatives, 1)]
        alternatives = [Alternative(judge.sentence([label]), float(heard.scores[label])) for label in likeliest]
        given = frozenset([] if heard.label is None else [captioner.labels[heard.label]])
        draft = replace(
            draft.with_scores(captioner.labels, heard.scores), alternatives=alternatives, given_labels=given
        )
        score = heard.scores[ranked[0]]
    confidence = float(expit(judge.detectors.event_logistic @ [logit(np.clip(score, 1e-6, 1 - 1e-6)), 1]))
    is_unsure = confidence < (detail.min_confidence or 0) or (output == UNKNOWN and detail.min_confidence != 0)
    description = replace(draft, confidence=confidence)
    return description.withheld() if is_unsure else description


def _lasting(captioner: Captioner, clip: ClipFeatures, own: Span, window: float, detail: Detail) -> Iterator[Segment]:
    """Yield the sounds that go on for so long that they don't stand out, by describing one window after another."""
    assert captioner.judge
    detectors, spans = captioner.judge.detectors, divided([own], window)
    chances = expit(detectors.logits(clip, against_background=False)[:, CAPTIONED:])
    levels, step = detectors.levels(clip), detectors.seconds_a_step
    is_short = own.end - own.start < _LASTING_SECONDS

    def steps(first: int, last: int) -> slice:
        return slice(int(spans[first].start / step), math.ceil(spans[last - 1].end / step))

    means = np.array([chances[steps(place, place + 1)].mean(axis=0) for place in range(len(spans))])
    for output, column in enumerate(means.T, CAPTIONED):
        for first, last in runs(column >= (0.1 if is_short else 0.5), 2):
            span, is_whole = Span(spans[first].start, spans[last - 1].end), last - first >= 0.8 * len(spans)
            outside = np.delete(levels, steps(first, last))
            is_raised = not is_whole and np.median(levels[steps(first, last)]) > np.median(outside) + _RAISED_DB
            if not (is_whole or (is_raised and span.end - span.start >= _LASTING_SECONDS)):
                continue
            sample = spans[first : last : math.ceil((last - first) / 5)]
            asked = replace(detail, confidence=True, min_confidence=detail.min_confidence or USUAL.min_confidence)
            described = captioner.describe_features((cut(clip, *part) for part in sample), asked)
            label = output - FIRST_LABEL
            sure = [one for one in described if not one.is_unsure]
            sure = [one for one in sure if label < 0 or captioner.labels[label] in one.given_labels]
            if 2 * len(sure) > len(sample):
                surest = max(sure, key=lambda one: one.confidence or 0)
                if label >= 0:
                    guess = Alternative(captioner.judge.sentence([label]), surest.labels[captioner.labels[label]])
                    given = frozenset([captioner.labels[label]])
                    surest = replace(surest, alternatives=[guess], trimmed="", given_labels=given)
                yield segment_of(surest, own if is_whole else span)


def _with_lasting(events: list[Segment], lasting: list[Segment], seconds: float, origin: str) -> list[Segment]:
    """Add the lasting sounds, which take in their own parts. One that is all along below other events is only named."""
    for sound in lasting:
        within = [event for event in events if event.start < sound.end and sound.start < event.end]
        parts = [event for event in within if event.is_unsure or event.given_labels <= sound.given_labels]
        is_whole = sound.end - sound.start >= 0.9 * seconds
        if is_whole and len(parts) < len(within):
            log.info("In %s, the events stand out from a background of: %s.", origin, sound.caption)
        elif not (seconds < _LASTING_SECONDS and any(event.given_labels for event in parts)):  # whose times are finer
            events = [*(event for event in events if event not in parts), sound]
    return sorted(events, key=lambda event: (event.start, event.end))


def _placed(segment: Segment, own: Span, offset: float) -> Segment | None:
    """Return what lies within a part's `own` span, with times in the whole recording."""
    start, end = max(segment.start, own.start), min(segment.end, own.end)
    return replace(segment, start=offset + start, end=offset + end) if start < end else None


def _joined(segments: list[Segment]) -> list[Segment]:
    """Join the segments of one caption that only a short pause parts, as across the edge of two parts."""
    joined, latest = list[Segment](), dict[str, int]()
    for segment in sorted(segments, key=lambda segment: segment.start):
        if (place := latest.get(segment.caption)) is None or segment.start - joined[place].end > LONGEST_PAUSE_SECONDS:
            latest[segment.caption] = len(joined)
            joined.append(segment)
        else:
            surest = max(joined[place], segment, key=lambda part: part.confidence or 0)
            joined[place] = replace(surest, start=joined[place].start, end=max(joined[place].end, segment.end))
    return joined
