"""The ridge filter g = 1/(λ + α) on eigenvalues λ, and the grid of penalties α."""

from dataclasses import dataclass, replace
from typing import override

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.optimize import brentq

from ..bases.basis import Basis, ProjectedResponse, Spectrum
from ..core.data import Data
from ..utils.arrays import CANCELLATION_RTOL, Array, divide_or_zero
from ..utils.validation import validate_numbers
from .families import MIN_SHIFT_TO_ERROR_RATIO, Filter, FilterFamily

# Numerical tolerances
# Minimum ratio of an automatic or recommended penalty to the eigenvalues' rounding error. It
# exceeds MIN_SHIFT_TO_ERROR_RATIO because the rounding error of a fold may be larger.
_MIN_ALPHA_TO_ERROR_RATIO = 1e6
# The root finder brackets log α this far beyond the logarithms of the extreme eigenvalues.
_LOG_ALPHA_MARGIN = 40

# Cost thresholds
# Number of penalties on the automatic grid.
_GRID_SIZE = 100

# Statistical constants
# Residual DoF at the end of the automatic grid: just above the 1 that a valid step needs.
_MIN_RESIDUAL_DOF = 1.001


@dataclass(frozen=True)
class RidgeFamily(FilterFamily):
    """Ridge regression with explicit penalties, requested DoF, or (with neither) an automatic grid.

    Attributes
    ----------
    alphas : ndarray of shape (steps,) or None
        The penalties, in descending order.
    dofs : ndarray of shape (steps,) or None
        The DoF that the penalties must attain, the unpenalized coefficients included.
    max_dof : float
        The largest DoF on the automatic grid.
    clips_dofs : bool
        Whether an entry of `dofs` above the attainable DoF is clipped instead of rejected. It is
        set for refits on folds, whose rank may be lower.
    """

    alphas: Array | None = None
    dofs: Array | None = None
    max_dof: float = np.inf
    clips_dofs: bool = False
    parameter_name: str = "alpha"
    is_ridge = True

    @override
    def fix_grid(self, basis: Basis) -> FilterFamily:
        """Return the family for refits: with clipped `dofs`, or else the `alphas` of `basis`."""
        if self.dofs is not None:
            return replace(self, clips_dofs=True)
        alphas = self._resolve_alphas(basis.spectrum, basis.data.unpenalized.size)
        return replace(self, alphas=alphas)

    @override
    def build_filter(self, spectrum: Spectrum, response: ProjectedResponse) -> Filter:
        """Return the filter. Raise ValueError if some λ + α is too near the rounding error of λ."""
        alphas = self._resolve_alphas(spectrum, len(response.unpenalized_coef))
        shifted_eigenvalues = spectrum.values + alphas[:, None]
        min_shift = MIN_SHIFT_TO_ERROR_RATIO * spectrum.eigenvalue_error
        if shifted_eigenvalues.size and shifted_eigenvalues.min() < min_shift:
            min_alpha = _MIN_ALPHA_TO_ERROR_RATIO * spectrum.eigenvalue_error
            raise ValueError(
                f"alpha={alphas.min():.3g} is too small for the precision of this kernel matrix. "
                f"Use alpha >= {min_alpha:.2g}, or a lower dof."
            )
        g = divide_or_zero(1, shifted_eigenvalues)
        q = divide_or_zero(alphas[:, None], shifted_eigenvalues)
        return Filter(alphas, g, q)

    def _resolve_alphas(self, spectrum: Spectrum, unpenalized_count: int) -> Array:
        """Return each step's penalty, in a model with `unpenalized_count` further coefficients."""
        if self.alphas is not None:
            return self.alphas
        if self.dofs is None:
            return self._build_grid(spectrum, unpenalized_count)
        dof_limit = unpenalized_count + spectrum.rank if self.clips_dofs else np.inf
        dofs = self.dofs.clip(max=dof_limit)
        return np.array([find_alpha_for_dof(dof, spectrum, unpenalized_count) for dof in dofs])

    def _build_grid(self, spectrum: Spectrum, unpenalized_count: int) -> Array:
        """Return a descending geometric grid of penalties, with heuristic end points."""
        nonzero_eigenvalues = spectrum.values[: spectrum.rank]
        if not nonzero_eigenvalues.size:
            return np.ones(1)
        min_alpha = max(
            nonzero_eigenvalues[-1] / 1000, _MIN_ALPHA_TO_ERROR_RATIO * spectrum.eigenvalue_error
        )
        # No step with more than n − 1 DoF is valid, so the grid ends at `max_dof` at most.
        filter_factors = divide_or_zero(spectrum.values, spectrum.values + min_alpha)
        if self.max_dof < unpenalized_count + np.sum(filter_factors):
            last_dof = max(self.max_dof, unpenalized_count + 0.5)
            min_alpha = find_alpha_for_dof(last_dof, spectrum, unpenalized_count)
        max_alpha = max(100 * nonzero_eigenvalues.sum(), 10 * min_alpha)
        return np.geomspace(max_alpha, min_alpha, _GRID_SIZE)


LEAST_SQUARES = RidgeFamily(alphas=np.zeros(1), parameter_name="parameter")


def build_ridge_family(alpha: ArrayLike | None, dof: ArrayLike | None, data: Data) -> RidgeFamily:
    """Validate the `alpha` and `dof` parameters of an estimator, and return their family.

    `alpha` gives the penalties, and `dof` the DoF to attain. At most one may be given.
    If both are None, the number of independent rows of `data` bounds the automatic grid.
    """
    if alpha is not None and dof is not None:
        raise ValueError(f"Give alpha or dof, not both: got alpha={alpha!r} and dof={dof!r}.")
    if alpha is not None:
        return RidgeFamily(alphas=validate_numbers("alpha", alpha, include_low=True)[::-1])
    if dof is not None:
        return RidgeFamily(dofs=validate_numbers("dof", dof))
    return RidgeFamily(max_dof=data.n / data.copy_count - _MIN_RESIDUAL_DOF)


def find_alpha_for_dof(dof: float, spectrum: Spectrum, unpenalized_count: int) -> float:
    """Solve ``unpenalized_count + Σ λ/(λ + α) = dof`` for the penalty α, by Brent's method.

    λ are the eigenvalues in `spectrum`, and `unpenalized_count` counts the intercept and
    covariates. Raise ValueError if no α attains `dof`.
    """
    eigenvalues = spectrum.values[: spectrum.rank]
    max_dof = unpenalized_count + spectrum.rank
    if not unpenalized_count <= dof <= max_dof:
        raise ValueError(
            f"dof must be in [{unpenalized_count}, {max_dof}] ({unpenalized_count} unpenalized "
            f"coefficients plus rank {spectrum.rank}), got dof={dof:g}."
        )
    if dof == max_dof:
        return 0.0
    penalized_dof = max(dof - unpenalized_count, CANCELLATION_RTOL)

    def compute_dof_excess(log_alpha: float) -> float:
        return np.sum(eigenvalues / (eigenvalues + np.exp(log_alpha))) - penalized_dof

    min_log_alpha = np.log(eigenvalues[-1]) - _LOG_ALPHA_MARGIN
    max_log_alpha = np.log(eigenvalues[0]) + _LOG_ALPHA_MARGIN
    return float(np.exp(brentq(compute_dof_excess, min_log_alpha, max_log_alpha)))
