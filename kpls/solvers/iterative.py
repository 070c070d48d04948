"""The iterative solver of kernel PLS, which needs only products with the kernel matrix K.

The fit and its Jacobian products involve no approximation. The degrees of freedom (DoF) are
estimated by the Lanczos method or by probes: random ±1 vectors v, for which vᵀJv is an unbiased
estimate of the trace of the Jacobian J.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import override

import numpy as np

from ..bases.basis import Basis, ProjectedResponse, Spectrum
from ..bases.kernel import require_first_derivative
from ..bases.nystrom import build_linear_time_basis
from ..core.data import Data
from ..core.jacobians import Jacobian
from ..core.path import Path
from ..core.predictor import FeatureExpansion
from ..filters.pls import PLSFamily
from ..kernels.functions import Kernel
from ..kernels.matrix import KernelMatrix
from ..linalg.krylov import run_pls_recursion
from ..utils.arrays import Array, sum_row_squares
from .dispatch import FamilyDesign
from .kernel_pls_tangents import KernelPLSTangents, TangentFittedJacobian, TangentPredictionJacobian
from .matrix_free_pls import MatrixFreeFit, fit_kernel_pls
from .spectral_path import PredictorPath
from .trace_estimation import TraceEstimates, estimate_traces

# Cost thresholds
# Heuristic: the Lanczos run has the larger of these numbers of iterations.
_MIN_LANCZOS_ITERATIONS = 100
_LANCZOS_ITERATIONS_PER_COMPONENT = 3


@dataclass(frozen=True, eq=False)
class IterativeDesign(FamilyDesign):
    """Kernel PLS on `matrix`, with no decomposition.

    Attributes
    ----------
    uses_lanczos : bool
        Whether the DoF are estimated by the Lanczos method instead of random probes.
    """

    family: PLSFamily
    matrix: KernelMatrix
    uses_lanczos: bool = False

    @override
    def fit(self, y: Array) -> Path:
        """Fit the method to one response."""
        path_class = LanczosPath if self.uses_lanczos else ProbedPath
        return path_class(self.matrix, y, self.family)

    @override
    def on(self, data: Data) -> IterativeDesign:
        """Return the design for the training rows `data`, with their own kernel matrix."""
        return replace(self, data=data, matrix=self.matrix.rebuild(data))


class IterativePath(PredictorPath):
    """The kernel PLS fits of `y` on `matrix`, with up to ``family.component_count`` components.

    Its subclasses supply the estimate of the DoF.
    """

    parameter = "n_components"
    linear = False
    guarded = True
    matrix_free_fit: MatrixFreeFit

    def __init__(self, matrix: KernelMatrix, y: Array, family: PLSFamily):
        super().__init__(matrix.data, y)
        self.matrix = matrix
        self.matrix_free_fit = fit_kernel_pls(matrix, y, family.component_count)
        _, centered_y = self.data.unpenalized.regress_out(y)
        self.tangents = KernelPLSTangents(matrix, self.matrix_free_fit, centered_y)
        component_count = self.matrix_free_fit.component_count
        self.values = np.arange(component_count + 1)
        self.features = matrix.features
        self.settings = matrix.settings | {"solver": "iterative"}
        if component_count < family.component_count:
            note = (
                f"The path ends at {component_count} components: the fit has converged, or more "
                "would exceed the kernel's precision."
            )
            self.notes = (note, *self.notes)

    @cached_property
    def _trace_estimates(self) -> TraceEstimates:
        """The stochastic estimates of each step's DoF and residual trace."""
        return estimate_traces(self.tangents)

    @override
    def fitted(self, step: int) -> Array:
        """Return the fitted values ŷ at `step`."""
        tangents = self.tangents
        weighted_residuals = tangents.centered_y - tangents.loadings[:step] @ tangents.scores[:step]
        return self.y - weighted_residuals / self.data.sqrt_weights

    @cached_property
    @override
    def rss(self) -> Array:
        """The weighted residual sum of squares, as an array of shape (steps,)."""
        return sum_row_squares(self.tangents.compute_residuals(len(self)))

    @override
    def compute_residual_traces(self) -> Array:
        """Return the stochastic estimate of trace((I − J)(I − J)ᵀ) at each step."""
        return self._trace_estimates.residual_traces

    @override
    def jacobian(self, step: int) -> Jacobian:
        """Return the derivative of the weighted fitted values √w·ŷ with respect to √w·y."""
        return TangentFittedJacobian(self.tangents, step)

    @override
    def prediction_jacobian(self, step: int, X: Array) -> Jacobian:
        """Return the derivative of the predictions with respect to √w·y."""
        return TangentPredictionJacobian(self.tangents, self.features, step, X)

    def build_sensitivity(self, step: int) -> IterativeSensitivity:
        """Return a serializable map from X to the Jacobian of its predictions at `step`."""
        return IterativeSensitivity(
            self.data, self.matrix.kernel, self.matrix.scale_power, self.y, step
        )

    def differentiated(self, order: int, column: int) -> Path:
        """Return a path that predicts the derivative in X[:, column]. `order` must be 1."""
        require_first_derivative(order)
        features = self.features.differentiate(column, self.data.p)
        unpenalized = replace(self.matrix_free_fit.unpenalized, features=features.unpenalized)
        derivative_path = copy(self)
        derivative_path.features = features
        derivative_path.matrix_free_fit = replace(self.matrix_free_fit, unpenalized=unpenalized)
        return derivative_path

    def get_prior_basis(self) -> Basis:
        """Return a basis of the kernel, low-rank on many rows, as a prior of the true function."""
        return build_linear_time_basis(self.matrix)

    def components(self, step: int) -> FeatureExpansion:
        """Return the map from X to the first `step` scores, each up to its sign and norm."""
        return FeatureExpansion(self.features, self.tangents.preimages[:step].T)


