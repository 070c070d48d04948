"""Kernel models on the full kernel matrix: eigendecomposition, matrix-free PLS and Cholesky."""

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import pairwise
from sklearn.preprocessing import KernelCenterer
from support import assert_close, make_regression_data

import kpls

GAMMA = 0.3
# The options of each built-in kernel, and the same kernel in scikit-learn.
KERNELS = [
    ({"kernel": "rbf", "gamma": GAMMA}, lambda A, B: pairwise.rbf_kernel(A, B, gamma=GAMMA)),
    ({"kernel": "linear"}, pairwise.linear_kernel),
    (
        {"kernel": "polynomial", "gamma": GAMMA},
        lambda A, B: pairwise.polynomial_kernel(A, B, gamma=GAMMA),
    ),
    (
        {"kernel": "laplacian", "gamma": GAMMA},
        lambda A, B: pairwise.laplacian_kernel(A, B, gamma=GAMMA),
    ),
    *(
        ({"kernel": "matern", "nu": nu, "gamma": GAMMA}, Matern(length_scale=1 / GAMMA, nu=nu))
        for nu in (0.5, 1.5, 2.5)
    ),
]


@pytest.mark.parametrize(("kernel_options", "kernel_function"), KERNELS)
def test_named_callable_and_precomputed_kernels_agree(kernel_options, kernel_function):
    X, y = make_regression_data()
    X_new = X[:6] + 0.5
    model = kpls.KernelPLS(3, noise="dof", scale=False, **kernel_options)
    assert kpls.check_jacobian(model, X, y, X_new) < 1e-6
    expected = model.fit(X, y).result_
    expected_upper = expected.predict(X_new, target="estimate").upper

    callable_model = kpls.KernelPLS(3, noise="dof", kernel=kernel_function, scale=False)
    callable_result = callable_model.fit(X, y).result_
    assert_close(callable_result.predict(X_new, target="estimate").upper, expected_upper)

    precomputed_model = kpls.KernelPLS(3, noise="dof", kernel="precomputed")
    precomputed_result = precomputed_model.fit(kernel_function(X, X), y).result_
    K_new = kernel_function(X_new, X)
    assert_close(precomputed_result.predict(K_new, target="estimate").upper, expected_upper)
    assert_close(precomputed_result.cv.error, expected.cv.error)


@pytest.mark.parametrize(("kernel_options", "kernel_function"), KERNELS)
def test_kernel_ridge_matches_direct_solve(kernel_options, kernel_function):
    X, y = make_regression_data()
    X_new = X[:6] + 0.5
    alpha = 0.1
    K = kernel_function(X, X)
    centerer = KernelCenterer().fit(K)
    dual_coef = np.linalg.solve(centerer.transform(K) + alpha * np.eye(len(y)), y - y.mean())
    expected = y.mean() + centerer.transform(kernel_function(X_new, X)) @ dual_coef
    model = kpls.KernelRidge(alpha, scale=False, **kernel_options).fit(X, y)
    assert_close(model.predict(X_new), expected)


def test_kernel_pls_equals_pls_on_explicit_features():
    X, y = make_regression_data(n=250, p=3)
    quadratic_features = (X[:, :, None] * X[:, None]).reshape(len(X), -1)
    model = kpls.KernelPLS(4, kernel="polynomial", degree=2, coef0=0, gamma=1, scale=False)
    model.fit(X[20:], y[20:])
    reference = PLSRegression(4, scale=False).fit(quadratic_features[20:], y[20:])
    assert_close(model.predict(X), reference.predict(quadratic_features))


@pytest.mark.parametrize("solver", ["exact", "iterative"])
def test_truncated_path_is_independent_of_row_order(solver, rng):
    x = rng.uniform(-5, 5, size=(1000, 1))
    y = np.sinc(x[:, 0]) + 0.1 * rng.normal(size=1000)
    permutation = rng.permutation(1000)
    model = kpls.KernelPLS(40, gamma="median", solver=solver)
    result = model.fit(x, y).result_
    permuted_result = model.fit(x[permutation], y[permutation]).result_
    assert 5 < result.step == permuted_result.step < 40
    assert "precision" in result.notes[0]
    assert_close(result.path.dof, permuted_result.path.dof, rtol=1e-6)
    assert_close(result.values(x), permuted_result.values(x), rtol=1e-6)
    assert_close(result.values(x), result.fitted, rtol=1e-6)


