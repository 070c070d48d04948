"""The design of a filter family on a basis, and the selection of its solvers.

`SpectralDesign` delegates its computations to the solver objects that `select_solvers` returns.
Every specialized solver gives the numbers of the general one in `base`, so the selection affects
only the cost. A matrix-free fit uses matrix products and no decomposition. A masked fit represents
a fold as all the rows, with zero weight on its test rows. A grid holds the complexity parameter of
each step, such as the ridge penalties, and is resolved when those values are fixed as numbers.
"""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, cast, override

from ..bases.basis import Basis
from ..bases.kernel import KernelBasis
from ..bases.linear import DenseBasis, LinearBasis
from ..bases.nystrom import NystromBasis
from ..bases.tall import TallBasis, is_tall
from ..core.data import Data
from ..core.design import Design, Split
from ..core.path import Path
from ..filters.families import ComponentFamily, FilterFamily
from ..filters.pls import PLSFamily
from ..filters.pls2 import PLS2Family
from ..filters.ridge import RidgeFamily
from ..utils import parallel
from ..utils.arrays import Array
from .base import FoldSolver, ResamplingSolver, SpectralSolver
from .batched_pls import BatchedPLSSolver
from .cholesky_ridge import CholeskyRidgeSolver
from .downdated_folds import DowndatedFoldSolver
from .masked_folds import MaskedFoldSolver
from .matrix_free_solvers import KernelPLSFoldSolver, KernelPLSSolver, LinearPLSSolver
from .pls2_path import PLS2Solver
from .spectral_path import SpectralPath

# Cost thresholds (all heuristic)
# Up to this rank, the SVD of X costs no more than a matrix-free fit.
_MAX_CHEAP_SVD_RANK = 300
# Up to this number of rows, a kernel's eigendecomposition costs no more than a matrix-free fit.
_MAX_CHEAP_EIGH_ROWS = 200
# From this number of responses on, their matrix-free fits cost as much as one decomposition.
_MIN_RESPONSES_TO_DECOMPOSE = 10
# Up to this rank for each response, the SVDs of the folds cost less than masked fits.
_FOLD_SVD_RANK_PER_RESPONSE = 60
# Up to this number of responses, masked fits are used at any rank.
_MASKED_RESPONSES_AT_ANY_RANK = 2


class Solvers(NamedTuple):
    """The solver for each task of a `SpectralDesign`."""

    fitting: SpectralSolver
    cross_validation: FoldSolver
    resampling: ResamplingSolver


def select_solvers(design: SpectralDesign, response_count: int) -> Solvers:
    """Return the cheapest applicable solvers for `response_count` responses on `design`.

    The selection reads only types and sizes: it never triggers a decomposition.
    """
    basis = design.basis
    family = design.family
    data = design.data
    is_eigh_costly = data.n > _MAX_CHEAP_EIGH_ROWS
    has_few_responses = response_count < _MIN_RESPONSES_TO_DECOMPOSE

    fitting: SpectralSolver
    match basis, family:
        case _, PLS2Family():
            fitting = PLS2Solver(basis, family)
        case KernelBasis(), RidgeFamily(alphas=alphas) if (
            alphas is not None
            and len(alphas) == 1
            and is_eigh_costly
            and basis.matrix.kernel.is_built_in
        ):
            fitting = CholeskyRidgeSolver(basis, family, alpha=alphas[0])
        case DenseBasis(), PLSFamily() if has_few_responses and (
            min(data.n - 1, data.p) > max(_MAX_CHEAP_SVD_RANK, family.component_count)
        ):
            fitting = LinearPLSSolver(basis, family)
        case KernelBasis(), PLSFamily() if (
            has_few_responses and is_eigh_costly and data.n - 1 > family.component_count
        ):
            fitting = KernelPLSSolver(basis, family)
        case _:
            fitting = SpectralSolver(basis, family)

    max_masked_responses = max(
        _MASKED_RESPONSES_AT_ANY_RANK, min(data.n, data.p) // _FOLD_SVD_RANK_PER_RESPONSE
    )
    cross_validation: FoldSolver
    match basis, family:
        case NystromBasis(), _:
            cross_validation = NystromFoldSolver(design, basis)
        case TallBasis(), _:
            cross_validation = DowndatedFoldSolver(design, basis)
        case KernelBasis(), PLSFamily() if has_few_responses and is_eigh_costly:
            cross_validation = KernelPLSFoldSolver(design, basis.matrix, family.fit_rtol)
        case DenseBasis(), PLSFamily() if (
            response_count <= max_masked_responses and not data.covariates
        ):
            cross_validation = MaskedFoldSolver(design, basis)
        case _:
            cross_validation = FoldSolver(design)

    resampling: ResamplingSolver
    match basis, family:
        case LinearBasis(), PLSFamily() if not data.covariates:
            resampling = BatchedPLSSolver(design, basis)
        case _:
            resampling = ResamplingSolver(design)

    return Solvers(fitting, cross_validation, resampling)


