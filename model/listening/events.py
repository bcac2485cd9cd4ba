"""A recording's events, by a model's detector if it has one, and else by their loudness."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...pipeline.audio.decoding import Audio, windows
from ...pipeline.audio.recordings import Samples, opened
from ...pipeline.base.progress import progress_bar
from ...pipeline.corpora.times import Span
from ...pipeline.features.kind import Inaudible
from ..inference.captioner import Captioner, ClipFeatures
from ..inference.descriptions import Alternative, Description, Detail, LabelledEvent, Segment
from ..inference.detections import LONGEST_PAUSE_SECONDS, Candidate
from ..inference.hearing import Heard, around, heard_in
from ..inference.odds import expit, logit
from ..nets.detector import CAPTIONED, UNKNOWN
from .event_options import EventOptions
from .lasting import Part, Window, windows_in, with_lasting
from .loud_events import activity_of, loud_events
from .timeline import checked_window, segment_of

_PART_SECONDS, _PART_SAMPLES, _MARGIN_SECONDS = 300, 1 << 24, 4  # at most in memory, and heard to each side
_SURE = 2.0  # a logit


class Events(NamedTuple):
    segments: list[Segment]  # in the order of their starts; they may overlap
    seconds: float  # of the recording


def find_events(captioner: Captioner, source: Path | Samples, detail: Detail, options: EventOptions) -> Events:
    window, stated = checked_window(captioner, options.window), options.stated_thresholds(captioner)
    if not captioner.judge:
        activity = activity_of(source)
        return Events(loud_events(captioner, source, activity, window, detail, options.min_duration), activity.seconds)
    events, heard_windows, seconds = list[Segment](), list[Window](), 0.0
    with opened(source) as audio, progress_bar("Listening", None, unit="second") as bar:
        for part in _parts(captioner, audio):
            clip, offset, own, _ = part
            if not isinstance(clip, Inaudible):
                segments = _standing_out(captioner, clip, stated, detail)
                events += filter(None, (_placed(segment, own, offset) for segment in segments))
                heard_windows += windows_in(captioner, part, window, detail)
            bar.update(round(own.end - own.start))
            seconds = offset + own.end
    events = with_lasting(captioner, _joined(events), heard_windows, stated, audio.origin)
    events = [event.withheld() if (event.confidence or 0) < (detail.min_confidence or 0) else event for event in events]
    events.sort(key=lambda event: (event.start, event.end))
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


def _parts(captioner: Captioner, audio: Audio) -> Iterator[Part]:
    """Yield a recording a few minutes at a time."""
    extractors, rate = captioner.extractors(), audio.sample_rate
    parts, margin = windows(audio.blocks, min(_PART_SECONDS * rate, _PART_SAMPLES)), _MARGIN_SECONDS * rate
    samples, before, start = next(parts), np.zeros(0, np.float32), 0
    while len(samples):
        following = next(parts, samples[:0])
        heard = np.concatenate([before, samples, following[:margin]])
        powers = np.array([heard[first : first + rate].var() for first in range(0, len(heard), rate)])
        own = Span(len(before) / rate, (len(before) + len(samples)) / rate)
        yield Part(extractors.from_samples(heard, rate, origin=audio.origin), (start - len(before)) / rate, own, powers)
        samples, before, start = following, samples[-margin:].copy(), start + len(samples)


def _standing_out(
    captioner: Captioner, clip: ClipFeatures, stated: Mapping[str, float], detail: Detail
) -> list[Segment]:
    """Return a segment for each label that is heard, and for each sound that no label explains."""
    assert captioner.judge
    heard, thresholds = heard_in(captioner, clip, detail, with_unknown=True), captioner.thresholds | dict(stated)
    captioned = [one for one in heard if one.candidate.output == CAPTIONED and one.candidate.peaks[CAPTIONED] >= 0]
    labelled = [
        one
        for one in heard
        if one.label is not None
        and one.scores[one.label] >= thresholds[captioner.labels[one.label]]
        and not any(_is_corrected(one.candidate, other.candidate) for other in captioned)
    ]
    known = [one.candidate[:2] for one in captioned + labelled]
    segments, least_unknown = [], captioner.judge.detectors.tuning.least_unknown
    for one in (*captioned, *labelled, *(one for one in heard if one.candidate.output == UNKNOWN)):
        description, candidate = _described(captioner, one, detail), one.candidate
        corrected = captioner.corrected(around(clip, candidate), description, detail)
        is_unexplained = candidate.peaks[UNKNOWN] >= least_unknown and not any(starmap(candidate.overlaps, known))
        if candidate.output == UNKNOWN and not is_unexplained and (not corrected or corrected.is_unsure):
            continue
        description = corrected or description
        given = frozenset(
            label for label in description.given_labels if description.labels[label] >= stated.get(label, 0)
        )
        if given or not (corrected and corrected.given_labels):
            segments.append(segment_of(replace(description, given_labels=given), Span(*candidate[:2])))
    return segments


def _is_corrected(labelled: Candidate, captioned: Candidate) -> bool:
    """Whether a label's event is one that a fine-tuning's captions have other words for."""
    shared = min(labelled.end, captioned.end) - max(labelled.start, captioned.start)
    is_as_likely = labelled.peaks[CAPTIONED] >= min(labelled.peaks[labelled.output], _SURE)
    return bool(is_as_likely and 2 * shared > labelled.end - labelled.start)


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
    confidence = float(expit(judge.detectors.event_logistic @ [logit(score), 1]))
    description = replace(draft, confidence=confidence)
    return description.withheld() if output == UNKNOWN and detail.min_confidence != 0 else description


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
