"""Listening to recordings once for all later searches: a span becomes its likeliest words' chances, and a vector."""

import math
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash
from platformdirs import user_cache_path

from ...pipeline.base.errors import AacpipeError, InputError
from ...pipeline.base.progress import with_progress
from ...pipeline.base.settings import fingerprint
from ...pipeline.corpora.times import Span
from ...pipeline.store.artifacts import Artifacts
from ...pipeline.store.features import FeatureSet
from ...pipeline.store.hdf5 import read_columns, write_columns
from ...pipeline.store.upgrade import earlier_keys
from ...pipeline.workspace.scanning import keys_of_sources
from ..inference.captioner import Captioner, ClipFeatures

_VERSION = 3  # raise it when the same model would encode a recording differently
_TERMS_KEPT = 128
_SAVE_SECONDS = 30  # the most work that a kill can cost
_LONGEST_CLIP = 2  # times the model's usual length; a longer recording is cut into spans


class Encoding(NamedTuple):
    """What a model has heard in recordings, with a row for each span."""

    spans: np.ndarray  # (spans, 2), in seconds
    terms: np.ndarray  # (spans, kept), the likeliest words, keywords, labels and groups of examples
    chances: np.ndarray  # of those
    vectors: np.ndarray  # (spans, width), each a `joint_vector`

    @classmethod
    def joined(cls, encodings: Iterable["Encoding"]) -> "Encoding":
        return cls(*map(np.concatenate, zip(*encodings, strict=True)))


def encodings_of(
    captioner: Captioner, artifacts: Artifacts, paths: Sequence[Path], jobs: int | None
) -> dict[Path, Encoding | str]:
    """Return each file's encoding, or why it can't be used. Only files that are not in the cache are listened to."""
    cache = (artifacts.cache if artifacts.root.is_dir() else user_cache_path("aacpipe")) / "search"
    sources = {path: path.absolute() for path in paths}
    key_cache = cache / f"keys-{fingerprint(str(list(sources.values())[:1]))}.json"
    keys = keys_of_sources(sources, key_cache, earlier_keys(artifacts))
    folder = cache / _model_key(captioner)
    outcomes: dict[str, Encoding | str] = dict(_read_cache(folder, set(keys.values())))
    if pending := {key: sources[path] for path, key in keys.items() if key not in outcomes}:
        unsaved, saved_at = dict[str, Encoding](), time.monotonic()
        try:
            for key, outcome in with_progress(_encode(captioner, artifacts, pending, jobs), "Listening", len(pending)):
                outcomes[key] = outcome
                if isinstance(outcome, Encoding):
                    unsaved[key] = outcome
                if time.monotonic() - saved_at > _SAVE_SECONDS:
                    _add_to_cache(folder, unsaved)
                    unsaved, saved_at = {}, time.monotonic()
        finally:
            _add_to_cache(folder, unsaved)
    return {path: outcomes[keys[path]] if path in keys else "it cannot be opened" for path in paths}


def _model_key(captioner: Captioner) -> str:
    digest = xxhash.xxh3_64(repr((_VERSION, captioner.usual_seconds, captioner.decoding.crops)).encode())
    for model in captioner.models:
        digest.update(repr((model.words, model.keywords, model.examples, model.config.identity)).encode())
        for tensor in (*model.network.state_dict().values(), *(model.calibration or ())):
            digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


def _read_cache(folder: Path, keys: Collection[str]) -> Iterator[tuple[str, Encoding]]:
    for path in sorted(folder.glob("*.h5")):
        with suppress(AacpipeError, OSError):
            columns, _ = read_columns(path)
            for key, (start, end) in zip(columns["key"], pairwise(columns["offsets"]), strict=True):
                if key in keys:
                    yield key, Encoding(*(columns[name][start:end] for name in Encoding._fields))


def _add_to_cache(folder: Path, encodings: Mapping[str, Encoding]) -> None:
    if not encodings:
        return
    offsets = np.cumsum([0, *(len(encoding.spans) for encoding in encodings.values())])
    columns = {"key": list(encodings), "offsets": offsets, **Encoding.joined(encodings.values())._asdict()}
    with suppress(AacpipeError):  # read-only artifacts are merely slower to search
        write_columns(folder / f"{fingerprint(list(encodings))}.h5", columns, {})


def _encode(
    captioner: Captioner, artifacts: Artifacts, pending: Mapping[str, Path], jobs: int | None
) -> Iterator[tuple[str, Encoding | str]]:
    """Encode short files in batches, with the features that `extract` has stored if any, and then the long ones."""
    from ...pipeline.base.workers import for_each_file
    from .loud_events import split_at_sounds

    extractors, longest = captioner.extractors(), _LONGEST_CLIP * captioner.usual_seconds
    sets = {kind: FeatureSet(artifacts, kind.name) for kind in captioner.feature_settings}
    locations = {kind: sets[kind].stored_arrays() if sets[kind].shards.is_dir() else {} for kind in sets}
    stored = set(pending).intersection(*locations.values())
    waiting, long, failed = deque[tuple[str, float]](), [], {}

    def short_clips(is_stored: bool) -> Iterator[ClipFeatures]:
        keys = {path: key for key, path in pending.items() if (key in stored) == is_stored}
        read = partial(extractors.from_short_file, longest=longest, is_stored=is_stored)
        for path, clip, problem, _ in for_each_file(read, list(keys), jobs or extractors.usual_jobs):
            key, (seconds, features) = keys[path], clip or (0, {})
            if problem:
                failed[key] = problem
            elif math.isinf(seconds):
                long.append(key)
            else:
                if is_stored:
                    features.update({kind: sets[kind].read(key, locations[kind][key]) for kind in sets})
                waiting.append((key, seconds))
                yield features

    for heard in captioner.word_chances(chain(short_clips(is_stored=True), short_clips(is_stored=False))):
        key, seconds = waiting.popleft()
        yield key, _encoding(captioner, [Span(0, seconds)], [heard])
    yield from failed.items()
    for key in long:
        try:
            spans, parts = split_at_sounds(captioner, pending[key])
            yield key, _encoding(captioner, spans, captioner.word_chances(parts))
        except InputError as error:
            yield key, error.cause


def _encoding(
    captioner: Captioner, spans: Sequence[Span], heard: Iterable[tuple[np.ndarray, list[np.ndarray]]]
) -> Encoding:
    terms, kept, joint = [], [], []
    for chances, vectors in heard:
        of_examples = (own.chances(vectors[place]) for place, own in captioner.examples.items())
        row = np.concatenate([chances, *of_examples])
        terms.append(np.argsort(-row)[:_TERMS_KEPT])
        kept.append(row[terms[-1]])
        joint.append(joint_vector(captioner, vectors))
    return Encoding(np.array(spans), np.array(terms, np.int32), np.array(kept, np.float32), np.array(joint, np.float16))


def joint_vector(captioner: Captioner, vectors: Sequence[np.ndarray]) -> np.ndarray:
    """Join each model's `sound_vector` of a clip, so that a product of two is the mean of the models' likenesses."""
    whitened = [likeness.whitened(vector) for likeness, vector in zip(captioner.likenesses, vectors, strict=True)]
    return np.concatenate(whitened) / math.sqrt(len(whitened))
