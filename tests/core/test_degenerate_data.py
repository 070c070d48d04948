"""Extreme units, memory layouts and degenerate data give a correct result or a clear error."""

import numpy as np
import pytest
from sklearn.base import clone
from support import METHODS, assert_close, make_regression_data

import kpls

SCALED_METHODS = {name: model for name, model in METHODS.items() if "scale" in model.get_params()}
DEFAULT_MODELS = [
    kpls.PLS(),
    kpls.PCR(),
    kpls.SparsePLS(),
    kpls.Ridge(),
    kpls.OLS(),
    kpls.KernelPLS(),
    kpls.KernelPCR(),
    kpls.KernelRidge(),
    kpls.KernelPLS(solver="iterative"),
    kpls.KernelRidge(solver="nystrom"),
    kpls.SmoothingSpline(),
    kpls.LocalPolynomial(),
    kpls.KNN(),
]
DEGENERATE_SHAPES = {
    "three rows": (3, 1),
    "one column": (20, 1),
    "duplicates": (20, 3),
    "wide": (10, 200),
    "constant y": (20, 3),
    "exact": (20, 3),
    "constant X": (20, 3),
    "tiny y": (20, 3),
}
# The degenerate cases that OLS and the methods of one input may reject, with the stated cause.
ALLOWED_ERRORS = {"constant X": "distinct values", "wide": "known σ", "three rows": "known σ"}


def compute_outputs(model, X, y):
    """Fit a clone, and concatenate its fitted values, standard errors and degrees of freedom."""
    result = clone(model).fit(X, y).result_
    return np.r_[result.fitted, result.predict(X).se, result.dof]


def make_data_for_model(model, n=40, p=4):
    return make_regression_data(n, p=1 if model.one_input else p)


def make_degenerate_data(model, kind):
    X, y = make_data_for_model(model, *DEGENERATE_SHAPES[kind])
    match kind:
        case "duplicates":
            column_copies = 1 if model.one_input else 2
            X = np.tile(X, (2, column_copies))
            y = np.tile(y, 2)
        case "constant y":
            y = np.full_like(y, 0.1)
        case "exact":
            y = X.sum(axis=1) + 1
        case "constant X":
            X = np.full_like(X, 3)
        case "tiny y":
            y = 1e-30 * y
    return X, y


@pytest.mark.parametrize("name", SCALED_METHODS)
def test_scaled_fit_is_invariant_to_the_units_and_offsets_of_columns(name):
    model = SCALED_METHODS[name]
    X, y = make_data_for_model(model)
    X = (X * 1024).round() / 1024  # so that adding 1e9 is exact
    expected = compute_outputs(model, X, y)
    units = np.geomspace(1e-12, 1e12, X.shape[1])
    assert_close(compute_outputs(model, X * units, y), expected, rtol=1e-7)
    assert_close(compute_outputs(model, X + 1e9, y), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "name", [name for name, model in SCALED_METHODS.items() if not model.one_input]
)
def test_column_that_is_constant_up_to_rounding_is_ignored(name, rng):
    model = SCALED_METHODS[name]
    X, y = make_regression_data()
    nearly_constant = 0.3 + np.spacing(0.3) * rng.integers(-2, 3, len(y))
    assert_close(compute_outputs(model, np.c_[X, nearly_constant], y), compute_outputs(model, X, y))


@pytest.mark.parametrize("name", METHODS)
def test_fit_does_not_depend_on_memory_layout(name):
    model = METHODS[name]
    X, y = make_data_for_model(model)
    expected = compute_outputs(model, X, y)
    read_only_fortran_X = np.asfortranarray(X)
    read_only_fortran_X.flags.writeable = False
    strided_X = np.repeat(X, 2, axis=1)[:, ::2]
    strided_y = np.repeat(y, 2)[::2]
    assert_close(compute_outputs(model, read_only_fortran_X, strided_y), expected)
    assert_close(compute_outputs(model, strided_X, strided_y), expected)


@pytest.mark.parametrize("model", DEFAULT_MODELS, ids=repr)
@pytest.mark.parametrize("kind", DEGENERATE_SHAPES)
def test_default_fit_of_degenerate_data_is_finite_or_raises(model, kind):
    X, y = make_degenerate_data(model, kind)
    try:
        result = clone(model).fit(X, y).result_
        predictions = result.predict(X, "observation", adjust="max-t").to_dataarray()
    except ValueError as error:
        assert ALLOWED_ERRORS[kind] in str(error)
        assert model.one_input or isinstance(model, kpls.OLS)
        return
    assert np.isfinite(predictions).all()
    assert abs(predictions).max() < 100 * abs(y).max()
    assert str(result.summary())
    if kind == "constant y":
        assert_close(result.fitted, y)
        assert result.sigma < 1e-15
        assert "y is constant." in result.notes


def test_exact_fit_does_not_select_rounding_error():
    X, _ = make_regression_data(n=30, p=6)
    result = kpls.PLS().fit(X, 2 * X[:, 1] + 5).result_
    assert np.flatnonzero(result.select_variables().selected.values).tolist() == [1]
    assert (result.conf_int().p_value < 0.05).sum() == 1
    assert "exact" in " ".join(result.notes)


def test_distant_outlier_in_x_does_not_oversmooth_the_spline(rng):
    x = np.r_[rng.uniform(size=299), 100]
    y = np.sin(8 * x) + 0.1 * rng.normal(size=300)
    assert kpls.SmoothingSpline().fit(x, y).result_.sigma == pytest.approx(0.1, rel=0.15)
