"""Drawing a trial's values."""

from collections import Counter

import pytest

from aacpipe.model.config.space import draw


def drawn(key, **bounds):
    return [draw({key: bounds}, seed, [])[key] for seed in range(600)]


@pytest.mark.parametrize(
    ("key", "bounds", "expected"),
    [
        ("network.hidden", {"low": 96, "high": 170, "step": 32}, [96, 128, 160]),
        ("network.heads", {"low": 1, "high": 3}, [1, 2, 3]),
        ("network.dropout", {"low": 0.1, "high": 0.3, "step": 0.1}, [0.1, 0.2, 0.3]),
    ],
)
def test_each_step_of_a_range_is_as_likely(key, bounds, expected):
    assert Counter(drawn(key, **bounds)) == pytest.approx(dict.fromkeys(expected, 200), abs=40)


def test_a_logarithmic_range_gives_each_decade_its_share():
    rates = drawn("training.learning_rate", low=1e-4, high=1e-2, log=True)
    assert 1e-4 <= min(rates) < max(rates) <= 1e-2
    assert sum(rate < 1e-3 for rate in rates) == pytest.approx(300, abs=40)
    assert set(drawn("network.heads", low=1, high=4, log=True)) == {1, 2, 3, 4}
