"""The sections of targets.py on kernel methods and linear smoothers.

Each prints rows of the table of speed targets.
"""

import numpy as np
from peers import build_gaussian_process, time_first_release, time_r_code
from scipy.interpolate import make_smoothing_spline
from sklearn.datasets import make_friedman1
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV
from statsmodels.nonparametric.smoothers_lowess import lowess
from study_data import load_arrays, simulate_gaussian_data
from timing import measure_seconds, print_comparison, print_time_limit, profile_run

import kpls


def fit_kernel_pls(X, y, **options):
    """Fit 30 components with a fixed kernel width and no test of the noise model."""
    return kpls.KernelPLS(30, gamma="median", noise="dof", **options).fit(X, y)


def simulate_sine(row_count):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=row_count)
    return x, np.sin(12 * x) + 0.3 * rng.normal(size=row_count)


def time_fit_with_errors(model, X, y):
    """Return the seconds to fit `model` and compute standard errors at the training rows."""
    model.set_params(noise="dof")
    return measure_seconds(lambda: model.fit(X, y).result_.predict(target="estimate"))


def time_kernel_tuning():
    """Time default kernel fits, which include the search for the kernel widths."""
    X, y = make_friedman1(20_000, 8, noise=1, random_state=0)
    peer_seconds = measure_seconds(lambda: build_gaussian_process(8).fit(X[:800], y[:800]))
    for model_class in (kpls.KernelPLS, kpls.KernelRidge):
        seconds = measure_seconds(lambda: model_class().fit(X[:800], y[:800]))
        job_name = f"default {model_class.__name__}, 800 × 8"
        print_comparison(job_name, seconds, "Gaussian process", peer_seconds, max_ratio=0.5)

    tuned = kpls.KernelRidge()
    seconds = measure_seconds(lambda: tuned.fit(X, y))
    fixed = kpls.KernelRidge(gamma=tuned.result_.settings["gamma"])
    fixed_seconds = measure_seconds(lambda: fixed.fit(X, y))
    job_name = "the same, 20,000 × 8"
    print_comparison(job_name, seconds, "at the widths found", fixed_seconds, max_ratio=2)


def time_exact_kernel_solvers():
    """Time kernel ridge with 200 intervals, and the exact kernel PLS path, on 3,000 rows."""
    X, y = simulate_gaussian_data(3200, 8)
    X_new = X[:200]
    X = X[200:]
    y = y[200:]
    process = GaussianProcessRegressor(RBF(8**0.5), alpha=0.1, optimizer=None)
    peer_seconds = measure_seconds(lambda: process.fit(X, y).predict(X_new, return_std=True))
    peer_name = "Gaussian process, fixed kernel"
    for target, noise in [("estimate", "dof"), ("truth", "auto")]:
        model = kpls.KernelRidge(0.1, gamma=1 / 16, noise=noise)
        seconds = measure_seconds(lambda: model.fit(X, y).result_.predict(X_new, target=target))
        job_name = f"kernel ridge at one α, n = 3,000, 200 limits for the {target}"
        print_comparison(job_name, seconds, peer_name, peer_seconds, max_ratio=1)

    seconds = measure_seconds(lambda: fit_kernel_pls(X, y).result_.path, budget_seconds=8)
    job_name = "exact kernel DoF path, n = 3,000"
    print_comparison(job_name, seconds, "release 0.1.0", time_first_release(X, y), max_ratio=0.5)


def time_smoothers():
    """Time splines, local regression, ridge and kernel ridge, with selection and errors."""
    x = np.arange(10_000) / 10  # SciPy's GCV fails on a unit interval
    y = np.sin(x / 80) + simulate_sine(10_000)[1] / 4
    seconds = time_fit_with_errors(kpls.SmoothingSpline(), x, y)
    peer_seconds = measure_seconds(lambda: make_smoothing_spline(x, y))
    print_comparison("spline, n = 10,000", seconds, "SciPy", peer_seconds, max_ratio=1 / 50)

    setup_code = "x <- runif(1e6); y <- sin(12 * x) + 0.3 * rnorm(1e6)"
    peer_seconds = time_r_code(setup_code, "smooth.spline(x, y)")
    seconds = time_fit_with_errors(kpls.SmoothingSpline(), *simulate_sine(1_000_000))
    print_comparison("spline, n = 1,000,000", seconds, "smooth.spline", peer_seconds, max_ratio=0.5)

    x, y = simulate_sine(20_000)
    seconds = time_fit_with_errors(kpls.LocalPolynomial(), x, y)
    peer_seconds = measure_seconds(lambda: lowess(y, x, it=0))
    print_comparison("local linear, n = 20,000", seconds, "lowess", peer_seconds, max_ratio=1)

    for name, (X, y) in [
        ("tecator", load_arrays("tecator")),
        ("20,000 × 100", simulate_gaussian_data(20_000, 100)),
        ("200 × 5,000", simulate_gaussian_data(200, 5000)),
    ]:
        peer_seconds = measure_seconds(lambda: RidgeCV(np.logspace(-3, 5, 100)).fit(X, y))
        seconds = time_fit_with_errors(kpls.Ridge(), X, y)
        job_name = f"ridge, 100 penalties, {name}"
        print_comparison(job_name, seconds, "RidgeCV", peer_seconds, max_ratio=1)

    X, y = simulate_gaussian_data(3000, 8)
    alphas = np.logspace(-3, 2, 50)
    search = GridSearchCV(KernelRidge(kernel="rbf"), {"alpha": alphas}, cv=5)
    seconds = time_fit_with_errors(kpls.KernelRidge(alphas, gamma="median"), X, y)
    peer_seconds = measure_seconds(lambda: search.fit(X, y))
    job_name = "kernel ridge, 50 penalties, n = 3,000"
    print_comparison(job_name, seconds, "GridSearchCV", peer_seconds, max_ratio=0.1)


def format_peak_memory(profile):
    return f"{profile.peak_bytes / 1e9:.1f} GB"


def time_approximate_kernel_solvers():
    """Time the iterative and Nyström solvers of kernel PLS, and report their peak memory."""
    X, y = load_arrays("kin32fh")
    iterative = profile_run(lambda: fit_kernel_pls(X, y, solver="iterative").result_.path)
    exact = profile_run(lambda: fit_kernel_pls(X, y, solver="exact").result_.path)
    job_name = f"iterative DoF path, kin-32fh ({format_peak_memory(iterative)})"
    peer_name = f"exact solver ({format_peak_memory(exact)})"
    print_comparison(job_name, iterative.seconds, peer_name, exact.seconds, max_ratio=0.2)

    X, y = simulate_gaussian_data(20_000, 8)
    iterative = profile_run(lambda: fit_kernel_pls(X, y, solver="iterative").result_.path)
    fit_seconds = measure_seconds(lambda: fit_kernel_pls(X, y, solver="iterative"))
    job_name = f"iterative DoF path, n = 20,000 ({format_peak_memory(iterative)})"
    print_comparison(job_name, iterative.seconds, "its bare fit", fit_seconds, max_ratio=15)

    def predict_with_nystrom(X, y):
        result = fit_kernel_pls(X, y, solver="nystrom", rank=500).result_
        return result.predict(X[:1000], target="estimate")

    X, y = simulate_gaussian_data(500_000, 8)
    nystrom = profile_run(lambda: predict_with_nystrom(X, y))
    job_name = f"Nyström, n = 500,000, 1,000 intervals ({format_peak_memory(nystrom)})"
    print_time_limit(job_name, nystrom.seconds, limit_seconds=120)
