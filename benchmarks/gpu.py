"""Check a device against the CPU, and time each preset's step on it. It takes under five minutes.

It makes its own small artifacts, and runs in a bare checkout that has only torch, h5py, numpy and click.
The exit code is 1 if the device's losses, gradients or predicted tokens differ from the CPU's.
"""

import hashlib
import logging
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import click
import numpy as np
import torch

# Training draws progress bars and names shards with these two, which such a machine may lack.
if not find_spec("tqdm"):
    sys.modules["tqdm"] = MagicMock(__spec__=ModuleSpec("tqdm", None))
if not find_spec("xxhash"):
    digest = partial(hashlib.blake2b, digest_size=16)
    sys.modules["xxhash"] = SimpleNamespace(xxh3_128=digest, xxh3_128_hexdigest=lambda data: digest(data).hexdigest())
if not find_spec("aacpipe"):
    spec = spec_from_file_location("aacpipe", Path(__file__).resolve().parents[1] / "__init__.py")
    sys.modules["aacpipe"] = module_from_spec(spec)

from aacpipe.model.config.preset_files import preset_values
from aacpipe.model.config.settings import Config
from aacpipe.model.inference.captioner import Captioner
from aacpipe.model.training.data import TrainingData
from aacpipe.model.training.group import Group
from aacpipe.model.training.learner import Learner, Start
from aacpipe.pipeline.base.devices import choose_device, keep_freed_memory
from aacpipe.pipeline.base.errors import AacpipeError
from aacpipe.pipeline.base.settings import build, merge
from aacpipe.pipeline.base.tasks import TEXT_VERSION
from aacpipe.pipeline.features.image import packed_image
from aacpipe.pipeline.features.kinds import features_from
from aacpipe.pipeline.features.text import packed_text
from aacpipe.pipeline.store.artifacts import Artifacts
from aacpipe.pipeline.store.datasets import DatasetRecord
from aacpipe.pipeline.store.features import IndexEntry
from aacpipe.pipeline.store.listings import Listing
from aacpipe.pipeline.store.text import write_tables
from aacpipe.pipeline.text.ragged import Ragged
from aacpipe.pipeline.text.tables import TextTables
from aacpipe.pipeline.text.vocabulary import SPECIAL_WORDS
from aacpipe.pipeline.workspace.dataset import Dataset

PRESETS = ["model1", "model3", "model5", "compact", "pretrained", "cfe-speech", "cfe-translation", "cfe-latex"]
CLIPS, WORDS, KEYWORDS = 128, 2144, 421  # the vocabularies are the NTT paper's
TOLERANCE = 0.01  # a rounding error that changes the winner of a max-pooling moves a gradient
CPU = torch.device("cpu")


def random_input(config, random):
    """Audio is 22 s long, speech 4 s."""
    features, medium = config.features, config.task.medium
    if medium == "text":
        return packed_text(" ".join(f"w{word}" for word in random.integers(4, WORDS, 12)))
    if medium == "image":
        return packed_image(random.random((32, 192), np.float32))
    shape = {"hf": (4, 384), "logmel-hpss": (3, 64)}.get(features.family, (1, 40))
    seconds = 4 if config.task.name == "speech" else 22
    return random.normal(-40, 10, (round(seconds / features.seconds_a_frame), *shape))


def random_tables(config, random):
    """Five captions a clip, of 8 to 15 words."""
    words, captions = [*SPECIAL_WORDS, *(f"w{word}" for word in range(4, WORDS))], 5 * CLIPS
    tokens = Ragged.of((random.integers(4, WORDS, random.integers(8, 16)) for _ in range(captions)), np.int32)

    keywords = KEYWORDS if config.text.tokens == "words" else 0

    def some(rows, of):
        return Ragged.of((random.permutation(of)[:5] for _ in range(rows)), np.int32)

    return TextTables(
        *(config.text, TEXT_VERSION, config.task.medium, words, np.full(WORDS, 1 / WORDS)),
        keywords=words[4:][:keywords],
        caption_keyword_prior=np.full(keywords, 5 / KEYWORDS),
        meta_keyword_prior=np.full(keywords, 5 / KEYWORDS),
        cooccurrence=some(keywords, WORDS),
        keyword_forms=[],
        keyword_of_form=np.zeros(0, np.int32),
        clip_split=["train"] * CLIPS,
        clip_name=list(map(str, range(CLIPS))),
        clip_digest=[""] * CLIPS,
        clip_probability=np.full(CLIPS, 1 / CLIPS),
        clip_captions=Ragged.cut(np.arange(captions), [5] * CLIPS),
        meta_keywords=some(CLIPS, keywords),
        caption_text=[" ".join(words[word] for word in own) for own in tokens],
        caption_length=tokens.lengths,
        caption_probability=np.full(captions, 0.2),
        caption_tokens=tokens,
        caption_keywords=some(captions, keywords),
        replacement_weights=tokens.holding(np.ones(len(tokens.values), np.float32)),
        source_words=words if config.task.medium == "text" else [],
    )