def limit_threads_for(data: Data) -> AbstractContextManager[object]:
    """Return a context that limits BLAS threads if `data` is tall: large, with n ≫ p.

    A pass over tall data is fastest when kpls distributes the row chunks over its own threads.
    """
    return parallel.limit_blas_threads() if is_tall(data) else nullcontext()


@dataclass(frozen=True, eq=False)
class FamilyDesign(Design):
    """A design whose steps are those of a filter `family`, which decides when to extend them."""

    family: FilterFamily

    @override
    def refine(self, path: Path, step: int) -> Design | None:
        """Return a design with more steps if the `step` selected on `path` needs them, or None."""
        extended_family = self.family.extend_path(len(path), step)
        return None if extended_family is None else replace(self, family=extended_family)


@dataclass(frozen=True, eq=False)
class SpectralDesign(FamilyDesign):
    """A method that applies a filter `family` to the spectral decomposition `basis` of `data`."""

    basis: Basis

    @cached_property
    def fixed_grid_family(self) -> FilterFamily:
        """The family with its grid resolved on all the rows, so that folds have the same steps."""
        return self.family.fix_grid(self.basis)

    def order_steps(self) -> Self:
        """Return the design with its grid resolved, from the simplest fit to the most complex."""
        return replace(self, family=self.fixed_grid_family)

    @override
    def on(self, data: Data) -> Self:
        """Return the design for the training rows `data`, with a new basis and the same grid."""
        basis = self.basis.rebuild(data)
        return replace(self, data=data, basis=basis, family=self.fixed_grid_family)

    @override
    def refine(self, path: Path, step: int) -> Design | None:
        """Return a design with more steps if the `step` selected on `path` needs them, or None.

        If rounding error truncated the path of a local kernel (one that assumes only that nearby
        rows have similar responses), the new design also allows a larger relative error.
        """
        # A wide local kernel on smooth data has its signal in tiny eigenvalues, so `fit_rtol`
        # is relaxed. Other kernels keep it: one computed by the user may have few correct digits.
        if self.basis.has_local_kernel and cast(SpectralPath, path).is_filter_truncated:
            relaxed_family = cast(ComponentFamily, self.family).relax_precision(len(path), step)
            return None if relaxed_family is None else replace(self, family=relaxed_family)
        return super().refine(path, step)

    @override
    def fit(self, y: Array) -> Path:
        """Fit the method to one response."""
        return self.fit_all(y[:, None])[0]

    @override
    def fit_all(self, Y: Array) -> list[Path]:
        """Return the path of each column of Y."""
        return select_solvers(self, Y.shape[1]).fitting.fit_paths(Y)

    @override
    def fit_predict(self, Y: Array, new_data: Data, step_count: int) -> Array:
        """Fit each column of Y, and predict `new_data` at the first `step_count` steps."""
        return select_solvers(self, Y.shape[1]).fitting.fit_predict(Y, new_data, step_count)

    @override
    def predict_all_held_out(
        self, Y: Array, splits: Iterable[Split], step_count: int
    ) -> Iterator[Array]:
        """Yield each split's held-out predictions, of shape (responses, test rows, step_count)."""
        solver = select_solvers(self, Y.shape[1]).cross_validation
        return solver.predict_folds(Y, splits, step_count)

    @override
    def sum_held_out_squares(
        self, Y: Array, splits: Iterable[Split], step_count: int
    ) -> Iterator[Array] | None:
        """Return each split's weighted sum of squared test errors, (responses, step_count)."""
        solver = select_solvers(self, Y.shape[1]).cross_validation
        return solver.sum_squared_errors(Y, splits, step_count)

    @override
    def estimate_responses(self, responses: Array, step: int, X: Array | None) -> Array:
        """Fit each row of `responses`, of shape (response_count, n), and stack the estimates."""
        solver = select_solvers(self, len(responses)).resampling
        return solver.estimate_responses(responses, step, X)


@dataclass(eq=False)
class NystromFoldSolver(FoldSolver):
    """Cross-validate the linear model on the columns of the Nyström factor F of `basis`.

    F Fᵀ approximates the kernel matrix. F depends on X alone, so it is computed once from all the
    rows, and all folds share it.
    """

    basis: NystromBasis

    @override
    def predict_folds(self, Y: Array, splits: Iterable[Split], step_count: int) -> Iterator[Array]:
        """Yield the predictions of each split, of shape (responses, test rows, step_count)."""
        linear_basis = self.basis.inner
        linear_design = SpectralDesign(
            linear_basis.data, self.design.fixed_grid_family, linear_basis
        )
        return linear_design.predict_all_held_out(Y, splits, step_count)
