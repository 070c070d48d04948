"""PLS2: one set of latent components for several responses ("PLS2" in docs/formulas.md).

The recursion runs in the coordinates of a basis with eigenvalues λ. Let the rows of R be the
scaled responses, deflated by the earlier scores. The response weights c are the leading
eigenvector of M = R diag(λ) Rᵀ, and the next score is λ cᵀR, orthonormalized. Its preimage
is the vector that diag(λ) maps to it, and cᵀR is the candidate for that preimage. A direction is an
eigenvector of the basis.
"""

from dataclasses import dataclass
from typing import NamedTuple, override

import numpy as np

from ..bases.basis import ProjectedResponse, Spectrum
from ..linalg.krylov import KrylovBasis, run_pls_recursion
from ..utils.arrays import TIE_RTOL, TINY, Array, divide_or_zero, sum_row_squares
from .families import Filter, format_precision_note
from .pls import MIN_SQUARED_CORRELATION, KrylovFamily


@dataclass(frozen=True, eq=False)
class PLS2Components:
    """The components of one PLS2 model, in the coordinates of a basis.

    Attributes
    ----------
    eigenvalues : ndarray of shape (directions,)
        The eigenvalues λ of the basis.
    Z : ndarray of shape (responses, directions)
        The coordinates of the centered, unscaled responses.
    response_multipliers : ndarray of shape (responses,)
        The factors that scale the responses: 1 / norm, or 1 without scaling.
    scores : ndarray of shape (components, directions)
        The orthonormal scores.
    preimages : ndarray of shape (components, directions)
        The vectors that diag(λ) maps to the scores.
    response_eigenvalues : ndarray of shape (components, responses)
        The eigenvalues of each component's M, in ascending order.
    response_eigenvectors : ndarray of shape (components, responses, responses)
        The eigenvectors of each M, as columns. The last holds the response weights c.
    steps : ndarray of shape (steps,)
        The steps 0, 1, ... of the path, which may continue past the last component.
    notes : tuple of str
        Messages for the user, such as why the path ends.
    is_truncated : bool
        Whether the path ends early because of rounding error.
    """

    eigenvalues: Array
    Z: Array
    response_multipliers: Array
    scores: Array
    preimages: Array
    response_eigenvalues: Array
    response_eigenvectors: Array
    steps: Array
    notes: tuple[str, ...]
    is_truncated: bool

    def compute_solutions(self, steps: Array | list[int]) -> Array:
        """Return the coordinates of the fits at `steps`, (responses, steps, directions)."""
        is_included = np.arange(len(self.scores)) < np.array(steps)[:, None]
        loadings = self.Z @ self.scores.T
        return is_included * loadings[:, None] @ self.preimages

    @property
    def first_tied_component(self) -> float:
        """The first component, counted from 1, whose response weights are not unique.

        The weights are not unique if the two leading eigenvalues of M are tied. The value is
        infinity if no component has a tie.
        """
        largest = self.response_eigenvalues[:, -1]
        second_largest = self.response_eigenvalues[:, -2]
        tied_indices = np.flatnonzero(second_largest >= (1 - TIE_RTOL) * largest)
        return int(tied_indices[0]) + 1 if tied_indices.size else np.inf


