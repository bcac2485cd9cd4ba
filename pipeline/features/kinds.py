"""The kinds of features that there are."""

from collections.abc import Mapping
from typing import Any

from ..base.settings import build
from ..base.tasks import CAPTIONING
from .arrays import Arrays
from .image import Image
from .logmel import LogMel
from .onnx_kind import Onnx
from .pretrained import Pretrained
from .speech import SpeechMel, SpeechSpectrogram
from .text import Text

Features = LogMel | SpeechMel | SpeechSpectrogram | Text | Image | Arrays | Onnx | Pretrained  # the first is usual


def features_from(settings: Mapping[str, Any], origin: str) -> Features:
    """Return the kind of features that the settings name. Errors name `origin`, where those came from."""
    return build(Features, settings, origin=origin)


def detector_features(features: Features) -> list[Features]:
    """Return what the detector of a model with these features hears: a spectrogram, and then any embeddings.

    An encoder blurs times, and loses a sound below a louder background. A model that can't hear has no detector.
    """
    if features.task is not CAPTIONING or features.input_folder:
        return []
    return [features] if features.has_hpss else [LogMel(), features]
