"""The null distribution of the largest of many correlated |t| statistics, by simulation.

It is summarized as an effective number of independent tests m, defined by
P(max |t| > c) = 1 − (1 − P(|t| > c))ᵐ. That number changes slowly with c, so it is estimated at
a few values of c (the *nodes*) and interpolated, and intervals and p-values come from the same
curve. In the tail it comes from importance sampling: P(max |t| > c) is the Bonferroni bound times
the mean of 1 / (the number of statistics that exceed c), conditional on a randomly chosen statistic
(the *pivot*) exceeding c.
"""

from functools import lru_cache

import numpy as np
from scipy import special
lazy from scipy.optimize import brentq

from .. import limits
from ..core.jacobians import require_decomposable
from ..utils.arrays import EPS, TINY, Array, sum_row_squares

# Numerical tolerances
_TAIL_RTOL = 0.012  # Monte Carlo error of the 5% tail, which moves the critical value by 0.004
_EIGENVALUE_ATOL = 1e-7  # a smaller variance is lost in the draws, which are in single precision
_DF_DECIMALS = 6  # degrees of freedom that differ by rounding error share a cache entry
# Statistics are merged if this many random projections fall in the same cell of this width. Their
# correlation is then above 0.995.
_PROJECTION_COUNT = 12
_CELL_WIDTH = 0.25

# Cost thresholds
_BATCH_SIZE = 2048  # draws
_MAX_BATCH_COUNT = 24  # the simulation stops here even if it has not reached `_TAIL_RTOL`
_MAX_UNMERGED_COUNT = 2000  # with more statistics, near duplicates are merged

# Statistical constants
# The nodes: unadjusted p-values at which the effective number of tests is estimated.
_NODE_P_VALUES = 10.0 ** -np.array([0.1, 0.4, 0.8, 1.3, 1.8, 2.3, 2.8, 3.4, 4, 5, 6, 8, 12, 20])
_DISJOINT_P_VALUE = 1e-60  # so far in the tail, two statistics never exceed c together
_STRATUM_COUNT = 128  # equally probable strata of the tail, for the statistic that exceeds c
_MONITORED_ERROR_RATE = 0.05  # the family-wise error rate at which the precision is monitored
_MAX_IMPORTANCE_RATE = 0.5  # larger family-wise error rates come from plain Monte Carlo


def compute_t_tail(t: Array | float, df: Array | float) -> Array:
    """Return P(|T| > |t|), for Student's T with `df` degrees of freedom, which may be infinite."""
    if np.all(np.isinf(df)):
        return 2 * special.ndtr(-np.abs(t))
    return 2 * special.stdtr(df, -np.abs(t))


def compute_t_quantile(p: Array | float, df: Array | float) -> Array:
    """Return the t for which P(|T| > t) = p. This is the inverse of `compute_t_tail`."""
    if np.all(np.isinf(df)):
        return -special.ndtri(p / 2)
    return -special.stdtrit(df, p / 2)


def apply_sidak(p: Array, test_count: Array | float) -> Array:
    """Return the Šidák adjustment 1 − (1 − p) ** test_count, accurately even for tiny p."""
    return -np.expm1(test_count * np.log1p(-np.minimum(p, 1 - EPS / 2)))


def simulate_max_t(factor: Array, independent_variance: Array, df: float) -> MaxTDistribution:
    """Simulate the distribution of max |t|. The seeds are fixed, so the result is deterministic.

    The estimates have the covariance factor @ factor.T + diag(independent_variance), whose diagonal
    must be positive. They share one estimate of σ, which has `df` degrees of freedom.
    """
    sd = np.sqrt(sum_row_squares(factor) + independent_variance)
    independent_sd = np.sqrt(independent_variance) / sd
    correlation_factor = factor / sd[:, None]
    if len(sd) > _MAX_UNMERGED_COUNT:
        rows = _select_distinct_statistics(correlation_factor, independent_sd)
        independent_sd = independent_sd[rows]
        correlation_factor = correlation_factor[rows]
    require_decomposable(min(correlation_factor.shape))
    table = np.column_stack([independent_sd, _compute_canonical_factor(correlation_factor)])
    return _simulate_cached(table.astype(np.float32).tobytes(), len(table), round(df, _DF_DECIMALS))


def _select_distinct_statistics(factor: Array, independent_sd: Array) -> Array:
    """Return one index for each set of nearly identical statistics, such as grid neighbors.

    The statistics have the correlation matrix factor @ factor.T + diag(independent_sd²).
    """
    directions = np.random.default_rng(0).normal(size=(factor.shape[1], _PROJECTION_COUNT))
    cells = np.floor(factor @ directions / _CELL_WIDTH)
    # A statistic with an appreciable independent part gets a unique code, and is never merged.
    unique_codes = np.arange(1, len(factor) + 1) * (independent_sd > _CELL_WIDTH / 10)
    _, first_indices = np.unique(np.column_stack([cells, unique_codes]), axis=0, return_index=True)
    return np.sort(first_indices)


