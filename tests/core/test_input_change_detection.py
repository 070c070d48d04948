"""A large or lazy X is referenced, not copied, so a change after the fit must be detected."""

import pickle

import dask.array as da
import numpy as np
import pytest
from sklearn.base import clone
from support import METHODS, assert_close, make_regression_data

import kpls


@pytest.mark.parametrize("model", [kpls.PLS(2), kpls.Ridge(1.0), kpls.SparsePLS(1, sparsity=0.5)])
@pytest.mark.parametrize("weights", [None, 2.0])
def test_modified_large_x_raises(model, weights):
    X, y = make_regression_data(n=60000, p=10)
    result = model.fit(X, y, weights).result_
    assert np.isfinite(result.fitted).all()
    X[31234, 3] += 1e-3
    with pytest.raises(RuntimeError, match="X has changed"):
        result.predict()


@pytest.mark.parametrize("name", METHODS)
def test_checksum_survives_pickling_and_detects_modification(name, monkeypatch):
    monkeypatch.setattr(kpls.limits, "BLOCK_SIZE", 64)  # so that this X counts as large
    model = clone(METHODS[name])
    X, y = make_regression_data(n=100, p=1 if model.one_input else 30)
    X[:70, ::2] = 0
    X = np.asfortranarray(X)[:90]  # pickling changes its memory layout, and so its rounding
    model.fit(X, y[:90])
    unpickled = pickle.loads(pickle.dumps(model))
    assert_close(unpickled.result_.fit.data.X, X)
    X[80, 0] += 1e-6
    with pytest.raises(RuntimeError, match="X has changed"):
        model.result_.predict()


def test_assignment_to_dask_array_does_not_affect_fit():
    X, y = make_regression_data(n=200)
    lazy_X = da.from_array(X, chunks=50)
    result = kpls.OLS().fit(lazy_X, y).result_
    lazy_X[:, 0] = 0
    assert_close(result.residuals, kpls.OLS().fit(X, y).result_.residuals)


def test_modified_source_of_dask_array_raises():
    X, y = make_regression_data(n=200)
    row_indices = da.arange(200, chunks=50)[:, None]
    lazy_X = da.map_blocks(lambda rows: X[rows[:, 0]], row_indices, chunks=(50, 4), dtype=float)
    result = kpls.OLS().fit(lazy_X, y).result_
    X[7, 1] += 1e-3
    for read_X in (lambda: result.residuals, lambda: result.leverage, result.predict):
        with pytest.raises(RuntimeError, match="X has changed"):
            read_X()
