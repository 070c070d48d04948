"""`select_variables` keeps its error rate. The full simulation is benchmarks/variables_study.py."""

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.multitest import multipletests
from support import assert_close, assert_close_relative, make_regression_data

import kpls


def simulate_selection(X, active_columns, signal_to_noise, run_count, **options):
    """Return the familywise error rate and the power, over `run_count` simulated responses.

    The `active_columns` have equal scaled coefficients. `signal_to_noise` is a ratio of standard
    deviations, and `options` go to `select_variables`.
    """
    X = np.asarray(X)
    coef = np.isin(np.arange(X.shape[1]), active_columns).astype(float)
    signal = (X - X.mean(0)) / X.std(0) @ coef
    noise = np.random.default_rng(1).normal(size=(len(X), run_count))
    Y = (signal_to_noise * signal / signal.std())[:, None] + noise
    is_selected = kpls.PLS(1).fit(X, Y).result_.select_variables(**options).selected.to_numpy()
    is_active = np.array([band.any() for band in np.array_split(coef, is_selected.shape[1])])
    return is_selected[:, ~is_active].any(axis=1).mean(), is_selected[:, is_active].mean()


def compute_error_rate_limit(run_count):
    """Return the nominal rate of 0.05 plus two Monte Carlo standard errors."""
    return 0.05 + 2 * np.sqrt(0.05 * 0.95 / run_count)


def test_error_rate_and_power_on_ozone(ozone):
    X, _ = ozone
    error_rate, power = simulate_selection(X, [0, 5, 7], signal_to_noise=3, run_count=300)
    assert error_rate <= compute_error_rate_limit(300)
    assert power >= 0.9


def test_error_rate_and_power_with_more_columns_than_rows(rng):
    X = rng.normal(size=(100, 300))
    error_rate, power = simulate_selection(X, [0, 1, 2], signal_to_noise=3, run_count=30)
    assert error_rate <= compute_error_rate_limit(30)
    assert power >= 0.9


def test_error_rate_and_power_for_spectral_bands():
    X, _ = kpls.datasets.load("cookie")
    active_columns = np.r_[140:210, 420:490]  # two of the ten bands
    error_rate, power = simulate_selection(
        X, active_columns, signal_to_noise=20, run_count=12, groups=10
    )
    assert error_rate <= compute_error_rate_limit(12)
    assert power >= 0.7


def test_exact_tests_match_statsmodels_ols(ozone):
    X, y = ozone
    ols = sm.OLS(y, sm.add_constant(X)).fit()
    result = kpls.PCR(2, noise="dof").fit(X, y).result_
    expected_p_values = multipletests(ols.pvalues[1:], method="fdr_bh")[1]
    assert_close_relative(result.select_variables(error="fdr").p_value, expected_p_values)
    assert_close(result.conf_int(adjust="none", target="truth").upper, ols.conf_int()[1][1:])

    groups = {"calendar": X.columns[:3], "wind": ["wind_speed", "pressure_gradient"]}
    restricted_fits = [
        sm.OLS(y, sm.add_constant(X.drop(columns=members))).fit() for members in groups.values()
    ]
    f_test_p_values = [ols.compare_f_test(restricted)[1] for restricted in restricted_fits]
    table = result.select_variables(groups=groups)
    expected_p_values = multipletests(f_test_p_values, method="holm")[1]
    np.testing.assert_allclose(table.p_value, expected_p_values, rtol=1e-7)
    assert_close(table.estimate[0], ols.params[1:4].sum())


@pytest.mark.parametrize("shape", [(40, 6), (30, 80)])
@pytest.mark.parametrize(
    "model", [kpls.SparsePLS(max_components=3), kpls.Ridge(), kpls.PCR(scale=False)]
)
def test_selection_is_independent_of_estimator(model, shape):
    X, y = make_regression_data(*shape)
    result = model.fit(X, y).result_
    expected = kpls.PLS(1).fit(X, y).result_.select_variables()
    assert_close_relative(result.select_variables().p_value, expected.p_value)
    assert result.summary().to_frame().selected.tolist() == expected.selected.values.tolist()


@pytest.mark.parametrize(
    "options", [{}, {"groups": 4}, {"assume": "dense"}, {"groups": 4, "assume": "dense"}]
)
def test_selection_is_invariant_to_units_of_y_and_weights(options, rng):
    X, y = make_regression_data(n=30, p=80)
    weights = rng.uniform(0.5, 2, size=30)
    original = kpls.PLS(1).fit(X, y, weights).result_.select_variables(**options)
    rescaled = kpls.PLS(1).fit(X + 5, 1e3 * y + 7, 50 * weights).result_.select_variables(**options)
    assert_close(rescaled.upper, 1e3 * original.upper, rtol=1e-4)
    assert_close_relative(rescaled.p_value, original.p_value, rtol=1e-4)


