"""A user-defined method, the lasso, written against `Design` and `Path`."""

from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.linear_model import lasso_path
from support import make_regression_data

import kpls
from kpls.core import capabilities


class LassoPath(kpls.Path):
    """The lasso on a grid of penalties. Every Jacobian is a plain array."""

    parameter = "penalty"
    linear = False

    def __init__(self, data, y, penalties):
        super().__init__(data, y)
        self.values = penalties
        self.X_mean = data.X.mean(axis=0)
        self.X_centered = data.X - self.X_mean
        self.slopes = lasso_path(self.X_centered, y - y.mean(), alphas=penalties, tol=1e-13)[1]

    def coefficients(self, step):
        slopes = self.slopes[:, step]
        return np.r_[self.y.mean() - self.X_mean @ slopes, slopes]

    def coefficient_jacobian(self, step):
        is_active = self.slopes[:, step] != 0
        slope_jacobian = np.linalg.pinv(self.X_centered * is_active)
        intercept_jacobian = 1 / self.data.n - self.X_mean @ slope_jacobian
        return np.vstack([intercept_jacobian, slope_jacobian])

    def predict(self, X, steps):
        return self.y.mean() + (X - self.X_mean) @ self.slopes[:, list(steps)]

    def prediction_jacobian(self, step, X):
        return np.c_[np.ones(len(X)), X] @ self.coefficient_jacobian(step)


@dataclass(frozen=True, eq=False)
class LassoDesign(kpls.Design):
    penalties: np.ndarray

    def fit(self, y):
        return LassoPath(self.data, y, self.penalties)


class Lasso(kpls.Estimator):
    default_rule = "bic"

    def __init__(self, grid_size=25):
        self.grid_size = grid_size

    def design(self, data):
        return LassoDesign(data, np.geomspace(5, 0.005, self.grid_size))


@pytest.mark.parametrize("seed", range(3))
def test_selected_penalty_does_not_depend_on_the_grid_size(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100, 10))
    y = X[:, :3] @ [3, -2, 1.5] + rng.normal(size=100)
    results = [Lasso(grid_size).fit(X, y).result_ for grid_size in (25, 100, 400)]
    log_penalties = np.log([result.parameter for result in results])
    coarsest_spacing = np.log(1000) / 24
    assert np.ptp(log_penalties) <= coarsest_spacing
    assert results[-1].step == results[-1].path.bic.argmin("step")


def test_plain_arrays_are_accepted_as_jacobians():
    X, y = make_regression_data(n=50, p=6)
    assert kpls.check_jacobian(Lasso(), X, y, X_new=X[:4]) < 1e-6
    result = Lasso().fit(X, y).result_
    assert result.dof == pytest.approx(1 + np.count_nonzero(result.coef))
    assert result.select_variables().selected[-1]
    assert not hasattr(result, "scores")


def test_path_supports_only_the_capabilities_that_it_defines():
    X, y = make_regression_data()
    path = Lasso().design(kpls.Data(X)).fit(y)
    assert capabilities.supports(path, capabilities.SupportsCoefficients)
    assert capabilities.supports(path, capabilities.SupportsCoefficientJacobian)
    assert not capabilities.supports(path, capabilities.SupportsComponents)
    assert not capabilities.supports(path, capabilities.SupportsDerivatives)
    assert not capabilities.supports(path, capabilities.SupportsRestrictedDeviance)


def test_jacobian_of_the_wrong_shape_raises_with_the_method_name(monkeypatch):
    result = Lasso().fit(*make_regression_data()).result_
    monkeypatch.setattr(LassoPath, "coefficient_jacobian", lambda self, step: np.ones((4, 40)))
    with pytest.raises(ValueError, match=r"LassoPath.coefficient_jacobian must have shape \(5, 40"):
        result.conf_int()
