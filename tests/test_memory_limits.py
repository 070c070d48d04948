"""Large problems stay within bounded memory, or are refused before anything is allocated."""

import sys
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from support import assert_close, make_regression_data

import kpls


def measure_peak_bytes(function):
    """Call `function`, and return its result and the peak memory that it allocated."""
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_requests_over_memory_limit_raise(rng):
    tall_X = rng.normal(size=(1_000_000, 2))
    wide_result = kpls.PLS(1).fit(*make_regression_data(n=5, p=200_000)).result_
    tall_jacobian = kpls.OLS().fit(tall_X, tall_X[:, 0]).result_.jacobian()

    def fit_exact_kernel():
        kpls.KernelPLS(solver="exact").fit(tall_X[:200_000], tall_X[:200_000, 0])

    for allocate in (fit_exact_kernel, wide_result.cov, tall_jacobian.to_dense):
        with pytest.raises(MemoryError, match=r"needs [\d,.]+ GiB"):
            allocate()


def test_progress_bar_works_without_stderr(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    monkeypatch.setattr(kpls.limits, "tqdm", lambda *_, **__: sys.stderr.write(""))
    assert list(kpls.limits.show_progress(range(3), "")) == [0, 1, 2]


def test_ridge_selection_stores_no_held_out_predictions(rng, monkeypatch):
    X = rng.normal(size=(300_000, 2))
    model = kpls.Ridge()
    _, peak_bytes = measure_peak_bytes(
        lambda: model.fit(X, X[:, 0] + X[:, 1] ** 2).result_.select("loo")
    )
    assert peak_bytes < 15 * X.nbytes
    monkeypatch.setattr(kpls.limits, "MAX_BYTES", 10**8)
    assert model.result_.select("cv").step > 0
    with pytest.raises(MemoryError, match="GiB"):
        _ = model.result_.cv


def test_knn_memory_is_linear_with_many_tied_rows(rng):
    X = rng.integers(3, size=(60_000, 2)).astype(float)
    y = rng.normal(size=60_000)
    model = kpls.KNN(noise="robust")
    _, peak_bytes = measure_peak_bytes(lambda: model.fit(X, y).result_.predict(target="estimate"))
    assert peak_bytes < 100 * X.nbytes
    is_tied = (X == [1, 2]).all(axis=1)
    assert_close(model.predict([[1, 2]]), y[is_tied].mean())
    assert model.result_.dof == pytest.approx(9)


# The grid sizes are the largest that are not thinned.
@pytest.mark.parametrize(("target", "grid_size"), [("truth", 2000), ("estimate", 260)])
def test_band_at_many_points_matches_fine_grid(target, grid_size, rng):
    n = 8000
    x = rng.uniform(size=n)
    y = np.sin(9 * x) + rng.normal(size=n)
    result = kpls.LocalPolynomial(span=0.1, noise="dof").fit(x, y).result_
    band, peak_bytes = measure_peak_bytes(lambda: result.predict(adjust="max-t", target=target))
    assert peak_bytes < 8 * n**2 / 3
    grid_band = result.predict(np.linspace(0, 1, grid_size), adjust="max-t", target=target)
    assert band.critical_value == pytest.approx(grid_band.critical_value, abs=0.04)


def test_max_t_band_of_too_high_rank_raises(rng):
    X = rng.normal(size=(20_000, 2))
    result = kpls.KNN(3, noise=1.0).fit(X, X[:, 0]).result_
    with pytest.raises(MemoryError, match="sidak"):
        result.predict(adjust="max-t", target="estimate")


def test_square_smoother_matrix_predicts_large_training_x(rng):
    n = 6000
    smoother = sparse.diags_array([0.25, 0.5, 0.25], offsets=[-1, 0, 1], shape=(n, n)).tocsr()
    X = rng.normal(size=(n, 100))
    y = X[:, 0] * np.exp(X[:, 1])
    result = kpls.LinearSmoother(smoother).fit(X, y).result_
    assert_close(result.predict(X, target="estimate").estimate, smoother @ y)
