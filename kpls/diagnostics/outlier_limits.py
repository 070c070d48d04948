"""Control limits for outliers: Hotelling's T² and Q, novelty, and residuals of the response.

T² is the squared Mahalanobis distance of a row's component scores. Q is the squared norm of the
part of the row that the components leave unexplained. Novelty is the posterior variance of a
Gaussian process at a row, over the noise variance σ². A limit here is the threshold above which a
row is flagged, and `level`, such as 0.95, is the probability that a typical row is within it.
The classes here hold only arrays and functions of X, so that they can be stored with a model.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ..core.data import Data
from ..covariance.dependence import RowDependence
from ..inference.max_t import compute_t_quantile
from ..utils.arrays import CANCELLATION_RTOL, TINY, Array

# Numerical tolerances
_LIMIT_RTOL = 1e-8  # keeps rounding from flagging rows that all tie at a limit

#: The variables of an outlier table by name: arrays with an entry for each row, or scalar limits.
type OutlierColumns = dict[str, Any]


def _exceeds_limit(statistic: Array, limit: Array | float) -> Array:
    return statistic > limit * (1 + _LIMIT_RTOL)


def compute_bessel_ratio(row_count: int, effective_count: float) -> float:
    """Return the factor that changes Bessel's correction from `row_count` to `effective_count`."""
    return (1 - 1 / row_count) / (1 - 1 / effective_count)


def compute_t2_limit(n: float, component_count: int, level: float, is_new_row: bool) -> float:
    """Return the `level` quantile of T², for a covariance estimated from `n` independent rows.

    T² has a scaled F distribution for a new row, and a scaled beta distribution for a training row.
    """
    if component_count == 0:
        return 0.0
    residual_df = n - component_count
    if is_new_row:
        f_quantile = special.fdtri(component_count, residual_df, level)
        return float(component_count * (n**2 - 1) / (n * residual_df) * f_quantile)
    beta_quantile = 1.0
    if residual_df > 1:
        beta_quantile = special.betaincinv(component_count / 2, (residual_df - 1) / 2, level)
    return float((n - 1) ** 2 / n * beta_quantile)


@dataclass(frozen=True)
class ComponentLimits:
    """The limits of T² and Q. Q is taken to be a scaled χ² with its mean and variance (Box, 1954).

    Attributes
    ----------
    row_count : float
        The effective number of independent training rows.
    component_count : int
        The number of components in T².
    is_new_row : bool
        Whether the limits are for new rows, and not for the training rows.
    q_mean, q_df : float
        The mean of Q, and the degrees of freedom of its χ²; infinite if Q does not vary.
    """

    row_count: float
    component_count: int
    is_new_row: bool
    q_mean: float
    q_df: float

    @classmethod
    def from_q_sample(
        cls,
        row_count: float,
        component_count: int,
        q: Array,
        dependence: RowDependence,
        is_new_row: bool,
    ) -> ComponentLimits:
        """Build the limits from the moments of `q`, a sample of Q whose rows have `dependence`.

        The other arguments become the attributes of the same names.
        """
        mean = float(q.mean())
        if np.ptp(q) <= CANCELLATION_RTOL * mean:
            return cls(row_count, component_count, is_new_row, mean, q_df=np.inf)
        correction = compute_bessel_ratio(len(q), dependence.count_effective_rows(q[:, None]))
        df = 2 / (float(np.var(q / mean, ddof=1)) * correction)
        return cls(row_count, component_count, is_new_row, mean, df)

    def _compute_limits(self, level: float) -> tuple[float, float]:
        """Return the `level` quantiles of T² and of Q."""
        t2_limit = compute_t2_limit(self.row_count, self.component_count, level, self.is_new_row)
        q_ratio = 1 if np.isinf(self.q_df) else special.chdtri(self.q_df, 1 - level) / self.q_df
        return t2_limit, self.q_mean * q_ratio

    def __call__(self, statistics: OutlierColumns, level: float) -> OutlierColumns:
        """Return `statistics`, which has "t2" and "q", with their limits and flags added.

        The combined flag "outlier" uses strict limits, with Šidák's correction for the two tests.
        """
        t2 = statistics["t2"]
        q = statistics["q"]
        test_count = max((self.component_count > 0) + (self.q_mean > 0), 1)
        t2_limit, q_limit = self._compute_limits(level)
        t2_strict_limit, q_strict_limit = self._compute_limits(level ** (1 / test_count))
        return statistics | {
            "t2_limit": t2_limit,
            "q_limit": q_limit,
            "t2_outlier": _exceeds_limit(t2, t2_limit),
            "q_outlier": _exceeds_limit(q, q_limit),
            "t2_strict_limit": t2_strict_limit,
            "q_strict_limit": q_strict_limit,
            "outlier": _exceeds_limit(t2, t2_strict_limit) | _exceeds_limit(q, q_strict_limit),
        }


