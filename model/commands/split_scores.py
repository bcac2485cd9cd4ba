"""The figures of `evaluate` on clips: by labels where the model and the clips have them, and by texts."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ...pipeline.base.tasks import CAPTIONING, Task
from ...pipeline.base.wording import aligned
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.corpora.label_sets import are_captioned, spelt_as
from ...pipeline.corpora.splits import split_roles
from ...pipeline.workspace.dataset import Dataset
from ..inference.descriptions import Description
from ..runs.evaluations import prediction_names, shown_metrics
from ..scoring.captions import Predictions, References, Scorer, score_baselines
from ..scoring.labels import describe_labels, main_scores, summarise_labels, verdict_on
from ..scoring.metric import METRICS, Metrics, figure, title
from ..scoring.official import OfficialScorer
from ..scoring.scores import PREDICTION_COLUMNS

if TYPE_CHECKING:
    from ..inference.captioner import Captioner

Described = Mapping[ClipId, Description]
Table = tuple[list[str], list[list[Any]]]  # a header and rows

_HAS_NO_LABELS = (
    "The clips have only labels, and this model keeps none, so its sentences are compared with the labels' words. "
    "That says little. A model that is trained on labels or on composed scenes now gets an accuracy."
)


class Scored(NamedTuple):
    summary: dict[str, Any]  # as --json prints it
    paragraphs: list[str]
    per_clip: Table | None = None


def paired(dataset: Dataset, captions: Mapping[ClipId, str]) -> tuple[Predictions, References]:
    """Return the predictions and references of the clips that have references, by the names that files give them."""
    texts = dataset.listing.texts
    names = {clip: name for clip, name in zip(captions, prediction_names(captions), strict=True) if texts[clip]}
    return {name: captions[clip] for clip, name in names.items()}, {name: texts[clip] for clip, name in names.items()}


def score_split(
    captioner: "Captioner",
    dataset: Dataset,
    split: str,
    described: Described,
    of_tokens: Metrics,
    official: OfficialScorer,
) -> Scored:
    """Score a split. `of_tokens` are shown beside the metrics of its texts."""
    truth, has_captions = _true_labels(captioner, dataset, described), _has_captions(dataset, described)
    by_text = _score_texts(captioner, dataset, split, described, of_tokens, official, warns=has_captions or not truth)
    if not truth:
        is_unfit = captioner.task is CAPTIONING and by_text.per_clip and not has_captions
        return by_text._replace(summary=by_text.summary | {"verdict": _HAS_NO_LABELS}) if is_unfit else by_text

    shows_texts = has_captions or bool(official.available)
    summary = _with_labels(by_text.summary, captioner, described, truth, has_captions=shows_texts)
    paragraphs = describe_labels(summary["labels"]) + (by_text.paragraphs if shows_texts else [])
    per_clip = _with_label_columns(by_text.per_clip or (list(PREDICTION_COLUMNS), []), described, truth)
    return Scored(summary | {"verdict": verdict_on(summary["labels"])}, paragraphs, per_clip)


def summarise_parts(
    captioner: "Captioner", dataset: Dataset, parts: Mapping[str, tuple[str, Described]]
) -> dict[str, dict[str, Any]]:
    """Score each dataset of a combination by itself, given its split and its clips."""
    summaries = {}
    for part, (split, described) in parts.items():
        predictions, references = paired(dataset, {clip: described[clip].guess for clip in described})
        truth, has_captions = _true_labels(captioner, dataset, described), _has_captions(dataset, described)
        if references:
            scorer = Scorer(references, captioner.task, warns=has_captions or not truth)
            summary = {"split": split, **scorer.score(predictions).as_json()}
            summaries[part] = _with_labels(summary, captioner, described, truth, has_captions=has_captions)
    return summaries


def describe_parts(task: Task, summaries: Mapping[str, Mapping[str, Any]]) -> str:
    parts = list(summaries.values())
    rows = [
        ["Each dataset", *summaries],
        ["split", *(part["split"] for part in parts)],
        [f"{task.item}s", *(f"{part['clips']:,}" for part in parts)],
    ]
    for metric in METRICS:
        cells = [figure(metric, part[metric]) if metric in shown_metrics(part) else "–" for part in parts]
        if set(cells) != {"–"}:
            rows.append([title(metric), *cells])
    return "\n".join(aligned(rows))


def _true_labels(captioner: "Captioner", dataset: Dataset, clips: Iterable[ClipId]) -> dict[ClipId, list[str]]:
    """Return the labels of the clips that have any, in the model's spelling. A model without labels gets none."""
    labels = dataset.listing.labels if captioner.labels else {}
    return spelt_as(captioner.labels, {clip: labels[clip] for clip in clips if clip in labels})


