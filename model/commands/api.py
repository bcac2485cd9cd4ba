"""`aacpipe.run` and `aacpipe.score`: the commands of those names, for a program or a notebook."""

import json
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...pipeline.base.errors import AacpipeError, suggestion
from ...pipeline.base.paths import expanded
from ...pipeline.base.progress import log_to_stderr
from ...pipeline.base.records import Result
from ...pipeline.base.settings import flatten
from ...pipeline.base.tasks import CAPTIONING, TASKS
from ...pipeline.store.artifacts import DEFAULT_FOLDER
from ...pipeline.workspace.workspace import Workspace
from ..scoring.official import OfficialOptions
from ..scoring.references import ReferenceFile
from .run import run_stages
from .score import ScoreRequest, score_rows
from .train_request import TrainRequest

Place = str | os.PathLike[str]


def run(
    dataset: Place | Sequence[Place],
    preset: str | None = None,
    *,
    name: str | None = None,
    features: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    init: Place | None = None,
    max_steps: int | None = None,
    restart: bool = False,
    artifacts: Place = DEFAULT_FOLDER,
    device: str = "auto",
    quiet: bool = False,
) -> Result:
    """Do whatever is stale: extract, build-vocab, train, evaluate. `settings` are those of --set."""
    paths = [Path(expanded(path)) for path in ([dataset] if isinstance(dataset, str | os.PathLike) else dataset)]
    if not paths or any(count is not None and count < 1 for count in (seeds, max_steps)):
        raise AacpipeError("Name at least one dataset, and keep seeds and max_steps above 0.")
    assignments = tuple(f"{key}={_as_toml(value)}" for key, value in flatten(settings or {}).items())
    request = TrainRequest(
        preset,
        name,
        assignments=assignments,
        seed=seed,
        features=features,
        init=expanded(init) if init else None,
        max_steps=max_steps,
        device=str(device),
        restart=restart,
    )
    workspace = Workspace(Path(expanded(artifacts)))
    with log_to_stderr(logging.WARNING if quiet else logging.INFO):
        return run_stages(workspace, request.dataset(workspace, paths), request, seeds)


def score(
    predictions: Place | Iterable[str] | Mapping[Any, str],
    references: Place | Iterable[str | Iterable[str]] | Mapping[Any, str | Iterable[str]],
    *,
    task: str | None = None,
    split: str | None = None,
    partial: bool = False,
    meteor: bool = False,
    spice: bool = False,
    sbert: Place | None = None,
    fense: bool = False,
) -> Result:
    """Score a file, a dictionary by clip name, or a list. A list pairs with another list, in order."""
    if task and task not in TASKS:
        raise AacpipeError(f"There is no task '{task}'. {suggestion(task, TASKS)}")
    official = OfficialOptions(meteor, spice, sbert=expanded(sbert) if sbert else None, fense=fense)
    if _is_list(predictions) or _is_list(references):
        predictions, references = _numbered(predictions, references)
    if isinstance(references, str | os.PathLike):
        expected = ReferenceFile.read(Path(expanded(references)), task, split, None)
    elif split:
        raise AacpipeError("split chooses from a dataset's folder, but these references are none.")
    else:
        texts = {name: _references(name, cells) for name, cells in _by_name(references)}
        expected = ReferenceFile(Path(), TASKS[task] if task else CAPTIONING, texts)
    if not expected.texts:
        raise AacpipeError("There is nothing to score: no clip has a reference.")
    if isinstance(predictions, str | os.PathLike):
        source, rows = os.fspath(predictions), expected.predictions(Path(expanded(predictions)))
    else:
        source = "`predictions`"
        rows = [(name, _texts([text], f"The prediction of '{name}'")[0]) for name, text in _by_name(predictions)]
    scores = score_rows(source, rows, expected, ScoreRequest(None, official=official, partial=partial))
    return Result(scores.as_json(), scores.describe())


def _as_toml(value: Any) -> str:
    """Spell a setting as --set takes it. NumPy's values and paths are allowed."""
    return json.dumps(value, ensure_ascii=False, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))


def _is_list(side: Any) -> bool:
    return not (isinstance(side, str | os.PathLike) or hasattr(side, "items"))


def _numbered(predictions: Any, references: Any) -> tuple[dict[int, Any], dict[int, Any]]:
    """Key two lists by position."""
    sides = predictions, references
    if not all(_is_list(side) and isinstance(side, Iterable) and not isinstance(side, set) for side in sides):
        raise AacpipeError("A list has no clip names, so it pairs only with a list. Else give dictionaries or files.")
    predictions, references = dict(enumerate(predictions)), dict(enumerate(references))
    if len(predictions) != len(references):
        raise AacpipeError(f"There are {len(predictions):,} predictions, but references for {len(references):,} clips.")
    return predictions, references


def _by_name(side: Any) -> list[tuple[str, Any]]:
    """Return a dictionary's items with texts for keys. The (split, name) of `open_features` becomes split/name."""
    return [("/".join(map(str, key)) if isinstance(key, tuple) else str(key), value) for key, value in side.items()]


def _references(name: str, cells: Any) -> list[str]:
    """Return a clip's references. As in a table, an empty cell is none."""
    texts = _texts(cells.values() if isinstance(cells, Mapping) else cells, f"The references of '{name}'")
    if not (written := [text for text in texts if text.strip()]):
        raise AacpipeError(f"The references of '{name}' are all empty.")
    return written


def _texts(value: Any, subject: str) -> list[str]:
    texts = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not (texts and all(isinstance(text, str) for text in texts)):
        raise AacpipeError(f"{subject} must be text, not {texts[0] if len(texts) == 1 else texts!r}.")
    return texts
