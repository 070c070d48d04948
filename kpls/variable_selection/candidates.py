"""The candidate effects of the sparse model, and the detection of ordered (spectral) columns.

A candidate effect is one column or, if the columns are ordered, a run of adjacent columns that
share one coefficient. A model has a fixed number of *slots*, each empty or holding one effect. In
this module a *block* is a group of columns, not of rows, and a *unit column* has norm 1.
"""

from dataclasses import dataclass

import numpy as np

from ..utils.arrays import EPS, Array, normalize_columns

# Statistical constants
# All are heuristics. These define the candidates and their prior.
_RUN_WIDTH_DIVISORS = (8, 16, 32, 64)  # a run has the number of columns divided by one of these
_MIN_RUN_WIDTH = 1.5  # before rounding, so that a run has at least two columns
_RUN_STARTS_PER_WIDTH = 4  # runs of one width start this many times within that width
# The prior probability that a slot holds an effect. It is lower for ordered columns, where one run
# can replace many single columns.
_ORDERED_SLOT_OCCUPANCY = 0.35
_UNORDERED_SLOT_OCCUPANCY = 0.7
_MAX_EFFECTS_PER_COLUMN = 0.25  # limits the expected number of effects
_SINGLE_COLUMN_PRIOR_ODDS = 2  # that an effect is one column, against a run
_WHOLE_BLOCK_PRIOR_ODDS = 1.5  # that an effect is a whole block, against a part of one

# These detect ordered columns.
MIN_SPECTRUM_COLUMNS = 16  # the fewest columns that are treated as a spectrum
_MIN_PEAK_CORRELATION = 0.5  # between adjacent columns: their signal exceeds their noise
_MIN_PEAK_LENGTH = 6  # adjacent pairs of columns
_PEAK_BIN_COUNT = 10  # a long profile is averaged in this many bins, to reduce its sampling noise
_MAX_PEAK_ROUGHNESS = 0.75  # a parabola of 6 points has 0.64; independent columns give 2 to 6
_MAX_PEAK_JUMP = 0.5  # of the profile's range; a parabola of 8 points has 0.5, and a block 1


def is_ordered(Z: Array) -> bool:
    """Return whether the centred columns of Z change gradually, as those of a spectrum do."""
    if Z.shape[1] < MIN_SPECTRUM_COLUMNS:
        return False
    Z = normalize_columns(Z)
    return _has_gradual_changes(Z) or _has_peaks(Z)


def _compute_lag_distances(Z: Array, lag: int) -> Array:
    """Return 1 − correlation between the centred unit columns of Z that are `lag` apart."""
    return 1 - np.einsum("ij,ij->j", Z[:, lag:], Z[:, :-lag])


def _has_gradual_changes(Z: Array) -> bool:
    """Return whether most adjacent unit columns of Z are more correlated than random pairs."""
    lag1_distances = _compute_lag_distances(Z, lag=1)
    lag2_distances = _compute_lag_distances(Z, lag=2)
    partners = np.random.default_rng(0).permutation(Z.shape[1])
    random_distance = np.median(1 - np.abs(np.einsum("ij,ij->j", Z, Z[:, partners])))
    has_close_neighbors = np.median(lag1_distances) < 0.7 * random_distance
    # Blocks of correlated variables also have close neighbours. But their correlation drops at
    # each boundary, and does not decay with the lag inside a block.
    has_no_boundaries = np.quantile(lag1_distances, 0.98) < random_distance / 2
    has_decay = np.quantile(lag1_distances, 0.25) < 0.75 * np.quantile(lag2_distances, 0.25)
    return bool(has_close_neighbors and (has_no_boundaries or has_decay))


def _has_peaks(Z: Array) -> bool:
    """Return whether most runs of correlated unit columns of Z, by length, are spectral peaks.

    The columns between the runs, such as a noisy baseline, are ignored.
    """
    distances = _compute_lag_distances(Z, lag=1)
    is_correlated = distances < 1 - _MIN_PEAK_CORRELATION
    runs = np.flatnonzero(np.diff(np.r_[False, is_correlated, False])).reshape(-1, 2)
    runs = runs[runs[:, 1] - runs[:, 0] >= _MIN_PEAK_LENGTH]
    profile = np.log(distances.clip(min=EPS))
    is_peak = np.array([_is_peak(profile[start:stop]) for start, stop in runs], dtype=bool)
    lengths = runs[:, 1] - runs[:, 0]
    return bool(2 * lengths[is_peak].sum() > lengths.sum())


def _is_peak(profile: Array) -> bool:
    """Return whether `profile` falls smoothly from both ends of a run of columns.

    `profile` is log(1 − correlation) of adjacent columns. It is about the log ratio of noise to
    signal, so a parabola on a Gaussian peak. In a block of correlated variables it is flat or
    irregular, and it jumps at the block's ends.
    """
    if min(profile[0], profile[-1]) < profile.min() + np.log(2):
        return False
    if np.abs(np.diff(profile)).max() > _MAX_PEAK_JUMP * np.ptp(profile):
        return False
    bins = np.array_split(profile, min(len(profile), _PEAK_BIN_COUNT))
    binned_profile = np.array([values.mean() for values in bins])
    return any(
        np.mean(np.diff(values, n=2) ** 2) < _MAX_PEAK_ROUGHNESS * values.var()
        for values in (profile, binned_profile)
    )


