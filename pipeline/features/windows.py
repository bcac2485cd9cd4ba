"""Cutting a stream of samples into windows."""

from collections.abc import Iterable, Iterator

import numpy as np


def windows(blocks: Iterable[np.ndarray], size: int, *, multiple_of: int = 1) -> Iterator[np.ndarray]:
    """Yield windows of `size` samples. The end is padded with zeros to a `multiple_of`.

    If less than half a window would be left, the last two share evenly, so that none is too short to make sense of.
    """
    held: list[np.ndarray] = []
    count = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        while 2 * count >= 3 * size:
            samples = np.concatenate(held) if held[1:] else held[0]
            yield samples[:size]
            held, count = [samples[size:]], count - size
    rest = np.pad(np.concatenate(held), (0, -count % multiple_of)).reshape(-1, multiple_of)
    yield from (part.ravel() for part in np.array_split(rest, 1 if rest.size <= size else 2))
