"""The text tables, which hold all that training needs to know about words, and how fine-tuning extends them."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..base.content_keys import key_of_bytes
from ..base.tasks import TEXT_VERSION, TextSettings
from ..corpora.corpus import ClipId, Item
from .ragged import Ragged
from .vocabulary import SPECIAL_WORDS, UNK, Vocabulary, alphabet


@dataclass(frozen=True)
class TextTables:
    """A dataset's texts as tokens and weights. All splits have rows, but statistics come from training alone."""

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
    cooccurrence: Ragged | None  # the words in the captions of its clips; None unless it was asked for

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

    # One row an unknown token in `caption_tokens`, for fine-tuning.
    unknown_words: list[str] = field(default_factory=list)

    # One row a word of the language to translate from.
    source_words: list[str] = field(default_factory=list)

    @cached_property
    def rows(self) -> dict[ClipId, int]:
        return {clip: row for row, clip in enumerate(zip(self.clip_split, self.clip_name, strict=True))}

    @cached_property
    def digests(self) -> dict[ClipId, str]:
        return dict(zip(self.rows, self.clip_digest, strict=True))

    @property
    def lacks_rare_words(self) -> bool:
        return not self.unknown_words and UNK in self.caption_tokens.values

    def captions_of(self, clip: ClipId) -> list[str]:
        return [self.caption_text[caption] for caption in self.clip_captions[self.rows[clip]]]

    def follow_from(self, digests: Mapping[ClipId, str], settings: TextSettings) -> bool:
        """Whether these tables are up to date with texts of these digests."""
        return (self.digests, self.settings, self.text_version) == (digests, settings, TEXT_VERSION)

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
            cooccurrence=self._allowing(np.arange(len(self.words), len(vocabulary))),
            caption_tokens=Ragged(tokens, self.caption_tokens.offsets),
            unknown_words=[word for word, at in zip(self.unknown_words, positions, strict=True) if tokens[at] == UNK],
        )

    def reworded(self, texts: Mapping[ClipId, str]) -> "TextTables":
        """Put a text, whose words the vocabulary has, in the place of each caption of some clips."""
        vocabulary = Vocabulary(self.words, self.settings.tokens)
        written, tokens, weights = list(self.caption_text), list(self.caption_tokens), list(self.replacement_weights)
        for clip, text in texts.items():
            for row in self.clip_captions[self.rows[clip]]:
                written[row], tokens[row] = text, np.array(vocabulary.encode(vocabulary.split(text)))
                weights[row] = np.ones(len(tokens[row]))
        spelt = Ragged.of(tokens, np.int32)
        return replace(
            self,
            caption_text=written,
            caption_tokens=spelt,
            caption_length=spelt.lengths,
            replacement_weights=Ragged.of(weights, np.float32),
        )

    def without_keywords(self) -> "TextTables":
        of_clips, of_captions = (
            Ragged.of([()] * len(rows), np.int32) for rows in (self.meta_keywords, self.caption_keywords)
        )
        return replace(
            self,
            keywords=[],
            keyword_forms=[],
            keyword_of_form=np.zeros(0, np.int32),
            meta_keywords=of_clips,
            caption_keywords=of_captions,
        )

    def _allowing(self, words: np.ndarray) -> Ragged | None:
        """Return co-occurrences in which no keyword rules out any of these new words."""
        if not self.cooccurrence:
            return None
        rows = [np.concatenate([row, words]) for row in self.cooccurrence]
        return Ragged.cut(np.concatenate(rows), list(map(len, rows)))

    def _in_pieces_of(self, known: list[str], splits: Collection[str]) -> "TextTables":
        """Spell the captions in the `known` pieces and any new characters. New pieces would recut known words."""
        texts = [text for clip in self.rows if clip[0] in splits for text in self.captions_of(clip)]
        vocabulary = Vocabulary([*known, *sorted(alphabet(texts).difference(known))], self.settings.tokens)
        tokens = Ragged.of((vocabulary.encode(vocabulary.split(text)) for text in self.caption_text), np.int32)
        is_piece = np.arange(len(vocabulary)) >= len(SPECIAL_WORDS)
        return replace(
            self,
            words=vocabulary.words,
            replacement_distribution=is_piece / is_piece.sum(),
            cooccurrence=None,  # there are no keywords
            caption_length=tokens.lengths,
            caption_tokens=tokens,
            replacement_weights=Ragged(np.ones(len(tokens.values), np.float32), tokens.offsets),
            unknown_words=[],
        )


