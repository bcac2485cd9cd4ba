"""Listening to recordings once for all later searches: each moment becomes the chances of its likeliest words."""

import math
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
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
from ...pipeline.store.hdf5 import Column, read_columns, write_columns
from ...pipeline.store.upgrade import earlier_keys
from ...pipeline.workspace.scanning import keys_of_sources
from ..inference.captioner import Captioner, ClipFeatures


class Moments(NamedTuple):
    """A row for each moment of a recording."""

    spans: np.ndarray  # (moments, 2), in seconds
    terms: np.ndarray  # (moments, kept), the likeliest words and keywords
    chances: np.ndarray  # of those


def read_encodings(folder: Path, keys: Collection[str]) -> dict[str, Moments]:
    found = {}
    for path in sorted(folder.glob("*.h5")):
        with suppress(AacpipeError, OSError):
            columns, _ = read_columns(path)
            rows = zip(columns["key"], columns["offsets"], columns["offsets"][1:], strict=False)
            for key, start, end in (row for row in rows if row[0] in keys):
                found[key] = Moments(*(columns[name][start:end] for name in Moments._fields))
    return found


def add_encodings(folder: Path, encodings: Mapping[str, Moments]) -> None:
    if not encodings:
        return
    columns: dict[str, Column] = {"key": list(encodings)}
    columns["offsets"] = np.cumsum([0, *(len(each.spans) for each in encodings.values())])
    columns |= zip(Moments._fields, map(np.concatenate, zip(*encodings.values(), strict=True)), strict=True)
    with suppress(AacpipeError):  # read-only artifacts are merely slower to search
        write_columns(folder / f"{fingerprint(list(encodings))}.h5", columns, {})


_VERSION = 2  # raise it when the same model would encode a recording differently
_TERMS_KEPT = 128
_SAVE_SECONDS = 30  # the most work that a kill can cost
_LONGEST_CLIP = 2  # times the model's usual length; a longer recording is cut into moments


def encodings_of(
    captioner: Captioner, artifacts: Artifacts, paths: Sequence[Path], jobs: int | None
) -> dict[Path, Moments | str]:
    """Each file's moments, or why it can't be used."""
    cache = (artifacts.cache if artifacts.root.is_dir() else user_cache_path("aacpipe")) / "search"
    absolute = [path.absolute() for path in paths]
    key_cache = cache / f"keys-{fingerprint(str(absolute[:1]))}.json"
    keys = dict.fromkeys(paths, "") | keys_of_sources(
        dict(zip(paths, absolute, strict=True)), key_cache, earlier_keys(artifacts)
    )
    folder = cache / _key_of(captioner)
    known: dict[str, Moments | str] = {"": "it cannot be opened", **read_encodings(folder, set(keys.values()))}
    if pending := {key: path for key, path in zip(keys.values(), absolute, strict=True) if key not in known}:
        unsaved, saved_at = dict[str, Moments](), time.monotonic()
        try:
            for key, outcome in with_progress(_encode(captioner, artifacts, pending, jobs), "Listening", len(pending)):
                known[key] = outcome
                if isinstance(outcome, Moments):
                    unsaved[key] = outcome
                if time.monotonic() - saved_at > _SAVE_SECONDS:
                    add_encodings(folder, unsaved)
                    unsaved, saved_at = {}, time.monotonic()
        finally:
            add_encodings(folder, unsaved)
    return {path: known[key] for path, key in keys.items()}


def _key_of(captioner: Captioner) -> str:
    digest = xxhash.xxh3_64(repr((_VERSION, captioner.usual_seconds, captioner.decoding.crops)).encode())
    for model in captioner.models:
        digest.update(repr((model.words, model.keywords, model.config.identity)).encode())
        for tensor in (*model.network.state_dict().values(), *(model.calibration or ())):
            digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


def _encode(
    captioner: Captioner, artifacts: Artifacts, pending: Mapping[str, Path], jobs: int | None
) -> Iterator[tuple[str, Moments | str]]:
    from .timeline import moments

    waiting, others = deque[tuple[str, float]](), dict[str, str]()

    def clips() -> Iterator[ClipFeatures]:
        for key, seconds, features, problem in _short_clips(captioner, artifacts, pending, jobs):
            if problem or math.isinf(seconds):
                others[key] = problem
            else:
                waiting.append((key, seconds))
                yield features

    for chances in captioner.word_chances(clips()):
        key, seconds = waiting.popleft()
        yield key, _likeliest([Span(0, seconds)], [chances])
    for key, problem in others.items():
        if problem:
            yield key, problem
            continue
        try:
            spans, features = moments(captioner, pending[key])
            yield key, _likeliest(spans, captioner.word_chances(features))
        except InputError as error:
            yield key, error.cause


def _short_clips(
    captioner: Captioner, artifacts: Artifacts, pending: Mapping[str, Path], jobs: int | None
) -> Iterator[tuple[str, float, ClipFeatures, str]]:
    """Each file's key, seconds, features and problem. Features that `extract` has stored are not computed again."""
    from ...pipeline.base.workers import for_each_file

    sets = {kind: FeatureSet(artifacts, kind.name) for kind in captioner.feature_settings}
    locations = {kind: each.stored_arrays() if each.shards.is_dir() else {} for kind, each in sets.items()}
    stored = set(pending).intersection(*locations.values())
    for is_stored in (True, False):
        keys = {path: key for key, path in pending.items() if (key in stored) == is_stored}
        longest = _LONGEST_CLIP * captioner.usual_seconds
        read = partial(captioner.extractors().from_short_file, longest=longest, is_stored=is_stored)
        for path, clip, problem, _ in for_each_file(read, list(keys), jobs or captioner.extractors().usual_jobs):
            seconds, features = clip or (math.inf, {})
            if is_stored and math.isfinite(seconds):
                features.update(
                    (kind, each.read(keys[path], locations[kind][keys[path]])) for kind, each in sets.items()
                )
            yield keys[path], seconds, features, problem


def _likeliest(spans: Sequence[Span], chances: Iterable[np.ndarray]) -> Moments:
    terms, kept = [], []
    for own in chances:
        terms.append(np.argsort(-own)[:_TERMS_KEPT])
        kept.append(own[terms[-1]])
    return Moments(np.array(spans), np.array(terms, np.int32), np.array(kept, np.float32))
