"""Fits to rows in groups: whitening, intervals, memory, labels and outlier limits."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, GroupShuffleSplit
from support import METHODS, assert_close, make_regression_data

import kpls
from kpls.covariance.clustered import ClusteredRows
from kpls.covariance.groups import Groups
from kpls.inference.mixed_model import diagonalize
from kpls.inference.novelty import compute_held_out_novelty
from kpls.inference.posterior import Posterior


def test_whitened_gram_matches_dense_correlation_matrix(rng):
    codes = rng.integers(5, size=20)
    B = rng.normal(size=(20, 3))
    dependence = ClusteredRows(Groups(codes))
    candidates = list(dependence.whiten_gram([(slice(None), B)], kpls.Data(B)))
    assert len(candidates) > 1
    for gram, correlation, log_det in candidates:
        matrix = correlation * (codes[:, None] == codes) + (1 - correlation) * np.eye(20)
        assert_close(gram, B.T @ np.linalg.solve(matrix, B))
        assert log_det == pytest.approx(np.linalg.slogdet(matrix).logabsdet)


def test_effective_row_count_follows_intraclass_correlation(rng):
    codes = np.arange(2000) // 5
    dependence = ClusteredRows(Groups(codes))
    shared = rng.normal(size=(400, 3))[codes]
    independent = rng.normal(size=(2000, 3))
    design_effect = 1 + 4 * 0.5**2
    assert_close(dependence.count_effective_rows(shared), 400)
    assert_close(dependence.count_effective_rows(shared + independent), 2000 / design_effect, 0.05)
    assert_close(dependence.count_effective_rows(independent), 2000, rtol=0.01)


def compute_median_width(table):
    return (table.upper - table.lower).median()


@pytest.mark.parametrize("name", METHODS)
def test_groups_widen_intervals_and_survive_pickling(name, rng):
    model = METHODS[name]
    groups = np.arange(60) // 6
    X, _ = make_regression_data(60, 1 if model.one_input else 2)
    y = X[:, 0] + 2 * rng.normal(size=10)[groups] + 0.2 * rng.normal(size=60)
    X = X + 4 * rng.normal(size=(10, X.shape[1]))[groups]
    grouped = clone(model).fit(X, y, groups=groups).result_
    ungrouped = clone(model).fit(X, y).result_
    for target in ("truth", "estimate"):
        grouped_width = compute_median_width(grouped.predict(target=target))
        ungrouped_width = compute_median_width(ungrouped.predict(target=target))
        assert grouped_width > 1.1 * ungrouped_width
    xr.testing.assert_allclose(pickle.loads(pickle.dumps(grouped)).predict(), grouped.predict())


def test_standard_errors_with_groups_scale_with_known_sigma():
    X, y = make_regression_data(60)
    groups = np.arange(60) // 5
    unit_sigma = kpls.OLS(noise=1.0).fit(X, y, groups=groups).result_
    double_sigma = kpls.OLS(noise=2.0).fit(X, y, groups=groups).result_
    assert_close(double_sigma.conf_int().se, 2 * unit_sigma.conf_int().se)


@pytest.mark.parametrize("within_group_sd", [0.5, 0.0])
def test_memory_with_groups_is_linear_in_row_count(within_group_sd, rng):
    groups = np.arange(60_000) // 3
    X = rng.normal(size=(20_000, 5))[groups] + 0.1 * rng.normal(size=(60_000, 5))
    y = rng.normal(size=20_000)[groups] + within_group_sd * rng.normal(size=60_000)
    result = kpls.PLS(2).fit(X, y, groups=groups).result_
    tracemalloc.start()
    outputs = [result.summary(), result.predict(), result.predict(X[:5], "observation")]
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del outputs  # held until here, so that they count towards the peak
    assert peak_bytes < 40 * X.nbytes


@pytest.mark.parametrize(
    "model",
    [
        kpls.PLS(),
        kpls.PLS(cv=GroupKFold(4)),
        kpls.PLS(cv=GroupShuffleSplit(3)),
        kpls.KernelRidge(gamma="shared"),
        kpls.PLSDA(),
    ],
    ids=repr,
)
def test_group_label_type_does_not_change_results(model, rng):
    X, y = make_regression_data(70)
    if isinstance(model, kpls.PLSDA):
        y = y > 0
    codes = rng.permutation(70) // 2
    equivalent_labels = [
        codes.astype(str),
        -codes / 2,
        pd.Categorical(codes, categories=rng.permutation(35)),
        np.datetime64("2020-01-01") - codes.astype("timedelta64[D]"),
    ]
    expected = clone(model).fit(X, y, groups=codes).result_
    for labels in equivalent_labels:
        actual = clone(model).fit(X, y, groups=labels).result_
        xr.testing.assert_identical(actual.cv, expected.cv)
        xr.testing.assert_identical(actual.metrics(), expected.metrics())


@pytest.mark.parametrize("model", [kpls.PLS(3), kpls.Ridge(), kpls.KernelRidge(gamma="median")])
@pytest.mark.parametrize(
    ("group_count", "group_size", "x_within_sd", "y_within_sd"),
    [(40, 3, 0.05, 0.0), (15, 8, 1.0, 0.3)],
)
def test_ordinary_new_rows_are_flagged_at_nominal_rate(
    model, group_count, group_size, x_within_sd, y_within_sd, rng
):
    groups = np.arange(group_count).repeat(group_size)
    rates = []
    for _ in range(8):
        centers = rng.normal(size=(group_count, 20))
        X = centers[groups] + x_within_sd * rng.normal(size=(len(groups), 20))
        y = (centers[:, 0] + 0.3 * rng.normal(size=group_count))[groups]
        y += y_within_sd * rng.normal(size=len(groups))
        result = clone(model).set_params(cv=5).fit(X, y, groups=groups).result_
        X_new = np.hypot(1, x_within_sd) * rng.normal(size=(300, 20))
        rates.append(result.outliers(X_new).outlier.mean())
    assert 0.01 < np.mean(rates) < 0.09


def test_held_out_novelty_matches_refit_without_the_group(rng):
    X, y = make_regression_data(30)
    groups = rng.integers(6, size=30)
    weights = rng.uniform(0.5, 2, size=30)
    fit = kpls.Ridge(scale=False).fit(X, y, weights, groups).result_.fit
    model = diagonalize(fit.path.get_prior_basis(), y)
    averaged_posterior = Posterior.from_mixed_model(model, None, fit.sigma_floor)
    posterior = averaged_posterior.condition_on(model, 1.0)  # at a single penalty
    actual = compute_held_out_novelty(posterior, fit.data, fit.dependence)

    design = np.c_[np.ones(30), X]
    penalty = np.diag([0.0, 1, 1, 1, 1]) * posterior.noise_variance / posterior.prior_variance
    for row in range(30):
        is_training = groups != groups[row]
        precision = design[is_training].T * weights[is_training] @ design[is_training] + penalty
        assert_close(actual[row], design[row] @ np.linalg.solve(precision, design[row]))
