"""How the numba kernels are compiled."""

from collections.abc import Callable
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
