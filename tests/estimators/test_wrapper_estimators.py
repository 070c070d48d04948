"""`NumericalJacobian` seeds the wrapped regressor, and passes it column names and weights."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LassoCV, LinearRegression
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import assert_close, make_regression_data

import kpls


class NondeterministicRegressor(LinearRegression):
    def fit(self, X, y):
        return super().fit(X, y + 1e-3 * np.random.default_rng().normal(size=len(y)))


def test_nondeterministic_regressor_is_rejected():
    with pytest.raises(ValueError, match="random"):
        kpls.NumericalJacobian(NondeterministicRegressor()).fit(*make_regression_data(20))


def test_unseeded_regressor_is_seeded_in_a_clone():
    lasso = LassoCV(alphas=[0.3, 0.1], cv=KFold(3, shuffle=True), tol=1e-12)
    model = kpls.NumericalJacobian(lasso).fit(*make_regression_data(20))
    assert model.result_.dof == pytest.approx(round(model.result_.dof), abs=1e-3)
    assert model.estimator.cv.random_state is None


@pytest.mark.parametrize("has_routing", [False, True])
def test_wrapped_pipeline_receives_column_names_and_weights(has_routing, rng):
    X, y = make_regression_data()
    X = pd.DataFrame(X, columns=list("abcd"))
    weights = rng.uniform(0.5, 2, 40)
    pipeline = make_pipeline(
        make_column_transformer((StandardScaler(), ["d", "a"])), LinearRegression()
    )
    with config_context(enable_metadata_routing=has_routing):
        result = kpls.NumericalJacobian(pipeline).fit(X, y, weights).result_
        expected = kpls.OLS().fit(X[["d", "a"]], y, weights).result_
        assert_close(result.leverage, expected.leverage, 1e-6)


def test_weights_are_rejected_if_the_regressor_takes_none(rng):
    X, y = make_regression_data()
    with pytest.raises(ValueError, match="KNeighborsRegressor takes no sample_weight"):
        kpls.NumericalJacobian(KNeighborsRegressor()).fit(X, y, rng.uniform(0.5, 2, 40))
