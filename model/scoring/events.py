"""Scoring detected events against label tracks, by the metrics of Mesaros, Heittola and Virtanen (2016)."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ...pipeline.base.wording import aligned, counted, duration
from .labels import figures_of, lacking_note, share

SEGMENT_SECONDS = 1
COLLAR_SECONDS, COLLAR_SHARE = 0.2, 0.5  # an end may be off by the larger of the first and this share of the event


class Event(NamedTuple):
    start: float  # seconds
    end: float
    label: str


class Tape(NamedTuple):
    seconds: float
    truth: Sequence[Event]
    detected: Sequence[Event]


def summarise_events(tapes: Sequence[Tape], known: Collection[str]) -> dict[str, Any]:
    """Return what `evaluate --events --json` has under `events`. True events that are not `known` are none."""
    unknown = sorted({event.label for tape in tapes for event in tape.truth}.difference(known))
    by_label: dict[str, Counter[str]] = defaultdict(Counter)
    errors = 0
    for tape in tapes:
        missed, extra = Counter[int](), Counter[int]()  # labels in each segment
        for label in {event.label for event in (*tape.truth, *tape.detected)}.difference(unknown):
            truth, detected = (sorted(e for e in events if e.label == label) for events in (tape.truth, tape.detected))
            true, said = _segments(truth), _segments(detected)
            missed.update(true - said)
            extra.update(said - true)
            by_label[label].update(
                true_segments=len(true),
                said_segments=len(said),
                right_segments=len(true & said),
                events=len(truth),
                detected=len(detected),
                matched=_matched(truth, detected),
                found=_overlapping(truth, detected),
                false=len(detected) - _overlapping(detected, truth),
            )
        errors += (missed | extra).total()  # a missed label and an extra one are a single substitution

    seconds = sum(tape.seconds for tape in tapes)
    per_label = {}
    for label, counts in sorted(by_label.items()):
        wrong = counts["true_segments"] + counts["said_segments"] - 2 * counts["right_segments"]
        per_label[label] = _figures(counts, wrong, seconds)
    return {
        "tapes": len(tapes),
        "seconds": round(seconds, 3),
        **_figures(sum(by_label.values(), Counter()), errors, seconds),
        "segment_seconds": SEGMENT_SECONDS,
        "collars": {"start_seconds": COLLAR_SECONDS, "end_seconds": COLLAR_SECONDS, "end_share": COLLAR_SHARE},
        "per_label": per_label,
        "unknown": unknown,
    }


def _figures(counts: Counter[str], errors: int, seconds: float) -> dict[str, Any]:
    of_segments = figures_of(counts["right_segments"], counts["said_segments"], counts["true_segments"])
    return {
        "events": counts["events"],
        "detected": counts["detected"],
        "found": counts["found"] / counts["events"] if counts["events"] else None,
        **{f"segment_{name}": value for name, value in of_segments.items()},
        "error_rate": errors / counts["true_segments"] if counts["true_segments"] else None,
        "event_f1": figures_of(counts["matched"], counts["detected"], counts["events"])["f1"],
        "false_an_hour": 3600 * counts["false"] / seconds,
    }


def _segments(events: Sequence[Event]) -> set[int]:
    """Return the numbers of the segments in which any of the events sounds."""
    spans = (range(int(start // SEGMENT_SECONDS), math.ceil(end / SEGMENT_SECONDS)) for start, end, _ in events)
    return {segment for span in spans for segment in span}


def _overlapping(events: Sequence[Event], others: Sequence[Event]) -> int:
    """Count the events that overlap any of the `others`, which are in order."""
    starts, latest_ends = [other.start for other in others], [0.0, *accumulate((other.end for other in others), max)]
    return sum(latest_ends[bisect_left(starts, event.end)] > event.start for event in events)


def _matched(truth: Sequence[Event], detected: Sequence[Event]) -> int:
    """Count the most pairs of a true and a detected event that agree within the collars. Both are in order."""
    from scipy.sparse import csgraph, lil_array  # `status` reads summaries, and must start at once

    starts, fits = [event.start for event in detected], lil_array((len(truth) + 1, len(detected) + 1), dtype=bool)
    for row, (start, end, _) in enumerate(truth):
        near = range(bisect_left(starts, start - 2 * COLLAR_SECONDS), bisect_right(starts, start + 2 * COLLAR_SECONDS))
        for column in near:
            starts_in_time = abs(detected[column].start - start) <= COLLAR_SECONDS
            ends_in_time = abs(detected[column].end - end) <= max(COLLAR_SECONDS, COLLAR_SHARE * (end - start))
            fits[row, column] = starts_in_time and ends_in_time
    return int(np.sum(csgraph.maximum_bipartite_matching(fits.tocsr()) >= 0))


def event_rows(events: Mapping[str, Any]) -> list[list[str]]:
    """Return a summary's table, with its header, the whole and then each label."""
    rows = [["Label", "events", "found", "false an hour", "segment F1", "error rate", "event F1"]]
    for label, figures in [("[all]", events), *events["per_label"].items()]:
        counts = f"{figures['events']:,}", share(figures["found"]), f"{figures['false_an_hour']:.1f}"
        rows.append([label, *counts, *(share(figures[key]) for key in ("segment_f1", "error_rate", "event_f1"))])
    return rows


def event_notes(events: Mapping[str, Any]) -> list[str]:
    """Say what a summary's table measures, and on how much."""
    collars, unknown = events["collars"], events["unknown"]
    notes = [
        f"That is on {counted(events['tapes'], 'tape')} of {duration(events['seconds'])} in all. "
        f"Segments are {events['segment_seconds']} s long.",
        "An event is found if a detection of its label overlaps it, and a detection that overlaps none is false.",
        f"Event F1 takes a start within {collars['start_seconds']} s, and an end within {collars['end_seconds']} s "
        f"or {collars['end_share']:.0%} of the event's length.",
    ]
    return notes + ([lacking_note(unknown, "are no events")] if unknown else [])


def describe_events(events: Mapping[str, Any]) -> str:
    return "\n".join([*aligned(event_rows(events)), "", *event_notes(events)])
