"""What `caption` and `predict` are asked to write, and writing it: text, JSON, CSV, SRT and WebVTT."""

import html
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.outputs import Output
from ...pipeline.tables.formats import as_csv
from ..inference.descriptions import Description, Detail, Segment
from ..scoring.scores import PREDICTION_COLUMNS

SUBTITLES = ("srt", "vtt")

_BY_ENDING = {".csv": "csv", ".tsv": "csv", ".json": "json", ".srt": "srt", ".vtt": "vtt"}
VTT_HEADER = "WEBVTT - sound captions by aacpipe\n\n"


@dataclass(frozen=True)
class CaptionRequest:
    output: Output | None
    format: str
    timed: bool
    window: float | None  # seconds; by default, the model's usual length
    detail: Detail

    @classmethod
    def of(
        cls,
        output: Output | None,
        format: str | None,
        timestamps: bool,
        window: float | None,
        alternatives: int,
        keywords: int = 0,
        otherwise: str = "csv",  # the format of a file whose ending tells none
    ) -> "CaptionRequest":
        """Settle what the options of `caption` leave open, and refuse, before the work, what can't be done."""
        detail, timed = Detail(alternatives, keywords), timestamps or window is not None
        if output and not format:
            # Plain captions are CSV even in a .txt file, which scripts may rely on.
            endings = _BY_ENDING | {".txt": "text"} if timed or any(detail) else _BY_ENDING
            format = endings.get(output.path.suffix.lower(), otherwise)
        format = format or "text"
        if any(detail) and format not in ("text", "json"):
            raise AacpipeError(
                f"{format.upper()} has no place for alternatives or keywords. Use --format text or json."
            )
        if format == "csv" and not output:
            raise AacpipeError("CSV goes to a file. Name one with -o.")
        return cls(output, format, timed or format in SUBTITLES, window, detail)


@dataclass(frozen=True)
class Captions:
    """For each recording by name, one description, or else its segments."""

    described: Mapping[str, Sequence[Description]]
    failures: Mapping[str, str]  # causes
    request: CaptionRequest
    named: bool = True  # false leaves the names out of plain text

    def as_json(self) -> dict[str, Any]:
        if self.request.timed:
            segments = {
                name: [{**_times(each), **self._fields(each)} for each in own] for name, own in self.described.items()
            }
            return {"segments": segments, "failed": self.failures}
        whole = {name: self._fields(own[0]) for name, own in self.described.items()}
        wanted = [key for key, count in self.request.detail._asdict().items() if count]
        details = {key: {name: whole[name][key] for name in whole} for key in wanted}
        return {"captions": {name: whole[name]["caption"] for name in whole}, **details, "failed": self.failures}

    def as_text(self, format_name: str) -> str:
        if format_name == "json":
            return json.dumps(self.as_json()) + "\n"
        if format_name == "text":
            return "".join(f"{line}\n" for name, each in self._each() for line in self._lines(name, each))
        segments = [each for _, each in self._each() if isinstance(each, Segment)]
        if format_name == "vtt":
            cues = (f"{_span(each, '.')}\n{html.escape(each.caption, quote=False)}\n\n" for each in segments)
            return VTT_HEADER + "".join(cues)
        return "".join(f"{number}\n{_span(each, ',')}\n{each.caption}\n\n" for number, each in enumerate(segments, 1))

    def as_table(self) -> tuple[list[str], list[tuple[object, ...]]]:
        header = list(PREDICTION_COLUMNS)
        if self.request.timed:
            header[1:1] = "start", "end"
        return header, [(name, *_times(each).values(), each.caption) for name, each in self._each()]

    def write(self, output: Output) -> None:
        if self.request.format == "csv":
            output.write(as_csv(*self.as_table(), for_people=False, name=output.path))
        else:
            output.write(self.as_text(self.request.format).encode(errors="backslashreplace"))

    def _each(self) -> Iterator[tuple[str, Description]]:
        return ((name, each) for name, own in self.described.items() for each in own)

    def _fields(self, description: Description) -> dict[str, Any]:
        fields: dict[str, Any] = {"caption": description.caption}
        if self.request.detail.alternatives:
            fields["alternatives"] = list(map(asdict, description.alternatives))
        if self.request.detail.keywords:
            fields["keywords"] = description.keywords
        return fields

    def _lines(self, name: str, description: Description) -> Iterator[str]:
        times = (_clock(at, ".") for at in _times(description).values())
        cells = [name, *times, description.caption]
        yield "\t".join(cells if self.named else cells[1:])
        if self.request.detail.alternatives:
            yield from (f"  {each.probability:9.2g}  {each.caption}" for each in description.alternatives)
        if self.request.detail.keywords:
            listed = ", ".join(f"{keyword} {probability:.2f}" for keyword, probability in description.keywords.items())
            yield f"  keywords:  {listed or 'none'}"


def _times(description: Description) -> dict[str, float]:
    if not isinstance(description, Segment):
        return {}
    return {"start": round(description.start, 3), "end": round(description.end, 3)}


def _span(segment: Segment, decimal_mark: str) -> str:
    return f"{_clock(segment.start, decimal_mark)} --> {_clock(segment.end, decimal_mark)}"


def _clock(seconds: float, decimal_mark: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{milliseconds:03}"
