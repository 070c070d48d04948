"""The weights of a Savitzky–Golay filter on a spectral axis with gaps or uneven spacing.

In this module a *step* is the difference between adjacent wavelengths. A *gap* is a step much
larger than the steps around it, as where a band was removed. A *segment* is a range of columns
without a gap.
"""

from functools import lru_cache
from itertools import pairwise
from math import factorial

import numpy as np
lazy from scipy import ndimage
lazy from scipy.signal import savgol_filter

from ..inputs.axis import Axis, format_labels
from ..utils.arrays import CANCELLATION_RTOL, Array
from .operations import BandedFilter

# Numerical tolerances
# The coarsest rounding of labels, as a fraction of the wavelength step. It must be below 1/2,
# since one missing column moves labels from an even grid by half a step.
_MAX_ROUNDING_FRACTION = 1 / 3
_EVEN_SPACING_RTOL = 1e-3  # error of labels that were computed and not rounded, relative to a step
_MAX_LABEL_DECIMALS = 7  # labels with more decimals are treated as not rounded

# Statistical constants
# Heuristic: a gap is a step more than this many times the local median step. It exceeds 2, so that
# one missing column is not a gap.
_GAP_RATIO = 2.5
_GAP_WINDOW_LENGTH = 5  # steps in that running median


def build_filter(columns: Axis, window_length: int, degree: int, derivative: int) -> BandedFilter:
    """Return the filter for columns with the labels `columns`.

    It fits a polynomial of `degree` to each window of `window_length` columns, and evaluates its
    `derivative` of that order. No window crosses a gap in the wavelengths or joins two spectra.
    """
    starts = np.empty(columns.size, int)
    weights = np.empty((columns.size, window_length))
    boundaries = np.flatnonzero(np.diff(columns.spectrum_codes)) + 1
    for spectrum_indices in np.split(np.arange(columns.size), boundaries):
        wavelengths = _read_wavelengths(columns, spectrum_indices)
        segments = _split_at_gaps(wavelengths)
        for segment in segments:
            if segment.stop - segment.start < window_length:
                segment_labels = columns.names[spectrum_indices[segment]]
                raise ValueError(
                    f"Only the columns {format_labels(segment_labels)} lie "
                    "between two gaps in the wavelengths, which is fewer than "
                    f"window_length={window_length}. Filter before removing columns, or drop these."
                )
        segment_positions = _compute_positions(wavelengths, segments)
        for segment, positions in zip(segments, segment_positions, strict=True):
            indices = spectrum_indices[segment]
            centered_starts = np.arange(len(indices)) - window_length // 2
            window_starts = centered_starts.clip(0, len(indices) - window_length)
            starts[indices] = indices[0] + window_starts
            weights[indices] = _compute_weights(
                positions, window_starts, window_length, degree, derivative
            )
    return BandedFilter(starts, weights)


def _read_wavelengths(columns: Axis, indices: Array) -> Array:
    """Return ascending coordinates of the columns `indices`; 0, 1, 2, … without wavelengths.

    Descending wavelengths are negated.
    """
    wavelengths = columns.wavelengths[indices]
    if np.isnan(wavelengths).any() or not np.ptp(wavelengths):
        return np.arange(len(indices), dtype=float)
    steps = np.diff(wavelengths)
    if (steps > 0).any() and (steps < 0).any():
        raise ValueError(
            "SavitzkyGolay needs the wavelengths in order, but the column labels of X are not "
            "monotonic. Sort the columns numerically, or pass an array to keep their order."
        )
    return -wavelengths if (steps < 0).any() else wavelengths


def _split_at_gaps(wavelengths: Array) -> list[slice]:
    """Return the segments of ascending `wavelengths` that contain no gap."""
    steps = np.diff(wavelengths)
    gap_indices = np.flatnonzero(
        steps > _GAP_RATIO * ndimage.median_filter(steps, _GAP_WINDOW_LENGTH)
    )
    return [slice(*ends) for ends in pairwise([0, *(gap_indices + 1), len(wavelengths)])]


def _compute_positions(wavelengths: Array, segments: list[slice]) -> list[Array]:
    """Return each segment's coordinates in median steps: 0, 1, 2, … if it is evenly spaced."""
    if not np.ptp(wavelengths):
        return [np.zeros(1)]
    tolerance = _estimate_rounding_error(wavelengths)
    grids = []
    for segment in segments:
        offsets = wavelengths[segment] - wavelengths[segment.start]
        even_grid = np.linspace(0, offsets[-1], len(offsets))
        grids.append(even_grid if np.abs(offsets - even_grid).max() <= tolerance else offsets)
    steps = np.concatenate([np.diff(grid) for grid in grids])
    median_step = np.median(steps[steps > 0]) if steps.any() else 1.0
    positions = []
    for grid in grids:
        indices = np.arange(len(grid))
        # Both this grid's step and the median step have a rounding error.
        is_even = np.abs(grid - median_step * indices).max() <= 2 * tolerance
        is_even &= np.allclose(np.diff(grid, 2), 0, atol=_EVEN_SPACING_RTOL * median_step)
        positions.append(indices if is_even else grid / median_step)
    return positions


def _estimate_rounding_error(wavelengths: Array) -> float:
    """Return a bound on the error in a difference of `wavelengths` due to rounded labels."""
    step = np.median(np.diff(wavelengths))
    magnitudes = np.abs(wavelengths)
    error = _EVEN_SPACING_RTOL * step + np.finfo("f4").eps * magnitudes.max()
    # With a fixed number of significant digits, the largest labels have the fewest decimals.
    largest = magnitudes[magnitudes >= 10 ** np.floor(np.log10(magnitudes.max()))]
    for decimals in range(_MAX_LABEL_DECIMALS + 1):
        resolution = 10.0**-decimals
        is_rounded = np.allclose(largest, largest.round(decimals), rtol=CANCELLATION_RTOL, atol=0)
        if is_rounded and resolution <= _MAX_ROUNDING_FRACTION * step:
            return float(error + resolution)
    return float(error)


def _compute_weights(
    positions: Array, starts: Array, window_length: int, degree: int, derivative: int
) -> Array:
    """Return the filter weights of one segment, of shape (len(positions), window_length).

    `positions` is the coordinate of each column, and `starts` the first column of its window. Row
    j gives the `derivative` at ``positions[j]`` of the least-squares polynomial of `degree`.
    """
    indices = np.arange(len(positions))
    if window_length == 1 or np.array_equal(positions, indices):
        return _compute_even_weights(window_length, degree, derivative).T[indices - starts]
    offsets = positions[starts[:, None] + np.arange(window_length)] - positions[:, None]
    distinct_count = 1 + np.count_nonzero(np.diff(offsets), axis=1).min()
    if distinct_count <= degree:
        raise ValueError(
            f"polyorder={degree} needs {degree + 1} distinct wavelengths in each window, but one "
            f"has {distinct_count}. Drop the repeated columns, or increase window_length."
        )
    # Scale the offsets into [-1, 1], so that the Vandermonde matrices are well conditioned.
    widths = np.abs(offsets).max(axis=1, keepdims=True).clip(min=1)
    vandermonde = (offsets / widths)[:, :, None] ** np.arange(degree + 1)
    return factorial(derivative) * np.linalg.pinv(vandermonde)[:, derivative] / widths**derivative


@lru_cache
def _compute_even_weights(window_length: int, degree: int, derivative: int) -> Array:
    """Return the weights for even spacing: entry (i, j) is that of input i in output j."""
    return savgol_filter(np.eye(window_length), window_length, degree, derivative)
