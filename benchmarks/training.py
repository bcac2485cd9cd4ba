"""The CPU time to train a model, and its quality on validation, beside an earlier commit's. See docs/performance.md.

Both sides run at once on one thread each, so that a change in the machine's pace hits both. This checkout trains with
one seed after another until the earlier commit is done.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import click
import numpy as np
from commands import checked_out
from dubbed import SBERT, caption_metrics, captions_by_clip
from esc import labels_by_phrase, labels_in, naming_f1, recordings, write_labels
from speed import ONE_THREAD

import aacpipe
from aacpipe.model.scoring.captions import Scorer
from aacpipe.model.scoring.metric import RANDOMISATION_TRIALS, Metric, randomisation_p_values
from aacpipe.model.scoring.official import OfficialOptions
from aacpipe.pipeline.base.tasks import CAPTIONING
from aacpipe.pipeline.corpora.captions import read_predictions

PHRASES = Path(__file__).resolve().with_name("esc10_phrases.csv")


def cpu_minutes(folder, environment, *arguments):
    """Run a command with the artifacts in `folder`, and return its time."""
    words = [sys.executable, "-m", "aacpipe", "-q", *map(str, arguments), "-j1", f"--artifacts={folder / 'artifacts'}"]
    process = subprocess.Popen(words, env=os.environ | ONE_THREAD | environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"aacpipe {arguments} failed")
    return (usage.ru_utime + usage.ru_stime) / 60


class Captions:
    """`run` on the dataset of dubbed.py. YAMNet's embeddings are stored beforehand, and that is not timed."""

    def __init__(self, folder, dataset, yamnet):
        self.dataset, self.preset, self.features = dataset, "pretrained" if yamnet else "compact", []
        self.references = captions_by_clip(dataset, "validation")
        if yamnet:  # as arrays, since an earlier commit may not know ONNX
            cpu_minutes(folder, {}, "extract", dataset, f"--features=onnx:{yamnet}")
            for (split, name), array in aacpipe.open_features(folder / "artifacts").items():
                (folder / "embeddings" / split).mkdir(parents=True, exist_ok=True)
                np.save(folder / "embeddings" / split / Path(name).with_suffix(".npy"), array.transpose(0, 2, 1))
            self.features = [f"--features=npy:{folder / 'embeddings'}", "--set=frame_seconds=0.48"]

    def train(self, folder, environment, seed):
        if self.features:
            cpu_minutes(folder, environment, "extract", self.dataset, *self.features)
        options = f"--preset={self.preset}", f"--seed={seed}", *self.features
        return cpu_minutes(folder, environment, "run", self.dataset, *options)

    def metrics(self, folder, _earlier):
        cpu_minutes(folder, {}, "evaluate", f"--run={self.preset}", "--split=validation", "-o", folder / "said.csv")
        said = dict(read_predictions(folder / "said.csv"))
        usual, _ = Scorer(self.references, CAPTIONING, OfficialOptions(sbert=SBERT)).measure(said)
        more = caption_metrics([said[name] for name in self.references], self.references.values())
        return {name: usual[name] for name in ("cider_d", "sbert_sim")} | more


class Labels:
    """`compose` and `run` on ESC-10. Every model is scored on the earlier commit's validation scenes."""

    def __init__(self, folder, dataset):
        sounds = recordings(dataset)
        self.table = write_labels(folder, sounds)
        self.phrases = labels_by_phrase({label for _, label, _ in sounds}, PHRASES)

    def train(self, folder, environment, seed):
        minutes = cpu_minutes(folder, environment, "compose", self.table, folder / "scenes", f"--phrases={PHRASES}")
        return minutes + cpu_minutes(
            folder, environment, "run", folder / "scenes", "--preset=compact", f"--seed={seed}"
        )

    def metrics(self, folder, earlier):
        scenes = json.loads((earlier / "scenes/manifest.json").read_text())["scenes"]
        scenes = [scene for scene in scenes if scene["file_name"].startswith("validation/")]
        model = aacpipe.load("compact", artifacts=folder / "artifacts")
        captions = model.caption([earlier / "scenes" / scene["file_name"] for scene in scenes], min_confidence=0)
        said = [labels_in(caption, self.phrases) for caption in captions]
        there = [[sound["labels"][0] for sound in scene["sounds"]] for scene in scenes]
        in_order = Metric.mean_of([named == heard for named, heard in zip(said, there, strict=True)])
        return {"naming_f1": naming_f1(said, there), "all_in_order": in_order}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path, resolve_path=True))
@click.argument("dataset", type=click.Path(path_type=Path, resolve_path=True, exists=True))
@click.option("--labels", is_flag=True, help="DATASET is ESC-10, and not the work of dubbed.py.")
@click.option("--yamnet", type=click.Path(exists=True), help="Train `pretrained`, on the embeddings of this ONNX file.")
@click.option("--commit", default="2c608ab", show_default=True)
def main(folder, dataset, labels, yamnet, commit):
    if folder.exists() and any(folder.iterdir()):
        raise click.UsageError("FOLDER must be new or empty, since a stage that is reused would take no time.")
    folder.mkdir(parents=True, exist_ok=True)
    work, earlier = Labels(folder, dataset) if labels else Captions(folder, dataset, yamnet), folder / "then"
    minutes = {}
    with ThreadPoolExecutor(1) as thread:
        then = thread.submit(work.train, earlier, checked_out(commit, folder), 0)
        for seed in count():
            minutes[folder / f"seed{seed}"] = work.train(folder / f"seed{seed}", {}, seed)
            if then.done():
                break
    theirs = work.metrics(earlier, earlier)
    figures = ", ".join(f"{name} {metric.corpus:.3f}" for name, metric in theirs.items())
    print(f"{commit}: {then.result():.2f} minutes, {figures}")
    for place, taken in minutes.items():
        ours = work.metrics(place, earlier)
        chances = randomisation_p_values(ours, theirs, RANDOMISATION_TRIALS)
        figures = ", ".join(f"{name} {metric.corpus:.3f} (p = {chances[name]:.3f})" for name, metric in ours.items())
        print(f"{place.name}: {taken:.2f} minutes, {then.result() / taken:.2f}x, {figures}")


if __name__ == "__main__":
    main()
