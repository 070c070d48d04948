"""k-nearest-neighbor regression: its search, design, path and Jacobian.

Rows that tie at the k-th distance each count as an equal fraction of a neighbor, so that the total
is k. Identical rows are searched as one *point*, so that duplicates add no cost.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import override

import numpy as np
from scipy import sparse
lazy from scipy.spatial import KDTree

from .. import limits
from ..core.data import Data
from ..core.design import Design
from ..core.jacobians import Jacobian, MatrixJacobian
from ..core.path import Path
from ..core.scaling import standardize
from ..kernels.functions import compute_sort_keys
from ..utils.arrays import TIE_RTOL, Array, scale_rows

# Cost thresholds
_DEFAULT_GRID_SIZE = 20  # the most values of k that are tried by default
_MAX_DEFAULT_NEIGHBORS = 500  # the largest of them


class NeighborIndex:
    """A k-d tree of the distinct scaled training rows, called points.

    In the methods, `distances` and `neighbors` have shape (m, candidates). They hold the distances
    and indices of the points nearest to each of m query rows, nearest first. `neighbor_count` is k,
    which counts rows, not points.

    Parameters
    ----------
    data : Data
        The n training rows.
    scale_power : float
        Each column is divided by this power of its standard deviation.

    Attributes
    ----------
    point_indices : ndarray of shape (n,)
        The index of each training row's point.
    row_counts, total_weights : ndarray of shape (points,)
        The number of rows at each point, and the sum of their precision weights.
    distance_atol : float
        The rounding error of a distance that comes from the precision of X.
    """

    def __init__(self, data: Data, scale_power: float):
        self.scaler, points = standardize(data, scale_power)
        point_indices = np.arange(data.n)
        # Distinct projections rule out duplicates, and are faster to sort than whole rows.
        if len(np.unique(compute_sort_keys(points))) < data.n:
            points, point_indices = np.unique(points, axis=0, return_inverse=True)
        self.tree = KDTree(points)
        self.point_indices = point_indices.ravel()
        self.row_counts = np.bincount(self.point_indices)
        self.total_weights = np.bincount(self.point_indices, weights=data.weights)
        self.distance_atol = float(np.linalg.norm(data.resolution * self.scaler.multiplier))

    def query_blocks(self, X: Array, neighbor_count: int) -> Iterator[tuple[Array, Array]]:
        """Yield (distances, neighbors) for consecutive chunks of the rows of X.

        The candidates include the `neighbor_count` nearest rows and all that tie with the last.
        """
        point_count = self.tree.n
        candidate_count = min(neighbor_count + 1, point_count)
        start = 0
        while start < len(X):
            block_height = limits.BLOCK_SIZE // (4 * candidate_count) + 1
            queries = self.scaler(X[start : start + block_height])
            ranks = range(1, candidate_count + 1)
            distances, neighbors = self.tree.query(queries, ranks, workers=-1)
            if candidate_count < point_count:
                _, max_tied = self._find_tie_range(distances, neighbors, neighbor_count)
                if not (distances[:, -1:] > max_tied).all():  # more points may tie: query again
                    candidate_count = min(2 * candidate_count, point_count)
                    continue
            start += len(queries)
            yield distances, neighbors

    def _find_tie_range(
        self, distances: Array, neighbors: Array, neighbor_count: int
    ) -> tuple[Array, Array]:
        """Return the bounds, each (m, 1), of the distances that tie with the k-th nearest row's."""
        if self.tree.n == len(self.point_indices):  # no duplicates
            kth_distances = distances[:, neighbor_count - 1 : neighbor_count]
        else:
            cumulative_counts = np.cumsum(self.row_counts[neighbors[:, :neighbor_count]], axis=1)
            kth_column_indices = (cumulative_counts < neighbor_count).sum(axis=1, keepdims=True)
            kth_distances = np.take_along_axis(distances, kth_column_indices, axis=1)
        min_tied = kth_distances * (1 - TIE_RTOL) - self.distance_atol
        max_tied = kth_distances * (1 + TIE_RTOL) + self.distance_atol
        return min_tied, max_tied

    def compute_unit_weights(
        self, distances: Array, neighbors: Array, neighbor_count: int
    ) -> Array:
        """Return the smoother weights of the candidate points, per unit of precision weight.

        A training row with precision weight w at candidate j has the weight w · result[i, j] in
        prediction i. The result omits the trailing candidates that no prediction uses.
        """
        min_tied, max_tied = self._find_tie_range(distances, neighbors, neighbor_count)
        used_count = (distances <= max_tied).sum(axis=1).max()
        distances = distances[:, :used_count]
        neighbors = neighbors[:, :used_count]
        row_counts = self.row_counts[neighbors]
        is_nearer = distances < min_tied
        is_tied = ~is_nearer & (distances <= max_tied)
        remaining_counts = neighbor_count - np.vecdot(row_counts, is_nearer)
        tied_fractions = remaining_counts / np.vecdot(row_counts, is_tied)
        memberships = is_nearer + is_tied * tied_fractions[:, None]
        return memberships / np.vecdot(memberships, self.total_weights[neighbors])[:, None]


