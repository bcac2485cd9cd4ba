"""From ESC's class folders to a captioner, scored on scenes of recordings that it never heard.

A recording's fold is the first digit of its name. Folds 1 to 3 train, fold 4 validates, and fold 5 tests.
Naming F1 tells whether the captions name the sounds that are there. Order accuracy is the share of the scenes with
several sounds in a row whose caption has just those, in that order.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from aacpipe.model.scoring.metric import Metric
from aacpipe.pipeline.compose.phrases import Phrasebook, read_phrases
from aacpipe.pipeline.corpora.captions import read_predictions
from aacpipe.pipeline.corpora.reading import read_corpus
from aacpipe.pipeline.tables.formats import write_table

SPLITS = {"1": "train", "2": "train", "3": "train", "4": "validation", "5": "test"}


def aacpipe(*arguments):
    subprocess.run([sys.executable, "-m", "aacpipe", *map(str, arguments)], check=True)


def recordings(dataset):
    """Each one's fold, label and file."""
    return [(item.source.name[0], item.labels[0], item.source) for item in read_corpus(dataset).items]


def write_labels(folder, sounds):
    rows = [[file, label, SPLITS[fold]] for fold, label, file in sounds]
    write_table(folder / "labels.csv", ["file_name", "label", "split"], rows)
    return folder / "labels.csv"


def labels_in(caption, phrases):
    """In the order in which they are named. Of two phrases that start alike, the longer counts."""
    pattern = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True)))
    return list(dict.fromkeys(phrases[found] for found in re.findall(rf"\b(?:{pattern})\b", caption)))


def labels_by_phrase(labels, phrases_file):
    book = Phrasebook(labels, read_phrases(phrases_file) if phrases_file else None)
    return {phrase.lower(): label for label in labels for phrase in book.phrases_of(label)}


def naming_f1(said, there):
    """Return the F1 of the classes that each caption names, against those that are in its clip."""
    rows = [[2 * len({*named} & {*heard}), len(named) + len(heard)] for named, heard in zip(said, there, strict=True)]
    return Metric(np.array(rows, float), lambda sums: sums[..., 0] / np.maximum(sums[..., 1], 1))


def score(scenes, captions, phrases):
    backgrounds = {each["labels"][0] for scene in scenes for each in scene["sounds"] if each["role"] == "background"}
    said, heard, orders = [], [], []
    for scene in (scene for scene in scenes if scene["file_name"] in captions):
        named = labels_in(captions[scene["file_name"]], phrases)
        there = [each["labels"][0] for each in scene["sounds"]]
        said.append(named)
        heard.append(there)
        row = [label for label in there if label not in backgrounds]
        if len(row) > 1 and all(each["role"] != "simultaneous" for each in scene["sounds"]):
            orders.append([label for label in named if label not in backgrounds] == row)
    return {"naming_f1": round(naming_f1(said, heard).corpus, 3), "order_accuracy": round(np.mean(orders), 3)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `aacpipe run`.")
    parser.add_argument("dataset", type=Path, help="ESC-10 or ESC-50")
    parser.add_argument("folder", type=Path, help="for the scenes and the artifacts")
    parser.add_argument("--phrases", type=Path)
    parser.add_argument("--preset", default="compact")
    options, others = parser.parse_known_args()

    folder, sounds = options.folder, recordings(options.dataset)
    table = write_labels(folder, sounds)
    artifacts, began = f"--artifacts={folder / 'artifacts'}", time.monotonic()
    phrases = [f"--phrases={options.phrases}"] if options.phrases else []
    aacpipe("compose", table, folder / "scenes", *phrases, artifacts)
    aacpipe("run", folder / "scenes", f"--preset={options.preset}", *others, artifacts)
    minutes = round((time.monotonic() - began) / 60, 1)

    captions = dict(read_predictions(folder / "artifacts/runs" / options.preset / "evaluations/test.csv"))
    scenes = json.loads((folder / "scenes/manifest.json").read_text())["scenes"]
    phrases = labels_by_phrase({label for _, label, _ in sounds}, options.phrases)
    print(json.dumps(score(scenes, captions, phrases) | {"minutes": minutes}))


if __name__ == "__main__":
    main()
