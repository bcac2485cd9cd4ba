"""What is known of whole tapes, and the passages of them from which a model learns when its sounds are heard."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..base.content_keys import key_of_texts
from .corpus import QUIET, UNSURE, Corpus, Item, Mark, Passage
from .labels import are_sentences
from .splits import split_roles
from .times import WHOLE_FILE, Span, Stretch, span_in, without_span

MOST_PASSAGES = 600  # of a dataset

MINUTE = 60
_MOST_MINUTES = 10  # of one long mark, or of one stretch without any
_FEWEST_VIDEOS = 20


@dataclass(eq=False)
class Tape:
    """A recording, with all that a dataset says of it."""

    split: str
    name: str
    file: Path | None
    clips: list[tuple[Span, Item]] = field(default_factory=list)
    negatives: list[Span] = field(default_factory=list)  # said to hold none of the sounds, and clear of the clips
    is_complete: bool = False  # none of the sounds is heard outside its clips

    def gaps(self, margin: float = 0) -> list[Span]:
        """Return the spans that are `margin` seconds clear of every clip. The last has no end."""
        gaps, start = [], 0.0
        for span in [*sorted(span for span, _ in self.clips), Span(math.inf, math.inf)]:
            gaps += [Span(start, span.start - margin)] if start < span.start - margin else []
            start = max(start, span.end + margin)
        return gaps

    @cached_property
    def _times(self) -> np.ndarray:
        return np.array([span for span, _ in self.clips]).reshape(-1, 2).T

    def passage(self, span: Span) -> Passage | None:
        """Return the passage of a span, unless a clip in it does not say which sound it holds, and when."""
        starts, ends = self._times
        places = np.flatnonzero((starts < span.end) & (ends > span.start))
        inside = [self.clips[place] for place in places]
        if not all(_is_mark(*clip) for clip in inside):
            return None
        marks = {
            Mark(round(max(start - span.start, 0), 6), round(min(end, span.end) - span.start, 6), label)
            for (start, end), item in inside
            for label in item.labels
        }
        if self.clips and not inside:
            distances = np.maximum(starts - span.end, span.start - ends)
            inside = [self.clips[place] for place in np.flatnonzero(distances == distances.min())]
        clips = sorted((item.split, item.name) for _, item in inside)
        return Passage(clips[0][0] if clips else self.split, f"{self.name}{span}", tuple(sorted(marks)), tuple(clips))


class _Candidate(NamedTuple):
    tape: Tape
    span: Span
    kinds: set[str]  # its labels, or else why it has none


def tapes_of(corpus: Corpus) -> list[Tape]:
    """Return the recordings of a dataset that has labels with times, or says where there are none."""
    if not (corpus.negatives or any(item.labels and _span_of(item) != WHOLE_FILE for item in corpus.items)):
        return []
    tapes: dict[Path | str, Tape] = {}

    def tape_of(split: str, name: str, file: Path | None) -> Tape:
        return tapes.get(file or name) or tapes.setdefault(file or name, Tape(split, name, file))

    for item in corpus.items:
        file = item.source.path if isinstance(item.source, Stretch) else item.source
        tape, span = (
            tape_of(item.split, without_span(item.name), file if isinstance(file, Path) else None),
            _span_of(item),
        )
        if item.holds_none and not item.texts:  # as DESED lists a file without events
            tape.negatives.append(span)
        elif item.texts or item.labels or span != WHOLE_FILE:
            tape.clips.append((span, item))
    marked = [tape for tape in tapes.values() if any(_is_mark(*clip) for clip in tape.clips)]
    if not (corpus.is_partly_marked or are_sentences(corpus.items) or _are_clips_of_videos(marked)):
        for tape in marked:
            tape.is_complete = True
    for negative in corpus.negatives:
        tape = tape_of(negative.split, negative.name, negative.file)
        if negative.reason == QUIET:
            tape.is_complete |= not (tape.clips or corpus.is_partly_marked)
        elif not (negative.reason == UNSURE and corpus.is_partly_marked):
            tape.negatives.append(negative.span)
    for tape in (tape for tape in tapes.values() if tape.negatives):
        gaps = [Span(0, 0), *tape.gaps()]
        starts = [gap.start for gap in gaps]
        tape.negatives = sorted(
            {span for span in tape.negatives if span.end <= gaps[bisect_right(starts, span.start) - 1].end}
        )
    return list(tapes.values())


def _span_of(item: Item) -> Span:
    if isinstance(item.source, Stretch):
        return item.source.span
    return WHOLE_FILE if item.source else span_in(item.name)


def _is_mark(span: Span, item: Item) -> bool:
    return bool(item.labels) and span != WHOLE_FILE


def _are_clips_of_videos(tapes: list[Tape]) -> bool:
    """Whether many recordings have one stretch each, all equally long. Nobody has then listened to the rest."""
    lengths = {round(span.end - span.start, 2) for tape in tapes for span, _ in tape.clips}
    return len(tapes) >= _FEWEST_VIDEOS and len(lengths) == 1 and all(len(tape.clips) == 1 for tape in tapes)


def passages_of(corpus: Corpus) -> dict[Passage, Stretch | None]:
    """Return a dataset's passages in the order of their names, each with its source. No audio is opened."""
    tapes = tapes_of(corpus)
    test = split_roles({item.split for item in corpus.items} | {tape.split for tape in tapes}).test
    tapes = [tape for tape in tapes if {item.split for _, item in tape.clips} - {test} or tape.split != test]
    chosen = _fair_sample([candidate for tape in tapes for candidate in _candidates(tape)])
    passages = {tape.passage(span): Stretch(tape.file, span) if tape.file else None for tape, span, _ in chosen}
    return {passage: passages[passage] for passage in sorted(filter(None, passages)) if passage.split != test}


def _candidates(tape: Tape) -> Iterator[_Candidate]:
    """Yield the minutes that hold a mark, one from each gap between those, and what is said to hold no sound."""
    minutes: dict[int, set[str]] = {}
    for (start, end), item in tape.clips if tape.is_complete else ():
        first = int(start // MINUTE)
        for minute in range(first, math.ceil(min(end / MINUTE, first + _MOST_MINUTES))):
            minutes.setdefault(minute, set()).update(item.labels)
    between = [(before + after) // 2 for before, after in pairwise([-1, *sorted(minutes)]) if after - before > 1]
    for minute, labels in (minutes | {minute: {"[unmarked]"} for minute in between}).items():
        yield _Candidate(tape, Span(minute * MINUTE, (minute + 1) * MINUTE), labels or {"[unmarked]"})
    for start, end in tape.negatives + [WHOLE_FILE] * (tape.is_complete and not tape.clips):
        for minute in range(math.ceil(min((end - start) / MINUTE, _MOST_MINUTES))):
            span = Span(start + minute * MINUTE, min(start + (minute + 1) * MINUTE, end))
            # The later minutes of a whole file may not exist, so they must not crowd out the first.
            yield _Candidate(tape, span, {"[later]" if minute else "[none]"})


def _fair_sample(candidates: list[_Candidate]) -> list[_Candidate]:
    """Return up to `MOST_PASSAGES`, taking each kind in turn, so that a rare label keeps all of its own."""
    taken = Counter[str]()

    def turn(candidate: _Candidate) -> int:
        for kind in candidate.kinds:
            taken[kind] += 1
        return min(map(taken.__getitem__, candidate.kinds))

    shuffled = sorted(candidates, key=lambda candidate: key_of_texts([candidate.tape.name, repr(candidate.span.start)]))
    return sorted(shuffled, key=turn)[:MOST_PASSAGES]
