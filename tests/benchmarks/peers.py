"""The other programs that kpls is compared with: scikit-learn, ikpls, R and its first release."""

import contextlib
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import measure_seconds

# Only the timings need ikpls, so the studies run without it.
lazy import ikpls.fast_cross_validation.numpy as ikpls_cv
lazy import ikpls.numpy as ikpls

import kpls

REPOSITORY_DIRECTORY = Path(kpls.__file__).parents[1]
DATASET_DIRECTORY = Path(kpls.datasets.__file__).parent
FIRST_RELEASE_COMMIT = "da6b6ec"


def build_gaussian_process(input_count):
    """Build scikit-learn's Gaussian process, with an RBF kernel tuned by marginal likelihood.

    It has one length scale per input for up to 40 inputs, and otherwise a common one.
    """
    length_scale = np.sqrt(input_count)
    if input_count <= 40:
        length_scale = np.full(input_count, length_scale)
    kernel = ConstantKernel(1, (1e-3, 1e7)) * RBF(length_scale) + WhiteKernel(0.1)
    return make_pipeline(StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True))


def time_ikpls_fit(X, y):
    """Return the seconds of the faster ikpls algorithm, for up to 30 components."""
    model_class = ikpls.PLS  # triggers the lazy import outside the timed call
    component_count = min(30, X.shape[1])
    algorithms = (1, 2) if X.shape[1] <= 3000 else (1,)
    return min(
        measure_seconds(lambda: model_class(algorithm).fit(X, y, component_count))
        for algorithm in algorithms
    )


def time_ikpls_cross_validation(X, y, fold_labels):
    """Return the seconds of ikpls's fast cross-validation of 30 components.

    `fold_labels` gives the fold of each row. The best algorithm and process count are used.
    """
    model_class = ikpls_cv.PLS  # triggers the lazy import outside the timed call

    def sum_squared_errors(y_test, predictions):
        return ((predictions - y_test) ** 2).sum(axis=1)

    def cross_validate(algorithm, job_count):
        with contextlib.redirect_stdout(io.StringIO()):
            model_class(algorithm).cross_validate(
                X, y, 30, fold_labels, sum_squared_errors, n_jobs=job_count, verbose=0
            )

    algorithms = (2,) if len(X) > 10 * X.shape[1] else (1, 2)
    return min(
        measure_seconds(lambda: cross_validate(algorithm, job_count))
        for algorithm in algorithms
        for job_count in (1, 2)
    )


def time_r_code(setup_code, timed_code):
    """Run the R code `setup_code`, then return the seconds of the best of two `timed_code` runs."""
    code = (
        f"suppressMessages({{{setup_code}}}); cat(min(replicate(2, system.time({timed_code})[3])))"
    )
    return float(subprocess.run(["Rscript", "-e", code], capture_output=True, check=True).stdout)


def time_r_pls_loo(name, column_count, response):
    """Return the seconds of leave-one-out validation by R's pls on the bundled data set `name`.

    X is the first `column_count` columns of its file, and y is the column `response`.
    """
    table_code = f'read.csv("{DATASET_DIRECTORY / name}.csv.xz")'
    if name == "cookie":
        table_code += "[-c(23, 61), ]"  # the outliers that kpls.datasets.load drops
    setup_code = (
        f"library(pls); d <- {table_code}; X <- as.matrix(d[1:{column_count}]); y <- d${response}"
    )
    return time_r_code(setup_code, 'plsr(y ~ X, 30, scale = TRUE, validation = "LOO")')


def time_first_release(X, y):
    """Return the seconds of the exact kernel PLS path in kpls 0.1.0, extracted from git.

    That release always set the kernel width by the median heuristic.
    """
    code = (
        "import kpls, numpy, timeit; X, y = numpy.load('X.npy'), numpy.load('y.npy');"
        "print(min(timeit.repeat(lambda: kpls.KernelPLS(30).fit(X, y).result_.path, number=1)))"
    )
    archive = subprocess.check_output(
        ["git", "archive", FIRST_RELEASE_COMMIT, "kpls"], cwd=REPOSITORY_DIRECTORY
    )
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(["tar", "-x"], input=archive, cwd=directory, check=True)
        np.save(f"{directory}/X", X)
        np.save(f"{directory}/y", y)
        return float(subprocess.check_output([sys.executable, "-c", code], cwd=directory))


def fit_mgcv_splines(x_samples, y_samples, grid, basis_size):
    """Fit a spline by REML to each sample with R's mgcv.

    Parameters
    ----------
    x_samples, y_samples : ndarray of shape (sample_count, row_count)
        The input and the response of each sample.
    grid : ndarray of shape (point_count,)
        The points at which the fits and their bands are evaluated.
    basis_size : int
        mgcv's `k`.

    Returns
    -------
    fits : ndarray of shape (sample_count, point_count)
    half_widths : ndarray of shape (2,)
        The mean half-widths of the pointwise and of the simultaneous 95% bands.
    """
    code = f"""
    x <- as.matrix(read.table("x")); y <- as.matrix(read.table("y")); grid <- scan("grid")
    out <- t(sapply(seq_len(nrow(x)), function(i) {{
      data <- list(x = x[i, ], y = y[i, ])
      fit <- mgcv::gam(y ~ s(x, k = {basis_size}), data = data, method = "REML")
      B <- predict(fit, list(x = grid), type = "lpmatrix")
      se <- sqrt(rowSums(B %*% fit$Vp * B))
      draws <- B %*% t(mgcv::rmvn(1000, 0 * coef(fit), fit$Vp)) / se
      c(mean(se) * c(qnorm(0.975), quantile(apply(abs(draws), 2, max), 0.95)), B %*% coef(fit))
    }}))
    write.table(out, "out", row.names = FALSE, col.names = FALSE)"""
    with tempfile.TemporaryDirectory() as directory:
        for name, values in {"x": x_samples, "y": y_samples, "grid": grid}.items():
            np.savetxt(f"{directory}/{name}", values)
        subprocess.run(["Rscript", "-e", code], cwd=directory, check=True, capture_output=True)
        output = np.loadtxt(f"{directory}/out")
    return output[:, 2:], output[:, :2].mean(axis=0)
