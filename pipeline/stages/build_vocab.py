"""The `build-vocab` stage: vocabularies, keywords and sampling weights, from text alone."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..base.errors import AacpipeError, DamagedArtifact
from ..base.locks import sole_writer
from ..base.tasks import TextSettings
from ..base.wording import counted
from ..corpora.corpus import Item
from ..corpora.splits import split_roles
from ..last_dataset import DatasetChoice
from ..store.text import read_tables, write_tables
from ..tables.problems import Problem, report_problems
from ..text.tables import TextTables, text_digest
from ..text.vocabulary import UNK

log = logging.getLogger(__name__)

_WORRYING_UNKNOWN_SHARE = 0.1


@dataclass(frozen=True)
class VocabResult:
    vocabulary_size: int
    keyword_count: int
    split: str  # the one that the statistics come from
    captions: int  # in that split
    rebuilt: bool
    tokens: str
    source_vocabulary_size: int

    def describe(self) -> str:
        if self.tokens != "words":
            source = f", and one of {self.source_vocabulary_size:,} for the source" * bool(self.source_vocabulary_size)
            return (
                f"Text tables{'' if self.rebuilt else ' (unchanged)'}: a vocabulary of {self.vocabulary_size:,}"
                f"{source}, from {counted(self.captions, 'text')} of '{self.split}' (tokens: {self.tokens})."
            )
        return (
            f"Text tables{'' if self.rebuilt else ' (unchanged)'}: a vocabulary of {self.vocabulary_size:,} and "
            f"{counted(self.keyword_count, 'keyword')}, from {counted(self.captions, 'caption')} of '{self.split}'."
        )


def build_vocab(choice: DatasetChoice, settings: TextSettings) -> VocabResult:
    """Bring the text tables up to date."""
    dataset, path = choice.read(), choice.artifacts.text_tables
    split = training_split_of(dataset.items, choice)
    with sole_writer(path.parent):
        tables = None
        with suppress(DamagedArtifact):
            tables = read_tables(path)
        choice.remember(dataset)
        digests = {(item.split, item.name): text_digest(item) for item in dataset.items}
        rebuilt = tables is None or not tables.follow_from(digests, settings) or tables.lacks_rare_words
        if tables is None or rebuilt:
            from ..text.building import make_tables  # a run with nothing to do never loads NLTK

            tables = make_tables(dataset.items, split, settings, dataset.task.medium)
            write_tables(path, tables)
        problems = [Problem(found.split, found.name, f"{found.kind}, {found.detail}") for found in dataset.findings]
        problems += _wordless_captions(dataset.items, tables)
        report_problems(f"{counted(len(problems), 'problem')} in the tables", problems, path.parent / "problems.csv")
    captions = [
        caption for clip, row in tables.rows.items() if clip[0] == split for caption in tables.clip_captions[row]
    ]
    _warn_of_unknown_words(tables, captions)
    sizes = len(tables.words), len(tables.keywords)
    return VocabResult(*sizes, split, len(captions), rebuilt, settings.tokens, len(tables.source_words))


def training_split_of(items: Sequence[Item], choice: DatasetChoice) -> str:
    captioned = sorted({item.split for item in items if item.texts})
    if not captioned:
        raise AacpipeError(
            f"{choice.path} has no captions. Name the folder that holds their table, or add one with the columns "
            "file_name and caption."
        )
    split = split_roles(captioned).training
    if split is None:
        raise AacpipeError(
            f"{choice.path} has no split to train on, only {', '.join(captioned)}. Name one 'train' or 'development'."
        )
    return split


def _wordless_captions(items: Sequence[Item], tables: TextTables) -> list[Problem]:
    return [
        Problem(item.split, item.name, f"no words in the caption {text!r}")
        for item in items
        for text in sorted(set(item.texts).difference(tables.captions_of((item.split, item.name))))
    ]


def _warn_of_unknown_words(tables: TextTables, captions: list[int]) -> None:
    unknown = np.concatenate([[], *(tables.caption_tokens[caption] for caption in captions)]) == UNK
    if unknown.sum() > _WORRYING_UNKNOWN_SHARE * len(unknown):
        log.warning(
            "%.0f%% of the training words occur fewer than %d times, so a new model can't learn them. "
            "`aacpipe build-vocab --set min_word_count=1` keeps them all.",
            100 * unknown.mean(),
            tables.settings.min_word_count,
        )
