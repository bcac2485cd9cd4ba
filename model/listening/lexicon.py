"""Reading a query in a model's terms, and scoring spans by the chances of those."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...pipeline.corpora.labels import words_of
from ...pipeline.text.keywords import lemma_of, query_words, search_words
from ...pipeline.text.vocabulary import EOS, SPECIAL_WORDS
from ..inference.captioner import Captioner
from .encoding import Encoding

_LEAST_CHANCE = 1e-3  # so that one word that doesn't fit leaves the others a say
_ENDINGS = ("s", "es", "ing", "ed", "y")
_GAPS = r"[\s_-]*"


class Lexicon:
    """Where each base form lies among the terms of an `Encoding`: the words, keywords, labels and examples, in turn."""

    def __init__(self, captioner: Captioner) -> None:
        words, keywords, self._labels = captioner.models[0].words, captioner.keywords, captioner.labels
        self._words: dict[str, list[int]] = defaultdict(list)
        for place, word in list(enumerate(words))[len(SPECIAL_WORDS) :]:
            for lemma in _lemmas(word):
                self._words[lemma].append(place)
        self._keywords = {keyword: place for place, keyword in enumerate(keywords, start=len(words))}
        self.known = self._words.keys() | self._keywords.keys()

        self._others: dict[str, list[int]] = defaultdict(list)  # labels and examples
        for place, label in enumerate(self._labels, start=len(words) + len(keywords)):
            for term in {label, *_lemmas(label)} - self.known:
                self._others[term].append(place)
        examples = (group[0] for own in captioner.examples.values() for group in own.groups)
        for place, (caption, labels, *_) in enumerate(examples, start=len(words) + len(keywords) + len(self._labels)):
            for term in {*labels, *_lemmas(" ".join([caption, *labels]))}:
                self._others[term].append(place)
        self.known |= self._others.keys()

    def read(self, query: str) -> tuple[list[str], list[str], list[str]]:
        """Return the base forms of the wanted words, those of the excluded words, and the words that are unknown."""
        query, labels = self._with_labels_as_words(query)
        parts = query_words(query)
        forms = {word: labels.get(word) or self._base_form(word) for words in parts for word in words}
        wanted, excluded = (list(dict.fromkeys(filter(None, map(forms.get, words)))) for words in parts)
        # "A man speaks but no woman speaks" excludes only the woman.
        excluded = [lemma for lemma in excluded if lemma not in wanted] or excluded
        return wanted, excluded, [word for word, form in forms.items() if not form]

    def scores(self, wanted: Sequence[str], excluded: Sequence[str], heard: Encoding) -> np.ndarray:
        """Score each span by the geometric mean of the wanted words' chances, lowered by any excluded word's."""
        logs = [np.log(self._chances(lemma, heard) + _LEAST_CHANCE) for lemma in wanted]
        fit = np.exp(np.mean(logs, axis=0)) if wanted else np.ones(len(heard.spans))
        # An unfamiliar sound has all chances lowered, which must not let it pass. Its end token's tells by how much.
        familiarity = (heard.chances * (heard.terms == EOS)).sum(axis=1).clip(np.finfo(np.float32).tiny, 1)
        unwanted = np.max([self._chances(lemma, heard) for lemma in excluded], axis=0, initial=0)
        return fit * (1 - np.minimum(unwanted / familiarity, 1))

    def _chances(self, lemma: str, heard: Encoding) -> np.ndarray:
        """Return a base form's chance in each span: the mean of those as a word and as a keyword, or a higher other."""
        places = [table[lemma] for table in (self._words, self._keywords) if lemma in table]
        sums = [(heard.chances * np.isin(heard.terms, terms)).sum(axis=1) for terms in places]
        other = (heard.chances * np.isin(heard.terms, self._others.get(lemma, []))).max(axis=1)
        return np.maximum(np.mean(sums, axis=0) if sums else 0, other).clip(max=1 - _LEAST_CHANCE)

    def _with_labels_as_words(self, query: str) -> tuple[str, dict[str, str]]:
        """Put a made-up word for each label that known words don't spell, as in "gunshot" for gun_shot.

        Also return the label of each such word.
        """
        labels = {}
        for number, label in sorted(enumerate(self._labels), key=lambda pair: -len(pair[1])):
            spellings = (_GAPS.join(map(re.escape, _closed(name))) for name in (label, words_of(label)))
            if not (match := re.search(rf"(?<!\w)({'|'.join(spellings)})(e?s)?(?!\w)", query, re.IGNORECASE)):
                continue
            words = search_words(match[0])
            is_spelt = "".join(words) == _closed(match[0]) and all(map(self._base_form, words))
            if not is_spelt and (words or match[0] == query.strip()):  # a label "A" is not the a of "a dog"
                labels[word := f"label{number}label"] = label
                query = f"{query[: match.start()]}{word}{query[match.end() :]}"
        return query, labels

    def _base_form(self, word: str) -> str:
        """Return a word's known base form, if any. Stems help where the dictionary fails, as for "beeps" or "rainy"."""
        stems = (word.removesuffix(ending) + rest for ending in _ENDINGS for rest in ("", "e") if word.endswith(ending))
        forms = (lemma_of(word), word, *(stem for stem in stems if len(stem) > 2))
        return next((form for form in forms if form in self.known), "")


def _lemmas(text: str) -> set[str]:
    return set(map(lemma_of, search_words(text)))


def _closed(text: str) -> str:
    return re.sub(_GAPS, "", text.lower()) or text
