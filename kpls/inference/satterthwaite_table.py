"""Interpolation of Satterthwaite degrees of freedom, for large numbers of predictions."""

from dataclasses import dataclass

import numpy as np

from ..core.jacobians import Jacobian
from ..covariance.structures import CovarianceStructure
from ..utils.arrays import TINY, Array

# Numerical tolerances
_LOG_NORM_DECIMALS = 2  # norms that are equal up to rounding error must give one knot

# Cost thresholds
MAX_KNOT_COUNT = 24  # predictions whose degrees of freedom are computed exactly for a table


@dataclass(frozen=True, eq=False)
class SatterthwaiteTable:
    """The degrees of freedom of a prediction's variance, as a function of its Jacobian's norm.

    The exact df costs O(n) for each prediction. It decreases as the prediction depends on fewer
    observations, which also increases the norm of its row of the Jacobian. So each knot (a point of
    the table) holds the minimum exact df over the knots whose norms are no larger.
    """

    log_norms: Array  # (knot_count,), increasing
    df: Array  # (knot_count,), non-increasing

    @classmethod
    def from_jacobian(cls, noise: CovarianceStructure, jacobian: Jacobian) -> SatterthwaiteTable:
        """Tabulate the exact df under the error covariance `noise`, at some rows of `jacobian`.

        The rows are geometrically spaced in rank, and so are densest among the largest norms.
        """
        log_norms = _compute_log_norms(jacobian)
        ranks_from_largest = np.geomspace(jacobian.shape[0], 1, MAX_KNOT_COUNT).astype(int)
        row_indices = np.argsort(log_norms)[-np.unique(ranks_from_largest)[::-1]]
        df = np.minimum.accumulate(noise.compute_df(jacobian.select_rows(row_indices)))
        knots = log_norms[row_indices].round(_LOG_NORM_DECIMALS)
        is_last_of_ties = np.r_[np.diff(knots) > 0, True]
        return cls(knots[is_last_of_ties], df[is_last_of_ties])

    def __call__(self, jacobian: Jacobian) -> Array:
        """Return the interpolated degrees of freedom for each row of `jacobian`."""
        return np.interp(_compute_log_norms(jacobian), self.log_norms, self.df)


def _compute_log_norms(jacobian: Jacobian) -> Array:
    return np.log(jacobian.row_norms() + TINY)
