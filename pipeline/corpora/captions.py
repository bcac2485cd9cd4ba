"""Reference and predicted captions, as the scorer needs them."""

from pathlib import Path

from ..errors import AacpipeError
from .caption_tables import read_any_table, recognise_names
from .clips import (
    MAX_CAPTION_CHARACTERS,
    Clip,
    ClipList,
    Home,
    caption_too_long,
    name_missing,
    warn_of_assumed_encoding,
)
from .columns import TableOptions, caption_columns, name_column, prediction_column, read_clip_table, split_column
from .names import name_key

__all__ = ["name_key", "read_predictions", "read_references"]


def read_references(path: Path) -> dict[str, list[str]]:
    """Return each clip's captions, from one row a clip or one row a caption. Clips without any are left out."""
    table = read_any_table(path, TableOptions())
    _, names = recognise_names(table, None, flag=None)
    split = split_column(table, None, flag=None)
    splits: dict[str, str] = {}
    clips = ClipList()

    def identify(number: int, cells: list[str]) -> Clip | None:
        clip = names(clips, Home(""), number, cells)
        if clip and split is not None:
            this = cells[split].strip().casefold()
            if splits.setdefault(clip.name, this) != this:
                raise AacpipeError(
                    f"{table.where(number)}: '{clip.name}' is in two splits, and a prediction does not say which it "
                    "is for. Keep only the rows of the split to score."
                )
        return clip

    clips.add_table(table, identify, caption_columns(table, (), flag=None))
    return {clip.name: list(clip.texts) for clip in clips.clips.values() if clip.texts}


def read_predictions(path: Path) -> list[tuple[str, str]]:
    """Return the (name, caption) rows in order. Repeated names and empty captions are the caller's to report."""
    table = read_clip_table(path, TableOptions())
    name, caption = name_column(table, None, flag=None), prediction_column(table)
    warn_of_assumed_encoding(table, [caption])
    predictions = []
    for number, cells in table.rows:
        text = cells[caption].strip()
        if len(text) > MAX_CAPTION_CHARACTERS:
            raise caption_too_long(table.where(number))
        if cells[name].strip():
            predictions.append((cells[name], text))
        elif text:
            raise name_missing(table.where(number))
    return predictions
