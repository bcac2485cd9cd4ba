"""Reference and predicted captions, as the scorer needs them."""

from pathlib import Path

from ..errors import AacpipeError
from .clips import MAX_CAPTION_CHARACTERS, ClipList, caption_too_long
from .columns import TableOptions, caption_columns, name_column, prediction_column, read_clip_table
from .names import name_key

__all__ = ["name_key", "read_predictions", "read_references"]


def read_references(path: Path) -> dict[str, list[str]]:
    """Return each clip's captions, from one row a clip or one row a caption. Clips without any are left out."""
    table = read_clip_table(path, TableOptions())
    name = name_column(table, None, None)
    clips = ClipList()
    clips.add_table(
        table, lambda _, cells: clips.clip("", cells[name]) if cells[name].strip() else None, caption_columns(table, ())
    )
    return {clip.name: list(clip.texts) for clip in clips.clips.values() if clip.texts}


def read_predictions(path: Path) -> list[tuple[str, str]]:
    """Return the (name, caption) rows in order. Repeated names and empty captions are the caller's to report."""
    table = read_clip_table(path, TableOptions())
    name, caption = name_column(table, None, None), prediction_column(table)
    predictions = []
    for number, cells in table.rows:
        text = cells[caption].strip()
        if len(text) > MAX_CAPTION_CHARACTERS:
            raise caption_too_long(table.where(number))
        if cells[name].strip():
            predictions.append((cells[name], text))
        elif text:
            raise AacpipeError(f"{table.where(number)} has a caption but no file name. Fill it in on every row.")
    return predictions
