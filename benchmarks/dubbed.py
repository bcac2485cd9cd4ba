"""Captions in people's own words, without Clotho's audio: its captions over mixtures of ESC-50's recordings.

A clip gets a recording of each class that two of its five captions name, and is left out if they name none or tell of
speech, which ESC-50 lacks. Folds 1 to 3 sound in Clotho's development split, fold 4 in its validation split, and
fold 5 in its evaluation split.
"""

import csv
import json
import re
from collections import Counter
from functools import cache
from pathlib import Path

import click
import librosa
import numpy as np
import soundfile
from esc import naming_f1, recordings

import aacpipe
from aacpipe.model.scoring.captions import Scorer, best_constant_caption
from aacpipe.model.scoring.metric import Metric
from aacpipe.model.scoring.official import OfficialOptions
from aacpipe.pipeline.base.tasks import CAPTIONING
from aacpipe.pipeline.corpora.reading import read_corpus
from aacpipe.pipeline.tables.formats import write_table
from aacpipe.pipeline.text.keywords import content_words, lemma_of

RATE, SECONDS, MOST_SOUNDS = 16_000, 10, 3
FOLDS = {"development": "123", "validation": "4", "evaluation": "5"}
SPEECH = {"talk", "speak", "people", "crowd", "conversation", "voice", "chatter"}
OPEN_END = re.compile(r"\b(an?|the|and|or|as|while|then|before|is|are|at|from|in|into|of|on|to|with)$")
SBERT = "sentence-transformers/all-MiniLM-L6-v2"
with Path(__file__).with_name("esc50_words.csv").open() as table:
    CLASS_OF_LEMMA = {lemma: row["label"] for row in csv.DictReader(table) for lemma in row["lemmas"].split()}


def lemmas(caption):
    return list(map(lemma_of, content_words(caption)))


def classes_in(caption):
    return list(dict.fromkeys(CLASS_OF_LEMMA[lemma] for lemma in lemmas(caption) if lemma in CLASS_OF_LEMMA))


def classes_of(captions):
    """Return the classes that a clip's mixture holds, in the order in which its captions first name them."""
    if sum(bool(SPEECH.intersection(lemmas(caption))) for caption in captions) > 1:
        return []
    votes = Counter(label for caption in captions for label in classes_in(caption))
    agreed = {label for label, count in votes.most_common(MOST_SOUNDS) if count > 1}
    return [label for label in votes if label in agreed]


def caption_metrics(captions, references):
    """Return what ordinary metrics miss: whether captions name the right sounds, repeat a word, or break off."""
    return {
        "naming_f1": naming_f1(map(classes_in, captions), map(classes_of, references)),
        "repeats": Metric.mean_of([len(set(words)) < len(words) for words in map(lemmas, captions)]),
        "mid_phrase": Metric.mean_of([bool(OPEN_END.search(caption)) for caption in captions]),
    }


@cache
def samples_of(file):
    return librosa.util.normalize(librosa.load(file, sr=RATE)[0])


def mixture(labels, files, random):
    """Bring the classes in one after another. Each goes on to the end, from as many recordings as that takes."""
    samples = random.normal(0, 1e-3, SECONDS * RATE)
    for place, label in enumerate(labels):
        track = np.concatenate([samples_of(file) for file in random.choice(files[label], 2)])
        start = round((2 * place + random.random()) * RATE)
        samples[start:] += np.resize(track, len(samples) - start) * 10 ** (random.uniform(-9, 0) / 20)
    return librosa.util.normalize(samples) * random.uniform(0.2, 0.9)


def captions_by_clip(clotho, split):
    with (clotho / f"clotho_captions_{split}.csv").open(encoding="utf-8", newline="") as file:
        return {name: captions for name, *captions in list(csv.reader(file))[1:]}


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.argument("esc50", type=click.Path(path_type=Path, exists=True))
@click.argument("clotho", type=click.Path(path_type=Path, exists=True))
def make(folder, esc50, clotho):
    """Write the dataset into FOLDER. Of Clotho 2.1, only the tables of captions are needed."""
    sounds, random = sorted(recordings(esc50)), np.random.default_rng(0)
    for split, folds in FOLDS.items():
        files, rows = {}, []
        for _, label, file in (sound for sound in sounds if sound[0] in folds):
            files.setdefault(label, []).append(file)
        (folder / split).mkdir(parents=True, exist_ok=True)
        for number, captions in enumerate(captions_by_clip(clotho, split).values()):
            if labels := classes_of(captions):
                rows.append([name := f"{split[0]}{number}.wav", *captions])
                soundfile.write(folder / split / name, mixture(labels, files, random), RATE)
        header = ["file_name", *(f"caption_{number}" for number in range(1, 6))]
        write_table(folder / f"clotho_captions_{split}.csv", header, rows)
        print(f"{split}: {len(rows):,} clips")


@main.command()
@click.argument("folder", type=click.Path(path_type=Path, exists=True))
@click.argument("clotho", type=click.Path(path_type=Path, exists=True))
@click.option("--run", default="compact")
@click.option("--artifacts", default="artifacts")
@click.option("--split", default="evaluation")
def score(folder, clotho, run, artifacts, split):
    """Score a run, and a constant caption, on a split of FOLDER and on the real clips of Clotho that you have."""
    model, official = aacpipe.load(run, artifacts=artifacts), OfficialOptions(sbert=SBERT)
    constant = best_constant_caption(captions_by_clip(folder, "development"))
    dubbed = {str(folder / split / name): texts for name, texts in captions_by_clip(folder, split).items()}
    real = {str(item.source): item.texts for item in read_corpus(clotho).items if item.source and item.texts}
    for title, references in (("dubbed", dubbed), ("real", real)):
        scorer = Scorer(references, CAPTIONING, official, warns=False)
        said = model.caption(list(references), min_confidence=0)
        for system, captions in ((run, said), ("constant", [constant] * len(said))):
            more = caption_metrics(captions, references.values())
            scores = scorer.score(dict(zip(references, captions, strict=True)), more)
            figures = {name: round(scores.corpus[name], 3) for name in ("cider_d", "sbert_sim", *more)}
            figures |= {"interval": np.round(scores.intervals["cider_d"], 3).tolist(), "words": scores.vocabulary}
            print(f"{system}, {len(said)} {title} clips: {json.dumps(figures)}")


if __name__ == "__main__":
    main()
