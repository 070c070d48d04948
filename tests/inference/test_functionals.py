"""Contrasts and derivatives of the fitted function."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn.base import clone
from support import METHODS, assert_close, assert_close_relative, make_regression_data

import kpls
from kpls.kernels.functions import Kernel

DIFFERENTIABLE_KERNELS = [
    {},
    {"kernel": "linear"},
    {"kernel": "polynomial"},
    {"kernel": "matern"},
    {"kernel": "matern", "nu": 2.5},
]
PER_INPUT_GAMMAS = {"gamma": {0: 0.3, 1: 0.02, 2: 0.1}}
SOLVERS = [{}, {"solver": "iterative"}, {"tol": 0}]


@pytest.mark.parametrize("model", METHODS.values(), ids=METHODS)
def test_contrasts_match_the_prediction_jacobian(model, rng):
    X, y = make_regression_data(40, 3)
    if model.one_input:
        X = X[:, :1]
    result = clone(model).set_params(noise="dof").fit(X, y).result_
    contrasts = rng.normal(size=(2, 5))
    X_new = X[:5] + 0.1

    table = result.predict(X_new, contrasts=contrasts)
    assert_close(table.estimate, contrasts @ result.values(X_new))
    jacobian = contrasts @ result.jacobian(X_new).to_dense()
    assert_close(table.se, result.sigma * np.linalg.norm(jacobian, axis=1), rtol=1e-6)
    assert table.p_value.dims == ("contrast",)

    identity_table = result.predict(X_new, contrasts=np.eye(5))
    for name in ("corrected", "upper"):
        assert_close(identity_table[name], result.predict(X_new)[name], rtol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kernel", [*DIFFERENTIABLE_KERNELS, PER_INPUT_GAMMAS], ids=str)
def test_derivatives_match_finite_differences(kernel, solver, rng):
    X, y = make_regression_data(40, 4)
    X = X * [1, 5, 0.2, 2] + 3
    weights = rng.uniform(0.5, 2, 40)
    X_new = rng.normal(3, 1, (4, 4))
    options = {"gamma": "median"} | kernel | solver
    result = kpls.KernelPLS(2, covariates=[3], noise="dof", **options).fit(X, y, weights).result_
    for column in (1, 3):
        increment = 1e-4 * X[:, column].std() * np.eye(4)[column]
        quotients = np.hstack([np.eye(4), -np.eye(4)]) / 2 / increment[column]
        X_shifted = np.vstack([X_new + increment, X_new - increment])
        actual = result.predict(X_new, derivative=1, feature=column)
        expected = result.predict(X_shifted, contrasts=quotients)
        for name in ("estimate", "se"):
            assert_close(actual[name], expected[name], rtol=1e-5)


@pytest.mark.parametrize("kernel", DIFFERENTIABLE_KERNELS, ids=str)
def test_prior_variance_of_derivatives_matches_finite_differences(kernel, rng):
    X, y = make_regression_data(30, 3)
    X_new = rng.normal(size=(4, 3))
    increment = np.array([0, 1e-4, 0])
    X_shifted = np.vstack([X_new + increment, X_new - increment])
    quotients = sparse.csr_array(np.hstack([np.eye(4), -np.eye(4)]) / 2e-4)
    total = sparse.csr_array(np.ones((1, 4)))
    for solver in ({}, {"rank": 8}):
        model = kpls.KernelRidge(30.0, gamma="median", covariates=[0], **kernel | solver)
        basis = model.fit(X, y).result_.fit.path.get_prior_basis()
        derivative_basis = basis.differentiate(1, 1)

        actual = derivative_basis.build_value_functionals(X_new).compute_prior_variances()
        expected = basis.build_contrast_functionals(X_shifted, quotients).compute_prior_variances()
        assert_close_relative(actual, expected, rtol=1e-3)

        derivative_sum = derivative_basis.build_contrast_functionals(X_new, total)
        quotient_sum = basis.build_contrast_functionals(X_shifted, total @ quotients)
        expected = quotient_sum.compute_prior_variances()
        assert_close(derivative_sum.compute_prior_variances(), expected, rtol=1e-3)


def test_derivative_of_linear_model_equals_its_coefficient(ozone):
    X, y = ozone
    result = kpls.PLS(3, noise="dof").fit(X, y).result_
    slope = result.predict(X[:2], derivative=1, feature="humidity")
    assert_close(slope.estimate, [result.coef.sel(feature="humidity")] * 2)
    upper_limits = sm.OLS(y, sm.add_constant(X)).fit().conf_int()[1]
    assert_close(slope.upper[0], upper_limits["humidity"])
    effect = result.effects("humidity")
    assert_close(effect.estimate, slope.estimate[0] * (effect.point - X.humidity.mean()))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (kpls.KernelRidge(kernel="laplacian"), {}, "corner"),
        (kpls.KernelPLS(2, kernel="matern", nu=0.5, solver="iterative"), {}, "corner"),
        (kpls.KernelRidge(kernel=Kernel("rbf").__call__), {}, "your own kernel"),
        (kpls.KNN(), {}, "no derivatives"),
        (kpls.KernelRidge(), {"derivative": 2}, "first derivatives only"),
        (kpls.PLS(), {"derivative": 2}, "first derivatives only"),
        (kpls.KernelRidge(), {"feature": None}, "must name one"),
        (kpls.KernelRidge(), {"derivative": 0}, "feature is for a derivative"),
        (kpls.KernelRidge(), {"contrasts": [1, -1]}, "a column for each of the 40 rows"),
        (kpls.KernelRidge(), {"interval": "observation"}, "never observed"),
    ],
)
def test_unsupported_derivative_raises_with_its_cause(model, options, message):
    result = model.fit(*make_regression_data()).result_
    with pytest.raises(ValueError, match=message):
        result.predict(**{"derivative": 1, "feature": 0} | options)


def test_contrasts_are_aligned_with_rows_by_label():
    X, y = make_regression_data()
    result = kpls.KernelRidge().fit(X, y).result_
    X_new = pd.DataFrame(X[:2], index=["a", "b"])
    predictions = result.values(X_new)
    table = result.predict(X_new, contrasts={"b minus a": {"b": 1, "a": -1}})
    assert_close(table.estimate.sel(contrast="b minus a"), np.diff(predictions)[0])
    assert_close(result.predict(X_new, contrasts={"only b": {"b": 1}}).estimate, predictions[1:])
    with pytest.raises(ValueError, match="labels or positions"):
        result.predict(pd.DataFrame(X[:2], index=[1, 0]), contrasts=pd.DataFrame([[1, -1]]))


def test_contrasts_control_the_error_rate_on_pure_noise(rng):
    X = rng.normal(size=(100, 10))
    Y = rng.normal(size=(100, 20))
    differences = np.eye(20)[::2] - np.eye(20)[1::2]
    table = kpls.KNN(5).fit(X, Y).result_.predict(X[:20], contrasts=differences)
    assert (table.p_value < 0.05).mean() <= 0.05
    assert abs(table.corrected).mean() < 0.4
