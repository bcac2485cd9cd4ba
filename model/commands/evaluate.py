"""The `evaluate` stage: decode a split from its stored features, and score it."""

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
from ...pipeline.corpora.combined import part_of
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.corpora.splits import named_split, split_roles
from ...pipeline.features.kinds import Features
from ...pipeline.store.features import StoredFeatures
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.staleness import require_fresh
from ...pipeline.workspace.workspace import Workspace
from ..inference.descriptions import Description, Detail
from ..runs.evaluations import Evaluation, bias_of, evaluation_file, prediction_names, saved_evaluations
from ..runs.record import Fingerprints, RunRecord
from ..runs.run import Run, find_model_file
from ..scoring.baselines import Baselines, score_baselines
from ..scoring.captions import refuse_caption_metrics, score_captions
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
    """Several runs make an ensemble. A lone run, decoded by its own settings, keeps the result in its folder."""
    from ..listening.model import load_with

    scorer = OfficialScorer.of(request.official)  # names what is missing before the decoding starts
    model_files = [find_model_file(workspace, run) for run in runs]
    model_key, records = key_of_file(model_files[0]), [Run(path.parent).read() for path in model_files]
    captioner = load_with(workspace, runs, request.device, request.assignments)
    task, kinds, record = captioner.task, captioner.feature_settings, records[0]
    refuse_caption_metrics(task, request.official)
    own = record.own_dataset(workspace) if record else None
    require_fresh(dataset, kinds)
    split, clips = _split_and_clips(workspace, dataset, kinds, record, request.split)
    biases = [bias_of(each, clips, dataset, workspace) if each else "" for each in records]
    for run, bias in zip(runs, biases, strict=True):
        if bias:
            log.warning("The run '%s' %s", run, bias)
    is_foreign = any(each.is_foreign_to(dataset, workspace) for each in records if each)
    if is_foreign and own and own is not dataset:
        log.info("%s scores it on its own data.", workspace.command("evaluate", own.argument, f"--run={runs[0]}"))

    of_parts = _clips_of_parts(workspace, dataset, kinds, record, split)
    described = _decoded(captioner, dataset, list(dict.fromkeys(chain(clips, *(own for _, own in of_parts.values())))))
    decoded = {clip: each.caption for clip, each in described.items()}
    captions = {clip: decoded[clip] for clip in clips}
    scores, baselines = _scored(captioner, dataset, split, captions, scorer)
    who = f"Run '{runs[0]}'" if len(runs) == 1 else f"Ensemble of {len(runs)} runs"
    heading = f"{who} on '{split}'{f' of {dataset.label}' if is_foreign else ''}:\n"
    verdict = _verdict(scores, baselines, len(captioner.models[0].words)) if scores else ""
    summary: dict[str, Any] = scores.as_json() if scores else {"clips": len(clips)}
    summary |= {"runs": list(runs), "task": task.name, "dataset": dataset.name, "split": split}
    summary |= {"predictions": None, "verdict": verdict}
    parts = [heading + (scores.describe() if scores else f"The split has no {task.label}s to score against.")]
    if baselines:
        summary["baselines"] = baselines.as_json()
        parts.append(baselines.describe())
    if each_dataset := _scores_of_parts(task, dataset, of_parts, decoded):
        summary["datasets"] = each_dataset
        parts.append(_as_table(each_dataset, task))
    evaluation = Evaluation(
        split=split,
        model=model_key,
        inputs=Fingerprints.current(dataset, kinds[0], {clip[0] for clip in decoded}),
        summary=summary,
        description="\n\n".join(filter(None, [*parts, verdict])),
        dataset=dataset.name,
        bias=next(filter(None, biases), ""),
        dataset_id=dataset.id,
        is_foreign=is_foreign,
        predictions=[(*clip, caption) for clip, caption in captions.items()],
        confidences=[round(sure, 3) for clip in clips if (sure := described[clip].confidence) is not None],
        is_calibrated=captioner.is_calibrated,
    )
    keeper = Run(workspace.runs / model_files[0].absolute().parent.name)  # a run elsewhere may be someone else's
    if [path.resolve() for path in model_files] == [keeper.model_file.resolve()] and not request.assignments:
        # In an earlier format, a name alone may have bound the run to this dataset.
        is_own = record and own is dataset and (record.dataset_id or not record.staleness(dataset))
        evaluation = _kept(evaluation, evaluation_file(keeper, split, "" if is_own else dataset.id))
    if request.per_clip and scores:
        request.per_clip.write(scores.as_csv(request.per_clip.path))
    if output := request.output:
        output.write(evaluation.as_csv(output.path))
    return evaluation.listed_in(output.path) if output else evaluation


