"""A result's tables do not depend on earlier calls, on pickling or on threads."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from sklearn.base import clone
from support import make_regression_data

import kpls

QUERIES = {
    "summary": lambda result, X: result.summary().to_frame().to_xarray(),
    "mean": lambda result, X: result.predict(X[:4], adjust="max-t"),
    "observation": lambda result, X: result.predict(X[:4], "observation"),
    "metrics": lambda result, X: result.metrics(),
    "outliers": lambda result, X: result.outliers(),
    "selection": lambda result, X: result.select_variables(0.9),
    "effects": lambda result, X: result.effects(0),
    "other step": lambda result, X: result.at(0).predict(X[:4]),
}


@pytest.mark.parametrize("noise", ["auto", "robust", "groups"])
@pytest.mark.parametrize(
    ("model", "column_count"),
    [
        (kpls.PLS(), 30),
        (kpls.SparsePLS(2), 4),
        (kpls.KernelRidge(), 3),
        (kpls.KernelPLS(3, gamma=0.3, solver="iterative"), 3),
        (kpls.SmoothingSpline(), 1),
        (kpls.LocalPolynomial(), 1),
    ],
)
def test_tables_do_not_depend_on_call_order_or_pickling(model, column_count, noise, rng):
    X, y = make_regression_data(40, column_count)
    groups = np.arange(40) // 2 if noise == "groups" else None
    model = clone(model).set_params(noise="robust" if noise == "robust" else "auto")
    result = clone(model).fit(X, y, groups=groups).result_
    expected = {name: query(result, X) for name, query in QUERIES.items()}

    result = clone(model).fit(X, y, groups=groups).result_
    for name in rng.permutation(list(QUERIES)):
        xr.testing.assert_allclose(QUERIES[name](result, X), expected[name], rtol=1e-9)
        result = pickle.loads(pickle.dumps(result))


def test_threads_that_share_a_result_get_the_serial_regions():
    X, y = kpls.datasets.load("gasoline")
    X = X.iloc[:, 100:220:2]
    expected = {seed: kpls.PLS().fit(X, y).result_.regions(random_state=seed) for seed in (0, 1)}
    shared_result = kpls.PLS().fit(X, y).result_
    shared_result.conf_int()
    seeds = (0, 0, 0, 1)
    barrier = threading.Barrier(len(seeds))

    def find_regions(seed):
        barrier.wait(timeout=30)
        return shared_result.regions(random_state=seed)

    with ThreadPoolExecutor(len(seeds)) as executor:
        for seed, table in zip(seeds, executor.map(find_regions, seeds), strict=True):
            xr.testing.assert_identical(table, expected[seed])
