"""What a reader who has only the page must know before trusting its scores."""

from collections.abc import Iterator

from ...pipeline.freshness import Freshness
from ...pipeline.tasks import CAPTIONING
from ...pipeline.wording import counted
from ..scoring.captions import FEW_CLIPS
from ..training.bias import bias_of
from .results import Results, RunResult


def split_caveats(results: Results) -> Iterator[str]:
    scored = sum(map(bool, results.references.values()))
    if not scored:
        yield f"The split has no {results.task.label}s to score against."
    elif scored < FEW_CLIPS and results.task is CAPTIONING:
        yield f"CIDEr-D means little on {counted(scored, 'clip')}: it weighs words by their rarity among them."
    if any(len(run.captions) != len(results.references) for run in results.runs):
        yield "The runs did not all caption the same clips, so their scores can't be compared."
    yield from results.left_out


def run_caveats(freshness: Freshness, result: RunResult) -> Iterator[str]:
    if missing := result.summary.get("missing"):
        yield f"Its scores leave out {counted(missing, result.task.item)} without usable {result.task.inputs}."
    record = result.record
    if not record:
        yield "It comes without a record of its training, so it may have been trained on these clips."
        return
    if record.diverged_at:
        yield f"Its training diverged at step {record.diverged_at:,}."
    elif not record.finished:
        yield f"Its training stands at step {record.step:,} of {record.total_steps:,}."
    if bias := bias_of(record, result.clip_scores, freshness):
        yield f"It {bias}"
