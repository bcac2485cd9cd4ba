"""Several decoders as one (NTT paper, section 2.7)."""

from collections.abc import Sequence

from torch import Tensor

from .beam import Decoder


class Ensemble:
    """A Decoder that averages its members' log-probabilities."""

    def __init__(self, members: Sequence[Decoder]) -> None:
        self._members = members

    def advance(self, tokens: Tensor) -> Tensor:
        total = self._members[0].advance(tokens)
        for member in self._members[1:]:
            total = total + member.advance(tokens)
        return total / len(self._members) if len(self._members) > 1 else total

    def keep(self, rows: Tensor) -> None:
        for member in self._members:
            member.keep(rows)