class ProbedPath(IterativePath):
    """An iterative path whose DoF are estimated by random probes (Hutchinson's estimator)."""

    @cached_property
    @override
    def dof(self) -> Array:
        """The degrees of freedom, the trace of `jacobian`, as an array of shape (steps,)."""
        return self._trace_estimates.dof

    def approximation_errors(self) -> dict[str, Array]:
        """Return the Monte Carlo standard error of the DoF at each step, under "dof_se"."""
        return {"dof_se": self._trace_estimates.dof_se}


class LanczosPath(IterativePath):
    """An iterative path whose DoF come from Ritz pairs (Krämer, Sugiyama and Braun, 2009).

    The Ritz pairs of a longer Lanczos run replace the eigenpairs of K in the closed form of the
    DoF of PLS.
    """

    notes = ("The DoF is the Lanczos estimate, which is too low unless K has low rank.",)

    @cached_property
    @override
    def dof(self) -> Array:
        """The estimated DoF at each step, including the intercept and covariates."""
        matrix = self.matrix
        centered_y = self.tangents.centered_y
        component_count = len(self) - 1
        unpenalized_count = self.data.unpenalized.size
        iteration_count = min(
            max(_MIN_LANCZOS_ITERATIONS, _LANCZOS_ITERATIONS_PER_COMPONENT * component_count),
            self.data.n - unpenalized_count,
        )
        # With a projection in place of K as its operator, the recursion orthonormalizes y, Ky, ...
        krylov = run_pls_recursion(
            centered_y[None],
            centered_y[None],
            matrix.remove_unpenalized,
            lambda lanczos_vector, _: matrix.multiply_rows(lanczos_vector),
            iteration_count,
        )
        lanczos_vectors = krylov.scores[0, : krylov.component_counts[0]]
        projected_K = matrix.multiply_rows(lanczos_vectors) @ lanczos_vectors.T
        ritz_values, eigenvectors = np.linalg.eigh(projected_K)

        spectrum = Spectrum(ritz_values[::-1].clip(0))
        z = (centered_y @ lanczos_vectors.T @ eigenvectors)[::-1]
        response = ProjectedResponse(np.zeros(1), z, remainder_ss=0.0)
        filter_ = PLSFamily(component_count, keeps_all_steps=True).build_filter(spectrum, response)
        return unpenalized_count + filter_.compute_traces(spectrum.values)


@dataclass(frozen=True, eq=False)
class IterativeSensitivity:
    """The map from X to the Jacobian of its predictions with respect to √w y.

    The Jacobian needs products with K, so K and the fit are recomputed on first use.

    Attributes
    ----------
    data : Data
        The training rows.
    kernel : Kernel
        The kernel function.
    scale_power : float
        Each column is divided by its standard deviation to this power.
    y : ndarray of shape (rows,)
        The response.
    step : int
        The number of components.
    """

    data: Data
    kernel: Kernel
    scale_power: float
    y: Array
    step: int

    @cached_property
    def _path(self) -> IterativePath:
        """The fit of `y`, recomputed with up to `step` components."""
        matrix = KernelMatrix(self.data, self.kernel, self.scale_power)
        return IterativePath(matrix, self.y, PLSFamily(self.step))

    def __call__(self, X: Array) -> Jacobian:
        """Return the Jacobian of the predictions at the rows of `X`."""
        return self._path.prediction_jacobian(self._path.clip_step(self.step), X)
