"""The Gibbs sampler against the exact posterior of a small problem."""

import itertools

import numpy as np
import pytest
from scipy import stats

from kpls.variable_selection.chains import _PENALTY_GRID, GibbsChains, SparseRegression


def enumerate_posterior(regression, slot_prior, slot_count, power):
    """Return the probability of every assignment of the slots, with one axis for each slot."""
    y = regression.z
    posterior = np.zeros((len(slot_prior),) * slot_count)
    for slots, alpha in itertools.product(np.ndindex(posterior.shape), _PENALTY_GRID):
        B = regression.regressors[list(slots)]
        covariance = np.eye(len(y)) + B.T @ B / alpha
        rss = y @ np.linalg.solve(covariance, y)
        deviance = np.linalg.slogdet(covariance).logabsdet
        if regression.noise_variance:
            deviance += rss / regression.noise_variance
        else:
            deviance += len(y) * np.log(rss)
        posterior[slots] += slot_prior[list(slots)].prod() * np.exp(-power * deviance / 2)
    return posterior / posterior.sum()


@pytest.mark.parametrize(("noise_variance", "power"), [(None, 1.0), (0.02, 1.0), (None, 0.4)])
def test_chains_match_enumerated_posterior(noise_variance, power, rng):
    X = rng.normal(size=(12, 4)) + 2 * rng.normal(size=(12, 1))
    y = X[:, 0] - X[:, 1] / 2 + 0.5 * rng.normal(size=12)
    regressors = np.vstack([(X / np.linalg.norm(X, axis=0)).T, np.zeros(12)])
    regression = SparseRegression(
        regressors, z=y / np.linalg.norm(y), df=12, noise_variance=noise_variance
    )
    slot_prior = np.array([0.1, 0.2, 0.05, 0.15, 0.5])
    chain_count = 4000
    chains = GibbsChains(regression, slot_prior, chain_count, slot_count=3, rng=rng)
    for _ in range(25):
        chains.sample_penalties(power)
        chains.sweep_slots(power)

    # Compare the joint distribution of the first and last slots.
    counts = np.bincount(chains.slots[:, 0] * 5 + chains.slots[:, 2], minlength=25)
    posterior = enumerate_posterior(regression, slot_prior, slot_count=3, power=power)
    expected_counts = chain_count * posterior.sum(axis=1).ravel()
    assert stats.chisquare(counts, expected_counts).pvalue > 0.001
