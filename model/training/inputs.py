"""From stored features to what a network reads."""

from collections.abc import Callable, Sequence

import numpy as np

from ...pipeline.features.packing import unpacked_image, unpacked_text
from ...pipeline.text.vocabulary import EOS, Vocabulary
from .config import Config

InputReader = Callable[[np.ndarray], np.ndarray]


def input_reader(config: Config, source_words: Sequence[str]) -> InputReader:
    """Audio stays (frames, channels, width). An image becomes (height, width), and a sentence its tokens and EOS."""
    medium = config.task.medium
    if medium == "text":
        vocabulary = Vocabulary(source_words, config.text.tokens)
        return lambda frames: np.array([*vocabulary.encode(vocabulary.split(unpacked_text(frames))), EOS], np.int64)
    return unpacked_image if medium == "image" else np.asarray
