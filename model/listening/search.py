"""Ranking clips and parts of recordings by a phrase, by their likeness to examples, or by both."""

import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from ...pipeline.base.errors import AacpipeError, InputError
from ...pipeline.base.paths import exists
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.base.wording import SHOWN
from ...pipeline.corpora.times import WHOLE_FILE, WHOLE_FILES_HINT, Span, Stretch, seconds_in
from ...pipeline.features.kind import Inaudible
from ...pipeline.store.artifacts import Artifacts
from ...pipeline.tables.problems import Problem, report_once
from ..inference.captioner import Captioner, ClipFeatures
from ..inference.likeness import to_group, unit
from .encoding import Encoding, encodings_of, joint_vector
from .inputs import name_files
from .lexicon import Lexicon

log = logging.getLogger(__name__)

_LONGEST_EXAMPLE_SECONDS = 120
_JOINING = 3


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


def search(
    captioner: Captioner,
    artifacts: Artifacts,
    query: str,
    inputs: Sequence[Path],
    *,
    top: int,
    like: Sequence[str] = (),
    jobs: int | None = None,
) -> Found:
    """Return the spans of files and folders that fit best. A file that can't be read fails alone.

    `like` names recordings or stretches, such as dawn.wav@75-80, which are not among the hits themselves.
    """
    if captioner.task is not CAPTIONING:
        raise AacpipeError(f"Search needs a model that describes sounds, but this one's task is {captioner.task.name}.")
    captioner.require_sound()
    if top < 1:
        raise AacpipeError(f"Ask for at least one hit, not {top}.")
    lexicon = Lexicon(captioner) if query or not like else None
    wanted, excluded, unknown = _words_of(query, lexicon, captioner) if lexicon else ([], [], [])
    examples = [example for name in like for example in _examples_named(name, captioner)]
    vectors = captioner.sound_vectors(_features_of(captioner, example) for example in examples)
    group = np.array([joint_vector(captioner, of_models) for of_models in vectors])

    names = name_files(inputs, captioner.feature_settings[0])
    encodings = encodings_of(captioner, artifacts, list(names), jobs)
    failed = {names[path]: cause for path, cause in encodings.items() if isinstance(cause, str)}
    if failed:
        report_once(captioner.task.unusable(len(failed), "file"), [Problem("", *failure) for failure in failed.items()])
    usable = {path: encoding for path, encoding in encodings.items() if isinstance(encoding, Encoding)}
    hits: list[Hit] = []
    if usable:
        heard = Encoding.joined(usable.values())
        paths = [path for path, encoding in usable.items() for _ in encoding.spans]
        own = {path: [span for file, span in examples if file.samefile(path)] for path in usable}
        is_example = [
            any(span.start < end and start < span.end for span in own[path])
            for path, (start, end) in zip(paths, heard.spans.tolist(), strict=True)
        ]
        rows = np.flatnonzero(np.logical_not(is_example))
        scores = _likenesses(heard.vectors[rows].astype(np.float32), group) if like else np.ones(len(rows))
        if lexicon:
            scores = scores.clip(min=0) * lexicon.scores(wanted, excluded, heard)[rows]
        for place in np.argsort(-scores, kind="stable")[:top]:
            path, (start, end) = paths[rows[place]], heard.spans[rows[place]].round(3).tolist()
            hits.append(Hit(names[path], start, end, float(f"{scores[place].clip(0, 1):.6g}"), str(path)))
    return Found(hits, wanted, excluded, unknown, failed)


def _likenesses(vectors: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """Compare vectors with the examples, which the best few hits join (query expansion)."""
    first = to_group(vectors, examples)
    best = np.argsort(-first, kind="stable")[:_JOINING]
    return to_group(vectors, unit(examples + first[best].clip(min=0) ** 3 @ vectors[best] / len(examples)))


def _words_of(query: str, lexicon: Lexicon, captioner: Captioner) -> tuple[list[str], list[str], list[str]]:
    wanted, excluded, unknown = lexicon.read(query)
    lacking = "The model doesn't know " + ", ".join(_with_guess(word, lexicon.known) for word in unknown)
    if not (wanted or excluded):
        examples = ", ".join((captioner.labels or captioner.keywords or sorted(lexicon.known))[:SHOWN])
        raise AacpipeError(
            f"{lacking if unknown else 'The query names no sound'}. Try words such as: {examples}. "
            "--like finds a sound from an example of it."
        )
    if unknown:
        log.warning("%s, so the search is for: %s.", lacking, " ".join(wanted + [f"not {word}" for word in excluded]))
    return wanted, excluded, unknown


def _with_guess(word: str, known: Collection[str]) -> str:
    close = get_close_matches(word, sorted(known), n=1, cutoff=0.75)
    return f"'{word}'" + (f" (did you mean '{close[0]}'?)" if close else "")


def _examples_named(name: str, captioner: Captioner) -> list[Stretch]:
    """Return a file, those of a folder, or a stretch with its times in seconds or as hits show them."""
    if exists(name):
        return [Stretch(path, WHOLE_FILE) for path in name_files([Path(name)], captioner.feature_settings[0])]
    file, _, times = name.rpartition("@")
    start, end = map(seconds_in, times.partition("-")[::2])
    if start is None or end is None or not Path(file).is_file():
        raise AacpipeError(f"There is no file {name}. An example is a recording, or seconds of one, as in a.wav@75-80.")
    if not 0 < end - start <= _LONGEST_EXAMPLE_SECONDS:
        raise AacpipeError(f"{name} must end after its start, and at most {_LONGEST_EXAMPLE_SECONDS} s after it.")
    return [Stretch(Path(file), Span(start, end))]


def _features_of(captioner: Captioner, example: Stretch) -> ClipFeatures:
    from ...pipeline.audio.decoding import open_audio  # stored features need no audio package
    from ...pipeline.audio.stretches import cut_out

    (path, span), extractors = example, captioner.extractors()
    if span == WHOLE_FILE:
        seconds, features = extractors.from_short_file(path, _LONGEST_EXAMPLE_SECONDS, is_stored=False)
        if math.isinf(seconds):
            raise AacpipeError(
                f"An example lasts at most {_LONGEST_EXAMPLE_SECONDS} s. Name some seconds of it, as in {path}@75-80."
            )
    else:
        try:
            with open_audio(path) as audio:
                [samples] = cut_out(audio, [span])
        except InputError as error:
            raise InputError(example, error.cause.removesuffix(f". {WHOLE_FILES_HINT}")) from error
        features = extractors.from_samples(samples, audio.sample_rate, origin=str(example))
    if isinstance(features, Inaudible):
        raise InputError(path, "the example is silent")
    return features
