"""Gathering rows into clips. Every layout of audio goes through here, so all treat empty and repeated rows alike."""

import ast
import json
import re
import unicodedata
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

from ..base.errors import AacpipeError
from ..base.wording import counted
from ..tables.table import Table, is_blank
from ..tables.text_files import MAX_CAPTION_CHARACTERS, read_bytes, read_lines, warn_of_garbling
from .corpus import ABSENT, BAD_TIMES, UNSURE, ClipId, Finding, passed_over
from .labels import caption_of, is_absence
from .names import AUDIO_SUFFIXES, is_audio_name, name_key, stem_key
from .splits import subset_in
from .times import WHOLE_FILE, BadTimes, Span, TimeColumns

SILENCE = "[silence]"  # `caption` writes this or [unsure] in place of a caption
_SAYS_UNSURE = re.compile(r"\s*\[\s*unsure\s*\]\.?\s*", re.IGNORECASE).fullmatch
_SWALLOWED_ROW = re.compile(rf"\n([^\n]*\.({'|'.join(AUDIO_SUFFIXES)}))[,;\t|]", re.IGNORECASE)
_STRUCTURE = re.compile(r"""[\[\s]*(\[\s*(["'\]]|null\b|None\b)|\{\s*["'}])""")
_CAPTION_KEYS = ("caption", "captions", "text", "raw", "sentence", "description", "transcription", "transcript")
_KEYWORD_KEYS = ("keyword", "tag", "label", "name", "text")
_SEPARATORS = "[,|\n]"
_WRAPPERS = ("result", "value")  # Label Studio's


class Home(NamedTuple):
    """A clip's split, and what its layout knows about the place of its audio."""

    split: str
    folders: tuple[str, ...] = ()  # what its name is relative to, the likeliest first
    group: str = ""  # the split or subset, if known, that the folder of its audio may be named after
    spell: Callable[[str], tuple[str, ...]] = lambda key: (key,)  # what the file of a `name_key` may be called
    part_of: str = ""  # the split that its table is named after, as dev.csv may list both "train" and "val"


@dataclass(slots=True)
class Clip:
    """An item whose file has not been looked for yet."""

    home: Home
    name: str  # of its file
    key: str  # its `name_key`
    span: Span | None
    spellings: tuple[str, ...]
    texts: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    group: str = ""
    is_marked_absent: bool = False  # a row says that some sound, or any, is not in it
    is_tape: bool = False  # it is no clip, but a whole recording whose track may mark no sound
    negatives: list[tuple[Span, str]] | None = None  # if it is no clip, but stands for these spans, with their reasons

    @property
    def full_name(self) -> str:
        return f"{self.name}{self.span or ''}"


@dataclass(frozen=True)
class ClipTable:
    """A table, with the positions of the columns that describe clips."""

    table: Table
    name: int
    captions: Sequence[int]
    keywords: Sequence[int] = ()
    labels: Sequence[int] = ()
    times: TimeColumns | None = None
    group: int | None = field(default=None, kw_only=True)
    probability: int | None = field(default=None, kw_only=True)  # of a row's label
    whole_labels: bool = field(default=False, kw_only=True)  # a cell is one label, whatever its punctuation


