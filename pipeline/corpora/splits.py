"""Which of a dataset's splits is for training, validation and testing, going by their names."""

from collections.abc import Iterable
from typing import NamedTuple

_TRAINING = ("train", "training", "development", "dev")
_VALIDATION = ("validation", "val", "valid", "dev", "development")
_TEST = ("evaluation", "eval", "test", "testing")


class SplitRoles(NamedTuple):
    training: str | None
    validation: str | None
    test: str | None


def split_roles(splits: Iterable[str]) -> SplitRoles:
    """Assign roles. Clotho's "development" trains, but beside a "train" split it validates."""
    unassigned = {split.lower(): split for split in splits}

    def take(names: tuple[str, ...]) -> str | None:
        return next((unassigned.pop(name) for name in names if name in unassigned), None)

    return SplitRoles(take(_TRAINING), take(_VALIDATION), take(_TEST))
