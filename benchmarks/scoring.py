"""Time scoring beside pycocoevalcap, and print the largest difference between the two.

Usage: python benchmarks/scoring.py PREDICTIONS.csv REFERENCES.csv TRAINING_CAPTIONS.csv
Needs Java and the extra java-metrics.
"""

import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer import ptbtokenizer

from aacpipe.model.scoring.captions import Scorer, main_metrics, score_baselines
from aacpipe.pipeline.base.tasks import CAPTIONING
from aacpipe.pipeline.corpora.captions import read_predictions, read_references

REPEATS = 3


def timed(label, function, *arguments):
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        result = function(*arguments)
        seconds.append(time.perf_counter() - start)
    print(f"{label:<20}{min(seconds):6.2f} s")
    return result


def pycocoevalcap(predictions, references):
    """Return (corpus, per clip) for each metric, in the order of `Scores`."""
    tokenize = ptbtokenizer.PTBTokenizer().tokenize
    theirs = (
        tokenize({name: [{"caption": caption} for caption in group] for name, group in references.items()}),
        tokenize({name: [{"caption": predictions[name]}] for name in references}),
    )
    bleu = zip(*Bleu().compute_score(*theirs, verbose=0), strict=True)
    return [*bleu, Rouge().compute_score(*theirs), Cider().compute_score(*theirs)]


def main(predictions_file, references_file, training_file):
    predictions = dict(read_predictions(predictions_file))
    references, training = read_references(references_file), read_references(training_file)
    ours = timed("score", lambda: Scorer(references, CAPTIONING).score(predictions))
    timed("bleu_and_cider_d", partial(main_metrics, CAPTIONING), predictions, references)
    baselines = timed("score_baselines", score_baselines, predictions, references, training)
    timed("compare", lambda: Scorer(references, CAPTIONING).compare(predictions, baselines.shuffled.predictions))
    with TemporaryDirectory() as folder:  # its tokeniser writes beside its own source file
        jar = Path(ptbtokenizer.__file__).with_name(ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
        Path(folder, jar.name).symlink_to(jar)
        ptbtokenizer.__file__ = str(Path(folder, "ptbtokenizer.py"))
        theirs = timed("pycocoevalcap", pycocoevalcap, predictions, references)
    gaps = [
        np.abs(np.subtract([ours.corpus[name], *ours.per_clip[name]], [corpus, *per_clip])).max()
        for name, (corpus, per_clip) in zip(ours.corpus, theirs, strict=True)
    ]
    print(f"Largest difference, corpus or clip: {max(gaps):.1e}", ours.describe(), baselines.describe(), sep="\n\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