@dataclass(slots=True)
class ClipList:
    clips: dict[ClipId, Clip] = field(default_factory=dict)  # by split, and `name_key` with any span
    findings: list[Finding] = field(default_factory=list)
    absent_rows: list[str] = field(default_factory=list)  # where stretches are marked as holding no sound
    with_negatives: dict[ClipId, Clip] = field(default_factory=dict)  # recordings, by split and `name_key`
    reads_unsure: bool = True  # or else [unsure] is a text like any other

    def clip(self, home: Home, name: str, span: Span | None = None) -> Clip:
        """Return the clip of that name, adding it if it is new."""
        key = name_key(name)
        clip_id = home.split, f"{key}{span or ''}"
        if clip_id not in self.clips:
            self.clips[clip_id] = Clip(home, name, key, span, home.spell(key))
        return self.clips[clip_id]

    def add_tape(self, home: Home, name: str) -> None:
        """Note a recording that was listened to. It is a quiet tape unless some row marks a sound in it."""
        if (home.split, name_key(name)) not in self.clips:
            self.clip(home, name).is_tape = True

    def add_negative(self, home: Home, name: str, span: Span | None, reason: str) -> None:
        recording = ClipList(self.with_negatives).clip(home, name)
        recording.negatives = recording.negatives or []
        recording.negatives.append((span or WHOLE_FILE, reason))

    def add_table(self, source: ClipTable, home_of: Home | Callable[[int, list[str]], Home | None]) -> None:
        """Add each row to its clip. `home_of` is one home for all, or gives a row's from its number and cells."""
        table, captions, labels = source.table, source.captions, source.labels
        warn_of_assumed_encoding(table, captions or labels)
        first_rows: dict[tuple[str, ...], int] = {}
        lone_labels = {cell.strip().casefold() for cell in table.cells(*labels)} if source.times else set()
        for number, cells in table.rows:
            written = [text.strip() for column in captions for text in texts_at(table, number, cells, column)]
            classes: list[str] = []
            if labels:
                with suppress(AacpipeError) if captions else nullcontext():  # beside captions, they are a side matter
                    classes = _labels_at(source, number, cells, lone_labels)
            if is_unsure := self.reads_unsure and any(map(_SAYS_UNSURE, written + classes)):
                written, classes = (list(filterfalse(_SAYS_UNSURE, texts)) for texts in (written, classes))
                are_keywords = captions and labels == source.keywords  # which a model may have written
                is_unsure = is_blank(written) and bool(are_keywords or is_blank(classes))
            absences = [label.strip() for label in classes if is_absence(label)]
            if is_absent := bool(absences):
                classes = [label for label in classes if not is_absence(label)]
            elif labels and source.times and is_blank(classes) and is_audio_name(cells[source.name]):
                # DCASE lists a file without events by its name alone.
                is_absent = is_blank(cells[column] for column in (source.times.start, source.times.end, *labels))
            is_absent = is_absent and not captions and is_blank(classes)
            try:
                home = home_of(number, cells) if callable(home_of) else home_of
                span = source.times.span(cells) if source.times else None
            except BadTimes as error:
                self.findings.append(Finding(BAD_TIMES, "", table.where(number), str(error)))
                continue
            if not (home and cells[source.name].strip()):
                if is_unsure or not is_blank(written or classes):
                    raise name_missing(table.where(number))
                self.findings.append(passed_over(table.where(number), "the row has no name and no caption"))
                continue
            if is_unsure:
                self.add_negative(home, cells[source.name], span, UNSURE)
                continue
            if is_absent and span:
                self.add_negative(home, cells[source.name], span, ABSENT)
                self.absent_rows.append(table.where(number))
                self.add_tape(home, cells[source.name])
                continue
            clip, texts = self.clip(home, cells[source.name], span), tuple(filter(None, written))
            clip.is_tape = False
            if source.group is not None:
                clip.group = clip.group or cells[source.group].strip()
            if is_absent:
                clip.is_marked_absent = True
                if not (source.times or clip.labels):  # a model must learn to say something of such a clip
                    clip.texts, clip.tags = caption_of(absences[:1]), joined(clip.tags, absences[:1])
                continue
            if (not texts or "" in written) if captions else (labels and is_blank(classes)):
                self.findings.append(Finding("empty caption", home.split, clip.full_name, table.where(number)))

            # A row of several captions describes its clip in full, so any second row is suspect.
            is_whole = len(written) > 1
            first = first_rows.setdefault((home.split, clip.full_name, *(() if is_whole else cells)), number)
            if first != number:
                detail = f"{table.where(number)} repeats {table.row_word} {first}"
                self.findings.append(Finding("duplicate row", home.split, clip.full_name, detail))
                if is_whole:  # a lone caption stays: two people can write the same words, and scores count both
                    texts = tuple(text for text in texts if text not in clip.texts)
            clip.texts += texts
            if source.keywords:
                clip.tags = joined(clip.tags, keywords_at(table, number, cells, source.keywords))
            if classes:
                clip.tags = (
                    tuple(tag for tag in clip.tags if not is_absence(tag)) if clip.is_marked_absent else clip.tags
                )
                clip.labels = joined(clip.labels, (unicodedata.normalize("NFC", label) for label in classes))
            if labels and not captions:
                clip.texts, clip.tags = caption_of(clip.labels), joined(clip.tags, classes)
                if sum(map(len, clip.texts)) > MAX_CAPTION_CHARACTERS:
                    raise _too_long(table.where(number), "the list of this clip's labels")

    def leave_out(self, blacklist: Path) -> None:
        listed = self.listed_in(blacklist)
        for clip_id in listed:
            del self.clips[clip_id]
        for clip_id in ClipList(self.with_negatives).listed_in(blacklist):
            del self.with_negatives[clip_id]
        self.findings.append(passed_over(counted(len(listed), "clip"), f"listed in {blacklist}"))

    def listed_in(self, path: Path) -> list[ClipId]:
        """Return the clips on a blacklist: a name a line, a JSON list, or such a list for each of WavCaps' subsets."""
        try:
            content = json.loads(read_bytes(path)) if path.suffix.lower() == ".json" else read_lines(path)
            lists = content if isinstance(content, dict) else {"": content}
            if any(isinstance(name, list | dict) for names in lists.values() for name in names):
                raise TypeError
            stems = {subset.lower(): {stem_key(str(name)) for name in names} for subset, names in lists.items()}
        except (ValueError, TypeError, RecursionError) as error:
            raise AacpipeError(f"{path} is no list of names. Give one a line, or a JSON list.") from error

        def is_listed(clip: Clip) -> bool:
            subset = (subset_in(clip.home.group) or "").lower()  # the subsets number their clips alike
            stem = stem_key(clip.name.removeprefix(f"{clip.home.group}/"))
            return any(stem in stems[listed] for listed in stems if not subset or subset.startswith(listed))

        return [clip_id for clip_id, clip in self.clips.items() if is_listed(clip)]


