"""Local polynomial regression (loess) in one input: its design, path and Jacobian.

A *window* is the interval of x, about a center, whose rows enter the fit at that center. A *span*
is the fraction of the rows in a window. The *unit leverage* of a fit is the weight that it gives to
a row of precision weight 1 at the center.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, override

import numpy as np
from scipy import sparse

from .. import limits
from ..core.design import Design
from ..core.jacobians import Jacobian, MatrixJacobian
from ..core.path import Path
from ..utils.arrays import Array, divide_or_zero, merge_near_ties, scale_rows, sum_row_squares
from .windows import Windows, compute_neighbor_distances

# Numerical tolerances
_SPAN_COUNT_ATOL = 1e-5  # as in loess: a span of k/n holds k rows, however it was rounded

# Cost thresholds
_DEFAULT_SPAN_COUNT = 20  # the size of the default grid of spans
_MIN_SPAN_RECIPROCAL = 1000  # no default span holds less than about 1/1000 of the rows
# The covariance factor of a confidence band at many points uses this many centers per half-width.
# Adjacent centers have a correlation above 0.99.
_FACTOR_POINTS_PER_HALF_WIDTH = 24

# Statistical constants (heuristics)
_MIN_ROWS_PER_COEFFICIENT = 3  # in the smallest default span
_HALF_WIDTH_MARGIN = 1.05  # gives the farthest value that a polynomial needs a positive weight
_MAX_VARIANCE_RATIO = 4  # the limit on var(prediction) / var(nearest observation)
_WINDOW_GROWTH_FACTOR = (
    1.2  # a window above _MAX_VARIANCE_RATIO is widened by this factor, repeatedly
)


class SortedInput(NamedTuple):
    """The training input in increasing order, with values that differ by rounding made equal.

    Attributes
    ----------
    x, weights : ndarray of shape (n,)
        The input and the precision weights, both in that order.
    distinct_x : ndarray
        The distinct values of `x`.
    """

    x: Array
    weights: Array
    distinct_x: Array


@dataclass(frozen=True, eq=False)
class LocalDesign(Design):
    """Local polynomial regression with tricube weights, for a grid of window sizes.

    Attributes
    ----------
    degree : int
        The degree of the polynomials.
    parameter : {"span", "bandwidth"}
        Whether a window holds a fixed fraction of the rows, or has a fixed half-width.
    values : ndarray of shape (steps,)
        The span or the half-width of each step, largest first.
    """

    degree: int
    parameter: str
    values: Array

    @cached_property
    def sort_order(self) -> Array:
        """The permutation that sorts the training rows by x."""
        return np.argsort(self.data.X[:, 0])

    @cached_property
    def sorted_input(self) -> SortedInput:
        """The sorted input. Raises ValueError if it has too few distinct values for `degree`."""
        x = merge_near_ties(self.data.X[self.sort_order, 0], self.data.resolution[0])
        distinct_x = np.unique(x)
        min_distinct_count = max(self.degree, 1) + 1
        if len(distinct_x) < min_distinct_count:
            raise ValueError(
                f"A local polynomial of degree={self.degree} needs at least {min_distinct_count} "
                f"distinct values of x, got {len(distinct_x)}."
            )
        return SortedInput(x, self.data.weights[self.sort_order], distinct_x)

    def build_windows(self, step: int, X: Array) -> Windows:
        """Build the window of `step` about each row of X, of shape (m, 1).

        A window is widened if it has too few distinct x for the polynomial, or if its center is
        not a training value and its fit's variance is too large.
        """
        x, weights, distinct_x = self.sorted_input
        nearest_indices = np.searchsorted(x[:-1] / 2 + x[1:] / 2, X[:, 0])
        nearest_x = x[nearest_indices]
        is_training_value = np.abs(X[:, 0] - nearest_x) <= 2 * self.data.resolution[0]
        centers = np.where(is_training_value, nearest_x, X[:, 0])

        if self.parameter == "span":
            row_count = max(int(self.values[step] * len(x) + _SPAN_COUNT_ATOL), 1)
            half_widths = compute_neighbor_distances(x, centers, row_count)
        else:
            half_widths = self.values[step]
        # A window needs degree + 1 distinct values of x, and a positive width.
        required_distances = compute_neighbor_distances(distinct_x, centers, self.degree + 1)
        half_widths = np.maximum(half_widths, _HALF_WIDTH_MARGIN * required_distances)
        half_widths = np.maximum(half_widths, np.diff(distinct_x).min() / 2)

        windows = Windows(x, weights, self.degree, centers, half_widths)
        if self.degree:
            # A polynomial can have a large variance far from its data, but not at a training value.
            indices = np.flatnonzero(~is_training_value)
            _widen_unstable_windows(
                windows, indices, _MAX_VARIANCE_RATIO / weights[nearest_indices]
            )
        return windows

    @override
    def fit(self, y: Array) -> Path:
        """Fit the method to one response."""
        return LocalPath(self, y)


def _widen_unstable_windows(windows: Windows, indices: Array, max_variances: Array) -> None:
    """Widen the windows at `indices`, in place, until no fit's variance exceeds its maximum.

    `max_variances` has the maximum for every window. A window also stops growing when its
    half-width is twice the distance to the farthest training row.
    """
    x_range = windows.x[[0, -1]]
    while indices.size:
        is_unstable = windows.select_windows(indices).exceeds_variance(max_variances[indices])
        indices = indices[is_unstable]
        farthest_distances = np.abs(windows.centers[indices, None] - x_range).max(axis=1)
        indices = indices[windows.half_widths[indices] < 2 * farthest_distances]
        windows.half_widths[indices] *= _WINDOW_GROWTH_FACTOR


def build_default_spans(n: int, degree: int) -> Array:
    """Return a geometric grid of spans for n rows, from 1 down to a few rows per coefficient."""
    min_row_count = max(_MIN_ROWS_PER_COEFFICIENT * (degree + 1), n / _MIN_SPAN_RECIPROCAL)
    row_counts = np.geomspace(min(min_row_count, n), n, _DEFAULT_SPAN_COUNT).round()
    return np.unique(row_counts)[::-1] / n


class LocalPath(Path):
    """The local polynomial fits to y, one for each window size of `design`."""

    def __init__(self, design: LocalDesign, y: Array):
        super().__init__(design.data, y)
        self.design = design
        self.parameter = design.parameter
        self.values = design.values
        self.y_mean = y.mean()
        self.sorted_centered_y = y[design.sort_order] - self.y_mean

    @override
    def predict(self, X: Array, steps: Sequence[int]) -> Array:
        """Predict the response at new rows."""
        centered_predictions = [
            self.design.build_windows(step, X).fit_response(self.sorted_centered_y).values
            for step in steps
        ]
        return self.y_mean + np.column_stack(centered_predictions)

    @cached_property
    @override
    def _dof_and_rss(self) -> tuple[Array, Array]:
        """`dof` and `rss` together, because a smoother can compute both in one pass."""
        x, weights, _ = self.design.sorted_input
        dof = np.empty(len(self))
        rss = np.empty(len(self))
        for step in range(len(self)):
            fits = self.design.build_windows(step, x[:, None]).fit_response(self.sorted_centered_y)
            dof[step] = weights @ fits.unit_leverages
            rss[step] = weights @ (self.sorted_centered_y - fits.values) ** 2
        return dof, rss

    @override
    def prediction_jacobian(self, step: int, X: Array) -> Jacobian:
        """Return the derivative of the predictions with respect to √w·y."""
        windows = self.design.build_windows(step, X)
        return LocalJacobian(
            windows,
            self.design.sort_order,
            row_factors=np.ones(len(X)),
            column_factors=windows.weights**-0.5,
        )


class LocalJacobian(Jacobian):
    """The matrix diag(row_factors) S diag(column_factors), with its columns in the data's order.

    S is the smoother matrix of `windows`. Its sparse rows are computed when they are needed.

    Parameters
    ----------
    windows : Windows
        The m local fits, on the n sorted training rows.
    sort_order : ndarray of shape (n,)
        The permutation that sorts the training rows by x.
    row_factors : ndarray of shape (m,)
        The multiplier of each fit.
    column_factors : ndarray of shape (n,)
        The multiplier of each training row, in sorted order.
    """

    def __init__(
        self, windows: Windows, sort_order: Array, row_factors: Array, column_factors: Array
    ):
        self.windows = windows
        self.sort_order = sort_order
        self.inverse_order = np.argsort(sort_order)
        self.row_factors = row_factors
        self.column_factors = column_factors
        self.shape = (len(row_factors), len(sort_order))

    @override
    def apply(self, v: Array) -> Array:
        """Compute the product J v."""
        y = scale_rows(self.column_factors, v[self.sort_order])
        fits = np.concatenate([block.matrix @ y for block in self.windows.iter_smoother_blocks()])
        return scale_rows(self.row_factors, fits)

    @override
    def apply_transposed(self, u: Array) -> Array:
        """Compute the product Jᵀ u."""
        u = scale_rows(self.row_factors, u)
        products = (block.matrix.T @ u[block.rows] for block in self.windows.iter_smoother_blocks())
        total = sum(products, start=np.zeros(1))
        return scale_rows(self.column_factors, total)[self.inverse_order]

    @override
    def row_norms(self) -> Array:
        """Compute the Euclidean norm of each row."""
        unused_response = self.column_factors  # variances do not depend on y
        fits = self.windows.fit_response(unused_response, noise_variances=self.column_factors**2)
        return np.abs(self.row_factors) * np.sqrt(fits.variances.clip(0))

    @override
    def diagonal(self) -> Array:
        """Compute the diagonal of a square Jacobian."""
        if not np.array_equal(self.windows.centers, self.windows.x[self.inverse_order]):
            return super().diagonal()  # the centers are not the training rows
        unused_response = self.column_factors  # leverages do not depend on y
        unit_leverages = self.windows.fit_response(unused_response).unit_leverages
        column_weights = (self.windows.weights * self.column_factors)[self.inverse_order]
        return self.row_factors * unit_leverages * column_weights

    @override
    def factor(self) -> Array:
        """Return the dense matrix if it is small, and otherwise an approximate factor.

        The approximation bins the centers, and gives all the rows of a bin the direction of its
        first row and their exact norms. This keeps the cost linear in the number of rows.
        """
        row_count, column_count = self.shape
        if row_count * column_count <= 4 * limits.BLOCK_SIZE:
            return self.to_dense()
        first_row_indices, bin_codes = self._bin_centers()
        bin_count = len(first_row_indices)
        limits.require_memory(
            bin_count * max(row_count, bin_count), "This band", 'Use adjust="sidak".'
        )
        blocks = self.windows.select_windows(first_row_indices).iter_smoother_blocks()
        S = sparse.vstack([block.matrix for block in blocks])
        bin_factor = MatrixJacobian(S).scale_axes(columns=self.column_factors).factor()
        bin_norms = np.sqrt(sum_row_squares(bin_factor))
        directions = scale_rows(divide_or_zero(1, bin_norms), bin_factor)
        return scale_rows(np.sign(self.row_factors) * self.row_norms(), directions[bin_codes])

    def _bin_centers(self) -> tuple[Array, Array]:
        """Group the centers in bins that are a small fraction of the local half-width wide.

        Return the index of each bin's smallest center, and the bin code of each center.
        """
        centers = self.windows.centers
        order = np.argsort(centers)
        spacings = np.diff(centers[order], prepend=centers.min())
        relative_spacings = spacings / self.windows.half_widths[order]
        bin_numbers = np.floor(np.cumsum(relative_spacings) * _FACTOR_POINTS_PER_HALF_WIDTH)
        _, first_indices, sorted_bin_codes = np.unique(
            bin_numbers, return_index=True, return_inverse=True
        )
        return order[first_indices], sorted_bin_codes[np.argsort(order)]

    @override
    def iter_row_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield the matrix in consecutive chunks of rows, as (row slice, dense chunk)."""
        for rows in limits.split_rows(*self.shape):
            blocks = self.windows.select_windows(rows).iter_smoother_blocks()
            S = np.vstack([block.matrix.toarray() for block in blocks])
            scaled_block = self.row_factors[rows, None] * S * self.column_factors
            yield rows, scaled_block[:, self.inverse_order]

    @override
    def scale_axes(self, rows: Array | None = None, columns: Array | None = None) -> Jacobian:
        """Return diag(rows) J diag(columns), for multipliers `rows`, (m,), and `columns`, (n,)."""
        row_factors = self.row_factors if rows is None else self.row_factors * rows
        column_factors = self.column_factors
        if columns is not None:
            column_factors = column_factors * columns[self.sort_order]
        return LocalJacobian(self.windows, self.sort_order, row_factors, column_factors)

    @override
    def select_rows(self, indices: Array) -> Jacobian:
        """Return the Jacobian of the rows `indices`, which should be few: it is stored densely."""
        windows = self.windows.select_windows(indices)
        return LocalJacobian(
            windows, self.sort_order, self.row_factors[indices], self.column_factors
        )
