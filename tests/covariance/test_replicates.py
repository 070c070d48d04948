"""Rows that repeat one measurement of y count as one observation."""

import numpy as np
import pytest
import xarray as xr
from sklearn.base import clone
from support import assert_close, make_regression_data

import kpls
from kpls.covariance.groups import Groups


def collect_outputs(model, X, y, groups, X_new):
    """Return the outputs of a fit by name, with one entry for each distinct training row."""
    result = clone(model).fit(X, y, groups=groups).result_
    _, first_rows = np.unique(y, return_index=True)
    tables = {
        "mean": result.predict(X_new),
        "observation": result.predict(X_new, "observation"),
        "cv": result.predict(X_new, "cv", level=0.9),
        "metrics": result.metrics(),
        "new": result.outliers(X_new),
        "training": result.outliers().isel(sample=first_rows),
    }
    outputs = {"step": result.step, "sigma": result.sigma, "dof": result.dof}
    for prefix, table in tables.items():
        outputs |= {f"{prefix} {name}": values.to_numpy() for name, values in table.items()}
    return {name: np.asarray(values, dtype=float) for name, values in outputs.items()}


@pytest.mark.parametrize(("row_count", "column_count", "copy_count"), [(24, 4, 3), (40, 50, 2)])
@pytest.mark.parametrize(
    "model",
    [
        kpls.PLS(),
        kpls.PCR(),
        kpls.OLS(),
        kpls.Ridge(select="cv"),
        kpls.KernelRidge(select="cv"),
        kpls.SmoothingSpline(select="cv"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_exact_copies_do_not_change_outputs(model, row_count, column_count, copy_count):
    if isinstance(model, kpls.OLS):
        column_count = 4
    X, y = make_regression_data(row_count + 30, column_count, seed=row_count)
    if model.one_input:
        X = X[:, 0]
    y[3] += 4  # an outlier in y
    rows = np.tile(np.arange(row_count), copy_count)
    X_new = X[row_count:]
    expected = collect_outputs(model, X[:row_count], y[:row_count], groups=None, X_new=X_new)
    actual = collect_outputs(model, X[rows], y[rows], groups=rows, X_new=X_new)
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-6, atol=1e-8, err_msg=name)


@pytest.mark.parametrize("group_count", [12, 30, 31])
def test_replicates_get_the_folds_of_single_rows(group_count):
    X, y = make_regression_data(group_count)
    rows = np.arange(group_count).repeat(4)
    for model, target in [(kpls.PLS(), y), (kpls.PLSDA(), y > 0)]:
        expected = clone(model).fit(X, target).result_.cv.held_out_in
        actual = model.fit(X[rows], target[rows], groups=-rows).result_.cv.held_out_in
        np.testing.assert_array_equal(actual[::4], expected)


def test_replicates_nested_in_groups_count_once(rng):
    X, y = make_regression_data(60)
    groups = np.arange(60) // 5
    rows = np.arange(180) // 3
    y_with_rounding = y[rows] * (1 + 1e-15 * rng.normal(size=180))
    single = kpls.PLS(2).fit(X, y, groups=groups).result_
    triplicate = kpls.PLS(2).fit(X[rows], y_with_rounding, groups=groups[rows]).result_
    assert_close(triplicate.conf_int().upper, single.conf_int().upper, rtol=1e-4)
    actual = triplicate.conf_int(assume="dense").upper
    expected = single.conf_int(assume="dense").upper
    assert_close(actual, expected, rtol=0.01)


def test_ties_in_discrete_response_are_not_replicates(rng):
    groups = Groups(np.arange(300) // 30)
    for level_count in (2, 20):
        y = rng.integers(level_count, size=300).astype(float)
        assert groups.find_replicates(y) is None


def test_sigma_counts_scans_once_and_exists_for_saturated_fit(rng):
    samples = np.arange(12).repeat(5)
    X = rng.normal(size=(12, 20))
    y = rng.normal(size=12)
    scans = X[samples] + 1e-4 * rng.normal(size=(60, 20))
    actual = kpls.PCR(3).fit(scans, y[samples], groups=samples).result_.sigma
    assert_close(actual, kpls.PCR(3).fit(X, y).result_.sigma, rtol=1e-3)
    saturated = kpls.OLS().fit(scans, y[samples], groups=samples).result_
    assert_close(saturated.sigma, saturated.metrics().rmsecv)


def test_score_ellipse_counts_replicates_once():
    X, y = make_regression_data(12)
    rows = np.arange(12).repeat(4)
    expected = kpls.PLS(2).fit(X, y).result_.plot.scores()
    actual = kpls.PLS(2).fit(X[rows], y[rows], groups=rows).result_.plot.scores()
    assert_close(actual.lines[-1].get_xydata(), expected.lines[-1].get_xydata())


@pytest.mark.parametrize("method", [kpls.PLS, kpls.KernelRidge])
@pytest.mark.parametrize("scan_sd", [0, 0.05])
def test_loaded_model_with_replicates_matches_live_result(method, scan_sd, rng, tmp_path):
    X, y = make_regression_data(25)
    rows = np.arange(25).repeat(3)
    scans = X[rows] + scan_sd * rng.normal(size=(75, 4))
    result = method().fit(scans, y[rows], groups=rows).result_
    result.save(tmp_path / "model.nc")
    loaded = kpls.load(tmp_path / "model.nc")
    xr.testing.assert_allclose(loaded.outliers(), result.outliers())
    xr.testing.assert_allclose(loaded.outliers(X + 1), result.outliers(X + 1))
    xr.testing.assert_allclose(loaded.predict(X, "observation"), result.predict(X, "observation"))
