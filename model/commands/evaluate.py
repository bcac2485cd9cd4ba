"""The `evaluate` stage: decode a split from its stored features and score it, or reuse a saved evaluation."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...pipeline.base.content_keys import key_of_file
from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.outputs import Output
from ...pipeline.base.progress import with_progress
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.features.kinds import Features
from ...pipeline.stages.extract import ExtractRequest, extract, require_some_input
from ...pipeline.store.features import StoredFeatures
from ...pipeline.tables.formats import as_csv
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.remembering import remember
from ...pipeline.workspace.staleness import feature_status, require_fresh
from ...pipeline.workspace.workspace import Workspace
from ..inference.descriptions import Detail
from ..runs.choice import split_and_clips
from ..runs.evaluations import Evaluation, bias_of, evaluation_file, saved_evaluations
from ..runs.record import Fingerprints, RunRecord
from ..runs.run import Run, find_model_file
from ..scoring.captions import refuse_caption_metrics
from ..scoring.official import Official, OfficialScorer
from .split_scores import describe_parts, score_split, summarise_parts

if TYPE_CHECKING:
    from ..inference.captioner import Captioner, ClipFeatures

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvaluateRequest:
    split: str | None = None
    output: Output | None = None
    per_clip: Output | None = None
    assignments: Sequence[str] = ()  # of decoding settings
    official: Official = None
    device: str = "auto"
    jobs: int | None = None  # for a labelled dataset's features


def evaluate(workspace: Workspace, runs: Sequence[str], dataset: Dataset, request: EvaluateRequest) -> Evaluation:
    """Score a run or an ensemble on a split. A lone run, decoded by its own settings, keeps the result."""
    from ..listening.model import load_with

    official = OfficialScorer.of(request.official)  # names what is missing before the decoding starts
    model_files = [find_model_file(workspace, run) for run in runs]
    model_key, records = key_of_file(model_files[0]), [Run(path.parent).read() for path in model_files]
    captioner = load_with(workspace, runs, request.device, request.assignments)
    task, kinds, record = captioner.task, captioner.feature_settings, records[0]
    refuse_caption_metrics(task, official)
    own_dataset = record.own_dataset(workspace) if record else None
    _require_features(dataset, kinds, request)
    split, clips = split_and_clips(workspace, dataset, kinds, record, request.split)
    parts: dict[str, tuple[str, list[ClipId]]] = {}
    for part, asked in product(dataset.parts, (split, None)):  # a part without that split takes the best that it has
        with suppress(AacpipeError):
            parts[part] = parts.get(part) or split_and_clips(workspace, dataset, kinds, record, asked, part)

    bias = warn_of_bias(runs, records, clips, dataset, workspace)
    is_foreign = any(member.is_foreign_to(dataset, workspace) for member in records if member)
    if is_foreign and own_dataset and own_dataset is not dataset and not dataset.listing.labels:
        command = workspace.command("evaluate", own_dataset.argument, f"--run={runs[0]}")
        log.info("%s scores it on its own data.", command)

    wanted = list(dict.fromkeys(chain(clips, *(part_clips for _, part_clips in parts.values()))))
    stream = captioner.describe_features(_features(captioner, dataset, wanted), Detail(confidence=task is CAPTIONING))
    decoded = dict(zip(wanted, with_progress(stream, "Decoding", len(wanted), unit=task.item), strict=True))
    described = {clip: decoded[clip] for clip in clips}

    features = _features(captioner, dataset, filter(dataset.listing.texts.get, clips))
    scored = score_split(captioner, dataset, split, described, features, official)
    summary: dict[str, Any] = scored.summary | {
        "runs": list(runs),
        "task": task.name,
        "dataset": dataset.name,
        "split": split,
    }
    paragraphs = scored.paragraphs
    of_parts = {part: (name, {clip: decoded[clip] for clip in its_clips}) for part, (name, its_clips) in parts.items()}
    if part_summaries := summarise_parts(captioner, dataset, of_parts):
        summary["datasets"] = part_summaries
        paragraphs.append(describe_parts(task, part_summaries))
    evaluation = Evaluation(
        split=split,
        model=model_key,
        inputs=Fingerprints.current(dataset, kinds[0], {clip[0] for clip in decoded}),
        summary=summary | {"predictions": None},
        description=heading(runs, split, dataset, is_foreign)
        + "\n\n".join(filter(None, [*paragraphs, summary["verdict"]])),
        dataset=dataset.name,
        bias=bias,
        dataset_id=dataset.id,
        is_foreign=is_foreign,
        is_whole=is_whole(dataset, split),
        predictions=[(*clip, described[clip].caption) for clip in clips],
        confidences=[round(sure, 3) for clip in clips if (sure := decoded[clip].confidence) is not None],
        is_calibrated=captioner.is_calibrated,
        known_labels=captioner.labels,
        given_labels=[sorted(described[clip].given_labels) for clip in clips] if captioner.labels else [],
    )
    evaluation = kept_with_run(evaluation, workspace, model_files, record, dataset, request)
    if request.per_clip and scored.per_clip:
        request.per_clip.write(as_csv(*scored.per_clip, name=request.per_clip.path))
    if request.output:
        request.output.write(evaluation.as_csv(request.output.path))
        return evaluation.listed_in(request.output.path)
    return evaluation


def _require_features(dataset: Dataset, kinds: list[Features], request: EvaluateRequest) -> None:
    """Extract a labelled dataset, which nobody need have trained on. Any other must be up to date."""
    for kind in kinds if dataset.is_available and dataset.listing.labels else ():
        if not kind.input_folder and feature_status(dataset, kind).state != "fresh":
            extracted = extract(
                dataset, kind, ExtractRequest(jobs=request.jobs, device=request.device, in_passing=True)
            )
            require_some_input(extracted, dataset)
    require_fresh(dataset, kinds)


def _features(captioner: "Captioner", dataset: Dataset, clips: Iterable[ClipId]) -> Iterator["ClipFeatures"]:
    stores = {kind: StoredFeatures(dataset.feature_set(kind.name)) for kind in captioner.feature_settings}
    return ({kind: store.frames(clip) for kind, store in stores.items()} for clip in clips)


def warn_of_bias(
    runs: Sequence[str],
    records: Sequence[RunRecord | None],
    clips: list[ClipId],
    dataset: Dataset,
    workspace: Workspace,
) -> str:
    """Warn of each run whose scores on these clips may mislead, and return the first reason."""
    biases = [bias_of(record, clips, dataset, workspace) if record else "" for record in records]
    for run, bias in zip(runs, biases, strict=True):
        if bias:
            log.warning("The run '%s' %s", run, bias)
    return next(filter(None, biases), "")


def is_whole(dataset: Dataset, split: str) -> bool:
    """Whether a split is all of a labelled dataset, and so is called "train" only for want of another name."""
    return bool(dataset.listing.labels) and all(clip[0] == split for clip in dataset.listing.digests)


def heading(runs: Sequence[str], split: str, dataset: Dataset, is_foreign: bool) -> str:
    who = f"Run '{runs[0]}'" if len(runs) == 1 else f"Ensemble of {len(runs)} runs"
    if is_foreign and is_whole(dataset, split):
        return f"{who} on {dataset.label}:\n"
    return f"{who} on '{split}'{f' of {dataset.label}' if is_foreign else ''}:\n"


def kept_with_run(
    evaluation: Evaluation,
    workspace: Workspace,
    model_files: Sequence[Path],
    record: RunRecord | None,
    dataset: Dataset,
    request: EvaluateRequest,
) -> Evaluation:
    """Save the evaluation of a lone run that was decoded by its own settings."""
    keeper = Run(workspace.runs / model_files[0].absolute().parent.name)  # a run elsewhere may be someone else's
    if [path.resolve() for path in model_files] != [keeper.model_file.resolve()] or request.assignments:
        return evaluation
    # A record without a dataset's id may have matched by the name alone.
    is_own = (
        record and record.own_dataset(workspace) is dataset and (record.dataset_id or not record.staleness(dataset))
    )
    path = evaluation_file(keeper, evaluation.split, "" if is_own else dataset.id, of_events=evaluation.is_of_events)
    saved = evaluation if evaluation.is_of_events else evaluation.listed_in(path.with_suffix(".csv"))
    try:
        if evaluation.is_of_events:  # which extracts nothing, so the dataset may be new here
            remember(dataset, in_passing=True)
        saved.write(path)
    except (AacpipeError, OSError) as error:  # as on read-only artifacts
        log.warning("The result is not kept with the run. %s.", str(error).partition(". ")[0])
        return evaluation
    return saved


def fresh_evaluation(workspace: Workspace, name: str, dataset: Dataset, request: EvaluateRequest) -> Evaluation:
    """Return a run's saved evaluation if that still holds and has the metrics asked for, and else a new one."""
    model_file, scorer = find_model_file(workspace, name), OfficialScorer.of(request.official)
    run, split = Run(model_file.parent), request.split
    record = run.read() if model_file == run.model_file else None
    if record and record.config.task.medium == dataset.task.medium:
        split, clips = split_and_clips(workspace, dataset, [record.config.features], record, split)
        for path, saved in saved_evaluations(run):
            if saved.split == split and _is_complete(saved, scorer) and not saved.staleness(path, run, record, dataset):
                bias = bias_of(record, clips, dataset, workspace)
                return replace(saved, bias=bias).listed_in(path.with_suffix(".csv"))
    return evaluate(workspace, [name], dataset, replace(request, split=split, official=scorer))


def _is_complete(saved: Evaluation, official: OfficialScorer) -> bool:
    """Tell whether a saved evaluation has its predictions and, if it was scored, every figure that is asked for."""
    summary, wanted = saved.summary, official.available
    if "sbert_sim" in wanted and summary.get("sbert_model") != official.options.sbert:
        return False
    return bool(saved.predictions) and ("intervals" not in summary or summary.keys() >= {"vocabulary", *wanted})
