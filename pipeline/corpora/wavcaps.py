"""WavCaps: a JSON file for each subset, whose `audio` field is a placeholder. The id names the file."""

from collections.abc import Collection
from pathlib import Path

from ..tables.table import Table
from .clips import Clip, ClipList, Home
from .names import is_audio_name, name_key

_SUBSETS = {
    "as_final": "AudioSet_SL",
    "bbc_final": "BBC_Sound_Effects",
    "fsd_final": "FreeSound",
    "sb_final": "SoundBible",
}


def is_wavcaps(table: Table) -> bool:
    if table.row_word != "record" or not {"id", "caption", "duration", "audio"}.issubset(table.header):
        return False
    audio = table.header.index("audio")
    return not all(is_audio_name(cells[audio]) for _, cells in table.rows)  # real paths make it a table like any other


def is_excerpt(path: Path, tables: Collection[Path]) -> bool:
    """fsd_final_2s.json lists some clips of fsd_final.json again."""
    return any(other.stem in _SUBSETS and path.stem.startswith(f"{other.stem}_") for other in tables)


def subset_in(folder_name: str) -> str | None:
    """Return the subset that a folder such as "FreeSound_flac" is named after."""
    name = folder_name.lower().removesuffix("_flac")
    return next((subset for subset in _SUBSETS.values() if subset.lower() == name), None)


class WavCapsNames:
    """Names a row's clip by its id. Subsets number their clips alike, so a taken id becomes "<subset>/<id>"."""

    def __init__(self, table: Table) -> None:
        self._id = table.header.index("id")
        self._subset = _SUBSETS.get(table.path.stem, table.path.stem)

    def __call__(self, clips: ClipList, home: Home, number: int, cells: list[str]) -> Clip | None:
        name = cells[self._id]
        if not name.strip():
            return None
        key = name_key(name)
        namesake = clips.clips.get((home.split, key))
        clip = clips.clip(home, f"{self._subset}/{name}" if namesake and namesake.group != self._subset else name)
        clip.spellings = (f"{key.removesuffix('.wav')}.flac",)
        clip.folders, clip.group = (), self._subset  # the audio is deep in the archives' folders, never by the table
        return clip
