"""Between probabilities and logits. scipy has both functions, but training must run without it."""

from typing import Any

import numpy as np

NEVER = -20.0  # a logit


def expit(logits: Any) -> Any:
    return np.exp(-np.logaddexp(0, -logits))


def logit(probabilities: Any) -> Any:
    """Certainty counts as odds of 10,000 to 1, so that the result is finite."""
    probabilities = np.clip(probabilities, 1e-4, 1 - 1e-4)
    return np.log(probabilities) - np.log1p(-probabilities)
