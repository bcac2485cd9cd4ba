"""AudioCaps: one row a caption, and a clip is a YouTube id with a start time."""

import re

from ..base.errors import AacpipeError
from ..tables.table import Table
from .clips import Clip, ClipList, Home

_SECONDS = re.compile(r"\d+([.,]\d\d?|\.0+|(\.\d+)?[eE]\+?\d\d?)?")  # not 1,200 or 1.200, which read two ways


def is_audiocaps(table: Table) -> bool:
    return all(table.columns(name) for name in ("youtube_id", "start_time")) and not table.columns("file_name")


class AudioCapsNames:
    """Names a row's clip "<youtube_id>_<start_time>". Its file may also be called "Y<youtube_id>"."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._video, self._start = table.columns("youtube_id")[0], table.columns("start_time")[0]

    def __call__(self, clips: ClipList, home: Home, number: int, cells: list[str]) -> Clip | None:
        video, start = cells[self._video].strip(), cells[self._start].strip()
        if not video:
            return None
        if not _SECONDS.fullmatch(start):
            raise AacpipeError(
                f"{self._table.where(number)}: the start time is '{start}'. Write it in plain seconds, such as 1200."
            )
        clip = clips.clip(home, f"{video}_{float(start.replace(',', '.')):.10g}")
        clip.spellings = (clip.name, f"Y{clip.name}", f"Y{video}")
        clip.group = ""  # an id is the same video in any folder, AudioSet's "eval_segments" too
        return clip
