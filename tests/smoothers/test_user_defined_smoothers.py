"""The wrappers of a user's smoother matrix and of a user's regressor."""

import numpy as np
import pytest
from sklearn.linear_model import Lasso
from sklearn.tree import DecisionTreeRegressor
from support import assert_close, compute_gaussian_weights, make_regression_data

import kpls


def build_square_smoother(X):
    return compute_gaussian_weights(X, X)


@pytest.mark.parametrize("is_callable", [False, True])
def test_square_smoother_predicts_only_the_training_rows(is_callable):
    X, y = make_regression_data()
    S = build_square_smoother(X)
    model = kpls.LinearSmoother(build_square_smoother if is_callable else S).fit(X, y)
    assert_close(model.predict(X), S @ y)
    assert_close(model.result_.dof, S.trace())
    with pytest.raises(ValueError, match="fitted values only"):
        model.predict(X[::-1])


def test_smoother_matrix_of_the_wrong_shape_raises():
    X, y = make_regression_data()
    with pytest.raises(ValueError, match=r"must have shape \(40, 40\).*has shape \(39, 40\)"):
        kpls.LinearSmoother(build_square_smoother(X)[1:]).fit(X, y)


def test_numerical_dof_of_a_tree_is_its_leaf_count_with_a_note():
    X, y = make_regression_data(p=8)
    result = kpls.NumericalJacobian(DecisionTreeRegressor(max_leaf_nodes=5)).fit(X, y).result_
    assert result.dof == pytest.approx(5)
    assert "simulate_dof" in result.notes[0]


def test_numerical_dof_of_the_lasso_counts_its_nonzero_coefficients():
    X, y = make_regression_data(p=8)
    model = kpls.NumericalJacobian(Lasso(0.1, tol=1e-12)).fit(X, y)
    assert model.result_.dof == pytest.approx(1 + np.count_nonzero(model.coef_), abs=1e-4)
