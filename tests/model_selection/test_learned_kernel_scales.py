"""The choice of a kernel, of its width, and of a scale for each input."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from support import assert_close, assert_close_in_norm, make_regression_data

import kpls
from kpls.covariance.clustered import ClusteredRows
from kpls.covariance.groups import Groups
from kpls.kernels.functions import Kernel
from kpls.model_selection.kernel_scales import _RestrictedDeviance
from kpls.model_selection.kernel_widths import WidthSearch

KERNELS = [Kernel("rbf"), Kernel("laplacian"), *(Kernel("matern", nu=nu) for nu in (0.5, 1.5, 2.5))]


def make_nonlinear_data(rng, n=120):
    """Return six inputs, of which a has a nonlinear effect, and b and c interact."""
    X = pd.DataFrame(rng.normal(size=(n, 6)), columns=list("abcdef"))
    return X, np.sin(2 * X.a) + X.b * X.c + 0.1 * rng.normal(size=n)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_restricted_deviance_and_gradient_match_dense_formula(kernel, rng):
    X, y = make_regression_data(n=30, p=4)
    weights = rng.uniform(0.5, 2, size=30)
    groups = np.arange(30) // 3
    data = kpls.Data(X, weights / weights.mean()).with_covariates([3])
    deviance = _RestrictedDeviance(
        WidthSearch(data, kernel, True, ClusteredRows(Groups(groups))), y
    )
    # The logs of three input scales, the signal variance and the group variance.
    log_parameters = rng.normal(size=5) / 2
    value, gradient = deviance(log_parameters)
    finite_differences = approx_fprime(log_parameters, lambda point: deviance(point)[0], 1e-7)
    assert_close(gradient, finite_differences, rtol=1e-4)

    def compute_dense_deviance(log_parameters):
        parameters = np.exp(log_parameters)
        sqrt_weights = data.sqrt_weights
        Z = deviance.points * parameters[:3]
        covariance = parameters[3] * kernel(Z, Z) * np.outer(sqrt_weights, sqrt_weights)
        covariance += np.eye(30) + parameters[4] * (groups[:, None] == groups)
        unpenalized = np.c_[sqrt_weights, sqrt_weights * X[:, 3]]
        contrasts = np.linalg.svd(unpenalized).U[:, 2:]
        contrast_covariance = contrasts.T @ covariance @ contrasts
        residuals = contrasts.T @ (sqrt_weights * y)
        rss = residuals @ np.linalg.solve(contrast_covariance, residuals)
        return 28 * np.log(rss) + np.linalg.slogdet(contrast_covariance).logabsdet

    origin = np.zeros(5)
    expected = compute_dense_deviance(log_parameters) - compute_dense_deviance(origin)
    assert_close(value - deviance(origin)[0], expected)


@pytest.mark.parametrize("estimator_class", [kpls.KernelPLS, kpls.KernelRidge])
def test_learned_scales_are_reported_and_reusable(estimator_class, rng):
    X, y = make_nonlinear_data(rng)
    X_test, y_test = make_nonlinear_data(rng)
    learned = estimator_class().fit(X, y).result_
    isotropic = estimator_class(gamma="shared").fit(X, y).result_
    gamma = learned.settings["gamma"]
    assert min(gamma[name] for name in "abc") > 10 * max(gamma[name] for name in "def")
    predictions = learned.values(X_test)
    assert np.std(predictions - y_test) < 0.6 * np.std(isotropic.values(X_test) - y_test)
    assert "conditional" in learned.notes[0]
    assert not isotropic.notes
    for gamma_argument in (gamma, pd.Series(gamma)[::-1]):
        refitted = estimator_class(gamma=gamma_argument).fit(X.iloc[:, ::-1], y)
        assert_close(refitted.predict(X_test), predictions, rtol=1e-6)
    stored = xr.load_dataset(learned.to_dataset().to_netcdf())
    assert stored.input_gamma.to_series().to_dict() == gamma


def test_equally_relevant_inputs_share_one_scale(rng):
    X = rng.normal(size=(80, 20))
    model = kpls.KernelRidge().fit(X, X.sum(1) + rng.normal(size=80))
    assert isinstance(model.result_.settings["gamma"], float)


def test_gamma_dict_matches_anisotropic_kernel():
    X, y = make_regression_data(n=30, p=3)
    gamma = np.array([0.5, 0.0, 0.1])
    K = np.exp(-cdist(X, X, "sqeuclidean", w=gamma))
    actual = kpls.KernelRidge(0.1, gamma=dict(enumerate(gamma)), scale=False).fit(X, y).result_
    expected = kpls.KernelRidge(0.1, kernel="precomputed").fit(K, y).result_
    assert_close(actual.fitted, expected.fitted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": [0.1, 0.2, 0.3, 0.4]}, "one for each or a list"),
        ({"gamma": {0: 1, 1: 1}}, "a value for each column"),
        ({"gamma": dict.fromkeys(range(4), -1)}, "must be a number"),
        ({"gamma": "learned", "kernel": "polynomial"}, "no effect"),
        ({"kernel": ["rbf", "precomputed"]}, "Unknown kernel"),
        ({"kernel": ["rbf", "linear"], "nu": 2.5}, "no effect"),
    ],
)
def test_invalid_kernel_options_raise(options, message):
    with pytest.raises(ValueError, match=message):
        kpls.KernelRidge(**options).fit(*make_regression_data())


def test_gamma_set_is_grid_even_with_one_value_per_column():
    result = kpls.KernelRidge(gamma={0.1, 0.2, 0.3, 0.4}).fit(*make_regression_data(p=4)).result_
    assert result.surface.gamma.size == 4


def test_cross_validation_chooses_kernel_for_each_response(rng):
    X = rng.normal(size=(80, 2))
    Y = np.c_[X[:, 0] ** 2 * X[:, 1], np.sign(X[:, 0])] + 0.05 * rng.normal(size=(80, 2))
    results = kpls.KernelRidge(kernel=["linear", "laplacian", "poly"]).fit(X, Y).result_
    assert [result.settings["kernel"] for result in results] == ["polynomial", "laplacian"]


def test_observation_intervals_keep_coverage_with_learned_scales(rng):
    X, y = (table.to_numpy() for table in kpls.datasets.load("boston"))
    coverages = []
    for _ in range(12):
        train, test = np.split(rng.permutation(len(y)), [50])
        result = kpls.KernelRidge(gamma="learned").fit(X[train], y[train]).result_
        intervals = result.predict(X[test], "observation")
        coverages.append(((intervals.lower < y[test]) & (y[test] < intervals.upper)).mean())
    assert np.mean(coverages) > 0.92


def test_path_relaxes_precision_when_selection_needs_more_steps():
    X, y = kpls.datasets.load("tecator", "fat")
    fixed = kpls.KernelPLS(60, gamma=1e-5).fit(X, y).result_
    selected = kpls.KernelPLS(gamma=1e-5).fit(X, y).result_
    assert selected.path.sizes["step"] > fixed.path.sizes["step"]
    assert selected.cv.error[selected.step] < 0.8 * fixed.cv.error.min()
    reordered = kpls.KernelPLS(gamma=1e-5).fit(X.iloc[:, ::-1], y).result_.at(selected.step)
    # The relaxed precision bounds the error relative to the whole fit, not to each entry.
    assert_close_in_norm(reordered.fitted, selected.fitted, rtol=1e-6)
    assert_close(reordered.dof, selected.dof, rtol=1e-4)


def test_path_keeps_precision_when_selection_needs_no_more_steps():
    X, y = make_regression_data(n=60, p=1)
    fixed = kpls.KernelPLS(30, gamma=0.3).fit(X, y).result_
    selected = kpls.KernelPLS(gamma=0.3).fit(X, y).result_
    assert selected.path.sizes["step"] == fixed.path.sizes["step"] < 30


def test_spectra_get_nearly_linear_kernel_unless_nonlinearity_is_clear():
    def compute_log2_gamma_ratio(X, y):
        automatic = kpls.KernelRidge(gamma="auto").fit(X, y).result_
        median = kpls.KernelRidge(gamma="median").fit(X, y).result_
        return np.log2(automatic.settings["gamma"] / median.settings["gamma"])

    assert compute_log2_gamma_ratio(*kpls.datasets.load("gasoline")) == pytest.approx(-14)
    assert compute_log2_gamma_ratio(*kpls.datasets.load("tecator", "fat")) > -10
