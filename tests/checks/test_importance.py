import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from mbnma.checks.importance import importance


@pytest.mark.parametrize("size", [100, 224, 400, 4000])
@pytest.mark.parametrize("spread", [0.01, 0.3, 1, 5])
def test_smoothing_equals_that_of_arviz(size, spread):
    rng = np.random.default_rng(size)
    for log_ratio in (
        rng.normal(-3, spread, size),
        -spread * rng.chisquare(1, size),
        spread * rng.random(size) * 4,
    ):
        log_weights, k = array_stats.psislw(log_ratio)
        estimate = importance(log_ratio, "")
        assert estimate.pareto_k == pytest.approx(k, abs=1e-8) or estimate.error == 0
        assert estimate.elpd == pytest.approx(
            logsumexp(log_weights + log_ratio), abs=1e-4 if estimate.error == 0 else 1e-8
        )
        assert estimate.error**2 == pytest.approx(np.exp(2 * log_weights).sum() - 1 / size, abs=1e-5)


@pytest.mark.parametrize(
    "log_ratio",
    [np.r_[np.zeros(399), -2000], np.arange(10.0), np.r_[np.zeros(399), np.nan], -50.0 * np.arange(400)],
)
def test_weights_without_a_usable_tail_are_never_trusted(log_ratio):
    assert not importance(log_ratio, "").within(1)
