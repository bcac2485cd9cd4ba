"""From a dataset's captions and tags to its text tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import PurePosixPath

import numpy as np

from ..base.progress import with_progress
from ..base.tasks import TEXT_VERSION, TextSettings
from ..corpora.corpus import Item
from .idf import Idf, caption_distribution, normalised, replacement_distribution, replacement_weights
from .keywords import content_words, frequent_lemmas, lemma_of
from .tables import Ragged, TextTables, text_digest
from .tokens import alphabet, learn_pieces
from .vocabulary import SPECIAL_WORDS, Vocabulary


@dataclass(frozen=True, slots=True)
class _Caption:
    text: str
    words: list[str]
    content: list[str]


@dataclass(frozen=True, slots=True)
class _Clip:
    item: Item
    captions: list[_Caption]
    meta_content: list[str]

    @property
    def words(self) -> list[str]:
        return [word for caption in self.captions for word in caption.words]


def make_tables(
    items: Sequence[Item], training_split: str, settings: TextSettings, medium: str = "audio"
) -> TextTables:
    """Rows for all `items`, from the statistics of `training_split` alone."""
    taught = [item for item in items if item.split == training_split and item.texts]
    vocabulary = _vocabulary([text for item in taught for text in item.texts], settings)
    sources = [item.source for item in taught if isinstance(item.source, str)]
    clips = _analyse(items, vocabulary, settings, has_metadata=any(i.tags for i in items if i.split == training_split))
    captions = [caption for clip in clips for caption in clip.captions]
    training = [clip for clip in clips if clip.item.split == training_split and clip.captions]
    training_captions = [caption for clip in training for caption in clip.captions]
    sentences = [caption.words for caption in training_captions]

    word_idf = Idf(sentences)
    substitutes = replacement_distribution(vocabulary.words[len(SPECIAL_WORDS) :], sentences, word_idf)

    keywords = frequent_lemmas((clip.meta_content for clip in training), settings.min_keyword_count)
    keyword_ids = {lemma: index for index, lemma in enumerate(keywords)}
    meta_content = [clip.meta_content for clip in training]
    caption_content = [caption.content for caption in training_captions]
    forms = sorted(set(keywords).union(*meta_content, *caption_content))
    table = {form: keyword_ids[lemma] for form in forms if (lemma := lemma_of(form)) in keyword_ids} | keyword_ids

    def keywords_in(words: list[str]) -> list[int]:
        return sorted({table[word] for word in words if word in table})

    def prior(samples: list[list[str]]) -> np.ndarray:  # equation 2
        found = np.array([keyword for words in samples for keyword in keywords_in(words)], np.int64)
        return np.bincount(found, minlength=len(keywords)) / max(len(samples), 1)

    cooccurrence = np.zeros((len(keywords), len(vocabulary)), bool)
    for clip in training:
        cooccurrence[np.ix_(keywords_in(clip.meta_content), vocabulary.encode(clip.words))] = True

    caption_bounds = accumulate((len(clip.captions) for clip in clips), initial=0)
    return TextTables(
        settings=settings,
        text_version=TEXT_VERSION,
        medium=medium,
        words=vocabulary.words,
        replacement_distribution=np.concatenate([np.zeros(len(SPECIAL_WORDS)), substitutes]),
        keywords=keywords,
        caption_keyword_prior=prior(caption_content),
        meta_keyword_prior=prior(meta_content),
        cooccurrence=cooccurrence,
        keyword_forms=list(table),
        keyword_of_form=np.array(list(table.values()), np.int32),
        clip_split=[item.split for item in items],
        clip_name=[item.name for item in items],
        clip_digest=[text_digest(item) for item in items],
        clip_probability=_clip_distribution(clips, Idf([clip.words for clip in training])),
        clip_captions=Ragged.of((range(*bounds) for bounds in pairwise(caption_bounds)), np.int32),
        meta_keywords=Ragged.of((keywords_in(clip.meta_content) for clip in clips), np.int32),
        caption_text=[caption.text for caption in captions],
        caption_length=np.array([len(caption.words) for caption in captions], np.int32),
        caption_probability=np.concatenate([caption_distribution([c.words for c in clip.captions]) for clip in clips]),
        caption_tokens=Ragged.of((vocabulary.encode(caption.words) for caption in captions), np.int32),
        caption_keywords=Ragged.of((keywords_in(caption.content) for caption in captions), np.int32),
        replacement_weights=Ragged.of((replacement_weights(c.words, word_idf) for c in captions), np.float32),
        unknown_words=[word for caption in captions for word in caption.words if word not in vocabulary],
        source_words=_vocabulary(sources, settings).words if sources else [],
    )


def _vocabulary(texts: Sequence[str], settings: TextSettings) -> Vocabulary:
    tokens = settings.tokens
    if tokens in ("words", "spaces"):
        return Vocabulary.from_captions(map(Vocabulary([], tokens).split, texts), settings.min_word_count, tokens)
    pieces = learn_pieces(texts, settings.subwords) if tokens == "subwords" else set()
    # A piece that only ever lies inside longer ones would never be learned. Every character stays, to spell with.
    return Vocabulary.from_captions([*map(Vocabulary(sorted(pieces), tokens).split, texts), alphabet(texts)], 1, tokens)


def _analyse(
    items: Sequence[Item], vocabulary: Vocabulary, settings: TextSettings, *, has_metadata: bool
) -> list[_Clip]:
    def content(texts: list[str]) -> list[str]:
        return content_words(texts) if settings.tokens == "words" else []  # only captions have keywords

    clips = []
    for item in with_progress(items, "Tokenising", len(items)):
        tokenised = ((text, vocabulary.split(text)) for text in item.texts)
        captions = [_Caption(text, words, content([text])) for text, words in tokenised if words]
        described_by = item.tags if has_metadata else item.texts
        clips.append(_Clip(item, captions, content([PurePosixPath(item.name).name, *described_by])))
    return clips


def _clip_distribution(clips: Sequence[_Clip], idf: Idf) -> np.ndarray:
    probabilities = np.zeros(len(clips))
    for split in {clip.item.split for clip in clips}:
        rows = [row for row, clip in enumerate(clips) if clip.item.split == split and clip.captions]
        probabilities[rows] = normalised([idf.mean(clips[row].words) for row in rows])
    return probabilities