@pytest.mark.parametrize("column_count", [1, 10])
def test_matrix_free_folds_equal_refitting(column_count):
    X, y = make_regression_data(n=300, p=column_count)
    train_rows = np.arange(250)
    test_rows = np.arange(250, 300)
    result = kpls.KernelPLS(12, gamma="median", cv=[(train_rows, test_rows)]).fit(X, y).result_
    expected = [
        kpls.KernelPLS(step, gamma="median").fit(X[train_rows], y[train_rows]).predict(X[test_rows])
        for step in result.path.step.values
    ]
    assert_close(result.cv.prediction.T, expected, rtol=1e-6)


def test_kernel_models_have_no_coefficients():
    result = kpls.KernelPLS(2).fit(*make_regression_data()).result_
    for request in (lambda: result.coef, result.conf_int, result.cov, result.regions):
        with pytest.raises(ValueError, match="no coefficients"):
            request()


def test_invalid_precomputed_kernels_are_rejected():
    X, y = make_regression_data()
    K = pairwise.rbf_kernel(X)
    model = kpls.KernelPLS(2, kernel="precomputed")
    cases = [(np.triu(K), "symmetric"), (1 - K, "semi-definite"), (K[:, 1:], "square")]
    for invalid_K, message in cases:
        with pytest.raises(ValueError, match=message):
            model.fit(invalid_K, y)


def test_kernel_rounded_to_single_precision_is_accepted():
    X, y = make_regression_data()
    K = pairwise.rbf_kernel(X)
    model = kpls.KernelPLS(2, kernel="precomputed")
    predictions = model.fit(K.astype(np.float32), y).predict(K)
    assert_close(predictions, model.fit(K, y).predict(K), rtol=1e-5)


def test_single_precision_kernel_of_low_rank_matches_double_precision():
    X, y = make_regression_data(n=150, p=2)
    model = kpls.KernelPLS(5, kernel="precomputed")
    result = model.fit(pairwise.rbf_kernel(X.astype(np.float32)), y).result_
    expected = model.fit(pairwise.rbf_kernel(X), y).result_
    assert_close(result.fitted, expected.fitted, rtol=1e-4)
    assert_close(result.dof, expected.dof, rtol=1e-3)


def test_gamma_list_records_score_surface(mcycle):
    result = kpls.KernelPLS(gamma=[0.01, 2.0, 500.0], max_components=6).fit(*mcycle).result_
    assert result.settings["gamma"] == 2.0
    assert result.surface.score.dims == ("gamma", "step")
    single_gamma_result = kpls.KernelPLS(gamma=2.0, max_components=6).fit(*mcycle).result_
    assert_close(result.surface.score.sel(gamma=2.0), single_gamma_result.cv.error)
    assert result.to_dataset().surface_score.min() == single_gamma_result.cv.error.min()


@pytest.mark.parametrize("covariates", [None, [2]])
@pytest.mark.parametrize("noise", ["dof", "robust"])
def test_cholesky_ridge_matches_spectral_without_decomposition(covariates, noise, rng):
    X, y = make_regression_data(n=260)
    weights = rng.uniform(0.5, 2, size=260)
    options = {"gamma": GAMMA, "noise": noise, "covariates": covariates}
    cholesky = kpls.KernelRidge(0.1, **options).fit(X, y, weights).result_
    spectral = kpls.KernelRidge([0.1, 0.01], **options).fit(X, y, weights).result_.at(0)

    X_new = X[:9] + 0.1
    assert_close(
        cholesky.predict(X_new, target="estimate").to_dataarray(),
        spectral.predict(X_new, target="estimate").to_dataarray(),
        rtol=1e-10,
    )
    assert_close([cholesky.dof, cholesky.sigma], [spectral.dof, spectral.sigma], rtol=1e-10)
    assert_close(cholesky.fitted, spectral.fitted, rtol=1e-10)
    assert "_eigenpairs" not in vars(cholesky.fit.path.basis)

    derivative_options = {"derivative": 1, "feature": 0, "target": "estimate"}
    assert_close(
        cholesky.predict(X[:3], **derivative_options).se,
        spectral.predict(X[:3], **derivative_options).se,
    )
    assert "_eigenpairs" in vars(cholesky.fit.path.basis)
    assert_close(cholesky.leverage, spectral.leverage)
