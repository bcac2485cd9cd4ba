"""The settings of decoding. This module is light, so `status` can import it."""

from dataclasses import dataclass

from ...pipeline.settings import bounded


@dataclass(frozen=True)
class DecodingSettings:
    """Section 2.5 of the NTT paper."""

    beam: int = bounded(5, 1, 1_000)
    blocked_ngram: int = bounded(2, 0)  # no n-gram of this size occurs twice in a caption; 0 allows any
    crops: int = bounded(5, 1, 1_000)
    length_penalty: float = bounded(1.0, 0, 4)  # captions are ranked by log-probability / length ** this
    ctc_share: float = bounded(0.0, 0, 1)  # of CTC in a token's score, for a model that has learned with it
    early_stop: bool = False  # give up once no hypothesis, as it stands, outranks the best that has ended
