"""The `build-vocab` stage: vocabularies, keywords and sampling weights, from text alone."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..base.atomic import sole_writer
from ..base.errors import AacpipeError, DamagedArtifact
from ..base.settings import from_flags
from ..base.tasks import TextSettings
from ..base.wording import counted
from ..corpora.corpus import BAD_TIMES, PASSED_OVER, Corpus, Item
from ..corpora.splits import split_roles
from ..store.text import read_tables, write_tables
from ..tables.problems import Problem, report_problems
from ..text.ragged import Ragged
from ..text.tables import TextTables
from ..text.vocabulary import UNK
from ..workspace.dataset import Dataset
from ..workspace.remembering import remember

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
        start = f"Text tables{'' if self.rebuilt else ' (unchanged)'}: a vocabulary of {self.vocabulary_size:,}"
        if self.tokens == "words":
            keywords, captions = counted(self.keyword_count, "keyword"), counted(self.captions, "caption")
            return f"{start} and {keywords}, from {captions} of '{self.split}'."
        if self.source_vocabulary_size:
            start += f", and one of {self.source_vocabulary_size:,} for the source"
        return f"{start}, from {counted(self.captions, 'text')} of '{self.split}' (tokens: {self.tokens})."


def asked_text_settings(dataset: Dataset, assignments: Sequence[str]) -> TextSettings:
    return from_flags(TextSettings, assignments, section="text", base=dataset.task.text)


def build_vocab(dataset: Dataset, settings: TextSettings, *, is_fine_tuning: bool = False) -> VocabResult:
    """Bring the text tables up to date. A fine-tuning learns even rare words, and makes sentences of labels."""
    corpus = dataset.corpus
    split = training_split_of(corpus)
    if corpus.caveat and not (is_fine_tuning and dataset.listing.labels):
        log.warning("%s", corpus.caveat)
    remember(dataset)
    path = dataset.text.path
    with sole_writer(path.parent):
        tables = None
        with suppress(DamagedArtifact):
            tables = read_tables(path)
        rebuilt = tables is None or not tables.follow_from(dataset.listing.digests, settings) or tables.lacks_rare_words
        if tables is None or rebuilt:
            from ..text.building import make_tables  # a run with nothing to do never loads NLTK

            tables = make_tables(corpus.items, split, settings, corpus.task.medium)
            write_tables(path, tables)
        dataset.text.tables = tables
        findings = (finding for finding in corpus.findings if finding.kind not in (PASSED_OVER, BAD_TIMES))
        problems = [Problem(finding.split, finding.name, f"{finding.kind}, {finding.detail}") for finding in findings]
        problems += _wordless_captions(corpus.items, tables)
        report_problems(f"{counted(len(problems), 'problem')} in the tables", problems, path.parent / "problems.csv")
        remember(dataset)
    is_taught = np.array([clip_split == split for clip_split in tables.clip_split])
    captions = tables.caption_tokens.where(is_taught[tables.clip_captions.rows])
    if not is_fine_tuning:
        _warn_of_unknown_words(tables, captions)
    sizes = len(tables.words), len(tables.keywords)
    return VocabResult(*sizes, split, len(captions), rebuilt, settings.tokens, len(tables.source_words))


def training_split_of(corpus: Corpus) -> str:
    corpus.warn_of_unused()
    captioned = sorted({item.split for item in corpus.items if item.texts})
    if not captioned:
        raise AacpipeError(
            f"{corpus.path} has no captions. Name the folder that holds their table, or add one with the columns "
            "file_name and caption. Labels will do too: in a column, in label tracks, or as the names of folders. "
            "To train on a table that `caption` wrote, name that table."
        )
    split = split_roles(captioned).training
    if split is None:
        raise AacpipeError(
            f"{corpus.path} has no split to train on, only {', '.join(captioned)}. Name one 'train' or 'development'."
        )
    return split


def _wordless_captions(items: Sequence[Item], tables: TextTables) -> list[Problem]:
    counts = tables.clip_captions.lengths.tolist()
    return [
        Problem(item.split, item.name, f"no words in the caption {text!r}")
        for item in items
        if len(item.texts) > counts[tables.rows[item.split, item.name]]
        for text in sorted(set(item.texts).difference(tables.captions_of((item.split, item.name))))
    ]


def _warn_of_unknown_words(tables: TextTables, captions: Ragged) -> None:
    unknown = captions.values == UNK
    if unknown.sum() > _WORRYING_UNKNOWN_SHARE * len(unknown):
        log.warning(
            "%.0f%% of the training words occur fewer than %d times, so a new model can't learn them. "
            "`aacpipe build-vocab --set min_word_count=1` keeps them all.",
            100 * unknown.mean(),
            tables.settings.min_word_count,
        )
