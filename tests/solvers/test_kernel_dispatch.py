"""The Nyström solver, and the choice that solver="auto" makes."""

import pytest
from support import assert_close, make_regression_data

import kpls
from kpls.solvers import kernel_dispatch


@pytest.fixture
def low_exact_row_limit(monkeypatch):
    """Make solver="auto" treat more than 100 rows as large data."""
    monkeypatch.setattr(kernel_dispatch, "_MAX_AUTO_EXACT_ROWS", 100)


@pytest.mark.filterwarnings("ignore:A Nyström")
@pytest.mark.parametrize("model", [kpls.KernelPLS(6), kpls.KernelPCR(9), kpls.KernelRidge(0.1)])
def test_nystrom_converges_to_exact_solver_with_rank(model):
    X, y = make_regression_data(n=400, p=3)
    exact = model.set_params(solver="exact", gamma="median").fit(X, y).result_
    expected_upper = exact.predict(X, target="estimate").upper
    errors = []
    omitted_fractions = []
    for rank in (15, 80, 400):
        result = model.set_params(solver="nystrom", rank=rank).fit(X, y).result_
        upper = result.predict(X, target="estimate").upper
        errors.append(float(abs(upper - expected_upper).max()))
        omitted_fractions.append(result.settings["trace_left_out"])
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 1e-7
    assert omitted_fractions[0] > omitted_fractions[1] > omitted_fractions[2]


def test_auto_selects_nystrom_for_low_rank_kernel(low_exact_row_limit):
    X, y = make_regression_data(n=700, p=1)
    result = kpls.KernelPLS(6, gamma="median").fit(X, y).result_
    exact = kpls.KernelPLS(6, solver="exact", gamma="median").fit(X, y).result_
    assert result.settings["solver"] == "nystrom"
    assert result.dof == pytest.approx(exact.dof, abs=0.01)


def test_auto_selects_iterative_for_high_rank_kernel(low_exact_row_limit):
    X, y = make_regression_data(n=700, p=15)
    result = kpls.KernelPLS(3, gamma="median").fit(X, y).result_
    assert result.settings["solver"] == "iterative"


def test_poor_approximation_raises_under_auto_and_warns_otherwise(low_exact_row_limit, monkeypatch):
    X, y = make_regression_data(n=700, p=15)
    monkeypatch.setattr(kpls.limits, "MAX_BYTES", 3 * 10**6)
    with pytest.raises(ValueError, match="Nyström factor of rank .* omits"):
        kpls.KernelRidge(0.01, gamma="median").fit(X, y)
    with pytest.warns(UserWarning, match="Nyström factor of rank .* omits"):
        kpls.KernelRidge(0.01, solver="nystrom", gamma="median").fit(X, y)


@pytest.mark.usefixtures("low_exact_row_limit")
def test_auto_fits_several_classes_exactly_even_if_the_kernel_has_low_rank(monkeypatch):
    X, y = make_regression_data(150, 1)
    classes = y.argsort().argsort() // 50
    model = kpls.PLSDA(2, kernel="rbf", gamma=0.3)
    probabilities = model.fit(X, classes).predict_proba(X)
    monkeypatch.setattr(kernel_dispatch, "_MAX_AUTO_EXACT_ROWS", 150)
    assert_close(probabilities, model.fit(X, classes).predict_proba(X))
