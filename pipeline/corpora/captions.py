"""Reference and predicted captions, as the scorer needs them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from ..base.errors import AacpipeError
from .caption_tables import read_any_table, recognise_names
from .clips import Clip, ClipList, Home, name_missing, texts_at, warn_of_assumed_encoding
from .columns import TableOptions, caption_columns, name_column, prediction_column, read_clip_table, split_column
from .corpus import BAD_TIMES, PASSED_OVER, warn_of
from .names import ARRAY_SUFFIX, is_audio_name, loose_stem, name_key, stem_key
from .times import BadTimes, time_columns, without_span


def read_references(path: Path) -> dict[str, list[str]]:
    """Return each clip's captions, from one row a clip or one row a caption. Clips without any are left out."""
    table = read_any_table(path, TableOptions())
    _, names = recognise_names(table, None, flag=None)
    split = split_column(table, None, flag=None)
    splits: dict[str, str] = {}
    clips, times = ClipList(), time_columns(table)

    def identify(number: int, cells: list[str]) -> Clip | None:
        clip = names(clips, Home("", span=times.span(cells) if times else None), number, cells)
        if clip and split is not None:
            this = cells[split].strip().casefold()
            if splits.setdefault(clip.full_name, this) != this:
                raise AacpipeError(
                    f"{table.where(number)}: '{clip.name}' is in two splits, and a prediction does not say which it "
                    "is for. Keep only the rows of the split to score."
                )
        return clip

    clips.add_table(table, identify, caption_columns(table, (), flag=None))
    for finding in clips.findings:
        if finding.kind in (PASSED_OVER, BAD_TIMES):
            warn_of(finding)
    return {clip.full_name: list(clip.texts) for clip in clips.clips.values() if clip.texts}


def read_predictions(path: Path) -> list[tuple[str, str]]:
    """Return the (name, caption) rows in order. Repeated names and empty captions are the caller's to report."""
    table = read_clip_table(path, TableOptions())
    name, caption = name_column(table, None, flag=None), prediction_column(table)
    warn_of_assumed_encoding(table, [caption])
    predictions, times = [], time_columns(table)
    for number, cells in table.rows:
        text, *others = texts_at(table, number, cells, caption) or [""]
        if others:
            raise AacpipeError(f"{table.where(number)} holds {len(others) + 1} predictions. Give each clip one.")
        if cells[name].strip():
            try:
                predictions.append((f"{cells[name]}{(times and times.span(cells)) or ''}", text))
            except BadTimes as error:
                raise AacpipeError(f"{table.where(number)}: {error}. Mend its times.") from None
        elif text:
            raise name_missing(table.where(number))
    return predictions


def match_names(predicted: Iterable[str], referenced: Iterable[str]) -> dict[str, str]:
    """Return the reference name that each predicted name means, leaving out those with none or with several.

    Predictions are named after files and references as a table spells them: "x.flac" for "x.wav", "test/x.wav" for
    "x.wav", or AudioCaps' "Y<id>.wav" for "<id>_<start>".
    """
    predicted, referenced = list(dict.fromkeys(predicted)), list(dict.fromkeys(referenced))
    exact = set(referenced)
    matches = {name: name for name in predicted if name in exact}
    for predicted_key, referenced_key in (
        (name_key, name_key),
        (stem_key, stem_key),
        (loose_stem, loose_stem),
        (_file_key, stem_key),
        (stem_key, _file_key),
        (_file_key, _endless_key),
        (_stretch_key, _stretch_key),
        (stem_key, _whole_key),
        (_whole_key, stem_key),
        (_file_key, lambda name: f"Y{name}"),
        (_file_key, lambda name: re.sub(r"^(.{11})_[\d.]+$", r"Y\1", name)),
    ):
        if len(matches) in (len(predicted), len(referenced)):
            break
        taken = set(matches.values())
        of_audio = {name.removesuffix(ARRAY_SUFFIX): name for name in predicted if name not in matches}
        wanted = {key: of_audio[name] for key, name in _unique(of_audio, predicted_key).items()}
        offered = _unique((name for name in referenced if name not in taken), referenced_key)
        matches.update({name: offered[key] for key, name in wanted.items() if key in offered})
    return matches


def _unique(names: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return {shared: group[0] for shared, group in groups.items() if len(group) == 1}


def _endless_key(name: str) -> str:
    """Sphinx names files without a suffix. A name with one keeps its folders: a/x.wav is not b/x.wav."""
    return name if is_audio_name(name) else _file_key(name)


def _whole_key(name: str) -> str:
    """Only one of two tables may say where an already cut file came from."""
    return stem_key(without_span(name))


def _stretch_key(name: str) -> str:
    return _whole_key(name) + name.removeprefix(without_span(name))


def _file_key(name: str) -> str:
    return stem_key(name).rpartition("/")[2]
