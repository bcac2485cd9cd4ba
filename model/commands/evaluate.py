"""The `evaluate` stage: decode a split from its stored features, and score it."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...pipeline.base.content_keys import key_of_file
from ...pipeline.base.errors import AacpipeError, suggestion
from ...pipeline.base.progress import progress_bar
from ...pipeline.base.tasks import CAPTIONING, Task
from ...pipeline.base.wording import counted
from ...pipeline.corpora.corpus import ClipId
from ...pipeline.corpora.splits import named_split, split_roles
from ...pipeline.features.settings import FeatureSettings
from ...pipeline.freshness import Freshness, require_fresh
from ...pipeline.store.artifacts import Artifacts
from ...pipeline.store.features import FeatureSet, StoredFeatures
from ..runs.evaluations import SavedEvaluation, bias_of, predictions_file
from ..runs.run import Fingerprints, Run, RunRecord, find_model_file
from ..scoring.baselines import Baselines, score_baselines
from ..scoring.captions import score_captions
from ..scoring.files import refuse_caption_metrics, write_clip_scores, write_predictions
from ..scoring.official import Official, OfficialScorer
from ..scoring.scores import Scores
from ..scoring.transcripts import score_transcripts

if TYPE_CHECKING:
    from ..inference.captioner import Captioner, ClipFeatures

log = logging.getLogger(__name__)

HELD_OUT = "held-out"  # stands for the validation clips that a run took from its training split


@dataclass(frozen=True)
class Evaluation:
    runs: Sequence[str]
    split: str
    predictions: dict[str, str]
    scores: Scores | None  # None for a split without captions
    baselines: Baselines | None
    saved_to: Path | None
    task: Task
    bias: str  # why the scores may mislead, as `bias_of` words it for the first run that has a reason

    def as_json(self) -> dict[str, Any]:
        summary = self.scores.as_json() if self.scores else {"clips": len(self.predictions)}
        summary |= {"baselines": self.baselines.as_json()} if self.baselines else {}
        return summary | {
            "runs": list(self.runs),
            "task": self.task.name,
            "split": self.split,
            "predictions": self.saved_to and str(self.saved_to),
        }

    def describe(self) -> str:
        who = f"Run '{self.runs[0]}'" if len(self.runs) == 1 else f"Ensemble of {len(self.runs)} runs"
        scores = self.scores.describe() if self.scores else f"The split has no {self.task.label}s to score against."
        parts = [f"{who} on '{self.split}':\n{scores}"]
        if self.baselines:
            parts.append(self.baselines.describe())
        if self.saved_to:
            parts.append(f"Predictions are in {self.saved_to}.")
        return "\n\n".join(parts)


def evaluate(
    artifacts: Artifacts,
    runs: Sequence[str],
    *,
    split: str | None = None,
    output: Path | None = None,
    per_clip: Path | None = None,
    decoding: Sequence[str] = (),
    official: Official = None,
    with_baselines: bool = True,
    device: str = "auto",
) -> Evaluation:
    """Several runs make an ensemble. A lone run, decoded by its own settings, keeps the result in its folder."""
    from ..inference.loading import load

    scorer = OfficialScorer.of(official)  # names what is missing before the decoding starts
    model_files = [find_model_file(artifacts, run) for run in runs]
    model_key = key_of_file(model_files[0])
    records = [Run(path.parent).read() for path in model_files]
    captioner = load(runs, artifacts=artifacts.root, device=device).with_decoding(decoding)
    refuse_caption_metrics(captioner.task, official)
    freshness = require_fresh(artifacts, captioner.feature_settings, text=None)
    stores = {kind: StoredFeatures(FeatureSet(artifacts, kind.name)) for kind in captioner.feature_settings}
    captions = freshness.current_captions()
    usable = [clip for clip in captions if all(clip in store for store in stores.values())]
    split = named_split(split, {clip[0] for clip in captions}) if split else default_split(usable, captions, records[0])
    clips = _clips_of(split, usable, captions, records[0], captioner.task)
    bias = _warn_of_bias(dict(zip(runs, records, strict=True)), clips, freshness)

    names = _prediction_names(clips)
    named = dict(zip(names.values(), _decoded(captioner, stores, clips), strict=True))
    own = _run_to_keep_result(artifacts, model_files) if not decoding else None
    saved_to = [path for path in (own and predictions_file(own, split), output) if path]
    for path in saved_to:
        write_predictions(path, named)

    scores = baselines = None
    if references := {names[clip]: captions[clip] for clip in clips if captions[clip]}:
        unscored = sum(clip[0] == split and bool(texts) for clip, texts in captions.items()) - len(references)
        if captioner.task is CAPTIONING:
            scores = score_captions(named, references, official=scorer)
            baselines = _baselines(named, references, captions) if with_baselines else None
        else:
            scored = _features(stores, [clip for clip in clips if captions[clip]])
            token_sums = captioner.token_sums(scored, [texts[0] for texts in references.values()])
            scores = score_transcripts(captioner.task, named, references, token_sums=token_sums)
        scores = replace(scores, missing=max(unscored, 0))
        if per_clip:
            write_clip_scores(per_clip, scores)
    shown = saved_to[-1] if saved_to else None
    evaluation = Evaluation(runs, split, named, scores, baselines, shown, captioner.task, bias)
    if own:
        inputs = Fingerprints.current(freshness, captioner.feature_settings[0], {clip[0] for clip in clips})
        kept = replace(evaluation, saved_to=saved_to[0])
        SavedEvaluation(split, model_key, inputs, kept.as_json(), kept.describe(), artifacts.dataset_name, bias).write(
            own
        )
    return evaluation


def _warn_of_bias(records: Mapping[str, RunRecord | None], clips: list[ClipId], freshness: Freshness) -> str:
    biases = {run: bias for run, record in records.items() if record and (bias := bias_of(record, clips, freshness))}
    for run, bias in biases.items():
        log.warning("The run '%s' %s", run, bias)
    return next(iter(biases.values()), "")


def _features(stores: Mapping[FeatureSettings, StoredFeatures], clips: list[ClipId]) -> Iterator["ClipFeatures"]:
    return ({kind: store.frames(clip) for kind, store in stores.items()} for clip in clips)


def _decoded(
    captioner: "Captioner", stores: Mapping[FeatureSettings, StoredFeatures], clips: list[ClipId]
) -> list[str]:
    predictions = []
    with progress_bar("Decoding", len(clips), unit=captioner.task.item) as bar:
        for caption in captioner.caption_features(_features(stores, clips)):
            predictions.append(caption)
            bar.update()
    return predictions


def _baselines(
    predictions: Mapping[str, str], references: Mapping[str, Sequence[str]], captions: Mapping[ClipId, Sequence[str]]
) -> Baselines | None:
    training_split = split_roles({clip[0] for clip in captions}).training
    training = {clip[1]: texts for clip, texts in captions.items() if clip[0] == training_split and texts}
    return score_baselines(predictions, references, training) if training else None


def _run_to_keep_result(artifacts: Artifacts, model_files: Sequence[Path]) -> Run | None:
    """Only a lone run of these artifacts is written to; one that was given by path may be someone else's."""
    run = Run(artifacts.runs / model_files[0].absolute().parent.name)
    return run if [path.resolve() for path in model_files] == [run.model_file.resolve()] else None


