"""How alike two sounds are to a model, whether or not it has words for them."""

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from ...pipeline.features.kinds import Features
from .confidence import Calibration

_SHRINKAGE = 3  # of the whitening, in mean variances
_NEIGHBOURS = 8
_ASSUMED_CROWDING = 0.9  # where a model remembers no sounds


def sound_vector(steps: Tensor, clip: Mapping[Features, np.ndarray], calibration: Calibration | None) -> np.ndarray:
    """Average a clip's encoded steps into a unit vector. Loud steps count for more, so that pauses don't decide."""
    directions = unit((steps - calibration.centre if calibration else steps).numpy())
    weights = np.ones(len(directions))
    for frames in (frames for kind, frames in clip.items() if kind.has_hpss):
        loudness = (10 ** (frames[:, 0].astype(float) / 10)).sum(axis=1) ** 0.25
        weights = np.add.reduceat(loudness, np.arange(len(weights)) * len(loudness) // len(weights))
    return unit(weights @ directions).astype(np.float32)


class Likeness:
    """Compares sound vectors, against the steps of training clips that a calibration remembers."""

    def __init__(self, calibration: Calibration | None) -> None:
        self._whitening = self._familiar = None
        if calibration:
            # A model's own sounds differ along a few directions, which would drown out those of any other sound.
            familiar = calibration.familiar.float().numpy()
            variances, axes = np.linalg.eigh(familiar.T @ familiar / len(familiar))
            self._whitening = axes / np.sqrt(variances.clip(min=0) + _SHRINKAGE * variances.mean() + 1e-12)
            self._familiar = self.whitened(familiar)

    def whitened(self, vectors: np.ndarray) -> np.ndarray:
        """Return unit vectors whose products tell how alike the sounds are."""
        return unit(vectors if self._whitening is None else vectors @ self._whitening)

    def crowding(self, whitened: np.ndarray) -> float:
        """Return a vector's likeness to the nearest training sounds. Where those crowd, a likeness means less."""
        if self._familiar is None:
            return _ASSUMED_CROWDING
        return float(np.sort(self._familiar @ whitened)[-_NEIGHBOURS:].mean())


def to_group(whitened: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Return each vector's likeness to some examples of one sound: the mean of that to their centre and the nearest."""
    return (whitened @ unit(group.mean(axis=0)) + (whitened @ group.T).max(axis=-1)) / 2


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
