"""Measure the time and peak memory of every public operation, by input type and data shape.

Usage: python tests/benchmarks/everything.py [section ...]
"""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from typing import NamedTuple
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from common import print_header, print_row, run_sections
from internals import clear_max_t_cache
from peers import time_ikpls_fit
from sklearn.base import BaseEstimator, clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, KernelPCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors
from sklearn.pipeline import make_pipeline
from timing import format_duration, measure_seconds, profile_run

import kpls

BUDGET_SECONDS = 0.2  # for the repeated runs of each job
SHAPES = {
    "small": (90, 25),
    "tall": (60_000, 70),
    "wide": (120, 9000),
    "square": (1100, 900),
    "ill-conditioned tall": (30_000, 150),
}
CONTAINERS = {"array": np.asarray, "DataFrame": pd.DataFrame, "DataArray": xr.DataArray}
# Each key is both the row label and the code of a method call on a `Result`.
RESULT_CALLS = {
    "select('bic')": lambda result: result.select("bic"),
    "conf_int()": lambda result: result.conf_int(),
    "conf_int(target='estimate')": lambda result: result.conf_int(target="estimate"),
    "predict()": lambda result: result.predict(),
    "predict(target='estimate')": lambda result: result.predict(target="estimate"),
    "select_variables()": lambda result: result.select_variables(),
    "summary()": lambda result: result.summary(),
    "to_dataset()": lambda result: result.to_dataset(),
    "outliers()": lambda result: result.outliers(),
    "bootstrap(n_resamples=200)": lambda result: result.bootstrap(n_resamples=200),
    "plot.dof()": lambda result: result.plot.dof(),
    "plot.coefficients()": lambda result: result.plot.coefficients(),
    "plot.residuals()": lambda result: result.plot.residuals(),
}


class EstimatorCase(NamedTuple):
    """An estimator, the smaller of its two data shapes, and its scikit-learn equivalent if any."""

    model: kpls.Estimator
    row_count: int
    column_count: int
    peer: BaseEstimator | None = None


