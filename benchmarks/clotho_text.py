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
from aacpipe.pipeline.last_dataset import DatasetChoice
from aacpipe.pipeline.stages.build_vocab import build_vocab
from aacpipe.pipeline.store.artifacts import Artifacts
from aacpipe.pipeline.store.features import FeatureSet, IndexEntry, feature_record
from aacpipe.pipeline.store.shards import ShardWriter, shard_contents
from aacpipe.pipeline.text.keywords import content_words, lemma_of

SETTINGS = FeatureSettings("hf:stand-in", encoder_key="stand-in")
WIDTH = 256


def stand_in(item, random):
    frames = random.normal(0, 2, (round(random.uniform(15, 30) / SETTINGS.frame_seconds), 1, WIDTH))
    for lemma in sorted(set(map(lemma_of, content_words(item.tags)))):
        start = random.integers(len(frames) // 2)
        frames[start : start + len(frames) // 2] += np.random.default_rng(zlib.crc32(lemma.encode())).normal(size=WIDTH)
    return frames


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="a folder with Clotho's CSV files, and no audio")
    parser.add_argument("artifacts", type=Path)
    options = parser.parse_args()

    choice = DatasetChoice(Artifacts(options.artifacts), options.tables)
    build_vocab(choice, TextSettings())
    items, random = choice.read().items, np.random.default_rng(0)
    feature_set = FeatureSet(choice.artifacts, SETTINGS.name)
    with ShardWriter(feature_set.shards, feature_record(SETTINGS)) as writer:
        for number, item in enumerate(items):
            writer.add(str(number), stand_in(item, random))
    stored = {key: location for path in writer.published for key, location in shard_contents(path).items()}
    index = {(item.split, item.name): IndexEntry(str(n), stored[str(n)]) for n, item in enumerate(items)}
    feature_set.write_index(index, SETTINGS)
    choice.artifacts.remember(features=SETTINGS.name, embeddings=[SETTINGS.name])


if __name__ == "__main__":
    main()
