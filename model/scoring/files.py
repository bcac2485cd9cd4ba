"""Scoring from files, and writing predictions and scores to them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.tasks import CAPTIONING, Task
from ...pipeline.corpora.columns import TableOptions
from ...pipeline.tables.formats import write_table
from .captions import compare_captions, score_captions
from .matching import match_predictions
from .official import OfficialOptions
from .references import ReferenceFile
from .resampling import RANDOMISATION_TRIALS
from .scores import Comparison, Scores
from .transcripts import compare_transcripts, score_transcripts

PREDICTION_COLUMNS = ("file_name", "caption_predicted")


def write_predictions(path: Path, predictions: Mapping[str, str]) -> None:
    """Write DCASE's submission format, with every name and caption exactly as given."""
    write_table(path, PREDICTION_COLUMNS, predictions.items(), for_people=False)


def write_clip_scores(path: Path, scores: Scores) -> None:
    """Write each clip's caption and scores, safe to open in a spreadsheet."""
    rows = zip(scores.predictions, scores.predictions.values(), *scores.per_clip.values(), strict=True)
    write_table(path, [*PREDICTION_COLUMNS, *scores.per_clip], rows, for_people=True)


def score_files(
    predictions: Path,
    references: Path,
    *,
    task: str | None = None,
    split: str | None = None,
    table: TableOptions | None = None,
    official: OfficialOptions | None = None,
    partial: bool = False,
    seed: int = 0,
) -> Scores:
    """Score any system's predictions. With `partial`, clips that lack one are left out, and the result says so."""
    given = ReferenceFile.read(references, task, split, table)
    (predicted,), referenced, missing = _shared([predictions], given, partial)
    if given.task is CAPTIONING:
        return replace(score_captions(predicted, referenced, official=official, seed=seed), missing=missing)
    refuse_caption_metrics(given.task, official)
    return replace(score_transcripts(given.task, predicted, referenced, seed=seed), missing=missing)


def compare_files(
    a: Path,
    b: Path,
    references: Path,
    *,
    task: str | None = None,
    split: str | None = None,
    table: TableOptions | None = None,
    official: OfficialOptions | None = None,
    partial: bool = False,
    trials: int = RANDOMISATION_TRIALS,
    seed: int = 0,
) -> Comparison:
    """Test two systems against each other. With `partial`, on the clips that both have predicted."""
    given = ReferenceFile.read(references, task, split, table)
    (system_a, system_b), referenced, missing = _shared([a, b], given, partial)
    if given.task is CAPTIONING:
        comparison = compare_captions(system_a, system_b, referenced, official=official, trials=trials, seed=seed)
    else:
        refuse_caption_metrics(given.task, official)
        comparison = compare_transcripts(given.task, system_a, system_b, referenced, trials=trials, seed=seed)
    return replace(comparison, missing=missing)


def refuse_caption_metrics(task: Task, official: object) -> None:
    if task is not CAPTIONING and isinstance(official, OfficialOptions) and (official.meteor or official.spice):
        raise AacpipeError(f"METEOR and SPICE are for captions, not for {task.label}s. Leave their options out.")


def _shared(
    sources: Sequence[Path], references: ReferenceFile, partial: bool
) -> tuple[list[dict[str, str]], dict[str, list[str]], int]:
    """Return the systems and the references for the clips that all share, and how many clips that leaves out."""
    clips = references.texts
    systems = [match_predictions(references.predictions(path), clips, source=path, partial=partial) for path in sources]
    shared = {name: captions for name, captions in clips.items() if all(name in system for system in systems)}
    if not shared:
        raise AacpipeError(f"{' and '.join(map(str, sources))} have no clip in common. Predict the same split in both.")
    return [{name: system[name] for name in shared} for system in systems], shared, len(clips) - len(shared)
