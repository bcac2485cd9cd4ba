"""Writing segments as a selection table, which Raven opens and which can be read as a dataset."""

from collections.abc import Iterable, Mapping
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from ...pipeline.corpora.times import clock_time
from ...pipeline.tables.table import as_cell
from ..inference.descriptions import Description, LabelledEvent, Segment

_HEADER = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Begin Path", "Begin File", "File Offset (s)", "Label", "Confidence", "Begin Date Time"),
)
_BAND = "0", "11025"  # Raven needs one, and a model hears all of it at once


class Recording(NamedTuple):
    path: Path
    seconds: float


def selection_table(segments: Iterable[tuple[str, Description]], recordings: Mapping[str, Recording]) -> str:
    """Return a row for each label of each named segment. Raven counts the times on through a sequence of files."""
    offsets = dict(zip(recordings, accumulate((one.seconds for one in recordings.values()), initial=0.0), strict=False))
    rows = [list(_HEADER)]
    for name, segment in segments:
        assert isinstance(segment, Segment)
        path, times = recordings[name].path, (f"{offsets[name] + at:.3f}" for at in (segment.start, segment.end))
        where = "Spectrogram 1", "1", *times, *_BAND, str(path.absolute()), path.name, f"{segment.start:.3f}"
        # That of an unsure sound is of a guess which is not shown, and would stay beside the user's own label.
        confidence = "" if segment.is_unsure else f"{segment.confidence or 0:.4f}"
        labels = [segment.label] if isinstance(segment, LabelledEvent) else sorted(segment.given_labels)
        for label in labels or [segment.caption]:
            rows.append([str(len(rows)), *where, label, confidence, clock_time(name, segment.start)])
    width = len(_HEADER) - (not any(clock_time(name, 0) for name in recordings))
    return "".join("\t".join(map(as_cell, row[:width])) + "\n" for row in rows)
