"""Text-to-audio retrieval, as in task 6b of DCASE 2022: each caption is a query, and its clip the one right answer.

The challenge of 2025 allows several right answers, so its figures can't be compared with these.
"""

import argparse
from pathlib import Path

import numpy as np

import aacpipe
from aacpipe.model.listening.encoding import Encoding, encodings_of
from aacpipe.model.listening.lexicon import Lexicon
from aacpipe.pipeline.corpora.reading import read_corpus


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--run", default="compact")
    parser.add_argument("--artifacts", default="artifacts")
    parser.add_argument("--split", default="evaluation")
    options = parser.parse_args()
    model = aacpipe.load(options.run, artifacts=options.artifacts)
    items = [item for item in read_corpus(options.dataset).items if item.split == options.split]

    # What `search` does, less reading the cache anew for each of thousands of queries.
    encodings = encodings_of(model, model.artifacts, [item.source for item in items], None).values()
    moments, lexicon = Encoding(*map(np.concatenate, zip(*encodings, strict=True))), Lexicon(model)
    firsts, ranks = np.cumsum([0, *(len(each.spans) for each in encodings)])[:-1], []
    for place, caption in ((place, caption) for place, item in enumerate(items) for caption in item.texts):
        wanted, excluded, _ = lexicon.read(caption)
        scores = np.maximum.reduceat(lexicon.scores(wanted, excluded, moments), firsts)
        ranks.append((scores >= scores[place]).sum())  # a tie counts against it
    ranks = np.array(ranks)
    recalls = ", ".join(f"R@{top} {np.mean(ranks <= top):.3f}" for top in (1, 5, 10))
    print(f"{len(ranks):,} queries, {len(items):,} clips: {recalls}, mAP@10 {np.mean((ranks <= 10) / ranks):.3f}")


if __name__ == "__main__":
    main()
