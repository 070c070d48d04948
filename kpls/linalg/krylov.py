"""The PLS recursion, shared by spectra, data matrices and kernels.

PLS with m components projects y on the Krylov space spanned by K y, K² y, …, Kᵐ y, where K is
X Xᵀ or a kernel matrix. The recursion builds an orthonormal basis of that space: the scores. Each
score is a linear map of a *preimage*, such as a coefficient vector w with score X w. Applying
every operation to both gives the fitted values and the coefficients together.

In shapes, batch is the number of independent problems, n the length of a score, and d the length
of a preimage.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..utils.arrays import CANCELLATION_RTOL, TINY, Array

# Numerical tolerances
# A tiny score is accepted if this fraction of its squared norm is free of cancellation (heuristic).
_MIN_UNCANCELLED_FRACTION = 0.99


@dataclass(frozen=True)
class KrylovBasis:
    """The PLS components of a batch of independent problems.

    Components past a problem's count are zero, so its later solutions repeat its last one.

    Attributes
    ----------
    scores : ndarray of shape (batch, components, n)
        The orthonormal scores.
    preimages : ndarray of shape (batch, components, d)
        The vector that is mapped to each score, such as its coefficients on the columns of X.
    loadings : ndarray of shape (batch, components)
        The inner product of each score with y.
    component_counts : ndarray of shape (batch,)
        The number of components found before the Krylov space was exhausted.
    """

    scores: Array
    preimages: Array
    loadings: Array
    component_counts: Array

    def compute_solutions(self) -> Array:
        """Return the preimage of the fit with 0, 1, … components: (batch, components + 1, d)."""
        component_count = self.preimages.shape[1]
        is_included = np.tri(component_count + 1, component_count, k=-1)
        return (is_included * self.loadings[:, None]) @ self.preimages


def run_pls_recursion(
    y: Array,
    first_candidate: Array,
    compute_score: Callable[[Array], Array],
    compute_candidate: Callable[[Array, Array], Array],
    max_components: int,
    operator_error: float = 0.0,
) -> KrylovBasis:
    """Run PLS on each row of y, by Gram–Schmidt with reorthogonalization.

    A problem terminates when its orthogonalized score is no larger than its rounding error.

    Parameters
    ----------
    y : ndarray of shape (batch, n)
        The centered responses.
    first_candidate : ndarray of shape (batch, d)
        The preimage of the first score, up to scale.
    compute_score : callable
        The linear map from preimages (batch, d) to scores (batch, n).
    compute_candidate : callable
        ``compute_candidate(preimage, residual)`` takes the latest component's preimage and the
        residual of y, and returns the next preimage, before orthogonalization.
    max_components : int
        The maximum number of components to compute.
    operator_error : float
        The absolute rounding error of `compute_score` for a preimage of unit norm. Zero means that
        the map is elementwise, and so accurate in every coordinate.

    Returns
    -------
    KrylovBasis
        The scores, preimages and loadings.
    """
    batch_size, n = y.shape
    is_elementwise = not operator_error
    # Each score is stored next to its preimage, so that one operation updates both.
    pairs = np.zeros((batch_size, max_components, n + first_candidate.shape[1]))
    loadings = np.zeros((batch_size, max_components))
    component_counts = np.full(batch_size, max_components)
    residual = y.copy()
    candidate = first_candidate
    for index in range(max_components):
        # These five are views of `pairs`.
        pair = pairs[:, index : index + 1]
        score = pairs[:, index, :n]
        preimage = pairs[:, index, n:]
        previous_pairs = pairs[:, :index]
        previous_scores = previous_pairs[:, :, :n]

        score[:] = compute_score(candidate)
        preimage[:] = candidate
        min_squared_norm = CANCELLATION_RTOL**2 * np.vecdot(score, score)
        for _ in range(2):
            pair -= score[:, None] @ previous_scores.mT @ previous_pairs
            if is_elementwise:  # recomputing is cheap, and keeps score and preimage consistent
                score[:] = compute_score(preimage)
        if not is_elementwise:
            min_squared_norm += operator_error**2 * np.vecdot(preimage, preimage)

        squared_norm = np.vecdot(score, score)
        is_active = squared_norm > min_squared_norm
        if np.count_nonzero(is_active) < batch_size:
            if is_elementwise:
                raw_score = compute_score(candidate)
                is_active |= _is_free_of_cancellation(score, raw_score, previous_scores, y)
            is_finished = ~is_active
            pair[is_finished] = 0
            squared_norm[is_finished] = 1
            residual[is_finished] = 0
            component_counts[is_finished & (component_counts > index)] = index
            if is_finished.all():
                break

        pair /= np.sqrt(squared_norm)[:, None, None]
        loading = np.vecdot(score, residual)
        loadings[:, index] = loading
        residual -= loading[:, None] * score
        if index + 1 < max_components:
            candidate = compute_candidate(preimage, residual)
    return KrylovBasis(pairs[:, :, :n], pairs[:, :, n:], loadings, component_counts)


def _is_free_of_cancellation(
    score: Array, raw_score: Array, previous_scores: Array, y: Array
) -> Array:
    """Return, for each problem, whether a tiny score lies in coordinates that did not cancel.

    That happens when one eigenvalue is far larger than the others: its coordinate cancels, and the
    remaining coordinates make up the whole score. `score` is `raw_score`, of shape (batch, n),
    orthogonalized against `previous_scores`, of shape (batch, components, n). Coordinates in which
    the response `y` is only rounding error do not count.
    """
    raw_row = raw_score[:, None]
    subtracted_magnitudes = np.abs(raw_row @ previous_scores.mT) @ np.abs(previous_scores)
    term_magnitudes = (np.abs(raw_row) + subtracted_magnitudes)[:, 0]
    is_in_response = y**2 > CANCELLATION_RTOL**2 * np.vecdot(y, y)[..., None]
    is_accurate = is_in_response & (np.abs(score) > CANCELLATION_RTOL * term_magnitudes)
    accurate_squared_norm = np.vecdot(score * is_accurate, score)
    return accurate_squared_norm > _MIN_UNCANCELLED_FRACTION * np.vecdot(score, score)


def run_pls_on_spectrum(eigenvalues: Array, z: Array, max_components: int) -> KrylovBasis:
    """Run PLS in the eigenbasis of K, where K is diagonal.

    `eigenvalues` λ has shape (rank,), and each row of `z`, of shape (batch, rank), holds the
    coordinates of a response. A preimage is a polynomial p evaluated at λ, with the score λ p z.
    """
    score_weights = eigenvalues * z
    relative_eigenvalues = eigenvalues / eigenvalues.max(initial=0.0).clip(TINY)
    return run_pls_recursion(
        z,
        first_candidate=np.ones_like(z),
        compute_score=lambda polynomial: score_weights * polynomial,
        compute_candidate=lambda polynomial, _: relative_eigenvalues * polynomial,
        max_components=max_components,
    )


def run_pls_on_operator(
    y: Array,
    forward: Callable[[Array], Array],
    backward: Callable[[Array], Array],
    max_components: int,
    operator_error: float,
) -> KrylovBasis:
    """Run matrix-free PLS, where K v = forward(backward(v)).

    Parameters
    ----------
    y : ndarray of shape (batch, n)
        The centered responses.
    forward : callable
        The map from preimages (batch, d) to scores (batch, n), such as w ↦ X w.
    backward : callable
        The map from residuals (batch, n) to preimages (batch, d), such as r ↦ Xᵀ r.
    max_components : int
        The maximum number of components to compute.
    operator_error : float
        The absolute rounding error of `forward` for a preimage of unit norm.

    Returns
    -------
    KrylovBasis
        The scores, preimages and loadings.
    """
    return run_pls_recursion(
        y,
        first_candidate=backward(y),
        compute_score=forward,
        # Starting from the residual, not the last score, keeps the preimages accurate after the
        # fit has converged.
        compute_candidate=lambda _, residual: backward(residual),
        max_components=max_components,
        operator_error=operator_error,
    )
