"""Saving and loading: loaded models equal fitted ones, keep their labels, and fail safely."""

import datetime as dt
import os
import pickle
import subprocess
import sys
from operator import methodcaller

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler
from support import (
    METHODS,
    REFERENCE_DIRECTORY,
    assert_close,
    compute_gaussian_weights,
    make_regression_data,
)

import kpls

UNSTORABLE_METHODS = (
    "LocalPolynomial",
    "NadarayaWatson",
    "KNN",
    "LinearSmoother",
    "NumericalJacobian",
)
ZONED_TIMES = pd.date_range("2020-03-28", periods=4, tz="Europe/Oslo")  # across a DST change
LOAD_AND_PREDICT_SCRIPT = """
import pickle, sys
import kpls

model = kpls.load(sys.argv[1])
X = kpls.datasets.load("tecator")[0][150:]
pickle.dump([model.predict(X, "observation"), model.outliers(X)], sys.stdout.buffer)
"""


@pytest.fixture
def model_path(tmp_path):
    return tmp_path / "model.nc"


def save_and_load(result, path):
    result.save(path)
    return kpls.load(path)


def assert_equivalent(loaded, fitted, X_new):
    """Assert that a loaded model and the fitted result return the same tables."""
    queries = [
        methodcaller("predict", X_new, interval, 0.9, target=target)
        for interval in ("mean", "observation")
        for target in ("truth", "estimate")
    ]
    queries += [
        methodcaller("predict", X_new, "cv", 0.8, sample_weight=2),
        methodcaller("outliers", X_new, 0.9),
        methodcaller("outliers"),
        methodcaller("metrics"),
    ]
    for query in queries:
        actual = query(loaded)
        expected = query(fitted)
        assert list(actual) == list(expected)
        assert actual.attrs == pytest.approx(expected.attrs)
        xr.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-11)
    xr.testing.assert_identical(loaded.to_dataset(), fitted.to_dataset())
    assert_close(loaded.values(X_new), fitted.values(X_new), 1e-12)


@pytest.mark.parametrize("noise", ["constant", "varying", "batches", "few batches", "replicates"])
@pytest.mark.parametrize("name", [name for name in METHODS if name not in UNSTORABLE_METHODS])
def test_loaded_model_equals_fitted_model(name, noise, model_path, rng):
    X, y = make_regression_data(66, 1 if METHODS[name].one_input else 4)
    group_sizes = {"batches": 5, "few batches": 15, "replicates": 3}
    groups = np.arange(60) // group_sizes[noise] if noise in group_sizes else None
    y = y[groups * 3] if noise == "replicates" else y[:60]
    weights = rng.uniform(1, 2, 60)
    model = clone(METHODS[name]).set_params(noise="robust" if noise == "varying" else "auto")
    fitted = model.fit(X[:60], y, weights, groups).result_
    X_extrapolated = X[60:] * np.arange(1, 7)[:, None]
    assert_equivalent(save_and_load(fitted, model_path), fitted, X_extrapolated)


@pytest.mark.parametrize(
    "model",
    [
        kpls.PLS(preprocess=[kpls.SNV(), kpls.SavitzkyGolay(11, 2, 1)]),
        kpls.PLS(preprocess=kpls.MSC(), covariates=[900]),
        kpls.KernelRidge(preprocess=kpls.SNV(), covariates=[900]),
        kpls.PLS(preprocess=[SimpleImputer(), StandardScaler(), SelectKBest(f_regression)]),
        kpls.PLS(0),
    ],
)
def test_preprocessing_is_saved(model, model_path):
    X, y = kpls.datasets.load("gasoline")
    if "Imputer" in repr(model):
        X = X.mask(X > 1.25)
    fitted = model.fit(X[:50], y[:50]).result_
    loaded = save_and_load(fitted, model_path)
    assert_equivalent(loaded, fitted, X.iloc[50:, ::-1])
    xr.testing.assert_identical(loaded.metrics(X[50:], y[50:]), fitted.metrics(X[50:], y[50:]))


@pytest.mark.parametrize(
    "options", [{"strategy": "constant"}, {"add_indicator": True}, {"missing_values": -999}]
)
def test_simple_imputer_options_are_saved(options, model_path):
    X, y = make_regression_data(60)
    X[::7, 1] = options.get("missing_values", np.nan)
    fitted = kpls.PLS(2, preprocess=SimpleImputer(**options)).fit(X, y).result_
    assert_equivalent(save_and_load(fitted, model_path), fitted, X[:8])


def test_loaded_least_squares_equals_fitted_inside_and_outside_the_row_span(model_path):
    X, y = make_regression_data(100)
    X_inside = np.c_[X, X[:, 0]]
    X_outside = np.c_[X, X[:, 1]]
    fitted = kpls.OLS().fit(X_inside, y).result_
    fitted.save(model_path)
    for X_new in (X_inside, X_outside):
        assert_equivalent(kpls.load(model_path), fitted, X_new[:4])


