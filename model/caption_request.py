"""The options of `aacpipe caption`."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..pipeline.errors import AacpipeError
from .decoding.descriptions import Detail

SUBTITLES = ("srt", "vtt")

_BY_ENDING = {".json": "json", ".srt": "srt", ".vtt": "vtt"}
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
        keywords: int,
    ) -> "CaptionRequest":
        """Settle what the options of `caption` leave open, and refuse, before the work, what can't be done."""
        detail, timed = Detail(alternatives, keywords), timestamps or window is not None
        if output and not format:
            # Plain captions are CSV even in a .txt file, which scripts may rely on.
            format = (_BY_ENDING | {".txt": "text"} if timed or any(detail) else _BY_ENDING).get(
                output.suffix.lower(), "csv"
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
    def would_replace_something_else(self) -> bool:
        if not (self.output and self.output.is_file() and self.output.stat().st_size):
            return False
        with self.output.open(encoding="utf-8", errors="replace") as file:
            return self.format not in _EARLIER_OUTPUT or not re.match(_EARLIER_OUTPUT[self.format], file.read(1 << 12))
