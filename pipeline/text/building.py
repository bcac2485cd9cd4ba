"""Building a dataset's text tables from its captions and tags, with the IDF tricks of the NTT paper's section 2.2.

Each row of a `Ragged` is a document, and holds the numbers of its words.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..base.progress import with_progress
from ..base.tasks import TEXT_VERSION, TextSettings
from ..corpora.corpus import Item
from .keywords import content_words, lemma_of
from .ragged import Ragged
from .tables import TextTables, normalised, text_digest
from .vocabulary import SPECIAL_WORDS, UNK, Vocabulary, alphabet, learn_pieces


class _Keywords(NamedTuple):
    lemmas: list[str]  # from common to rare
    of_form: dict[str, int]
    of_captions: Ragged
    of_clips: Ragged


def make_tables(
    items: Sequence[Item], training_split: str, settings: TextSettings, medium: str = "audio"
) -> TextTables:
    """Build rows for all `items`, from the statistics of `training_split` alone."""
    taught = [item for item in items if item.split == training_split and item.texts]
    vocabulary = _vocabulary([text for item in taught for text in item.texts], settings)
    sources = [item.source for item in taught if isinstance(item.source, str)]

    # Rare words are told apart too, by numbers beyond the vocabulary's.
    texts = [text for item in items for text in item.texts]
    known = [word if word in vocabulary else f" {word}" for word in vocabulary.words]  # no text holds a special token
    words, captions = _tokenised(with_progress(texts, "Tokenising", len(texts)), vocabulary.split, known)
    has_words = captions.lengths > 0
    texts, captions = [text for text, kept in zip(texts, has_words, strict=True) if kept], captions.where(has_words)
    counts = Ragged.cut(has_words, [len(item.texts) for item in items]).sums().astype(int)
    clips = Ragged.cut(np.arange(len(texts), dtype=np.int32), counts)
    tokens = captions.holding(np.where(captions.values < len(vocabulary), captions.values, UNK))

    splits = np.array([item.split for item in items])
    is_taught = (splits == training_split) & (counts > 0)
    is_taught_caption = is_taught[clips.rows]
    sentences = captions.where(is_taught_caption)
    word_idf = _inverse_frequencies(sentences, len(words))
    plain = slice(len(SPECIAL_WORDS), len(vocabulary))
    word_counts = np.bincount(sentences.values, minlength=len(words))
    substitutes = _replacement_distribution(word_counts[plain], word_idf[plain])

    keywords = _keywords(items, training_split, texts, is_taught, is_taught_caption, settings)
    meta_keywords, size = keywords.of_clips.where(is_taught), len(keywords.lemmas)
    return TextTables(
        settings=settings,
        text_version=TEXT_VERSION,
        medium=medium,
        words=vocabulary.words,
        replacement_distribution=np.concatenate([np.zeros(len(SPECIAL_WORDS)), substitutes]),
        keywords=keywords.lemmas,
        caption_keyword_prior=_prior(keywords.of_captions.where(is_taught_caption), size),
        meta_keyword_prior=_prior(meta_keywords, size),
        cooccurrence=_cooccurrence(meta_keywords, tokens.merged(clips).where(is_taught), size, len(vocabulary)),
        keyword_forms=list(keywords.of_form),
        keyword_of_form=np.array(list(keywords.of_form.values()), np.int32),
        clip_split=[item.split for item in items],
        clip_name=[item.name for item in items],
        clip_digest=[text_digest(item) for item in items],
        clip_probability=_clip_distribution(captions.merged(clips), splits, is_taught, len(words)),
        clip_captions=clips,
        meta_keywords=keywords.of_clips,
        caption_text=texts,
        caption_length=captions.lengths.astype(np.int32),
        caption_probability=_caption_distribution(captions, clips),
        caption_tokens=tokens,
        caption_keywords=keywords.of_captions,
        replacement_weights=captions.holding(_replacement_weights(captions, word_idf).astype(np.float32)),
        unknown_words=[words[word] for word in captions.values[tokens.values == UNK]],
        source_words=_vocabulary(sources, settings).words if sources else [],
    )


def _vocabulary(texts: Sequence[str], settings: TextSettings) -> Vocabulary:
    tokens = settings.tokens
    pieces = learn_pieces(texts, settings.subwords) if tokens == "subwords" else set()
    split = Vocabulary(sorted(pieces), tokens).split
    runs = Counter(chain.from_iterable(map(str.split, texts)))  # so that each distinct run is split once
    words = (split(run) * times for run, times in runs.items())
    if tokens in ("words", "spaces"):
        return Vocabulary.from_captions(words, settings.min_word_count, tokens)
    # A piece that only ever lies inside longer ones would never be learned. Every character stays, to spell with.
    return Vocabulary.from_captions(chain(words, [alphabet(texts)]), 1, tokens)


def _tokenised(
    texts: Iterable[str], split: Callable[[str], list[str]], first: Sequence[str] = ()
) -> tuple[list[str], Ragged]:
    """Split and number the texts' words. No token spans a space, so each distinct run between two is split once."""
    runs, rows = _numbered(map(str.split, texts))
    words, of_runs = _numbered(map(split, runs), first)
    return words, rows.expanded(of_runs)


def _numbered(documents: Iterable[list[str]], first: Sequence[str] = ()) -> tuple[list[str], Ragged]:
    """Return the distinct words, beginning with `first`, and the documents as numbers of those."""
    numbers = defaultdict(count(len(first)).__next__, zip(first, count(), strict=False))
    values, lengths = list[int](), []
    for words in documents:
        values += map(numbers.__getitem__, words)
        lengths.append(len(words))
    return list(numbers), Ragged.cut(np.array(values, np.int32), lengths)