def simulate_data(row_count, column_count, is_ill_conditioned=False):
    """Return X with column means near 100, and a response that depends on two of its columns."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(row_count, column_count))
    if is_ill_conditioned:
        X = X.cumsum(axis=1).cumsum(axis=1)
    X += 100
    middle_column = X[:, column_count // 2]
    y = np.sin(X[:, 0]) + middle_column / middle_column.std() + rng.normal(size=row_count)
    return X, y


def measure_duration(job):
    """Return the formatted best time of `job()`."""
    return format_duration(measure_seconds(job, BUDGET_SECONDS))


def measure_cost(job):
    """Return the formatted best time and peak memory of `job()`, with no max-t cache."""

    def run_uncached():
        clear_max_t_cache()
        job()
        plt.close("all")

    return f"{measure_duration(run_uncached)}, {profile_run(run_uncached).peak_bytes / 1e6:.3g} MB"


def report_operations():
    """Print the cost of fitting PLS and of each of `RESULT_CALLS`, for each of `SHAPES`."""
    datasets = [
        simulate_data(*shape, is_ill_conditioned=name.startswith("ill-conditioned"))
        for name, shape in SHAPES.items()
    ]
    results = [kpls.PLS(noise=1.0).fit(X, y).result_.at(5) for X, y in datasets]
    print_header("PLS", *(f"{name} {n:,} × {p:,}" for name, (n, p) in SHAPES.items()))
    print_row("ikpls, bare fit", *(format_duration(time_ikpls_fit(X, y)) for X, y in datasets))
    print_row("bare fit", *(measure_cost(lambda: kpls.PLS(30).fit(X, y)) for X, y in datasets))
    for name, convert in CONTAINERS.items():
        converted = [(convert(X), y) for X, y in datasets]
        costs = [measure_cost(lambda: kpls.PLS().fit(X, y)) for X, y in converted]
        print_row(f"default fit, {name}", *costs)
    for label, call in RESULT_CALLS.items():
        print_row(f"`{label}`", *(measure_cost(partial(call, result)) for result in results))


def compute_neighbor_weights(X_train, X_new):
    """Return the sparse smoother matrix that averages the five nearest training rows."""
    return NearestNeighbors(n_neighbors=5).fit(X_train).kneighbors_graph(X_new) / 5


def report_estimators():
    """Print each estimator's cost for a fit and 200 intervals, at n and at 10 n rows."""

    def fit_and_predict(model, X, y, **options):
        return model.fit(X, y).result_.predict(X[:200] + 0.1, **options)

    ols = LinearRegression()
    cases = [
        EstimatorCase(kpls.PLS(5), 20_000, 30, PLSRegression(5)),
        EstimatorCase(kpls.PCR(5), 20_000, 30, make_pipeline(PCA(5), ols)),
        EstimatorCase(kpls.Ridge(1.0), 20_000, 30, Ridge()),
        EstimatorCase(kpls.OLS(), 20_000, 30, ols),
        EstimatorCase(kpls.SparsePLS(5, sparsity=0.5), 20_000, 30),
        EstimatorCase(kpls.KernelPLS(5), 300, 6),
        EstimatorCase(kpls.KernelPCR(5), 300, 6, make_pipeline(KernelPCA(5, kernel="rbf"), ols)),
        EstimatorCase(kpls.KernelRidge(1.0), 300, 6, KernelRidge(kernel="rbf")),
        EstimatorCase(kpls.SmoothingSpline(), 50_000, 1),
        EstimatorCase(kpls.LocalPolynomial(), 5000, 1),
        EstimatorCase(kpls.KNN(10), 5000, 3, KNeighborsRegressor(10)),
        EstimatorCase(kpls.LinearSmoother(compute_neighbor_weights), 5000, 3),
        EstimatorCase(kpls.NumericalJacobian(ols), 50, 3),
    ]
    print_header(
        "fit, and intervals at 200 points",
        "n × p",
        "at n",
        "at 10 n",
        "the same, with all defaults",
        "scikit-learn at 10 n, no intervals",
    )
    for model, row_count, column_count, peer in cases:
        # This copy skips the tests of the noise model and the search for the kernel width.
        untuned = clone(model).set_params(noise="dof")
        if "gamma" in model.get_params():
            untuned.set_params(gamma="median")
        X_small, y_small = simulate_data(row_count, column_count)
        X, y = simulate_data(10 * row_count, column_count)
        print_row(
            type(model).__name__,
            f"{row_count:,} × {column_count}",
            measure_cost(lambda: fit_and_predict(untuned, X_small, y_small, target="estimate")),
            measure_cost(lambda: fit_and_predict(untuned, X, y, target="estimate")),
            measure_cost(lambda: fit_and_predict(model, X, y)),
            "" if peer is None else measure_duration(lambda: peer.fit(X, y).predict(X[:200])),
        )


