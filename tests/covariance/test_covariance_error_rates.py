"""Error rates under heteroskedastic and clustered errors. coverage_study.py has the full study."""

import numpy as np
import pytest

import kpls


def estimate_familywise_error_rate(X, errors, groups=None, noise="auto"):
    """Return the fraction of the columns of `errors`, as responses, that select any variable."""
    results = kpls.PLS(0, noise=noise).fit(X, errors, groups=groups).result_
    return float(results.select_variables().selected.any("feature").mean())


def test_error_rate_holds_if_variance_grows_with_a_column(rng):
    X = rng.lognormal(size=(200, 3))
    errors = X[:, :1] * rng.normal(size=(200, 200))
    assert estimate_familywise_error_rate(X, errors) <= 0.08
    assert estimate_familywise_error_rate(X, errors, noise="dof") > 0.3


def test_robust_error_rate_holds_for_levels_of_two_rows(rng):
    indicators = np.arange(100)[:, None] // 2 == np.arange(10)
    X = np.c_[rng.normal(size=100), indicators]
    errors = rng.normal(size=(100, 100))
    assert estimate_familywise_error_rate(X, errors, noise="robust") <= 0.07


@pytest.mark.parametrize(
    ("group_count", "column_count", "noise"),
    [(4, 4, "auto"), (12, 4, "auto"), (12, 4, "dof"), (12, 150, "auto")],
)
def test_error_rate_holds_under_batch_effects(group_count, column_count, noise, rng):
    groups = np.arange(120) * group_count // 120
    is_tall = column_count < 120
    run_count = 150 if is_tall else 30
    X = 2 * rng.normal(size=(group_count, column_count))[groups]
    X += rng.normal(size=(120, column_count))
    errors = 2 * rng.normal(size=(group_count, run_count))[groups]
    errors += rng.normal(size=(120, run_count))
    assert estimate_familywise_error_rate(X, errors, groups, noise) <= 0.09
    if is_tall:
        assert estimate_familywise_error_rate(X, errors, noise=noise) > 0.5


@pytest.mark.parametrize("noise", ["auto", "dof"])
def test_column_group_tests_keep_level_and_power_under_batch_effects(noise, rng):
    groups = np.arange(200) // 5
    X = rng.normal(size=(40, 6))[groups] + 0.3 * rng.normal(size=(200, 6))
    Y = X[:, :1] + rng.normal(size=(40, 150))[groups] + 0.5 * rng.normal(size=(200, 150))
    results = kpls.PLS(0, noise=noise).fit(X, Y, groups=groups).result_
    selected = results.select_variables(groups=3).selected
    assert selected[:, 1:].any("group").mean() <= 0.08
    assert selected[:, 0].mean() > 0.9


def test_intercept_error_rate_holds_if_two_groups_dominate(rng):
    groups = np.repeat(np.arange(42), [100] * 2 + [3] * 40)
    X = rng.normal(size=(320, 2))
    errors = rng.normal(size=(42, 200))[groups] + 0.7 * rng.normal(size=(320, 200))
    results = kpls.OLS().fit(X, errors, groups=groups).result_
    table = results.conf_int(adjust="none", intercept=True)
    assert (table.p_value.sel(feature="intercept") < 0.05).mean() <= 0.05
