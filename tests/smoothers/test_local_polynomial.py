"""Local polynomial regression against R's loess and against its explicit smoother matrix."""

import numpy as np
import pytest
from support import assert_close, assert_close_relative, load_reference

import kpls


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_local_polynomial_matches_loess(mcycle, degree):
    reference = load_reference("peers")
    loess = reference[f"loess{degree}"]
    result = kpls.LocalPolynomial(degree, span=0.3, noise="residual").fit(*mcycle).result_
    predictions = result.predict(reference["grid"])
    assert_close(result.dof, loess["dof"])
    assert_close(result.sigma, loess["sigma"])
    assert_close(predictions.estimate, loess["fit"])
    assert_close(predictions.se, loess["se"])


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize("window", [{"span": 0.2}, {"span": 1.0}, {"bandwidth": 0.6}])
def test_fit_from_cumulative_sums_equals_the_explicit_matrix(degree, window, rng):
    # A long tail, exact ties and a tight cluster, all at a large offset.
    x = 1e6 + np.r_[rng.lognormal(size=700), np.full(200, 2.0), rng.normal(9, 0.01, 100)]
    y = np.sin(x) + rng.normal(size=1000)
    weights = rng.uniform(0.5, 2, 1000)
    result = kpls.LocalPolynomial(degree, noise="dof", **window).fit(x, y, weights).result_
    S = result.jacobian().to_dense()
    assert_close(result.fitted, S @ y)
    assert_close(result.dof, S.trace())
    expected_se = result.sigma * np.sqrt(S**2 @ (1 / weights))
    assert_close_relative(result.predict().se, expected_se, rtol=1e-6)
