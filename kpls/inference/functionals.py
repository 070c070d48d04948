"""Linear functionals of a regression function: values, derivatives, contrasts, partial effects."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..core.data import Data
from ..kernels.functions import compute_sort_keys, select_representative_rows
from ..utils.arrays import Array

# Cost thresholds
_MAX_EFFECT_ROWS = 2000  # rows that an accumulated local effect averages, over all its bins
_MAX_GRID_SIZE = 12  # points on each axis of a partial dependence surface
_MAX_BACKGROUND_ROWS = 40  # rows that supply the other inputs at each point of that surface

# Statistical constants
_BIN_COUNT = 24  # quantile bins of an accumulated local effect
_MAX_BIN_SPACINGS = 4  # a bin wider than this many equal-width bins gets interior points
_JUMP_RADIUS = 5  # heuristic: the distance, in bins, beyond which a smoothed jump has no effect


@dataclass(frozen=True, eq=False)
class Functional:
    """The vector contrasts @ g(X), where g is a regression function or one of its derivatives.

    Attributes
    ----------
    X : ndarray of shape (row_count, p)
        The rows at which g is evaluated.
    contrasts : sparse array of shape (contrast_count, row_count) or None
        Linear combinations of the entries of g(X); None for g(X) itself.
    order : int
        The order of the derivative; 0 for the function itself.
    column : int
        The index of the input that the derivative or the effect curve refers to.
    points : ndarray of shape (contrast_count,) or None
        If the contrasts are an effect curve, the value of the input `column` at each contrast.
    """

    X: Array
    contrasts: sparse.csr_array | None = None
    order: int = 0
    column: int = 0
    points: Array | None = None

    def build_difference_quotient(self, step: float) -> Functional:
        """Express this first derivative as a difference quotient over an increment of `step`.

        `step` is a distance in the units of the input `column`, not an index into a path.

        The result is exact for a function that is linear in X, whose slope is the same at all rows.
        """
        X = self.X[[0, 0]]
        X[1, self.column] += step
        multipliers = np.ones(len(self.X)) if self.contrasts is None else self.contrasts.sum(axis=1)
        quotient_weights = np.array([-1, 1]) / np.diff(X[:, self.column])
        return Functional(X, sparse.csr_array(np.outer(multipliers, quotient_weights)))


class PartialDependence(NamedTuple):
    """A partial dependence surface on a grid of two inputs."""

    functional: Functional  # one contrast for each true entry of `is_supported`, in row-major order
    axes: list[Array]  # the grid values of each input
    is_supported: Array  # (len(axes[0]), len(axes[1])), whether a training row is near the point


def build_accumulated_local_effect(data: Data, column: int) -> Functional:
    """Return the accumulated local effect of the input at index `column` (Apley and Zhu, 2020).

    Each row moves only across its own bin, so the model is never evaluated far from the data. The
    mean changes are accumulated over the bins, and the curve is centered over the training rows.
    """
    input_values = _read_columns(data, [column])[:, 0]
    edges, points = _select_curve_points(input_values)
    bin_rows = _find_bin_rows(data, input_values, edges)
    # A segment joins two consecutive points, and uses the rows of the bin that contains it.
    segment_rows = [bin_rows[index] for index in np.searchsorted(edges, points[1:]) - 1]
    segment_sizes = np.array([len(rows) for rows in segment_rows])
    segment_indices = np.repeat(np.arange(len(segment_rows)), segment_sizes)
    # Each row appears twice: at the start of its segment, and at the end.
    X = np.tile(data.subset(np.concatenate(segment_rows)).X, (2, 1))
    X[:, column] = np.r_[points[segment_indices], points[segment_indices + 1]]
    accumulation = (np.arange(len(points))[:, None] > segment_indices) / segment_sizes[
        segment_indices
    ]
    point_weights = [
        np.interp(input_values, points, one_hot).mean() for one_hot in np.eye(len(points))
    ]
    accumulation -= point_weights @ accumulation
    contrasts = sparse.csr_array(np.hstack([-accumulation, accumulation]))
    return Functional(X, contrasts, column=column, points=points)


def _read_columns(data: Data, indices: Array | list[int]) -> Array:
    """Return X[:, indices], reading X in chunks of rows."""
    return np.concatenate([X[:, indices] for _, X in data.iter_blocks()])


def _select_curve_points(values: Array) -> tuple[Array, Array]:
    """Return the bin edges for an input's `values`, and the points of its effect curve.

    The edges are quantiles of the distinct values. The points add observed values in wide bins.
    """
    distinct = np.unique(values)
    if len(distinct) <= _BIN_COUNT + 1:
        return distinct, distinct
    edges = np.quantile(distinct, np.linspace(0, 1, _BIN_COUNT + 1), method="nearest")
    grid, spacing = np.linspace(distinct[0], distinct[-1], _BIN_COUNT + 1, retstep=True)
    interior = grid[1:-1]
    bin_widths = np.diff(edges)[np.searchsorted(edges, interior) - 1]
    is_in_wide_bin = bin_widths > _MAX_BIN_SPACINGS * spacing
    midpoints = distinct[:-1] / 2 + distinct[1:] / 2
    nearest_indices = np.searchsorted(midpoints, interior[is_in_wide_bin])
    return edges, np.union1d(edges, distinct[nearest_indices])


def _find_bin_rows(data: Data, values: Array, edges: Array) -> list[Array]:
    """Return the row indices in each bin between `edges`, given one input's `values` (n,).

    A value on an edge is in both its bins. Above `_MAX_EFFECT_ROWS` rows, each bin is subsampled.
    """
    bin_rows = [np.flatnonzero((low <= values) & (values <= high)) for low, high in pairwise(edges)]
    if data.n <= _MAX_EFFECT_ROWS:
        return bin_rows
    # Subsampling each bin separately retains the rows that have rare values.
    sort_keys = np.concatenate([compute_sort_keys(X) for _, X in data.iter_blocks()])[:, None]
    rows_per_bin = _MAX_EFFECT_ROWS // len(bin_rows)
    return [rows[select_representative_rows(sort_keys[rows], rows_per_bin)] for rows in bin_rows]


def is_in_dummy_set(data: Data, column: int) -> bool:
    """Return whether the input at index `column` is binary and collinear with other binary ones."""
    if len(np.unique(_read_columns(data, [column]))) > 2:
        return False
    minima = np.min([X.min(axis=0) for _, X in data.iter_blocks()], axis=0)
    maxima = np.max([X.max(axis=0) for _, X in data.iter_blocks()], axis=0)
    is_binary = np.all(
        [((minima == X) | (maxima == X)).all(axis=0) for _, X in data.iter_blocks()], axis=0
    )
    if 2 * is_binary.sum() > data.n:  # with so few rows, columns may be collinear by chance
        return False
    indices = np.r_[np.setdiff1d(np.flatnonzero(is_binary), column), column]  # `column` is last
    indicator_chunks = (
        np.c_[np.ones(len(X)), X[:, indices] > minima[indices]] for _, X in data.iter_blocks()
    )
    gram = sum((chunk.T @ chunk for chunk in indicator_chunks), np.zeros(1))
    return bool(np.linalg.matrix_rank(gram) == np.linalg.matrix_rank(gram[:-1, :-1]))


def estimate_jump_allowance(points: Array, curve: Array) -> Array:
    """Return a bound on the bias of a smooth `curve` at `points`, if the true curve has jumps.

    A segment joins two consecutive points. It may be a smoothed jump if it is steeper than both
    segments `_JUMP_RADIUS` away, and its excess rise is that difference in slope times its width.
    Each point gets twice the larger excess rise of its two adjacent segments.
    """
    widths = np.diff(points)
    slopes = np.abs(np.diff(curve)) / widths
    padded_slopes = np.pad(slopes, _JUMP_RADIUS, mode="edge")
    background_slopes = np.maximum(padded_slopes[: len(slopes)], padded_slopes[-len(slopes) :])
    excess_rises = np.pad((slopes - background_slopes).clip(0) * widths, 1)
    return 2 * np.maximum(excess_rises[1:], excess_rises[:-1])


def build_partial_dependence(data: Data, columns: list[int]) -> PartialDependence:
    """Return the mean prediction over the other inputs, on a grid of two inputs.

    `columns` has the indices of the two. The surface is restricted to the grid points that are near
    data, and centered over them.
    """
    first_values, second_values = _read_columns(data, columns).T
    first_axis, is_near_first = _build_grid_axis(first_values)
    second_axis, is_near_second = _build_grid_axis(second_values)
    axes = [first_axis, second_axis]
    is_supported = is_near_first.T @ is_near_second
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)[is_supported]

    _, X_sample = data.sample
    max_row_count = _MAX_BACKGROUND_ROWS if data.p > 2 else 1
    background = X_sample[select_representative_rows(X_sample, max_row_count)]
    X = np.tile(background, (len(grid), 1))
    X[:, columns] = grid.repeat(len(background), axis=0)
    centering = np.eye(len(grid)) - 1 / len(grid)
    contrasts = centering.repeat(len(background), axis=1) / len(background)
    return PartialDependence(Functional(X, sparse.csr_array(contrasts)), axes, is_supported)


def _build_grid_axis(values: Array) -> tuple[Array, Array]:
    """Return grid points for one input, and the mask (values × points) of the pairs that are near.

    Near is within one grid spacing. An input with few distinct values uses those as its grid, and
    each value is near only to itself.
    """
    axis = np.unique(values)
    if len(axis) > _MAX_GRID_SIZE:
        axis = np.linspace(axis[0], axis[-1], _MAX_GRID_SIZE)
    radius = np.diff(axis).max() if len(axis) == _MAX_GRID_SIZE else 0
    return axis, np.abs(axis - values[:, None]) <= radius
