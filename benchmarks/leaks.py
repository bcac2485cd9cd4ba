"""How many held-out clips have a piece of their recording in another split, with no option and no table.

It makes class folders of faint noise under several schemes of names, and calls `compose` and the choice of `train`'s
validation clips on each. Real class folders may be added, if their names are ESC's `fold-recording-take`.
"""

import argparse
import logging
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile

from aacpipe.model.config.settings import Config
from aacpipe.model.training.hold_out import divide
from aacpipe.pipeline.base.wording import markdown_table
from aacpipe.pipeline.compose.labelled_sounds import labelled_items, read_sounds, sounds_by_split
from aacpipe.pipeline.workspace.workspace import Workspace

# Each gets a recording's id, a piece's number in it, the class's number, and the clip's number in the class.
SCHEMES = {
    "101415-3-0-2": lambda id, piece, label, count: f"{id}-{label}-{piece // 7}-{piece}",
    "XC1234_seg03": lambda id, piece, label, count: f"XC{id}_seg{piece:02}",
    "site_20240517_053000_12": lambda id, piece, label, count: f"site_202405{id % 28 + 1:02}_{id:06}_{piece}",
    "rec7_chunk10": lambda id, piece, label, count: f"rec{id % 997}_chunk{piece}",
    "a subfolder for each": lambda id, piece, label, count: f"{id}/{piece}",
    "dog_001": lambda id, piece, label, count: f"kind{'abcdefghij'[label]}_{count:03}",
}


def made_up(folder, scheme):
    """Write ten classes of 25 recordings with 1 to 100 pieces, and return each file's recording."""
    random, recordings = np.random.default_rng(0), {}
    ids = random.choice(np.arange(1000, 200_000), (10, 25), replace=False)
    ids[1:, 0] = ids[0, 1:10]  # these are in two classes
    for label, row in enumerate(ids):
        pieces = [(id, piece) for id in row for piece in range(min(int(random.pareto(0.9) + 1), 100))]
        for count, (id, piece) in enumerate(pieces):
            name = f"kind{'abcdefghij'[label]}/{scheme(id, piece, label, count)}.wav"
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(folder / name, random.normal(0, 0.1, 800), 8000)
            recordings[name] = id
    return recordings


def linked(folder, source, folds):
    """Link ESC's files of these folds into a folder, and return each one's recording."""
    recordings = {}
    for file in source.glob(f"*/[{folds}]-*"):
        name = f"{file.parent.name}/{file.name}"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(file.resolve())
        recordings[name] = file.name.split("-")[1]
    return recordings


def leak(training, *held_out, recordings):
    splits = defaultdict(set)
    for split, names in enumerate([training, *held_out]):
        for name in names:
            splits[recordings[name]].add(split)
    shared = [len(splits[recordings[name]]) > 1 for names in held_out for name in names]
    return f"{np.mean(shared):.0%} of {len(shared)}"


def measure(folder, recordings):
    dataset = Workspace(folder.with_name("artifacts")).dataset([folder])
    by_split, _ = sounds_by_split(read_sounds(dataset, labelled_items(dataset), jobs=1), dataset)
    composed = ([sound.name for sound in pool] for pool in by_split.values())
    sides = divide(sorted(dataset.listing.keys), ["train"], None, dataset, Config())
    trained = ([name for _, name in side] for side in sides)
    return [f"{len(recordings):,}", leak(*composed, recordings=recordings), leak(*trained, recordings=recordings)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("esc", type=Path, nargs="*", help="ESC-10 or ESC-50")
    parser.add_argument("--folds", default="1345", help="which of ESC's folds to use")
    options = parser.parse_args()
    logging.disable()
    rows = [["Names", "Clips", "compose", "train"]]
    for title, source in [*((path.name, path) for path in options.esc), *SCHEMES.items()]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "sounds")
            recordings = made_up(folder, source) if callable(source) else linked(folder, source, options.folds)
            rows.append([title, *measure(folder, recordings)])
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
