"""What `caption` and `predict` are asked to write, and writing it: text, JSON, CSV, SRT and WebVTT."""

import html
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ...pipeline.base.atomic import publish
from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.outputs import objection_to
from ...pipeline.tables.formats import write_table
from ..inference.descriptions import Description, Detail, Segment
from ..scoring.files import PREDICTION_COLUMNS

SUBTITLES = ("srt", "vtt")

_BY_ENDING = {".csv": "csv", ".tsv": "csv", ".json": "json", ".srt": "srt", ".vtt": "vtt"}
VTT_HEADER = "WEBVTT - sound captions by aacpipe\n\n"
_EARLIER_OUTPUT = {  # how it starts. SRT has no place for a mark, so ours can't be told from anyone's subtitles.
    "csv": r"file_name,(start,end,)?caption_predicted",
    "json": r'\{"(captions|segments)": \{',
    "text": r"[^\t\n]+\t((\d\d:\d\d:\d\d\.\d{3}\t){2}|[^\t\n]*\n  ( *\d[\d.e-]*|keywords:)  )",
    "vtt": VTT_HEADER,
}


@dataclass(frozen=True)
class CaptionRequest:
    output: Path | None
    format: str
    timed: bool
    window: float | None  # seconds; by default, the model's usual length
    detail: Detail

    @classmethod
    def of(
        cls,
        output: Path | None,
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
            format = (_BY_ENDING | {".txt": "text"} if timed or any(detail) else _BY_ENDING).get(
                output.suffix.lower(), otherwise
            )
        format = format or "text"
        if any(detail) and format not in ("text", "json"):
            raise AacpipeError(
                f"{format.upper()} has no place for alternatives or keywords. Use --format text or json."
            )
        if format == "csv" and not output:
            raise AacpipeError("CSV goes to a file. Name one with -o.")
        return cls(output, format, timed or format in SUBTITLES, window, detail)

    @property
    def objection(self) -> str:
        return objection_to(self.output, _EARLIER_OUTPUT.get(self.format)) if self.output else ""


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
        details = {
            key: {name: whole[name][key] for name in whole}
            for key, wanted in self.request.detail._asdict().items()
            if wanted
        }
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
        name_column, caption_column = PREDICTION_COLUMNS
        header = [name_column, *["start", "end"] * self.request.timed, caption_column]
        return header, [(name, *_times(each).values(), each.caption) for name, each in self._each()]

    def write(self, path: Path) -> None:
        if self.request.format == "csv":
            write_table(path, *self.as_table(), for_people=False)
        else:
            publish(path, self.as_text(self.request.format).encode(errors="backslashreplace"))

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
        yield "\t".join([*[name] * self.named, *times, description.caption])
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
