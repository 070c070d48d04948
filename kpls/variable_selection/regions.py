"""Regions, which are sets of columns that contain a true effect, and their posterior error rates.

Each posterior *draw* is a sparse linear model with a fixed number of *slots*. A slot is empty or
holds one *effect*: a column, or a range of adjacent columns that share a nonzero coefficient. A
*position* is an index into `draws.columns`, which holds the indices in X of the candidate columns.
`draws.first` and `draws.last`, of shape (draw_count, slot_count), are the first and last position
of each effect, inclusive, or −1 for an empty slot.

A *miss* of a set of columns is a draw in which the set contains no effect. `level` is the required
probability, such as 0.95, that every selected region contains an effect in the same draw.
"""

from dataclasses import dataclass

import numpy as np

from ..utils.arrays import TIE_RTOL, Array
from .annealing import PosteriorDraws

# Statistical constants
# Lagrange multipliers, tried in order: the loss in a region's score per unit of miss probability.
MISS_PENALTIES = np.r_[0, np.geomspace(1, 5000, 47)]


@dataclass(frozen=True, eq=False)
class Region:
    """A set of columns of which at least one has a true effect.

    Attributes
    ----------
    columns : ndarray
        The indices of the columns in X.
    probability : float
        The posterior probability that the set contains a true effect or, for least squares,
        1 − the adjusted p-value.
    sign : int
        The sign of the sum of its scaled coefficients, or 0 if the sign is uncertain.
    """

    columns: Array
    probability: float
    sign: int


def build_region(
    draws: PosteriorDraws, positions: Array, has_effect: Array, level: float
) -> Region:
    """Build the region of the columns ``draws.columns[positions]``; `positions` must be sorted.

    `has_effect`, of shape (draw_count,), marks the draws in which the region contains an effect.
    The sign is reported if a fraction `level` of the draws agree on it.
    """
    # The number of the region's columns in each effect, of shape (draw_count, slot_count).
    overlap_ends = np.searchsorted(positions, draws.last, side="right")
    overlap_sizes = overlap_ends - np.searchsorted(positions, draws.first)
    coefficient_sums = np.vecdot(draws.coefficients, overlap_sizes)
    is_positive = np.mean(coefficient_sums > 0) >= level
    is_negative = np.mean(coefficient_sums < 0) >= level
    probability = has_effect.sum() / (len(has_effect) + 1)
    return Region(draws.columns[positions], probability, int(is_positive) - int(is_negative))


def count_allowed_misses(draw_count: int, level: float) -> int:
    """Return the most misses that `level` allows in `draw_count` draws; −1 if they are too few.

    As in a Monte Carlo p-value, one more draw is counted as a miss, so no region is ever certain.
    """
    return int((1 - level) * (draw_count + 1) + TIE_RTOL) - 1


def score_region_sizes(sizes: Array, column_count: int) -> Array:
    """Return the utility of regions that have `sizes` of the `column_count` candidate columns.

    Smaller regions locate an effect more precisely, and so score higher.
    """
    return 1 + np.log(column_count / sizes)


def compute_error_rates(has_effect: Array, error: str) -> Array:
    """Return the lowest posterior error rate at which each set of columns is selected.

    Sets are selected in decreasing order of their posterior probability.

    Parameters
    ----------
    has_effect : ndarray of bool, of shape (set_count, draw_count)
        Whether each set contains an effect in each draw.
    error : {"fwer", "fdr"}
        "fwer" is the probability that any selected set has no effect, and "fdr" the expected
        fraction of the selected sets that have none.
    """
    set_count, draw_count = has_effect.shape
    order = np.argsort(-has_effect.sum(axis=1), kind="stable")
    if error == "fwer":
        joint_counts = np.logical_and.accumulate(has_effect[order]).sum(axis=1)
        rates = 1 - joint_counts / (draw_count + 1)
    else:
        miss_probabilities = 1 - has_effect[order].sum(axis=1) / (draw_count + 1)
        rates = np.cumsum(miss_probabilities) / np.arange(1, set_count + 1)
    return rates[np.argsort(order)]
