"""Default intervals cover the true values. The full study is benchmarks/coverage_study.py."""

import numpy as np
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from support import METHODS, assert_close, assert_close_relative, make_regression_data

import kpls


def is_covered(table, true_values):
    return ((table.lower <= true_values) & (true_values <= table.upper)).values


def compute_widths(table):
    return (table.upper - table.lower).values


@pytest.mark.parametrize(("n", "p"), [(60, 8), (40, 100)])
@pytest.mark.parametrize("is_sparse", [True, False])
def test_corrected_intervals_cover_coefficients_and_uncorrected_do_not(n, p, is_sparse, rng):
    X, _ = make_regression_data(n, p)
    coefficients = rng.normal(size=p)
    if is_sparse:
        coefficients[3:] = 0
    Y = (X @ coefficients)[:, None] + 0.5 * rng.normal(size=(n, 100))
    results = kpls.Ridge(200.0).fit(X, Y).result_
    assert is_covered(results.conf_int(), coefficients).all(axis=1).mean() >= 0.9
    assert is_covered(results.conf_int(target="estimate"), coefficients).all(axis=1).mean() < 0.1


def test_bias_correction_moves_the_limits_but_not_the_estimate(ozone):
    result = kpls.PLS(2).fit(*ozone).result_
    table = result.conf_int()
    uncorrected = result.conf_int(target="estimate")
    xr.testing.assert_equal(table[["estimate", "se"]], uncorrected[["estimate", "se"]])
    assert_close(table.estimate, result.coef)
    assert_close(table.se**2, np.diag(result.cov()))
    assert_close(table.lower + table.upper, 2 * table.corrected)
    assert_close(table.corrected, kpls.OLS().fit(*ozone).coef_)


@pytest.mark.parametrize("dataset", ["ozone", "gasoline"])
@pytest.mark.parametrize("adjust", ["max-t", "none"])
def test_summary_selection_matches_its_p_values_and_limits(dataset, adjust):
    result = kpls.PLS(2).fit(*kpls.datasets.load(dataset)).result_
    table = result.summary(adjust=adjust).to_frame()
    assert (table.selected == (table.p_value < 0.05)).all()
    assert (table.selected == (table.lower * table.upper > 0)).all()
    assert_close_relative(result.summary().to_frame().p_value, result.select_variables().p_value)
    assert "selected" not in result.summary(target="estimate").to_frame()
    assert "spread" in result.jackknife().covers


@pytest.mark.parametrize("dataset", ["ozone", "tecator", "gasoline"])
def test_prediction_matches_the_equivalent_contrast(dataset):
    X, y = kpls.datasets.load(dataset)
    result = kpls.PLS(2).fit(X, y).result_
    table = result.conf_int(adjust="none", intercept=True, contrasts=np.c_[np.ones(3), X[:3]])
    for name in ("estimate", "se", "lower", "upper"):
        assert_close(table[name], result.predict(X[:3])[name], rtol=1e-6)


@pytest.mark.parametrize("name", [name for name in METHODS if name != "NumericalJacobian"])
def test_band_covers_the_curve_and_widens_under_extrapolation(name, rng):
    x = rng.uniform(-3, 3, (80, 1))
    grid = np.linspace(-2.8, 2.8, 30)[:, None]
    model = clone(METHODS[name])
    if "KernelPLS" in name:  # a fixed number of components may not be a valid step
        model.set_params(n_components=None, max_components=3)
    is_linear = hasattr(clone(model).fit(x, x[:, 0]).result_, "coef")

    def compute_signal(points):
        return points if is_linear else points + np.sin(3 * points)

    results = model.fit(x, compute_signal(x) + 0.2 * rng.normal(size=(80, 40))).result_
    assert is_covered(results.predict(grid), compute_signal(grid)[:, 0]).mean() > 0.9
    assert is_covered(results[0].predict([[12.0]]), compute_signal(12))
    interior_width, distant_width = compute_widths(results[0].predict([[0.0], [12.0]]))
    assert distant_width > 5 * interior_width


@pytest.mark.parametrize(
    "model", [kpls.KNN(), kpls.KernelPLS(), kpls.KernelRidge(gamma=1e-3)], ids=repr
)
def test_intervals_cover_a_function_of_several_inputs(model, rng):
    X = rng.uniform(size=(350, 3))
    signal = np.sin(5 * X[:, 0]) * X[:, 1]
    result = model.fit(X[:150], signal[:150] + 0.1 * rng.normal(size=150)).result_
    assert is_covered(result.predict(X[150:]), signal[150:]).mean() > 0.93
    distant_widths = compute_widths(result.predict(X[:5] + 3))
    assert distant_widths.min() > 3 * compute_widths(result.predict(X[:5])).max()


