"""Jackknife and bootstrap standard errors."""

import numpy as np
import pytest
from support import assert_close, assert_close_relative, load_reference, make_regression_data

import kpls


def test_jackknife_matches_r(ozone):
    se = kpls.PLS(4, scale=False).fit(*ozone).result_.jackknife().se
    assert_close_relative(se, load_reference("peers")["ozone_jackknife_se"], rtol=1e-7)


@pytest.mark.parametrize(
    ("kind", "noise"), [("residual", "dof"), ("residual", "robust"), ("pairs", "robust")]
)
def test_bootstrap_matches_least_squares_standard_errors(ozone, kind, noise):
    result = kpls.OLS(noise=noise).fit(*ozone).result_
    assert_close_relative(result.bootstrap(kind, 600).se, result.conf_int().se, rtol=0.15)


def test_batched_refits_equal_separate_fits(ozone, rng):
    X, y = ozone
    responses = y.to_numpy() + rng.normal(size=(3, len(y)))
    design = kpls.PLS(4).fit(X, y).result_.fit.design
    coefficients = design.estimate_responses(responses, 4, None)
    expected = [kpls.PLS(4).fit(X, response).coef_ for response in responses]
    assert_close(coefficients[:, 1:], expected)


def test_wild_bootstrap_adds_noise_to_a_row_with_leverage_one():
    X, y = make_regression_data(60)
    result = kpls.OLS(noise="robust").fit(np.c_[X, np.eye(60)[0]], y).result_
    assert_close_relative(result.bootstrap().se, result.conf_int().se, rtol=0.1)
