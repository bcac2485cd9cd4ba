"""Ranking clips and parts of recordings by the chances of a phrase's words."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.base.wording import SHOWN
from ...pipeline.store.artifacts import Artifacts
from ...pipeline.tables.problems import Problem, report_once
from ...pipeline.text.vocabulary import EOS, SPECIAL_WORDS
from ..inference.captioner import Captioner
from .encoding import Encoding, encodings_of
from .inputs import name_files

log = logging.getLogger(__name__)

_LEAST_CHANCE = 1e-3  # so that one word that doesn't fit leaves the others a say
_ENDINGS = ("s", "es", "ing", "ed", "y")


@dataclass(frozen=True)
class Hit:
    """A span that fits a query. Its fields are public API."""

    name: str
    start: float  # seconds
    end: float
    score: float  # from 0 to 1
    path: str


@dataclass(frozen=True)
class Found:
    hits: list[Hit]  # best first
    words: list[str]  # that were searched for, in their base forms
    excluded: list[str]  # that must not be heard, likewise
    unknown: list[str]
    failed: dict[str, str]  # causes


class Lexicon:
    """Where each base form lies among a model's `word_chances`: as words of its captions, and as a keyword."""

    def __init__(self, captioner: Captioner) -> None:
        from ...pipeline.text.keywords import lemma_of, query_words, search_words

        self._split, self._lemma_of, words = query_words, lemma_of, captioner.models[0].words
        self._words: dict[str, list[int]] = defaultdict(list)
        for place, word in list(enumerate(words))[len(SPECIAL_WORDS) :]:
            for lemma in set(map(lemma_of, search_words(word))):
                self._words[lemma].append(place)
        self._keywords = {keyword: place for place, keyword in enumerate(captioner.keywords, start=len(words))}
        self.known = self._words.keys() | self._keywords.keys()

    def read(self, query: str) -> tuple[list[str], list[str], list[str]]:
        """Return the base forms of the wanted words, those of the excluded words, and the words that are unknown."""
        parts = self._split(query)
        forms = {word: self._base_form(word) for words in parts for word in words}
        wanted, excluded = (list(dict.fromkeys(filter(None, map(forms.get, words)))) for words in parts)
        # "A man speaks but no woman speaks" excludes only the woman.
        excluded = [lemma for lemma in excluded if lemma not in wanted] or excluded
        return wanted, excluded, [word for word, form in forms.items() if not form]

    def scores(self, wanted: Sequence[str], excluded: Sequence[str], heard: Encoding) -> np.ndarray:
        """Score each span by the geometric mean of the wanted words' chances, lowered by any excluded word's."""
        logs = [np.log(self._chances(lemma, heard) + _LEAST_CHANCE) for lemma in wanted]
        fit = np.exp(np.mean(logs, axis=0)) if wanted else 1
        # An unfamiliar sound has all chances lowered, which must not let it pass. Its end token's tells by how much.
        familiarity = (heard.chances * (heard.terms == EOS)).sum(axis=1).clip(np.finfo(np.float32).tiny, 1)
        unwanted = np.max([self._chances(lemma, heard) for lemma in excluded], axis=0, initial=0)
        return fit * (1 - np.minimum(unwanted / familiarity, 1))

    def _chances(self, lemma: str, heard: Encoding) -> np.ndarray:
        """Return a base form's chance in each span: the mean of those as a word and as a keyword."""
        places = [table[lemma] for table in (self._words, self._keywords) if lemma in table]
        sums = [(heard.chances * np.isin(heard.terms, terms)).sum(axis=1) for terms in places]
        return np.minimum(np.mean(sums, axis=0), 1 - _LEAST_CHANCE)

    def _base_form(self, word: str) -> str:
        """Return a word's known base form, if any. Stems help where the dictionary fails, as for "beeps" or "rainy"."""
        stems = (word.removesuffix(ending) + rest for ending in _ENDINGS for rest in ("", "e") if word.endswith(ending))
        forms = (self._lemma_of(word), word, *(stem for stem in stems if len(stem) > 2))
        return next((form for form in forms if form in self.known), "")


def search(
    captioner: Captioner, artifacts: Artifacts, query: str, inputs: Sequence[Path], *, top: int, jobs: int | None = None
) -> Found:
    """Return the spans of files and folders that fit a query best. A file that can't be read fails alone."""
    if captioner.task is not CAPTIONING:
        raise AacpipeError(f"Search needs a model that describes sounds, but this one's task is {captioner.task.name}.")
    captioner.require_sound()
    if top < 1:
        raise AacpipeError(f"Ask for at least one hit, not {top}.")
    lexicon = Lexicon(captioner)
    wanted, excluded, unknown = lexicon.read(query)
    lacking = "The model doesn't know " + ", ".join(_with_guess(word, lexicon.known) for word in unknown)
    if not (wanted or excluded):
        examples = ", ".join((captioner.keywords or sorted(lexicon.known))[:SHOWN])
        raise AacpipeError(f"{lacking if unknown else 'The query names no sound'}. Try words such as: {examples}.")
    if unknown:
        log.warning("%s, so the search is for: %s.", lacking, " ".join(wanted + [f"not {word}" for word in excluded]))
    names = name_files(inputs, captioner.feature_settings[0])
    encodings = encodings_of(captioner, artifacts, list(names), jobs)
    failed = {names[path]: cause for path, cause in encodings.items() if isinstance(cause, str)}
    if failed:
        report_once(captioner.task.unusable(len(failed), "file"), [Problem("", *failure) for failure in failed.items()])
    usable = {path: encoding for path, encoding in encodings.items() if isinstance(encoding, Encoding)}
    hits = []
    if usable:
        heard = Encoding.joined(usable.values())
        paths = [path for path, encoding in usable.items() for _ in encoding.spans]
        scores = lexicon.scores(wanted, excluded, heard)
        for row in np.argsort(-scores, kind="stable")[:top]:
            start, end = heard.spans[row].round(3).tolist()
            hits.append(Hit(names[paths[row]], start, end, float(f"{scores[row]:.6g}"), str(paths[row])))
    return Found(hits, wanted, excluded, unknown, failed)


def _with_guess(word: str, known: Collection[str]) -> str:
    close = get_close_matches(word, sorted(known), n=1, cutoff=0.75)
    return f"'{word}'" + (f" (did you mean '{close[0]}'?)" if close else "")
