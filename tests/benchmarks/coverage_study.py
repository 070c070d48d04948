"""Measure the coverage and error rates of the default 95% intervals and tests.

Usage: python tests/benchmarks/coverage_study.py [section ...]

It needs KPLS_DATA, and R with mgcv for the sections "curves" and "spline". RUNS multiplies the
number of runs, and SEED sets their seed. The sections on smoothers are in coverage_smoothers.py.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import coverage_smoothers
import numpy as np
from common import SEED, print_header, print_row, run_sections, scale_run_count
from scoring import compute_mean_half_width, compute_mse, is_covered
from sklearn.feature_selection import SelectKBest, f_regression
from study_data import (
    iter_real_problems,
    iter_splits,
    load_arrays,
    load_soil,
    standardize_columns,
)
from true_effects import draw_coefficients

import kpls

# The (name, training size) pairs that the table of coefficients omits.
OMITTED_DESIGNS = {("ozone", 150), ("boston", 50), ("kin32fh", 200), ("prostate", 67)}


class NoiseScenario(NamedTuple):
    """An error distribution, and how the model is fitted under it.

    Attributes
    ----------
    name : str
        The row label in the printed table.
    X : ndarray of shape (rows, columns)
        The design that the model is fitted on.
    draw_errors : callable
        Returns one error vector, of shape (rows,).
    groups : ndarray of shape (rows,), optional
        The `groups` argument of `fit`.
    noise : str
        The `noise` parameter of the model.
    has_replicates : bool
        Whether each three consecutive rows are scans of one sample, with the same true mean.
    """

    name: str
    X: np.ndarray
    draw_errors: Callable[[], np.ndarray]
    groups: np.ndarray | None = None
    noise: str = "auto"
    has_replicates: bool = False


def simulate_linear_coverage(X_train, X_test, pattern, signal_to_noise, rng):
    """Return the simultaneous coverage of the coefficients, and the pointwise one of test means.

    `pattern` is passed to `draw_coefficients`. `signal_to_noise` is a ratio of standard deviations.
    """
    row_count, column_count = X_train.shape
    run_count = scale_run_count(200)
    betas = np.array([draw_coefficients(pattern, column_count, rng) for _ in range(run_count)])
    betas *= signal_to_noise / (X_train @ betas.T).std(axis=0)[:, None]
    Y = X_train @ betas.T + rng.normal(size=(row_count, run_count))
    # The intervals do not depend on the number of components, and zero is always valid.
    results = kpls.PLS(0).fit(X_train, Y).result_
    scores = []
    for result, beta in zip(results, betas, strict=True):
        covers_coefficients = is_covered(result.conf_int(), beta).all()
        mean_coverage = is_covered(result.predict(X_test), X_test @ beta).mean()
        scores.append([covers_coefficients, mean_coverage])
    return np.mean(scores, axis=0)


def report_coefficient_coverage():
    """Print the coverage of all coefficients at once, and in brackets that of each test mean."""
    scenarios = [
        (pattern, signal_to_noise)
        for pattern in ("sparse", "banded", "dense")
        for signal_to_noise in (1, 3, 20)
    ]
    print_header("X", *(f"{pattern}, {signal_to_noise}" for pattern, signal_to_noise in scenarios))
    rng = np.random.default_rng(SEED)
    designs = [
        (name, X, train_size)
        for name, X, _, train_size in iter_real_problems()
        if (name, train_size) not in OMITTED_DESIGNS
    ]
    designs.append(("Gaussian", rng.normal(size=(300, 300)), 100))
    for name, X, train_size in designs:
        Z = standardize_columns(X)
        train, test = next(iter_splits(len(Z), train_size, split_count=1))
        cells = []
        for pattern, signal_to_noise in scenarios:
            coverages = simulate_linear_coverage(Z[train], Z[test], pattern, signal_to_noise, rng)
            cells.append("{:.3f} ({:.2f})".format(*coverages))
        print_row(f"{name} {train_size} × {Z.shape[1]}", *cells)


def report_observation_coverage():
    """Print the coverage of test responses, and in brackets the half-width over 1.96 test RMSE."""
    models = [kpls.PLS(), kpls.KernelPLS(), kpls.KernelRidge()]
    print_header("data, training rows", *(type(model).__name__ for model in models))
    for name, X, y, train_size in iter_real_problems():
        split_count = scale_run_count(100 if train_size < 100 else 30)
        cells = []
        for model in models:
            scores = []
            for train, test in iter_splits(len(y), train_size, split_count, SEED):
                intervals = model.fit(X[train], y[train]).result_.predict(X[test], "observation")
                coverage = is_covered(intervals, y[test]).mean()
                mse = compute_mse(intervals.estimate.values, y[test])
                scores.append([coverage, compute_mean_half_width(intervals), mse])
            coverage, half_width, mse = np.mean(scores, axis=0)
            cells.append(f"{coverage:.3f} ({half_width / 1.96 / np.sqrt(mse):.2f})")
        print_row(f"{name}, {train_size}", *cells)


def iter_noise_scenarios(Z, rng):
    """Yield each `NoiseScenario` for the standardized design `Z`.

    Use each scenario before advancing the iterator: its `draw_errors` refers to loop variables,
    and the replicate design is drawn from the state that `rng` has at that point.
    """
    row_count, column_count = Z.shape

    def draw_normal():
        return rng.normal(size=row_count)

    yield NoiseScenario("constant", Z, draw_normal)
    yield NoiseScenario('constant, noise="dof"', Z, draw_normal, noise="dof")

    most_skewed = Z[:, np.argmax(np.abs((Z**3).mean(axis=0)))]
    error_sd = 0.3 + most_skewed - most_skewed.min()
    error_sd /= error_sd.std()
    yield NoiseScenario("grows with a skewed column", Z, lambda: error_sd * draw_normal())
    yield NoiseScenario(
        "grows with the last column", Z, lambda: np.exp(Z[:, -1] / 2) * draw_normal()
    )
    yield NoiseScenario("Student's t on 3", Z, lambda: rng.standard_t(3, row_count) / 3**0.5)

    for batch_count in (4, 10, 46):
        batches = np.arange(row_count) * batch_count // row_count
        yield NoiseScenario(
            f"{batch_count} batches",
            Z,
            lambda: (rng.normal(size=batch_count)[batches] + draw_normal()) / 2**0.5,
            groups=batches,
        )

    samples = np.arange(row_count) // 3
    scans = Z[3 * samples] + 0.05 * rng.normal(size=Z.shape)
    yield NoiseScenario(
        "3 replicates", scans, lambda: draw_normal()[samples], groups=samples, has_replicates=True
    )
    batches = samples * 10 // (samples[-1] + 1)
    yield NoiseScenario(
        "3 replicates in 10 batches",
        scans,
        lambda: (rng.normal(size=10)[batches] + draw_normal()[samples]) / 2**0.5,
        groups=batches,
        has_replicates=True,
    )

    if row_count > 4 * column_count:
        rare_level_dummies = np.arange(row_count)[:, None] // 2 == np.arange(20)
        X = np.column_stack([Z, rare_level_dummies])
        yield NoiseScenario('20 levels of 2 rows, noise="robust"', X, draw_normal, noise="robust")


def simulate_selection(scenario, column_count, effect_size, rng):
    """Return the family-wise error rate and the power of `select_variables` under `scenario`.

    In each run, three of the first `column_count` columns have coefficients of ±`effect_size`.
    """
    X = scenario.X
    run_count = scale_run_count(1000 if len(X) > column_count else 200)
    betas = np.zeros((run_count, X.shape[1]))
    for beta in betas:
        beta[:column_count] = effect_size * draw_coefficients("sparse", column_count, rng)
    X_true = X[np.arange(len(X)) // 3 * 3] if scenario.has_replicates else X
    Y = X_true @ betas.T + np.transpose([scenario.draw_errors() for _ in range(run_count)])
    results = kpls.PLS(0, noise=scenario.noise).fit(X, Y, groups=scenario.groups).result_
    is_selected = np.array([result.select_variables().selected for result in results])
    error_rate = (is_selected & (betas == 0)).any(axis=1).mean()
    return error_rate, is_selected[betas != 0].mean()


def report_selection_errors():
    """Print the fraction of runs with a false selection, and in brackets the power."""
    rng = np.random.default_rng(SEED)
    designs_and_effect_sizes = {
        "boston": (load_arrays("boston")[0], 0.25),
        "ozone": (load_arrays("ozone")[0], 0.25),
        "Gaussian 120 × 200": (rng.normal(size=(120, 200)), 1.0),
    }
    initial_state = rng.bit_generator.state
    cells_by_scenario = {}
    for name, (X, effect_size) in designs_and_effect_sizes.items():
        for scenario in iter_noise_scenarios(standardize_columns(X), rng):
            rng.bit_generator.state = initial_state  # the same coefficients in every scenario
            error_rate, power = simulate_selection(scenario, X.shape[1], effect_size, rng)
            cells = cells_by_scenario.setdefault(scenario.name, {})
            cells[name] = f"{error_rate:.3f} ({power:.2f})"
    print_header("noise", *designs_and_effect_sizes)
    for scenario_name, cells in cells_by_scenario.items():
        print_row(scenario_name, *(cells.get(name, "") for name in designs_and_effect_sizes))


def flag_response_outliers(X, y):
    return kpls.PLS().fit(X, y).result_.outliers().y_outlier


def report_calibration_pitfalls():
    """Print Q² on pure noise after feature selection, and the detection rate of gross errors."""
    rng = np.random.default_rng(2027)
    print_header("check", "result")
    model = kpls.PLS(preprocess=SelectKBest(f_regression, k=20))
    q2_values = []
    for _ in range(100):
        X = rng.normal(size=(60, 1000))
        y = rng.normal(size=60)
        q2_values.append(model.fit(X, y).result_.metrics().q2)
    print_row("mean Q² on noise", float(np.mean(q2_values)))

    for name in "gasoline", "cookie", "tecator":
        X, y = load_arrays(name)
        gross_error = 20 * float(kpls.PLS().fit(X, y).result_.metrics().rmsecv)
        is_flagged = []
        for outlier_index in rng.choice(len(y), 60, replace=False):
            y_corrupted = y.copy()
            y_corrupted[outlier_index] += gross_error
            is_flagged.append(bool(flag_response_outliers(X, y_corrupted)[outlier_index]))
        print_row(f"share of errors of 20 RMSECV flagged, {name}", float(np.mean(is_flagged)))


def report_response_outliers():
    """Print the family-wise error rate of `y_outlier`, and in brackets its power.

    The noise standard deviation rises linearly with the true mean. The power is for one error of
    seven times the standard deviation of its row.
    """
    rng = np.random.default_rng(2028)
    sd_ratios = {"constant": 1, "grows 3-fold": 3, "20-fold": 20}  # largest over smallest
    print_header("design", *sd_ratios)
    datasets = {name: load_arrays(name) for name in ("cookie", "tecator", "ozone", "boston")}
    datasets["soil's carbon"] = load_soil("Ciso")
    for name, (X, y) in datasets.items():
        true_mean = kpls.PLS(5).fit(X, y).predict(X)
        cells = []
        for sd_ratio in sd_ratios.values():
            error_sd = 1 + (sd_ratio - 1) * (true_mean - true_mean.min()) / np.ptp(true_mean)
            error_sd *= 0.2 * true_mean.std() / np.sqrt(np.mean(error_sd**2))
            scores = []
            for outlier_index in rng.choice(len(y), scale_run_count(200)):
                y_clean = true_mean + error_sd * rng.normal(size=len(y))
                y_corrupted = y_clean.copy()
                y_corrupted[outlier_index] += 7 * error_sd[outlier_index]
                has_false_flag = flag_response_outliers(X, y_clean).any()
                is_detected = flag_response_outliers(X, y_corrupted)[outlier_index]
                scores.append([has_false_flag, is_detected])
            cells.append("{:.2f} ({:.2f})".format(*np.mean(scores, axis=0)))
        print_row(name, *cells)


SECTIONS = {
    "coefficients": report_coefficient_coverage,
    "curves": coverage_smoothers.report_curve_coverage,
    "surfaces": coverage_smoothers.report_surface_coverage,
    "methods": coverage_smoothers.report_coverage_by_method,
    "observations": report_observation_coverage,
    "mcycle": coverage_smoothers.report_mcycle_coverage,
    "selection": report_selection_errors,
    "spline": coverage_smoothers.report_spline_overfitting,
    "pitfalls": report_calibration_pitfalls,
    "references": report_response_outliers,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    run_sections(SECTIONS)
