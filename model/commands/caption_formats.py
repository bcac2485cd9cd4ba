"""What `caption` and `predict` are asked to write, and writing it: text, JSON, CSV, subtitles and label tracks."""

import html
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.outputs import Output
from ...pipeline.tables.formats import as_csv
from ...pipeline.tables.table import as_cell, escaped
from ..inference.descriptions import Description, Detail, Segment
from ..scoring.scores import PREDICTION_COLUMNS

OF_ONE_RECORDING = ("srt", "vtt", "audacity")

_BY_ENDING = {".csv": "csv", ".tsv": "csv", ".json": "json", ".srt": "srt", ".vtt": "vtt", ".txt": "text"}


@dataclass(frozen=True)
class CaptionRequest:
    output: Output | None
    format: str
    timed: bool
    window: float | None  # seconds; by default, the model's usual length
    detail: Detail
    events: bool = False
    least_sure_first: bool = False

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
        min_confidence: float = 0,
        least_sure_first: bool = False,
        otherwise: str = "csv",  # the format of a file whose ending tells none
    ) -> "CaptionRequest":
        """Settle what the options of `caption` leave open, and refuse, before the work, what can't be done."""
        detail = Detail(alternatives, keywords, confidence or least_sure_first, min_confidence)
        timed = timestamps or events or window is not None
        if timestamps and events:
            raise AacpipeError("--timestamps describes all of a recording, and --events only its sounds. Choose one.")
        if output and not format:
            format = _BY_ENDING.get(output.path.suffix.lower(), otherwise)
        format = format or "text"
        title = "A label track" if format == "audacity" else format.upper()
        if (alternatives or keywords) and format not in ("text", "json"):
            raise AacpipeError(f"{title} has no place for alternatives or keywords. Use --format text or json.")
        if detail.confidence and format in OF_ONE_RECORDING:
            raise AacpipeError(f"{title} has no place for a confidence. --min-confidence marks the unsure captions.")
        if format == "csv" and not output:
            raise AacpipeError("CSV goes to a file. Name one with -o.")
        return cls(output, format, timed or format in OF_ONE_RECORDING, window, detail, events, least_sure_first)


@dataclass(frozen=True)
class Captions:
    """The results by the name of each input: one description, or else its segments."""

    described: Mapping[str, Sequence[Description]]
    failures: Mapping[str, str]  # causes
    request: CaptionRequest
    named: bool = True  # false leaves the names out of plain text
    is_calibrated: bool = False

    def as_json(self) -> dict[str, Any]:
        detail = self.request.detail
        end = {"calibrated": self.is_calibrated} if detail.needs_confidence else {}
        if self.request.timed:
            segments: dict[str, list[dict[str, Any]]] = {name: [] for name in self.described}
            for name, segment in self._rows():
                segments[name].append(_times(segment) | self._fields(segment))
            return {"segments": segments, **end, "failed": self.failures}
        whole = {name: self._fields(description) for name, description in self._rows()}
        wanted = [key for key in ("confidence", "alternatives", "keywords") if getattr(detail, key)]
        details = {key: {name: whole[name][key] for name in whole} for key in wanted}
        return {"captions": {name: whole[name]["caption"] for name in whole}, **details, **end, "failed": self.failures}

    def as_text(self, spell: Callable[[str], str] = escaped) -> str:
        """Return the captions in any format but CSV. `spell` gives the form of a cell between tabs."""
        format = self.request.format
        if format == "json":
            return json.dumps(self.as_json()) + "\n"
        if format == "text":
            return "".join(f"{line}\n" for row in self._rows() for line in self._lines(*row, spell))
        cues = [segment for _, segment in self._rows() if isinstance(segment, Segment)]
        if format == "audacity":
            return "".join(f"{cue.start:.6f}\t{cue.end:.6f}\t{spell(cue.caption)}\n" for cue in cues)
        if format == "vtt":
            blocks = (f"{_span(cue, '.')}\n{html.escape(cue.caption, quote=False)}\n\n" for cue in cues)
            return "WEBVTT - sound captions by aacpipe\n\n" + "".join(blocks)
        return "".join(f"{number}\n{_span(cue, ',')}\n{cue.caption}\n\n" for number, cue in enumerate(cues, 1))

    def as_table(self) -> tuple[list[str], list[tuple[object, ...]]]:
        header = list(PREDICTION_COLUMNS)
        if self.request.timed:
            header[1:1] = "start", "end"
        if self.request.detail.confidence:
            header.append("confidence")
        return header, [(name, *_times(row).values(), *self._cells(row).values()) for name, row in self._rows()]

    def write(self, output: Output) -> None:
        if self.request.format == "csv":
            output.write(as_csv(*self.as_table(), name=output.path))
        else:
            output.write(self.as_text(as_cell).encode(errors="backslashreplace"))

    def _rows(self) -> list[tuple[str, Description]]:
        rows = [(name, description) for name in self.described for description in self.described[name]]
        return sorted(rows, key=lambda row: row[1].confidence or 0) if self.request.least_sure_first else rows

    def _cells(self, description: Description) -> dict[str, Any]:
        confidence = {"confidence": round(description.confidence or 0, 4)} if self.request.detail.confidence else {}
        return {"caption": description.caption, **confidence}

    def _fields(self, description: Description) -> dict[str, Any]:
        fields = self._cells(description)
        if self.request.detail.alternatives:
            fields["alternatives"] = list(map(asdict, description.alternatives))
        if self.request.detail.keywords:
            fields["keywords"] = description.keywords
        return fields

    def _lines(self, name: str, description: Description, spell: Callable[[str], str]) -> Iterator[str]:
        times = (clock(at, ".") for at in _times(description).values())
        cells = [name, *times, description.caption]
        if self.request.detail.confidence:
            cells.append(f"{description.confidence or 0:.2f}")
        yield "\t".join(map(spell, cells) if self.named else cells[1:])  # scorers read plain lines as they are
        if self.request.detail.alternatives:
            yield from (f"  {other.probability:9.2g}  {other.caption}" for other in description.alternatives)
        if self.request.detail.keywords:
            listed = ", ".join(f"{keyword} {probability:.2f}" for keyword, probability in description.keywords.items())
            yield f"  keywords:  {listed or 'none'}"


def _times(description: Description) -> dict[str, float]:
    if not isinstance(description, Segment):
        return {}
    return {"start": round(description.start, 3), "end": round(description.end, 3)}


def _span(segment: Segment, decimal_mark: str) -> str:
    return f"{clock(segment.start, decimal_mark)} --> {clock(segment.end, decimal_mark)}"


def clock(seconds: float, decimal_mark: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{milliseconds:03}"
