"""Solvers that fit and cross-validate PLS by matrix products, and defer the decomposition.

`Y` has shape (rows, responses), a split is a pair of training and test row indices, and
`step_count` is the number of leading steps to evaluate, which have 0, 1, ... components.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import tee
from typing import override

import numpy as np

from ..bases.kernel import KernelBasis
from ..bases.linear import DenseBasis
from ..core.design import Split
from ..core.path import Path
from ..filters.pls import PLSFamily
from ..kernels.matrix import KernelMatrix
from ..utils.arrays import Array
from .base import FoldSolver, SpectralSolver
from .matrix_free_pls import MatrixFreeFit, fit_kernel_pls, fit_linear_pls
from .spectral_path import SpectralPath


class MatrixFreePLSSolver(SpectralSolver, ABC):
    """Fit PLS paths that decompose the basis only when inference needs the spectrum."""

    family: PLSFamily

    @abstractmethod
    def fit_response(self, y: Array) -> MatrixFreeFit:
        """Run the PLS recursion on one response, for up to the family's number of components."""

    @override
    def fit_paths(self, Y: Array) -> list[Path]:
        """Return the path of each column of `Y`. Decompose the basis if any path ends early."""
        component_count = self.family.component_count
        responses = np.ascontiguousarray(Y.T)
        fits = [self.fit_response(y) for y in responses]
        if any(fit.component_count != component_count for fit in fits):
            # Only the spectrum can tell why the recursion ended early.
            return super().fit_paths(Y)
        family = PLSFamily(component_count, keeps_all_steps=True)
        return [
            SpectralPath(self.basis, family, y, matrix_free_fit=fit)
            for y, fit in zip(responses, fits, strict=True)
        ]


class LinearPLSSolver(MatrixFreePLSSolver):
    """Matrix-free PLS by products with the standardized X."""

    basis: DenseBasis

    @override
    def fit_response(self, y: Array) -> MatrixFreeFit:
        basis = self.basis
        _, Z = basis.standardized
        return fit_linear_pls(
            Z, y, basis.data, self.family.component_count, basis.singular_value_error
        )


class KernelPLSSolver(MatrixFreePLSSolver):
    """Matrix-free PLS by products with the kernel matrix."""

    basis: KernelBasis

    @override
    def fit_response(self, y: Array) -> MatrixFreeFit:
        family = self.family
        return fit_kernel_pls(self.basis.matrix, y, family.component_count, family.fit_rtol)


class PerResponseFoldSolver(FoldSolver, ABC):
    """Base class of the fold solvers that cross-validate each response separately."""

    @abstractmethod
    def predict_response_folds(
        self, y: Array, splits: Iterable[Split], step_count: int
    ) -> Iterator[Array]:
        """Yield the predictions of one response for each split, (test rows, step_count)."""

    @override
    def predict_folds(self, Y: Array, splits: Iterable[Split], step_count: int) -> Iterator[Array]:
        """Yield the predictions of each split, of shape (responses, test rows, step_count)."""
        responses = np.ascontiguousarray(Y.T)
        predictions_by_response = [
            self.predict_response_folds(y, response_splits, step_count)
            for y, response_splits in zip(responses, tee(splits, len(responses)), strict=True)
        ]
        return map(np.array, zip(*predictions_by_response, strict=True))


@dataclass(eq=False)
class KernelPLSFoldSolver(PerResponseFoldSolver):
    """Cross-validate kernel PLS with one matrix-free fit for each fold.

    Attributes
    ----------
    matrix : KernelMatrix
        The kernel matrix of all the rows.
    fit_rtol : float
        The relative rounding error at which a fold's path ends. Later steps repeat its last one.
    """

    matrix: KernelMatrix
    fit_rtol: float

    @override
    def predict_response_folds(
        self, y: Array, splits: Iterable[Split], step_count: int
    ) -> Iterator[Array]:
        """Yield the predictions of `y` for each split, from the kernel of its training rows."""
        data = self.matrix.data
        for train_indices, test_indices in splits:
            fold_matrix = self.matrix.rebuild(data.subset(train_indices))
            fit = fit_kernel_pls(fold_matrix, y[train_indices], step_count - 1, self.fit_rtol)
            steps = np.minimum(range(step_count), fit.component_count).tolist()
            predictor = fit.build_predictor(fold_matrix.features, steps)
            yield predictor(data.subset(test_indices).X)
