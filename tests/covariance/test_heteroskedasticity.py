"""The test for heteroskedasticity, and the choice that noise="auto" makes from it."""

import numpy as np
import statsmodels.api as sm
import xarray as xr
from support import assert_close

import kpls
from kpls.covariance.variance_function import compute_koenker_p_value


def test_koenker_p_value_matches_statsmodels_despite_collinear_column(rng):
    X = rng.normal(size=(80, 4))
    residuals = rng.normal(size=80) * np.exp(X[:, 0] / 3)
    expected = sm.stats.het_breuschpagan(residuals, sm.add_constant(X))[1]
    X_collinear = np.c_[X, X[:, 1] - X[:, 2]]
    assert_close(compute_koenker_p_value(X_collinear, residuals), expected)


def test_auto_noise_is_robust_only_under_heteroskedasticity(rng):
    X = rng.normal(size=(200, 4))
    errors = rng.normal(size=(200, 100))
    homoskedastic = kpls.PLS(2).fit(X, X[:, :1] + errors).result_
    assert 0.85 <= (homoskedastic.noise == "dof").mean() < 1

    y = X[:, 0] + np.exp(X[:, 1] / 2) * errors[:, 0]
    auto = kpls.PLS(2, noise="auto").fit(X, y).result_
    robust = kpls.PLS(2, noise="robust").fit(X, y).result_
    constant = kpls.PLS(2, noise="dof").fit(X, y).result_
    xr.testing.assert_identical(auto.conf_int(), robust.conf_int())
    assert auto.noise == "robust"
    assert constant.noise == "dof"
    assert "robust" in str(auto.summary())
    assert auto.to_dataset().noise == "robust"
    assert auto.sigma == constant.sigma


def test_correlation_of_shrunken_fit_with_residuals_is_not_heteroskedasticity(rng):
    X = rng.normal(size=(80, 300))
    results = kpls.Ridge(1000.0).fit(X, rng.normal(size=(80, 40))).result_
    assert (results.noise == "robust").mean() < 0.2


def test_pure_noise_is_rarely_found_heteroskedastic(rng):
    X = rng.normal(size=(60, 4))
    results = kpls.PLS().fit(X, rng.normal(size=(60, 100))).result_
    assert (results.noise == "robust").mean() < 0.12
