"""The configuration of a kernel method, which tunes the kernel before it builds designs.

gamma is the kernel's inverse width. A *gamma rule* chooses it: "median" by the median heuristic,
"shared" by tuning one value, "learned" by tuning one for each input, and "auto" by either tuning.
A *gamma grid* is the user's list of values to select from, and is empty if there is none.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast, override

import pandas as pd

from ..core.data import Data
from ..core.design import Design
from ..covariance.dependence import build_dependence
from ..inputs.axis import Axis
from ..inputs.object_kernel import ObjectKernel
from ..kernels.functions import Kernel
from ..kernels.matrix import KernelMatrix
from ..model_selection.kernel_tuning import KernelTuner
from ..solvers.dispatch import SpectralDesign
from ..utils.arrays import Array
from .config import Candidate, CandidateSet, MethodConfig
from .filter_specs import FilterSpec, UserFilterSpec
from .kernel_options import KernelOptions, SolverOptions
from .problem import Problem

_LEARNED_GAMMA_NOTE = (
    "A gamma was learned for each input. The DoF, standard errors and cross-validation are "
    "conditional on them, and miss the cost of learning them."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelMethodConfig(MethodConfig):
    """A spectral filter on a kernel matrix, whose kernel may be tuned to each model's responses.

    Attributes
    ----------
    filter_spec : FilterSpec
        The filter (PLS, PCR, ridge or the user's) and its complexity parameters.
    kernel_options : KernelOptions
        The kernels to select from, their widths and the scaling of X.
    solver_options : SolverOptions
        The solver of the final fit. Tuning always uses solver="exact", on a subsample.
    """

    filter_spec: FilterSpec
    kernel_options: KernelOptions
    solver_options: SolverOptions
    searched_parameter: str = "gamma"

    @override
    def build_object_kernel(self, X: Any) -> ObjectKernel | None:
        kernel = self.kernel_options.kernel
        return ObjectKernel.from_training_data(kernel, X) if callable(kernel) else None

    @override
    def iter_candidate_sets(
        self, problem: Problem, model_responses: list[Array]
    ) -> Iterator[CandidateSet]:
        """Tune a kernel for each model. Models with equal kernels share their designs."""
        gamma_grid = self.kernel_options.parse_gamma_grid()
        kernels = self._build_tuning_kernels(problem, gamma_grid)
        gamma_rule = self._resolve_gamma_rule(problem)
        tuner = KernelTuner(
            problem.data,
            build_dependence(problem.training_groups, problem.data.n),
            self.kernel_options.get_scale_power,
            self._build_tuning_design,
            self.has_fixed_complexity,
        )
        indices_by_kernel: dict[Kernel, list[int]] = {}
        for model_index, Y in enumerate(model_responses):
            kernel = tuner.select_joint_kernel(kernels, gamma_rule, Y)
            indices_by_kernel.setdefault(kernel, []).append(model_index)

        for kernel, model_indices in indices_by_kernel.items():
            candidates = self._iter_candidates(problem, kernel, gamma_grid)
            notes = (_LEARNED_GAMMA_NOTE,) if kernel.is_learned else ()
            yield CandidateSet(model_indices, candidates, notes)

    def build_untuned_design(self, data: Data) -> Design:
        """Build the design of the first kernel without y. Any gamma rule becomes "median"."""
        columns = Axis(data.p, pd.Index(data.names or range(data.p)))
        kernel = self.kernel_options.build_kernels(data, columns)[0]
        return self._build_design(data, kernel, self.solver_options, response_count=1)

    def _build_tuning_kernels(self, problem: Problem, gamma_grid: list[float]) -> list[Kernel]:
        """Return the kernels that the tuner compares.

        If there are several, each kernel with a width appears at every value of `gamma_grid`.
        """
        kernels = self.kernel_options.build_kernels(problem.data, problem.features)
        if problem.object_kernel is not None:
            if self.kernel_options.has_explicit_scaling:
                raise ValueError(
                    f"scale={self.kernel_options.scale!r} would have no effect on an X of "
                    "non-numeric objects. Omit scale."
                )
            return [Kernel("precomputed", has_diagonal_column=True)]
        if len(kernels) == 1 or not gamma_grid:
            return kernels
        return [
            replace(kernel, gamma=gamma) if kernel.has_width else kernel
            for kernel in kernels
            for gamma in gamma_grid
        ]

    def _resolve_gamma_rule(self, problem: Problem) -> str | None:
        """Return the gamma rule, or None if the user gave values.

        If preprocessing may return other columns in each fold, "auto" becomes "shared", and a
        gamma for each column raises ValueError.
        """
        gamma_rule = self.kernel_options.parse_gamma_rule()
        has_refitted_preprocessing = problem.data.raw is not None
        has_new_columns = problem.features is not problem.table.columns
        if not (has_refitted_preprocessing and has_new_columns):
            return gamma_rule
        if gamma_rule == "learned" or self.kernel_options.has_gamma_per_column:
            raise ValueError(
                f"gamma={self.kernel_options.gamma!r} gives each column its own width, but "
                'preprocess may return other columns in each fold. Use gamma="shared".'
            )
        return "shared" if gamma_rule == "auto" else gamma_rule

    def _iter_candidates(
        self, problem: Problem, kernel: Kernel, gamma_grid: list[float]
    ) -> Iterator[Candidate]:
        """Yield the design of the tuned `kernel` at each of `gamma_grid`, or else at its gamma."""
        data = problem.data
        response_count = problem.responses_per_model
        if not (gamma_grid and kernel.has_width):
            design = self._build_design(data, kernel, self.solver_options, response_count)
            yield Candidate(searched_value=None, design=design)
            return
        for gamma in gamma_grid:
            grid_kernel = replace(kernel, gamma=gamma)
            design = self._build_design(data, grid_kernel, self.solver_options, response_count)
            yield Candidate(gamma, design)

    def _build_tuning_design(self, data: Data, kernel: Kernel) -> Design:
        """Build the design on which the tuner scores `kernel`, one response at a time."""
        return self._build_design(data, kernel, SolverOptions(solver="exact"), response_count=1)

    def _build_design(
        self, data: Data, kernel: Kernel, solver_options: SolverOptions, response_count: int
    ) -> Design:
        """Build the design of one kernel, for a model of `response_count` responses."""
        family = self.filter_spec.build_family(data, response_count)
        matrix = KernelMatrix(data, kernel, self.kernel_options.get_scale_power(kernel))
        design = solver_options.build_design(matrix, family)
        if isinstance(self.filter_spec, UserFilterSpec):
            # Only the spectrum shows whether complexity rises or falls with the user's values.
            return cast(SpectralDesign, design).order_steps()
        return design
