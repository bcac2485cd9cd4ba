"""What `evaluate` says of the ESC-10 model that `esc.py` has left in a folder, beside a count that uses no labels.

The count reads the model's sentences, and looks for each label's phrases in them.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
from esc import labels_in, recordings
from listening import PHRASES, TAPES, overlap
from tapes import BACKGROUNDS, RATE, sounds_of, tape

import aacpipe
from aacpipe.pipeline.tables.formats import write_table


def evaluate(dataset, options, *flags):
    words = ["evaluate", dataset, f"--run={options.run}", f"--artifacts={options.folder / 'artifacts'}", *flags]
    command = [sys.executable, "-m", "aacpipe", *map(str, words), "--json", "--quiet"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def clips(model, options):
    rows = [(file, label) for fold, label, file in recordings(options.esc10) if fold == options.fold]
    write_table(table := options.folder / f"fold-{options.fold}" / "labels.csv", ["file_name", "label"], rows)
    labels, captions = evaluate(table, options)["labels"], model.caption([file for file, _ in rows])
    right = [labels_in(caption, PHRASES) == [label] for caption, (_, label) in zip(captions, rows, strict=True)]
    return {"accuracy": labels["accuracy"], "macro_f1": labels["macro_f1"], "counted_accuracy": np.mean(right)}


def events(model, options, kind):
    folder, sounds = options.folder / f"{kind}-{options.fold}", sounds_of(options.esc10, options.fold)
    folder.mkdir(exist_ok=True)
    found, false = [], 0
    for seed in range(TAPES):
        samples, truth = tape(sounds, kind, seed)
        soundfile.write(path := folder / f"{seed}.flac", samples, RATE)
        path.with_suffix(".txt").write_text("".join(f"{start}\t{end}\t{label}\n" for label, start, end in truth))
        said = [(label, part) for part in model.events(path) for label in labels_in(part.caption, PHRASES)]
        hits = np.array([[label == true.label and overlap(part, true) > 0 for true in truth] for label, part in said])
        found, false = [*found, *hits.any(axis=0)], false + np.sum(~hits.any(axis=1))
    scores = evaluate(folder, options, "--events")["events"]
    figures = {key: scores[key] for key in ("found", "false_an_hour", "segment_f1", "error_rate", "event_f1")}
    return figures | {"counted_found": np.mean(found), "counted_false_an_hour": 3600 * false / scores["seconds"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="that of esc.py")
    parser.add_argument("esc10", type=Path)
    parser.add_argument("--fold", choices="45", default="5")
    parser.add_argument("--run", default="compact")
    options = parser.parse_args()
    model = aacpipe.load(options.run, artifacts=options.folder / "artifacts")
    results = {"clips": clips(model, options)} | {f"over {kind}": events(model, options, kind) for kind in BACKGROUNDS}
    for title, figures in results.items():
        print(f"{title}:", ", ".join(f"{name} {value:.3f}" for name, value in figures.items()))


if __name__ == "__main__":
    main()
