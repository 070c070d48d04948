"""Jacobian products of kernel PLS, by forward-mode differentiation of its recursion.

K is the centered, weighted kernel matrix. The rows of T are the orthonormal scores, and those of A
their preimages, T = A K. The dual coefficients are g(K) y and the residuals q(K) y, for
polynomials g and q = 1 − λg that depend on y. Vectors are held as rows, and a name with the prefix
``d_`` is a tangent (directional derivative), with one row for each perturbation of √w y. A step
is a number of components, and J is the Jacobian with respect to √w y.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, override

import numpy as np

from .. import limits
from ..core.jacobians import Jacobian
from ..core.predictor import FeatureExpansion
from ..kernels.features import CenteredKernelFeatures
from ..kernels.matrix import KernelMatrix
from ..utils.arrays import Array
from .matrix_free_pls import MatrixFreeFit

# Cost thresholds
# Largest number of training rows for which the Jacobian is formed, at one product for each row.
_MAX_DENSE_JACOBIAN_ROWS = 5000
# Minimum number of new rows whose Jacobian is computed in one run of the recursion.
_MIN_BLOCK_ROWS = 256


class _PrimalValues(NamedTuple):
    """The intermediate values of the recursion, with one row for each component."""

    residuals: Array  # before the component is fitted
    raw_scores: Array  # K times the residuals: the scores before Gram–Schmidt
    projections: Array  # (components, components): raw_scores @ Tᵀ


class KernelPLSTangents:
    """The directional derivatives of a matrix-free `fit` on the kernel `matrix`.

    Attributes
    ----------
    centered_y : ndarray of shape (rows,)
        √w times the residuals of y from the intercept and covariates.
    scores, preimages : ndarray of shape (components, rows)
        T and A.
    loadings : ndarray of shape (components,)
        The inner products of the scores with `centered_y`.
    """

    def __init__(self, matrix: KernelMatrix, fit: MatrixFreeFit, centered_y: Array):
        assert fit.krylov is not None
        self.matrix = matrix
        self.centered_y = centered_y
        self.scores = fit.krylov.scores[0, : fit.component_count]
        self.preimages = fit.krylov.preimages[0, : fit.component_count]
        self.loadings = fit.krylov.loadings[0, : fit.component_count]

    def compute_residuals(self, step_count: int) -> Array:
        """Return the weighted residuals with 0 to ``step_count - 1`` components, as rows."""
        is_included = np.tri(step_count, len(self.scores), -1)
        return self.centered_y - is_included * self.loadings @ self.scores

    @cached_property
    def _primal_values(self) -> _PrimalValues:
        """The undifferentiated values of the recursion, which all perturbations share."""
        residuals = self.compute_residuals(len(self.scores))
        raw_scores = self.matrix.multiply_rows(residuals)
        return _PrimalValues(residuals, raw_scores, raw_scores @ self.scores.T)

    def propagate_tangents(
        self, perturbations: Array, component_count: int, *, includes_dual: bool = False
    ) -> Iterator[tuple[Array, Array]]:
        """Yield the tangents of the residuals and dual coefficients after each component.

        Both have the shape of `perturbations`, (perturbations, rows). The dual tangents are
        computed only if `includes_dual`, and are zero otherwise. Each of the first
        `component_count` components costs one product with K.
        """
        residuals, raw_scores, projections = self._primal_values
        d_residual = self.matrix.remove_unpenalized(perturbations)
        d_scores = np.empty((component_count, *perturbations.shape))
        d_dual = np.zeros_like(perturbations)
        d_preimage = d_dual  # zeros, and neither is modified in place
        for j in range(component_count):
            score = self.scores[j]
            earlier_scores = self.scores[:j]
            norm = projections[j, j]
            # In exact arithmetic, a raw score is orthogonal to all earlier scores but the last.
            previous_projection = projections[j, j - 1] if j else 0.0

            d_raw_score = self.matrix.multiply_rows(d_residual)
            d_projections = d_raw_score @ earlier_scores.T + (d_scores[:j] @ raw_scores[j]).T
            d_score = d_raw_score - d_projections @ earlier_scores
            if j:
                d_score -= previous_projection * d_scores[j - 1]
            # Differentiating T Tᵀ = I gives the second orthogonalization.
            d_corrections = d_score @ earlier_scores.T + norm * (d_scores[:j] @ score).T
            d_score -= d_corrections @ earlier_scores
            d_norm = d_score @ score
            d_scores[j] = (d_score - np.outer(d_norm, score)) / norm
            d_loading = d_scores[j] @ residuals[j] + d_residual @ score

            if includes_dual:
                preimage = self.preimages[j]
                d_preimage = (
                    d_residual
                    - (d_projections + d_corrections) @ self.preimages[:j]
                    - previous_projection * d_preimage
                )
                d_preimage = (d_preimage - np.outer(d_norm, preimage)) / norm
                d_dual = d_dual + np.outer(d_loading, preimage) + self.loadings[j] * d_preimage
            d_residual = d_residual - np.outer(d_loading, score) - self.loadings[j] * d_scores[j]
            yield d_residual, d_dual

    def compute_tangents(
        self, perturbations: Array, step: int, *, includes_dual: bool = False
    ) -> tuple[Array, Array]:
        """Return the tangents of the residuals and dual coefficients after `step` components.

        Both have the shape of `perturbations`, (perturbations, rows), which is processed in chunks
        to bound the memory. The dual tangents are zero unless `includes_dual`.
        """
        d_residual = self.matrix.remove_unpenalized(perturbations)
        d_dual = np.zeros_like(perturbations)
        blocks = limits.split_rows(len(perturbations), self.matrix.data.n // 2)
        for rows in limits.show_progress(blocks, "Jacobian products"):
            for tangents in self.propagate_tangents(
                perturbations[rows], step, includes_dual=includes_dual
            ):
                d_residual[rows], d_dual[rows] = tangents
        return d_residual, d_dual

    def reflect_rows(self, rows: Array, step: int) -> Array:
        """Apply the reflection I − 2 TᵀT, for the first `step` scores, to `rows`.

        It turns the tangent of the residuals for a perturbation v into q(K) v.
        """
        T = self.scores[:step]
        return rows - 2 * rows @ T.T @ T

    def apply_dual_jacobian_transposed(self, rows: Array, step: int) -> Array:
        """Return ``rows @ G``, where G = g(K) + 2 AᵀT q(K) is the dual coefficients' Jacobian."""
        T = self.scores[:step]
        A = self.preimages[:step]
        d_residual, d_dual = self.compute_tangents(np.vstack([T, rows]), step, includes_dual=True)
        q_products = self.reflect_rows(d_residual, step)
        q_scores = q_products[:step]
        q_rows = q_products[step:]
        g_rows = d_dual[step:] - 2 * q_rows @ T.T @ A
        return self.matrix.remove_unpenalized(g_rows + 2 * rows @ A.T @ q_scores)


