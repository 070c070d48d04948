"""Linear models on tall data take few passes, make no copy of X, and share one basis."""

import pickle
import tracemalloc
import weakref
from functools import partial

import dask.array as da
import joblib
import numpy as np
import pytest
import xarray as xr
from dask.callbacks import Callback
from dask.distributed import Client, LocalCluster
from support import assert_close, make_regression_data
from threadpoolctl import threadpool_limits

import kpls
from kpls.bases.tall import get_linear_basis


def collect_outputs(model):
    result = model.result_
    standard_errors = result.conf_int(adjust="none").se
    return [result.path.dof, result.cv.error, result.coef, standard_errors, result.leverage]


def run_comparison(X, y, n_jobs):
    return kpls.compare([kpls.PLS()], X, y, n_repeats=3, n_jobs=n_jobs).test_error


def run_calibration(X, y, n_jobs):
    return kpls.calibrate(kpls.PLS(1), X, y, n_runs=2, n_jobs=n_jobs).coverage.dropna("interval")


def run_bootstrap(result, n_jobs):
    return result.bootstrap(n_resamples=300, n_jobs=n_jobs).se


def test_dask_cluster_matches_in_memory_results():
    X, y = make_regression_data(n=3000, p=8)
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    lazy_X = xr.DataArray(da.from_array(X, chunks=(700, 5)), dims=("row", "column"))
    cluster = LocalCluster(
        host="127.0.0.1", dashboard_address=None, n_workers=2, threads_per_worker=1
    )
    with cluster, Client(cluster):
        for model in (kpls.PLS(4), kpls.Ridge(3.0)):
            lazy_outputs = collect_outputs(model.fit(lazy_X, y))
            expected_outputs = collect_outputs(model.fit(X, y))
            for actual, expected in zip(lazy_outputs, expected_outputs, strict=True):
                assert_close(actual, expected, rtol=1e-8)
        studies = [
            partial(run_comparison, X[:60], y[:60]),
            partial(run_calibration, X[:60], y[:60]),
            partial(run_bootstrap, kpls.PLS(2).fit(X[:60], y[:60]).result_),
        ]
        for run_study in studies:
            with joblib.parallel_config(backend="dask"):
                distributed = run_study(n_jobs=2)
            assert_close(distributed, run_study(n_jobs=None))


@pytest.mark.parametrize("fold_count", [3, 20])
def test_dask_pass_count_is_independent_of_fold_count(fold_count):
    X, y = make_regression_data(n=2000, p=5)
    passes = []
    with Callback(start=lambda graph: passes.append(1)):
        model = kpls.PLS(cv=fold_count, noise="dof").fit(da.from_array(X, chunks=(500, 5)), y)
        model.result_.conf_int(target="estimate")
    assert len(passes) == 4


def test_memory_map_is_not_copied(tmp_path):
    X, _ = make_regression_data(n=100_000, p=60)
    y = X[:, 0] + np.random.default_rng(1).normal(size=len(X))
    np.save(tmp_path / "X.npy", X.astype("float32") + 100)
    mapped_X = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    with threadpool_limits(1):  # each thread has its own blocks, and thread counts vary by machine
        table = kpls.PLS(5).fit(mapped_X, y).result_.conf_int(adjust="none")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < X.nbytes / 3
    in_memory = kpls.PLS(5).fit(np.array(mapped_X, dtype=float), y).result_
    assert_close(table.se, in_memory.conf_int(adjust="none").se)


@pytest.mark.parametrize("noise_sd", [1, 1e-7])
@pytest.mark.parametrize("independent_sd", [1, 1e-5])
def test_downdated_cv_errors_match_held_out_predictions(noise_sd, independent_sd, rng):
    n = 70_000
    X = rng.normal(size=(n, 8)) * independent_sd + rng.normal(size=(n, 1))
    Y = X[:, :2] + noise_sd * rng.normal(size=(n, 2))
    weights = rng.uniform(1, 2, size=n)
    cv = kpls.PLS(cv=3).fit(X, Y, weights).result_.cv
    squared_errors = (cv.prediction - Y.T[:, :, None]) ** 2 * weights[:, None]
    np.testing.assert_allclose(cv.error, squared_errors.mean("sample"), rtol=1e-8)


def test_tall_fit_is_independent_of_thread_count():
    X, y = make_regression_data(n=70_000, p=40)
    serial = kpls.PLS(max_components=5).fit(X, y).result_
    with threadpool_limits(2):
        threaded = kpls.PLS(max_components=5).fit(X, y).result_
        assert_close(threaded.cv.error, serial.cv.error, rtol=1e-12)
        assert_close(threaded.coef, serial.coef, rtol=1e-12)


def test_linear_basis_is_shared_only_for_same_data_and_scale():
    data = kpls.Data(make_regression_data()[0])
    basis = get_linear_basis(data, scale=True)
    assert get_linear_basis(data, scale=True) is basis
    assert get_linear_basis(data, scale=False) is not basis
    copies = [data.with_covariates([0]), data.with_copy_count(2), pickle.loads(pickle.dumps(data))]
    for data_copy in copies:
        assert get_linear_basis(data_copy, scale=True).data is data_copy


def test_unused_linear_basis_is_freed_without_garbage_collection():
    data = kpls.Data(make_regression_data()[0])
    basis = get_linear_basis(data, scale=True)
    assert basis.spectrum.rank == data.p
    reference = weakref.ref(basis)
    del basis
    assert reference() is None