def joined(known: tuple[str, ...], more: Iterable[str]) -> tuple[str, ...]:
    """Return the known keywords or labels, and after them the new ones."""
    return tuple(dict.fromkeys((*known, *filter(None, map(str.strip, more)))))


def warn_of_assumed_encoding(table: Table, captions: Sequence[int]) -> None:
    """Show a caption that depends on the assumed encoding, since any bytes pass for Windows-1252."""
    for number, cells in table.rows if table.encoding_assumed else ():
        if accented := [cells[column] for column in captions if not cells[column].isascii()]:
            warn_of_garbling(table.where(number), accented[0])
            return


def texts_at(table: Table, number: int, cells: list[str], column: int) -> list[str]:
    """Return the captions in a cell."""
    texts = _values_at(table, number, cells, column, _CAPTION_KEYS)
    if max(map(len, texts), default=0) > MAX_CAPTION_CHARACTERS:
        raise _too_long(table.where(number), "a caption")
    return texts


def _labels_at(source: ClipTable, number: int, cells: list[str], lone_labels: Container[str]) -> list[str]:
    """Return a row's labels. A row with times is of one event, whose name may be like "Air horn, truck horn".

    But "dog, rain" is two labels, if both are among the `lone_labels` that fill a cell of their own.
    """
    if source.whole_labels:
        return [cells[column] for column in source.labels]
    labels = keywords_at(source.table, number, cells, source.labels)
    is_event = source.times and source.labels != source.keywords
    if is_event and not all(label.strip().casefold() in lone_labels for label in labels):
        return keywords_at(source.table, number, cells, source.labels, r",(?! )|[|\n]")
    return labels


def keywords_at(
    table: Table, number: int, cells: list[str], columns: Sequence[int], separators: str = _SEPARATORS
) -> list[str]:
    """Return the keywords or labels in some cells. Semicolons come first, since a keyword may then hold a comma."""
    keywords = []
    for column in columns:
        values = _values_at(table, number, cells, column, _KEYWORD_KEYS)
        if not _STRUCTURE.match(cells[column]):
            values = values[0].split(";") if ";" in values[0] else re.split(separators, values[0])
        if sum(map(len, values)) > MAX_CAPTION_CHARACTERS:
            raise _too_long(table.where(number), "a cell of labels or keywords")
        keywords += values
    return keywords


def _values_at(table: Table, number: int, cells: list[str], column: int, keys: Sequence[str]) -> list[str]:
    """Return a cell's text, or the texts in the list or objects that JSON, pandas or a labelling tool put there."""
    cell = cells[column].strip()
    if "\n" in cell and (row := _SWALLOWED_ROW.search(cell)):
        raise AacpipeError(
            f"{table.where(number)}: a double quote opens a cell that swallows the row of '{row[1][:80]}'. "
            'Put quotes around the whole cell, and double those inside it ("").'
        )
    if _STRUCTURE.match(cell):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):  # it is text after all
                return _texts_in(parse(cell), keys, f"{table.where(number)}: '{table.header[column]}'")
    return [cell]


def _texts_in(value: Any, keys: Sequence[str], where: str) -> list[str]:
    if isinstance(value, str | None):
        return [value or ""]
    if isinstance(value, list) and not any(isinstance(part, list) for part in value):  # those would be tokens
        return [text for part in value for text in _texts_in(part, keys, where)]
    if isinstance(value, dict):
        if value.get("was_cancelled") or ("value" in value and value.get("type", "textarea") != "textarea"):
            return []  # Label Studio's skipped tasks, and its answers that are no text
        if key := next((key for key in (*keys, *_WRAPPERS) if key in value), None):
            return _texts_in(value[key], keys, where)
        what = f"an object with the keys {', '.join(map(str, value))[:200]}" if value else "an empty object"
    else:
        what = "a list of lists" if isinstance(value, list) else f"the value {value!r}"
    raise AacpipeError(f"{where} holds {what}, not text. Give text, a list of texts, or objects with the key 'text'.")


def name_missing(where: str) -> AacpipeError:
    return AacpipeError(f"{where} has a caption but no file name. Fill it in on every row.")


def _too_long(where: str, what: str) -> AacpipeError:
    return AacpipeError(
        f"{where}: {what} is longer than the limit of {MAX_CAPTION_CHARACTERS:,} characters. "
        "Shorten it, or look for a quote that is not closed."
    )
