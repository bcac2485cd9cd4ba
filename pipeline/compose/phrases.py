"""Sentences for a scene, from templates and from a phrase or more for each label."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..base.errors import AacpipeError, suggestion
from ..base.wording import SHOWN, counted, first_few
from ..corpora.clips import texts_at, warn_of_assumed_encoding
from ..corpora.labels import words_of
from ..tables.formats import read_table
from ..tables.table import column_key
from .scenes import Event, Random, Scene

log = logging.getLogger(__name__)

_COLUMNS = ("label|class|category", r"(phrase|caption|text|description|sentence)s?\d*")
_IN_A_ROW = (" then ", ", and then ", " before ")
NOTHING_HAPPENS = ("nothing happens", "there is only faint noise", "it is quiet")
_WORDS_OF_A_CLAUSE = 3  # a shorter label is taken for a noun
_ROLES = ("event", "background", "both")


@dataclass
class Phrases:
    texts: list[str] = field(default_factory=list)
    role: str = ""


def read_phrases(path: Path) -> dict[str, Phrases]:
    """`label,phrase` rows, with or without that header, and perhaps a column `role`."""
    table = read_table(path, lambda key: bool(re.fullmatch("|".join(_COLUMNS), key)))
    keys, rows = list(map(column_key, table.header)), table.rows
    labels, texts = ([place for place, key in enumerate(keys) if re.fullmatch(each, key)] for each in _COLUMNS)
    if not labels and not texts and len(keys) == 2:
        labels, texts, rows = [0], [1], [(1, list(table.header)), *rows]
    if not (labels and texts and rows):
        raise AacpipeError(f"{path} needs the columns label and phrase, with rows such as `dog,a dog barks`.")
    warn_of_assumed_encoding(table, texts)
    phrases: dict[str, Phrases] = defaultdict(Phrases)
    for number, cells in rows:
        own = [" ".join(text.split()).rstrip(".") for place in texts for text in texts_at(table, number, cells, place)]
        if not (cells[labels[0]].strip() and any(own)):
            raise AacpipeError(f"{table.where(number)} lacks its label or its phrase. Fill in both.")
        entry = phrases[cells[labels[0]].strip()]
        entry.texts += filter(None, own)
        for role in filter(None, (cells[place].strip().lower() for place in table.columns("role"))):
            if role not in _ROLES:
                raise AacpipeError(f"{table.where(number)}: there is no role '{role}'. {suggestion(role, _ROLES)}")
            entry.role = role if entry.role in ("", role) else "both"
    return phrases


class Phrasebook:
    def __init__(self, labels: Collection[str], given: Mapping[str, Phrases] | None) -> None:
        by_key: dict[str, list[str]] = defaultdict(list)
        roles = {_key(label): each.role for label, each in (given or {}).items() if each.role}
        self.roles = {label: roles[_key(label)] for label in labels if _key(label) in roles}
        for label, phrases in (given or {}).items():
            by_key[_key(label)] += phrases.texts
        self._given = {label: by_key[_key(label)] for label in labels if _key(label) in by_key}
        known = set(map(_key, labels))
        if unknown := [label for label in given or () if _key(label) not in known]:
            # A suggestion looks through all labels, so only those that are shown get one.
            unknown[:SHOWN] = [f"{label}. {suggestion(label, labels)}"[:200] for label in unknown[:SHOWN]]
            log.warning(
                "The phrases of %s are not used, as no sound has it:\n%s",
                counted(len(unknown), "label"),
                first_few(unknown),
            )
        if given and (bare := sorted(set(labels).difference(self._given))):
            log.warning(
                "No phrase is given for %s, so the label itself is used:\n%s",
                counted(len(bare), "label"),
                first_few(bare),
            )

    def phrases_of(self, label: str) -> list[str]:
        return self._given.get(label) or [words_of(label).rstrip(".")]

    def caption(self, scene: Scene, random: Random) -> str:
        def pick(options: Sequence[str]) -> str:
            return options[int(random.integers(len(options)))]

        def phrase(event: Event) -> str:
            phrases = (pick(self.phrases_of(label)) for label in event.sound.labels)
            return " and ".join(map(_uncapitalised, phrases))

        text = ""
        for group in scene.groups:
            text += (pick(_IN_A_ROW) if text else "") + " and at the same time ".join(map(phrase, group))
        if bed := scene.background:
            is_clause = all(
                label in self._given or len(words_of(label).split()) >= _WORDS_OF_A_CLAUSE for label in bed.sound.labels
            )
            text += (pick((" while ", " as ") if is_clause else (" over ",)) if text else "") + phrase(bed)
        text = text or pick(NOTHING_HAPPENS)
        return f"{text[0].upper()}{text[1:]}."


def _key(label: str) -> str:
    return column_key(unicodedata.normalize("NFC", words_of(label)))


def _uncapitalised(phrase: str) -> str:
    """But "TV" stays."""
    return phrase if phrase[1:2].isupper() else phrase[:1].lower() + phrase[1:]
