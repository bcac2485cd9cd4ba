"""How often the similarity by a sentence model prefers the caption that people preferred.

The files are clotho_eval.json and audiocaps_eval.json of Zhou et al. (2022). Pairs with a tied vote are left out.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from aacpipe.model.scoring.ptb import tokenize_captions
from aacpipe.model.scoring.semantic import SentenceModel


def pairs_of(clips):
    """Both captions, the references of each, and the sign of the votes. A human caption is not its own reference."""
    for clip in clips:
        for kind, pair in clip.items():
            if kind.startswith(("H", "MM")) and pair and (vote := np.sign(sum(pair[-1]))):
                hidden = {"HC": pair[:2], "HI": pair[:1] * 2, "HM": pair[:1] * 2}.get(kind, [None, None])
                yield pair[:2], [[each for each in clip["references"] if each != own] for own in hidden], vote


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--sbert", default="sentence-transformers/all-MiniLM-L6-v2")
    options = parser.parse_args()
    model = SentenceModel(options.sbert)
    for file in options.files:
        captions, references, votes = zip(*pairs_of(json.loads(file.read_text())), strict=True)
        said = tokenize_captions([caption for pair in captions for caption in pair])
        wanted = [tokenize_captions(group) for pair in references for group in pair]
        first, second = model.similarities(said, wanted).reshape(-1, 2).T
        print(
            f"{file.name}: {np.mean(np.sign(first - second) == votes):.3f} of {len(votes):,} pairs, by {options.sbert}"
        )


if __name__ == "__main__":
    main()
