"""Intervals, p-values and multiplicity adjustments, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.stats.multitest import multipletests
from support import assert_close, assert_close_relative, make_regression_data

import kpls


@pytest.mark.parametrize("is_weighted", [False, True])
def test_least_squares_matches_statsmodels(ozone, is_weighted, rng):
    X, y = ozone
    weights = rng.uniform(0.2, 4, len(y)) if is_weighted else np.ones(len(y))
    reference = sm.WLS(y, sm.add_constant(X), weights).fit()
    result = kpls.OLS(noise="dof").fit(X, y, weights).result_

    table = result.conf_int(level=0.9, adjust="none", intercept=True)
    assert_close_relative(np.c_[table.lower, table.upper], reference.conf_int(0.1), rtol=1e-7)
    assert_close_relative(table.p_value, reference.pvalues, rtol=1e-7)
    assert_close(result.cov(intercept=True), reference.cov_params())

    expected = reference.get_prediction(sm.add_constant(X), weights=weights).summary_frame()
    assert_close(result.predict(X).upper, expected.mean_ci_upper)
    observations = result.predict(X, interval="observation", sample_weight=weights)
    assert_close(observations.lower, expected.obs_ci_lower)

    robust = kpls.OLS(noise="robust").fit(X, y, weights).result_
    robust_reference = sm.OLS(reference.model.wendog, reference.model.wexog).fit(cov_type="HC2")
    assert_close_relative(robust.conf_int(intercept=True).se, robust_reference.bse, rtol=1e-7)
    assert_close(robust.cov(intercept=True), robust_reference.cov_params())


def test_contrasts_match_statsmodels_in_every_input_format(ozone):
    X, y = ozone
    row = np.r_[1.0, 0, -2, np.zeros(9)]
    by_name = {"day_of_week": -2, "month": 1}
    expected = sm.OLS(y, sm.add_constant(X)).fit().t_test(np.r_[0, row]).conf_int()
    result = kpls.OLS(noise="dof").fit(X, y).result_
    for contrasts in (
        row,
        [row],
        by_name,
        {"difference": by_name},
        {"difference": list(row)},
        pd.Series(by_name),
        pd.DataFrame([by_name]),
    ):
        table = result.conf_int(contrasts=contrasts)
        assert_close(np.c_[table.lower, table.upper], expected)
    with pytest.raises(ValueError, match="unknown columns"):
        result.conf_int(contrasts={"moth": 1})


@pytest.mark.parametrize(
    ("adjust", "statsmodels_method"),
    [("bonferroni", "bonferroni"), ("sidak", "sidak"), ("holm", "holm"), ("bh", "fdr_bh")],
)
def test_adjustment_does_not_count_a_constant_column(ozone, adjust, statsmodels_method):
    X, y = ozone
    unadjusted = kpls.PLS(3).fit(X, y).result_.conf_int(adjust="none").p_value
    expected = multipletests(unadjusted, method=statsmodels_method)[1]
    table = kpls.PLS(3).fit(X.assign(constant=0.1), y).result_.conf_int(adjust=adjust)
    assert_close_relative(table.p_value[:-1], expected, rtol=1e-6)
    assert table.estimate[-1] == 0
    assert table.lower[-1].isnull()
    assert "no interval" in table.note


def test_limits_match_p_values_and_are_invariant_to_row_order(rng):
    X, y = make_regression_data(40, 3000)
    order = rng.permutation(40)
    table = kpls.PLS(1).fit(X[order], y[order]).result_.conf_int()
    reversed_table = kpls.PLS(1).fit(X[order[::-1]], y[order[::-1]]).result_.conf_int()
    assert ((table.p_value < 0.05) == (table.lower * table.upper > 0)).all()
    assert_close(table.upper, reversed_table.upper, rtol=1e-4)


@pytest.mark.parametrize("interval", ["observation", "cv"])
def test_prediction_intervals_have_nominal_coverage(interval):
    X, y = make_regression_data(3300, 6)
    table = kpls.PLS().fit(X[:300], y[:300]).result_.predict(X[300:], interval, level=0.9)
    is_covered = (table.lower < y[300:]) & (y[300:] < table.upper)
    assert is_covered.mean() == pytest.approx(0.9, abs=0.04)


def test_cv_interval_retains_model_error_at_large_weight():
    X, y = kpls.datasets.load("gasoline")
    result = kpls.PLS(5).fit(X, y).result_
    table = result.predict(X[:1], interval="cv", sample_weight=1e9)
    assert_close(table.se**2, result.cv.error[5] - result.sigma**2, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "value"), [("level", 95), ("adjust", "tukey"), ("target", "beta")]
)
def test_invalid_argument_is_named_in_the_error(ozone, name, value):
    result = kpls.OLS().fit(*ozone).result_
    with pytest.raises(ValueError, match=f"{name}.*{value}"):
        result.conf_int(**{name: value})


def test_contrast_between_duplicate_columns_is_not_tested(ozone):
    X, y = ozone
    result = kpls.Ridge(1.0).fit(X.assign(duplicate=X.humidity), y).result_
    assert result.conf_int(contrasts={"humidity": 1, "duplicate": -1}).p_value.isnull().all()
