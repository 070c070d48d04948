"""Partial least squares, kernel PLS and linear smoothers, with their uncertainty."""

lazy from . import datasets, limits, plot
lazy from .core.data import Data
lazy from .core.design import Design
lazy from .core.jacobians import Jacobian
lazy from .core.path import MatrixPath, Path
lazy from .estimators.classifier import PLSDA
lazy from .estimators.estimator import Estimator
lazy from .estimators.joint_models import PLS2
lazy from .estimators.kernel_models import KernelFilter, KernelPCR, KernelPLS, KernelRidge
lazy from .estimators.linear_models import OLS, PCR, PLS, LinearFilter, Ridge, SparsePLS
lazy from .estimators.smoothers import KNN, LocalPolynomial, SmoothingSpline
lazy from .estimators.wrappers import LinearSmoother, NumericalJacobian
lazy from .io.storage import load
lazy from .preprocessing.corrections import MSC, SNV, SavitzkyGolay
lazy from .report.summary import Summary
lazy from .results.class_result import ClassResult
lazy from .results.joint_result import JointResult
lazy from .results.multi import MultiResult
lazy from .results.result import Result
lazy from .results.saved import SavedModel
lazy from .studies.calibration import calibrate
lazy from .studies.comparison import compare
lazy from .studies.jacobian_check import check_jacobian
lazy from .studies.simulation import dof_lower_bound, simulate_dof

__version__ = "0.3.0"

__all__ = [
    "KNN",
    "MSC",
    "OLS",
    "PCR",
    "PLS",
    "PLS2",
    "PLSDA",
    "SNV",
    "ClassResult",
    "Data",
    "Design",
    "Estimator",
    "Jacobian",
    "JointResult",
    "KernelFilter",
    "KernelPCR",
    "KernelPLS",
    "KernelRidge",
    "LinearFilter",
    "LinearSmoother",
    "LocalPolynomial",
    "MatrixPath",
    "MultiResult",
    "NumericalJacobian",
    "Path",
    "Result",
    "Ridge",
    "SavedModel",
    "SavitzkyGolay",
    "SmoothingSpline",
    "SparsePLS",
    "Summary",
    "calibrate",
    "check_jacobian",
    "compare",
    "datasets",
    "dof_lower_bound",
    "limits",
    "load",
    "plot",
    "simulate_dof",
]
