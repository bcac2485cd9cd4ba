"""The settings to search, and the values that each may take."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.settings import build, full_key, merge, nested, setting_types
from .preset_files import honouring_epochs, read_toml
from .settings import Config

Space = dict[str, Any]  # for each dotted key, a list of choices or a table of `low`, `high`, `log` and `step`

_SHARED_BY_TRIALS = ("features.", "text.", "data.splits", "data.validation_clips", "training.init")
_DRAWS_A_TRIAL = 20  # a last untried choice is then missed once in e ** 20 searches
_FORMS = "Give a list of choices, or a range such as { low = 1e-4, high = 1e-2, log = true }."


def read_space(path: Path, base: Config) -> Space:
    """Read a space. Each choice and each end of a range must suit `base`, so that a slip shows now, not hours in."""
    space = {full_key(Config, key, origin=str(path)): values for key, values in _entries(read_toml(path))}
    if not space:
        raise AacpipeError(f"{path} names no setting to search. {_FORMS}")
    for key, values in space.items():
        if key.startswith(_SHARED_BY_TRIALS):
            raise AacpipeError(f"{path}: all trials share one set of data, so {key} can't vary. Fix it with --set.")
        try:
            _drawn(key, values, np.random.default_rng(0))
        except (TypeError, ValueError, KeyError, ArithmeticError) as error:
            raise AacpipeError(
                f"{path}: {key} = {json.dumps(values, default=str)} can't be searched. {_FORMS}"
            ) from error
        for value in values if isinstance(values, list) else (values["low"], values["high"]):
            with_values(base, {key: value}, origin=str(path))
    return space


def draw(space: Space, seed: int, earlier: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
    """Draw values that are new, if any are left. They follow from the seed and the trial, so resuming is exact."""
    random = np.random.default_rng([seed, len(earlier) + 1])
    for _ in range(_DRAWS_A_TRIAL * (len(earlier) + 1)):
        values = {key: _drawn(key, space[key], random) for key in sorted(space)}
        if values not in earlier:
            return values
    return None


def with_values(base: Config, values: Mapping[str, Any], *, origin: str) -> Config:
    return build(Config, merge(asdict(base), honouring_epochs(nested(values))), origin=origin)


def _entries(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, values in table.items():
        if isinstance(values, Mapping) and not values.keys() & {"low", "high"} and not prefix:
            yield from _entries(values, f"{name}.")
        else:
            yield prefix + name, values


def _drawn(key: str, values: Any, random: np.random.Generator) -> Any:
    if isinstance(values, list):
        return values[random.integers(len(values))]
    number_type = setting_types(Config)[key]
    value = _in_range(random, number_type is int, **values)
    return {int: round(value), float: float(f"{value:.6g}")}[number_type]


def _in_range(
    random: np.random.Generator, is_whole: bool, low: float, high: float, log: bool = False, step: float = 0
) -> float:
    if low > high or step < 0 or (log and step and (step, is_whole) != (1, True)):
        raise ValueError("no range")
    if log:
        margin = 0.5 * is_whole  # so that rounding gives the ends their share
        return min(max(math.exp(random.uniform(math.log(low - margin), math.log(high + margin))), low), high)
    if step := step or is_whole:
        return low + step * int(random.integers(int((high - low) / step + 1e-9) + 1))
    return random.uniform(low, high)
