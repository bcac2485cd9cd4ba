"""Time whole commands of this checkout, in turns with those of any --commit. See docs/performance.md."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import click
from speed import ONE_THREAD, command, side
from workloads import as_wav, make_large_dataset

from aacpipe.pipeline.corpora.audio_files import find_audio

CHECKOUT = Path(__file__).resolve().parents[1]


def checked_out(commit, folder):
    """The environment under which `aacpipe` is that commit."""
    (package := folder / commit / "aacpipe").mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit], cwd=CHECKOUT)
    subprocess.run(["tar", "-x", "-C", package], input=archive, check=True)
    return {"PYTHONPATH": str(package.parent)}


class Bench:
    def __init__(self, folder, commit, rounds, clips, dataset):
        self.folder, self.rounds, self.clips, self.dataset = folder, rounds, clips, dataset
        self.environments = ({"then": checked_out(commit, folder)} if commit else {}) | {"now": {}}

    def run(self, which, artifacts, *arguments, **options):
        folder = self.folder / f"{artifacts}-{which}"
        return command(*arguments, "--artifacts", folder, environment=self.environments[which], **options)

    def compare(self, title, measure):
        """`measure` gives a side's seconds, and perhaps its megabytes. Each side's median round is shown."""
        results = [[measure(which) for which in self.environments] for _ in range(self.rounds)]
        medians = [sorted(each)[self.rounds // 2] for each in zip(*results, strict=True)]
        shown = [
            f"{which} {seconds:.3g} s" + "".join(f", {each:.0f} MB" for each in rest)
            for which, (seconds, *rest) in zip(self.environments, medians, strict=True)
        ]
        if len(medians) > 1:
            rounds = ", ".join(f"{then[0] / now[0]:.2f}" for then, now in results)
            shown.append(f"{medians[0][0] / medians[1][0]:.2f}x (rounds: {rounds})")
        print(f"{title}: {'; '.join(shown)}", flush=True)

    def features(self):
        folder = as_wav(self._dataset(), self.folder / "wav")

        def measure(which):
            return [side("features", "ours", folder, environment=self.environments[which] | ONE_THREAD)["seconds"]]

        self.compare("features of a clip, on one thread", measure)

    def cold(self):
        oldest = next(iter(self.environments))  # whose model every side can open
        self.run(oldest, "own", "run", self._dataset(), "--preset=compact", "--max-steps=160")
        run, clip = self.folder / f"own-{oldest}/runs/compact", min(find_audio(self.dataset))
        for which in self.environments:  # which fills numba's cache
            self.run(which, "own", "caption", clip, "--run", run)
        self.compare("one caption", lambda which: self.run(which, "own", "caption", clip, "--run", run))
        imports = []
        for _ in range(self.rounds):
            began = time.perf_counter()
            subprocess.run([sys.executable, "-c", "import torch"], check=True)
            imports.append(time.perf_counter() - began)
        print(f"  python -c 'import torch': {statistics.median(imports):.2f} s")

    def large(self):
        if not (self.folder / "large/data/captions.csv").exists():
            make_large_dataset(self.folder / "large", self.clips)
            time.sleep(2)  # a file that was written a moment ago may still change, and is not trusted
        data = self.folder / "large/data"
        for which in self.environments:
            self.run(which, "large", "extract", data)

        def anew(which, pattern, *arguments, **options):
            for each in list((self.folder / f"large-{which}").glob(pattern)):
                shutil.rmtree(each)
            return self.run(which, "large", *arguments, **options)

        self.compare("build-vocab", lambda which: anew(which, "**/text", "build-vocab"))
        self.compare("extract with nothing to do", lambda which: anew(which, "runs", "extract"))
        self.compare("status", lambda which: self.run(which, "large", "status"))
        train = "train", "--preset=compact"
        self.compare("train, to its first step", lambda which: anew(which, "runs", *train, until="Training 'compact'"))
        files = data.with_name("predictions.csv"), data / "captions.csv"
        self.compare("score", lambda which: command("score", *files, environment=self.environments[which]))

    def _dataset(self):
        if not self.dataset:
            raise click.UsageError("This row needs --dataset.")
        return self.dataset


ROWS = ["features", "cold", "large"]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path, resolve_path=True))
@click.argument("rows", nargs=-1, type=click.Choice(ROWS))
@click.option("--commit", help="An earlier one to compare with.")
@click.option("--dataset", type=click.Path(path_type=Path, resolve_path=True), help="For features and cold.")
@click.option("--clips", default=200_000, show_default=True, help="Of the large dataset, which takes 5 GB in FOLDER.")
@click.option("--rounds", default=3, show_default=True)
def main(folder, rows, **options):
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    bench = Bench(folder, **options)
    for row in rows or ROWS:
        getattr(bench, row)()


if __name__ == "__main__":
    main()
