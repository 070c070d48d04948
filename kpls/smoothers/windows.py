"""Local polynomial fits with tricube weights, on one sorted input.

In a window of half-width h about the point c, row i has the scaled distance u = (xᵢ − c)/h and the
weight wᵢ (1 − |u|³)³. The fit is the value at c of the weighted least-squares polynomial in u.

Narrow windows are fitted *explicitly*: by forming their rows of the smoother matrix. The tricube
kernel is a polynomial on each side of c, so wide windows are fitted from cumulative sums of powers
of x, at a cost independent of their width.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .. import limits
from ..utils.arrays import Array

_TRICUBE = np.array([1.0, -3, 3, -1])  # the coefficients of (1 − t)³ in powers of t = |u|³
_SQUARED_TRICUBE = np.convolve(_TRICUBE, _TRICUBE)

# Numerical tolerances
# If the smallest eigenvalue of the normal equations is below this fraction of the cumulative sums
# that were differenced, fewer than eight digits remain, and the window is fitted explicitly.
_NORMAL_EIGENVALUE_RTOL = 2e-5

# Cost thresholds
_MAX_EXPLICIT_ROWS = 100  # a window of at most this many rows is faster to fit explicitly
_MAX_EXPLICIT_WINDOWS = 100  # so are wider windows, if there are at most this many


class LocalFits(NamedTuple):
    """The results of m local fits. Each field has shape (m,).

    Attributes
    ----------
    values : ndarray
        The fitted value at each center.
    unit_leverages : ndarray
        The smoother's weight on a row of unit precision weight that lies at the center.
    variances : ndarray
        The variance of each fitted value, or zeros if no noise variances were given.
    """

    values: Array
    unit_leverages: Array
    variances: Array


class SmootherBlock(NamedTuple):
    """Consecutive rows of the smoother matrix.

    Attributes
    ----------
    rows : slice
        The indices of the windows, each of which is one row.
    matrix : sparse array of shape (windows, n)
        The weight of each sorted training row in each fit.
    unit_leverages : ndarray of shape (windows,)
        The weight that a row of unit precision weight would have at each center.
    """

    rows: slice
    matrix: sparse.csr_array
    unit_leverages: Array


def compute_neighbor_distances(x: Array, centers: Array, count: int) -> Array:
    """Return the distance from each of `centers` to its `count`-th nearest value in sorted `x`."""
    # The nearest values are x[start : start + count], and `start` advances at these midpoints.
    midpoints = x[: len(x) - count] / 2 + x[count:] / 2
    starts = np.searchsorted(midpoints, centers)
    return np.maximum(centers - x[starts], x[starts + count - 1] - centers)


@dataclass(frozen=True)
class Windows:
    """The windows of m local polynomial fits to n training rows.

    Attributes
    ----------
    x : ndarray of shape (n,)
        The training input, sorted. Every array over the training rows is in this order.
    weights : ndarray of shape (n,)
        The precision weights w.
    degree : int
        The degree of the polynomials.
    centers : ndarray of shape (m,)
        The points at which the fits are evaluated.
    half_widths : ndarray of shape (m,)
        The distance from each center at which the tricube weight reaches zero.
    """

    x: Array
    weights: Array
    degree: int
    centers: Array
    half_widths: Array

    def find_row_ranges(self) -> tuple[Array, Array]:
        """Return the start and stop indices of the training rows in each window."""
        starts = np.searchsorted(self.x, self.centers - self.half_widths)
        stops = np.searchsorted(self.x, self.centers + self.half_widths, side="right")
        return starts, stops

    def select_windows(self, indices: Array | slice) -> Windows:
        """Return the windows at `indices`, on the same training rows."""
        return replace(self, centers=self.centers[indices], half_widths=self.half_widths[indices])

    def iter_smoother_blocks(self) -> Iterator[SmootherBlock]:
        """Yield the sparse m × n smoother matrix in chunks of rows, by explicit fits."""
        starts, stops = self.find_row_ranges()
        all_sizes = stops - starts
        max_size = int(all_sizes.max(initial=1))
        for rows in limits.split_rows(len(self.centers), 8 * max_size, min_rows=1):
            # Windows are padded to a common length with their first row, at zero weight.
            sizes = all_sizes[rows]
            offsets = np.arange(sizes.max())
            is_inside = offsets < sizes[:, None]
            row_indices = np.where(is_inside, starts[rows, None] + offsets, starts[rows, None])
            u = (self.x[row_indices] - self.centers[rows, None]) / self.half_widths[rows, None]
            local_weights = (1 - np.abs(u) * u * u).clip(0)
            local_weights *= local_weights * local_weights * self.weights[row_indices] * is_inside
            entries, unit_leverages = _compute_equivalent_kernel(u, local_weights, self.degree)
            row_pointers = np.r_[0, np.cumsum(sizes)]
            matrix = sparse.csr_array(
                (entries[is_inside], row_indices[is_inside], row_pointers),
                shape=(len(sizes), len(self.x)),
            )
            yield SmootherBlock(rows, matrix, unit_leverages)

    def fit_response(self, y: Array, noise_variances: Array | None = None) -> LocalFits:
        """Fit y, of shape (n,), in every window.

        If `noise_variances` holds the variance of each yᵢ, also compute the variances of the fits.
        """
        starts, stops = self.find_row_ranges()
        fits = np.full((len(LocalFits._fields), len(self.centers)), np.nan)
        wide_indices = np.flatnonzero(stops - starts > _MAX_EXPLICIT_ROWS)
        if len(wide_indices) > _MAX_EXPLICIT_WINDOWS:
            wide_indices = wide_indices[np.argsort(self.centers[wide_indices])]
            for chunk in limits.split_rows(len(wide_indices), column_count=32):
                indices = wide_indices[chunk]
                windows = self.select_windows(indices)
                fits[:, indices] = windows._fit_from_moments(y, noise_variances)

        remaining_indices = np.flatnonzero(np.isnan(fits[0]))
        remaining_windows = self.select_windows(remaining_indices)
        for rows, S, unit_leverages in remaining_windows.iter_smoother_blocks():
            if noise_variances is None:
                variances = np.zeros_like(unit_leverages)
            else:
                variances = (S * S) @ noise_variances
            fits[:, remaining_indices[rows]] = LocalFits(S @ y, unit_leverages, variances)
        return LocalFits(*fits)

    def exceeds_variance(self, max_variances: Array) -> Array:
        """Return whether each fit's variance, for noise of variance 1/w, is above its maximum.

        `max_variances` has shape (m,). A variance of NaN counts as too large.
        """
        unused_response = self.weights  # leverages and variances do not depend on y
        # The unit leverage is an upper bound on the variance, and is cheaper to compute.
        upper_bounds = self.fit_response(unused_response).unit_leverages
        is_excessive = ~(upper_bounds <= max_variances)
        indices = np.flatnonzero(is_excessive)
        fits = self.select_windows(indices).fit_response(unused_response, 1 / self.weights)
        is_excessive[indices] = ~(fits.variances <= max_variances[indices])
        return is_excessive

    def _fit_from_moments(self, y: Array, noise_variances: Array | None) -> Array:
        """Solve the normal equations of each window from cumulative sums.

        The centers must be sorted. Return the fields of `LocalFits` as an array of shape (3, m),
        with NaN for the windows in which this method is inaccurate.
        """
        term_count = self.degree + 1
        product_count = 2 * self.degree + 1  # the powers of u in a product of two polynomials
        hankel_indices = np.add.outer(np.arange(term_count), np.arange(term_count))

        sums, total_weights = self._sum_kernel_powers(self.weights, _TRICUBE, product_count)
        normal_matrices = sums[:, hankel_indices]
        smallest_eigenvalues = np.linalg.eigvalsh(normal_matrices)[:, 0]
        is_accurate = smallest_eigenvalues > _NORMAL_EIGENVALUE_RTOL * total_weights
        normal_matrices[~is_accurate] = np.eye(term_count)
        # The value at u = 0 is the intercept, so only the first row of each inverse is needed.
        intercept_rows = np.linalg.solve(normal_matrices, np.eye(term_count, 1)[None])[:, :, 0]

        right_sides, _ = self._sum_kernel_powers(self.weights * y, _TRICUBE, term_count)
        fitted_values = np.vecdot(intercept_rows, right_sides)
        variances = np.zeros_like(fitted_values)
        if noise_variances is not None:
            weighted_variances = self.weights**2 * noise_variances
            sums, _ = self._sum_kernel_powers(weighted_variances, _SQUARED_TRICUBE, product_count)
            covariances = sums[:, hankel_indices]  # of the right-hand sides
            variances = np.einsum("qi,qij,qj->q", intercept_rows, covariances, intercept_rows)
        return np.where(
            is_accurate, LocalFits(fitted_values, intercept_rows[:, 0], variances), np.nan
        )

    def _sum_kernel_powers(
        self, values: Array, kernel_coefficients: Array, power_count: int
    ) -> tuple[Array, Array]:
        """Return Σᵢ values[i] · kernel(|uᵢ|³) · uᵢᵏ over each window, for k < `power_count`.

        `kernel_coefficients` defines the kernel as a polynomial in |u|³. The sums have shape
        (m, power_count). The second result, of shape (m,), is the cumulative sum of `values` to
        which each window's rounding error is proportional.
        """
        kernel_degree = 3 * (len(kernel_coefficients) - 1)
        moments, totals = self._compute_moments(values, power_count + kernel_degree)
        left_moments = moments[:, 0]
        right_moments = moments[:, 1]
        # Left of the center |u|³ = −u³, so the odd terms of the kernel change sign there.
        moments_by_parity = [right_moments + left_moments, right_moments - left_moments]
        terms = [
            coefficient * moments_by_parity[power % 2][3 * power : 3 * power + power_count]
            for power, coefficient in enumerate(kernel_coefficients)
        ]
        return np.sum(terms, axis=0).T, totals

    def _compute_moments(self, values: Array, power_count: int) -> tuple[Array, Array]:
        """Compute Σᵢ values[i] · uᵢᵏ over each half of each window. The centers must be sorted.

        Returns
        -------
        moments : ndarray of shape (power_count, 2, m)
            The sums for k < `power_count`, left of each center and then right of it.
        totals : ndarray of shape (m,)
            The end of the cumulative sum of `values` that was differenced for each window, to
            which the rounding error is proportional.
        """
        window_count = len(self.centers)
        starts, stops = self.find_row_ranges()
        middles = np.searchsorted(self.x, self.centers)
        moments = np.empty((power_count, 2, window_count))
        origin_shifts = np.empty(window_count)
        width_ratios = np.empty(window_count)
        totals = np.empty(window_count)

        group_start = 0
        while group_start < window_count:
            # Centers within a quarter of a half-width share an origin and a unit of length, which
            # keeps the powers near 1.
            first_center = self.centers[group_start]
            length_unit = self.half_widths[group_start]
            group_stop = int(
                np.searchsorted(self.centers, first_center + length_unit / 4, side="right")
            )
            group = slice(group_start, group_stop)
            origin = (first_center + self.centers[group_stop - 1]) / 2
            row_start = starts[group].min()
            row_stop = stops[group].max()

            u = (self.x[row_start:row_stop] - origin) / length_unit
            terms = values[row_start:row_stop]
            cumulative_sums = np.zeros((power_count, row_stop - row_start + 1))
            for cumulative_sum in cumulative_sums:
                np.cumsum(terms, out=cumulative_sum[1:])
                terms = terms * u
            boundaries = np.stack([starts[group], middles[group], stops[group]]) - row_start
            moments[:, :, group] = np.diff(cumulative_sums[:, boundaries], axis=1)
            totals[group] = cumulative_sums[0, -1]
            origin_shifts[group] = (origin - self.centers[group]) / length_unit
            width_ratios[group] = length_unit / self.half_widths[group]
            group_start = group_stop

        for power in range(1, power_count):  # the binomial theorem moves the origin to each center
            moments[power:] += origin_shifts * moments[power - 1 : -1]
        unit_conversions = np.vander(width_ratios, power_count, increasing=True).T[:, None]
        return moments * unit_conversions, totals


def _compute_equivalent_kernel(u: Array, weights: Array, degree: int) -> tuple[Array, Array]:
    """Express the value at u = 0 of weighted least-squares polynomials as combinations of y.

    Each row of `u` and `weights`, of shape (windows, size), is one fit. The method builds
    orthonormal polynomials by Gram–Schmidt with reorthogonalization. Return the multipliers of y,
    of shape (windows, size), and the multiplier that a point of unit weight at u = 0 would have.
    """
    # An extra point at u = 0 with zero weight evaluates each polynomial there.
    u = np.column_stack([u, np.zeros(len(u))])
    weights = np.column_stack([weights, np.zeros(len(u))])
    polynomials: list[Array] = []
    for _ in range(degree + 1):
        polynomial = u * polynomials[-1] if polynomials else np.ones_like(u)
        for previous in polynomials + polynomials:
            polynomial -= np.vecdot(weights * polynomial, previous)[:, None] * previous
        norms = np.sqrt(np.vecdot(weights * polynomial, polynomial))
        polynomials.append(polynomial / norms[:, None])
    unit_multipliers = np.sum(
        [polynomial * polynomial[:, -1:] for polynomial in polynomials], axis=0
    )
    return (weights * unit_multipliers)[:, :-1], unit_multipliers[:, -1]
