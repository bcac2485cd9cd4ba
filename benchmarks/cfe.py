"""The CFE paper's two claims: faster iterations, and sharper attention, than its baselines have."""

import argparse
import statistics
import time
from pathlib import Path

import torch
from scipy.special import entr

import aacpipe
from aacpipe.model.commands.train_request import TrainRequest
from aacpipe.model.training.data import TrainingData
from aacpipe.model.training.group import Group
from aacpipe.model.training.learner import Learner, Start
from aacpipe.pipeline.base.devices import keep_freed_memory
from aacpipe.pipeline.workspace.workspace import Workspace


def speed(workspace, options):
    """Whole training steps. The presets take turns on the same batches, so the machine's drift touches all alike."""
    learners = {}
    for preset in options.names:
        config = TrainRequest(preset=preset, name="benchmark").plan(workspace, workspace.dataset()).config
        learners[preset] = Learner(
            Start.untrained(config, TrainingData.read(workspace.dataset(), config)),
            torch.device(options.device),
            Group(),
        )
    seconds = {preset: [] for preset in learners}
    for _ in range(1 + options.steps):
        for preset, learner in learners.items():
            batch, start = learner.batches.training_batch(learner.step, learner.group), time.perf_counter()
            learner.learn_from(batch)["loss"].item()
            seconds[preset].append(time.perf_counter() - start)
    first = seconds[options.names[0]][1:]
    for preset, (_, *own) in seconds.items():
        low, _, high = statistics.quantiles([mine / theirs for mine, theirs in zip(own, first, strict=True)])
        parameters = sum(each.numel() for each in learners[preset].network.parameters())
        print(
            f"{preset}: {parameters:,} parameters, {statistics.fmean(own):.3f} s a step, "
            f"{sum(own) / sum(first):.2f} times the first's (quartiles {low:.2f} to {high:.2f})"
        )


def entropy(workspace, options):
    """Of each head of the last layer, for each token of the validation references. Even attention has the most."""
    for run in options.names:
        captioner = aacpipe.load(run, artifacts=workspace.root, device=options.device)
        config = captioner.models[0].config
        data, found, most = TrainingData.read(workspace.dataset(), config), [], []
        for clip in data.validation:
            features = {config.features: data.features.frames(clip)}
            weights = captioner.attention(features, data.text.captions_of(clip)[0]).weights
            weights = weights.reshape(*weights.shape[:2], -1)
            found += entr(weights).sum(axis=2).mean(axis=0).tolist()
            most += [entr(1 / weights.shape[2]) * weights.shape[2]] * weights.shape[1]
        print(f"{run}: {statistics.fmean(found):.2f} nats, of at most {statistics.fmean(most):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("claim", choices=["speed", "entropy"])
    parser.add_argument("names", nargs="+", metavar="NAME", help="presets for speed, and runs for entropy")
    parser.add_argument("--artifacts", type=Path, default=Path("artifacts"))
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    keep_freed_memory()
    {"speed": speed, "entropy": entropy}[options.claim](Workspace(options.artifacts), options)


if __name__ == "__main__":
    main()
