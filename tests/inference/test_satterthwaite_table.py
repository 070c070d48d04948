"""The cache of interpolated degrees of freedom belongs to the fit, and changes no result."""

import pickle

import pytest
import xarray as xr
from support import make_regression_data

import kpls

X, y = make_regression_data(700)  # enough rows for the degrees of freedom to be interpolated


def fit_robust_pls():
    return kpls.PLS(2, noise="robust").fit(X, y).result_


def test_table_is_cached_on_the_fit_for_each_step():
    result = fit_robust_pls()
    result.predict(X[:3], target="estimate")
    table = result.fit.df_tables[2]
    result.at(1).predict(X[:3], target="estimate")
    result.predict(X[3:6], target="estimate")
    assert result.fit.df_tables.keys() == {1, 2}
    assert result.fit.df_tables[2] is table
    assert not fit_robust_pls().fit.df_tables


@pytest.mark.parametrize("target", ["truth", "estimate"])
def test_limits_do_not_depend_on_earlier_calls(target):
    expected = fit_robust_pls().predict(X[:3], target=target)
    result = fit_robust_pls()
    result.at(1).predict(X, target=target)
    result.predict(10 * X[:50], target=target)
    xr.testing.assert_identical(result.predict(X[:3], target=target), expected)
    unpickled = pickle.loads(pickle.dumps(result))
    xr.testing.assert_allclose(unpickled.predict(X[:3], target=target), expected, 1e-12, 0)
