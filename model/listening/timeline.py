"""Describing a long recording in even windows. Memory holds one batch of them."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from ...pipeline.audio.decoding import Audio, windows
from ...pipeline.audio.recordings import Samples, opened
from ...pipeline.base.errors import AacpipeError
from ...pipeline.corpora.times import Span
from ..inference.captioner import Captioner, ClipFeatures
from ..inference.descriptions import Description, Detail, Segment

_SHORTEST_WINDOW_SECONDS = 0.5


def in_windows(captioner: Captioner, source: Path | Samples, window: float | None, detail: Detail) -> Iterator[Segment]:
    """Describe a recording in even windows, and merge neighbours with the same caption."""
    window, extractors, waiting = checked_window(captioner, window), captioner.extractors(), deque[Span]()

    def features(audio: Audio) -> Iterator[ClipFeatures]:
        start, rate = 0, audio.sample_rate
        for samples in windows(audio.blocks, math.ceil(window * rate)):
            waiting.append(Span(start / rate, (start + len(samples)) / rate))
            start += len(samples)
            yield extractors.from_samples(samples, rate, origin=audio.origin)

    with opened(source) as audio:
        described = captioner.describe_features(features(audio), detail)
        yield from merged(segment_of(description, waiting.popleft()) for description in described)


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


def segment_of(description: Description, span: Span) -> Segment:
    return Segment(**vars(description), start=span.start, end=span.end)


def divided(spans: Sequence[Span], longest: float) -> list[Span]:
    """Cut each span into equal parts of at most `longest` seconds."""
    grids = (np.linspace(start, end, math.ceil((end - start) / longest) + 1).tolist() for start, end in spans)
    return [Span(*part) for edges in grids for part in pairwise(edges)]


def checked_window(captioner: Captioner, window: float | None) -> float:
    captioner.require_sound()
    window = captioner.usual_seconds if window is None else window
    if not _SHORTEST_WINDOW_SECONDS <= window < math.inf:
        raise AacpipeError(f"The window must be at least {_SHORTEST_WINDOW_SECONDS} seconds, not {window}.")
    return window
