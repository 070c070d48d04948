"""Regions by least squares: max-t tests of single columns, and F-tests of collinear sets.

A *region* is a set of columns of which at least one has a nonzero true coefficient. "Exact" means
that the tests come from least squares, with no prior and no posterior sampling.
"""

import numpy as np
lazy from scipy.sparse.csgraph import connected_components

from ..inference.intervals import compute_intervals
from ..inference.least_squares import LeastSquares
from ..utils.arrays import TIE_RTOL, Array
from .regions import Region

# Statistical constants
# Both are heuristics.
_MIN_COLLINEAR_VIF = 50  # a column with a larger variance inflation factor may join a collinear set
_MIN_ESTIMATE_CORRELATION = 0.5  # in absolute value, for two such columns to be in the same set


def find_exact_regions(least_squares: LeastSquares, level: float) -> list[Region]:
    """Return the significant columns and collinear sets, in order of their first column.

    The familywise error rate 1 − `level` is split between the columns and the sets in proportion
    to their numbers. A set is reported only if none of its columns is significant alone.
    """
    alpha = 1 - level
    collinear_sets = find_collinear_sets(least_squares)
    slopes = least_squares.estimate_coefficients().take(slice(1, None))
    column_count = int(np.sum(slopes.is_tested & least_squares.is_varying))
    test_count = max(column_count + len(collinear_sets), 1)

    max_t_p_values = compute_intervals(slopes, level, "max-t")[0]["p_value"]
    column_p_values = max_t_p_values * test_count / max(column_count, 1)
    is_significant = column_p_values < alpha
    regions = [
        Region(np.array([j]), 1 - column_p_values[j], int(np.sign(slopes.value[j])))
        for j in np.flatnonzero(is_significant)
    ]
    set_p_values = least_squares.compute_f_tests(collinear_sets) * test_count
    for column_indices, p_value in zip(collinear_sets, set_p_values, strict=True):
        if p_value < alpha and not is_significant[column_indices].any():
            sign = _estimate_sum_sign(least_squares, column_indices, alpha / test_count)
            regions.append(Region(column_indices, 1 - p_value, sign))
    return sorted(regions, key=lambda region: region.columns[0])


def find_collinear_sets(least_squares: LeastSquares) -> list[Array]:
    """Return sets of two or more column indices whose coefficients are hard to separate.

    They are the connected components of the graph that links columns with a high variance
    inflation factor if their estimates are strongly correlated.
    """
    is_inflated = least_squares.variance_inflation > _MIN_COLLINEAR_VIF
    column_indices = np.flatnonzero(least_squares.is_varying & is_inflated)
    if not column_indices.size:
        return []
    V = least_squares.V[column_indices]
    s, _ = least_squares.basis.right_factors
    # The variance is unbounded in the null space of X, so that gets a very large weight.
    null_projection = np.eye(len(V)) - V @ V.T
    null_covariance = null_projection * (np.abs(null_projection) > TIE_RTOL) / TIE_RTOL
    covariance = V * (s[-1] / s) ** 2 @ V.T + null_covariance
    sd = np.sqrt(covariance.diagonal())
    is_linked = np.abs(covariance) > _MIN_ESTIMATE_CORRELATION * np.outer(sd, sd)
    component_count, component_codes = connected_components(is_linked)
    components = [column_indices[component_codes == code] for code in range(component_count)]
    return [component for component in components if len(component) > 1]


def _estimate_sum_sign(least_squares: LeastSquares, column_indices: Array, alpha: float) -> int:
    """Return the sign of the sum of the scaled columns' coefficients at `column_indices`.

    It is 0 unless the sum's interval at level 1 − `alpha` excludes zero.
    """
    contrast = np.zeros((1, len(least_squares.is_varying) + 1))  # the first entry is the intercept
    contrast[0, column_indices + 1] = 1 / least_squares.basis.scaling.multiplier[column_indices]
    estimate = least_squares.estimate_coefficients(contrast)
    interval, _ = compute_intervals(estimate, 1 - alpha, "none")
    return int(interval["lower"][0] > 0) - int(interval["upper"][0] < 0)
