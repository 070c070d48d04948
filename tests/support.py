"""Data, oracles and the list of methods that the tests share."""

import json
from pathlib import Path

import mpmath
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

import kpls

REFERENCE_DIRECTORY = Path(__file__).parent / "reference"


def load_reference(name):
    """Load the values that the R script `name` in `tests/reference` computed."""
    return json.loads((REFERENCE_DIRECTORY / f"{name}.json").read_text())


def assert_close(actual, expected, rtol=1e-8):
    """Assert that each entry agrees with its own expected value to `rtol`.

    Cancellation leaves entries near zero with an absolute error, so an entry below 1e-3 of the
    largest is compared as if it had that magnitude.
    """
    expected = np.asarray(expected, dtype=float)
    atol = rtol * 1e-3 * np.abs(expected).max()
    np.testing.assert_allclose(np.asarray(actual), expected, rtol, atol, equal_nan=False)


def assert_close_relative(actual, expected, rtol=1e-8):
    """Assert agreement to `rtol` with no absolute tolerance, as small p-values need."""
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), rtol, equal_nan=False)


def assert_close_in_norm(actual, expected, rtol):
    """Assert that the largest error is at most `rtol` times the largest expected value.

    This is for errors that do not scale with the entry: Monte Carlo error, the truncation error
    of a finite difference, or a low-rank approximation.
    """
    expected = np.asarray(expected, dtype=float)
    atol = rtol * np.abs(expected).max()
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=0, atol=atol, equal_nan=False)


def compute_landweber_filter(eigenvalues, steps):
    return -np.expm1(steps * np.log1p(-0.9 * eigenvalues / eigenvalues[0]))


def compute_gaussian_weights(X_train, X_new):
    squares = cdist(X_new, X_train, "sqeuclidean")
    weights = np.exp(squares.min(1, keepdims=True) - squares)
    return weights / weights.sum(1, keepdims=True)


def make_regression_data(n=40, p=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] + 0.3 * rng.normal(size=n)


# Each method at a fixed step.
METHODS = {
    "PLS": kpls.PLS(2),
    "PCR": kpls.PCR(2),
    "Ridge": kpls.Ridge(3.0),
    "OLS": kpls.OLS(),
    "SparsePLS": kpls.SparsePLS(2, sparsity=0.6),
    "KernelPLS": kpls.KernelPLS(3, gamma="median"),
    "KernelPLS-iterative": kpls.KernelPLS(3, solver="iterative", gamma="median"),
    "KernelPLS-nystrom": kpls.KernelPLS(3, solver="nystrom", tol=0, gamma="median"),
    "KernelPCR": kpls.KernelPCR(4, gamma="median"),
    "KernelRidge": kpls.KernelRidge(0.1, gamma="median"),
    "KernelFilter": kpls.KernelFilter(compute_landweber_filter, 30, gamma="median"),
    "LinearFilter": kpls.LinearFilter(compute_landweber_filter, 5),
    "SmoothingSpline": kpls.SmoothingSpline(1e-3),
    "LocalPolynomial": kpls.LocalPolynomial(2, span=0.5),
    "NadarayaWatson": kpls.LocalPolynomial(0, bandwidth=0.8),
    "KNN": kpls.KNN(5),
    "LinearSmoother": kpls.LinearSmoother(compute_gaussian_weights),
    "NumericalJacobian": kpls.NumericalJacobian(Ridge()),
}


def fit_high_precision_pls(X, y, components, scale=True):
    """Fitted values and DoF from the textbook recursion, in 120-digit arithmetic."""
    with mpmath.workdps(120):
        exact = np.vectorize(mpmath.mpf, otypes=[object])
        Z, y = exact(X), exact(y)
        Z = Z - Z.sum(0) / len(Z)
        if scale:
            Z = Z / [mpmath.sqrt(square) for square in (Z * Z).sum(0)]

        def fit(y):
            E, residual = Z, y - y.sum() / len(y)
            for _ in range(components):
                t = E @ (E.T @ residual)
                E = E - np.outer(t, t @ E) / (t @ t)
                residual = residual - t * (t @ residual) / (t @ t)
            return y - residual

        fitted, h = fit(y), mpmath.mpf(10) ** -50
        dof = sum(
            (fit(y + exact(unit) * h)[i] - fitted[i]) / h for i, unit in enumerate(np.eye(len(y)))
        )
        return fitted.astype(float), float(dof)
