"""The options of `aacpipe caption` and `predict`."""

from dataclasses import dataclass
from pathlib import Path

from ..pipeline.errors import AacpipeError
from ..pipeline.store.outputs import objection_to
from .decoding.descriptions import Detail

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
