"""Sentences for a scene, from templates and from a phrase or more for each label."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..base.errors import AacpipeError, suggestion
from ..base.wording import SHOWN, counted, first_few
from ..corpora.clips import texts_at, warn_of_assumed_encoding
from ..corpora.labels import words_of
from ..tables.formats import as_csv, read_table
from ..tables.table import Table, column_key
from .english import NOTHING_HAPPENS, NOTHING_KNOWN, clause_of
from .scenes import Event, Roles, Scene
from .strangers import Random

log = logging.getLogger(__name__)

_COLUMNS = ("label|class|category", r"(phrase|caption|text|description|sentence)s?\d*")
_IN_A_ROW = (" then ", ", and then ", " before ")
_HEADER = ("label", "phrase", "role")
_ROLES = ("event", "background", "both")


@dataclass
class Phrases:
    texts: list[str] = field(default_factory=list)
    role: str = ""


def _read_table(path: Path) -> tuple[Table, list[int], list[int]]:
    """Return a table of phrases, which gets a header if it has none, and its columns of labels and of phrases."""
    table = read_table(path, lambda key: bool(re.fullmatch("|".join(_COLUMNS), key)))
    keys = list(map(column_key, table.header))
    labels, texts = ([place for place, key in enumerate(keys) if re.fullmatch(name, key)] for name in _COLUMNS)
    if not labels and not texts and len(keys) == 2:
        return replace(table, header=_HEADER[:2], rows=[(1, list(table.header)), *table.rows]), [0], [1]
    if not (labels and texts and table.rows):
        raise AacpipeError(f"{path} needs the columns label and phrase, with rows such as `dog,a dog barks`.")
    return table, labels, texts


def read_phrases(path: Path) -> dict[str, Phrases]:
    """Read `label,phrase` rows, with or without that header, and perhaps a column `role`."""
    table, labels, texts = _read_table(path)
    warn_of_assumed_encoding(table, texts)
    phrases: dict[str, Phrases] = defaultdict(Phrases)
    for number, cells in table.rows:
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
    """The phrases and roles of a dataset's labels. A table may spell a label in another way than the dataset.

    A label that the table lacks gets a clause made of its words, unless it is one of the `sentences` already.
    """

    def __init__(
        self, labels: Collection[str], table: Mapping[str, Phrases] | None, sentences: Collection[str] = ()
    ) -> None:
        self.phrases: dict[str, list[str]] = {label: [] for label in sorted(labels)}
        self.roles: dict[str, str] = {}
        self.unknown: list[str] = []  # the table's labels that no sound has
        spellings = defaultdict(list)
        for label in self.phrases:
            spellings[_key(label)].append(label)
        for written, phrases in (table or {}).items():
            if not (meant := [written] if written in self.phrases else spellings.get(_key(written), [])):
                self.unknown.append(written)
            for label in meant:
                self.phrases[label] += phrases.texts
                self.roles |= {label: phrases.role} if phrases.role else {}
        self.bare = [label for label, texts in self.phrases.items() if not texts]
        for label in self.bare:
            self.phrases[label] = [(label in sentences and " ".join(label.split()).rstrip(".")) or clause_of(label)]

    def warn_of_mismatches(self) -> None:
        if self.unknown:
            # A suggestion looks through all labels, so only those that are shown get one.
            shown = [f"{label}. {suggestion(label, self.phrases)}"[:200] for label in self.unknown[:SHOWN]]
            message = "The phrases of %s are not used, as no sound has it:\n%s"
            log.warning(message, counted(len(self.unknown), "label"), first_few(shown + self.unknown[SHOWN:]))
        if self.bare:
            message = "No phrase is given for %s, so one is made of the label's words:\n%s"
            log.warning(message, counted(len(self.bare), "label"), first_few(self.bare))

    def phrases_of(self, label: str) -> list[str]:
        return self.phrases[label]

    def as_table(self, roles: Roles) -> bytes:
        """Return all phrases as CSV. Only a label's first row has its role, so that one edit changes it."""
        rows = [
            [label, text, "" if number else roles.of(label) or self.roles.get(label, "")]
            for label, texts in self.phrases.items()
            for number, text in enumerate(texts)
        ]
        return as_csv(_HEADER, rows)

    def added_to(self, path: Path, roles: Roles) -> bytes:
        """Return the user's table as CSV, with all its columns, and with a further row for each label that it lacks."""
        table, labels, texts = _read_table(path)
        rows = [cells for _, cells in table.rows]
        for label in self.bare:
            cells = {labels[0]: label, texts[0]: self.phrases[label][0]}
            cells |= dict.fromkeys(table.columns("role"), roles.of(label))
            rows.append([cells.get(column, "") for column in range(len(table.header))])
        return as_csv(table.header, rows)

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
            text += (pick((" while ", " as ")) if text else "") + phrase(scene.background)
        text = text or pick(NOTHING_KNOWN if scene.unlabelled else NOTHING_HAPPENS)
        return f"{text[0].upper()}{text[1:]}."


def _key(label: str) -> str:
    return column_key(unicodedata.normalize("NFC", words_of(label)))


def _uncapitalised(phrase: str) -> str:
    """Lower the first letter, except in an abbreviation such as "TV"."""
    return phrase if phrase[1:2].isupper() else phrase[:1].lower() + phrase[1:]
