"""A Gibbs sampler over sparse linear models, vectorised over chains (docs/formulas.md, "Regions").

A model has a fixed number of slots. Each slot is empty or holds one candidate regressor. The
coefficients have independent N(0, σ²/α) priors, and are integrated out. For one chain, B holds the
slots' regressors as rows, b = B z their products with the response, and M = B Bᵀ + αI.
A *sweep* redraws every slot once. A candidate's *Schur complement* is the factor by which adding it
to the model multiplies det M. RSS is the residual sum of squares.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from ..utils.arrays import Array, sum_row_squares

# Numerical tolerances
_RSS_RTOL = 1e-14  # a smaller fraction of a sum of squares is rounding error

# Cost thresholds
_MIN_LOG_ODDS = -60  # lower log odds are negligible, and exp is slow where it underflows
_SAMPLING_CHUNK_SIZE = 32  # candidates per chunk in `GibbsChains._draw_candidates`

# Statistical constants
# The equally likely values of α. The largest excludes effects too small for any test to detect.
_PENALTY_GRID = np.geomspace(0.1, 1e-9, 20)


@dataclass(frozen=True, eq=False)
class SparseRegression:
    """A response of unit norm and its candidate regressors, in orthonormal coordinates.

    Attributes
    ----------
    regressors : ndarray of shape (candidate_count + 1, rank)
        A row of unit norm for each candidate, and a last row of zeros for an empty slot.
    z : ndarray of shape (rank,)
        The part of the response in the span of the columns of X. Its norm is at most 1.
    df : int
        The dimension of the whole response: the rows minus the unpenalised coefficients.
    noise_variance : float or None
        σ² on the scale of the unit response, or None if it is unknown and integrated out.
    """

    regressors: Array
    z: Array
    df: int
    noise_variance: float | None

    @property
    def candidate_count(self) -> int:
        """The number of candidate regressors."""
        return len(self.regressors) - 1

    @property
    def empty_index(self) -> int:
        """The value that marks an empty slot: the index of the zero row of `regressors`."""
        return self.candidate_count

    @cached_property
    def response_products(self) -> Array:
        """The inner product of each row of `regressors` with the response."""
        return self.regressors @ self.z

    def compute_deviance(self, rss: Array) -> Array:
        """Return the term of −2 log likelihood for a penalised RSS, relative to the null model."""
        if self.noise_variance:
            return (rss - 1) / self.noise_variance
        return self.df * np.log(rss)


class GibbsChains:
    """Markov chains that sample from the prior times the likelihood to some power.

    Every method that takes `power` uses it as that exponent, which is 1 for the posterior.

    Parameters
    ----------
    regression : SparseRegression
        The response and the candidates.
    slot_prior : ndarray of shape (candidate_count + 1,)
        The prior probability that a slot holds each candidate, and last that it is empty.
    chain_count, slot_count : int
        The number of chains, and of slots in each. The slots start as draws from the prior.
    rng : Generator
        The source of all random draws.

    Attributes
    ----------
    slots : ndarray of shape (chain_count, slot_count)
        The index of the candidate in each slot, or `regression.empty_index`.
    alpha : ndarray of shape (chain_count,)
        Each chain's ridge penalty α.
    """

    def __init__(
        self,
        regression: SparseRegression,
        slot_prior: Array,
        chain_count: int,
        slot_count: int,
        rng: Generator,
    ):
        self.regression = regression
        self.rng = rng
        self.slots = rng.choice(len(slot_prior), (chain_count, slot_count), p=slot_prior)
        self.alpha = np.ones(chain_count)
        self._log_prior = np.log(slot_prior, dtype=np.float32)
        # Reused buffers, since allocating for each slot would take a third of the time.
        shape = (chain_count, len(slot_prior))
        self._float64_buffers = np.empty((2, *shape))
        self._float32_buffers = np.empty((2, *shape), np.float32)
        # For each chain and candidate v, the factor by which adding v multiplies det M:
        # α + vᵀv − vᵀBᵀM⁻¹Bv. It is valid only during a sweep.
        self._schur_complements = np.empty(shape)

    def sample_penalties(self, power: float) -> Array:
        """Draw each chain's α given its slots, and return the log likelihoods at the new α."""
        regression = self.regression
        chain_count, slot_count = self.slots.shape
        B = regression.regressors[self.slots]
        gram_eigenvalues, eigenvectors = np.linalg.eigh(B @ B.mT)
        # The eigenvalues of M, of shape (chain_count, penalty_count, slot_count).
        eigenvalues = gram_eigenvalues.clip(0)[:, None] + _PENALTY_GRID[:, None]
        rotated_products = regression.response_products[self.slots][:, None] @ eigenvectors
        rss = (1 - (rotated_products**2 / eigenvalues).sum(2)).clip(_RSS_RTOL)
        log_determinants = np.log(eigenvalues).sum(2) - slot_count * np.log(_PENALTY_GRID)
        log_likelihoods = -(log_determinants + regression.compute_deviance(rss)) / 2
        # The Gumbel-max trick draws from each chain's categorical distribution.
        gumbel_noise = self.rng.gumbel(size=log_likelihoods.shape)
        penalty_indices = (power * log_likelihoods + gumbel_noise).argmax(1)
        self.alpha = _PENALTY_GRID[penalty_indices]
        return log_likelihoods[np.arange(chain_count), penalty_indices]

    def sweep_slots(self, power: float) -> None:
        """Draw each slot, in random order, from its exact conditional over all the candidates."""
        regression = self.regression
        B, M = self._build_normal_equations()
        self._initialize_schur_complements(B, M)
        previous_slot = None
        for slot in self.rng.permutation(self.slots.shape[1]).tolist():
            residuals, rss = self._remove_slot(B, M, slot, previous_slot)
            log_odds = self._compute_log_odds(residuals, rss, power)
            self.slots[:, slot] = self._draw_candidates(log_odds)

            B[:, slot] = regression.regressors[self.slots[:, slot]]
            gram_row = (B @ B[:, slot, :, None])[..., 0]
            M[:, slot] = gram_row
            M[:, :, slot] = gram_row
            M[:, slot, slot] += self.alpha
            previous_slot = slot

    def draw_coefficients(self, power: float) -> Array:
        """Draw the coefficients given the slots and α, with shape (chain_count, slot_count).

        An unknown σ² is replaced by each chain's penalised RSS per degree of freedom.
        """
        regression = self.regression
        _, M = self._build_normal_equations()
        L = np.linalg.cholesky(M)
        b = regression.response_products[self.slots]
        whitened = np.linalg.solve(L, b[..., None])[..., 0]
        variance: Array | float
        if regression.noise_variance:
            variance = regression.noise_variance
        else:
            variance = (1 - sum_row_squares(whitened)).clip(0)[:, None] / regression.df
        whitened += np.sqrt(variance / power) * self.rng.normal(size=whitened.shape)
        return np.linalg.solve(L.mT, whitened[..., None])[..., 0]

    def _build_normal_equations(self) -> tuple[Array, Array]:
        """Return B, of shape (chain_count, slot_count, rank), and M = B Bᵀ + αI."""
        B = self.regression.regressors[self.slots]
        return B, B @ B.mT + self.alpha[:, None, None] * np.eye(B.shape[1])

    def _initialize_schur_complements(self, B: Array, M: Array) -> None:
        """Compute every candidate's Schur complement given all the slots."""
        squared_norms = np.r_[np.ones(self.regression.candidate_count), 0]
        np.add(squared_norms, self.alpha[:, None], out=self._schur_complements)
        directions = np.linalg.inv(np.linalg.cholesky(M)) @ B
        for slot in range(B.shape[1]):
            self._update_schur_complements(directions[:, slot], slot, np.subtract)

    def _update_schur_complements(self, directions: Array, slot: int, operation: np.ufunc) -> None:
        """Add or subtract, by `operation`, the candidates' squared products with `directions`.

        `directions` has shape (chain_count, rank). Chains in which `slot` is empty are skipped,
        since their direction is zero.
        """
        chain_indices = np.flatnonzero(self.slots[:, slot] != self.regression.empty_index)
        squares, complements = self._float64_buffers[:, : len(chain_indices)]
        np.matmul(directions[chain_indices], self.regression.regressors.T, out=squares)
        np.square(squares, out=squares)
        # With mode="clip", `take` writes to its output without an intermediate copy.
        self._schur_complements.take(chain_indices, axis=0, out=complements, mode="clip")
        self._schur_complements[chain_indices] = operation(complements, squares, out=complements)

    def _remove_slot(
        self, B: Array, M: Array, slot: int, previous_slot: int | None
    ) -> tuple[Array, Array]:
        """Return each chain's residual vector and penalised RSS without `slot`.

        This also updates the Schur complements: they exclude `slot`, and include the candidate
        that was just drawn for `previous_slot`. One solve with M serves all three purposes, and
        solving again for each slot keeps rounding errors from accumulating.
        """
        chain_count, slot_count = self.slots.shape
        b = self.regression.response_products[self.slots]
        slot_pair = [slot, previous_slot or 0]
        unit_vectors = np.broadcast_to(
            np.eye(slot_count)[:, slot_pair], (chain_count, slot_count, 2)
        )
        solutions = np.linalg.solve(M, np.dstack([unit_vectors, b]))
        inverse_columns = solutions[..., :2]  # views: the columns of M⁻¹ at the two slots
        coefficients = solutions[..., 2]  # and the ridge coefficients

        # Constrain the coefficient of `slot` to zero.
        multipliers = coefficients[:, slot] / inverse_columns[:, slot, 0]
        coefficients -= inverse_columns[..., 0] * multipliers[:, None]
        # Normalised, a column of M⁻¹ gives the direction that its slot adds to the other slots.
        inverse_columns /= np.sqrt(inverse_columns[:, None, slot_pair, [0, 1]])
        removed_direction, added_direction, fitted = (solutions.mT @ B).swapaxes(0, 1)

        if previous_slot is not None:
            self._update_schur_complements(added_direction, previous_slot, np.subtract)
        self._update_schur_complements(removed_direction, slot, np.add)
        rss = (1 - np.vecdot(coefficients, b)).clip(_RSS_RTOL)
        return self.regression.z - fitted, rss

    def _compute_log_odds(self, residuals: Array, rss: Array, power: float) -> Array:
        """Return the conditional log probabilities of a free slot, up to a constant per chain.

        `residuals` and `rss` are each chain's residual vector and penalised RSS without that slot.
        The result is a reused buffer of shape (chain_count, candidate_count + 1). Single precision
        is used after the last subtraction, when nothing can cancel.
        """
        regression = self.regression
        complements = self._schur_complements
        explained = self._float64_buffers[0]
        log_odds, log_complements = self._float32_buffers
        np.maximum(complements, self.alpha[:, None], out=complements)

        # The fraction of the RSS that each candidate explains, and then the fraction left.
        np.matmul(residuals / np.sqrt(rss)[:, None], regression.regressors.T, out=explained)
        explained *= explained
        explained /= complements
        np.subtract(1, explained, out=log_odds)
        np.maximum(log_odds, _RSS_RTOL, out=log_odds)

        # −2 log likelihood: `SparseRegression.compute_deviance` in place, plus log det M.
        if regression.noise_variance:
            log_odds *= (rss / regression.noise_variance)[:, None]
        else:
            np.log(log_odds, out=log_odds)
            np.multiply(log_odds, regression.df, out=log_odds)
        log_odds += np.log(complements, dtype=np.float32, out=log_complements)

        log_odds *= -float(power) / 2
        log_odds += self._log_prior
        return log_odds

    def _draw_candidates(self, log_odds: Array) -> Array:
        """Draw one column index for each row of `log_odds`, which is overwritten.

        A chunk of columns is drawn first, and then a column in it, as a cumulative sum over all
        the candidates would be slow.
        """
        column_count = log_odds.shape[1]
        log_odds -= log_odds.max(axis=1, keepdims=True)
        np.maximum(log_odds, _MIN_LOG_ODDS, out=log_odds)
        odds = np.exp(log_odds, out=log_odds)
        chunk_starts = np.arange(0, column_count, _SAMPLING_CHUNK_SIZE)
        chunk_odds = np.add.reduceat(odds, chunk_starts, axis=1)
        starts = chunk_starts[self._draw_categorical(chunk_odds)]
        column_indices = starts[:, None] + np.arange(_SAMPLING_CHUNK_SIZE)
        is_valid = column_indices < column_count  # the last chunk may be short
        odds_in_chunk = np.take_along_axis(odds, column_indices % column_count, axis=1) * is_valid
        return starts + self._draw_categorical(odds_in_chunk)

    def _draw_categorical(self, weights: Array) -> Array:
        """Draw one column index for each row, with probabilities proportional to `weights`."""
        cumulative = weights.cumsum(axis=1, dtype=float)
        thresholds = self.rng.random((len(cumulative), 1)) * cumulative[:, -1:]
        return (cumulative < thresholds).sum(1)