def fresh_evaluation(
    workspace: Workspace,
    name: str,
    dataset: Dataset,
    split: str | None,
    device: str,
    scorer: OfficialScorer | None = None,
) -> Evaluation:
    """A run's saved evaluation if that still holds and has the `scorer`'s metrics, and else a new one."""
    model_file = find_model_file(workspace, name)
    run = Run(model_file.parent)
    if model_file == run.model_file and (record := run.read()) and record.config.task.medium == dataset.task.medium:
        split, clips = _split_and_clips(workspace, dataset, [record.config.features], record, split)
        for path, saved in saved_evaluations(run):
            if saved.split == split and _is_complete(saved, scorer) and not saved.staleness(path, run, record, dataset):
                bias = bias_of(record, clips, dataset, workspace)
                return replace(saved, bias=bias).listed_in(path.with_suffix(".csv"))
    return evaluate(workspace, [name], dataset, EvaluateRequest(split, official=scorer, device=device))


def _is_complete(saved: Evaluation, scorer: OfficialScorer | None) -> bool:
    """Formats 1 to 3 lack the predictions and the size of their vocabulary."""
    summary, wanted = saved.summary, scorer.available if scorer else []
    if scorer and "sbert_sim" in wanted and summary.get("sbert_model") != scorer.options.sbert:
        return False
    return bool(saved.predictions) and ("intervals" not in summary or summary.keys() >= {"vocabulary", *wanted})


def _split_and_clips(
    workspace: Workspace,
    dataset: Dataset,
    kinds: list[Features],
    record: RunRecord | None,
    asked: str | None,
    part: str = "",
) -> tuple[str, list[ClipId]]:
    """By default the test split, or else the best stand-in for one, among those with audio and captions."""
    listing, task, keys = dataset.listing.texts, kinds[0].task, list(map(dataset.usable_keys, kinds))
    if part:
        listing = {clip: each for clip, each in listing.items() if part_of(clip) == part}
    usable = [clip for clip in listing if all(clip in each for each in keys)]
    held_out = set(record.held_out) & set(usable) if record and not record.is_foreign_to(dataset, workspace) else set()
    known, stand_in = {clip[0] for clip in listing}, [HELD_OUT] if held_out else []
    scorable = sorted({clip[0] for clip in usable if listing[clip]})
    roles = split_roles(scorable)
    choices = [asked and named_split(asked, known), roles.test, roles.validation, *stand_in, roles.training, *scorable]
    if not (split := next(filter(None, choices), None)):
        raise AacpipeError("No clip has both captions and usable audio. Name a split with --split to only decode it.")
    if split not in (offered := [*known, *stand_in]):
        raise AacpipeError(f"The dataset has no split '{split}' with {task.inputs}. {suggestion(split, offered)}")
    if not (clips := [clip for clip in usable if (clip[0] == split if split in known else clip in held_out)]):
        raise AacpipeError(f"No {task.item} of '{split}' has usable {task.inputs}. `aacpipe check` tells why.")
    if lacking := not part and split in known and sum(clip[0] == split for clip in listing) - len(clips):
        log.warning("Leaving out %s of '%s' without usable %s.", counted(lacking, task.item), split, task.inputs)
    return split, clips


def _clips_of_parts(
    workspace: Workspace, dataset: Dataset, kinds: list[Features], record: RunRecord | None, split: str
) -> dict[str, tuple[str, list[ClipId]]]:
    """Each of several datasets is scored on that split, or else on the best that it has."""
    found: dict[str, tuple[str, list[ClipId]]] = {}
    for part, asked in product(dataset.parts, (split, None)):
        with suppress(AacpipeError):
            found[part] = found.get(part) or _split_and_clips(workspace, dataset, kinds, record, asked, part)
    return found