def build_workflows(model_path):
    """Return the functions of X and y that `report_workflows` times, by row label.

    `model_path` is the file in which one of them saves its model.
    """
    preprocessing_steps = [kpls.SNV(), kpls.SavitzkyGolay(11, 2, 1)]

    def predict_from_saved_model(X, y):
        kpls.PLS().fit(X, y).result_.save(model_path)
        return kpls.load(model_path).predict(X[:100], "observation")

    def fit_three_responses(X, y):
        Y = np.c_[y, np.roll(y, 1) + y, np.asarray(X)[:, 0] / 9 - y]
        return kpls.PLS2().fit(X, Y)

    def fit_three_classes(X, y):
        ranks = y.argsort().argsort()
        return kpls.PLSDA().fit(X, ranks * 3 // len(y))

    return {
        "`PLS`": lambda X, y: kpls.PLS().fit(X, y),
        "with SNV and a derivative": lambda X, y: kpls.PLS(preprocess=preprocessing_steps).fit(
            X, y
        ),
        "with MSC": lambda X, y: kpls.PLS(preprocess=kpls.MSC()).fit(X, y),
        "with a covariate": lambda X, y: kpls.PLS(covariates=[0]).fit(X, y),
        "`metrics`": lambda X, y: kpls.PLS().fit(X, y).result_.metrics(X[:100], y[:100]),
        "`regions`": lambda X, y: kpls.PLS().fit(X, y).result_.regions(),
        "`save`, `load`, 100 intervals": predict_from_saved_model,
        "99 permutations": lambda X, y: kpls.PLS().fit(X, y).result_.permutation_test(99),
        "`PLS2`, 3 responses": fit_three_responses,
        "`PLSDA`, 3 classes": fit_three_classes,
    }


def report_workflows():
    """Print the time of whole workflows on smooth spectra, for each of `CONTAINERS`."""
    shapes = [(110, 260), (25_000, 90), (350, 4000)]
    print_header(" / ".join(CONTAINERS), *(f"{n:,} × {p:,}" for n, p in shapes))
    datasets = [simulate_data(*shape) for shape in shapes]
    datasets = [(X.cumsum(axis=1), y) for X, y in datasets]
    with tempfile.TemporaryDirectory() as directory:
        for name, workflow in build_workflows(f"{directory}/model.nc").items():
            cells = []
            for X, y in datasets:
                jobs = (partial(workflow, convert(X), y) for convert in CONTAINERS.values())
                cells.append(" / ".join(map(measure_duration, jobs)))
            print_row(name, *cells)


def report_scaling():
    """Print the cost at n and 10 n rows of jobs that risk superlinear growth, within 1 GiB."""

    def build_ridge_job(row_count):
        return partial(kpls.Ridge().fit, *simulate_data(row_count, 2))

    def build_tied_knn_job(row_count):
        X, y = simulate_data(row_count, 3)
        return partial(kpls.KNN().fit, X.round(), y)

    def build_band_job(target, row_count):
        result = kpls.LocalPolynomial(span=0.1).fit(*simulate_data(row_count, 1)).result_
        return lambda: result.predict(adjust="max-t", target=target)

    def build_grouped_job(model_class, column_count, row_count):
        model = model_class()
        X, y = simulate_data(row_count, column_count)
        return lambda: model.fit(X, y, groups=np.arange(len(X)) // 4).result_.predict(X[:200])

    cases = [
        ("default `Ridge`, 2 columns", 50_000, build_ridge_job),
        ("default `KNN` on tied rows", 20_000, build_tied_knn_job),
        ("local fit: max-t band at every row", 4000, partial(build_band_job, "truth")),
        ("the same, for the estimate", 4000, partial(build_band_job, "estimate")),
        ("`PLS` with n/4 groups, and intervals", 20_000, partial(build_grouped_job, kpls.PLS, 10)),
        ("the same for the spline", 5000, partial(build_grouped_job, kpls.SmoothingSpline, 1)),
    ]
    print_header("job", "n", "at n", "at 10 n")
    with mock.patch.object(kpls.limits, "MAX_BYTES", 2**30):
        for name, row_count, build_job in cases:
            costs = [measure_cost(build_job(count)) for count in (row_count, 10 * row_count)]
            print_row(name, f"{row_count:,}", *costs)


def report_functions():
    """Print the cost of the top-level functions on small data, and the time to import kpls."""
    X, y = simulate_data(*SHAPES["small"])
    model = kpls.PLS()
    jobs = {
        "`compare`, 20 repeats": lambda: kpls.compare([model, kpls.Ridge()], X, y),
        "`simulate_dof`, 500 runs": lambda: kpls.simulate_dof(model, X, y, 1.0),
        "`calibrate`, 20 runs": lambda: kpls.calibrate(model, X, y, n_runs=20),
        "`jackknife`": kpls.PLS().fit(X, y).result_.jackknife,
        "`dof_lower_bound`": lambda: kpls.dof_lower_bound(X),
        "`check_jacobian`": lambda: kpls.check_jacobian(model, X, y),
    }
    print_header("function, on 90 × 25", "cost")
    for name, job in jobs.items():
        print_row(name, measure_cost(job))
    for module in ("kpls", "sklearn.cross_decomposition"):
        seconds = measure_seconds(
            lambda: subprocess.run([sys.executable, "-c", f"import {module}"])
        )
        print_row(f"`import {module}`", format_duration(seconds))


SECTIONS = {
    "operations": report_operations,
    "estimators": report_estimators,
    "features": report_workflows,
    "growth": report_scaling,
    "functions": report_functions,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_sections(SECTIONS)