@dataclass(frozen=True, eq=False)
class NeighborDesign(Design):
    """k-nearest-neighbor regression for a grid of k.

    Attributes
    ----------
    neighbor_counts : ndarray of shape (steps,)
        The k of each step, largest first.
    scale_power : float
        Each column is divided by this power of its standard deviation.
    """

    neighbor_counts: Array
    scale_power: float

    @cached_property
    def neighbor_index(self) -> NeighborIndex:
        """The search tree, shared by all responses."""
        return NeighborIndex(self.data, self.scale_power)

    @override
    def fit(self, y: Array) -> Path:
        """Fit the method to one response."""
        return NeighborPath(self, y)


def build_default_neighbor_counts(n: int) -> Array:
    """Return a geometric grid of k for n rows, from half the rows (at most 500) down to 1."""
    max_count = min(max(n // 2, 2), _MAX_DEFAULT_NEIGHBORS)
    counts = np.geomspace(1, max_count, _DEFAULT_GRID_SIZE).round().astype(int)
    return np.unique(counts)[::-1]


class NeighborPath(Path):
    """The weighted means of y over the k nearest rows, for each k of `design`.

    Attributes
    ----------
    response_sums : ndarray of shape (points,)
        The sum of w·y over the rows at each distinct point.
    """

    parameter = "n_neighbors"

    def __init__(self, design: NeighborDesign, y: Array):
        super().__init__(design.data, y)
        self.neighbor_index = design.neighbor_index
        self.values = np.minimum(design.neighbor_counts, design.data.n)
        self.response_sums = np.bincount(
            self.neighbor_index.point_indices, weights=self.data.weights * y
        )

    @override
    def predict(self, X: Array, steps: Sequence[int]) -> Array:
        """Predict the response at new rows."""
        return np.concatenate([means for means, _ in self._iter_prediction_blocks(X, steps)])

    @override
    def prediction_jacobian(self, step: int, X: Array) -> Jacobian:
        """Return the derivative of the predictions with respect to √w·y."""
        index = self.neighbor_index
        neighbor_count = self.values[step]
        blocks = []
        for distances, neighbors in index.query_blocks(X, neighbor_count):
            limits.require_memory(
                2 * len(X) * neighbors.shape[1],
                f"The Jacobian for n_neighbors={neighbor_count}",
                "Use fewer neighbors or points.",
            )
            unit_weights = index.compute_unit_weights(distances, neighbors, neighbor_count)
            is_used = unit_weights > 0
            column_indices = neighbors[:, : is_used.shape[1]][is_used]
            row_pointers = np.r_[0, np.cumsum(is_used.sum(axis=1))]
            shape = (len(unit_weights), len(self.response_sums))
            blocks.append(
                sparse.csr_array((unit_weights[is_used], column_indices, row_pointers), shape)
            )
        matrix = sparse.vstack(blocks, format="csr")
        return RepeatedColumnJacobian(matrix, index.point_indices, self.data.sqrt_weights)

    @cached_property
    @override
    def _dof_and_rss(self) -> tuple[Array, Array]:
        """`dof` and `rss` together, because a smoother can compute both in one pass."""
        point_indices = self.neighbor_index.point_indices
        _, first_row_indices = np.unique(point_indices, return_index=True)
        blocks = list(
            self._iter_prediction_blocks(self.data.X[first_row_indices], range(len(self)))
        )
        fitted = np.concatenate([means for means, _ in blocks])[point_indices]
        # A training row's nearest point is itself, so the weight there is its leverage per unit w.
        unit_leverages = np.concatenate([weights for _, weights in blocks])[point_indices]
        dof = self.data.weights @ unit_leverages
        rss = self.data.weights @ (self.y[:, None] - fitted) ** 2
        return dof, rss

    def _iter_prediction_blocks(
        self, X: Array, steps: Sequence[int]
    ) -> Iterator[tuple[Array, Array]]:
        """Yield two arrays of shape (chunk rows, len(steps)) for each chunk of the rows of X.

        The first holds the predictions. The second holds the weight that each prediction gives to
        a training row of precision weight 1 at the nearest point.
        """
        index = self.neighbor_index
        neighbor_counts = self.values[list(steps)]
        for distances, neighbors in index.query_blocks(X, neighbor_counts.max()):
            means = np.empty((len(distances), len(neighbor_counts)))
            nearest_weights = np.empty_like(means)
            for column, neighbor_count in enumerate(neighbor_counts):
                unit_weights = index.compute_unit_weights(distances, neighbors, neighbor_count)
                used_neighbors = neighbors[:, : unit_weights.shape[1]]
                means[:, column] = np.vecdot(unit_weights, self.response_sums[used_neighbors])
                nearest_weights[:, column] = unit_weights[:, 0]
            yield means, nearest_weights


class RepeatedColumnJacobian(Jacobian):
    """The matrix ``matrix[:, point_indices] * column_factors``, stored without repeating columns.

    Parameters
    ----------
    matrix : sparse array of shape (m, points)
        One column for each distinct point.
    point_indices : ndarray of shape (n,)
        The index of each training row's point.
    column_factors : ndarray of shape (n,)
        The multiplier of each training row's column.
    """

    def __init__(self, matrix: sparse.csr_array, point_indices: Array, column_factors: Array):
        self.matrix = sparse.csr_array(matrix)
        self.point_indices = point_indices
        self.column_factors = column_factors
        self.shape = (matrix.shape[0], len(point_indices))

    @override
    def apply(self, v: Array) -> Array:
        """Compute the product J v."""
        point_sums = np.zeros((self.matrix.shape[1], *v.shape[1:]))
        np.add.at(point_sums, self.point_indices, scale_rows(self.column_factors, v))
        return self.matrix @ point_sums

    @override
    def apply_transposed(self, u: Array) -> Array:
        """Compute the product Jᵀ u."""
        return scale_rows(self.column_factors, (self.matrix.T @ u)[self.point_indices])

    def _merge_columns(self) -> Jacobian:
        """Return a Jacobian with one column for each point, and the same product J Jᵀ."""
        squared_factors = np.bincount(self.point_indices, weights=self.column_factors**2)
        return MatrixJacobian(self.matrix).scale_axes(columns=np.sqrt(squared_factors))

    @override
    def row_norms(self) -> Array:
        """Compute the Euclidean norm of each row."""
        return self._merge_columns().row_norms()

    @override
    def factor(self) -> Array:
        """Compute a factor of J Jᵀ, from which simultaneous (max-t) intervals are simulated."""
        return self._merge_columns().factor()

    @override
    def diagonal(self) -> Array:
        """Compute the diagonal of a square Jacobian."""
        rows = np.arange(len(self.point_indices))
        return self.matrix[rows, self.point_indices] * self.column_factors

    @override
    def sum_fourth_powers(self, weights: Array) -> Array:
        """Return Σⱼ weights[j] · Jᵢⱼ⁴ for each row i. `weights` has shape (n,)."""
        point_weights = np.bincount(self.point_indices, weights=weights * self.column_factors**4)
        return self.matrix.power(4) @ point_weights

    @override
    def multiply_right(self, right_factor: sparse.csr_array) -> Jacobian:
        """Return ``J @ right_factor``, for a sparse matrix of shape (n, k)."""
        point_count = self.matrix.shape[1]
        if point_count < len(self.point_indices) / 2:  # the expanded matrix would not be sparse
            return super().multiply_right(right_factor)
        expanded = MatrixJacobian(self.matrix[:, self.point_indices])
        return expanded.scale_axes(columns=self.column_factors).multiply_right(right_factor)

    @override
    def scale_axes(self, rows: Array | None = None, columns: Array | None = None) -> Jacobian:
        """Return diag(rows) J diag(columns), for multipliers `rows`, (m,), and `columns`, (n,)."""
        matrix = self.matrix if rows is None else self.matrix * rows[:, None]
        column_factors = self.column_factors if columns is None else self.column_factors * columns
        return RepeatedColumnJacobian(matrix, self.point_indices, column_factors)
