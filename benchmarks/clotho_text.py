"""Artifacts with Clotho's real captions, but stand-in embeddings, to try a decoder at Clotho's size without its audio.

Each of a clip's Freesound keywords becomes a fixed random vector that lasts a while, under noise. Scores on this say
whether the decoder and the schedule cope with the vocabulary. They say nothing of hearing, and are no Clotho scores.
"""

import argparse
import zlib
from pathlib import Path

import numpy as np

from aacpipe.pipeline.base.tasks import TextSettings
from aacpipe.pipeline.features.settings import FeatureSettings
from aacpipe.pipeline.stages.build_vocab import build_vocab
from aacpipe.pipeline.store.features import IndexEntry
from aacpipe.pipeline.store.shards import shard_contents
from aacpipe.pipeline.text.keywords import content_words, lemma_of
from aacpipe.pipeline.workspace import Workspace

SETTINGS = FeatureSettings("hf:stand-in", encoder_key="stand-in")
WIDTH = 256


def stand_in(item, random):
    frames = random.normal(0, 2, (round(random.uniform(15, 30) / SETTINGS.frame_seconds), 1, WIDTH))
    for lemma in sorted(set(map(lemma_of, content_words(" ".join(item.tags))))):
        start = random.integers(len(frames) // 2)
        frames[start : start + len(frames) // 2] += np.random.default_rng(zlib.crc32(lemma.encode())).normal(size=WIDTH)
    return frames


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="a folder with Clotho's CSV files, and no audio")
    parser.add_argument("artifacts", type=Path)
    options = parser.parse_args()

    workspace = Workspace(options.artifacts)
    dataset = workspace.dataset(options.tables)
    build_vocab(workspace, dataset, TextSettings())
    items, random = dataset.corpus.items, np.random.default_rng(0)
    feature_set = dataset.feature_set(SETTINGS.name)
    with feature_set.writer(SETTINGS) as writer:
        for number, item in enumerate(items):
            writer.add(str(number), stand_in(item, random))
    stored = {key: location for path in writer.published for key, location in shard_contents(path).items()}
    index = {(item.split, item.name): IndexEntry(str(n), stored[str(n)]) for n, item in enumerate(items)}
    feature_set.write_index(index, SETTINGS)
    dataset.last_features = SETTINGS.name
    workspace.remember(dataset, embeddings=[SETTINGS.name])


if __name__ == "__main__":
    main()
