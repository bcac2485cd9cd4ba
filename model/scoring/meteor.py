"""METEOR 1.5 (Denkowski and Lavie 2014). The official jar aligns the words and counts the matches.

Its closing formula is repeated here, so that resampled corpora can be scored without thousands of trips to Java.
"""

from collections.abc import Sequence

import numpy as np

from ...pipeline.base.errors import AacpipeError
from .java import official_folder, run_java
from .metric import Metric

# The jar's parameters for English
RECALL_WEIGHT = 0.85
FRAGMENTATION_EXPONENT = 0.2
MAX_PENALTY = 0.6
CONTENT_WORD_WEIGHT = 0.75
MATCHER_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])  # exact, stem, synonym, paraphrase

# The columns of the jar's statistics. Each pair is (prediction, reference).
WORDS = slice(0, 2)
FUNCTION_WORDS = slice(2, 4)
MATCHES = slice(4, 20)  # for each matcher, a pair for content words and a pair for function words
CHUNKS = 20
MATCHED_WORDS = slice(21, 23)
COLUMNS = 23


def meteor(predictions: Sequence[str], references: Sequence[Sequence[str]], java: str) -> Metric:
    """Score tokenised captions."""
    requests = "".join(
        " ||| ".join(["SCORE", *(caption.replace("|||", "") for caption in (*group, prediction))]) + "\n"
        for prediction, group in zip(predictions, references, strict=True)
    )
    jar = official_folder("meteor") / "meteor-1.5.jar"
    reply = run_java(java, ["-Xmx2G", "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm"], stdin=requests)
    try:
        rows = [line.split() for line in reply.stdout.splitlines() if line[:1].isdigit()]  # Java may add its own
        statistics = np.array(rows, dtype=float).reshape(len(predictions), COLUMNS)
    except ValueError as error:
        raise AacpipeError(f"{jar} did not answer for every clip. Reinstall pycocoevalcap 1.2.") from error
    perfect = (statistics[:, MATCHED_WORDS] == statistics[:, WORDS]).all(axis=1) & (statistics[:, CHUNKS] == 1)
    statistics[perfect, CHUNKS] = 0  # one unbroken match of both captions is not fragmented at all
    return Metric(statistics, _formula)


def _formula(sums: np.ndarray) -> np.ndarray:
    matches = sums[..., MATCHES].reshape(*sums.shape[:-1], len(MATCHER_WEIGHTS), 2, 2)
    matched = np.einsum("...mkp,m,k->...p", matches, MATCHER_WEIGHTS, [CONTENT_WORD_WEIGHT, 1 - CONTENT_WORD_WEIGHT])
    function_words = sums[..., FUNCTION_WORDS]
    lengths = CONTENT_WORD_WEIGHT * (sums[..., WORDS] - function_words) + (1 - CONTENT_WORD_WEIGHT) * function_words
    with np.errstate(divide="ignore", invalid="ignore"):
        precision, recall = np.moveaxis(matched / lengths, -1, 0)
        f_mean = precision * recall / (RECALL_WEIGHT * precision + (1 - RECALL_WEIGHT) * recall)
        fragmentation = sums[..., CHUNKS] / sums[..., MATCHED_WORDS].mean(axis=-1)
    return np.nan_to_num(f_mean * (1 - MAX_PENALTY * fragmentation**FRAGMENTATION_EXPONENT))  # no match scores 0
