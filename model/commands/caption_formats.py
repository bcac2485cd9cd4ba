"""What `caption` and `predict` are asked to write, and writing it: text, JSON, CSV, subtitles and tracks."""

import html
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.outputs import Output
from ...pipeline.corpora.caption_tables import DETECTION_COLUMNS
from ...pipeline.corpora.times import clock_time
from ...pipeline.tables.formats import as_csv
from ...pipeline.tables.table import as_cell, escaped
from ..inference.descriptions import Description, Detail, LabelledEvent, Segment
from ..listening.event_options import EventOptions
from ..scoring.scores import PREDICTION_COLUMNS
from .raven import Recording, selection_table

OF_ONE_RECORDING = ("srt", "vtt", "audacity")

ENDINGS = {"csv": ".csv", "json": ".json", "srt": ".srt", "vtt": ".vtt", "text": ".txt", "audacity": ".txt"}
ENDINGS["raven"] = ".selections.txt"
CLOCK_COLUMN = "clock_time"

_BY_ENDING = {".csv": "csv", ".tsv": "csv", ".json": "json", ".srt": "srt", ".vtt": "vtt", ".txt": "text"}


@dataclass(frozen=True)
class CaptionRequest:
    output: Output | None
    format: str
    timed: bool
    options: EventOptions  # of which --timestamps has only the window
    detail: Detail
    events: bool = False
    least_sure_first: bool = False
    labels: bool = False

    @property
    def is_by_label(self) -> bool:
        """Whether a row is one label of an event."""
        return self.labels and self.events

    @classmethod
    def of(
        cls,
        output: Output | None,
        format: str | None,
        timestamps: bool,
        window: float | None,
        alternatives: int,
        keywords: int = 0,
        events: bool = False,
        confidence: bool = False,
        min_confidence: float | None = None,
        least_sure_first: bool = False,
        labels: bool = False,
        thresholds: Sequence[str] = (),
        min_duration: float | None = None,
        otherwise: str = "csv",  # the format of a file whose ending tells none
    ) -> "CaptionRequest":
        """Settle what the options of `caption` leave open, and refuse, before the work, what can't be done."""
        detail = Detail(alternatives, keywords, confidence or least_sure_first or format == "raven", min_confidence)
        events |= format == "raven" and not timestamps
        timed = timestamps or events or window is not None
        if timestamps and events:
            raise AacpipeError("--timestamps describes all of a recording, and --events only its sounds. Choose one.")
        if output and not format:
            format = otherwise if output.is_folder else _BY_ENDING.get(output.path.suffix.lower(), otherwise)
        format = format or "text"
        title = {"audacity": "A label track", "raven": "A selection table"}.get(format, format.upper())
        if (alternatives or keywords) and format not in ("text", "json"):
            raise AacpipeError(f"{title} has no place for alternatives or keywords. Use --format text or json.")
        if detail.confidence and format in OF_ONE_RECORDING:
            raise AacpipeError(f"{title} has no place for a confidence. --min-confidence marks the unsure captions.")
        if labels and not events and format in OF_ONE_RECORDING:
            raise AacpipeError(f"{title} has no place for the labels' scores. With --events, it gets an entry a label.")
        if labels and events and alternatives:
            raise AacpipeError("With --events and --labels, a row is a label and has no alternatives. Leave one out.")
        if format == "csv" and not output:
            raise AacpipeError("CSV goes to a file. Name one with -o.")
        timed = timed or format in OF_ONE_RECORDING
        options = EventOptions.of(events, window, thresholds, min_duration)
        return cls(output, format, timed, options, detail, events, least_sure_first, labels)


LABELLED_EVENTS = CaptionRequest(None, "csv", True, EventOptions(), Detail(), events=True, labels=True)


