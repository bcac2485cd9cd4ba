"""The `evaluate` stage: decode a split from its stored features and score it, or reuse a saved evaluation."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...pipeline.base.content_keys import key_of_file
from ...pipeline.base.errors import AacpipeError, suggestion
from ...pipeline.base.outputs import Output
from ...pipeline.base.progress import with_progress
from ...pipeline.base.tasks import CAPTIONING, Task
from ...pipeline.base.wording import aligned, counted
from ...pipeline.corpora.corpus import ClipId, part_of
from ...pipeline.corpora.splits import named_split, split_roles
from ...pipeline.features.kinds import Features
from ...pipeline.store.features import StoredFeatures
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.staleness import require_fresh
from ...pipeline.workspace.workspace import Workspace
from ..inference.descriptions import Detail
from ..runs.evaluations import Evaluation, bias_of, evaluation_file, prediction_names, saved_evaluations
from ..runs.record import Fingerprints, RunRecord
from ..runs.run import Run, find_model_file
from ..scoring.captions import Predictions, References, Scorer, refuse_caption_metrics, score_baselines
from ..scoring.metric import figure, title
from ..scoring.official import Official, OfficialScorer
from ..scoring.scores import Scores
from ..scoring.transcripts import token_metrics

if TYPE_CHECKING:
    from ..inference.captioner import Captioner, ClipFeatures

log = logging.getLogger(__name__)

HELD_OUT = "held-out"  # stands for the validation clips that a run took from its training split


@dataclass(frozen=True)
class EvaluateRequest:
    split: str | None = None
    output: Output | None = None
    per_clip: Output | None = None
    assignments: Sequence[str] = ()  # of decoding settings
    official: Official = None
    device: str = "auto"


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
    require_fresh(dataset, kinds)
    split, clips = _split_and_clips(workspace, dataset, kinds, record, request.split)
    parts: dict[str, tuple[str, list[ClipId]]] = {}
    for part, asked in product(dataset.parts, (split, None)):  # a part without that split takes the best that it has
        with suppress(AacpipeError):
            parts[part] = parts.get(part) or _split_and_clips(workspace, dataset, kinds, record, asked, part)

    biases = [bias_of(member, clips, dataset, workspace) if member else "" for member in records]
    for run, bias in zip(runs, biases, strict=True):
        if bias:
            log.warning("The run '%s' %s", run, bias)
    is_foreign = any(member.is_foreign_to(dataset, workspace) for member in records if member)
    if is_foreign and own_dataset and own_dataset is not dataset:
        command = workspace.command("evaluate", own_dataset.argument, f"--run={runs[0]}")
        log.info("%s scores it on its own data.", command)

    wanted = list(dict.fromkeys(chain(clips, *(part_clips for _, part_clips in parts.values()))))
    stream = captioner.describe_features(_features(captioner, dataset, wanted), Detail(confidence=task is CAPTIONING))
    decoded = dict(zip(wanted, with_progress(stream, "Decoding", len(wanted), unit=task.item), strict=True))
    captions = {clip: decoded[clip].caption for clip in clips}

    scores, summary, paragraphs = _score_split(captioner, dataset, split, captions, official)
    summary |= {"runs": list(runs), "task": task.name, "dataset": dataset.name, "split": split, "predictions": None}
    part_summaries = {}
    for part, (part_split, part_clips) in parts.items():
        predictions, references = paired(dataset, {clip: decoded[clip].caption for clip in part_clips})
        if references:
            part_summaries[part] = {"split": part_split, **Scorer(references, task).score(predictions).as_json()}
    if part_summaries:
        summary["datasets"] = part_summaries
        paragraphs.append(_table_of_parts(task, part_summaries))
    who = f"Run '{runs[0]}'" if len(runs) == 1 else f"Ensemble of {len(runs)} runs"
    heading = f"{who} on '{split}'{f' of {dataset.label}' if is_foreign else ''}:\n"
    evaluation = Evaluation(
        split=split,
        model=model_key,
        inputs=Fingerprints.current(dataset, kinds[0], {clip[0] for clip in decoded}),
        summary=summary,
        description=heading + "\n\n".join(filter(None, [*paragraphs, summary["verdict"]])),
        dataset=dataset.name,
        bias=next(filter(None, biases), ""),
        dataset_id=dataset.id,
        is_foreign=is_foreign,
        predictions=[(*clip, caption) for clip, caption in captions.items()],
        confidences=[round(sure, 3) for clip in clips if (sure := decoded[clip].confidence) is not None],
        is_calibrated=captioner.is_calibrated,
    )

    keeper = Run(workspace.runs / model_files[0].absolute().parent.name)  # a run elsewhere may be someone else's
    if [path.resolve() for path in model_files] == [keeper.model_file.resolve()] and not request.assignments:
        # A record without a dataset's id may have matched by the name alone.
        is_own = record and own_dataset is dataset and (record.dataset_id or not record.staleness(dataset))
        evaluation = _saved(evaluation, evaluation_file(keeper, split, "" if is_own else dataset.id))
    if request.per_clip and scores:
        request.per_clip.write(scores.as_csv(request.per_clip.path))
    if request.output:
        request.output.write(evaluation.as_csv(request.output.path))
        return evaluation.listed_in(request.output.path)
    return evaluation


def _split_and_clips(
    workspace: Workspace,
    dataset: Dataset,
    kinds: list[Features],
    record: RunRecord | None,
    asked: str | None,
    part: str = "",
) -> tuple[str, list[ClipId]]:
    """Choose a split and its usable clips. The default is the test split, or else the best stand-in for one."""
    task, keys = kinds[0].task, list(map(dataset.usable_keys, kinds))
    listed = {clip: texts for clip, texts in dataset.listing.texts.items() if not part or part_of(clip) == part}
    usable = [clip for clip in listed if all(clip in of_kind for of_kind in keys)]
    held_out = set(record.held_out) & set(usable) if record and not record.is_foreign_to(dataset, workspace) else set()
    known, stand_in = {clip[0] for clip in listed}, [HELD_OUT] if held_out else []
    scorable = sorted({clip[0] for clip in usable if listed[clip]})
    roles = split_roles(scorable)
    choices = [asked and named_split(asked, known), roles.test, roles.validation, *stand_in, roles.training, *scorable]
    if not (split := next(filter(None, choices), None)):
        raise AacpipeError("No clip has both captions and usable audio. Name a split with --split to only decode it.")
    if split not in (offered := [*known, *stand_in]):
        raise AacpipeError(f"The dataset has no split '{split}' with {task.inputs}. {suggestion(split, offered)}")
    if not (clips := [clip for clip in usable if (clip[0] == split if split in known else clip in held_out)]):
        raise AacpipeError(f"No {task.item} of '{split}' has usable {task.inputs}. `aacpipe check` tells why.")
    lacking = sum(clip[0] == split for clip in listed) - len(clips)
    if lacking > 0 and not part:
        log.warning("Leaving out %s of '%s' without usable %s.", counted(lacking, task.item), split, task.inputs)
    return split, clips


def _features(captioner: "Captioner", dataset: Dataset, clips: Iterable[ClipId]) -> Iterator["ClipFeatures"]:
    stores = {kind: StoredFeatures(dataset.feature_set(kind.name)) for kind in captioner.feature_settings}
    return ({kind: store.frames(clip) for kind, store in stores.items()} for clip in clips)


def paired(dataset: Dataset, captions: Mapping[ClipId, str]) -> tuple[Predictions, References]:
    """Return the predictions and references of the clips that have references, by the names that files give them."""
    texts = dataset.listing.texts
    names = {clip: name for clip, name in zip(captions, prediction_names(captions), strict=True) if texts[clip]}
    return {name: captions[clip] for clip, name in names.items()}, {name: texts[clip] for clip, name in names.items()}


def _score_split(
    captioner: "Captioner", dataset: Dataset, split: str, captions: Mapping[ClipId, str], official: OfficialScorer
) -> tuple[Scores | None, dict[str, Any], list[str]]:
    """Return the scores, their summary and its paragraphs. A captioner gets baselines, and others token metrics."""
    task, (predictions, references) = captioner.task, paired(dataset, captions)
    if not references:
        return None, {"clips": len(captions), "verdict": ""}, [f"The split has no {task.label}s to score against."]
    texts = {clip: texts for clip, texts in dataset.listing.texts.items() if texts}
    training_split, of_tokens, baselines = split_roles({clip[0] for clip in texts}).training, {}, None
    if task is not CAPTIONING:
        features = _features(captioner, dataset, filter(texts.get, captions))
        of_tokens = token_metrics(captioner.token_sums(features, (group[0] for group in references.values())))
    elif training := {clip[1]: texts[clip] for clip in texts if clip[0] == training_split}:
        baselines = score_baselines(predictions, references, training)
    scores = Scorer(references, task, official).score(predictions, of_tokens)
    scores = replace(scores, missing=max(sum(clip[0] == split for clip in texts) - len(references), 0))

    summary, paragraphs, verdict = scores.as_json(), [scores.describe()], ""
    if baselines:
        summary["baselines"] = baselines.as_json()
        paragraphs.append(baselines.describe())
    if baselines and summary["cider_d"] <= baselines.constant.corpus["cider_d"]:
        verdict = "The model is no better than one constant caption, so these scores don't show that it hears."
    elif summary.get("perplexity", 0) > (words := len(captioner.models[0].words)):
        verdict = f"The model is no better than chance: a uniform guess has a perplexity of {words:,}."
    return scores, summary | {"verdict": verdict}, paragraphs


def _table_of_parts(task: Task, summaries: Mapping[str, Mapping[str, Any]]) -> str:
    parts = list(summaries.values())
    rows = [
        ["Each dataset", *summaries],
        ["split", *(part["split"] for part in parts)],
        [f"{task.item}s", *(f"{part['clips']:,}" for part in parts)],
    ]
    rows += ([title(metric), *(figure(metric, part[metric]) for part in parts)] for metric in parts[0]["intervals"])
    return "\n".join(aligned(rows))


def _saved(evaluation: Evaluation, path: Path) -> Evaluation:
    saved = evaluation.listed_in(path.with_suffix(".csv"))
    try:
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
        split, clips = _split_and_clips(workspace, dataset, [record.config.features], record, split)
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
