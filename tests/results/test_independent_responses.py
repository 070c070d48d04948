"""Separately fitted responses may use different rows and different columns."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.feature_selection import SelectKBest, f_regression
from support import assert_close, make_regression_data

import kpls


@pytest.mark.parametrize("model", [kpls.PLS(), kpls.KernelRidge()])
def test_each_response_is_fitted_to_the_rows_where_it_is_observed(model, rng):
    X, y = make_regression_data(60)
    groups = [f"s{row // 2}" for row in range(60)]
    weights = rng.uniform(1, 2, 60)
    X = pd.DataFrame(X, index=groups)
    Y = pd.DataFrame({"a": y, "b": y**2, "c": -y}, index=groups)
    Y = Y.mask(np.arange(60)[:, None] % 4 == [0, 1, 0])
    result = model.fit(X, Y, weights, groups).result_
    assert result.fitted.sample.values.tolist() == groups
    assert 0.3 < model.score(X, Y) < 1
    assert result.outliers().outlier.dtype == bool
    for name in Y:
        is_observed = Y[name].notna().to_numpy()
        X_observed = X[is_observed]
        y_observed = Y[name][is_observed]
        expected = model.fit(X_observed, y_observed, weights[is_observed], X_observed.index).result_
        assert (result.fitted.sel(response=name).isnull() == ~is_observed).all()
        training_upper = result.predict().upper.sel(response=name)
        assert_close(training_upper[is_observed], expected.predict().upper)
        assert_close(result.predict(X).upper.sel(response=name), expected.predict(X).upper)
        metrics = result.metrics(X, Y[["c", "b", "a"]]).sel(response=name, drop=True)
        xr.testing.assert_allclose(metrics, expected.metrics(X_observed, y_observed))


def test_feature_selection_is_fitted_for_each_response():
    X, _ = make_regression_data(60)
    Y = X[:, [3, 1]] + X[:, :1] / 99
    model = kpls.OLS(preprocess=SelectKBest(f_regression, k=1)).fit(X, Y)
    assert_close(model.result_.coef.sel(feature=[3, 1]), np.eye(2), rtol=0.02)


def test_response_without_observations_is_named_in_the_error():
    X, y = kpls.datasets.load("gasoline")
    with pytest.raises(ValueError, match="'b' is known in 0 rows"):
        kpls.PLS().fit(X, pd.DataFrame({"a": y, "b": np.nan}))
