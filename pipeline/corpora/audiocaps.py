"""AudioCaps: one row a caption, and a clip is a YouTube id with a start time."""

import re

from .clips import Clip, ClipList
from .table import Table


def is_audiocaps(table: Table) -> bool:
    return all(table.columns(name) for name in ("youtube_id", "start_time")) and not table.columns("file_name")


def audiocaps_clip(clips: ClipList, split: str, video: str, start: str) -> Clip:
    """Return the clip called "<youtube_id>_<start_time>", whose file may also be called "Y<youtube_id>"."""
    start = re.sub(r"[.,]0*$", "", start.strip())  # pandas writes 30 as 30.0
    clip = clips.clip(split, f"{video.strip()}_{start}")
    clip.spellings = (clip.name, f"Y{clip.name}", f"Y{video.strip()}")
    return clip
