"""Regions of unordered columns: sets of correlated columns that substitute for each other.

Each posterior draw is a sparse model, whose *effects* are the single columns that it includes. A
*miss* of a set is a draw in which the set contains no effect. *Positions* are indices into
`draws.columns`, which holds the indices in X of the candidate columns.
"""

from typing import NamedTuple

import numpy as np

from ..utils.arrays import Array
from .annealing import PosteriorDraws
from .regions import MISS_PENALTIES, Region, build_region, count_allowed_misses, score_region_sizes

# Statistical constants
# All are heuristics.
_MIN_START_PROBABILITY = 0.05  # a column with a lower inclusion probability starts no set
_MIN_CORRELATION = 0.5  # in absolute value, between any two columns of a set
# A column joins a set only if the set misses at least this fraction of the draws that include it.
_MIN_SUBSTITUTION_FRACTION = 0.5


class _NestedSets(NamedTuple):
    """A set of columns in the order in which it grew. Each prefix is a candidate region.

    Attributes
    ----------
    positions : ndarray of shape (member_count,)
        The position of each member.
    has_effect : ndarray of bool, of shape (member_count, draw_count)
        Row i marks the draws that include any of the first i + 1 members.
    """

    positions: Array
    has_effect: Array


def find_correlated_sets(draws: PosteriorDraws, Z: Array, level: float) -> list[Region]:
    """Return disjoint sets that all contain an effect in a fraction `level` of the draws.

    ZᵀZ is the correlation matrix of the columns of X. Each set is cut to the prefix that maximises
    a score that favours small sets, minus a penalty on its miss probability. The penalty rises
    until the sets jointly reach `level`. If no penalty achieves this, return no sets.
    """
    max_miss_count = count_allowed_misses(draws.draw_count, level)
    grown_sets = _grow_disjoint_sets(draws, Z, max_miss_count)
    for penalty in MISS_PENALTIES:
        chosen = []
        for positions, has_effect in grown_sets:
            miss_counts = np.sum(~has_effect, axis=1)
            scores = score_region_sizes(np.arange(len(positions)) + 1, len(draws.columns))
            scores -= penalty * miss_counts / draws.draw_count
            scores *= miss_counts <= max_miss_count
            best = scores.argmax()
            if scores[best] > 0:
                chosen.append((positions[: best + 1], has_effect[best]))
        all_have_effect = np.all([has_effect for _, has_effect in chosen], axis=0)
        if np.sum(~all_have_effect) <= max_miss_count:
            return [
                build_region(draws, np.sort(positions), has_effect, level)
                for positions, has_effect in chosen
            ]
    return []


def _grow_disjoint_sets(draws: PosteriorDraws, Z: Array, max_miss_count: int) -> list[_NestedSets]:
    """Grow a set from each unused column, most probable first.

    ZᵀZ is the correlation matrix of the columns of X. A set that ends with more than
    `max_miss_count` misses is discarded, and its columns are available again.
    """
    column_count = len(draws.columns)
    inclusion_counts = np.bincount(draws.first[draws.first >= 0], minlength=column_count)
    probabilities = inclusion_counts / draws.draw_count
    # The positions that occur in any draw, most probable first.
    ranking = np.argsort(-probabilities, kind="stable")[: np.count_nonzero(probabilities)]
    # The extra row absorbs the index −1 of empty slots.
    is_included = np.zeros((column_count + 1, draws.draw_count), dtype=bool)
    is_included[draws.first, np.arange(draws.draw_count)[:, None]] = True
    is_included = is_included[ranking]
    Z = Z[:, draws.columns[ranking]]

    is_unused = np.ones(len(ranking), dtype=bool)
    grown_sets = []
    for start in np.flatnonzero(probabilities[ranking] >= _MIN_START_PROBABILITY).tolist():
        if not is_unused[start]:
            continue
        members = _grow_set(start, is_included, Z, is_unused)
        has_effect = np.logical_or.accumulate(is_included[members])
        if np.sum(~has_effect[-1]) <= max_miss_count:
            is_unused[members] = False
            grown_sets.append(_NestedSets(ranking[members], has_effect))
    return grown_sets


def _grow_set(start: int, is_included: Array, Z: Array, is_unused: Array) -> list[int]:
    """From column `start`, keep adding the correlated column that covers the most missed draws.

    `is_included`, of shape (column_count, draw_count), marks the draws that include each column.
    ZᵀZ is the correlation matrix of the same columns. Only the columns marked in `is_unused` may
    join. Return the indices of the members, in the order of joining.
    """
    members = [start]
    is_missed = ~is_included[start]
    is_eligible = is_unused.copy()
    inclusion_counts = is_included.sum(axis=1)
    while True:
        is_eligible &= np.abs(Z[:, members[-1]] @ Z) >= _MIN_CORRELATION
        gains = is_included[:, is_missed].sum(axis=1)
        gains *= is_eligible & (gains >= _MIN_SUBSTITUTION_FRACTION * inclusion_counts)
        if not gains.any():
            return members
        members.append(int(gains.argmax()))
        is_missed &= ~is_included[members[-1]]
