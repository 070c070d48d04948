"""The sections of coverage_study.py on the confidence bands of curves and surfaces."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from common import SEED, format_means, print_header, print_row, scale_run_count
from peers import fit_mgcv_splines
from scipy.spatial.distance import cdist
from scoring import compute_mean_half_width, compute_mse, is_covered
from study_data import iter_splits, load_arrays

import kpls

# True functions of one input on [0, 1].
CURVES = {
    "sine": lambda x: np.sin(2 * np.pi * x),
    "two bumps": lambda x: (
        np.exp(-(((x - 0.3) / 0.1) ** 2)) - 0.6 * np.exp(-(((x - 0.7) / 0.06) ** 2))
    ),
    "chirp": lambda x: np.sin(12 * x**2),
    "saturation": lambda x: x / (x + 0.08),
    "kink": lambda x: np.abs(x - 0.6),
    "line": lambda x: x,
}


class BandScores(NamedTuple):
    """The scores of one fit's pointwise and simultaneous (max-t) confidence bands."""

    pointwise_coverage: float
    covers_all_points: bool
    pointwise_half_width: float
    simultaneous_half_width: float


class SurfaceScenario(NamedTuple):
    """A true function on the unit cube, and the noise's standard deviation relative to its own."""

    name: str
    true_function: Callable[[np.ndarray], np.ndarray]
    input_count: int
    row_count: int
    relative_sigma: float


def evaluate_franke(X):
    """Evaluate Franke's test function of two inputs."""
    a, b = 9 * X.T
    return (
        0.75 * np.exp(-((a - 2) ** 2 + (b - 2) ** 2) / 4)
        + 0.5 * np.exp(-((a - 7) ** 2 + (b - 3) ** 2) / 4)
        + 0.75 * np.exp(-((a + 1) ** 2) / 49 - (b + 1) / 10)
        - 0.2 * np.exp(-((a - 4) ** 2) - (b - 7) ** 2)
    )


def evaluate_friedman(X):
    """Evaluate Friedman's first test function, which uses the first five inputs."""
    return 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:5] @ [10, 5]


def evaluate_product(X):
    """Evaluate an interaction of the first two inputs, plus a kink in the third."""
    return np.sin(4 * X[:, 0]) * X[:, 1] + abs(X[:, 2] - 0.5)


SURFACES = [
    SurfaceScenario("Franke, 2 inputs", evaluate_franke, 2, row_count=300, relative_sigma=0.3),
    SurfaceScenario("the same", evaluate_franke, 2, row_count=100, relative_sigma=0.1),
    SurfaceScenario("Friedman, 8 inputs", evaluate_friedman, 8, row_count=300, relative_sigma=0.2),
    SurfaceScenario("the same", evaluate_friedman, 8, row_count=100, relative_sigma=0.5),
    SurfaceScenario("the same", evaluate_friedman, 8, row_count=5000, relative_sigma=0.2),
    SurfaceScenario("product, 4 inputs", evaluate_product, 4, row_count=200, relative_sigma=0.3),
]


def score_bands(result, X_new, true_values):
    """Return the `BandScores` of `result` at `X_new`, where the true mean is `true_values`."""
    pointwise = result.predict(X_new)
    simultaneous = result.predict(X_new, adjust="max-t")
    return BandScores(
        is_covered(pointwise, true_values).mean(),
        is_covered(simultaneous, true_values).all(),
        compute_mean_half_width(pointwise),
        compute_mean_half_width(simultaneous),
    )


def simulate_curve_samples(true_function, row_count, sigma, rng):
    """Return uniform x and noisy y for each run, both of shape (runs, row_count)."""
    x_samples = rng.uniform(size=(scale_run_count(300), row_count))
    y_samples = true_function(x_samples) + sigma * rng.normal(size=x_samples.shape)
    return x_samples, y_samples


