"""The text tables: everything that training needs to know about words, in one HDF5 file."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..text.settings import TEXT_VERSION, TextSettings
from ..text.vocabulary import SPECIAL_WORDS, UNK, Vocabulary, alphabet
from .artifacts import ClipId
from .hdf5 import Column, read_columns, write_columns


@dataclass(frozen=True)
class Ragged:
    """Rows of different lengths: row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, rows: Iterable[Sequence[Any] | np.ndarray], dtype: type) -> "Ragged":
        rows = list(rows)
        return cls(np.fromiter(chain.from_iterable(rows), dtype), np.cumsum([0, *map(len, rows)], dtype=np.int64))

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]


@dataclass(frozen=True)
class TextTables:
    """Every clip of every split has rows here, but all statistics come from the training split alone."""

    settings: TextSettings
    text_version: int
    medium: str  # of the inputs that the texts belong to

    # One row a word of the vocabulary.
    words: list[str]
    replacement_distribution: np.ndarray  # which word is put in by TF-IDF replacement

    # One row a keyword.
    keywords: list[str]
    caption_keyword_prior: np.ndarray
    meta_keyword_prior: np.ndarray
    cooccurrence: np.ndarray  # (keywords, words), bool

    # The word-to-lemma table.
    keyword_forms: list[str]
    keyword_of_form: np.ndarray

    # One row a clip.
    clip_split: list[str]
    clip_name: list[str]
    clip_digest: list[str]  # of its captions and tags
    clip_probability: np.ndarray  # IDF sampling; sums to one within a split
    clip_captions: Ragged  # rows of the caption columns
    meta_keywords: Ragged

    # One row a caption.
    caption_text: list[str]
    caption_length: np.ndarray  # words
    caption_probability: np.ndarray  # IDF sampling; sums to one within a clip
    caption_tokens: Ragged
    caption_keywords: Ragged
    replacement_weights: Ragged  # for each token, its chance of replacement at a rate of one

    # One row an unknown token in `caption_tokens`, for fine-tuning. Format 1 has none.
    unknown_words: list[str] = field(default_factory=list)

    # One row a word of the language to translate from. Formats 1 and 2 have none.
    source_words: list[str] = field(default_factory=list)

    @cached_property
    def rows(self) -> dict[ClipId, int]:
        return {clip: row for row, clip in enumerate(zip(self.clip_split, self.clip_name, strict=True))}

    def captions_of(self, clip: ClipId) -> list[str]:
        return [self.caption_text[caption] for caption in self.clip_captions[self.rows[clip]]]

    @property
    def digests(self) -> dict[ClipId, str]:
        return dict(zip(self.rows, self.clip_digest, strict=True))

    @property
    def lacks_rare_words(self) -> bool:
        return not self.unknown_words and UNK in self.caption_tokens.values

    def with_more_words(self, known: Iterable[str], splits: Collection[str]) -> "TextTables":
        """Append the `known` words and every rare word of the `splits`, and spell the captions with them."""
        if self.settings.tokens in ("subwords", "characters"):
            return self._in_pieces_of(list(known), splits)
        positions = np.flatnonzero(self.caption_tokens.values == UNK)
        captions = np.searchsorted(self.caption_tokens.offsets, positions, side="right") - 1
        clips = np.searchsorted(self.clip_captions.offsets, captions, side="right") - 1
        rare = {word for word, clip in zip(self.unknown_words, clips, strict=True) if self.clip_split[clip] in splits}
        vocabulary = Vocabulary([*self.words, *sorted(rare.union(known).difference(self.words))])
        tokens = self.caption_tokens.values.copy()
        tokens[positions] = vocabulary.encode(self.unknown_words)
        more = len(vocabulary) - len(self.words)
        substitutes = np.pad(self.replacement_distribution, (0, more))
        if not substitutes.any():  # the tables had no word at all
            substitutes[len(self.words) :] = 1 / max(more, 1)
        return replace(
            self,
            words=vocabulary.words,
            replacement_distribution=substitutes,
            cooccurrence=np.pad(self.cooccurrence, ((0, 0), (0, more)), constant_values=True),  # nothing is ruled out
            caption_tokens=Ragged(tokens, self.caption_tokens.offsets),
            unknown_words=[word for word, at in zip(self.unknown_words, positions, strict=True) if tokens[at] == UNK],
        )

    def _in_pieces_of(self, known: list[str], splits: Collection[str]) -> "TextTables":
        """Only new characters are added. New pieces would change how the words that a model knows are cut."""
        texts = [text for clip in self.rows if clip[0] in splits for text in self.captions_of(clip)]
        vocabulary = Vocabulary([*known, *sorted(alphabet(texts).difference(known))], self.settings.tokens)
        tokens = Ragged.of((vocabulary.encode(vocabulary.split(text)) for text in self.caption_text), np.int32)
        is_piece = np.arange(len(vocabulary)) >= len(SPECIAL_WORDS)
        return replace(
            self,
            words=vocabulary.words,
            replacement_distribution=is_piece / is_piece.sum(),
            cooccurrence=np.ones((len(self.keywords), len(vocabulary)), bool),
            caption_length=np.diff(tokens.offsets),
            caption_tokens=tokens,
            replacement_weights=Ragged(np.ones(len(tokens.values), np.float32), tokens.offsets),
            unknown_words=[],
        )

    def follow_from(self, digests: dict[ClipId, str], settings: TextSettings) -> bool:
        return (self.digests, self.settings, self.text_version) == (digests, settings, TEXT_VERSION)

    def write(self, path: Path) -> None:
        columns: dict[str, Column] = {}
        for spec in fields(self)[3:]:
            value = getattr(self, spec.name)
            if isinstance(value, Ragged):
                columns |= {f"{spec.name}/values": value.values, f"{spec.name}/offsets": value.offsets}
            else:
                columns[spec.name] = value
        sizes = {"vocabulary_size": len(self.words), "keyword_count": len(self.keywords), "medium": self.medium}
        write_columns(path, columns, {"settings": asdict(self.settings), "text_version": self.text_version, **sizes})

    @classmethod
    def read(cls, path: Path) -> "TextTables":
        columns, record = read_columns(path)
        for name in [spec.name for spec in fields(cls) if spec.type is Ragged]:
            columns[name] = Ragged(columns.pop(f"{name}/values"), columns.pop(f"{name}/offsets"))
        return cls(TextSettings(**record["settings"]), record["text_version"], record.get("medium", "audio"), **columns)


@dataclass(frozen=True)
class TextSummary:
    """What is quick to read of the tables: enough to tell whether they are stale."""

    settings: TextSettings
    text_version: int
    vocabulary_size: int
    keyword_count: int
    digests: dict[ClipId, str]
    medium: str = "audio"

    @classmethod
    def read(cls, path: Path) -> "TextSummary":
        columns, record = read_columns(path, ["clip_split", "clip_name", "clip_digest"])
        digests = {(split, name): digest for split, name, digest in zip(*columns.values(), strict=True)}
        return cls(TextSettings(**record.pop("settings")), digests=digests, **record)
