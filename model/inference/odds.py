"""Between probabilities and logits. scipy has both functions, but training must run without it."""

from typing import Any

import numpy as np


def expit(logits: Any) -> Any:
    return np.exp(-np.logaddexp(0, -logits))


def logit(probabilities: Any) -> Any:
    return np.log(probabilities) - np.log1p(-probabilities)
