"""The PLS filter and its derivative in closed form ("PLS" in docs/formulas.md).

With m components, PLS is the polynomial filter g(λ) of degree m − 1 that minimizes the residual
sum of squares. It depends on the response's coordinates z, so the fit is not linear in y. A
direction is an eigenvector of the basis, and a step is a number of components.
"""

from dataclasses import dataclass
from typing import override

import numpy as np

from ..bases.basis import ProjectedResponse, Spectrum
from ..bases.functionals import DiagonalPlusLowRank
from ..linalg.krylov import run_pls_on_spectrum
from ..utils.arrays import TINY, Array, divide_or_zero, sum_row_squares
from .families import ComponentFamily, Filter, format_precision_note

# Numerical tolerances
# A smaller squared correlation of y with X is rounding error.
MIN_SQUARED_CORRELATION = 1e-26


@dataclass(frozen=True, kw_only=True)
class PLSFilter(Filter):
    """A PLS filter, whose derivative ∂(g z)/∂z is diag(g) + 2 preimagesᵀ scores diag(q).

    Attributes
    ----------
    scores : ndarray of shape (components, directions)
        The orthonormal scores t_j = λ p_j z, for the orthogonal polynomials p_j(λ).
    preimages : ndarray of shape (components, directions)
        The vectors p_j z, which diag(λ) maps to the scores.
    """

    scores: Array
    preimages: Array

    @override
    def compute_derivative(self, step: int) -> DiagonalPlusLowRank:
        """Return G = ∂(g z)/∂z at `step`, which is diag(g) unless g depends on z."""
        left = 2 * self.preimages[:step].T
        right = (self.scores[:step] * self.q[step]).T
        return DiagonalPlusLowRank(self.g[step], left, right)

    @override
    def compute_traces(self, eigenvalues: Array) -> Array:
        """Return trace(diag(λ) ∂(g z)/∂z) at each step: the DoF of the penalized part."""
        # Row m is the diagonal of the projection on the first m scores.
        leverages = np.tri(len(self.g), len(self.scores), -1) @ self.scores**2
        return self.g @ eigenvalues + 2 * np.vecdot(self.q, leverages)

    @override
    def get_component_directions(self, step: int) -> Array:
        """Return the coordinates of the first `step` latent components, (directions, step)."""
        return self.preimages[:step].T


class KrylovFamily(ComponentFamily):
    """Base class of PLS and PLS2, with their common rules for where a path ends."""

    is_linear = False
    # The DoF of PLS can decrease from one step to the next, and so would a criterion's penalty.
    is_dof_guarded = True

    def find_last_step(
        self, rank: int, extracted_count: int, is_correlated: bool
    ) -> tuple[int, tuple[str, ...]]:
        """Return the last step of the path, and the notes that explain an early end.

        Parameters
        ----------
        rank : int
            The number of nonzero eigenvalues.
        extracted_count : int
            The number of components that the recursion extracted before it terminated.
        is_correlated : bool
            Whether y is correlated with X by more than rounding error.
        """
        notes = self.format_rank_note(rank)
        if extracted_count == min(self.component_count, rank):
            return extracted_count, notes
        reason = "the Krylov subspace is exhausted" if is_correlated else "y is unrelated to X"
        notes += (f"The fit stops changing at {extracted_count} components: {reason}.",)
        last_step = rank if self.component_count >= rank else extracted_count
        return last_step, notes

    def count_precise_steps(self, spectrum: Spectrum, relative_ss: Array) -> Array:
        """Count, for each response, the leading steps whose rounding error is within `fit_rtol`.

        `relative_ss` holds ‖g z‖² / ‖y‖², with shape (responses, steps). The relative error of a
        step is its square root times ``spectrum.eigenvalue_error``.
        """
        is_precise = spectrum.eigenvalue_error * np.sqrt(relative_ss) <= self.fit_rtol
        return np.cumprod(is_precise, axis=1).sum(1)


@dataclass(frozen=True)
class PLSFamily(KrylovFamily):
    """Partial least squares, with separate components for each response.

    Attributes
    ----------
    keeps_all_steps : bool
        Whether the filter has all the steps up to `component_count`, with no truncation. Set it
        when a matrix-free fit has already determined the length of the path.
    """

    keeps_all_steps: bool = False

    @override
    def build_filter(self, spectrum: Spectrum, response: ProjectedResponse) -> Filter:
        """Return the filter of a single `response`, for the eigenvalues in `spectrum`."""
        single_column = ProjectedResponse(
            response.unpenalized_coef[:, None],
            response.z[:, None],
            np.array([response.remainder_ss]),
        )
        return self.build_filters(spectrum, single_column)[0]

    @override
    def build_filters(self, spectrum: Spectrum, responses: ProjectedResponse) -> list[Filter]:
        """Return the filter of each column of `responses`, from one batched recursion.

        Unless `keeps_all_steps`, a filter may end before `component_count`: at the rank, where the
        fit stops changing, or before the first step whose rounding error exceeds `fit_rtol`.
        """
        eigenvalues = spectrum.values
        rank = spectrum.rank
        total_ss = responses.total_ss
        z = np.ascontiguousarray(responses.z.T)  # (responses, directions)
        min_covariance_ss = MIN_SQUARED_CORRELATION * eigenvalues.max(initial=0) * total_ss
        is_correlated = z**2 @ eigenvalues > min_covariance_ss
        krylov = run_pls_on_spectrum(
            eigenvalues, z * is_correlated[:, None], min(self.component_count, rank)
        )

        g = krylov.compute_solutions()  # (responses, steps, directions)
        if self.keeps_all_steps:
            g = g.take(np.arange(self.component_count + 1), axis=1, mode="clip")
        q = 1 - eigenvalues * g
        # From `rank` components on, the fit is least squares.
        g[:, rank:] = divide_or_zero(1, eigenvalues)
        q[:, rank:] = eigenvalues == 0
        relative_ss = sum_row_squares(g * z[:, None]) / total_ss.clip(TINY)[:, None]
        precise_counts = self.count_precise_steps(spectrum, relative_ss)
        preimages = krylov.preimages * z[:, None]

        filters: list[Filter] = []
        for index, extracted_count in enumerate(krylov.component_counts.tolist()):
            last_step, notes = self.find_last_step(
                rank, extracted_count, is_correlated=bool(is_correlated[index])
            )
            is_truncated = False
            if self.keeps_all_steps:
                last_step = self.component_count
            elif precise_counts[index] <= last_step:
                is_truncated = True
                last_step = int(precise_counts[index]) - 1
                notes = format_precision_note(last_step)
            component_count = min(extracted_count, last_step)
            filters.append(
                PLSFilter(
                    parameter_values=np.arange(last_step + 1),
                    g=g[index, : last_step + 1],
                    q=q[index, : last_step + 1],
                    notes=notes,
                    is_truncated=is_truncated,
                    scores=krylov.scores[index, :component_count],
                    preimages=preimages[index, :component_count],
                )
            )
        return filters
