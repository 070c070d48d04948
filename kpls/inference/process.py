"""A Gaussian process in factored form, which can be evaluated at new rows and stored."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .. import limits
from ..core.predictor import FeatureMap
from ..utils.arrays import CANCELLATION_RTOL, Array
from .estimates import Estimates


class CovarianceFactor(Protocol):
    """A map from X to a matrix F that contributes F Fᵀ to the covariance at the rows of X."""

    def __call__(self, X: Array) -> Array:
        """Return F, with a row for each row of X."""

    def sum_squares(self, X: Array) -> Array:
        """Return the diagonal of F Fᵀ."""


class PriorKernel(Protocol):
    """The covariance function of a prior, of which only the diagonal is needed."""

    def compute_variances(self, X: Array) -> Array:
        """Return k(x, x) for each row x of X."""


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """A finite-rank Gaussian process, plus the part of a prior that its basis does not span.

    The unspanned part is treated as independent between rows, and has the variance
    ``prior_scale * (prior.compute_variances(X) - spanned.sum_squares(X))``.

    Attributes
    ----------
    mean : callable
        Maps X to the mean, of shape (len(X), 1).
    factors : tuple of CovarianceFactor
        The terms of the finite-rank covariance.
    prior : PriorKernel
        The prior covariance, at unit scale.
    spanned : CovarianceFactor
        The part of `prior` that the basis spans.
    prior_scale : float
        The prior variance τ², which multiplies `prior` and `spanned`.
    """

    mean: FeatureMap
    factors: tuple[CovarianceFactor, ...]
    prior: PriorKernel
    spanned: CovarianceFactor
    prior_scale: float

    def estimate(self, X: Array, df: float) -> Estimates:
        """Return the mean and the covariance at the rows of X, with `df` degrees of freedom."""
        unspanned = subtract_variances(self.prior.compute_variances(X), self.spanned.sum_squares(X))
        independent_variance = self.prior_scale * unspanned
        variances = independent_variance + sum(factor.sum_squares(X) for factor in self.factors)

        def build_factor() -> Array:
            column_count = sum(factor(X[:1]).shape[1] for factor in self.factors)
            require_band_memory(len(X), column_count)
            return np.hstack([factor(X) for factor in self.factors])

        return Estimates(
            value=self.mean(X)[:, 0],
            se=np.sqrt(variances),
            build_factor=build_factor,
            df_source=df,
            is_tested=np.ones(len(X), bool),
            independent_variance=independent_variance,
        )


def subtract_variances(total: Array, part: Array) -> Array:
    """Return total − part, or zero where the difference is negative or only cancellation error."""
    remainder = total - part
    return np.where(remainder > CANCELLATION_RTOL * part, remainder, 0)


def require_band_memory(point_count: int, column_count: int) -> None:
    """Raise `TooLargeError` if a simultaneous band at `point_count` rows exceeds the memory limit.

    The band is simulated from a covariance factor of shape (point_count, column_count).
    """
    limits.require_memory(
        point_count * column_count,
        f"A simultaneous band at {point_count:,} points",
        "Use fewer points.",
    )