def _compute_canonical_factor(factor: Array) -> Array:
    """Return the principal components of factor @ factor.T, as a factor of the same matrix.

    It has few columns, and their order and signs do not depend on which factor was passed, so the
    simulated draws do not either.
    """
    if factor.shape[0] < factor.shape[1]:
        eigenvalues, eigenvectors = np.linalg.eigh(factor @ factor.T)
        components = eigenvectors * np.sqrt(eigenvalues.clip(0))
    else:
        eigenvalues, eigenvectors = np.linalg.eigh(factor.T @ factor)
        components = factor @ eigenvectors
    components = components[:, eigenvalues > _EIGENVALUE_ATOL][:, ::-1]
    sign_reference = np.sin(np.arange(len(components)) + 1.0)  # an arbitrary fixed direction
    return components * np.copysign(1, sign_reference @ components)


@lru_cache(maxsize=4)  # other levels, and other responses on the same X, often share a correlation
def _simulate_cached(table_bytes: bytes, test_count: int, df: float) -> MaxTDistribution:
    """Simulate from the float32 array [independent_sd, factor], passed as hashable bytes."""
    table = np.frombuffer(table_bytes, dtype=np.float32).reshape(test_count, -1)
    return MaxTDistribution(factor=table[:, 1:], independent_sd=table[:, 0], df=df)


