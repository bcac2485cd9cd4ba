"""Both sides of each comparison. `python sides.py NAME ARGUMENT...` times one of them and prints JSON.

The plain sides are what a competent user of librosa or PyTorch would write. They get none of aacpipe's tuning.
"""

import json
import statistics
import sys
import time
from functools import partial
from itertools import pairwise
from pathlib import Path


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def librosa_features(path):
    import librosa
    import numpy as np

    spectrum = np.abs(librosa.stft(librosa.load(path, sr=22_050)[0], n_fft=4096, hop_length=2048))
    power = np.square([spectrum, *librosa.decompose.hpss(spectrum)])
    return librosa.power_to_db(librosa.feature.melspectrogram(S=power, sr=22_050, n_mels=64), top_db=None)


def features(side, folder):
    """Seconds a clip, over all of a folder's."""
    import aacpipe

    compute, repeats = (librosa_features, 1) if side == "plain" else (aacpipe.audio_features, 15)
    paths = sorted(Path(folder).iterdir())
    paths *= max(6 // len(paths), 1)
    result = compute(paths[0])
    passes = [sum(timed(compute, path)[0] for path in paths) for _ in range(repeats)]
    return {"seconds": statistics.median(passes) / len(paths), "values": result.tolist()}


def whisper(side):
    """Our side has merged_steps=2."""
    import numpy as np

    from aacpipe.pipeline.audio.decoding import audio_from_samples
    from aacpipe.pipeline.features.extractors import extractor_for
    from aacpipe.pipeline.features.pretrained import Pretrained

    extractor = extractor_for(
        Pretrained("hf:openai/whisper-tiny", merged_steps=1 if side == "plain" else 2).pinned(), "cpu"
    )
    samples = np.random.default_rng(0).normal(0, 0.1, 160_000)
    times = [timed(extractor.from_audio, audio_from_samples(samples, 16_000))[0] for _ in range(20)]
    return {"seconds": statistics.median(times)}


def librosa_under_joblib(folder):
    """Seconds a clip, once the workers are warm."""
    from joblib import Parallel, cpu_count, delayed

    def extract(paths):
        return Parallel(-1)(delayed(librosa_features)(path) for path in paths)

    paths = sorted(Path(folder).glob("*.wav"))[: 20 * cpu_count()]
    extract(paths[: 2 * cpu_count()])
    return {"seconds": timed(extract, paths)[0] / len(paths)}


def prepare(side):
    import torch

    from aacpipe.model.nets import convolution, ntt

    def textbook_block(self, images):
        return torch.nn.functional.max_pool2d(self.norm(self.convolution(images)).relu(), 2)

    if side == "plain":
        convolution.ConvBlock.forward = textbook_block
        ntt.in_cached_slices = lambda layers, images: layers(images)
        ntt.as_images = lambda spectrograms: spectrograms.transpose(1, 2).contiguous()
        torch.optim.AdamW = partial(lambda adamw, *args, fused, **kwargs: adamw(*args, **kwargs), torch.optim.AdamW)


def training_step(side, artifacts, device, precision):
    prepare(side)
    from aacpipe.model.config.settings import Config, TrainingSettings
    from aacpipe.model.training.data import TrainingData
    from aacpipe.model.training.group import Group
    from aacpipe.model.training.learner import Learner, Start
    from aacpipe.pipeline.base.devices import choose_device, keep_freed_memory
    from aacpipe.pipeline.workspace.workspace import Workspace

    if side == "ours":
        keep_freed_memory()  # as the command line does
    config = Config(training=TrainingSettings(precision="float32" if side == "plain" else precision))
    data = TrainingData.read(Workspace(Path(artifacts)).dataset(), config)
    learner = Learner(Start.untrained(config, data), choose_device(device), Group())
    assembly, steps, losses = [], [], []
    for _ in range(100 if device != "cpu" else 7 if side == "plain" else 20):
        seconds, batch = timed(learner.batches.training_batch, learner.step, learner.group)
        assembly.append(seconds)
        seconds, loss = timed(lambda batch: learner.learn_from(batch)["loss"].item(), batch)
        steps.append(seconds)
        losses.append(loss)
    return {"seconds": statistics.median(steps[2:]), "assembly": statistics.median(assembly[2:]), "losses": losses[:5]}


def one_at_a_time(model, clip):
    """The same search as aacpipe's, with only a hypothesis's five crops batched."""
    import torch

    from aacpipe.model.inference.architectures import crop_starts
    from aacpipe.model.training.batches import stack_padded
    from aacpipe.pipeline.text.vocabulary import BOS, EOS, PAD, UNK

    crops = [clip[start : start + 216] for start in crop_starts(len(clip), 216, 5)]
    alive, finished = [(0.0, (BOS,), model.network.start(*stack_padded(crops, 216)))], []
    for length in range(1, 21):
        candidates = []
        for score, tokens, state in alive:
            each_crop, state = model.network.step(torch.full([len(crops)], tokens[-1]), state)
            mean = each_crop.mean(dim=0)
            repeats = [second for first, second in pairwise(tokens) if first == tokens[-1]]
            mean[[PAD, BOS, UNK, *repeats] + [EOS] * (length == 1)] = -torch.inf
            gains, following = (part.tolist() for part in mean.topk(6))
            candidates += [
                (score + gain, (*tokens, token), state) for gain, token in zip(gains, following, strict=True)
            ]
        candidates.sort(key=lambda candidate: -candidate[0])
        finished += [(score / length, tokens[1:-1]) for score, tokens, _ in candidates[:5] if tokens[-1] == EOS]
        alive = [candidate for candidate in candidates if candidate[1][-1] != EOS][:5]
        if finished and max(finished)[0] >= alive[0][0] / 20:
            break
    else:
        finished += [(score / 20, tokens[1:]) for score, tokens, _ in alive]
    return " ".join(model.words[token] for token in max(finished)[1])


def decoding(side, artifacts, run):
    """Seconds a clip. The plain side is timed on a sample."""
    prepare(side)
    import torch

    import aacpipe

    captioner, store = aacpipe.load(run, artifacts=artifacts, device="cpu"), aacpipe.open_features(artifacts)
    [model], clips = captioner.models, [store.frames(clip) for clip in store if clip[0] == "evaluation"]

    @torch.inference_mode()
    def decode(clips):
        if side == "plain":
            return [one_at_a_time(model, clip) for clip in clips]
        return list(captioner.caption_features({model.config.features: clip} for clip in clips))

    decode(clips[:2])
    seconds, captions = timed(decode, clips[:100] if side == "plain" else clips)
    return {"seconds": seconds / len(captions), "captions": captions[:100]}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