@dataclass(frozen=True)
class PLS2Family(KrylovFamily):
    """PLS2, in which each `response_count` consecutive responses form one model.

    Attributes
    ----------
    response_count : int
        The number of responses in a model. Further columns are further models on the same X.
    scales_responses : bool
        Whether each centered response is scaled to unit norm to find the components.
    """

    response_count: int = 2
    scales_responses: bool = True

    @override
    def build_filter(self, spectrum: Spectrum, response: ProjectedResponse) -> Filter:
        """Raise ValueError: a single response of a PLS2 model has no filter."""
        raise ValueError(
            f"PLS2 fits its {self.response_count} responses jointly, so a single response has no "
            "filter. Pass all the responses at once."
        )

    @override
    def compute_solutions(
        self, spectrum: Spectrum, responses: ProjectedResponse, step_count: int
    ) -> Array:
        """Return the coordinates of the fits, of shape (responses, step_count, directions)."""
        models = self.fit_components(spectrum, responses)
        steps = np.arange(step_count)
        return np.concatenate([components.compute_solutions(steps) for components in models])

    def fit_components(
        self, spectrum: Spectrum, responses: ProjectedResponse
    ) -> list[PLS2Components]:
        """Return the components of each model among the columns of `responses`."""
        eigenvalues = spectrum.values
        response_ss = responses.total_ss.reshape(-1, self.response_count)  # (models, responses)
        Z = np.ascontiguousarray(responses.z.T).reshape(*response_ss.shape, len(eigenvalues))
        if self.scales_responses:
            multipliers = divide_or_zero(1, np.sqrt(response_ss))
        else:
            multipliers = np.ones_like(response_ss)
        scaled_Z = Z * multipliers[:, :, None]
        scaled_ss = np.vecdot(response_ss, multipliers**2)
        krylov, response_eigenvalues, response_eigenvectors = _run_pls2_recursion(
            eigenvalues, scaled_Z, scaled_ss, min(self.component_count, spectrum.rank)
        )

        models = []
        for index, extracted_count in enumerate(krylov.component_counts.tolist()):
            scores = krylov.scores[index, :extracted_count]
            preimages = krylov.preimages[index, :extracted_count]
            last_step, notes = self.find_last_step(
                spectrum.rank, extracted_count, is_correlated=extracted_count > 0
            )
            is_truncated = False
            if spectrum.eigenvalue_error:
                loadings = scaled_Z[index] @ scores.T
                solutions = np.cumsum(loadings[:, :, None] * preimages, axis=1)
                relative_ss = sum_row_squares(solutions).sum(0) / max(scaled_ss[index], TINY)
                precise_count = int(self.count_precise_steps(spectrum, relative_ss[None])[0])
                is_truncated = precise_count < extracted_count
                if is_truncated:
                    last_step = precise_count
                    notes = format_precision_note(last_step)
            component_count = min(extracted_count, last_step)
            models.append(
                PLS2Components(
                    eigenvalues=eigenvalues,
                    Z=Z[index],
                    response_multipliers=multipliers[index],
                    scores=scores[:component_count],
                    preimages=preimages[:component_count],
                    response_eigenvalues=response_eigenvalues[index, :component_count],
                    response_eigenvectors=response_eigenvectors[index, :component_count],
                    steps=np.arange(last_step + 1),
                    notes=notes,
                    is_truncated=is_truncated,
                )
            )
        return models


class _PLS2Recursion(NamedTuple):
    """The scores of a batch of models, and the eigenpairs of M for each model and component."""

    krylov: KrylovBasis
    response_eigenvalues: Array  # (models, components, responses)
    response_eigenvectors: Array  # (models, components, responses, responses)


def _run_pls2_recursion(
    eigenvalues: Array, scaled_Z: Array, scaled_ss: Array, component_count: int
) -> _PLS2Recursion:
    """Extract up to `component_count` components for each model in a batch.

    `scaled_Z` holds the coordinates of the scaled responses, (models, responses, directions), and
    `scaled_ss` the total sum of squares of each model's scaled responses.
    """
    residuals = scaled_Z.copy()
    min_eigenvalues = MIN_SQUARED_CORRELATION * eigenvalues.max(initial=0) * scaled_ss
    response_eigenvalues = []
    response_eigenvectors = []

    def compute_candidate() -> Array:
        """Record the eigenpairs of M, and return cᵀR, or zero if R is uncorrelated with X."""
        M_eigenvalues, M_eigenvectors = np.linalg.eigh(residuals * eigenvalues @ residuals.mT)
        response_eigenvalues.append(M_eigenvalues)
        response_eigenvectors.append(M_eigenvectors)
        is_correlated = M_eigenvalues[:, -1] > min_eigenvalues
        response_weights = M_eigenvectors[:, None, :, -1]
        return (response_weights @ residuals)[:, 0] * is_correlated[:, None]

    def compute_score(preimage: Array) -> Array:
        return eigenvalues * preimage

    def deflate_responses(preimage: Array, _: Array) -> Array:
        """Remove the score of `preimage` from R, and return the next candidate."""
        score = compute_score(preimage)[:, None]
        residuals[:] -= residuals @ score.mT * score
        return compute_candidate()

    # `direction_norms` replaces y, whose magnitudes the recursion's termination test reads.
    direction_norms = np.linalg.norm(residuals, axis=1)
    krylov = run_pls_recursion(
        direction_norms, compute_candidate(), compute_score, deflate_responses, component_count
    )
    return _PLS2Recursion(
        krylov, np.stack(response_eigenvalues, axis=1), np.stack(response_eigenvectors, axis=1)
    )
