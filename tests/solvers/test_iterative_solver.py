"""The iterative kernel PLS solver, and its estimates of the degrees of freedom."""

import tracemalloc

import numpy as np
import pytest
from support import assert_close, make_regression_data

import kpls


@pytest.mark.parametrize("column_count", [2, 12])
def test_iterative_solver_matches_exact_solver(column_count):
    X, y = make_regression_data(n=600, p=column_count)
    exact = kpls.KernelPLS(12, solver="exact", noise=1.0).fit(X, y).result_
    iterative = kpls.KernelPLS(12, solver="iterative", noise=1.0).fit(X, y).result_
    X_new = X[:20] + 0.2
    predictions = iterative.predict(X_new)
    expected = exact.predict(X_new)
    assert_close(predictions.estimate, expected.estimate, rtol=1e-6)
    np.testing.assert_allclose(predictions.se, expected.se, rtol=1e-6)
    dof_errors = abs(iterative.path.dof - exact.path.dof)
    assert (dof_errors <= np.maximum(0.02 * exact.path.dof, 1)).all()
    assert (dof_errors <= 4 * iterative.path.dof_se + 1e-6).all()


def test_kernel_above_memory_limit_is_recomputed_in_blocks(monkeypatch):
    X, y = make_regression_data(n=2500)
    model = kpls.KernelPLS(3, gamma=0.1, solver="iterative")
    expected = model.fit(X, y).predict(X[:4])
    monkeypatch.setattr(kpls.limits, "MAX_BYTES", 10**6)
    tracemalloc.start()
    predictions = model.fit(X, y).predict(X[:4])
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_close(predictions, expected)
    kernel_bytes = 8 * len(X) ** 2
    assert peak_bytes < kernel_bytes / 3


def test_lanczos_dof_is_exact_when_run_spans_kernel():
    X, y = make_regression_data(n=60, p=10)
    lanczos = kpls.KernelPLS(6, solver="iterative", dof_method="lanczos").fit(X, y).result_
    exact = kpls.KernelPLS(6).fit(X, y).result_
    assert_close(lanczos.path.dof, exact.path.dof, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"dof_method": "lanczos"}])
def test_heteroskedasticity_test_never_forms_jacobian(options, rng, monkeypatch):
    X = rng.normal(size=(300, 2))
    y = np.sin(X[:, 0]) + 0.1 * np.exp(X[:, 1]) * rng.normal(size=300)
    result = kpls.KernelPLS(3, gamma="median", solver="iterative", **options).fit(X, y).result_
    monkeypatch.setattr(type(result.jacobian()), "iter_row_blocks", None)
    assert result.noise == "robust"
