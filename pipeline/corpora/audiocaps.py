"""AudioCaps: one row a caption, and a clip is a YouTube id with a start time."""

import re
from dataclasses import replace

from ..base.errors import AacpipeError
from ..tables.table import Row, Table, column_key
from .clips import Clip, ClipList, Home

_SECONDS = re.compile(r"\d+([.,]\d\d?|\.0+|(\.\d+)?[eE]\+?\d\d?)?")  # not 1,200 or 1.200, which read two ways


def is_audiocaps(table: Table) -> bool:
    return all(table.columns(name) for name in ("youtube_id", "start_time")) and not table.columns("file_name")


def with_captions_rejoined(table: Table) -> Table:
    """AudioCaps 2.0 has captions that a line break without quotes has cut in two."""
    if list(map(column_key, table.header)) != ["audiocapid", "youtubeid", "starttime", "caption"]:
        return table
    rows: list[Row] = []
    for number, cells in table.rows:
        if rows and cells[0].strip() and not cells[0].strip().isdecimal() and not _SECONDS.fullmatch(cells[2].strip()):
            rows[-1][1][-1] = f"{rows[-1][1][-1].rstrip()} {','.join(filter(None, cells)).strip()}"
        else:
            rows.append((number, list(cells)))
    return replace(table, rows=rows)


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
