"""The `evaluate` stage: decode a split from its stored features and score it, or reuse a saved evaluation."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, product
from typing import TYPE_CHECKING

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.progress import with_progress
from ...pipeline.base.tasks import CAPTIONING
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.stages.extract import ExtractRequest, extract, require_some_input
from ...pipeline.store.features import StoredFeatures
from ...pipeline.tables.formats import as_csv
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.staleness import feature_status, require_fresh
from ...pipeline.workspace.workspace import Workspace
from ..inference.descriptions import Detail
from ..runs.choice import split_and_clips
from ..runs.evaluations import Evaluation, bias_of, saved_evaluations
from ..runs.run import Run, find_model_file
from ..scoring.captions import refuse_caption_metrics
from ..scoring.metric import Metrics
from ..scoring.official import OfficialScorer
from ..scoring.transcripts import token_metrics
from .evaluating import EvaluateRequest, Evaluator
from .split_scores import describe_parts, score_split, summarise_parts

if TYPE_CHECKING:
    from ..inference.captioner import Captioner, ClipFeatures

log = logging.getLogger(__name__)


def evaluate(workspace: Workspace, runs: Sequence[str], dataset: Dataset, request: EvaluateRequest) -> Evaluation:
    """Score a run or an ensemble on a split. A lone run, decoded by its own settings, keeps the result."""
    official = OfficialScorer.of(request.official)  # names what is missing before the decoding starts
    evaluator = Evaluator(workspace, runs, dataset, request)
    captioner, record, own_dataset = evaluator.model, evaluator.record, evaluator.own_dataset
    task, kinds = captioner.task, captioner.feature_settings
    refuse_caption_metrics(task, official)
    _require_features(dataset, captioner, request)
    split, clips = split_and_clips(workspace, dataset, kinds, record, request.split)
    parts: dict[str, tuple[str, list[ClipId]]] = {}
    for part, asked in product(dataset.parts, (split, None)):  # a part without that split takes the best that it has
        with suppress(AacpipeError):
            parts[part] = parts.get(part) or split_and_clips(workspace, dataset, kinds, record, asked, part)

    bias = evaluator.warn_of_bias(clips)
    if evaluator.is_foreign and own_dataset and own_dataset is not dataset and not dataset.listing.labels:
        command = workspace.command("evaluate", own_dataset.argument, f"--run={runs[0]}")
        log.info("%s scores it on its own data.", command)

    wanted = list(dict.fromkeys(chain(clips, *(part_clips for _, part_clips in parts.values()))))
    detail = Detail(confidence=task is CAPTIONING, min_confidence=None)  # which decides the labels, but no sentence
    stream = captioner.describe_features(_features(captioner, dataset, wanted), detail)
    decoded = dict(zip(wanted, with_progress(stream, "Decoding", len(wanted), unit=task.item), strict=True))
    described = {clip: decoded[clip] for clip in clips}

    of_tokens = {} if task is CAPTIONING else _token_metrics(captioner, dataset, clips)
    scored = score_split(captioner, dataset, split, described, of_tokens, official)
    summary, paragraphs = scored.summary, scored.paragraphs
    of_parts = {part: (name, {clip: decoded[clip] for clip in its_clips}) for part, (name, its_clips) in parts.items()}
    if part_summaries := summarise_parts(captioner, dataset, of_parts):
        summary["datasets"] = part_summaries
        paragraphs.append(describe_parts(task, part_summaries))
    evaluation = evaluator.conclude(
        split,
        decoded,
        summary,
        "\n\n".join(filter(None, [*paragraphs, summary["verdict"]])),
        bias=bias,
        predictions=[(*clip, described[clip].guess) for clip in clips],
        confidences=[sure for clip in clips if (sure := decoded[clip].confidence) is not None],
        is_calibrated=captioner.is_calibrated,
        known_labels=captioner.labels,
        given_labels=[sorted(described[clip].given_labels) for clip in clips] if captioner.labels else [],
    )
    if request.per_clip and scored.per_clip:
        request.per_clip.write(as_csv(*scored.per_clip, name=request.per_clip.path))
    if request.output:
        request.output.write(evaluation.as_csv(request.output.path))
        return evaluation.listed_in(request.output.path)
    return evaluation


def _require_features(dataset: Dataset, captioner: "Captioner", request: EvaluateRequest) -> None:
    """Extract what nobody need have trained on: a labelled dataset, or a detector's spectrogram."""
    kinds, trained_on = captioner.feature_settings, [model.config.features for model in captioner.models]
    for kind in kinds if dataset.is_available else ():
        is_wanted = dataset.listing.labels or kind not in trained_on
        if is_wanted and not kind.input_folder and feature_status(dataset, kind).state != "fresh":
            extracted = extract(
                dataset, kind, ExtractRequest(jobs=request.jobs, device=request.device, in_passing=True)
            )
            require_some_input(extracted, dataset)
    require_fresh(dataset, kinds)


def _features(captioner: "Captioner", dataset: Dataset, clips: Iterable[ClipId]) -> Iterator["ClipFeatures"]:
    stores = {kind: StoredFeatures(dataset.feature_set(kind.name)) for kind in captioner.feature_settings}
    return ({kind: store.frames(clip) for kind, store in stores.items()} for clip in clips)


def _token_metrics(captioner: "Captioner", dataset: Dataset, clips: Sequence[ClipId]) -> Metrics:
    """Measure how well a model foresees the first reference of each clip that has any."""
    texts = {clip: dataset.listing.texts[clip][0] for clip in clips if dataset.listing.texts[clip]}
    return token_metrics(captioner.token_sums(_features(captioner, dataset, texts), texts.values())) if texts else {}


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
