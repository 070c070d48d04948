"""User-defined spectral filters, through `KernelFilter` and `LinearFilter`."""

import numpy as np
import pytest
import xarray as xr
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer
from support import assert_close, compute_landweber_filter, make_regression_data

import kpls

ALPHAS = [0.01, 0.1, 1.0, 10.0]


def compute_ridge_filter(eigenvalues, alpha):
    return eigenvalues / (eigenvalues + alpha)


def compute_truncation_filter(eigenvalues, component_count):
    return np.arange(len(eigenvalues)) < component_count


@pytest.mark.parametrize("p", [1, 5])
@pytest.mark.parametrize("options", [{}, {"solver": "nystrom"}, {"gamma": [0.1, 0.5]}])
def test_kernel_filter_with_ridge_factors_equals_kernel_ridge(p, options, rng):
    X, y = make_regression_data(n=80, p=p)
    weights = rng.uniform(0.5, 2, 80)
    actual = kpls.KernelFilter(compute_ridge_filter, ALPHAS, **options).fit(X, y, weights).result_
    expected = kpls.KernelRidge(ALPHAS, select="cv", **options).fit(X, y, weights).result_
    assert actual.parameter == expected.parameter
    assert_close(actual.path.dof, expected.path.dof, rtol=1e-9)
    assert_close(actual.cv.error, expected.cv.error, rtol=1e-9)
    assert_close(actual.filter_factors, expected.filter_factors, rtol=1e-9)
    X_new = 1.3 * X[:9]
    for target in ("estimate", "truth"):
        xr.testing.assert_allclose(
            actual.predict(X_new, target=target),
            expected.predict(X_new, target=target),
            rtol=1e-9,
            atol=1e-9,
        )


@pytest.mark.parametrize("shape", [(50, 6), (20, 60), (60000, 10)])
def test_linear_filter_with_ridge_factors_equals_ridge(shape):
    X, y = make_regression_data(*shape)
    actual = kpls.LinearFilter(compute_ridge_filter, [30, 3.0]).fit(X, y).result_
    expected = kpls.Ridge([3.0, 30], select="cv").fit(X, y).result_
    assert_close(actual.cv.error, expected.cv.error, rtol=1e-9)
    xr.testing.assert_allclose(actual.conf_int(), expected.conf_int(), rtol=1e-9)


def test_landweber_filter_equals_gradient_descent():
    X, y = make_regression_data(n=60, p=1)
    X_new = X[:5] + 1
    iteration_count = 40
    centerer = KernelCenterer().fit(rbf_kernel(X, gamma=0.5))
    K = centerer.transform(rbf_kernel(X, X, gamma=0.5))
    K_new = centerer.transform(rbf_kernel(X_new, X, gamma=0.5))
    learning_rate = 0.9 / np.linalg.norm(K, 2)
    dual_coef = np.zeros(len(y))
    for _ in range(iteration_count):
        dual_coef += learning_rate * (y - y.mean() - K @ dual_coef)

    model = kpls.KernelFilter(compute_landweber_filter, iteration_count, gamma=0.5, scale=False)
    assert_close(model.fit(X, y).predict(X_new), y.mean() + K_new @ dual_coef)


@pytest.mark.parametrize(
    "factors",
    [
        pytest.param(lambda eigenvalues, _: 0.5, id="scalar"),
        pytest.param(lambda eigenvalues, _: eigenvalues * np.nan, id="nan"),
        pytest.param(lambda eigenvalues, _: 1 - eigenvalues, id="negative"),
        pytest.param("ridge", id="not callable"),
    ],
)
def test_invalid_factors_raise(factors):
    with pytest.raises(ValueError, match="factors"):
        kpls.KernelFilter(factors, 1).fit(*make_regression_data())


def test_path_ends_before_a_filter_that_retains_rounding_error(mcycle):
    model = kpls.KernelFilter(compute_truncation_filter, [5, 10, 40], gamma="median")
    result = model.fit(*mcycle).result_
    assert result.path.value.values.tolist() == [5, 10]
    assert "precision" in result.notes[0]
    with pytest.raises(ValueError, match="precision"):
        kpls.KernelFilter(compute_truncation_filter, 40, gamma="median").fit(*mcycle)
