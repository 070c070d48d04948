"""Sparse PLS after Chun and Keleş (2010), for one response.

Each step soft-thresholds the weight vector of the current residual, adds the columns with nonzero
weights to the active set, and refits PLS on that set. Only the set depends on the threshold, so
the Jacobian is that of PLS on the active columns. A column weight is the inner product of a
standardized column with the residual, and is distinct from the precision weights w of the rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, override

import numpy as np

from ..bases.functionals import DiagonalPlusLowRank, LinearFunctionals
from ..bases.linear import DenseBasis
from ..bases.tall import get_linear_basis
from ..core.jacobians import Jacobian
from ..core.path import Path
from ..core.predictor import FeatureExpansion
from ..filters.pls import PLSFamily
from ..utils.arrays import Array
from .dispatch import FamilyDesign
from .matrix_free_pls import MatrixFreeFit, fit_linear_pls, fit_unpenalized
from .spectral_jacobians import Sensitivity, SpectralJacobian
from .spectral_path import PredictorPath, SpectralPath

# Numerical tolerances
# Heuristic: the path ends when no column weight exceeds this multiple of its rounding error.
_MIN_WEIGHT_TO_ERROR_RATIO = 100


@dataclass(frozen=True, eq=False)
class SparseDesign(FamilyDesign):
    """Sparse PLS on `data`.

    Attributes
    ----------
    family : PLSFamily
        Gives the maximum number of components.
    sparsity : float
        The threshold, as a fraction of the largest absolute column weight.
    scale_power : float
        Each column is divided by its standard deviation to this power.
    """

    family: PLSFamily
    sparsity: float
    scale_power: float

    @cached_property
    def basis(self) -> DenseBasis:
        """The basis of all the columns, which supplies the standardized X."""
        return DenseBasis(self.data, self.scale_power)

    @override
    def fit(self, y: Array) -> Path:
        """Fit the method to one response."""
        return SparsePath(self, y)


class _ActiveSetFit(NamedTuple):
    """Ordinary PLS on one step's active columns and the covariates."""

    path: SpectralPath
    last_step: int  # of `path`: the fit that equals the sparse one
    column_indices: Array  # the columns of X that `path` takes