def _has_captions(dataset: Dataset, clips: Iterable[ClipId]) -> bool:
    return are_captioned({clip: dataset.listing.texts[clip] for clip in clips}, dataset.listing.labels)


def _with_labels(
    summary: dict[str, Any],
    captioner: "Captioner",
    described: Described,
    truth: Mapping[ClipId, list[str]],
    *,
    has_captions: bool,
) -> dict[str, Any]:
    """Add the labels' figures to a summary of the texts'. The main two also stand first among its metrics."""
    if not truth:
        return summary
    given = [described[clip].given_labels for clip in truth]
    labels = summarise_labels(given, list(map(set, truth.values())), captioner.labels)
    intervals = labels["intervals"] | summary.get("intervals", {})
    return {"labels": labels, **main_scores(labels), **summary, "intervals": intervals, "has_captions": has_captions}


def _with_label_columns(table: Table, described: Described, truth: Mapping[ClipId, list[str]]) -> Table:
    """Add the true and the given labels to each clip's scores, and a row for a labelled clip without references."""
    header, scored, rows = table[0], {row[0]: row for row in table[1]}, []
    for clip, name in zip(described, prediction_names(described), strict=True):
        if name in scored or clip in truth:
            row = scored.get(name) or [name, described[clip].guess, *[""] * (len(header) - 2)]
            rows.append(
                [*row, *(";".join(sorted(side)) for side in (truth.get(clip, ()), described[clip].given_labels))]
            )
    return [*header, "labels", "labels_predicted"], rows


def _score_texts(
    captioner: "Captioner",
    dataset: Dataset,
    split: str,
    described: Described,
    of_tokens: Metrics,
    official: OfficialScorer,
    *,
    warns: bool,
) -> Scored:
    """Score the texts. A captioner gets baselines too."""
    task = captioner.task
    predictions, references = paired(dataset, {clip: described[clip].guess for clip in described})
    if not references:
        summary: dict[str, Any] = {"clips": len(described), "verdict": ""}
        return Scored(summary, [f"The split has no {task.label}s to score against."])
    texts = {clip: texts for clip, texts in dataset.listing.texts.items() if texts}
    training_split = split_roles({clip[0] for clip in texts}).training
    training = {clip[1]: texts[clip] for clip in texts if clip[0] == training_split} if task is CAPTIONING else {}
    baselines = score_baselines(predictions, references, training) if training else None
    scores = Scorer(references, task, official, warns=warns).score(predictions, of_tokens)
    scores = replace(scores, missing=max(sum(clip[0] == split for clip in texts) - len(references), 0))

    summary, paragraphs, verdict = scores.as_json(), [scores.describe()], ""
    if baselines:
        summary["baselines"] = baselines.as_json()
        paragraphs.append(baselines.describe())
    are_varied = len(set(map(tuple, references.values()))) > 1  # or else CIDEr-D is 0, whatever is said
    if baselines and are_varied and summary["cider_d"] <= baselines.constant.corpus["cider_d"]:
        verdict = "The model is no better than one constant caption, so these scores don't show that it hears."
    elif summary.get("perplexity", 0) > (words := len(captioner.models[0].words)):
        verdict = f"The model is no better than chance: a uniform guess has a perplexity of {words:,}."
    return Scored(summary | {"verdict": verdict}, paragraphs, scores.as_table())
