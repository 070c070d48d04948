"""Robust and cluster-robust covariances and their degrees of freedom, against oracles."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from sklearn.base import clone
from support import (
    METHODS,
    assert_close,
    assert_close_relative,
    load_reference,
    make_regression_data,
)

import kpls


@pytest.fixture
def disable_group_df_cap(monkeypatch):
    """Leave Satterthwaite's degrees of freedom uncapped by the effective number of groups."""
    monkeypatch.setattr("kpls.covariance.structures.compute_effective_group_df", lambda *_: np.inf)


@pytest.mark.usefixtures("disable_group_df_cap")
@pytest.mark.parametrize("clustering", ["rows", "months"])
def test_sandwich_errors_and_p_values_match_clubsandwich(ozone, clustering):
    X, y = ozone
    groups = X.month if clustering == "months" else None
    result = kpls.OLS(noise="robust").fit(X, y, groups=groups).result_
    expected = load_reference("noise")[clustering]
    for target in ("truth", "estimate"):
        table = result.conf_int(adjust="none", intercept=True, target=target)
        assert_close_relative(table.se, expected["se"], rtol=1e-6)
        assert_close_relative(table.p_value, expected["p"], rtol=1e-5)
    contrast = result.conf_int(adjust="none", contrasts={"humidity": 2})
    assert_close_relative(contrast.p_value, table.p_value.sel(feature="humidity"), rtol=1e-6)


@pytest.mark.usefixtures("disable_group_df_cap")
@pytest.mark.parametrize("is_grouped", [False, True])
def test_lower_bound_on_df_widens_intervals_slightly(ozone, is_grouped, monkeypatch):
    def compute_widths():
        groups = np.arange(203) // 3 if is_grouped else None
        result = kpls.OLS(noise="robust").fit(*ozone, groups=groups).result_
        table = result.conf_int(adjust="none")
        return (table.upper - table.lower).values

    exact_widths = compute_widths()
    monkeypatch.setattr("kpls.covariance.leverage._MAX_DENSE_ROWS", 0)
    monkeypatch.setattr("kpls.covariance.leverage._MAX_EXACT_DF_OPERATIONS", 0)
    bounded_widths = compute_widths()
    assert (exact_widths < bounded_widths).all()
    assert (bounded_widths < 1.03 * exact_widths).all()


@pytest.mark.parametrize(
    "name", ["PLS", "KernelRidge", "SmoothingSpline", "KernelPLS-iterative", "KNN"]
)
def test_clustered_standard_errors_match_dense_cr2_formula(name):
    model = clone(METHODS[name])
    X, y = make_regression_data(60, 1 if model.one_input else 4)
    X_new = X[:4] + 0.1
    result = model.fit(X, y, groups=np.arange(60) // 5).result_
    residual_maker = np.eye(60) - result.jacobian().to_dense()
    adjusted_residuals = []
    for rows in np.split(np.arange(60), 12):
        eigenvalues, vectors = np.linalg.eigh(residual_maker[rows] @ residual_maker[rows].T)
        inverse_sqrt = vectors / np.sqrt(eigenvalues) @ vectors.T
        adjusted_residuals.append(inverse_sqrt @ result.residuals.values[rows, None])
    factor = result.jacobian(X_new).to_dense() @ block_diag(*adjusted_residuals)
    assert result.noise == "clustered"
    assert_close(result.predict(X_new).se, np.linalg.norm(factor, axis=1))


def test_large_prediction_batch_keeps_low_df_of_rare_levels(rng):
    # Rows 0 and 1 form one rare level, and rows 4 to 7 another.
    X = np.c_[rng.normal(size=4000), np.arange(4000) < 2, np.arange(4000) // 4 == 1]
    result = kpls.OLS(noise="robust").fit(X, rng.normal(size=4000)).result_
    large_batch_limits = result.predict(X).upper[:20]
    small_batch_limits = result.predict(X[:20]).upper
    assert (large_batch_limits >= small_batch_limits - 1e-9).all()
    assert_close(large_batch_limits[8:], small_batch_limits[8:], rtol=0.01)