def stored_data(folder, config):
    dataset = Dataset(Artifacts(folder), DatasetRecord("random"), Listing(), AacpipeError("It has no files."))
    random = np.random.default_rng(0)
    feature_set = dataset.feature_set(config.features.name)
    with feature_set.writer(config.features) as writer:
        for clip in range(CLIPS):
            writer.add(str(clip), random_input(config, random))
    entries = {("train", key): IndexEntry(key, at) for key, at in feature_set.stored_arrays().items()}
    feature_set.write_index(entries, config.features)
    write_tables(dataset.text.path, random_tables(config, random))
    return TrainingData.as_stored(dataset, config)


def config_of(preset, **changes):
    values = merge(preset_values(preset), changes)
    text = features_from(values.get("features", {}), preset).task.text
    tokens = {"tokens": "spaces"} if text.tokens != "words" else {}  # the made-up words have no pieces
    return build(Config, merge(values, {"text": tokens}), origin=preset)


def outputs(config, data, device):
    """Of the untrained network: a batch's losses and gradients, and what it foresees for a clip, token by token."""
    learner = Learner(Start.untrained(config, data), device, Group())
    model, [batch] = learner.model, learner.batches.training_batch(0, Group())
    losses = learner.network(batch.to(device), 0, learner.loss_tables, config.loss)
    losses["loss"].backward()
    gradients = [each.grad.flatten() for each in learner.network.parameters() if each.grad is not None]
    model.network.eval()
    captioner, clips = Captioner([model]), [{config.features: data.features.frames(data.training[0])}]
    list(Captioner([model], replace(config.decoding, beam=2)).caption_features(clips))
    with torch.inference_mode():
        [(_, [decoder])] = captioner.encoded(clips)
        foreseen = torch.cat([decoder.advance(torch.tensor([token])) for token in (1, 7, 9)])
    found = torch.stack(list(losses.values())), torch.cat(gradients), foreseen - foreseen.mean()
    return [each.detach().cpu() for each in found]


def seconds_a_step(config, data, device, seconds):
    """With its batch's assembly, as in training."""
    learner = Learner(Start.untrained(config, data), device, Group())
    with closing(learner.batches_until(10**6)) as batches:
        for _ in range(3):
            learner.learn_from(next(batches))["loss"].item()
        began, first = time.perf_counter(), learner.step
        while time.perf_counter() - began < seconds:
            loss = learner.learn_from(next(batches))["loss"]
        if not loss.isfinite().item():
            raise ArithmeticError("the loss is not finite")
        return (time.perf_counter() - began) / (learner.step - first)


def report_on(preset, folder, device, seconds):
    exact = config_of(preset, network={"dropout": 0, "input_dropout": 0}, training={"batch_size": 8})
    data = stored_data(folder, exact)
    torch.backends.cudnn.allow_tf32 = False
    pairs = zip(outputs(exact, data, device), outputs(exact, data, CPU), strict=True)
    torch.backends.cudnn.allow_tf32 = True  # as in training
    gaps = [float((ours - plain).norm() / plain.norm()) for ours, plain in pairs]
    print(f"{preset}: losses, gradients and decoding differ by {', '.join(f'{gap:.0e}' for gap in gaps)}", flush=True)
    for precision in ("float32", "bf16") if device.type == "cuda" else ("float32",):
        pace = seconds_a_step(config_of(preset, training={"precision": precision}), data, device, seconds)
        print(f"  {precision}: {pace * 1000:.1f} ms a step, or {pace * 24_000 / 60:.1f} min for 24,000", flush=True)
    return all(gap < TOLERANCE for gap in gaps)


@click.command(help=__doc__)
@click.argument("presets", nargs=-1)
@click.option("--device", default="cuda", show_default=True)
@click.option("--seconds", default=5.0, show_default=True, help="To time each preset in each precision.")
def main(presets, device, seconds):
    keep_freed_memory()
    logging.getLogger("aacpipe").setLevel(logging.ERROR)  # an untrained network's output is cut off, of course
    device, failed = choose_device(device), []
    print(f"torch {torch.__version__} on {torch.cuda.get_device_name(device) if device.type == 'cuda' else device}")
    for preset in presets or PRESETS:
        with tempfile.TemporaryDirectory() as folder:
            try:
                if not report_on(preset, Path(folder), device, seconds):
                    failed.append(preset)
            except Exception as error:  # the other presets still get their turn
                sys.excepthook(type(error), error, error.__traceback__)
                failed.append(preset)
    if failed:
        raise click.ClickException(f"These failed, or differ from the CPU: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