def _keywords(
    items: Sequence[Item],
    training_split: str,
    captions: list[str],
    is_taught_clip: np.ndarray,
    is_taught_caption: np.ndarray,
    settings: TextSettings,
) -> _Keywords:
    """Choose the lemmas that enough training clips have in their name and tags, or without tags in their texts."""
    has_tags = any(item.tags for item in items if item.split == training_split)
    descriptions = (
        " ".join([item.name.rpartition("/")[2], *(item.tags if has_tags else item.texts)]) for item in items
    )
    split = content_words if settings.tokens == "words" else lambda _: []  # only captions have keywords
    forms, rows = _tokenised(chain(captions, descriptions), split)
    is_caption = np.arange(len(rows)) < len(captions)
    seen = np.unique(rows.where(np.concatenate([is_taught_caption, is_taught_clip])).values)

    lemmas, of_seen = _numbered([lemma_of(forms[form])] for form in seen)
    lemma_of_form = np.full(len(forms), -1)
    lemma_of_form[seen] = of_seen.values
    taught = rows.where(~is_caption).where(is_taught_clip)
    counts = np.bincount(taught.holding(lemma_of_form[taught.values]).distinct().values, minlength=len(lemmas))
    frequent = sorted((-n, lemma) for lemma, n in zip(lemmas, counts, strict=True) if n >= settings.min_keyword_count)
    ids = {lemma: place for place, (_, lemma) in enumerate(frequent)}

    known = sorted({*ids, *(forms[form] for form in seen)})
    of_form = {form: ids[lemma_of(form)] for form in known if lemma_of(form) in ids} | ids
    keyword_of_form = np.array([of_form.get(form, -1) for form in forms], int)
    keywords = rows.holding(keyword_of_form[rows.values]).distinct()
    return _Keywords(list(ids), of_form, keywords.where(is_caption), keywords.where(~is_caption))


def _prior(samples: Ragged, keywords: int) -> np.ndarray:
    """Return the share of samples that have each keyword (NTT paper, equation 2)."""
    return np.bincount(samples.values, minlength=keywords) / max(len(samples), 1)


def _cooccurrence(keywords: Ragged, words: Ragged, keyword_count: int, word_count: int) -> Ragged:
    """List for each keyword the words of the clips that have it. Both tables have a row for each clip."""

    def matrix(rows: Ragged, columns: int) -> csr_array:
        return csr_array((np.ones(len(rows.values), bool), rows.values, rows.offsets), (len(rows), columns))

    together = (matrix(keywords, keyword_count).T @ matrix(words, word_count)).tocsr()
    together.sort_indices()
    return Ragged(together.indices.astype(np.int32), together.indptr.astype(np.int64))


def _clip_distribution(clips: Ragged, splits: np.ndarray, is_taught: np.ndarray, words: int) -> np.ndarray:
    """Return how likely each clip is to be drawn from its split: by the mean IDF of its captions' words."""
    weights = _means(clips, _inverse_frequencies(clips.where(is_taught), words)[clips.values])
    for split in np.unique(splits):
        is_drawn = (splits == split) & (clips.lengths > 0)
        weights[is_drawn] = normalised(weights[is_drawn])
    return weights


def _inverse_frequencies(documents: Ragged, words: int) -> np.ndarray:
    """Return ln(documents / documents with the word). A word that is in none counts as being in one."""
    frequencies = np.bincount(documents.distinct().values, minlength=words)
    return np.log(max(len(documents), 1) / np.maximum(frequencies, 1))


def _means(documents: Ragged, weights: np.ndarray) -> np.ndarray:
    """Return each document's mean of `weights`, which has a value for each of `documents.values`."""
    return documents.holding(weights).sums() / np.maximum(documents.lengths, 1)


def _caption_distribution(captions: Ragged, clips: Ragged) -> np.ndarray:
    """Return how likely each of a clip's captions is to be drawn: by its mean IDF among that clip's captions."""
    if (clips.lengths < 2).all():
        return np.ones(len(captions))
    by_clip = captions.merged(clips)
    frequencies = by_clip.totals_of_equals(1 / captions.totals_of_equals()).round()  # a caption counts once
    idf = np.log(clips.lengths[by_clip.rows] / frequencies)
    return _normalised_by_row(clips.holding(_means(captions, idf)))


def _replacement_weights(captions: Ragged, idf: np.ndarray) -> np.ndarray:
    """Return each word's distance below its caption's highest TF-IDF, scaled to a mean of one (Xie et al., 2019)."""
    lengths = captions.lengths[captions.rows]
    scores = captions.totals_of_equals() / lengths * idf[captions.values]
    highest = np.maximum.reduceat(scores, captions.offsets[:-1])[captions.rows]
    return _normalised_by_row(captions.holding(highest - scores)) * lengths


def _replacement_distribution(counts: np.ndarray, idf: np.ndarray) -> np.ndarray:
    """Return each word's chance as a substitute: by its distance below the highest count × IDF (Xie et al., 2019)."""
    scores = counts * idf
    return normalised(scores.max(initial=0) - scores)


def _normalised_by_row(weights: Ragged) -> np.ndarray:
    rows = weights.rows
    totals = weights.sums()[rows]
    return np.divide(weights.values, totals, out=1 / weights.lengths[rows], where=totals > 0)