class SparsePath(PredictorPath):
    """The sparse PLS fits of `y`. Jacobians are conditional on the active set.

    Attributes
    ----------
    active_masks : list of ndarray of bool, each of shape (columns,)
        The active set at each step.
    """

    parameter = "n_components"
    linear = False
    conditional = True
    guarded = True

    def __init__(self, design: SparseDesign, y: Array):
        super().__init__(design.data, y)
        self.design = design
        self.features, Z = design.basis.standardized
        unpenalized, centered_y = fit_unpenalized(y, self.data)
        self.active_masks, solutions = self._fit_steps(Z, centered_y)
        self.matrix_free_fit = MatrixFreeFit(unpenalized, np.transpose(solutions))
        self.values = np.arange(len(solutions))
        self.settings = {"sparsity": design.sparsity}
        self._active_set_paths: dict[int, SpectralPath] = {}
        if len(self) <= design.family.component_count and not design.family.is_extendable:
            self.notes = (
                f"The path ends at {len(self) - 1} components: no further component can be "
                "extracted from X.",
            )

    def _fit_steps(self, Z: Array, centered_y: Array) -> tuple[list[Array], list[Array]]:
        """Return the active mask and the coefficients of the standardized X, `Z`, at each step.

        `centered_y` is √w times the residuals of y from the intercept and covariates.
        """
        data = self.data
        design = self.design
        singular_value_error = design.basis.singular_value_error
        min_weight = _MIN_WEIGHT_TO_ERROR_RATIO * singular_value_error * np.linalg.norm(centered_y)
        max_components = min(design.family.component_count, data.n - data.unpenalized.size, data.p)
        active_masks = [np.zeros(data.p, dtype=bool)]
        solutions = [np.zeros(data.p)]
        residuals = centered_y
        for step in range(1, max_components + 1):
            column_weights = np.abs(residuals * data.sqrt_weights @ Z)
            max_weight = column_weights.max()
            if max_weight <= min_weight:
                break
            is_active = active_masks[-1] | (column_weights > design.sparsity * max_weight)
            fit = fit_linear_pls(Z[:, is_active], self.y, data, step, singular_value_error)
            solution = np.zeros(data.p)
            solution[is_active] = fit.solutions[:, -1]
            residuals = centered_y - Z @ solution * data.sqrt_weights
            active_masks.append(is_active)
            solutions.append(solution)
        return active_masks, solutions

    def _fit_active_set(self, step: int) -> _ActiveSetFit:
        """Return the cached spectral fit with `step` components on that step's active set."""
        # A basis needs a column, although the fit at step 0 uses none.
        active_indices = np.flatnonzero(self.active_masks[step]) if step else [0]
        column_indices = np.union1d(active_indices, self.data.covariates).astype(int)
        if step not in self._active_set_paths:
            active_data = self.data.select_columns(column_indices)
            basis = get_linear_basis(active_data, self.design.scale_power)
            self._active_set_paths[step] = SpectralPath(basis, PLSFamily(step), self.y)
        path = self._active_set_paths[step]
        return _ActiveSetFit(path, len(path) - 1, column_indices)

    @override
    def jacobian(self, step: int) -> Jacobian:
        """Return the Jacobian of the weighted fitted values at `step`, for a fixed active set."""
        fit = self._fit_active_set(step)
        return fit.path.jacobian(fit.last_step)

    @override
    def compute_residual_traces(self) -> Array:
        """Return trace((I − J)(I − J)ᵀ) at each step. This decomposes every step's active set."""
        fits = (self._fit_active_set(step) for step in range(len(self)))
        return np.array([fit.path.compute_residual_traces()[-1] for fit in fits])

    @override
    def prediction_jacobian(self, step: int, X: Array) -> Jacobian:
        """Return the Jacobian of the predictions at `X`, for the fixed active set of `step`."""
        fit = self._fit_active_set(step)
        return fit.path.prediction_jacobian(fit.last_step, X[:, fit.column_indices])

    def build_sensitivity(self, step: int) -> Sensitivity:
        """Return a serializable map from X to the Jacobian of its predictions at `step`."""
        fit = self._fit_active_set(step)
        sensitivity = fit.path.build_sensitivity(fit.last_step)
        return replace(sensitivity, column_indices=fit.column_indices)

    def coefficient_jacobian(self, step: int) -> Jacobian:
        """Return the Jacobian of the intercept and all coefficients. Inactive rows are zero."""
        fit = self._fit_active_set(step)
        jacobian = fit.path.coefficient_jacobian(fit.last_step)
        row_indices = np.r_[0, fit.column_indices + 1]
        row_count = self.data.p + 1

        def compute_blocks(coordinates: Array | DiagonalPlusLowRank) -> Iterable[Array]:
            return [_scatter_rows(jacobian.functionals(coordinates), row_indices, row_count)]

        unpenalized = _scatter_rows(jacobian.functionals.unpenalized, row_indices, row_count)
        functionals = LinearFunctionals(unpenalized, compute_blocks)
        return SpectralJacobian(fit.path.basis, jacobian.derivative, functionals)

    def components(self, step: int) -> FeatureExpansion:
        """Return the map from X to the scores of the fit at `step`, each up to sign and norm."""
        fit = self._fit_active_set(step)
        active_rotations = fit.path.components(fit.last_step).weights
        rotations = _scatter_rows(active_rotations, fit.column_indices, self.data.p)
        return FeatureExpansion(self.features, rotations)


def _scatter_rows(rows: Array, indices: Array, row_count: int) -> Array:
    """Return a matrix of `row_count` rows that has `rows` at `indices` and zeros elsewhere."""
    matrix = np.zeros((row_count, rows.shape[1]))
    matrix[indices] = rows
    return matrix
