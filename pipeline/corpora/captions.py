"""Reference and predicted captions, as the scorer needs them."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

from ..base.errors import AacpipeError
from .caption_tables import read_any_table, with_names
from .clips import ClipList, ClipTable, Home, name_missing, texts_at, warn_of_assumed_encoding
from .columns import Columns, TableOptions, read_clip_table
from .corpus import UNUSED, warn_of
from .names import ARRAY_SUFFIX, Fit, Name, Wanted, match, name_key, shared_folders, youtube_spellings
from .times import BadTimes, time_columns, without_span

_YOUTUBE_ID = re.compile(r"[\w-]{11}")
_AUDIOCAPS_NAME = re.compile(rf"{_YOUTUBE_ID.pattern}_[\d.]+")


def read_references(path: Path) -> dict[str, list[str]]:
    """Return each clip's captions, from one row a clip or one row a caption. Clips without any are left out."""
    columns = Columns(read_any_table(path, TableOptions()), TableOptions(), has_flags=False)
    _, table, name = with_names(columns)
    split, times = columns.split(), time_columns(table)
    clips, home = ClipList(reads_unsure=False), Home("")
    splits: dict[object, str] = {}

    def home_of(number: int, cells: list[str]) -> Home:
        if split is not None and cells[name].strip():
            clip, written = (name_key(cells[name]), times and times.span(cells)), cells[split].strip().casefold()
            if splits.setdefault(clip, written) != written:
                raise AacpipeError(
                    f"{table.where(number)}: '{cells[name]}' is in two splits, and a prediction does not say which it "
                    "is for. Keep only the rows of the split to score."
                )
        return home

    clips.add_table(ClipTable(table, name, columns.captions(), times=times), home_of)
    for finding in clips.findings:
        if finding.kind in UNUSED:
            warn_of(finding)
    return {clip.full_name: list(clip.texts) for clip in clips.clips.values() if clip.texts}


def read_predictions(path: Path) -> list[tuple[str, str]]:
    """Return the (name, caption) rows in order. Repeated names and empty captions are the caller's to report."""
    table = read_clip_table(path, TableOptions())
    columns = Columns(table, TableOptions(), has_flags=False)
    name, caption = columns.name(), columns.prediction()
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


def match_names(predicted: Collection[str], referenced: Collection[str]) -> dict[str, str]:
    """Return the reference name that each predicted name means, leaving out those with none or with several.

    Predictions are named after files and references as a table spells them: "x.flac" for "x.wav", "test/x.wav" for
    "x.wav", or AudioCaps' "Y<id>.wav" for "<id>_<start>". Either may give the times of a file that is already cut.
    """
    names, references = set(predicted), set(referenced)
    matches = {name: name for name in names & references}
    matches |= _pair(names - references, references - names, lambda name: (name,))
    inverse = _pair(references - set(matches.values()), names - set(matches), _other_spellings)
    matches |= {name: reference for reference, name in inverse.items()}
    matches |= _pair(names - set(matches), references - set(matches.values()), _other_spellings)
    return {name: matches[name] for name in predicted if name in matches}


def _pair(names: set[str], others: set[str], spell: Callable[[str], tuple[str, ...]]) -> dict[str, str]:
    wanted = [Wanted(name, spell(name.removesuffix(ARRAY_SUFFIX))) for name in names]
    offered = {name.removesuffix(ARRAY_SUFFIX): name for name in sorted(others)}
    pairs = zip(names, match(wanted, offered, _rate, _only), strict=True)
    return {name: other for name, other in pairs if other}


def _only(_: Wanted, name: Name, others: list[str]) -> str | None:
    return others[0] if len(others) == 1 else None


def _other_spellings(name: str) -> tuple[str, ...]:
    if _YOUTUBE_ID.fullmatch(name):
        return name, f"Y{name}"
    return youtube_spellings(name) if _AUDIOCAPS_NAME.fullmatch(name) else (without_span(name),)


def _rate(request: Wanted, name: Name, other: Name) -> Fit | None:
    """Let two names differ in one way: in case and spaces, in how many folders they give, or in giving times."""
    shared = shared_folders(name.folders, other.folders, str.casefold)
    folders_agree = shared == min(len(name.folders), len(other.folders))
    has_its_times = request.recording.count("@") == request.spellings[0].count("@")
    fit = name.folders == other.folders, name.stem == other.stem, has_its_times
    return fit if folders_agree and fit.count(False) <= 1 else None
