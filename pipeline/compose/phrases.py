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
    """Read `label,phrase` rows, with or without that header, and perhaps a column `role`."""
    table = read_table(path, lambda key: bool(re.fullmatch("|".join(_COLUMNS), key)))
    keys, rows = list(map(column_key, table.header)), table.rows
    labels, texts = ([place for place, key in enumerate(keys) if re.fullmatch(name, key)] for name in _COLUMNS)
    if not labels and not texts and len(keys) == 2:
        labels, texts, rows = [0], [1], [(1, list(table.header)), *rows]
    if not (labels and texts and rows):
        raise AacpipeError(f"{path} needs the columns label and phrase, with rows such as `dog,a dog barks`.")
    warn_of_assumed_encoding(table, texts)
    phrases: dict[str, Phrases] = defaultdict(Phrases)
    for number, cells in rows:
        label = cells[labels[0]].strip()
        sentences = [text for place in texts for text in texts_at(table, number, cells, place)]
        sentences = [" ".join(text.split()).rstrip(".") for text in sentences]
        if not (label and any(sentences)):
            raise AacpipeError(f"{table.where(number)} lacks its label or its phrase. Fill in both.")
        entry = phrases[label]
        entry.texts += filter(None, sentences)
        for role in filter(None, (cells[place].strip().lower() for place in table.columns("role"))):
            if role not in _ROLES:
                raise AacpipeError(f"{table.where(number)}: there is no role '{role}'. {suggestion(role, _ROLES)}")
            entry.role = role if entry.role in ("", role) else "both"
    return phrases


class Phrasebook:
    """The phrases and roles of a dataset's labels. A table may spell a label in another way than the dataset."""

    def __init__(self, labels: Collection[str], table: Mapping[str, Phrases] | None) -> None:
        table = table or {}
        texts: dict[str, list[str]] = defaultdict(list)
        for label, phrases in table.items():
            texts[_key(label)] += phrases.texts
        roles = {_key(label): phrases.role for label, phrases in table.items() if phrases.role}
        self._phrases = {label: texts[_key(label)] for label in labels if _key(label) in texts}
        self.roles = {label: roles[_key(label)] for label in labels if _key(label) in roles}
        known = set(map(_key, labels))
        if unknown := [label for label in table if _key(label) not in known]:
            # A suggestion looks through all labels, so only those that are shown get one.
            unknown[:SHOWN] = [f"{label}. {suggestion(label, labels)}"[:200] for label in unknown[:SHOWN]]
            message = "The phrases of %s are not used, as no sound has it:\n%s"
            log.warning(message, counted(len(unknown), "label"), first_few(unknown))
        if table and (bare := sorted(set(labels).difference(self._phrases))):
            message = "No phrase is given for %s, so the label itself is used:\n%s"
            log.warning(message, counted(len(bare), "label"), first_few(bare))

    def phrases_of(self, label: str) -> list[str]:
        return self._phrases.get(label) or [words_of(label).rstrip(".")]

    def caption(self, scene: Scene, random: Random) -> str:
        def pick(options: Sequence[str]) -> str:
            return options[int(random.integers(len(options)))]

        def phrase(event: Event) -> str:
            phrases = (pick(self.phrases_of(label)) for label in event.sound.labels)
            return " and ".join(map(_uncapitalised, phrases))

        text = ""
        for group in scene.groups:
            text += (pick(_IN_A_ROW) if text else "") + " and at the same time ".join(map(phrase, group))
        if scene.background:
            if text:
                is_clause = all(map(self._is_clause, scene.background.sound.labels))
                text += pick((" while ", " as ") if is_clause else (" over ",))
            text += phrase(scene.background)
        text = text or pick(NOTHING_HAPPENS)
        return f"{text[0].upper()}{text[1:]}."

    def _is_clause(self, label: str) -> bool:
        return label in self._phrases or len(words_of(label).split()) >= _WORDS_OF_A_CLAUSE


def _key(label: str) -> str:
    return column_key(unicodedata.normalize("NFC", words_of(label)))


def _uncapitalised(phrase: str) -> str:
    """Lower the first letter, except in an abbreviation such as "TV"."""
    return phrase if phrase[1:2].isupper() else phrase[:1].lower() + phrase[1:]