class TangentFittedJacobian(Jacobian):
    """The Jacobian of the weighted fitted values at `step`, available through products only."""

    is_probed = True  # callers estimate traces from products with random vectors

    def __init__(self, tangents: KernelPLSTangents, step: int):
        self.tangents = tangents
        self.step = step
        row_count = len(tangents.centered_y)
        self.shape = (row_count, row_count)

    @override
    def apply(self, v: Array) -> Array:
        """Return J v, for perturbations `v` of √w y, of shape (rows,) or (rows, k)."""
        d_residual, _ = self.tangents.compute_tangents(np.atleast_2d(v.T), self.step)
        return v - d_residual.T.reshape(v.shape)

    @override
    def apply_transposed(self, u: Array) -> Array:
        """Return Jᵀ u, for weights `u` of the fitted values, of shape (rows,) or (rows, k)."""
        # I − J = R q(K) for a reflection R, so its transpose is R (I − J) R.
        reflected = self.tangents.reflect_rows(np.atleast_2d(u.T), self.step)
        d_residual, _ = self.tangents.compute_tangents(reflected, self.step)
        return u - self.tangents.reflect_rows(d_residual, self.step).T.reshape(u.shape)

    @override
    def iter_row_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield ``rows, J[rows]`` in chunks. Raise TooLargeError above _MAX_DENSE_JACOBIAN_ROWS."""
        if self.shape[0] > _MAX_DENSE_JACOBIAN_ROWS:
            raise limits.TooLargeError(
                'Leverages and noise="robust" need one Jacobian product for each row, which '
                f'solver="iterative" supports up to n={_MAX_DENSE_JACOBIAN_ROWS:,}, got '
                f'n={self.shape[0]:,}. Use solver="exact" or solver="nystrom".'
            )
        return super().iter_row_blocks()


class TangentPredictionJacobian(Jacobian):
    """The Jacobian of the predictions at the rows of `X`, for the fit at `step`.

    Attributes
    ----------
    features : CenteredKernelFeatures
        Maps rows of X to their centered kernel values with the training rows.
    Q : ndarray of shape (training rows, unpenalized terms)
        An orthonormal basis of the intercept and covariates.
    unpenalized_factor : ndarray of shape (rows of X, unpenalized terms)
        The derivative of the predictions with respect to Qᵀ √w y.
    """

    def __init__(
        self, tangents: KernelPLSTangents, features: CenteredKernelFeatures, step: int, X: Array
    ):
        data = tangents.matrix.data
        self.tangents = tangents
        self.features = features
        self.step = step
        self.X = X
        self.Q = data.unpenalized.vectors
        self.unpenalized_factor = features.unpenalized(X) / data.unpenalized.norm
        self.shape = (len(X), data.n)

    @override
    def apply(self, v: Array) -> Array:
        """Return J v, for perturbations `v` of √w y: a vector, or one in each column."""
        perturbations = np.atleast_2d(v.T)
        _, d_dual = self.tangents.compute_tangents(perturbations, self.step, includes_dual=True)
        penalized_part = FeatureExpansion(self.features, d_dual.T)(self.X)
        return penalized_part.reshape(-1, *v.shape[1:]) + self.unpenalized_factor @ (self.Q.T @ v)

    @override
    def apply_transposed(self, u: Array) -> Array:
        """Return Jᵀ u, for weights `u` of the predictions: a vector, or one in each column."""
        output_weights = np.atleast_2d(u.T)
        blocks = limits.split_rows(*self.shape)
        kernel_rows = sum(
            (output_weights[:, rows] @ self.features(self.X[rows]) for rows in blocks), np.zeros(1)
        )
        penalized_part = self.tangents.apply_dual_jacobian_transposed(kernel_rows, self.step)
        product = penalized_part + output_weights @ self.unpenalized_factor @ self.Q.T
        return product.T.reshape(-1, *u.shape[1:])

    @override
    def iter_row_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield ``rows, J[rows]`` for consecutive chunks of the rows of `X`."""
        blocks = limits.split_rows(*self.shape, min_rows=_MIN_BLOCK_ROWS)
        for rows in limits.show_progress(blocks, "Standard errors"):
            kernel_rows = self.features(self.X[rows])
            penalized_part = self.tangents.apply_dual_jacobian_transposed(kernel_rows, self.step)
            yield rows, penalized_part + self.unpenalized_factor[rows] @ self.Q.T