def test_low_rank_reference_on_a_subsample_retains_coverage(rng, monkeypatch):
    monkeypatch.setattr("kpls.bases.nystrom._MAX_EXACT_ROW_COUNT", 100)
    monkeypatch.setattr("kpls.bases.nystrom._MAX_LINEAR_TIME_RANK", 60)
    monkeypatch.setattr("kpls.inference.reference._MAX_MATERN_ROWS", 400)
    X = rng.uniform(size=(1100, 3))
    signal = np.sin(5 * X[:, 0]) * X[:, 1]
    y = signal + 0.1 * rng.normal(size=1100)
    result = kpls.KNN().fit(X[:600], y[:600]).result_
    assert is_covered(result.predict(X[600:]), signal[600:]).mean() > 0.93
    assert 0.93 < is_covered(result.predict(X[600:], "observation"), y[600:]).mean() < 0.995


def test_precomputed_kernel_has_the_same_band_as_a_callable_kernel():
    X, y = make_regression_data(60, 2)
    precomputed = kpls.KernelRidge(0.1, kernel="precomputed").fit(rbf_kernel(X), y).result_
    reference = kpls.KernelRidge(0.1, kernel=rbf_kernel, scale=False).fit(X, y).result_
    expected = reference.predict(2 * X).upper
    assert_close(precomputed.predict(rbf_kernel(2 * X, X)).upper, expected, rtol=1e-5)


@pytest.mark.parametrize(
    "model", [kpls.SmoothingSpline(), kpls.KernelRidge(), kpls.KNN()], ids=repr
)
def test_observation_intervals_adapt_to_heteroskedasticity(model, mcycle):
    X, y = mcycle
    result = clone(model).fit(X, y).result_
    low_noise_width, high_noise_width = compute_widths(
        result.predict([[8.0], [30.0]], "observation")
    )
    assert high_noise_width > 3 * low_noise_width
    assert "varying" in result.predict(X).noise
    homoskedastic = clone(model).set_params(noise="dof").fit(X, y).result_
    widths = compute_widths(homoskedastic.predict(X, "observation"))
    assert widths.max() < 2 * widths.min()


def test_observation_intervals_account_for_bias():
    X, y = kpls.datasets.load("gasoline")
    coverages = {"truth": [], "estimate": []}
    for seed in range(20):
        train, test = np.split(np.random.default_rng(seed).permutation(60), [45])
        result = kpls.KernelRidge(gamma="median").fit(X.iloc[train], y[train]).result_
        for target, target_coverages in coverages.items():
            table = result.predict(X.iloc[test], "observation", target=target)
            target_coverages.append(is_covered(table, y[test].values).mean())
    assert np.mean(coverages["estimate"]) < 0.85
    assert np.mean(coverages["truth"]) > 0.93


def test_band_covers_a_rare_event_probability_despite_runs_of_zeros(rng):
    x = rng.uniform(size=150)
    Y = (rng.uniform(size=(150, 40)) < 0.05).astype(float)
    results = kpls.SmoothingSpline().fit(x, Y).result_
    assert is_covered(results.predict(np.linspace(0.05, 0.95, 5)), 0.05).mean() > 0.88


def test_extrapolated_observation_interval_is_as_wide_as_the_mean_interval(rng):
    X = rng.normal(size=(80, 3))
    for column_count in (1, 3):
        y = X[:, 0] + np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=80)
        result = kpls.KernelPLS().fit(X[:, :column_count], y).result_
        distant_row = 20 * np.eye(1, column_count)
        mean_table = result.predict(distant_row, "mean")
        observation_table = result.predict(distant_row, "observation")
        assert is_covered(mean_table, 20 + np.sin(40))
        assert compute_widths(observation_table) > 0.9 * compute_widths(mean_table)


def test_observation_intervals_retain_coverage_with_duplicate_rows():
    X, y = make_regression_data(400, 2)
    rows = np.r_[0:100, 0:8]
    result = kpls.KernelRidge().fit(X[rows], y[rows]).result_
    assert is_covered(result.predict(X[100:], "observation"), y[100:]).mean() > 0.92
