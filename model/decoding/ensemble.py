"""Several decoders as one (NTT paper, section 2.7)."""

from collections.abc import Sequence

from torch import Tensor

from .beam import Decoder


class Ensemble:
    """A Decoder that averages its members' log-probabilities, evenly or by `shares`."""

    def __init__(self, members: Sequence[Decoder], shares: Sequence[float] | None = None) -> None:
        self._members, self._shares = members, shares

    def advance(self, tokens: Tensor) -> Tensor:
        each = [member.advance(tokens) for member in self._members]
        if self._shares:
            each = [len(each) * share * own for share, own in zip(self._shares, each, strict=True)]
        return sum(each[1:], each[0]) / len(each) if len(each) > 1 else each[0]

    def keep(self, rows: Tensor) -> None:
        for member in self._members:
            member.keep(rows)
