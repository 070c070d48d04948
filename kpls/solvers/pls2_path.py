"""The PLS2 solver, and the views that present each response of its fit as an ordinary path."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast, override

import numpy as np
from scipy.linalg import block_diag
from sklearn.utils.metaestimators import available_if

from ..bases.basis import Basis, ProjectedResponse
from ..bases.functionals import DiagonalPlusLowRank
from ..core.data import Data
from ..core.design import Design
from ..core.path import Path
from ..filters.families import Filter
from ..filters.pls2 import PLS2Family
from ..utils.arrays import Array, sum_row_squares
from .base import SpectralSolver
from .pls2_fit import PLS2Fit
from .spectral_path import SpectralPath


class PLS2Solver(SpectralSolver):
    """Fit one PLS2 model to each ``family.response_count`` consecutive responses."""

    family: PLS2Family

    @override
    def fit_paths(self, Y: Array) -> list[Path]:
        """Return the path of each column of `Y`. The paths of one model share a `PLS2Fit`."""
        responses = self.basis.project_response(Y)
        models = self.family.fit_components(self.basis.spectrum, responses)
        single_responses = iter(responses.split_responses())
        paths: list[Path] = []
        for components, model_Y in zip(models, np.hsplit(Y, len(models)), strict=True):
            joint_fit = PLS2Fit(self.basis, self.family, model_Y, components)
            joint_fit.paths = [
                PLS2ResponsePath(joint_fit, response_index, next(single_responses))
                for response_index in range(self.family.response_count)
            ]
            paths += joint_fit.paths
        return paths


@dataclass(frozen=True, eq=False)
class _ResponseFilter:
    """The members of `Filter` that exist for one response of a PLS2 fit.

    PLS2 is not a function of the eigenvalues alone, so there is no filter g and no q = 1 − λg.
    """

    joint_fit: PLS2Fit
    response_index: int

    @property
    def parameter_values(self) -> Array:
        return self.joint_fit.components.steps

    @property
    def notes(self) -> tuple[str, ...]:
        return self.joint_fit.components.notes

    @property
    def is_truncated(self) -> bool:
        return self.joint_fit.components.is_truncated

    def compute_derivative(self, step: int) -> DiagonalPlusLowRank:
        """Return ∂(coordinates of the fit at `step`)/∂(coordinates of this response).

        Responses that are exactly collinear with this one change with it, to remain collinear.
        """
        derivatives = self.joint_fit.compute_derivatives(step)[self.response_index]
        coupling = self.joint_fit.response_coupling[self.response_index]
        return DiagonalPlusLowRank.from_dense(np.tensordot(coupling, derivatives, 1))

    def get_component_directions(self, step: int) -> Array:
        """Return the coordinates of the first `step` components, (directions, step)."""
        return self.joint_fit.components.preimages[:step].T


class PLS2ResponsePath(SpectralPath):
    """The path of one response of a PLS2 fit. Its Jacobians are with respect to that response.

    Parameters
    ----------
    joint_fit : PLS2Fit
        The fit of all the responses.
    response_index : int
        The column of ``joint_fit.Y``.
    response : ProjectedResponse
        The projection of that column on the basis.
    """

    def __init__(self, joint_fit: PLS2Fit, response_index: int, response: ProjectedResponse):
        y = np.ascontiguousarray(joint_fit.Y[:, response_index])
        filter_ = cast(Filter, _ResponseFilter(joint_fit, response_index))
        super().__init__(joint_fit.basis, joint_fit.family, y, response=response, filter_=filter_)
        self.joint_fit = joint_fit
        self.response_index = response_index

    @property
    @override
    def sign_response(self) -> Array:
        """The first response with nonzero coordinates, so that all paths orient scores alike."""
        return self.joint_fit.Y[:, self.joint_fit.components.Z.any(1).argmax()]

    @property
    @override
    def _jacobian_basis(self) -> Basis:
        """The basis, extended by the parts of the responses outside it if responses are scaled."""
        return self.joint_fit.build_augmented_basis()

    @override
    def _compute_solutions(self, steps: list[int]) -> Array:
        """Return the coordinates of this response's fits at `steps`, (steps, directions)."""
        components = self.joint_fit.components
        single_response = replace(components, Z=components.Z[[self.response_index]])
        return single_response.compute_solutions(steps)[0]

    @cached_property
    @override
    def dof(self) -> Array:
        """The degrees of freedom, the trace of `jacobian`, as an array of shape (steps,)."""
        return self.joint_fit.compute_dofs(len(self) - 1)[self.response_index]

    def compute_dof_at(self, step: int) -> float:
        """Return the DoF at `step`, without the cost of the later steps."""
        return float(self.joint_fit.compute_dofs(step)[self.response_index, step])

    @cached_property
    @override
    def rss(self) -> Array:
        """The weighted residual sum of squares, as an array of shape (steps,)."""
        fitted_z = self.basis.spectrum.values * self._compute_solutions(self.values.tolist())
        return self.response.remainder_ss + sum_row_squares(self.response.z - fitted_z)

    @override
    def compute_residual_traces(self) -> Array:
        """Return trace((I − J)(I − J)ᵀ) for the Jacobian J of each step's fitted values."""
        # The closed form of SpectralPath needs residual factors, which PLS2 does not have.
        return Path.compute_residual_traces(self)

    @available_if(lambda self: False)
    @override
    def filter_factors(self, step: int) -> tuple[Array, Array]:
        """Hide the inherited capability: PLS2 has no filter factors."""
        raise NotImplementedError

    def get_joint_paths(self) -> list[Path]:
        """Return the paths of all the responses of the model, including this one."""
        return self.joint_fit.paths

    def build_noise_maps(self, step: int, noise_factor: Array) -> list[Array]:
        """Return how each independent source of noise perturbs this response's fit at `step`.

        `noise_factor`, of shape (responses, sources), is a square root of the responses' noise
        covariance. Each returned matrix maps a source's coordinates, on the unpenalized block and
        `_jacobian_basis`, to the fit's unpenalized coefficients and coordinates.
        """
        block = self.data.unpenalized
        derivatives = self.joint_fit.compute_derivatives(step)[self.response_index]
        unpenalized_map = np.eye(block.size) / block.norm
        return [
            block_diag(
                source_loadings[self.response_index] * unpenalized_map,
                np.tensordot(source_loadings, derivatives, 1),
            )
            for source_loadings in noise_factor.T
        ]


@dataclass(frozen=True, eq=False)
class SingleResponseDesign(Design):
    """A multi-response design as a function of one response, with the other responses held fixed.

    Attributes
    ----------
    joint_design : Design
        The design that fits all the responses together.
    Y : ndarray of shape (rows, responses)
        The observed responses.
    response_index : int
        The column of `Y` that `fit` replaces.
    """

    joint_design: Design
    Y: Array
    response_index: int

    @override
    def fit(self, y: Array) -> Path:
        """Refit all the responses with `y` in column `response_index`, and return its path."""
        Y = self.Y.copy()
        Y[:, self.response_index] = y
        return self.joint_design.fit_all(Y)[self.response_index]

    @override
    def on(self, data: Data) -> Self:
        """Return the design on `data`, which must be a subset of the rows, with their `Y`."""
        row_indices = np.searchsorted(self.data.index, data.index)
        return replace(
            self, data=data, joint_design=self.joint_design.on(data), Y=self.Y[row_indices]
        )
