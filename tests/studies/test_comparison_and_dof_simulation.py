"""Model comparison on repeated splits, and Monte Carlo degrees of freedom."""

import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import LinearRegression
from support import assert_close, make_regression_data

import kpls


def test_compare_is_independent_of_n_jobs(ozone):
    models = {"pls": kpls.PLS(), "ols": kpls.OLS(), "sklearn": LinearRegression()}
    serial = kpls.compare(models, *ozone, n_repeats=4, n_jobs=1).drop_vars("time")
    parallel = kpls.compare(models, *ozone, n_repeats=4, n_jobs=2).drop_vars("time")
    xr.testing.assert_identical(serial, parallel)
    errors = serial.test_error
    assert_close(errors.sel(model="ols"), errors.sel(model="sklearn"))
    assert (errors.sel(model="pls") < 0.6 * errors.sel(model="mean")).all()


@pytest.mark.parametrize(
    "model",
    [kpls.PLS(2), kpls.KernelPLS(3, gamma="median"), kpls.Ridge(5.0), kpls.SmoothingSpline(dof=7)],
    ids=repr,
)
def test_simulated_dof_matches_the_mean_jacobian_trace(model):
    X, y = make_regression_data(40, 1 if model.one_input else 8)
    table = kpls.simulate_dof(model, X, y, 0.7, n_runs=1000, analytic=True)
    assert abs(table.dof - table.analytic) < 3 * np.hypot(table.dof_se, table.analytic_se)
    assert table.dof_se < 0.03 * table.dof


def test_simulated_dof_exceeds_the_jacobian_trace_for_a_discontinuous_fit():
    X, _ = make_regression_data(40, 30)
    table = kpls.simulate_dof(kpls.SparsePLS(1, sparsity=0.95), X, 0, 1, n_runs=200, analytic=True)
    assert table.dof > table.analytic + 5 * table.dof_se


def test_dof_lower_bound_matches_its_formula_and_holds(rng):
    X = rng.normal(size=(60, 10))
    bound = kpls.dof_lower_bound(X).bound
    largest_eigenvalue = np.linalg.eigvalsh(np.corrcoef(X.T))[-1]
    assert_close(bound, 1 + 10 / largest_eigenvalue)
    assert (kpls.PLS(1).fit(X, rng.normal(size=(60, 30))).result_.dof >= bound).all()
    assert "needs" in kpls.dof_lower_bound(X + 9 * X[:, :1]).note
