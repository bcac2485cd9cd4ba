"""What a few recordings teach a model, and what it forgets. The origin is a run or an export that knows ESC-10.

Settings were chosen with --fold 4. No recording of the fold that is scored is ever shown to a model.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from esc import labels_in, recordings
from listening import LABELS, PHRASES

import aacpipe
from aacpipe.model.inference.descriptions import USUAL
from aacpipe.pipeline.tables.formats import write_table

NEW_WORDS = {"dog_bark": "a terrier yaps", "rooster": "a bantam greets the dawn"}


class Bench:
    def __init__(self, options, folder):
        self.options, self.folder, self.origin = options, folder, aacpipe.load(options.origin)
        self.old, self._features = recordings(options.esc10), {}
        self.new = [sound for sound in recordings(options.esc50) if sound[1] not in LABELS]

    def shown(self, sounds, label, count):
        folds = {"1", "3", "4"} - {self.options.fold}
        return sorted(file for fold, own, file in sounds if own == label and fold in folds)[:count]

    def said(self, model, sounds):
        """Each scored recording's label and caption, as `caption` gives it."""
        scored = [(label, file) for fold, label, file in sounds if fold == self.options.fold]
        for key in {(model.feature_settings[0], file) for _, file in scored} - self._features.keys():
            self._features[key] = model.features_of(key[1])
        described = model.describe_features((self._features[model.feature_settings[0], f] for _, f in scored), USUAL)
        return [(label, each.caption) for (label, _), each in zip(scored, described, strict=True)]

    def kept(self, model, besides=()):
        """The share of the old sounds' recordings whose caption names just their sound."""
        said = self.said(model, [sound for sound in self.old if sound[1] not in besides])
        return np.mean([labels_in(caption, PHRASES) == [label] for label, caption in said])

    def tuned(self, column, rows, **settings):
        """The fine-tuned model, and the CPU seconds that it took."""
        folder, began = Path(tempfile.mkdtemp(dir=self.folder)), time.process_time()
        write_table(folder / "rows.csv", ["file_name", column], rows)
        artifacts = self.options.artifacts or folder / "artifacts"
        options = {"name": "tuned", "restart": True, "settings": settings, "artifacts": artifacts, "quiet": True}
        aacpipe.run(folder / "rows.csv", init=self.options.origin, **options)
        return aacpipe.load("tuned", artifacts=artifacts), time.process_time() - began


def sounds(bench):
    """Teach five recordings of one class that ESC-10 lacks, for each such class in turn."""
    before, rows = bench.kept(bench.origin), {}
    for label in bench.options.classes or sorted({label for _, label, _ in bench.new}):
        model, seconds = bench.tuned("label", [[file, label] for file in bench.shown(bench.new, label, 5)])
        said = [(own == label, caption == model.phrases[label][0]) for own, caption in bench.said(model, bench.new)]
        named, false = (np.mean([is_named for is_own, is_named in said if is_own == own]) for own in (True, False))
        rows[label] = {"named": named, "other_new_sounds_taken_for_it": false, "lost": before - bench.kept(model)}
        yield label, rows[label] | {"seconds": seconds}
    yield "mean", {key: np.mean([row[key] for row in rows.values()]) for key in rows[label]}
    yield "old sounds", {"right_before": before, "most_lost": max(row["lost"] for row in rows.values())}


def corrections(bench):
    """Give two known sounds other words in 32 rows, by default and then with training."""
    rows = [[file, caption] for label, caption in NEW_WORDS.items() for file in bench.shown(bench.old, label, 16)]
    yield "origin", {"other_sounds_right": bench.kept(bench.origin, NEW_WORDS)}
    for way, settings in {"default": {}, "trained": {"by_example": False}, "replay=0": {"replay": 0}}.items():
        model, seconds = bench.tuned("caption", rows, **settings)
        used = [NEW_WORDS[label] in caption for label, caption in bench.said(model, bench.old) if label in NEW_WORDS]
        figures = {"other_sounds_right": bench.kept(model, NEW_WORDS), "new_words_used": np.mean(used)}
        yield way, figures | {"calibrated": model.is_calibrated, "seconds": seconds}


def main():
    parts = {part.__name__: part for part in (sounds, corrections)}
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("origin", "esc10", "esc50"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--artifacts", type=Path, help="that hold the origin's data, to replay it")
    parser.add_argument("--fold", choices="45", default="5")
    parser.add_argument("--classes", nargs="+")
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options, Path(folder))
        for part in options.only:
            for title, figures in parts[part](bench):
                print(
                    f"{part}, {title}:", ", ".join(f"{name} {value:.3f}" for name, value in figures.items()), flush=True
                )


if __name__ == "__main__":
    main()
