"""The diagonalized posterior, against dense Gaussian process formulas."""

import numpy as np
from scipy.linalg import null_space
from support import assert_close, assert_close_relative

import kpls
from kpls.bases.spline import SplineBasis
from kpls.covariance.clustered import ClusteredRows
from kpls.covariance.groups import Groups
from kpls.inference.mixed_model import diagonalize_whitened
from kpls.inference.posterior import Posterior


def test_whitened_spline_posterior_matches_dense_kriging(rng):
    n = 30
    x = np.sort(rng.uniform(size=n))
    weights = rng.uniform(0.5, 2, n)
    batches = np.arange(n) % 5
    x_new = np.array([-0.2, 0.41, 1.3])
    y = np.sin(6 * x) + rng.normal(size=5)[batches] + 0.5 * rng.normal(size=n)
    basis = SplineBasis(kpls.Data(x[:, None], weights), False)
    mixed_model = diagonalize_whitened(basis, y, ClusteredRows(Groups(batches)))
    assert mixed_model.correlation > 0.3

    # A cubic spline has the generalized covariance |x − x′|³ / 12 and an unpenalized linear trend.
    K = np.abs(x[:, None] - x) ** 3 / 12
    K_new = np.abs(x[:, None] - x_new) ** 3 / 12
    trend = np.c_[np.ones(n), x]
    trend_new = np.c_[np.ones(3), x_new]
    noise_correlation = np.where(batches[:, None] == batches, mixed_model.correlation, 0)
    np.fill_diagonal(noise_correlation, 1)
    noise_covariance = noise_correlation / np.sqrt(np.outer(weights, weights))
    error_contrasts = null_space(trend.T)

    def compute_deviance(ratio):
        covariance = error_contrasts.T @ (ratio * K + noise_covariance) @ error_contrasts
        quadratic_form = y @ error_contrasts @ np.linalg.solve(covariance, error_contrasts.T @ y)
        return (n - 2) * np.log(quadratic_form) + np.linalg.slogdet(covariance).logabsdet

    expected_deviances = [compute_deviance(ratio) for ratio in mixed_model.variance_ratios[:60]]
    deviances, _ = mixed_model.compute_deviances()
    assert np.ptp(expected_deviances - deviances[:60]) < 1e-5  # equal up to a constant

    ratio, _ = mixed_model.maximize_reml()
    kriging_matrix = np.block([[ratio * K + noise_covariance, trend], [trend.T, np.zeros((2, 2))]])
    right_hand_sides = np.vstack([ratio * K_new, trend_new.T])
    solutions = np.linalg.solve(kriging_matrix, right_hand_sides)
    posterior = Posterior(
        mixed_model=mixed_model,
        mean=mixed_model.compute_posterior_mean(1 / ratio),
        variances=1 / (mixed_model.eigenvalues + 1 / ratio),
        mixture_factor=np.empty((len(mixed_model.z), 0)),
        noise_variance=1,
        prior_variance=ratio,
    )
    estimates = posterior(basis.build_value_functionals(x_new[:, None]), df=n - 2)
    assert_close(estimates.value, y @ solutions[:n], rtol=1e-6)
    # The variances are approximate, because the slopes at the knots are not known.
    expected_variances = -np.vecdot(solutions.T, right_hand_sides.T)
    assert_close_relative(estimates.se**2, expected_variances, rtol=0.05)
    factor_variances = (estimates.build_factor() ** 2).sum(axis=1)
    assert_close(factor_variances + estimates.independent_variance, estimates.se**2)
