"""`evaluate --events`: find the events of whole tapes, and score them against the tapes' label tracks."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from ...pipeline.base.errors import AacpipeError, InputError
from ...pipeline.base.progress import with_progress
from ...pipeline.base.wording import counted
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.corpora.label_sets import spelt_as
from ...pipeline.corpora.splits import named_split
from ...pipeline.corpora.times import WHOLE_FILE, Stretch, file_of
from ...pipeline.features.kinds import Features
from ...pipeline.tables.problems import Problem, report_once
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.workspace import Workspace
from ..inference.descriptions import USUAL, LabelledEvent
from ..listening.events import by_label, find_events
from ..listening.inputs import name_files
from ..runs.choice import split_and_clips
from ..runs.evaluations import Evaluation, quiet_tapes_key
from ..runs.record import RunRecord
from ..scoring.events import Event, Tape, describe_events, summarise_events
from ..scoring.official import OfficialScorer
from .caption_formats import LABELLED_EVENTS, Captions
from .evaluating import EvaluateRequest, Evaluator

log = logging.getLogger(__name__)


def evaluate_events(
    workspace: Workspace, runs: Sequence[str], dataset: Dataset, request: EvaluateRequest
) -> Evaluation:
    """Score a run or an ensemble on the tapes of a split. A lone run keeps the result."""
    if request.per_clip or OfficialScorer.of(request.official).options.metrics:
        raise AacpipeError("--events scores times and labels. Leave out --per-clip and the options for captions.")
    evaluator = Evaluator(workspace, runs, dataset, request)
    model = evaluator.model
    model.require_sound()
    model.require_labels()
    request.event_options.stated_thresholds(model)  # refuses a wrong label before the work
    dataset.scanned().outline.warn_of_unused()
    if any(part.record.options.is_partly_marked for part in dataset.parts.values() or [dataset]):
        log.warning("The marking is partial (--partial), so true events that nobody marked count as false alarms.")
    split, clips = _tapes_split(workspace, dataset, model.feature_settings, evaluator.record, request.split)
    marks = _marks(dataset, split, clips, model.labels)
    bias = evaluator.warn_of_bias(clips)

    tapes, detected, failures = [], dict[Path, list[LabelledEvent]](), []
    for path in with_progress(marks, "Scoring", len(marks), unit="tape"):
        try:
            segments, seconds = find_events(model, path, USUAL, request.event_options)
            detected[path] = by_label(model, segments)
        except InputError as error:
            failures.append(Problem("", str(path), error.cause))
            continue
        if late := sum(event.start >= seconds for event in marks[path]):
            log.warning("Leaving out %s past the end of %s.", counted(late, "event"), path)
        truth = [Event(start, min(end, seconds), label) for start, end, label in marks[path] if start < seconds]
        tapes.append(Tape(seconds, truth, [Event(one.start, one.end, one.label) for one in detected[path]]))
    if failures:
        report_once(f"Leaving out {counted(len(failures), 'tape')}", failures)
    if not tapes:
        raise AacpipeError(f"No tape of '{split}' can be read. `aacpipe check` tells why.")

    scores = summarise_events(tapes, model.labels)
    summary, text = {"events": scores, "verdict": ""}, describe_events(scores)
    evaluation = evaluator.conclude(split, clips, summary, text, bias=bias, quiet_tapes=quiet_tapes_key(dataset))
    if request.output:
        names = name_files(list(detected), model.feature_settings[0])
        rows = Captions({names[path]: detected[path] for path in detected}, {}, LABELLED_EVENTS)
        request.output.write(rows.as_bytes(request.output.path))
        return evaluation.listed_in(request.output.path)
    return evaluation


def _tapes_split(
    workspace: Workspace, dataset: Dataset, kinds: list[Features], record: RunRecord | None, asked: str | None
) -> tuple[str, list[ClipId]]:
    """Choose a split and its clips. Tapes without events have no clips, and may make up a split by themselves."""
    of_clips, quiet = {split for split, _ in dataset.listing.digests}, set(dataset.corpus.quiet_tapes.values())
    split = named_split(asked or "test", of_clips | quiet)
    if split in quiet - of_clips:
        return split, []
    if quiet and not (of_clips or asked):
        return min(quiet), []
    return split_and_clips(workspace, dataset, kinds, record, asked)


def _marks(dataset: Dataset, split: str, clips: Collection[ClipId], known: Collection[str]) -> dict[Path, list[Event]]:
    """Return the true events of each tape of a split. A tape with any of its clips has those of other splits too."""
    labels, files = spelt_as(known, dataset.listing.labels), dataset.files
    quiet_tapes = dataset.corpus.quiet_tapes
    if not quiet_tapes and not any(isinstance(files.get(clip), Stretch) for clip in labels):
        raise AacpipeError(
            f"{dataset.name} has no labels with times. --events takes tapes with label tracks, or a table with the "
            "columns file_name, start, end and label. Without it, whole clips are scored."
        )
    marks: dict[Path, list[Event]] = defaultdict(list)
    for clip in (clip for clip in labels if clip in files):
        span = source.span if isinstance(source := files[clip], Stretch) else WHOLE_FILE
        marks[file_of(source)] += (Event(*span, label) for label in labels[clip])
    chosen = {file_of(files[clip]) for clip in clips if clip in files}
    tapes = {path: events for path, events in marks.items() if path in chosen}
    tapes |= {path: [] for path, its_split in quiet_tapes.items() if its_split == split}
    return dict(sorted(tapes.items()))
