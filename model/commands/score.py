"""The `score` and `compare` commands: any system's predictions, from files."""

from dataclasses import dataclass, replace
from pathlib import Path

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.outputs import Output
from ...pipeline.base.tasks import Task
from ...pipeline.corpora.columns import TableOptions
from ..scoring.captions import compare_captions, score_captions
from ..scoring.matching import match_predictions
from ..scoring.official import OfficialOptions
from ..scoring.references import ReferenceFile
from ..scoring.resampling import RANDOMISATION_TRIALS
from ..scoring.scores import Comparison, Scores


@dataclass(frozen=True)
class ScoreRequest:
    references: Path
    task: str | None = None
    split: str | None = None
    table: TableOptions | None = None
    official: OfficialOptions | None = None
    partial: bool = False  # clips that lack a prediction are left out, and the result says so
    seed: int = 0


def score_files(predictions: Path, request: ScoreRequest, per_clip: Output | None = None) -> Scores:
    task, systems, references, missing = _shared([predictions], request)
    scores = score_captions(systems[0], references, task=task, official=request.official, seed=request.seed)
    if per_clip:
        per_clip.write(scores.as_csv(per_clip.path))
    return replace(scores, missing=missing)


def compare_files(a: Path, b: Path, request: ScoreRequest, trials: int = RANDOMISATION_TRIALS) -> Comparison:
    task, (one, other), references, missing = _shared([a, b], request)
    official, seed = request.official, request.seed
    found = compare_captions(one, other, references, task=task, official=official, trials=trials, seed=seed)
    return replace(found, missing=missing)


def _shared(paths: list[Path], request: ScoreRequest) -> tuple[Task, list[dict[str, str]], dict[str, list[str]], int]:
    """Return the systems and the references for the clips that all share, and how many clips that leaves out."""
    given = ReferenceFile.read(request.references, request.task, request.split, request.table)
    clips, partial = given.texts, request.partial
    systems = [match_predictions(given.predictions(path), clips, source=path, partial=partial) for path in paths]
    shared = {name: captions for name, captions in clips.items() if all(name in system for system in systems)}
    if not shared:
        raise AacpipeError(f"{' and '.join(map(str, paths))} have no clip in common. Predict the same split in both.")
    systems = [{name: system[name] for name in shared} for system in systems]
    return given.task, systems, shared, len(clips) - len(shared)
