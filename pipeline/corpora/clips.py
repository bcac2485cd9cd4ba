"""Gathering rows into clips. Every layout goes through here, so all treat empty and repeated rows alike."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from ..base.errors import AacpipeError
from ..tables.table import Table, is_blank
from ..tables.text_files import MAX_CAPTION_CHARACTERS, warn_of_garbling
from .cells import UnknownStructure, cell_values, split_keywords
from .corpus import BAD_TIMES, Finding, passed_over
from .labels import caption_of
from .names import AUDIO_SUFFIXES, name_key
from .times import BadTimes, Span

VERDICT = re.compile(r"\[(silence|unsure)\]")  # what `caption` writes in place of a caption
_SWALLOWED_ROW = re.compile(rf"\n([^\n]*\.({'|'.join(AUDIO_SUFFIXES)}))[,;\t|]", re.IGNORECASE)


class Home(NamedTuple):
    """Where a row's clip belongs."""

    split: str
    folders: tuple[str, ...] = ()  # what its name is relative to, the likeliest first
    group: str = ""  # the split or subset, if known, that the folder of its audio may be named after
    span: Span | None = None  # where in its file


@dataclass(slots=True)
class Clip:
    """An item in the making, with what its layout knows about the place of its audio."""

    split: str
    folders: tuple[str, ...]
    group: str
    span: Span | None
    name: str  # of its file
    spellings: tuple[str, ...]  # what the file may be called, as `name_key`s
    texts: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()

    @property
    def full_name(self) -> str:
        return f"{self.name}{self.span or ''}"


@dataclass(slots=True)
class ClipList:
    clips: dict[tuple[str, str], Clip] = field(default_factory=dict)  # by split, and `name_key` with any span
    findings: list[Finding] = field(default_factory=list)

    def clip(self, home: Home, name: str) -> Clip:
        """Return the clip of that name, adding it if it is new."""
        key = name_key(name)
        clip = self.clips.get(place := (home.split, f"{key}{home.span or ''}"))
        if clip is None:
            clip = self.clips[place] = Clip(*home, name, (key,))
        return clip

    def add_table(
        self,
        table: Table,
        identify: Callable[[int, list[str]], Clip | None],
        captions: Sequence[int],
        keywords: Sequence[int] = (),
        labels: Sequence[int] = (),
    ) -> None:
        """Add each row to the clip that `identify` gives for it, which is None if the row has no name."""
        warn_of_assumed_encoding(table, captions or labels)
        seen: dict[tuple[str, ...], int] = {}
        for number, cells in table.rows:
            written = [text.strip() for column in captions for text in texts_at(table, number, cells, column)]
            named: list[str] = []
            if labels:
                with suppress(AacpipeError) if captions else nullcontext():  # beside captions, they are a side matter
                    named = [each for at in labels for each in texts_at(table, number, cells, at, split_keywords)]
            try:
                clip = identify(number, cells)
            except BadTimes as error:
                self.findings.append(Finding(BAD_TIMES, "", table.where(number), str(error)))
                continue
            if clip is None:
                if not is_blank(written or named):
                    raise name_missing(table.where(number))
                self.findings.append(passed_over(table.where(number), "the row has no name and no caption"))
                continue
            texts = tuple(filter(None, written))
            if (not texts or len(texts) < len(written)) if captions else (labels and is_blank(named)):
                self._report("empty caption", clip, table.where(number))

            # A row of several captions describes its clip in full, so any second row is suspect.
            is_whole = len(written) > 1
            first = seen.setdefault((clip.split, clip.full_name, *(() if is_whole else cells)), number)
            if first != number:
                self._report("duplicate row", clip, f"{table.where(number)} repeats {table.row_word} {first}")
                if is_whole:  # a lone caption stays: two people can write the same words, and scores count both
                    texts = tuple(text for text in texts if text not in clip.texts)
            clip.texts += texts
            for column in keywords:
                add_tags(clip, texts_at(table, number, cells, column, split_keywords))
            if named:
                clip.labels = _with_more(clip.labels, (unicodedata.normalize("NFC", label) for label in named))
            if labels and not captions:
                clip.texts = caption_of(clip.labels)
                if sum(map(len, clip.texts)) > MAX_CAPTION_CHARACTERS:
                    raise caption_too_long(table.where(number), "the list of this clip's labels")
                add_tags(clip, named)

    def _report(self, kind: str, clip: Clip, detail: str) -> None:
        self.findings.append(Finding(kind, clip.split, clip.full_name, detail))


def warn_of_assumed_encoding(table: Table, captions: Sequence[int]) -> None:
    """Show a caption that depends on the assumption, since any bytes pass for Windows-1252."""
    if table.encoding_assumed:
        cells = ((number, cells[column]) for number, cells in table.rows for column in captions)
        if example := next(((number, text) for number, text in cells if not text.isascii()), None):
            warn_of_garbling(table.where(example[0]), example[1])


def texts_at(
    table: Table, number: int, cells: list[str], column: int, read: Callable[[str], Sequence[str]] = cell_values
) -> Sequence[str]:
    cell = cells[column].strip()
    if "\n" in cell and (row := _SWALLOWED_ROW.search(cell)):
        raise AacpipeError(
            f"{table.where(number)}: a double quote opens a cell that swallows the row of '{row[1][:80]}'. "
            'Put quotes around the whole cell, and double those inside it ("").'
        )
    try:
        texts = read(cell)
    except UnknownStructure as error:
        raise AacpipeError(
            f"{table.where(number)}: '{table.header[column]}' holds {error}, not text. "
            "Give text, a list of texts, or objects with the key 'text'."
        ) from None
    # A cell's captions each stand alone, but its labels or keywords make one text.
    if read is cell_values:
        what, length = "a caption", max(map(len, texts), default=0)
    else:
        what, length = "a cell of labels or keywords", sum(map(len, texts))
    if length > MAX_CAPTION_CHARACTERS:
        raise caption_too_long(table.where(number), what)
    return texts


def name_missing(where: str) -> AacpipeError:
    return AacpipeError(f"{where} has a caption but no file name. Fill it in on every row.")


def caption_too_long(where: str, what: str) -> AacpipeError:
    return AacpipeError(
        f"{where}: {what} is longer than the limit of {MAX_CAPTION_CHARACTERS:,} characters. "
        "Shorten it, or look for a quote that is not closed."
    )


def add_tags(clip: Clip, tags: Iterable[str]) -> None:
    clip.tags = _with_more(clip.tags, tags)


def _with_more(known: tuple[str, ...], more: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*known, *filter(None, map(str.strip, more)))))