def text_digest(item: Item) -> str:
    sentence = [item.source] if isinstance(item.source, str) else []
    return key_of_bytes("\0".join([*item.texts, "", *item.tags, *sentence]).encode(errors="replace"))[:16]


def normalised(weights: Sequence[float] | np.ndarray) -> np.ndarray:
    """Scale to a sum of one. Weights that are all zero prefer nothing, so they become uniform."""
    total = math.fsum(weights)
    return np.asarray(weights, np.float64) / total if total > 0 else np.full(len(weights), 1 / max(len(weights), 1))


def joined(tables: TextTables, other: TextTables, names: Mapping[ClipId, ClipId], share: float) -> TextTables:
    """Append clips of `other` under new `names`, in the words of `tables`. They are to be that `share` of the draws."""
    if not other.lacks_rare_words:
        other = other.with_more_words(tables.words, [])
    known = {word: token for token, word in enumerate(tables.words)}
    word_ids = np.array([known.get(word, UNK) for word in other.words])
    keywords = {name: place for place, name in enumerate(dict.fromkeys([*tables.keywords, *other.keywords]))}
    keyword_ids = np.array([keywords[name] for name in other.keywords], int)
    forms = dict(zip(other.keyword_forms, keyword_ids[other.keyword_of_form].tolist(), strict=True))
    forms |= dict(zip(tables.keyword_forms, tables.keyword_of_form.tolist(), strict=True))

    rows = [other.rows[clip] for clip in names]
    captions = [caption for row in rows for caption in other.clip_captions[row]]
    caption_counts = np.concatenate([tables.clip_captions.lengths, other.clip_captions.lengths[rows]])
    tokens = Ragged.of([*tables.caption_tokens, *(word_ids[other.caption_tokens[row]] for row in captions)], np.int32)
    weights = [*tables.replacement_weights, *(other.replacement_weights[row] for row in captions)]
    of_clips = [*tables.meta_keywords, *(keyword_ids[other.meta_keywords[row]] for row in rows)]
    of_captions = [*tables.caption_keywords, *(keyword_ids[other.caption_keywords[row]] for row in captions)]
    # A word that is too rare to be a keyword of its own dataset may be one of the other.
    of_words = tokens.holding(np.array([forms.get(word, -1) for word in tables.words])[tokens.values]).distinct()
    of_captions = [sorted({*listed, *spelt}) for listed, spelt in zip(of_captions, of_words, strict=True)]

    def prior(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        padded = np.pad(ours, (0, len(keywords) - len(ours)))
        return (1 - share) * padded + share * np.bincount(keyword_ids, theirs, len(keywords))

    cooccurrence = None
    if tables.cooccurrence is not None or other.cooccurrence is not None:
        ours, theirs = (part.cooccurrence or Ragged.of([], np.int32) for part in (tables, other))
        cell_keywords = np.concatenate([ours.rows, keyword_ids[theirs.rows]])
        cell_words = np.concatenate([ours.values, word_ids[theirs.values]])
        cooccurrence = Ragged.of_cells(cell_keywords, cell_words, len(keywords))
    return replace(
        tables,
        keywords=list(keywords),
        caption_keyword_prior=prior(tables.caption_keyword_prior, other.caption_keyword_prior),
        meta_keyword_prior=prior(tables.meta_keyword_prior, other.meta_keyword_prior),
        cooccurrence=cooccurrence,
        keyword_forms=list(forms),
        keyword_of_form=np.array(list(forms.values()), np.int32),
        clip_split=[*tables.clip_split, *(split for split, _ in names.values())],
        clip_name=[*tables.clip_name, *(name for _, name in names.values())],
        clip_digest=[*tables.clip_digest, *(other.clip_digest[row] for row in rows)],
        clip_probability=np.concatenate([tables.clip_probability, normalised(other.clip_probability[rows])]),
        clip_captions=Ragged.cut(np.arange(len(tokens), dtype=np.int32), caption_counts),
        meta_keywords=Ragged.of(of_clips, np.int32),
        caption_text=[*tables.caption_text, *(other.caption_text[row] for row in captions)],
        caption_length=tokens.lengths,
        caption_probability=np.concatenate([tables.caption_probability, other.caption_probability[captions]]),
        caption_tokens=tokens,
        caption_keywords=Ragged.of(of_captions, np.int32),
        replacement_weights=Ragged.of(weights, np.float32),
    )