def default_split(
    usable: Collection[ClipId], captions: Mapping[ClipId, Sequence[str]], record: RunRecord | None
) -> str:
    """The test split, or else the best stand-in for one, among those with audio and captions."""
    splits = sorted({clip[0] for clip in usable if captions[clip]})
    roles = split_roles(splits)
    held_out = HELD_OUT if record and set(record.held_out) & set(usable) else None
    chosen = roles.test or roles.validation or held_out or roles.training or next(iter(splits), None)
    if chosen is None:
        raise AacpipeError("No clip has both captions and usable audio. Name a split with --split to only decode it.")
    return chosen


def _clips_of(
    split: str, usable: list[ClipId], listed: Collection[ClipId], record: RunRecord | None, task: Task
) -> list[ClipId]:
    known = {clip[0] for clip in listed}
    held_out = set(record.held_out) if record else set()
    offered = known | ({HELD_OUT} if held_out else set())
    if split not in offered:
        raise AacpipeError(f"The dataset has no split '{split}' with {task.inputs}. {suggestion(split, offered)}")
    clips = [clip for clip in usable if (clip[0] == split if split in known else clip in held_out)]
    if not clips:
        raise AacpipeError(f"No {task.item} of '{split}' has usable {task.inputs}. `aacpipe check` tells why.")
    if lacking := split in known and sum(clip[0] == split for clip in listed) - len(clips):
        log.warning("Leaving out %s of '%s' without usable %s.", counted(lacking, task.item), split, task.inputs)
    return clips


def _prediction_names(clips: Sequence[ClipId]) -> dict[ClipId, str]:
    """The names as the table spells them, unless pooled splits make two of them alike."""
    distinct = len({name for _, name in clips}) == len(clips)
    return {clip: clip[1] if distinct else "/".join(clip) for clip in clips}
