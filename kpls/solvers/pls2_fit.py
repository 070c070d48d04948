"""A fitted PLS2 model, with the degrees of freedom and Jacobians of all its responses.

Derivatives are taken in the coordinates of the basis, whose eigenvalues are λ. With scores t_j and
their preimages a_j (t_j = λ a_j), a response with coordinates z has the fit Σ (z·t_j) a_j. Each
t_j and a_j depends on all the responses, and `PLS2Tangents` differentiates them. A name with the
prefix ``d_`` is such a derivative. The augmented basis is the basis followed by
`PLS2Fit.remainder_vectors`, which have eigenvalue zero.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from .. import limits
from ..bases.augmented import AugmentedBasis
from ..bases.basis import Basis
from ..bases.functionals import DiagonalPlusLowRank
from ..core.jacobians import BlockJacobian, Jacobian
from ..core.path import Path
from ..filters.pls2 import PLS2Components, PLS2Family
from ..filters.pls2_tangents import PLS2Tangents
from ..utils.arrays import CANCELLATION_RTOL, Array, normalize_columns
from .spectral_jacobians import FittedJacobian, SpectralJacobian

# Numerical tolerances
# If a smaller fraction of a response's norm lies outside the basis, that part is rounding error.
_REMAINDER_RTOL = 1e-8


class PLS2Fit:
    """The state that the responses of one PLS2 model share.

    Attributes
    ----------
    basis : Basis
        The decomposition of X or of a kernel matrix.
    family : PLS2Family
        The settings of the fit.
    Y : ndarray of shape (rows, responses)
        The responses.
    components : PLS2Components
        The fitted components.
    paths : list of Path
        The path of each response, which the solver adds after construction.
    """

    def __init__(self, basis: Basis, family: PLS2Family, Y: Array, components: PLS2Components):
        self.basis = basis
        self.family = family
        self.Y = Y
        self.components = components
        self.paths: list[Path] = []
        self._cached_dofs = np.empty((len(components.Z), 0))
        self._cached_derivatives: dict[int, Array] = {}  # for the most recent step only

    @cached_property
    def _centered_Y(self) -> Array:
        """√w times the residuals of Y from the intercept and covariates."""
        return self.basis.data.unpenalized.regress_out(self.Y)[1]

    @cached_property
    def remainder_vectors(self) -> Array:
        """Orthonormal columns that span the part of the responses outside the basis.

        That part changes the responses' norms, so the fit depends on it if they are scaled.
        Without scaling there are no columns.
        """
        if not self.family.scales_responses:
            return np.empty((len(self.Y), 0))
        remainders = normalize_columns(self._centered_Y)
        for _ in range(2):  # the second projection removes the rounding error of the first
            remainders -= self.basis.multiply_vectors(self.basis.compute_coordinates(remainders))
        vectors, singular_values, _ = np.linalg.svd(remainders, full_matrices=False)
        return vectors[:, singular_values > _REMAINDER_RTOL]

    def build_augmented_basis(self) -> AugmentedBasis:
        """Return the basis extended by `remainder_vectors`."""
        return AugmentedBasis(self.basis, self.remainder_vectors)

    @cached_property
    def response_coupling(self) -> Array:
        """The change in every response (columns) for a unit change in each one (rows).

        It is the identity unless the responses are exactly collinear. A perturbation is then
        projected so that it preserves their linear constraints.
        """
        row_count, response_count = self.Y.shape
        norms = np.linalg.norm(self._centered_Y, axis=0)
        normalized_Y = normalize_columns(self._centered_Y)
        eigenvalues, eigenvectors = np.linalg.eigh(normalized_Y.T @ normalized_Y)
        null_vectors = eigenvectors[:, eigenvalues < CANCELLATION_RTOL] * (norms > 0)[:, None]
        if response_count > row_count - self.basis.data.unpenalized.size:
            null_vectors = null_vectors[:, :0]  # on so few rows, any responses are collinear
        projection = np.eye(response_count) - null_vectors @ null_vectors.T
        coupling = projection * np.where(norms > 0, norms, 1)
        return coupling / coupling.diagonal()[:, None]

    def _build_perturbations(self, response_index: int, *, is_augmented: bool) -> Array:
        """Return the change in a response's coordinates as it moves along each basis vector.

        The response is column `response_index` of `Y`. There is one row for each vector, including
        `remainder_vectors` if `is_augmented`. If responses are scaled, a row accounts for the
        change in the response's norm, but is not yet divided by that norm.
        """
        z = self.components.Z[response_index]
        coordinates = z
        if is_augmented:
            coordinates = np.r_[z, self._centered_Y[:, response_index] @ self.remainder_vectors]
        multiplier = self.components.response_multipliers[response_index]
        inverse_ss = multiplier**2 if self.family.scales_responses else 0.0
        return np.eye(len(coordinates), len(z)) - np.outer(inverse_ss * coordinates, z)

    def compute_dofs(self, last_step: int) -> Array:
        """Return each response's DoF at steps 0 to `last_step`, of shape (responses, steps).

        The cost is quadratic in `last_step`, so the longest result is cached.
        """
        dofs = self._cached_dofs  # read once, because another thread may replace it
        if dofs.shape[1] <= last_step:
            increments = self._compute_dof_increments(last_step)
            penalized_dofs = np.cumsum(np.pad(increments.T, ((0, 0), (1, 0))), axis=1)
            dofs = self.basis.data.unpenalized.size + penalized_dofs
            self._cached_dofs = dofs
        return dofs[:, : last_step + 1]

    def _compute_dof_increments(self, last_step: int) -> Array:
        """Return the DoF that each step adds to each response, (last_step, responses)."""
        Z = self.components.Z
        eigenvalues = self.components.eigenvalues
        scores = self.components.scores[:last_step]
        component_count = len(scores)
        increments = np.zeros((last_step, len(Z)))
        if not component_count:
            return increments

        # A fixed score would add 1 DoF. `terms` accounts for its dependence on the responses.
        increments[:component_count] = 1
        tangents = PLS2Tangents(self.components)
        loadings = scores @ Z.T
        for perturbed_index in limits.show_progress(range(len(Z)), "DoF"):
            perturbations = self._build_perturbations(perturbed_index, is_augmented=False)
            blocks = tangents.propagate_tangents(perturbations, perturbed_index, component_count)
            for rows, d_preimages in blocks:
                diagonals = d_preimages[:, :, rows].diagonal(axis1=1, axis2=2)
                score_traces = diagonals @ eigenvalues[rows]
                loading_terms = (scores[:, None, rows] @ d_preimages)[:, 0] @ (eigenvalues * Z).T
                terms = score_traces[:, None] * loadings + loading_terms
                increments[:component_count] += terms * self.response_coupling[:, perturbed_index]
        return increments

    def compute_derivatives(self, step: int) -> Array:
        """Return the derivative of every response's fit with respect to every response.

        Entry [k, l] is the square matrix ∂(coordinates of fit k)/∂(coordinates of response l) at
        `step`, in the augmented basis.
        """
        derivatives = self._cached_derivatives.get(step)
        if derivatives is not None:
            return derivatives

        Z = self.components.Z
        scores = self.components.scores[:step]
        preimages = self.components.preimages[:step]
        response_count, direction_count = Z.shape
        augmented_count = direction_count + self.remainder_vectors.shape[1]
        limits.require_memory(
            (response_count * augmented_count) ** 2,
            f"PLS2's Jacobian for {response_count} responses",
            "Use PLS, or fewer responses.",
        )
        derivatives = np.zeros((response_count, response_count, augmented_count, augmented_count))
        tangents = PLS2Tangents(self.components)
        loadings = Z @ scores.T
        for perturbed_index in limits.show_progress(range(response_count), "Jacobian"):
            perturbations = self._build_perturbations(perturbed_index, is_augmented=True)
            blocks = tangents.propagate_tangents(perturbations, perturbed_index, len(scores))
            for rows, d_preimages in blocks:
                d_loadings = d_preimages @ (self.components.eigenvalues * Z).T
                d_solutions = np.tensordot(loadings, d_preimages, 1) + d_loadings.T @ preimages
                derivatives[:, perturbed_index, :direction_count, rows] = d_solutions.mT
            # At fixed components, a fit depends on its own response only.
            diagonal_block = derivatives[perturbed_index, perturbed_index]
            diagonal_block[:direction_count, :direction_count] += preimages.T @ scores
        self._cached_derivatives = {step: derivatives}
        return derivatives

    def build_jacobian(self, step: int, X: Array | None) -> Jacobian:
        """Return the Jacobian of all the responses' predictions at `X` with respect to all of Y.

        If `X` is None, the outputs are the fitted values. Outputs and inputs are both stacked by
        response, and neither is weighted.
        """
        basis = self.build_augmented_basis()
        data = self.basis.data
        functionals = basis.build_value_functionals(data.X if X is None else X)
        # The unpenalized terms of a fit do not depend on the other responses.
        penalized_functionals = replace(functionals, unpenalized=0 * functionals.unpenalized)

        def build_block(dense_derivative: Array, *, is_diagonal: bool) -> Jacobian:
            """Return the Jacobian of one fit by one response, its own if `is_diagonal`."""
            derivative = DiagonalPlusLowRank.from_dense(dense_derivative)
            if is_diagonal and X is None:
                fitted_jacobian = FittedJacobian(basis, derivative)
                return fitted_jacobian.scale_axes(1 / data.sqrt_weights, data.sqrt_weights)
            block_functionals = functionals if is_diagonal else penalized_functionals
            jacobian = SpectralJacobian(basis, derivative, block_functionals)
            return jacobian.scale_axes(columns=data.sqrt_weights)

        blocks = [
            [build_block(derivative, is_diagonal=i == j) for j, derivative in enumerate(row)]
            for i, row in enumerate(self.compute_derivatives(step))
        ]
        return BlockJacobian(blocks)
