"""The settings to search, and the values that each may take."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from importlib.util import find_spec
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
    """Each choice and each end of a range must suit `base`, so that a slip shows now and not hours in."""
    if not find_spec("optuna"):
        raise AacpipeError("tune needs Optuna. Run `pip install optuna`, or add the extra tune.")
    space = {full_key(Config, key, origin=str(path)): values for key, values in _entries(read_toml(path))}
    if not space:
        raise AacpipeError(f"{path} names no setting to search. {_FORMS}")
    for key, values in space.items():
        if key.startswith(_SHARED_BY_TRIALS):
            raise AacpipeError(f"{path}: all trials share one set of data, so {key} can't vary. Fix it with --set.")
        try:
            _distribution(key, values)
        except (TypeError, ValueError, KeyError) as error:
            raise AacpipeError(
                f"{path}: {key} = {json.dumps(values, default=str)} can't be searched. {_FORMS}"
            ) from error
        for value in values if isinstance(values, list) else (values["low"], values["high"]):
            with_values(base, {key: value}, origin=str(path))
    return space


def draw(space: Space, seed: int, earlier: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
    """Values that are new, if any are left. They follow from the seed and the earlier ones, so resuming is exact."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    own_seed = int(np.random.SeedSequence([seed, len(earlier) + 1]).generate_state(1)[0])
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(own_seed))
    distributions = {key: _distribution(key, values) for key, values in sorted(space.items())}
    for _ in range(_DRAWS_A_TRIAL * (len(earlier) + 1)):
        drawn = study.ask(distributions).params
        values = {key: float(f"{value:.6g}") if isinstance(value, float) else value for key, value in drawn.items()}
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


def _distribution(key: str, values: Any) -> Any:
    from optuna import distributions

    if isinstance(values, list):
        return distributions.CategoricalDistribution(values)
    ranges = {int: distributions.IntDistribution, float: distributions.FloatDistribution}
    return ranges[setting_types(Config)[key]](**values)
