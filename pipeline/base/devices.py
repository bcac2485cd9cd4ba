"""Where this process computes, and how it keeps its memory."""

import ctypes
import platform
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import torch

from .errors import AacpipeError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def choose_device(name: str, local_rank: int | None = None) -> "torch.device":
    """Return the named device. `auto` is CUDA, else MPS, else the CPU; under torchrun, a GPU goes by the rank."""
    import torch

    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0  # it counts those of an unusable driver too
    available = {"cuda": gpus, "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if local_rank is not None:
        available["mps"] = 0  # gloo can't average its gradients
        if name.startswith("cuda:"):
            raise AacpipeError("Under torchrun each process takes its own GPU. Choose them with CUDA_VISIBLE_DEVICES.")
    if name == "auto":
        name = next(kind for kind, count in available.items() if count)
    if name == "cuda" and local_rank is not None:
        name = f"cuda:{local_rank}"
    kind, _, index = name.partition(":")
    if not (index or "0").isdecimal() or int(index or 0) >= available.get(kind, 0):
        usable = [f"{kind}:{i}" if count > 1 else kind for kind, count in available.items() for i in range(count)]
        raise AacpipeError(f"There is no device '{name}' here. Choose from: auto, {', '.join(usable)}.")
    if kind == "cuda" and local_rank is not None:
        torch.cuda.set_device(name)
    return torch.device(name)


def takes_bf16(precision: str, device: "torch.device") -> bool:
    """Whether to train in bfloat16. `auto` does on a CPU that has instructions for it, since others emulate it."""
    import torch

    if precision != "auto":
        return precision == "bf16"
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def keep_freed_memory() -> None:
    """Stop glibc from returning large blocks and faulting them in again at each step. It affects the whole process."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (_M_MMAP_THRESHOLD, _M_TRIM_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 2**31 - 1)


def keep_small_blocks() -> None:
    """Do the same for blocks of up to 16 MB, which is mild enough for a library.

    glibc keeps those once it has seen one so large freed. This one is never touched, so it costs nothing.
    """
    np.empty(16 << 20, np.uint8)
