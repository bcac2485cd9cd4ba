"""Fine-tuning against training from scratch, on 100 clips that hold sounds and words the base model never met.

The base model trains on the development split without the clips that have a withheld keyword. The small dataset is the
validation split: 100 clips to train on, and the rest to validate. All are scored on the evaluation split.
"""

import argparse
import csv
import subprocess
import sys
from pathlib import Path

from aacpipe.pipeline.corpora.columns import TableOptions
from aacpipe.pipeline.corpora.layouts import read_corpus

CLIPS = 100


def write_dataset(folder, **items_by_split):
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "captions.csv").open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["file_name", "caption", "keywords", "split"])
        for split, items in items_by_split.items():
            (folder / split).mkdir(exist_ok=True)
            for item in items:
                if not (folder / split / item.name).exists():
                    (folder / split / item.name).symlink_to(item.source.absolute())
                rows.writerows([item.name, text, ";".join(item.tags), split] for text in item.texts)
    return folder


def aacpipe(*arguments):
    subprocess.run([sys.executable, "-m", "aacpipe", *map(str, arguments)], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="with keywords, and development, validation and evaluation splits")
    parser.add_argument("folder", type=Path, help="for the datasets and the artifacts")
    parser.add_argument("--withhold", nargs="+", required=True, metavar="KEYWORD")
    options = parser.parse_args()

    items = read_corpus(options.dataset, TableOptions()).items
    development, validation, evaluation = (
        [item for item in items if item.split == split] for split in ("development", "validation", "evaluation")
    )
    known = [item for item in development if not set(item.tags) & set(options.withhold)]
    base = write_dataset(options.folder / "base", train=known)
    small = write_dataset(options.folder / "small", train=validation[:CLIPS], val=validation[CLIPS:], test=evaluation)

    artifacts = "--artifacts", options.folder / "artifacts"
    aacpipe("run", base, "--preset=compact", "--name=base", *artifacts)
    aacpipe("run", small, "--init=base", *artifacts)
    aacpipe("run", small, "--preset=compact", "--name=scratch", "--set=min_word_count=1", *artifacts)
    aacpipe("evaluate", "--run=base", *artifacts)
    predictions = (options.folder / f"artifacts/runs/{run}/evaluations/test.csv" for run in ("scratch", "base-tuned"))
    aacpipe("compare", *predictions, options.dataset / "clotho_captions_evaluation.csv")


if __name__ == "__main__":
    main()
