"""The solver that `select_solvers` returns on each side of each cost threshold."""

import pytest
from support import make_regression_data

import kpls
from kpls.core.data import Data
from kpls.solvers.base import FoldSolver, ResamplingSolver, SpectralSolver
from kpls.solvers.batched_pls import BatchedPLSSolver
from kpls.solvers.cholesky_ridge import CholeskyRidgeSolver
from kpls.solvers.dispatch import NystromFoldSolver, select_solvers
from kpls.solvers.downdated_folds import DowndatedFoldSolver
from kpls.solvers.masked_folds import MaskedFoldSolver
from kpls.solvers.matrix_free_solvers import KernelPLSFoldSolver, KernelPLSSolver, LinearPLSSolver

PLS = kpls.PLS(3)
KERNEL_PLS = kpls.KernelPLS(3, gamma=0.3)
KERNEL_RIDGE = kpls.KernelRidge(0.1, gamma=0.3)


def select_model_solvers(model, shape, response_count=1, covariates=()):
    X, _ = make_regression_data(*shape)
    data = Data(X).with_covariates(list(covariates))
    return select_solvers(model.design(data), response_count)


@pytest.mark.parametrize(
    ("model", "shape", "response_count", "expected_class"),
    [
        (PLS, (302, 301), 9, LinearPLSSolver),
        (PLS, (302, 301), 10, SpectralSolver),
        (PLS, (301, 301), 1, SpectralSolver),
        (PLS, (302, 300), 1, SpectralSolver),
        (kpls.PLS(301), (302, 301), 1, SpectralSolver),
        (kpls.PCR(3), (302, 301), 1, SpectralSolver),
        (KERNEL_PLS, (201, 3), 9, KernelPLSSolver),
        (KERNEL_PLS, (201, 3), 10, SpectralSolver),
        (KERNEL_PLS, (200, 3), 1, SpectralSolver),
        (kpls.KernelPLS(200, gamma=0.3), (201, 3), 1, SpectralSolver),
        (KERNEL_RIDGE, (201, 3), 10, CholeskyRidgeSolver),
        (KERNEL_RIDGE, (200, 3), 1, SpectralSolver),
        (kpls.KernelRidge([0.1, 1], gamma=0.3), (201, 3), 1, SpectralSolver),
        (kpls.KernelRidge(dof=5, gamma=0.3), (201, 3), 1, SpectralSolver),
        (kpls.KernelRidge(0.1, kernel=lambda A, B: A @ B.T), (201, 3), 1, SpectralSolver),
    ],
)
def test_fitting_solver_follows_thresholds(model, shape, response_count, expected_class):
    solvers = select_model_solvers(model, shape, response_count)
    assert type(solvers.fitting) is expected_class


@pytest.mark.parametrize(
    ("model", "shape", "response_count", "expected_class"),
    [
        (PLS, (40, 4), 2, MaskedFoldSolver),
        (PLS, (180, 179), 3, FoldSolver),
        (PLS, (180, 180), 3, MaskedFoldSolver),
        (kpls.PCR(3), (40, 4), 1, FoldSolver),
        (PLS, (30000, 20), 1, DowndatedFoldSolver),
        (kpls.PCR(3), (30000, 20), 1, DowndatedFoldSolver),
        (KERNEL_PLS, (201, 3), 9, KernelPLSFoldSolver),
        (KERNEL_PLS, (201, 3), 10, FoldSolver),
        (KERNEL_PLS, (200, 3), 1, FoldSolver),
        (kpls.KernelPLS(3, gamma=0.3, solver="nystrom"), (201, 3), 1, NystromFoldSolver),
    ],
)
def test_fold_solver_follows_thresholds(model, shape, response_count, expected_class):
    solvers = select_model_solvers(model, shape, response_count)
    assert type(solvers.cross_validation) is expected_class


@pytest.mark.parametrize(
    ("model", "expected_class"),
    [(PLS, BatchedPLSSolver), (kpls.PCR(3), ResamplingSolver), (KERNEL_PLS, ResamplingSolver)],
)
def test_resampling_is_batched_for_linear_pls_only(model, expected_class):
    assert type(select_model_solvers(model, shape=(40, 4)).resampling) is expected_class


def test_covariates_disable_masked_and_batched_solvers():
    solvers = select_model_solvers(PLS, shape=(40, 4), covariates=[1])
    assert type(solvers.cross_validation) is FoldSolver
    assert type(solvers.resampling) is ResamplingSolver