@dataclass(frozen=True)
class Captions:
    """The results by the name of each input: one description, or else its segments."""

    described: Mapping[str, Sequence[Description]]
    failures: Mapping[str, str]  # causes
    request: CaptionRequest
    named: bool = True  # false leaves the names out of plain text
    is_calibrated: bool = False
    labels: Sequence[str] = ()  # of the model
    recordings: Mapping[str, Recording] = field(default_factory=dict)  # those that were described in segments

    def as_json(self) -> dict[str, Any]:
        detail = self.request.detail
        end = {"calibrated": self.is_calibrated} if detail.needs_confidence else {}
        if self.request.timed:
            segments: dict[str, list[dict[str, Any]]] = {name: [] for name in self.described}
            for name, segment in self._rows():
                times = _times(segment)
                when = {CLOCK_COLUMN: time} if (time := clock_time(name, times["start"])) else {}
                segments[name].append(times | self._fields(segment) | when)
            return {"segments": segments, **end, "failed": self.failures}
        whole = {name: self._fields(description) for name, description in self._rows()}
        wanted = [key for key in ("confidence", "alternatives", "keywords") if getattr(detail, key)]
        wanted += ["labels"] if self.request.labels else []
        details = {key: {name: whole[name][key] for name in whole} for key in wanted}
        return {"captions": {name: whole[name]["caption"] for name in whole}, **details, **end, "failed": self.failures}

    def as_text(self, spell: Callable[[str], str] = escaped) -> str:
        """Return the captions in any format but CSV. `spell` gives the form of a cell between tabs."""
        format = self.request.format
        if format == "json":
            return json.dumps(self.as_json()) + "\n"
        if format == "text":
            return "".join(f"{line}\n" for row in self._rows() for line in self._lines(*row, spell))
        if format == "raven":
            return selection_table(self._rows(), self.recordings)
        cues = [segment for _, segment in self._rows() if isinstance(segment, Segment)]
        if format == "audacity":
            return "".join(f"{cue.start:.6f}\t{cue.end:.6f}\t{spell(_text_of(cue))}\n" for cue in cues)
        if format == "vtt":
            blocks = (f"{_span(cue, '.')}\n{html.escape(cue.caption, quote=False)}\n\n" for cue in cues)
            return "WEBVTT - sound captions by aacpipe\n\n" + "".join(blocks)
        return "".join(f"{number}\n{_span(cue, ',')}\n{cue.caption}\n\n" for number, cue in enumerate(cues, 1))

    def as_table(self) -> tuple[list[str], list[list[Any]]]:
        name_column, caption_column = PREDICTION_COLUMNS
        header = [name_column, "start", "end", caption_column] if self.request.timed else [name_column, caption_column]
        if self.request.is_by_label:
            header = list(DETECTION_COLUMNS)
        if self.request.detail.confidence:
            header.append("confidence")
        rows = [[name, *_times(row).values(), *self._cells(row).values()] for name, row in self._rows()]
        if self.request.labels and not self.request.is_by_label:
            header += ["labels_predicted", *(f"score:{label}" for label in self.labels)]
            for row, (_, description) in zip(rows, self._rows(), strict=True):
                row += [";".join(sorted(description.given_labels)), *map(description.labels.get, self.labels)]
        return header, rows

    def as_bytes(self, file: Path) -> bytes:
        if self.request.format != "csv":
            return self.as_text(as_cell).encode(errors="backslashreplace")
        return as_csv(*(with_clock_times(*self.as_table()) if self.request.timed else self.as_table()), name=file)

    def _rows(self) -> list[tuple[str, Description]]:
        rows = [(name, description) for name in self.described for description in self.described[name]]
        return sorted(rows, key=lambda row: row[1].confidence or 0) if self.request.least_sure_first else rows

    def _cells(self, description: Description) -> dict[str, Any]:
        confidence = {"confidence": round(description.confidence or 0, 4)} if self.request.detail.confidence else {}
        if isinstance(description, LabelledEvent):
            return {"label": description.label, "score": description.score, **confidence}
        return {"caption": description.caption, **confidence}

    def _fields(self, description: Description) -> dict[str, Any]:
        fields = {"caption": description.caption} | self._cells(description)
        if self.request.detail.alternatives:
            fields["alternatives"] = list(map(asdict, description.alternatives))
        if self.request.detail.keywords:
            fields["keywords"] = description.keywords
        if self.request.labels and not self.request.is_by_label:
            fields["labels"] = description.labels
        return fields

    def _lines(self, name: str, description: Description, spell: Callable[[str], str]) -> Iterator[str]:
        times = (clock(at, ".") for at in _times(description).values())
        cells = [name, *times, _text_of(description)]
        if isinstance(description, LabelledEvent):
            cells.append(f"{description.score:.2f}")
        if self.request.detail.confidence:
            cells.append(f"{description.confidence or 0:.2f}")
        yield "\t".join(map(spell, cells) if self.named else cells[1:])  # scorers read plain lines as they are
        if self.request.detail.alternatives:
            yield from (f"  {other.probability:9.2g}  {other.caption}" for other in description.alternatives)
        if self.request.detail.keywords:
            yield f"  keywords:  {_listed(description.keywords)}"
        if self.request.labels and not self.request.is_by_label:
            yield f"  labels:    {escaped(_listed(description.labels))}"


def with_clock_times(header: list[str], rows: list[list[Any]]) -> tuple[list[str], list[list[Any]]]:
    """Add a column to rows that begin with a name and a start, if any name tells when its recording was made."""
    times = [clock_time(name, float(start)) for name, start, *_ in rows]
    if not any(times):
        return header, rows
    return [*header, CLOCK_COLUMN], [[*row, time] for row, time in zip(rows, times, strict=True)]


def _text_of(description: Description) -> str:
    return description.label if isinstance(description, LabelledEvent) else description.caption


def _listed(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {score:.2f}" for name, score in scores.items()) or "none"


def _times(description: Description) -> dict[str, float]:
    if not isinstance(description, Segment):
        return {}
    return {"start": round(description.start, 3), "end": round(description.end, 3)}


def _span(segment: Segment, decimal_mark: str) -> str:
    return f"{clock(segment.start, decimal_mark)} --> {clock(segment.end, decimal_mark)}"


def clock(seconds: float, decimal_mark: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{milliseconds:03}"