def test_responses_with_missing_values_are_saved(model_path):
    X, y = make_regression_data(60)
    is_missing = np.arange(60)[:, None] % 5 == [0, 1]
    Y = pd.DataFrame({"a": y, "b": y**2}).mask(is_missing)
    fitted = kpls.PLS().fit(X, Y).result_
    loaded = save_and_load(fitted, model_path)
    assert_equivalent(loaded, fitted, X[:4])
    assert loaded["b"].dof == fitted["b"].dof
    xr.testing.assert_identical(loaded.coef, fitted.coef)


def test_loaded_joint_model_has_one_step(model_path):
    X, y = make_regression_data()
    loaded = save_and_load(kpls.PLS2(2).fit(X, np.c_[y, y**2]).result_, model_path)
    assert (loaded.step, loaded.parameter, loaded.release) == (2, 2, kpls.__version__)


def test_file_opens_in_a_new_process_and_in_xarray(model_path):
    X, y = kpls.datasets.load("tecator")
    fitted = kpls.PLS(preprocess=kpls.MSC()).fit(X[:150], y[:150]).result_
    fitted.save(model_path)
    output = subprocess.check_output([sys.executable, "-c", LOAD_AND_PREDICT_SCRIPT, model_path])
    predictions, outliers = pickle.loads(output)
    expected_predictions = fitted.predict(X[150:], "observation")
    xr.testing.assert_allclose(predictions, expected_predictions, rtol=1e-10, atol=1e-10)
    xr.testing.assert_allclose(outliers, fitted.outliers(X[150:]), rtol=1e-10, atol=0)
    with xr.open_dataset(model_path) as root_group:
        assert root_group.format_version == 3
        assert root_group.kpls_version == kpls.__version__
        assert_close(root_group.coef, fitted.coef)


@pytest.mark.parametrize("model", [kpls.KernelPLS(4, gamma=0.3), kpls.SmoothingSpline(dof=6)])
def test_loaded_limits_do_not_depend_on_eigenvector_signs(model, model_path, monkeypatch):
    X, y = make_regression_data(50, 1 if model.one_input else 3)
    X_new = X[:5] + 0.1
    fitted = model.set_params(noise="robust").fit(X, y).result_
    fitted.save(model_path)
    expected = {target: fitted.predict(X_new, target=target) for target in ("truth", "estimate")}
    original_eigh = np.linalg.eigh
    original_svd = np.linalg.svd

    def flip_eigh(matrix):
        values, vectors = original_eigh(matrix)
        return values, vectors * (-1) ** np.arange(vectors.shape[-1])

    def flip_svd(matrix, **options):
        U, s, Vt = original_svd(matrix, **options)
        signs = (-1) ** np.arange(len(s))
        return U * signs, s, Vt * signs[:, None]

    monkeypatch.setattr(np.linalg, "eigh", flip_eigh)
    monkeypatch.setattr(np.linalg, "svd", flip_svd)
    for target, table in expected.items():
        actual = kpls.load(model_path).predict(X_new, target=target)
        xr.testing.assert_allclose(actual, table, rtol=1e-8)


@pytest.mark.parametrize(("noise", "group_size"), [("dof", None), ("robust", None), ("auto", 4)])
def test_linear_model_file_grows_only_by_its_row_diagnostics(noise, group_size, model_path):
    def measure_file_size(row_count):
        X, y = make_regression_data(row_count + 3, 40)
        groups = None if group_size is None else np.arange(row_count) // group_size
        fitted = kpls.PLS(3, noise=noise).fit(X[3:], y[3:], groups=groups).result_
        assert_equivalent(save_and_load(fitted, model_path), fitted, X[:3])
        return model_path.stat().st_size

    bytes_per_row = (measure_file_size(3000) - measure_file_size(1000)) / 2000
    assert bytes_per_row < 100


@pytest.mark.parametrize("noise", ["auto", "robust"])
@pytest.mark.parametrize(
    ("method", "shape", "max_bytes"),
    [(kpls.SmoothingSpline, (650, 1), 1e6), (kpls.KernelRidge, (800, 3), 2e6)],
)
def test_spline_and_kernel_files_hold_no_square_matrix(method, shape, max_bytes, noise, model_path):
    X, y = make_regression_data(*shape)
    fitted = method(noise=noise).fit(X, y).result_
    loaded = save_and_load(fitted, model_path)
    assert model_path.stat().st_size < max_bytes
    assert_equivalent(loaded, fitted, X[:5] * 1.5)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index(["mg/L", "λ", "", "a\0b"], name="1/cm"),
        pd.Index([1, "1", 2.5, None], dtype=object),
        pd.Index([2**62, 2**62 + 1, -1, 0]),
        pd.Index(np.float32([0.1, 0.2, 0.3, 0.4])),
        pd.Index([dt.date(2020, 1, 1), (1, "a"), b"x", ZONED_TIMES[2]], tupleize_cols=False),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["site", "depth"]),
        pd.CategoricalIndex(list("badc"), ordered=True),
        ZONED_TIMES,
        ZONED_TIMES - ZONED_TIMES[0],
        pd.period_range("2020", periods=4, freq="Q"),
        pd.interval_range(0, 4),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_of_every_type_round_trip(labels, model_path):
    X, y = make_regression_data()
    X = pd.DataFrame(X, index=labels.repeat(10), columns=labels)
    fitted = kpls.PLS(2).fit(X, pd.Series(y, X.index, name=labels[-1])).result_
    loaded = save_and_load(fitted, model_path)
    pd.testing.assert_index_equal(
        loaded.coef.indexes["feature"], fitted.coef.indexes["feature"], check_freq=False
    )
    xr.testing.assert_identical(loaded.outliers(), fitted.outliers())
    assert_close(loaded.values(X.iloc[:, ::-1]), fitted.values(X))


