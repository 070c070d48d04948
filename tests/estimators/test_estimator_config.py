"""A fit freezes the estimator's parameters, and calls the hooks that a subclass defines."""

from dataclasses import dataclass

import numpy as np
import pytest
import xarray as xr
from sklearn.base import clone
from support import assert_close, make_regression_data

import kpls


@pytest.mark.parametrize(
    ("model", "new_parameters"),
    [
        (kpls.PLS(1), {"n_components": 3, "scale": False}),
        (kpls.SparsePLS(1, sparsity=[0.1, 0.5]), {"sparsity": 0.9}),
        (kpls.PLS2(1), {"n_components": 3}),
        (kpls.KernelRidge(0.1, gamma={0.1, 0.5}), {"alpha": 10.0, "kernel": "matern"}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_later_set_params_does_not_change_a_refit(model, new_parameters):
    X, y = make_regression_data()
    model = clone(model)
    parameters = model.get_params()
    expected = clone(model).fit(X, y).result_.permutation_test(3)
    result = model.fit(X, y).result_
    assert model.get_params() == parameters
    model.set_params(**new_parameters)
    xr.testing.assert_allclose(result.permutation_test(3), expected, rtol=1e-9)


@dataclass(eq=False, repr=False)
class SearchedScalePLS(kpls.Estimator):
    """PLS that selects its scaling, through the documented hooks."""

    is_scaled: float = 0.0

    searched = "is_scaled"

    def searched_values(self):
        return [0.0, 1.0]

    def design(self, data):
        return kpls.PLS(max_components=2, scale=bool(self.is_scaled)).design(data)


def test_subclass_design_receives_each_searched_value():
    X, y = make_regression_data()
    X = X * [1, 100, 100, 0.01]
    model = SearchedScalePLS().fit(X, y)
    for scale in (False, True):
        expected = kpls.PLS(max_components=2, scale=scale).fit(X, y).result_.cv.error
        assert_close(model.result_.surface.score.sel(is_scaled=float(scale)), expected)
    assert_close(model.predict(X), kpls.PLS(max_components=2).fit(X, y).predict(X))
    assert model.is_scaled == 0.0


@pytest.mark.parametrize("base_class", [kpls.KernelRidge, kpls.PLS2])
def test_design_override_that_the_fit_would_bypass_is_rejected(base_class):
    class Overriding(base_class):
        def design(self, data):
            return super().design(data)

    X, y = make_regression_data()
    with pytest.raises(TypeError, match="Overriding overrides design"):
        Overriding().fit(X, np.column_stack([y, -y]))
