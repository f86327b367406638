import numpy as np
import pytest
from arviz_stats.base import array_stats

from mbnma.sampling.diagnostics import measures


@pytest.mark.parametrize("shape", [(4, 1000), (2, 101), (3, 8), (1, 50)])
def test_the_measures_are_those_of_arviz(shape):
    rng = np.random.default_rng(1)
    noise = rng.normal(size=shape)
    chain = np.arange(shape[0])[:, None]
    tied, wider = noise.round(1), noise * (1 + chain)
    draws = np.array([noise, tied, wider, noise + chain, noise.cumsum(1), np.exp(5 * noise), noise])
    draws[-1, 0, 0] = np.nan
    r_hat, bulk, tail = measures(draws)
    np.testing.assert_allclose(r_hat, array_stats.rhat(draws))
    np.testing.assert_allclose(bulk, array_stats.ess(draws, method="bulk"))
    np.testing.assert_allclose(tail, array_stats.ess(draws, method="tail", prob=(0.05, 0.95)))
    assert np.isnan(r_hat[-1])


def test_a_stuck_sampler_has_no_r_hat():
    assert not measures(np.ones((1, 4, 100)))[0] <= 1.01
