"""Regions of ordered columns: disjoint ranges that all contain an effect in most posterior draws.

Each posterior draw is a sparse model, whose *effects* are columns or runs of adjacent columns. A
*position* is an index into `draws.columns`, which holds the indices in X of the candidate columns.
`draws.first` and `draws.last`, of shape (draw_count, slot_count), are the first and last position
of each effect, inclusive, and are padded with −1.

A range contains an effect if it covers the middle half of the effect's run. A *miss* of a range is
a draw in which the range contains no effect.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..utils.arrays import Array
from .annealing import PosteriorDraws
from .regions import MISS_PENALTIES, Region, build_region, count_allowed_misses, score_region_sizes

# Statistical constants
# Heuristics: a range may be widened to this fraction of the columns, but the limit is clipped to
# these multiples of its own width.
_MAX_WIDENED_FRACTION = 1 / 4
_MAX_WIDENING_BOUNDS = (3, 4)


class _CandidateRanges(NamedTuple):
    """Ranges in order of their first position. Each array has one entry for each range."""

    start_indices: Array  # into the distinct first positions of the effects
    first: Array
    last: Array  # inclusive
    miss_counts: Array


def find_ranges(draws: PosteriorDraws, level: float) -> list[Region]:
    """Return disjoint ranges that all contain an effect in a fraction `level` of the draws.

    They maximise the sum of scores that favour short ranges, minus a penalty on each one's miss
    probability. The penalty rises until the ranges jointly reach `level`. If no penalty achieves
    this, return no ranges.
    """
    max_miss_count = count_allowed_misses(draws.draw_count, level)
    starts, earliest_ends = _find_earliest_ends(draws)
    candidates = _find_minimal_ranges(draws, starts, earliest_ends, max_miss_count)
    scores = score_region_sizes(candidates.last - candidates.first + 1, len(draws.columns))
    penalties = np.outer(candidates.miss_counts / draws.draw_count, MISS_PENALTIES)
    for chosen in _iter_best_disjoint_sets(candidates, scores[:, None] - penalties):
        required_ends = earliest_ends[candidates.start_indices[chosen]]
        has_effect = required_ends <= candidates.last[chosen, None]
        if np.sum(~has_effect.all(axis=0)) <= max_miss_count:
            positions = [np.arange(candidates.first[i], candidates.last[i] + 1) for i in chosen]
            return [
                build_region(draws, range_positions, range_has_effect, level)
                for range_positions, range_has_effect in zip(positions, has_effect, strict=True)
            ]
    return []


def stabilize_regions(draws: PosteriorDraws, level: float) -> list[Region]:
    """Return the ranges at `level`, widened so that they depend less on the seed.

    A strict and a loose level bracket `level` by the Monte Carlo error of the draws. A borderline
    range, which appears at the loose level, may or may not be found with another seed. Its nearest
    neighbour is widened to meet it: among the ranges at the strict level if possible, and otherwise
    among the ranges at `level`.
    """
    strict_level, loose_level = draws.get_level_bounds(level)
    strict_ranges = find_ranges(draws, strict_level)
    loose_ranges = find_ranges(draws, loose_level)
    ranges = find_ranges(draws, level)
    return (
        _widen_ranges(draws, strict_ranges, loose_ranges, level)
        or _widen_ranges(draws, ranges, loose_ranges, level)
        or ranges
    )


def _trim_to_middle_halves(draws: PosteriorDraws) -> tuple[Array, Array]:
    """Return `draws.first` and `draws.last`, with a quarter of each run removed at each end."""
    quarter_widths = (draws.last - draws.first) // 4
    return draws.first + quarter_widths, draws.last - quarter_widths


def _find_earliest_ends(draws: PosteriorDraws) -> tuple[Array, Array]:
    """Find how far a range must extend from each start to contain an effect of each draw.

    Returns
    -------
    starts : ndarray of shape (start_count,)
        The sorted, distinct first positions of the effects' middle halves.
    earliest_ends : ndarray of shape (start_count + 1, draw_count)
        The last position needed, or the number of columns if no effect follows the start. The
        extra row stands for a start after every effect.
    """
    first, last = _trim_to_middle_halves(draws)
    is_occupied = first >= 0
    starts = np.unique(first[is_occupied])
    start_indices = np.searchsorted(starts, first[is_occupied])
    draw_indices, _ = np.nonzero(is_occupied)
    ends = np.full((len(starts) + 1, draws.draw_count), len(draws.columns))
    np.minimum.at(ends, (start_indices, draw_indices), last[is_occupied])
    return starts, np.minimum.accumulate(ends[::-1])[::-1]


def _find_minimal_ranges(
    draws: PosteriorDraws, starts: Array, earliest_ends: Array, max_miss_count: int
) -> _CandidateRanges:
    """Return the ranges with at most `max_miss_count` misses that would gain misses if shortened.

    ``earliest_ends[i, d]`` is the last position of the shortest range from the position
    ``starts[i]`` that contains an effect of draw d. A range must stay within one spectrum.
    """
    # Entry (i, m) is the end of the shortest range from start i that misses at most m draws.
    all_ends = np.sort(earliest_ends)[:, ::-1][:, : max_miss_count + 1]
    ends = all_ends[:-1]
    ends_from_next_start = all_ends[1:]
    ends_with_fewer_misses = np.pad(
        ends[:, :-1], [(0, 0), (1, 0)], constant_values=len(draws.columns)
    )
    is_minimal = (ends < ends_from_next_start) & (ends < ends_with_fewer_misses)
    codes = draws.spectrum_codes
    is_in_one_spectrum = codes[starts, None] == codes.take(ends, mode="clip")
    start_indices, miss_counts = np.nonzero(is_minimal & is_in_one_spectrum)
    return _CandidateRanges(
        start_indices, starts[start_indices], ends[start_indices, miss_counts], miss_counts
    )


def _iter_best_disjoint_sets(candidates: _CandidateRanges, scores: Array) -> Iterator[list[int]]:
    """Yield, for each column of `scores`, the disjoint candidates with the highest total.

    This is weighted interval scheduling, by dynamic programming. `scores` has one row for each
    candidate, and each set is a list of row indices.
    """
    candidate_count, column_count = scores.shape
    next_disjoint = np.searchsorted(candidates.first, candidates.last, side="right")
    # Row i holds the highest totals that use only the candidates from i on.
    best_totals = np.zeros((candidate_count + 1, column_count))
    for i in reversed(range(candidate_count)):
        totals_with_candidate = scores[i] + best_totals[next_disjoint[i]]
        np.maximum(best_totals[i + 1], totals_with_candidate, out=best_totals[i])
    for is_improvement in (best_totals[:-1] > best_totals[1:]).T:
        chosen: list[int] = []
        for i in np.flatnonzero(is_improvement).tolist():
            if not chosen or i >= next_disjoint[chosen[-1]]:
                chosen.append(i)
        yield chosen


def _widen_ranges(
    draws: PosteriorDraws, ranges: list[Region], loose_ranges: list[Region], level: float
) -> list[Region]:
    """Widen `ranges` towards the middle of each of the `loose_ranges` that none of them overlaps.

    Return an empty list if there is no such loose range, or if reaching one would exceed the width
    limit or cross into another spectrum. A widened range has a sign if a fraction `level` of the
    draws agree on it.
    """
    column_count = len(draws.columns)
    position_of_column = np.zeros(draws.columns.max() + 1, dtype=int)
    position_of_column[draws.columns] = np.arange(column_count)
    bounds = [position_of_column[region.columns[[0, -1]]] for region in ranges]
    loose_bounds = [position_of_column[region.columns[[0, -1]]] for region in loose_ranges]
    uncovered_bounds = [
        (loose_first, loose_last)
        for loose_first, loose_last in loose_bounds
        if not any(loose_first <= last and first <= loose_last for first, last in bounds)
    ]
    if not (uncovered_bounds and bounds):
        return []

    for loose_first, loose_last in uncovered_bounds:
        loose_middle = (loose_first + loose_last) // 2
        nearest = int(np.argmin([np.abs(pair - loose_middle).min() for pair in bounds]))
        first, last = bounds[nearest]
        width_limits = np.multiply(_MAX_WIDENING_BOUNDS, len(ranges[nearest].columns))
        max_width = int(np.clip(column_count * _MAX_WIDENED_FRACTION, *width_limits))
        new_end = np.clip(loose_middle, last - (max_width - 1), first + (max_width - 1))
        is_in_loose_range = loose_first <= new_end <= loose_last
        if not is_in_loose_range or draws.spectrum_codes[new_end] != draws.spectrum_codes[first]:
            return []
        bounds[nearest] = np.array([min(first, new_end), max(last, new_end)])

    effect_first, effect_last = _trim_to_middle_halves(draws)
    regions = []
    for first, last in bounds:
        has_effect = ((effect_first >= first) & (effect_last <= last)).any(axis=1)
        regions.append(build_region(draws, np.arange(first, last + 1), has_effect, level))
    return regions
