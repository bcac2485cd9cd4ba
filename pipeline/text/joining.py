"""Adding another dataset's clips to text tables, from the tables alone, so that training needs no language package."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, pairwise, starmap

import numpy as np

from ..corpora.corpus import ClipId
from .idf import normalised
from .ragged import Ragged
from .tables import TextTables
from .vocabulary import UNK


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
    bounds = accumulate((len(other.clip_captions[row]) for row in rows), initial=len(tables.caption_text))
    clip_captions = Ragged.of([*tables.clip_captions, *starmap(range, pairwise(bounds))], np.int32)
    tokens = Ragged.of([*tables.caption_tokens, *(word_ids[other.caption_tokens[each]] for each in captions)], np.int32)

    # A word that is too rare to be a keyword of its own dataset may be one of the other.
    in_words = [{forms[word] for token in own if (word := tables.words[token]) in forms} for own in tokens]
    of_captions = [*tables.caption_keywords, *(keyword_ids[other.caption_keywords[each]] for each in captions)]
    of_clips = [*tables.meta_keywords, *(keyword_ids[other.meta_keywords[row]] for row in rows)]

    def prior(own: np.ndarray, others: np.ndarray) -> np.ndarray:
        return (1 - share) * np.pad(own, (0, len(keywords) - len(own))) + share * np.bincount(
            keyword_ids, others, len(keywords)
        )

    cooccurrence = None
    if tables.cooccurrence is not None or other.cooccurrence is not None:
        ours, theirs = (each.cooccurrence or Ragged.of([], np.int32) for each in (tables, other))
        cells = (ours.rows, keyword_ids[theirs.rows]), (ours.values, word_ids[theirs.values])
        cooccurrence = Ragged.of_cells(np.concatenate(cells[0]), np.concatenate(cells[1]), len(keywords))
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
        clip_captions=clip_captions,
        meta_keywords=Ragged.of(of_clips, np.int32),
        caption_text=[*tables.caption_text, *(other.caption_text[each] for each in captions)],
        caption_length=tokens.lengths,
        caption_probability=np.concatenate([tables.caption_probability, other.caption_probability[captions]]),
        caption_tokens=tokens,
        caption_keywords=Ragged.of(
            (sorted(more.union(own)) for own, more in zip(of_captions, in_words, strict=True)), np.int32
        ),
        replacement_weights=Ragged.of(
            [*tables.replacement_weights, *(other.replacement_weights[each] for each in captions)], np.float32
        ),
    )
