"""Forward-mode differentiation of the PLS2 recursion with respect to one response.

The recursion runs on coordinates in a basis with eigenvalues λ. For each component, R holds the
deflated, scaled responses as rows, the response weights c are the leading eigenvector of
M = R diag(λ) Rᵀ, the preimage a is cᵀR after Gram–Schmidt, and the score is t = λa. A name with
the prefix ``d_`` is a tangent (directional derivative), with one row for each perturbation.

The preimages are the dual weights, from which a component is evaluated at new rows. In array
shapes, "directions" is the number of basis vectors.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .. import limits
from ..utils.arrays import TIE_RTOL, Array, divide_or_zero
from .pls2 import PLS2Components


class PLS2Tangents:
    """The directional derivatives of fitted PLS2 `components`.

    Attributes
    ----------
    scaled_Z : ndarray of shape (responses, directions)
        The coordinates of the scaled responses.
    loadings : ndarray of shape (components, responses)
        Their inner products with the scores.
    """

    def __init__(self, components: PLS2Components):
        self.components = components
        self.scaled_Z = components.Z * components.response_multipliers[:, None]
        self.loadings = components.scores @ self.scaled_Z.T

    @cached_property
    def _residuals(self) -> Array:
        """R before each component, of shape (components, responses, directions)."""
        residuals = [self.scaled_Z]
        for score in self.components.scores[:-1]:
            residuals.append(residuals[-1] - np.outer(residuals[-1] @ score, score))
        return np.array(residuals)

    @cached_property
    def _resolvents(self) -> Array:
        """(μI − M)⁺ for each component, with μ the leading eigenvalue. It maps dM c to dc."""
        eigenvalues = self.components.response_eigenvalues
        eigenvectors = self.components.response_eigenvectors
        leading = eigenvalues[:, -1:]
        eigengaps = leading - eigenvalues
        inverse_eigengaps = divide_or_zero(eigengaps > TIE_RTOL * leading, eigengaps)
        return eigenvectors * inverse_eigengaps[:, None] @ eigenvectors.mT

    def propagate_tangents(
        self, perturbations: Array, response_index: int, component_count: int
    ) -> Iterator[tuple[slice, Array]]:
        """Yield the tangents of the preimages, for chunks of perturbations that bound the memory.

        Parameters
        ----------
        perturbations : ndarray of shape (perturbations, directions)
            Changes in the coordinates of one response, before its multiplier is applied.
        response_index : int
            The response that is perturbed.
        component_count : int
            The number of leading components to differentiate.

        Yields
        ------
        rows : slice
            The chunk of `perturbations`.
        d_preimages : ndarray of shape (component_count, rows, directions)
            The tangents for that chunk.
        """
        multiplier = self.components.response_multipliers[response_index]
        row_size = 4 * component_count * perturbations.shape[1]
        for rows in limits.split_rows(len(perturbations), row_size, min_rows=8):
            d_response = perturbations[rows] * multiplier
            yield rows, self._propagate_block(d_response, response_index, component_count)

    def _propagate_block(
        self, d_response: Array, response_index: int, component_count: int
    ) -> Array:
        """Return the tangents of the first `component_count` preimages for one chunk.

        `d_response`, of shape (perturbations, directions), holds the tangents of
        ``scaled_Z[response_index]``. The result is (component_count, perturbations, directions).
        """
        components = self.components
        eigenvalues = components.eigenvalues
        block_size, direction_count = d_response.shape
        d_preimages = np.empty((component_count, block_size, direction_count))
        d_loadings = np.empty((block_size, self.loadings.shape[1], component_count))
        for j in range(component_count):
            # Undifferentiated values: T, A and L are the earlier scores, preimages and loadings.
            T = components.scores[:j]
            A = components.preimages[:j]
            L = self.loadings[:j]
            d_A = d_preimages[:j]
            d_L = d_loadings[:, :, :j]
            R = self._residuals[j]
            c = components.response_eigenvectors[j, :, -1]
            score = components.scores[j]
            raw_score = eigenvalues * (c @ R)
            projections = T @ raw_score
            norm = score @ raw_score

            # Every product with d_A, the largest array, is formed in two passes over it.
            combinations = np.array([L @ c, projections]) @ d_A.reshape(j, d_response.size)
            d_deflation, d_projection = combinations.reshape(2, block_size, direction_count)
            products = d_A.reshape(-1, direction_count) @ (eigenvalues * [raw_score, score]).T
            d_T_raw_score, d_T_score = products.reshape(j, block_size, 2).T

            # cᵀ dR, then dM c, and from it dcᵀ R.
            d_candidate = c[response_index] * d_response - eigenvalues * d_deflation - c @ d_L @ T
            d_M_c = d_candidate @ (eigenvalues * R).T - d_T_raw_score @ L - d_L @ projections
            d_M_c[:, response_index] += d_response @ raw_score
            d_preimage = d_candidate + d_M_c @ self._resolvents[j] @ R - d_projection

            # Differentiate the orthogonality of the scores (applied twice), then their unit norm.
            for _ in range(2):
                d_preimage -= (d_preimage @ (eigenvalues * T).T + norm * d_T_score) @ A
            d_norm = d_preimage @ (eigenvalues * score)
            d_preimages[j] = (d_preimage - np.outer(d_norm, components.preimages[j])) / norm
            d_loadings[:, :, j] = d_preimages[j] @ (eigenvalues * self.scaled_Z).T
            d_loadings[:, response_index, j] += d_response @ score
        return d_preimages