@dataclass(frozen=True, eq=False)
class NoveltyLimit:
    """The limit of novelty, which is the posterior variance of the function at a row over σ².

    It is an empirical quantile of `held_out_values`: the novelty of some training rows, each
    computed without that row and its group.
    """

    held_out_values: Array

    @classmethod
    def from_held_out(cls, novelty: Array, dependence: RowDependence) -> NoveltyLimit:
        """Build the limit from the held-out `novelty` of rows that have `dependence`.

        It keeps one order statistic of `novelty` for each effectively independent row.
        """
        if dependence.is_independent:
            return cls(novelty)
        count = round(dependence.count_effective_rows(np.log(novelty.clip(TINY))[:, None]))
        if count == len(novelty):
            return cls(novelty)
        ranks = np.ceil(np.arange(1, count + 1) * len(novelty) / count).astype(int)
        return cls(np.sort(novelty)[ranks - 1])

    def __call__(self, statistics: OutlierColumns, level: float) -> OutlierColumns:
        """Return `statistics`, which has "novelty", with its limit and flag added."""
        # The rank ⌈level (m + 1)⌉ among m values bounds a new one with probability `level`.
        probability = min(level * (1 + 1 / len(self.held_out_values)), 1)
        limit = float(np.quantile(self.held_out_values, probability, method="inverted_cdf"))
        return statistics | {
            "outlier": _exceeds_limit(statistics["novelty"], limit),
            "novelty_limit": limit,
        }


@dataclass(frozen=True, eq=False)
class ResponseOutlierTest:
    """Rosner's (1983) test for wrong values of y, in which large residuals cannot mask each other.

    Attributes
    ----------
    residuals : ndarray of shape (n,)
        The held-out residuals; NaN for a row that no fold holds out.
    residual_scales : ndarray of shape (n,)
        The standard deviations of `residuals`, up to a common factor.
    unit_count : int
        The number of independent measurements of y.
    min_residual : float
        The floor on the root mean square of the scaled residuals, which is their rounding error.
    max_outlier_fraction : float
        The largest fraction of the residuals that can be flagged.
    tested_rows : ndarray, optional
        The indices of the rows that determine the limit: one from each set of replicates. By
        default all rows do.
    """

    residuals: Array
    residual_scales: Array
    unit_count: int
    min_residual: float
    max_outlier_fraction: float
    tested_rows: Array | None = None

    def __call__(self, level: float) -> OutlierColumns:
        """Return each row's residual, limit and flag, at the familywise error rate 1 − `level`."""
        magnitudes = np.abs(self.residuals) / self.residual_scales
        if self.tested_rows is not None:
            magnitudes = magnitudes[self.tested_rows]
        magnitudes = np.sort(magnitudes[~np.isnan(magnitudes)])
        count = len(magnitudes)
        df = max(min(self.unit_count, count) - 2, 1)
        critical_value = compute_t_quantile((1 - level) / count, df)

        # Compare each magnitude with the root mean square of the smaller ones. The smallest
        # candidate that exceeds its limit, or else the largest, sets the limit for all rows.
        running_rms = np.sqrt(np.cumsum(magnitudes**2) / np.arange(1, count + 1))
        limits = critical_value * np.r_[np.inf, running_rms[:-1]].clip(self.min_residual)
        first_candidate = count - max(int(self.max_outlier_fraction * count), 1)
        is_significant = _exceeds_limit(magnitudes, limits)[first_candidate:]
        limit_index = first_candidate + is_significant.argmax() if is_significant.any() else -1
        row_limits = limits[limit_index] * self.residual_scales
        return {
            "y_residual": self.residuals,
            "y_limit": row_limits,
            "y_outlier": _exceeds_limit(np.abs(self.residuals), row_limits),
        }


@dataclass(frozen=True, eq=False)
class NewRowTest:
    """The test of new rows: `statistic` maps X to T² and Q, or to novelty, for the `limits`."""

    statistic: Callable[[Array], OutlierColumns]
    limits: ComponentLimits | NoveltyLimit

    def __call__(self, data: Data, level: float) -> OutlierColumns:
        """Return the statistics, limits and flags of the rows of `data`."""
        return self.limits(evaluate_statistic(self.statistic, data), level)


@dataclass(frozen=True, eq=False)
class TrainingRowTest:
    """The tests of the training rows, in both X and y.

    Attributes
    ----------
    statistics : dict
        T² and Q, or the held-out novelty, of each row.
    limits : ComponentLimits, NoveltyLimit or None
        Their limits. None if the method has no model of X.
    response_test : ResponseOutlierTest
        The test of y.
    """

    statistics: OutlierColumns
    limits: ComponentLimits | NoveltyLimit | None
    response_test: ResponseOutlierTest

    def flag_inputs(self, level: float) -> OutlierColumns:
        """Return the statistics, limits and flags of X alone; empty without `limits`."""
        return self.limits(self.statistics, level) if self.limits else {}

    def __call__(self, level: float) -> OutlierColumns:
        """Return the variables of both tests and, last, "outlier" for a row that fails either."""
        columns = self.flag_inputs(level) | self.response_test(level)
        is_input_outlier = columns.pop("outlier", False)
        return columns | {"outlier": is_input_outlier | columns["y_outlier"]}


def evaluate_statistic(statistic: Callable[[Array], OutlierColumns], data: Data) -> OutlierColumns:
    """Apply `statistic` to each chunk of the rows of `data`, and concatenate the results."""
    chunk_results = [statistic(X) for _, X in data.iter_blocks()]
    return {
        name: np.concatenate([result[name] for result in chunk_results])
        for name in chunk_results[0]
    }
