"""Compare the iterative kernel PLS solver with the exact one, and check that dof_se is calibrated.

Usage: python tests/benchmarks/kernel_study.py
"""

import numpy as np
from common import print_header, print_row

import kpls

TRAIN_SIZE = 3000
TEST_SIZE = 50

# Numerical tolerances
# The stochastic DoF estimate may differ from the exact DoF by the larger of these two.
DOF_RTOL = 0.02
DOF_ATOL = 1
# A smaller `dof_se` counts as zero: the DoF of that step is exact, and has no z-score.
DOF_SE_ATOL = 1e-3


def simulate_data(input_count, seed):
    """Return the training X and y, and the test X."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(TEST_SIZE + TRAIN_SIZE, input_count))
    y = np.sin(2 * X[:, 0]) + X[:, -1] + 0.3 * rng.normal(size=len(X))
    return X[TEST_SIZE:], y[TEST_SIZE:], X[:TEST_SIZE]


def fit_kernel_pls(X, y, **options):
    return kpls.KernelPLS(30, gamma="median", noise=1.0, **options).fit(X, y).result_


def report_solver_errors(input_count):
    """Print one row with the iterative solver's largest errors on three simulated data sets.

    The step and the two DoF values in the row are those of the last data set.
    """
    errors = []
    dof_z_scores = []
    for seed in range(3):
        X, y, X_test = simulate_data(input_count, seed)
        exact = fit_kernel_pls(X, y, solver="exact")
        iterative = fit_kernel_pls(X, y, solver="iterative")
        step = min(exact.step, iterative.step)

        actual = iterative.at(step).predict(X_test, target="estimate")
        expected = exact.at(step).predict(X_test, target="estimate")
        prediction_errors = abs(actual.estimate - expected.estimate) / abs(expected.estimate).max()
        se_errors = abs(actual.se / expected.se - 1)

        dof_errors = iterative.path.dof - exact.path.dof
        dof_se = iterative.path.dof_se
        dof_z_scores += (dof_errors / dof_se).where(dof_se > DOF_SE_ATOL, drop=True).values.tolist()
        scaled_dof_errors = abs(dof_errors) / np.maximum(DOF_RTOL * exact.path.dof, DOF_ATOL)
        errors.append([prediction_errors.max(), se_errors.max(), scaled_dof_errors.max()])

    lanczos = fit_kernel_pls(X, y, solver="iterative", dof_method="lanczos")
    prediction_error, se_error, scaled_dof_error = np.max(errors, axis=0)
    print_row(
        input_count,
        step,
        float(exact.path.dof[step]),
        f"{prediction_error:.0e}",
        f"{se_error:.0e}",
        scaled_dof_error,
        np.sqrt(np.mean(np.square(dof_z_scores))) if dof_z_scores else "exact",
        lanczos.at(step).dof,
    )


if __name__ == "__main__":
    print_header(
        "inputs",
        "steps",
        "largest DoF",
        "predictions",
        "standard errors",
        "DoF error / allowed",
        "error / dof_se (rms)",
        "Lanczos DoF",
    )
    for input_count in (1, 3, 8, 32):
        report_solver_errors(input_count)
