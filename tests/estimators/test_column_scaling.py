"""The `scale` parameter: Pareto scaling, and the default for user-defined kernels."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.gaussian_process.kernels import ExpSineSquared
from sklearn.model_selection import KFold
from support import METHODS, assert_close, make_regression_data

import kpls

SCALED_METHODS = [
    name for name, model in METHODS.items() if "scale" in model.get_params() and not model.one_input
]


@pytest.mark.parametrize("method", SCALED_METHODS)
def test_pareto_scaling_divides_by_the_square_root_of_the_standard_deviation(method):
    X, y = make_regression_data()
    X = X * [1, 5, 30, 0.2]
    Z = X / np.sqrt(X.std(axis=0, ddof=1))
    pareto_model = clone(METHODS[method]).set_params(scale="pareto")
    unscaled_model = clone(METHODS[method]).set_params(scale=False)
    assert_close(pareto_model.fit(X, y).predict(X), unscaled_model.fit(Z, y).predict(Z), 1e-7)


@pytest.mark.parametrize("model", [kpls.PLS(2), kpls.Ridge(50.0), kpls.PCR(2)], ids=repr)
@pytest.mark.parametrize("row_count", [60, 60000])
def test_pareto_cross_validation_equals_refitting(model, row_count):
    X, y = make_regression_data(row_count, 10)
    X = X * np.geomspace(0.1, 30, 10)
    model = clone(model).set_params(scale="pareto", cv=KFold(3))
    expected = [
        clone(model).fit(X[train], y[train]).predict(X[test]) for train, test in KFold(3).split(X)
    ]
    assert_close(model.fit(X, y).result_.cv.prediction[:, -1], np.concatenate(expected), 1e-7)


@pytest.mark.parametrize("estimator_class", [kpls.KernelRidge, kpls.KernelPLS, kpls.KernelPCR])
def test_user_defined_kernel_receives_unscaled_inputs(estimator_class, rng):
    times = rng.uniform(0, 60, (200, 1))
    y = np.sin(2 * np.pi * times[:, 0] / 12) + 0.3 * rng.normal(size=200)
    kernel = ExpSineSquared(length_scale=1, periodicity=12)
    assert estimator_class(kernel=kernel).fit(times, y).result_.sigma < 0.35
    assert estimator_class(kernel=kernel, scale=True).fit(times, y).result_.sigma > 0.5
