"""How the numba kernels are compiled."""

import atexit
import shutil
import tempfile
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import numba


def kernel(signature: str, **options: Any) -> Callable[[Callable], Callable]:
    """Compile on import, so that a parent process fills numba's disk cache before its workers read it."""

    def compile_function(function: Callable) -> Callable:
        try:
            return numba.njit(signature, cache=True, nogil=True, error_model="numpy", **options)(function)
        except Exception:  # no writable cache folder, a full disk or a damaged cache: all only cost time
            return numba.njit(signature, nogil=True, error_model="numpy", **options)(function)

    return compile_function


def import_despite_cache(name: str) -> ModuleType:
    """Import a module whose numba functions insist on a disk cache, as librosa's do, even where none is writable."""
    try:
        return import_module(name)
    except RuntimeError:
        folder = tempfile.mkdtemp(prefix="aacpipe-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        numba.config.CACHE_DIR = folder  # type: ignore[attr-defined]
        return import_module(name)