@dataclass(frozen=True, eq=False)
class Candidates:
    """The candidate effects. Each gives one coefficient to a range of the scaled columns.

    Attributes
    ----------
    columns : ndarray of shape (column_count,)
        The indices in X of the columns, in order. A position is an index into this array.
    first, last : ndarray of shape (candidate_count,)
        The first and last position of each candidate, inclusive. The single columns come first.
    prior_weights : ndarray of shape (candidate_count,)
        The prior probability of each candidate, given that a slot holds one.
    is_ordered : bool
        Whether the columns are ordered, so that runs of them are candidates.
    spectrum_codes : ndarray of shape (column_count,)
        The spectrum code of each position. A run starts and ends in the same spectrum.
    """

    columns: Array
    first: Array
    last: Array
    prior_weights: Array
    is_ordered: bool
    spectrum_codes: Array

    @classmethod
    def from_blocks(
        cls, blocks: list[Array], is_ordered: bool, spectrum_codes: Array
    ) -> Candidates:
        """Build the candidates that lie inside one of the `blocks` of columns.

        If there are several blocks, each whole block is also a candidate.

        Parameters
        ----------
        blocks : list of ndarray
            Disjoint sets of column indices of X, each in order.
        is_ordered : bool
            Whether to include runs of adjacent columns.
        spectrum_codes : ndarray of shape (p,)
            The spectrum that each column of X belongs to.
        """
        columns = np.concatenate(blocks)
        column_count = len(columns)
        codes = spectrum_codes[columns]
        block_sizes = np.array([len(block) for block in blocks])
        block_starts = np.cumsum(block_sizes) - block_sizes
        runs_by_width = _build_runs_by_width(block_starts, block_sizes, codes) if is_ordered else []

        # Each width has a total weight of 1, which its runs share equally.
        single_weight = _SINGLE_COLUMN_PRIOR_ODDS * max(len(runs_by_width), 1) / column_count
        run_weights = [np.full(len(runs), 1 / len(runs)) for runs in runs_by_width]
        weights = np.concatenate([np.full(column_count, single_weight), *run_weights])
        positions = np.arange(column_count)
        bounds = [np.column_stack([positions, positions]), *runs_by_width]

        block_bounds = np.column_stack([block_starts, block_starts + block_sizes - 1])
        block_bounds = block_bounds[block_sizes > 1]
        if len(blocks) > 1 and len(block_bounds):
            bounds.append(block_bounds)
            block_weight = _WHOLE_BLOCK_PRIOR_ODDS * weights.sum() / len(block_bounds)
            weights = np.r_[weights, np.full(len(block_bounds), block_weight)]
        first, last = np.vstack(bounds).T
        return cls(columns, first, last, weights / weights.sum(), is_ordered, codes)

    def compute_slot_prior(self, slot_count: int) -> Array:
        """Return the probability that a slot holds each candidate, and last that it is empty.

        `slot_count` is the number of slots in a model, which is the most effects it can have.
        """
        occupancy = _ORDERED_SLOT_OCCUPANCY if self.is_ordered else _UNORDERED_SLOT_OCCUPANCY
        occupancy = min(occupancy, _MAX_EFFECTS_PER_COLUMN * len(self.columns) / slot_count)
        return np.r_[occupancy * self.prior_weights, 1 - occupancy]

    def sum_rows(self, matrix: Array) -> Array:
        """Sum the rows of `matrix`, one for each column of X, over each candidate's columns."""
        rows = matrix[self.columns]
        column_count = len(self.columns)
        if len(self.first) == column_count:  # every candidate is a single column
            return rows
        cumulative = np.cumsum(rows, axis=0)
        first = self.first[column_count:]
        last = self.last[column_count:]
        return np.vstack([rows, cumulative[last] - cumulative[first] + rows[first]])


def _build_runs_by_width(
    block_starts: Array, block_sizes: Array, spectrum_codes: Array
) -> list[Array]:
    """Return the (first, last) positions of the runs, as one array for each width that has any.

    The blocks have the first positions `block_starts` and the lengths `block_sizes`. A run lies
    inside one block, and both of its ends have the same entry in `spectrum_codes`.
    """
    column_count = len(spectrum_codes)
    widths = {
        round(column_count / divisor)
        for divisor in _RUN_WIDTH_DIVISORS
        if column_count >= _MIN_RUN_WIDTH * divisor
    }
    runs_by_width = []
    for width in sorted(widths):
        blocks = zip(block_starts, block_sizes, strict=True)
        runs = np.vstack([start + _build_runs(int(size), width) for start, size in blocks])
        runs = runs[spectrum_codes[runs[:, 0]] == spectrum_codes[runs[:, 1]]]
        if len(runs):
            runs_by_width.append(runs)
    return runs_by_width


def _build_runs(block_size: int, width: int) -> Array:
    """Return the (first, last) positions of evenly spaced, overlapping runs that cover a block."""
    stride = max(width / _RUN_STARTS_PER_WIDTH, 1)
    run_count = int((block_size - width) / stride) + 2 if block_size >= width else 0
    first = np.unique(np.linspace(0, block_size - width, run_count).round().astype(int))
    return np.column_stack([first, first + width - 1])
