"""Inputs that differ only by rounding error, or nearly coincide, give stable results."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from support import METHODS, assert_close, make_regression_data

import kpls


def add_rounding_error(values, rng):
    """Return `values` perturbed by a few units in the last place."""
    return values * (1 + 2e-16 * rng.integers(-2, 3, np.shape(values)))


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("offset", [0, 1e5])
def test_ties_in_x_are_robust_to_rounding(name, offset, rng):
    model = METHODS[name]
    X = offset + rng.integers(6, size=(90, 1 if model.one_input else 2)) / 10
    y = np.sin(10 * X[:, 0]) + 0.3 * rng.normal(size=90)
    X_new = X[:10] + 0.023
    exact = clone(model).fit(X, y).result_
    perturbed = clone(model).fit(add_rounding_error(X, rng), y).result_
    assert_close(perturbed.dof, exact.dof, rtol=1e-4)
    assert_close(
        perturbed.predict(X_new).to_dataarray(), exact.predict(X_new).to_dataarray(), rtol=1e-4
    )


def test_single_precision_preserves_ties_between_neighbors(rng):
    x = rng.integers(30, size=(200, 1)) / 10
    y = rng.normal(size=200)
    double = kpls.KNN(9).fit(x, y).result_
    single = kpls.KNN(9).fit(x.astype("f4"), y).result_
    assert_close(double.fitted, single.fitted)


@pytest.mark.parametrize("name", METHODS)
def test_replicate_responses_are_robust_to_rounding(name, rng):
    model = METHODS[name]
    groups = np.arange(60) // 3
    X, y = make_regression_data(n=20, p=1 if model.one_input else 3)
    X = X[groups] + 0.05 * rng.normal(size=(60, X.shape[1]))
    exact = clone(model).fit(X, y[groups], groups=groups).result_
    perturbed = clone(model).fit(X, add_rounding_error(y[groups], rng), groups=groups).result_
    assert_close(
        exact.predict(X[:5]).to_dataarray(), perturbed.predict(X[:5]).to_dataarray(), rtol=1e-5
    )


@pytest.mark.parametrize("seed", range(4))
def test_kernel_width_at_fixed_step_is_robust_to_rounding(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(1, 9, (60, 1)) / 10
    y = np.sin(8 * x[:, 0]) + 0.2 * rng.normal(size=60)
    exact = kpls.KernelPLS(3).fit(x, y).result_
    perturbed = kpls.KernelPLS(3).fit(add_rounding_error(x, rng), y).result_
    assert_close(exact.dof, perturbed.dof, rtol=1e-6)


@pytest.mark.parametrize(
    "model",
    [kpls.OLS(), kpls.OLS(scale=False), kpls.PLS(5), kpls.PCR(5), kpls.SparsePLS(5, sparsity=0)],
    ids=repr,
)
@pytest.mark.parametrize("dtype", ["f4", "f2", "Float32", pd.SparseDtype("f4")])
def test_rounding_of_low_precision_columns_adds_no_rank(model, dtype, rng):
    proportions = rng.dirichlet(np.ones(4), 200)  # they sum to 1, so they have rank 3 if centered
    X = pd.DataFrame(proportions).astype(dtype).assign(k=rng.integers(5, size=200))
    y = proportions @ [1, 2, 3, 4] + 0.1 * rng.normal(size=200)
    result = model.fit(X, y).result_
    assert 4.5 < result.dof < 5 + 1e-6
    assert abs(result.coef).max() < 10
    assert result.conf_int().lower[:4].isnull().all()


def test_single_precision_column_constant_up_to_rounding_has_zero_coefficient(rng):
    X, y = make_regression_data()
    constant = np.float32(0.3)
    column = constant + np.spacing(constant) * rng.integers(-1, 2, 40).astype("f4")
    assert kpls.PLS(2).fit(pd.DataFrame(X).assign(c=column), y).coef_[-1] == 0


def test_standard_scaler_does_not_amplify_rounding(rng):
    X, y = make_regression_data()
    X = np.c_[X, add_rounding_error(np.full(len(X), 0.3), rng)]
    assert kpls.PLS(2, preprocess=StandardScaler()).fit(X, y).result_.coef[-1] == 0


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("window", [{"bandwidth": 0.2}, {"span": 0.05}])
def test_local_polynomial_is_stable_where_windows_are_nearly_empty(degree, window, rng):
    x = np.r_[np.linspace(0, 1, 200), np.linspace(1.5, 2.5, 200)]
    y = 2 * x + 0.1 * rng.normal(size=400)
    x_new = np.linspace(-0.5, 3, 141)
    result = kpls.LocalPolynomial(degree, **window).fit(x, y).result_
    assert result.jacobian(x_new).row_norms().max() <= 2
    assert abs(result.values(x_new) - 2 * x_new).max() < 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "duplicate", [lambda X: X, lambda X: 3 - 2.1 * X, lambda X: X.astype("f4")]
)
def test_duplicated_columns_cause_no_false_selection(duplicate, seed):
    rng = np.random.default_rng(13 + seed)
    X = rng.normal(size=(60, 150))
    X[:, 80:] = duplicate(X[:, :70])
    y = X[:, [0, 1, 75]] @ [3, -2, 3] + 0.3 * rng.normal(size=60)
    table = kpls.PLS(2).fit(X, y).result_.select_variables()
    assert np.flatnonzero(table.selected).tolist() == [75]
    assert "140 columns" in table.note


@pytest.mark.parametrize("decimals", [1, 2, 4])
def test_intervals_cover_beside_rounded_copy_of_true_column(decimals, rng):
    X = rng.normal(size=(40, 80))
    X = np.c_[X, X[:, 0].round(decimals)]
    true_coef = 3 * np.eye(81)[0]
    Y = 3 * X[:, :1] + 0.3 * rng.normal(size=(40, 20))
    table = kpls.PLS(0).fit(X, Y).result_.conf_int()
    is_covered = (table.lower <= true_coef) & (true_coef <= table.upper)
    assert is_covered.all("feature").mean() >= 0.95


@pytest.mark.parametrize(
    "model", [kpls.KernelPLS(2), kpls.KernelRidge(), kpls.KernelPCR(solver="nystrom")], ids=repr
)
def test_kernel_overflow_is_rejected(model):
    X, y = make_regression_data()
    with pytest.raises(ValueError, match="overflows"):
        clone(model).set_params(kernel="polynomial", degree=200, gamma=1).fit(X, y)
    with pytest.raises(ValueError, match="overflows"):
        clone(model).set_params(kernel="polynomial").fit(X, y).predict(1e120 * X)


def test_numerical_jacobian_of_single_precision_model_requires_centered_y():
    X, y = make_regression_data()
    pipeline = make_pipeline(FunctionTransformer(np.float32), LinearRegression())
    model = kpls.NumericalJacobian(pipeline)
    assert model.fit(X, y).result_.dof == pytest.approx(5, abs=0.002)
    with pytest.raises(ValueError, match="Cent(re|er) y"):
        model.fit(X, y + 1e4).result_.summary()
