"""Measure aacpipe beside librosa and plain PyTorch, each side in a fresh process. See docs/performance.md."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread

import click
import numpy as np
import psutil
from workloads import as_wav, make_dataset, make_long_recording, sound

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")


def side(*arguments, environment=None):
    command = [sys.executable, Path(__file__).with_name("sides.py"), *map(str, arguments)]
    return json.loads(subprocess.check_output(command, env=os.environ | (environment or {})))


def command(*arguments, environment=None, until=None):
    """Run aacpipe, or `until` it says that. Return its seconds, and the peak of its processes' summed memory in MB."""
    start, peaks = time.perf_counter(), [0]
    words = [sys.executable, "-m", "aacpipe", *([] if until else ["-q"]), *map(str, arguments)]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE if until else None}
    process = psutil.Popen(words, env=os.environ | (environment or {}), text=True, **pipes)

    def watch():
        while process.returncode is None:
            with suppress(psutil.Error):
                peaks.append(sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            time.sleep(0.1)

    Thread(target=watch, daemon=True).start()
    if until and any(until in line for line in process.stderr):
        process.kill()
        process.wait()
    elif process.wait():
        raise click.ClickException(f"aacpipe {arguments} failed")
    return time.perf_counter() - start, max(peaks) / 1e6


def alternating(rounds, name, *arguments, **options):
    """Take turns, so that a change in the machine's pace hits both sides. Return each side's median round."""
    results = [[side(name, which, *arguments, **options) for which in ("plain", "ours")] for _ in range(rounds)]
    plain, ours = (
        sorted(each, key=lambda result: result["seconds"])[rounds // 2] for each in zip(*results, strict=True)
    )
    ratios = ", ".join(f"{a['seconds'] / b['seconds']:.1f}" for a, b in results)
    times = f"plain {plain['seconds'] * 1000:.1f} ms, ours {ours['seconds'] * 1000:.1f} ms"
    print(f"{name}: {times}, {plain['seconds'] / ours['seconds']:.1f}x (rounds: {ratios})")
    return plain, ours


class Bench:
    def __init__(self, folder, recording, clips, rounds, device, precision):
        self.folder, self.artifacts = folder, folder / "artifacts"
        self.recording, self.clips = recording, clips
        self.rounds, self.device, self.precision = rounds, device, precision

    def clotho_like(self):
        return make_dataset(self.folder / "data", sound(self.recording, 22), development=955, evaluation=1045)

    def prepared(self):
        for stage in ("extract", "build-vocab"):
            command(stage, self.clotho_like(), "--artifacts", self.artifacts)
        return self.artifacts

    def features(self):
        if self.clips:
            folder = as_wav(self.clips, self.folder / "real")
        else:
            folder = make_dataset(self.folder / "one", sound(self.recording, 22), development=1) / "development"
        sides = alternating(self.rounds, "features", folder, environment=ONE_THREAD)
        plain, ours = (np.array(each["values"]) for each in sides)
        print(
            f"  largest error within 80 dB of the peak: {np.abs(ours - plain)[plain > plain.max() - 80].max():.5f} dB"
        )

    def extract(self):
        dataset = self.clotho_like()
        plain = 2000 * side("librosa_under_joblib", dataset / "development")["seconds"]
        shutil.rmtree(self.artifacts, ignore_errors=True)
        seconds, memory = command("extract", dataset, "--artifacts", self.artifacts)
        print(
            f"extract, 2,000 clips: plain {plain:.0f} s, ours {seconds:.1f} s, {plain / seconds:.1f}x, {memory:.0f} MB"
        )

    def long(self):
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            make_long_recording(Path(folder, "long.wav"), sound(self.recording, 30), hours=3)
            seconds, memory = command("extract", folder, "--artifacts", Path(folder, "artifacts"))
        print(f"extract, one three-hour recording: {seconds:.1f} s, {memory:.0f} MB")

    def step(self):
        plain, ours = alternating(self.rounds, "training_step", self.prepared(), self.device, self.precision)
        print(f"  batch assembly: {ours['assembly'] * 1000:.1f} ms, {ours['assembly'] / ours['seconds']:.1%} of a step")
        gap = np.abs(np.divide(ours["losses"], plain["losses"]) - 1)
        print(f"  relative difference of the first five losses: {', '.join(f'{each:.0e}' for each in gap)}")

    def whisper(self):
        alternating(self.rounds, "whisper", environment=ONE_THREAD)

    def decode(self):
        command("train", "--max-steps", 1, "--artifacts", self.prepared())
        plain, ours = alternating(self.rounds, "decoding", self.artifacts, "model1")
        same = sum(a == b for a, b in zip(plain["captions"], ours["captions"], strict=True))
        print(f"  {same} of {len(plain['captions'])} captions are the same")


ROWS = ["features", "extract", "long", "step", "decode", "whisper"]


@click.command(help=__doc__)
@click.argument("rows", nargs=-1, type=click.Choice(ROWS))
@click.option("--folder", type=click.Path(path_type=Path), help="Keep the 4 GB of test audio here between runs.")
@click.option("--recording", type=click.Path(exists=True), help="Make the clips from this file, not from noise.")
@click.option("--clips", type=click.Path(exists=True, path_type=Path), help="Time features on these, as 16-bit WAV.")
@click.option("--rounds", default=3, show_default=True)
@click.option("--device", default="cpu", show_default=True, help="For the training step.")
@click.option("--precision", default="float32", show_default=True, help="For our side of the training step.")
def main(rows, folder, **options):
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(folder or Path(scratch), **options)
        bench.folder.mkdir(parents=True, exist_ok=True)
        for row in rows or ROWS:
            getattr(bench, row)()


if __name__ == "__main__":
    main()
