"""Turn a folder of captioned audio into a model that describes sounds in words.

The names in `__all__` are the public API. They load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .model.commands.api import run, score
    from .model.listening.model import load
    from .pipeline.base.errors import AacpipeError
    from .pipeline.features.extractors import audio_features
    from .pipeline.store.features import open_features

__all__ = ["AacpipeError", "audio_features", "load", "open_features", "run", "score"]

_HOMES = {
    "AacpipeError": ".pipeline.base.errors",
    "audio_features": ".pipeline.features.extractors",
    "load": ".model.listening.model",
    "open_features": ".pipeline.store.features",
    "run": ".model.commands.api",
    "score": ".model.commands.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
