"""The accuracy and the numerical rank of linear fits on ill-conditioned or special designs."""

import numpy as np
import pytest
from scipy.linalg import hadamard
from support import assert_close, assert_close_in_norm, fit_high_precision_pls, make_regression_data

import kpls


def make_conditioned_matrix(n, p, condition_number, rng):
    """Return a centered X with geometrically spaced singular values, and its left vectors."""
    rank = min(n - 1, p)
    U = np.linalg.qr(np.c_[np.ones(n), rng.normal(size=(n, rank))]).Q[:, 1:]
    V = np.linalg.qr(rng.normal(size=(p, rank))).Q
    singular_values = np.geomspace(1, 1 / condition_number, rank)
    return (U * singular_values) @ V.T, U


def assert_pls_matches_high_precision(X, y, component_count, *, scale, rtol):
    expected_fitted, expected_dof = fit_high_precision_pls(X, y, component_count, scale=scale)
    result = kpls.PLS(component_count, scale=scale).fit(X, y).result_
    assert_close(result.fitted, expected_fitted, rtol)
    assert_close(result.dof, expected_dof, rtol)


@pytest.mark.parametrize("condition_number", [1e2, 1e6, 1e12])
@pytest.mark.parametrize("shape", [(14, 6), (8, 12)])
def test_ill_conditioned_pls_matches_high_precision(condition_number, shape, rng):
    X, _ = make_conditioned_matrix(*shape, condition_number, rng)
    y = rng.normal(size=len(X))
    for component_count in (2, 4):
        assert_pls_matches_high_precision(X, y, component_count, scale=True, rtol=1e-6)


def test_pls_on_unscaled_columns_of_very_different_sizes_matches_high_precision():
    X, y = make_regression_data(n=12, p=5)
    X = X * [1e5, 1, 2, 1e-3, 1e-4]
    for component_count in range(1, 5):
        assert_pls_matches_high_precision(X, y, component_count, scale=False, rtol=1e-6)


@pytest.mark.parametrize("magnitude", [1e7, 1e11])
def test_pls_with_one_dominant_eigenvalue_matches_high_precision(magnitude):
    X, y = make_regression_data(n=12, p=5)
    X[:, 2] *= magnitude
    for component_count in (2, 4):
        assert_pls_matches_high_precision(
            X, y, component_count, scale=False, rtol=1e-15 * magnitude
        )


@pytest.mark.parametrize("condition_number", [1e2, 1e5, 1e9, 1e12])
@pytest.mark.parametrize("shape", [(40000, 15), (900, 30), (30, 900)])
def test_svd_from_gram_matrices_is_as_accurate_as_the_data(condition_number, shape, rng):
    X, U = make_conditioned_matrix(*shape, condition_number, rng)
    rank = U.shape[1]
    y = U.sum(axis=1) + 0.01 * rng.normal(size=len(X))
    result = kpls.PCR(rank, scale=False).fit(X, y).result_
    # Rounding X itself perturbs its column space by this much, which bounds the error in norm.
    rtol = max(1e-15 * condition_number, 1e-10)
    assert result.step == rank
    assert_close_in_norm(result.fitted, y.mean() + U @ (U.T @ y), rtol)
    assert_close_in_norm(result.values(X), result.fitted, rtol)


def test_large_offset_does_not_increase_the_rank(rng):
    rank_five = rng.normal(size=(20, 5)) @ rng.normal(size=(5, 50))
    result = kpls.PLS(30).fit(rank_five + 1e9, rng.normal(size=20)).result_
    assert result.dof == pytest.approx(6)

    full_rank = rng.normal(size=(20, 50))
    result = kpls.PLS(30).fit(full_rank + 1000, rank_five[:, 0]).result_
    assert result.dof == pytest.approx(20)


def test_single_precision_input_keeps_its_rank(rng):
    proportions = rng.dirichlet(np.ones(4), 100)  # the columns sum to 1, up to rounding
    y = rng.normal(size=100)
    single_precision_fit = kpls.OLS().fit(proportions.astype("float32"), y)
    assert_close(single_precision_fit.coef_, kpls.OLS().fit(proportions, y).coef_, rtol=1e-5)

    X, y = kpls.datasets.load("tecator")  # ill-conditioned, but of full rank
    assert kpls.OLS().fit(X.astype("float32"), y).result_.dof == pytest.approx(101)


def test_tied_eigenvalues_of_an_orthogonal_design_give_well_defined_fits(rng):
    X = hadamard(16)[:, 1:7].astype(float)
    y = rng.normal(size=16)
    pls = kpls.PLS(3).fit(X, y).result_
    assert_close(pls.coef, X.T @ y / 16)
    assert_close(pls.dof, 7)

    order = rng.permutation(16)
    pcr = kpls.PCR(2).fit(X, y)
    permuted_pcr = kpls.PCR(2).fit(X[order], y[order])
    assert_close(pcr.coef_, permuted_pcr.coef_)
    assert_close(pcr.result_.dof, 3)


def test_pls_dof_is_correct_when_y_is_orthogonal_to_an_eigenvector(rng):
    X, U = make_conditioned_matrix(n=12, p=5, condition_number=5, rng=rng)
    y = rng.normal(size=12)
    y -= U[:, 0] * (U[:, 0] @ y)
    _, expected_dof = fit_high_precision_pls(X, y, components=2, scale=False)
    assert_close(kpls.PLS(2, scale=False).fit(X, y).result_.dof, expected_dof, rtol=1e-6)
    assert_close(kpls.PLS(5, scale=False).fit(X, y).result_.dof, 6)


def test_pls_stops_at_step_zero_when_y_is_orthogonal_to_x(rng):
    X, U = make_conditioned_matrix(n=12, p=5, condition_number=5, rng=rng)
    y = rng.normal(size=12)
    y -= U @ (U.T @ y)
    result = kpls.PLS(2).fit(X, y).result_
    assert result.step == 0
    assert "unrelated" in result.notes[0]


def test_matrix_free_fit_matches_the_decomposition_despite_an_extreme_row():
    X, y = make_regression_data(n=400, p=320)
    X[0] = 1e7  # as from a missing-value code
    model = kpls.PLS(4).fit(X, y)
    assert_close(model.result_.fitted, model.predict(X), rtol=1e-6)
