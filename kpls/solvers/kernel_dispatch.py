"""The choice among the exact, iterative and Nyström kernel solvers, and the Nyström design.

The exact solver decomposes the full kernel matrix K. The iterative solver uses only products with
K. The Nyström solver replaces K by F Fᵀ, where the factor F has one column for each pivot row.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Self, override

from .. import limits
from ..bases.kernel import KernelBasis
from ..bases.nystrom import MIN_TRACE_FRACTION, NystromBasis, compute_pivoted_cholesky
from ..core.data import Data
from ..core.design import Design
from ..core.path import Path
from ..filters.families import FilterFamily
from ..filters.pls import PLSFamily
from ..filters.pls2 import PLS2Family
from ..kernels.functions import select_representative_rows
from ..kernels.matrix import KernelMatrix
from .dispatch import SpectralDesign
from .iterative import IterativeDesign

SOLVERS = ("auto", "exact", "iterative", "nystrom")

# Numerical tolerances
# Fraction of the kernel's trace that the first Nyström factor may omit, before a fit refines it.
_INITIAL_TRACE_RTOL = 1e-8
# The omitted fraction in `_has_low_rank`. It is stricter because a subsample understates the rank.
_LOW_RANK_TRACE_RTOL = 1e-9
# An adaptive factor grows until it omits at most this many DoF of the selected fit.
_OMITTED_DOF_ATOL = 0.01
# Heuristic: each refinement aims at this fraction of _OMITTED_DOF_ATOL.
_REFINEMENT_SAFETY_FACTOR = 0.3
# An approximation is poor if it omits more DoF than both the absolute and the relative tolerance.
_POOR_DOF_ATOL = 0.5
_POOR_DOF_RTOL = 0.01

# Cost thresholds
# Number of rows up to which "auto" always takes the exact solver, which then runs in seconds.
_MAX_AUTO_EXACT_ROWS = 4000
# Number of rows up to which "auto" may take the iterative solver.
_MAX_AUTO_ITERATIVE_ROWS = 50_000
# Largest rank of a Nyström factor, unless the user sets `rank`.
_MAX_DEFAULT_RANK = 2000
# Number of rows in the subsample, and of pivots, in `_has_low_rank`.
_LOW_RANK_SAMPLE_SIZE = 2000
_LOW_RANK_PIVOT_COUNT = 500


@dataclass(frozen=True, eq=False)
class NystromDesign(SpectralDesign):
    """A filter family on a low-rank (Nyström) approximation of the kernel matrix.

    Attributes
    ----------
    is_adaptive : bool
        Whether the factor may grow, because the user set neither `rank` nor `tol`.
    is_auto_selected : bool
        Whether ``solver="auto"`` chose this solver, so that a poor approximation is unacceptable.
    """

    basis: NystromBasis
    is_adaptive: bool = True
    is_auto_selected: bool = False

    @override
    def on(self, data: Data) -> Self:
        """Return the design for the training rows `data`, with a factor that is not adaptive."""
        return replace(super().on(data), is_adaptive=False)

    @override
    def refine(self, path: Path, step: int) -> Design | None:
        """Return a design with a larger factor, another solver or more steps, or else None.

        An adaptive factor grows if it omits DoF at the `step` selected on `path`. If it cannot
        grow and the approximation is poor, warn or, if `is_auto_selected`, switch to a solver
        that uses the full K. Raise ValueError if no such solver is affordable.
        """
        basis = self.basis
        omitted_dof = path.approximation_errors()["dof_left_out"][step]
        omitted_fraction = basis.factor.omitted_fraction
        rank = len(basis.factor.pivots)
        can_grow = rank < min(basis.rank, self.data.n) and basis.tolerance > MIN_TRACE_FRACTION
        if omitted_dof > _OMITTED_DOF_ATOL and self.is_adaptive and can_grow:
            tolerance = (
                omitted_fraction * _REFINEMENT_SAFETY_FACTOR * _OMITTED_DOF_ATOL / omitted_dof
            )
            return replace(self, basis=NystromBasis(basis.matrix, basis.rank, tolerance))

        if omitted_dof > max(_POOR_DOF_ATOL, _POOR_DOF_RTOL * path.dof[step]):
            message = (
                f"A Nyström factor of rank {rank} omits a fraction {omitted_fraction:.2g} of the "
                f"kernel's trace, which accounts for up to {omitted_dof:.3g} DoF of this fit."
            )
            if self.is_auto_selected:
                fallback = _build_full_rank_design(basis.matrix, self.family)
                if fallback is None:
                    raise ValueError(
                        f'{message} Set solver="nystrom" to accept that, or lower gamma.'
                    )
                return fallback
            warnings.warn(f"{message} A higher rank would change the fit.", stacklevel=2)
        return super().refine(path, step)


def build_kernel_design(
    matrix: KernelMatrix, family: FilterFamily, solver: str, rank: int | None, tol: float | None
) -> Design:
    """Return the design that fits `family` on the kernel `matrix`.

    Parameters
    ----------
    matrix : KernelMatrix
        The kernel on the training rows.
    family : FilterFamily
        The filters to apply.
    solver : {"auto", "exact", "iterative", "nystrom"}
        "auto" is "exact" up to 4000 rows, and for PLS2. Otherwise it is "nystrom", unless
        the kernel has a high rank and another solver is affordable.
    rank : int or None
        The maximum rank of a Nyström factor. None means 2000, or less if memory requires it.
    tol : float or None
        The fraction of the kernel's trace that a Nyström factor may omit. None means 0 if `rank`
        is given, and otherwise that the fraction is adapted to the fit.
    """
    data = matrix.data
    # The error estimate of a Nyström factor needs filter factors, which PLS2 does not have.
    prefers_exact = data.n <= _MAX_AUTO_EXACT_ROWS or isinstance(family, PLS2Family)
    if solver == "exact" or (solver == "auto" and prefers_exact):
        return SpectralDesign(data, family, KernelBasis(matrix))
    if solver == "iterative":
        if not isinstance(family, PLSFamily):
            raise ValueError(
                'solver="iterative" is for KernelPLS only. Use solver="exact" or solver="nystrom".'
            )
        return IterativeDesign(data, family, matrix)
    if solver == "auto" and not _has_low_rank(matrix):
        design = _build_full_rank_design(matrix, family)
        if design is not None:
            return design

    is_adaptive = rank is None and tol is None
    if tol is None:
        tol = _INITIAL_TRACE_RTOL if is_adaptive else 0.0
    default_rank = min(_MAX_DEFAULT_RANK, limits.MAX_BYTES // (8 * data.n))
    basis = NystromBasis(matrix, rank or default_rank, tol)
    return NystromDesign(
        data, family, basis, is_adaptive=is_adaptive, is_auto_selected=solver == "auto"
    )


def _build_full_rank_design(matrix: KernelMatrix, family: FilterFamily) -> Design | None:
    """Return a design that does not approximate the kernel, or None if none is affordable."""
    data = matrix.data
    if isinstance(family, PLSFamily) and data.n <= _MAX_AUTO_ITERATIVE_ROWS:
        return IterativeDesign(data, family, matrix)
    if limits.fits_in_memory(5 * data.n**2):  # the working memory of the eigendecomposition
        return SpectralDesign(data, family, KernelBasis(matrix))
    return None


def _has_low_rank(matrix: KernelMatrix) -> bool:
    """Return whether a low-rank factor retains nearly all of the trace of K on a subsample."""
    sample_indices = select_representative_rows(matrix.points, _LOW_RANK_SAMPLE_SIZE)
    sample_matrix = matrix.rebuild(matrix.data.subset(sample_indices))
    factor = compute_pivoted_cholesky(sample_matrix, _LOW_RANK_PIVOT_COUNT, _LOW_RANK_TRACE_RTOL)
    return factor.omitted_fraction <= _LOW_RANK_TRACE_RTOL
