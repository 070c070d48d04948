"""The contract that every method satisfies, checked on each method at a fixed step."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.model_selection import KFold
from support import METHODS, assert_close, make_regression_data

import kpls
from kpls.filters.families import Filter
from kpls.filters.pls import PLSFilter


@pytest.fixture(params=METHODS)
def model_and_data(request):
    """An unfitted model, and an X and a y that it accepts."""
    model = clone(METHODS[request.param])
    X, y = make_regression_data(p=1 if model.one_input else 4)
    return model, X, y


def predict_as_array(result, X):
    """Stack all the variables of the prediction table: estimates, standard errors and limits."""
    return result.predict(X).to_dataarray()


@pytest.mark.parametrize("is_weighted", [False, True])
def test_jacobians_match_finite_differences_and_their_dense_forms(model_and_data, is_weighted, rng):
    model, X, y = model_and_data
    weights = rng.uniform(0.2, 3, len(y)) if is_weighted else None
    assert kpls.check_jacobian(model, X, y, X_new=1.5 * X[:7], sample_weight=weights) < 1e-6


@pytest.mark.parametrize("noise", ["dof", "residual", "robust", 0.5])
def test_standard_errors_follow_from_the_dense_jacobian(model_and_data, noise, rng):
    model, X, y = model_and_data
    weights = rng.uniform(0.2, 3, len(y))
    result = model.set_params(noise=noise).fit(X, y, sample_weight=weights).result_
    X_new = X[:5] + 0.1
    J = result.jacobian().to_dense()
    assert_close(J @ y, result.fitted, rtol=1e-7)
    assert_close(result.leverage, J.diagonal())

    sqrt_weights = np.sqrt(weights)
    residuals = (y - model.predict(X)) * sqrt_weights
    residual_operator = sqrt_weights[:, None] * (np.eye(len(y)) - J) / sqrt_weights
    noise_variances = {
        "dof": residuals @ residuals / (len(y) - J.trace()),
        "residual": residuals @ residuals / np.sum(residual_operator**2),
        "robust": residuals**2 / np.sum(residual_operator**2, axis=1),
        0.5: 0.25,
    }
    prediction_jacobian = result.jacobian(X_new).to_dense()
    expected_se = np.sqrt(prediction_jacobian**2 @ (noise_variances[noise] / weights))
    assert_close(result.predict(X_new).se, expected_se, rtol=1e-7)


def test_fit_is_invariant_to_row_order(model_and_data, rng):
    model, X, y = model_and_data
    X = X.round(1)  # creates ties
    order = rng.permutation(len(y))
    original = clone(model).fit(X, y).result_
    permuted = model.fit(X[order], y[order]).result_
    assert_close(permuted.dof, original.dof)
    assert_close(predict_as_array(permuted, X[:9]), predict_as_array(original, X[:9]), rtol=1e-7)


def test_fit_is_equivariant_to_an_affine_map_of_y(model_and_data):
    model, X, y = model_and_data
    original = clone(model).fit(X, y).result_
    transformed = model.fit(X, 1e4 - 30 * y).result_
    assert_close(transformed.dof, original.dof, rtol=1e-7)
    assert_close(transformed.sigma, 30 * original.sigma, rtol=1e-7)
    assert_close(transformed.fitted - 1e4, -30 * original.fitted)


def test_rows_of_zero_weight_are_dropped(model_and_data):
    model, X, y = model_and_data
    weights = np.arange(len(y)) % 4
    rows = np.flatnonzero(weights > 0)
    expected = clone(model).fit(X[rows], y[rows], sample_weight=weights[rows]).result_
    actual = model.fit(X, y, sample_weight=weights).result_
    assert_close(predict_as_array(actual, X), predict_as_array(expected, X))
    assert actual.fitted.sample.values.tolist() == rows.tolist()


def test_multiple_responses_equal_separate_fits(model_and_data):
    model, X, y = model_and_data
    Y = pd.DataFrame({"a": y, "b": X[:, 0] ** 2 + y[::-1]})
    multi_model = clone(model).fit(X, Y)
    assert multi_model.predict(X).shape == Y.shape
    multi_predictions = predict_as_array(multi_model.result_, X[:3])
    for name in Y:
        separate = model.fit(X, Y[name]).result_
        assert_close(multi_model.result_.dof.sel(response=name), separate.dof)
        assert_close(multi_predictions.sel(response=name), predict_as_array(separate, X[:3]))


def test_labels_are_preserved_in_results_and_in_netcdf(model_and_data, tmp_path):
    model, X, y = model_and_data
    index = pd.Index([f"räd {i}" for i in range(len(y))])
    frame = pd.DataFrame(X, index=index, columns=900.5 + np.arange(X.shape[1]))
    result = model.fit(frame, pd.Series(y, index=index, name="fat")).result_
    reversed_predictions = result.predict(frame.iloc[::-1, ::-1])
    assert_close(reversed_predictions.estimate.sel(sample=index.tolist()), result.fitted)
    assert "fat" in str(result.summary())
    result.to_dataset().to_netcdf(tmp_path / "fit.nc", engine="scipy")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "fit.nc"), result.to_dataset())


def test_cross_validation_equals_refitting(model_and_data, rng):
    model, X, y = model_and_data
    if model.get_params().get("solver") == "nystrom":
        # Its folds share one low-rank factor, so the kernel must not depend on the rows.
        model.set_params(gamma=0.2, scale=False)
    weights = rng.uniform(0.5, 2, len(y))
    cv = KFold(4)
    result = clone(model).set_params(cv=cv).fit(X, y, sample_weight=weights).result_
    expected = [
        model.fit(X[train], y[train], sample_weight=weights[train]).predict(X[test])
        for train, test in cv.split(X)
    ]
    assert_close(result.cv.prediction.sel(step=result.step), np.concatenate(expected), rtol=1e-7)


def test_fit_shares_no_arrays_with_the_caller_and_pickles(model_and_data):
    model, X, y = model_and_data
    X_original = X.copy()
    expected = predict_as_array(clone(model).fit(X, y).result_, X[:3])
    model.fit(X, y)
    np.testing.assert_array_equal(X, X_original)

    X[:] = 0
    y[:] = 0
    model.result_.path.dof.values[:] = -1
    unpickled = pickle.loads(pickle.dumps(model))
    assert_close(predict_as_array(unpickled.result_, X_original[:3]), expected)


def test_bootstrap_agrees_with_the_delta_method(model_and_data):
    model, X, y = model_and_data
    result = model.fit(X, y).result_
    delta_se = result.predict(X[:3]).se
    bootstrap_se = result.bootstrap(n_resamples=150, X=X[:3], adjust="none").se
    ratios = bootstrap_se / delta_se
    assert ((ratios > 0.7) & (ratios < 1.6)).all()


def test_jackknife_equals_refitting_without_each_row(model_and_data):
    model, X, y = model_and_data
    n = len(y)
    jackknife_se = model.fit(X, y).result_.jackknife(X=X[:3]).se
    predictions = [
        model.fit(np.delete(X, row, axis=0), np.delete(y, row)).predict(X[:3]) for row in range(n)
    ]
    assert_close(jackknife_se, np.sqrt((n - 1) * np.var(predictions, axis=0)), rtol=1e-6)


def test_design_on_bare_arrays_gives_the_same_fit(model_and_data):
    model, X, y = model_and_data
    path = model.design(kpls.Data(X)).fit(y)
    assert_close(path.fitted(len(path) - 1), model.fit(X, y).predict(X))


def test_invalid_data_raise(model_and_data):
    model, X, y = model_and_data
    for invalid_X, invalid_y, message in [
        (np.where(X.max() == X, np.nan, X), y, "NaN"),
        (X, np.r_[np.inf, y[1:]], "infinity"),
        (X, y[1:], "lengths differ"),
        (X[:0], y[:0], "0 sample"),
        (X + 1j, y, "Complex"),
        (X[:, :, None], y, "dimensions"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(invalid_X, invalid_y)
    model.fit(X, y)
    with pytest.raises(ValueError, match="features"):
        model.predict(np.c_[X, X])


def test_check_jacobian_detects_a_wrong_derivative(monkeypatch):
    # The base class's derivative ignores the dependence of PLS's filter on y.
    monkeypatch.setattr(PLSFilter, "compute_derivative", Filter.compute_derivative)
    with pytest.raises(AssertionError, match="off by"):
        kpls.check_jacobian(kpls.PLS(2), *make_regression_data())


STORABLE_METHODS = [
    name for name, model in METHODS.items() if "scale" in model.get_params() and name != "KNN"
]


@pytest.mark.parametrize("name", STORABLE_METHODS)
def test_predictor_references_neither_the_data_nor_the_response(name):
    model = clone(METHODS[name])
    X, y = make_regression_data(p=1 if model.one_input else 4)
    result = model.fit(X, y).result_
    pickled = pickle.dumps(result.fit.path.build_predictor([result.step]))
    assert kpls.Data.__module__.encode() not in pickled
    assert y.tobytes() not in pickled
    assert_close(pickle.loads(pickled)(X + 0.1)[:, 0], result.values(X + 0.1))
