"""Tuning the C library's allocator for networks. Only the command line calls this: it affects the whole process."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_SETTING = 2**31 - 1  # bytes


def keep_freed_memory() -> None:
    """By default glibc hands large blocks back to the system, and faults them in again at every step."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (_M_MMAP_THRESHOLD, _M_TRIM_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, _LARGEST_SETTING)