def _scores_of_parts(
    task: Task, dataset: Dataset, parts: Mapping[str, tuple[str, list[ClipId]]], captions: Mapping[ClipId, str]
) -> dict[str, dict[str, Any]]:
    summaries = {}
    for part, (split, clips) in parts.items():
        if references := {repr(clip): dataset.listing.texts[clip] for clip in clips if dataset.listing.texts[clip]}:
            scores = score_captions(
                {repr(clip): captions[clip] for clip in clips if repr(clip) in references}, references, task=task
            )
            summaries[part] = {"split": split, **scores.as_json()}
    return summaries


def _as_table(summaries: Mapping[str, Mapping[str, Any]], task: Task) -> str:
    each = list(summaries.values())
    rows = [
        ["Each dataset", *summaries],
        ["split", *(own["split"] for own in each)],
        [f"{task.item}s", *(f"{own['clips']:,}" for own in each)],
    ]
    rows += ([title(metric), *(figure(metric, own[metric]) for own in each)] for metric in each[0]["intervals"])
    return "\n".join(aligned(rows))


def _features(captioner: "Captioner", dataset: Dataset, clips: Iterable[ClipId]) -> Iterator["ClipFeatures"]:
    stores = {kind: StoredFeatures(dataset.feature_set(kind.name)) for kind in captioner.feature_settings}
    return ({kind: store.frames(clip) for kind, store in stores.items()} for clip in clips)


def _decoded(captioner: "Captioner", dataset: Dataset, clips: list[ClipId]) -> dict[ClipId, Description]:
    detail = Detail(confidence=captioner.task is CAPTIONING)
    captions = captioner.describe_features(_features(captioner, dataset, clips), detail)
    return dict(zip(clips, with_progress(captions, "Decoding", len(clips), unit=captioner.task.item), strict=True))


def _scored(
    captioner: "Captioner", dataset: Dataset, split: str, captions: dict[ClipId, str], scorer: OfficialScorer
) -> tuple[Scores | None, Baselines | None]:
    """Captioners are held against deaf systems. The others also show how well they foresee each reference."""
    texts = {clip: own for clip, own in dataset.listing.texts.items() if own}
    names = {clip: name for clip, name in zip(captions, prediction_names(captions), strict=True) if clip in texts}
    if not names:
        return None, None
    predicted = {name: captions[clip] for clip, name in names.items()}
    references = {name: texts[clip] for clip, name in names.items()}
    training_split, more, baselines = split_roles({clip[0] for clip in texts}).training, {}, None
    if captioner.task is not CAPTIONING:
        more = token_metrics(captioner.token_sums(_features(captioner, dataset, names), (texts[c][0] for c in names)))
    elif training := {clip[1]: own for clip, own in texts.items() if clip[0] == training_split}:
        baselines = score_baselines(predicted, references, training)
    scores = score_captions(predicted, references, task=captioner.task, official=scorer, more=more)
    return replace(scores, missing=max(sum(clip[0] == split for clip in texts) - len(names), 0)), baselines


def _verdict(scores: Scores, baselines: Baselines | None, vocabulary_size: int) -> str:
    if baselines and scores.corpus["cider_d"] <= baselines.constant.corpus["cider_d"]:
        return "The model is no better than one constant caption, so these scores don't show that it hears."
    if scores.corpus.get("perplexity", 0) > vocabulary_size:
        return f"The model is no better than chance: a uniform guess has a perplexity of {vocabulary_size:,}."
    return ""


def _kept(evaluation: Evaluation, path: Path) -> Evaluation:
    kept = evaluation.listed_in(path.with_suffix(".csv"))
    try:
        kept.write(path)
    except (AacpipeError, OSError) as error:  # as on read-only artifacts
        log.warning("The result is not kept with the run. %s.", str(error).partition(". ")[0])
        return evaluation
    return kept