def report_curve_coverage():
    """Print the spline's pointwise / simultaneous coverage, and its half-widths over mgcv's."""
    scenarios = [(50, 0.3), (150, 0.3), (400, 0.1)]
    print_header("curve", *(f"n = {row_count}, σ = {sigma} sd" for row_count, sigma in scenarios))
    grid = np.linspace(0.01, 0.99, 100)
    for name, true_function in CURVES.items():
        true_values = true_function(grid)
        cells = []
        for row_count, relative_sigma in scenarios:
            rng = np.random.default_rng([SEED, row_count, len(name)])
            sigma = relative_sigma * true_values.std()
            x_samples, y_samples = simulate_curve_samples(true_function, row_count, sigma, rng)
            scores = [
                score_bands(kpls.SmoothingSpline().fit(x, y).result_, grid, true_values)
                for x, y in zip(x_samples, y_samples, strict=True)
            ]
            coverages, half_widths = np.split(np.mean(scores, axis=0), 2)
            _, mgcv_half_widths = fit_mgcv_splines(
                x_samples[:50], y_samples[:50], grid, basis_size=min(row_count // 3, 40)
            )
            width_ratios = half_widths / mgcv_half_widths
            cells.append("{:.3f} / {:.3f} ({:.2f} / {:.2f})".format(*coverages, *width_ratios))
        print_row(name, *cells)


def report_surface_coverage():
    """Print the coverage and the pointwise half-width of the bands on each of `SURFACES`."""
    print_header("function", "rows", "σ / sd", "pointwise", "simultaneous", "half-width / sd")
    for name, true_function, input_count, row_count, relative_sigma in SURFACES:
        rng = np.random.default_rng([SEED, row_count, input_count])
        scores = []
        for _ in range(scale_run_count(200 if row_count < 1000 else 25)):
            X = rng.uniform(size=(row_count, input_count))
            X_new = rng.uniform(size=(100, input_count))
            signal = true_function(X)
            y = signal + relative_sigma * signal.std() * rng.normal(size=row_count)
            bands = score_bands(kpls.KNN(5).fit(X, y).result_, X_new, true_function(X_new))
            relative_width = bands.pointwise_half_width / signal.std()
            scores.append([bands.pointwise_coverage, bands.covers_all_points, relative_width])
        print_row(name, row_count, relative_sigma, *format_means(scores))


def report_coverage_by_method():
    """Print each method's coverage of one curve, to show that all methods have the same bands."""

    def compute_gaussian_weights(X_train, X_new):
        weights = np.exp(-cdist(X_new, X_train, "sqeuclidean") / 0.005)
        return weights / weights.sum(axis=1, keepdims=True)

    print_header("method", "pointwise", "simultaneous")
    true_function = CURVES["chirp"]
    grid = np.linspace(0.01, 0.99, 100)
    for model in [
        kpls.LocalPolynomial(),
        kpls.KNN(),
        kpls.KernelRidge(),
        kpls.KernelPCR(),
        kpls.KernelPLS(),
        kpls.KernelPLS(solver="iterative"),
        kpls.LinearSmoother(compute_gaussian_weights),
    ]:
        rng = np.random.default_rng(SEED)
        scores = []
        for X in rng.uniform(size=(scale_run_count(50), 120, 1)):
            y = true_function(X[:, 0]) + 0.2 * rng.normal(size=len(X))
            bands = score_bands(model.fit(X, y).result_, grid[:, None], true_function(grid))
            scores.append([bands.pointwise_coverage, bands.covers_all_points])
        print_row(repr(model)[:30], *format_means(scores))


def report_mcycle_coverage():
    """Print the coverage of mcycle's heteroskedastic test responses, by third of the x range."""
    X, y = load_arrays("mcycle")
    thirds = np.minimum((3 * (X[:, 0] - X.min()) / np.ptp(X)).astype(int), 2)
    print_header("mcycle, 100 training rows", "all", "first third", "second", "last")
    models = [kpls.SmoothingSpline(), kpls.LocalPolynomial(), kpls.KernelPLS(), kpls.KernelRidge()]
    for model in models:
        covered_counts = np.zeros(3)
        test_counts = np.zeros(3)
        for train, test in iter_splits(len(y), 100, scale_run_count(100), SEED):
            intervals = model.fit(X[train], y[train]).result_.predict(X[test], "observation")
            covered_counts += np.bincount(thirds[test], is_covered(intervals, y[test]), minlength=3)
            test_counts += np.bincount(thirds[test], minlength=3)
        coverages = [covered_counts.sum() / test_counts.sum(), *covered_counts / test_counts]
        print_row(type(model).__name__, *(f"{coverage:.3f}" for coverage in coverages))


def report_spline_overfitting():
    """Print the fraction of splines above n/3 DoF, and their MSE over that of mgcv's default."""
    grid = np.linspace(0.02, 0.98, 50)
    row_counts = (30, 50, 120)
    print_header("curve, σ = 0.5 sd", *(f"n = {row_count}" for row_count in row_counts))
    for name in ("sine", "two bumps", "saturation", "line"):
        true_values = CURVES[name](grid)
        sigma = 0.5 * true_values.std()
        cells = []
        for row_count in row_counts:
            rng = np.random.default_rng([SEED, row_count])
            x_samples, y_samples = simulate_curve_samples(CURVES[name], row_count, sigma, rng)
            results = [
                kpls.SmoothingSpline().fit(x, y).result_
                for x, y in zip(x_samples, y_samples, strict=True)
            ]
            fits = np.array([result.values(grid) for result in results])
            mgcv_fits, _ = fit_mgcv_splines(x_samples, y_samples, grid, basis_size=10)
            mse_ratio = compute_mse(fits, true_values) / compute_mse(mgcv_fits, true_values)
            overfit_rate = np.mean([result.dof > row_count / 3 for result in results])
            cells.append(f"{overfit_rate:.3f} ({mse_ratio:.2f})")
        print_row(name, *cells)
