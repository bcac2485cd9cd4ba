"""The `score` command: any system's predictions against references."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.outputs import Output
from ...pipeline.corpora.columns import TableOptions
from ..scoring.captions import score_captions
from ..scoring.official import OfficialOptions
from ..scoring.references import ReferenceFile, match_predictions
from ..scoring.scores import Scores

Rows = Sequence[tuple[str, str]]  # names and predictions


@dataclass(frozen=True)
class ScoreRequest:
    references: Path | None
    task: str | None = None
    split: str | None = None
    table: TableOptions | None = None
    official: OfficialOptions | None = None
    partial: bool = False  # clips that lack a prediction are left out, and the result says so
    seed: int = 0

    def read(self) -> ReferenceFile:
        if not self.references:
            raise AacpipeError("A file of predictions needs REFERENCES, as the last argument.")
        return ReferenceFile.read(self.references, self.task, self.split, self.table)


def score_files(predictions: Path, request: ScoreRequest, per_clip: Output | None = None) -> Scores:
    given = request.read()
    scores = score_rows((predictions, given.predictions(predictions)), given, request)
    if per_clip:
        per_clip.write(scores.as_csv(per_clip.path))
    return scores


def score_rows(system: tuple[object, Rows], given: ReferenceFile, request: ScoreRequest) -> Scores:
    """A system is what messages call it, and its rows."""
    [predictions], references = in_common([system], given, request.partial)
    scores = score_captions(predictions, references, task=given.task, official=request.official, seed=request.seed)
    return replace(scores, missing=len(given.texts) - len(references))


def in_common(
    systems: Sequence[tuple[object, Rows]], given: ReferenceFile, partial: bool
) -> tuple[list[dict[str, str]], dict[str, list[str]]]:
    """The systems' predictions and the references, for the clips that all share."""
    matched = [match_predictions(rows, given.texts, source=source, partial=partial) for source, rows in systems]
    shared = {name: captions for name, captions in given.texts.items() if all(name in each for each in matched)}
    if not shared:
        sources = " and ".join(str(source) for source, _ in systems)
        raise AacpipeError(f"{sources} have no clip in common. Predict the same split in both.")
    return [{name: each[name] for name in shared} for each in matched], shared