def test_coordinates_with_invalid_netcdf_names_round_trip(model_path):
    X, y = make_regression_data()
    coords = {"λ": ("1/cm", [4.0, 5, 6, 7]), "mg/L": ("row", np.arange(40))}
    fitted = kpls.OLS().fit(xr.DataArray(X, coords, ("row", "1/cm")), y).result_
    xr.testing.assert_identical(save_and_load(fitted, model_path).coef, fitted.coef)


def test_loaded_model_accepts_zoned_dates_as_input(model_path):
    _, y = make_regression_data()
    days = pd.date_range("2020", periods=40, tz="Asia/Tokyo")
    fitted = kpls.SmoothingSpline().fit(pd.Series(days), y).result_
    assert_equivalent(save_and_load(fitted, model_path), fitted, pd.Series(days[:3]))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (kpls.KNN(3), "Only the linear"),
        (kpls.LinearSmoother(compute_gaussian_weights), "Only the linear"),
        (kpls.KernelRidge(kernel=lambda A, B: A @ B.T), "your own"),
        (kpls.PLS(preprocess=PCA(2)), "step PCA cannot"),
    ],
)
def test_save_rejects_unstorable_model_and_writes_nothing(model, message, model_path):
    result = model.fit(*make_regression_data()).result_
    with pytest.raises(ValueError, match=message):
        result.save(model_path)
    assert not list(model_path.parent.iterdir())


def test_save_rejects_a_directory(tmp_path):
    result = kpls.PLS(1).fit(*make_regression_data()).result_
    for path in (tmp_path, f"{tmp_path}/new/"):
        with pytest.raises(IsADirectoryError, match="must name a file"):
            result.save(path)
    assert not list(tmp_path.iterdir())


def test_failed_save_keeps_the_existing_file(model_path, monkeypatch):
    def fail_to_sync(_):
        raise OSError("simulated disk failure")

    result = kpls.PLS(3).fit(*make_regression_data()).result_
    result.save(model_path)
    monkeypatch.setattr(os, "fsync", fail_to_sync)
    with pytest.raises(OSError, match="simulated disk failure"):
        result.at(1).save(model_path)
    assert kpls.load(model_path).step == 3
    assert list(model_path.parent.iterdir()) == [model_path]


def test_save_keeps_the_permissions_of_the_replaced_file(model_path):
    result = kpls.PLS(3).fit(*make_regression_data()).result_
    result.save(model_path)
    for mode in (0o600, 0o664, 0o444):
        model_path.chmod(mode)
        os.utime(model_path, (0, 0))
        result.save(model_path)
        assert model_path.stat().st_mode & 0o777 == mode
        assert model_path.stat().st_mtime > 0


def test_format_1_file_returns_its_tables_and_predicts_without_intervals(ozone):
    X, y = ozone
    reference_path = REFERENCE_DIRECTORY / "format_1.nc"
    loaded = kpls.load(reference_path)
    xr.testing.assert_identical(loaded.to_dataset(), xr.load_dataset(reference_path))
    assert_close(loaded.predict(X.iloc[:, ::-1]).estimate, kpls.PLS(4).fit(X, y).predict(X))
    with pytest.raises(ValueError, match="no intervals"):
        loaded.predict(X, "observation")


def test_format_1_file_predicts_several_responses(ozone, model_path):
    X, y = ozone
    model = kpls.PLS(2).fit(X.to_numpy(), np.c_[y, y**2])
    model.result_.to_dataset().to_netcdf(model_path, engine="scipy")
    assert_close(kpls.load(model_path).values(X), model.predict(X))


@pytest.mark.parametrize("model", [kpls.PLS(2, preprocess=kpls.SNV()), kpls.KNN(5)])
def test_format_1_file_cannot_predict_without_raw_coefficients(model, ozone, model_path):
    X, y = ozone
    model.fit(X, y).result_.to_dataset().to_netcdf(model_path)
    with pytest.raises(ValueError, match="coefficients of X alone"):
        kpls.load(model_path).values(X)