class MaxTDistribution:
    """The distribution of max |t|. The constructor runs the simulation.

    Parameters
    ----------
    factor : ndarray of shape (test_count, rank)
        The statistics have the correlation matrix factor @ factor.T + diag(independent_sd²).
    independent_sd : ndarray of shape (test_count,)
        The standard deviation of the part of each statistic that is independent of all others.
    df : float
        The degrees of freedom of their common estimate of σ; infinite if σ is known.
    """

    def __init__(self, factor: Array, independent_sd: Array, df: float):
        self.factor = factor
        self.independent_sd = independent_sd
        self.df = df
        self.test_count = len(factor)
        if self.test_count > 1:
            effective_counts = self._simulate_effective_counts()
        else:
            effective_counts = np.ones(len(_NODE_P_VALUES))
        effective_counts = np.r_[effective_counts, self.test_count]  # at `_DISJOINT_P_VALUE`
        self._log_effective_counts = np.log(effective_counts.clip(1, self.test_count))

    def adjust_p_values(self, p_values: Array) -> Array:
        """Convert unadjusted p-values to family-wise ones."""
        log_counts = np.interp(
            -np.log(np.maximum(p_values, TINY)),
            -np.log(np.r_[_NODE_P_VALUES, _DISJOINT_P_VALUE]),
            self._log_effective_counts,
        )
        return apply_sidak(p_values, np.exp(log_counts))

    def compute_per_comparison_alpha(self, alpha: float) -> float:
        """Return the unadjusted p-value whose family-wise p-value is `alpha`."""

        def compute_excess(log_p_value: float) -> Array:
            return self.adjust_p_values(np.asarray(np.exp(log_p_value))) - alpha

        lower = np.log(alpha / self.test_count / 2)
        upper = np.log((1 + alpha) / 2)
        return float(np.exp(brentq(compute_excess, lower, upper)))

    def _simulate_effective_counts(self) -> Array:
        """Return the effective number of independent tests at each node."""
        node_indices = np.arange(len(_NODE_P_VALUES))
        critical_values = compute_t_quantile(_NODE_P_VALUES, self.df)
        stratum_midpoints = (np.arange(_STRATUM_COUNT) + 0.5) / _STRATUM_COUNT
        tail_values = compute_t_quantile(np.outer(_NODE_P_VALUES, stratum_midpoints), self.df)
        batch_maxima: list[Array] = []
        inverse_counts: list[list[Array]] = [[] for _ in node_indices]  # by node, then by batch
        active_nodes = node_indices
        for seed in range(_MAX_BATCH_COUNT):
            new_maxima, exceedance_counts = self._simulate_batch(
                seed, critical_values[active_nodes], tail_values[active_nodes]
            )
            batch_maxima.append(new_maxima)
            for node, counts in zip(active_nodes, exceedance_counts, strict=True):
                inverse_counts[node].append(1 / counts)
            maxima = np.concatenate(batch_maxima)
            plain_rates = (maxima[:, None] > critical_values).mean(axis=0)
            monitored_node = int(
                np.argmin(np.abs(np.log((plain_rates + EPS) / _MONITORED_ERROR_RATE)))
            )
            sample = np.concatenate(inverse_counts[monitored_node])
            if sample.std() / sample.mean() < _TAIL_RTOL * np.sqrt(len(sample)):
                break
            # Further draws go only to the nodes that determine the usual confidence levels.
            is_active = (plain_rates < _MAX_IMPORTANCE_RATE) & (node_indices <= monitored_node + 2)
            active_nodes = np.flatnonzero(is_active)

        mean_inverse_counts = [np.concatenate(batches).mean() for batches in inverse_counts]
        importance_rates = self.test_count * _NODE_P_VALUES * mean_inverse_counts
        family_rates = np.where(  # clipped below 1, where the effective number is infinite
            plain_rates < _MAX_IMPORTANCE_RATE,
            importance_rates.clip(max=0.99),
            plain_rates.clip(max=1 - 0.5 / len(maxima)),
        )
        return np.log1p(-family_rates) / np.log1p(-_NODE_P_VALUES)

    def _simulate_batch(
        self, seed: int, critical_values: Array, tail_values: Array
    ) -> tuple[Array, Array]:
        """Draw one batch, both unconditionally and conditional on a pivot statistic exceeding c.

        Parameters
        ----------
        seed : int
            The seed of this batch.
        critical_values : ndarray of shape (node_count,)
            The value of c at each node to simulate.
        tail_values : ndarray of shape (node_count, _STRATUM_COUNT)
            Stratified values of |t| above each c, for the pivot.

        Returns
        -------
        maxima : ndarray of shape (_BATCH_SIZE,)
            max |t| in the unconditional draws.
        exceedance_counts : ndarray of shape (node_count, _BATCH_SIZE)
            The number of statistics above c in the conditional draws, including the pivot.
        """
        rng = np.random.default_rng(seed)
        df = self.df
        factor = self.factor
        # The pivots are a stratified sample of the statistics.
        stratified_draws = rng.permutation(_BATCH_SIZE) + rng.random(_BATCH_SIZE)
        pivot_indices = (stratified_draws * self.test_count // _BATCH_SIZE).astype(int)
        pivot_t = tail_values[:, np.arange(_BATCH_SIZE) % _STRATUM_COUNT]
        if np.isfinite(df):  # conditioning on a large t makes a small estimate of σ more likely
            sigmas = np.sqrt(rng.chisquare(df, _BATCH_SIZE) / df)
            conditional_sigmas = np.sqrt(rng.chisquare(df + 1, _BATCH_SIZE) / (df + pivot_t**2))
        else:
            sigmas = np.ones(_BATCH_SIZE)
            conditional_sigmas = np.ones_like(pivot_t)

        # A normal vector is conditioned on its pivot by adding correlation × the pivot's shift.
        normals = rng.standard_normal((factor.shape[1], _BATCH_SIZE), dtype=np.float32)
        pivot_factors = factor[pivot_indices].T
        pivot_shared = np.einsum("ij,ij->j", pivot_factors, normals)
        pivot_normals = rng.standard_normal(_BATCH_SIZE, dtype=np.float32)
        pivot_independent = pivot_normals * self.independent_sd[pivot_indices]
        shifts = (pivot_t * conditional_sigmas - pivot_shared - pivot_independent).astype(
            np.float32
        )
        thresholds = (critical_values[:, None] * conditional_sigmas).astype(np.float32)

        maxima = np.zeros(_BATCH_SIZE)
        exceedance_counts = np.ones((len(critical_values), _BATCH_SIZE))
        for rows in limits.split_rows(self.test_count, 2 * _BATCH_SIZE):
            Z = factor[rows] @ normals
            correlations = factor[rows] @ pivot_factors
            if self.independent_sd.any():
                Z += self.independent_sd[rows, None] * rng.standard_normal(Z.shape, np.float32)
            maxima = np.maximum(maxima, np.abs(Z).max(axis=0))
            # The counts start at 1 for the pivot, so it is excluded here.
            has_pivot = (rows.start <= pivot_indices) & (pivot_indices < rows.stop)
            pivot_entries = (pivot_indices[has_pivot] - rows.start, has_pivot)
            Z[pivot_entries] = 0
            correlations[pivot_entries] = 0
            for counts, shift, threshold in zip(exceedance_counts, shifts, thresholds, strict=True):
                conditional = correlations * shift
                conditional += Z
                np.abs(conditional, out=conditional)
                # The narrowest integer type that holds the number of rows is the fastest.
                counts += (conditional > threshold).sum(axis=0, dtype=np.min_scalar_type(len(Z)))
        return maxima / sigmas, exceedance_counts