def test_dense_intervals_cover_dense_coefficients(rng):
    X = rng.normal(size=(40, 60))
    coef = rng.normal(size=(60, 50))
    results = kpls.PLS(1).fit(X, X @ coef + 3 * rng.normal(size=(40, 50))).result_
    table = results.conf_int(adjust="none", target="truth", assume="dense")
    coverage = ((table.lower < coef.T) & (table.upper > coef.T)).mean()
    assert coverage == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize("name", ["tecator", "cookie"])
def test_collinear_spectrum_selects_nothing_and_suggests_bands(name):
    table = kpls.PLS(3).fit(*kpls.datasets.load(name)).result_.select_variables()
    assert not table.selected.any()
    assert "bands" in table.note


def test_duplicate_columns_are_testable_only_as_group(ozone):
    X, y = ozone
    result = kpls.PLS(3).fit(X.assign(copy=X.humidity), y).result_
    table = result.select_variables()
    assert table.p_value.isnull().sum() == 2
    assert table.selected.sel(feature="month")
    assert "identifiable" in table.note
    assert result.select_variables(groups={"both": ["humidity", "copy"]}).selected.all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": {"a": [0, 1], "b": [1, 2]}}, "overlap"),
        ({"groups": {"a": []}}, "empty"),
        ({"groups": {"a": ["x"]}}, "unknown"),
        ({"groups": 99}, "from 1 to 30"),
        ({"level": 1}, "level"),
        ({"assume": "nothing"}, "estimable"),
        ({"error": "both"}, "fwer"),
    ],
)
def test_invalid_selection_options_raise(options, message):
    result = kpls.PLS(1).fit(*make_regression_data(n=20, p=30)).result_
    with pytest.raises(ValueError, match=message):
        result.select_variables(**options)


def test_calibrate_shows_false_selections_of_delta_method(ozone):
    X, _ = ozone
    coef = {"temp_sandburg": 0.3, "humidity": 0.1}
    table = kpls.calibrate(kpls.PLS(2), X, coef=coef, sigma=2.0, n_runs=150, target="estimate")
    assert table.false_selection.sel(interval="conf_int") > 0.8
    assert table.false_selection.sel(interval="select_variables") <= compute_error_rate_limit(150)
    assert table.coverage.sel(interval="observation") == pytest.approx(0.95, abs=0.03)


def test_bias_corrected_band_covers_oversmoothed_function(rng):
    x = rng.uniform(size=80)
    table = kpls.calibrate(
        kpls.SmoothingSpline(dof=5), x, mean=np.sin(9 * x), sigma=0.1, n_runs=25, target="estimate"
    )
    assert table.coverage.sel(interval="band") < 0.2
    assert table.coverage.sel(interval="truth band") > 0.9


def test_replicates_count_as_one_row(rng):
    X = np.repeat(rng.normal(size=(40, 10)), 3, axis=0) + 0.05 * rng.normal(size=(120, 10))
    Y = np.repeat(rng.normal(size=(40, 100)), 3, axis=0)
    results = kpls.OLS().fit(X, Y, groups=np.repeat(range(40), 3)).result_
    averaged = kpls.OLS().fit(X.reshape(40, 3, 10).mean(1), Y[::3]).result_
    expected_p_values = averaged.select_variables().p_value
    assert_close_relative(results.select_variables().p_value, expected_p_values, rtol=1e-4)
    error_rate = (results.conf_int().p_value < 0.05).any("feature").mean()
    assert error_rate <= compute_error_rate_limit(100)


def test_duplicate_row_does_not_disable_selection(rng):
    X = rng.normal(size=(100, 300))
    X[1] = X[0]
    result = kpls.PLS(3).fit(X, X[:, :3].sum(1) + 0.5 * rng.normal(size=100)).result_
    assert np.flatnonzero(result.select_variables().selected).tolist() == [0, 1, 2]


def test_calibrate_matches_columns_by_label(ozone):
    X, y = ozone
    table = kpls.calibrate(kpls.OLS().fit(X, y), X.iloc[:, ::-1], n_runs=200)
    assert table.coverage.sel(interval="conf_int") >= 1 - compute_error_rate_limit(200)


def test_calibrate_omits_runs_with_invalid_fits():
    X, y = make_regression_data(n=12, p=30)
    table = kpls.calibrate(kpls.PLS(2), X, mean=y, sigma=1.0, n_runs=30)
    assert 2 <= table.n_runs < 30
