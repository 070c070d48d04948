"""The training inputs, read in chunks from memory, a memory map or a Dask array.

A *chunk* is a slice of consecutive rows that is loaded at once. In the names of this module,
`block` means such a chunk, except in `UnpenalizedBlock`.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from copy import copy
from functools import cached_property, lru_cache, partial
from itertools import pairwise, zip_longest
from math import ceil
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
lazy import dask

from .. import limits
from ..utils import parallel
from ..utils.arrays import EPS, TINY, Array
from .unpenalized import UnpenalizedBlock

# Numerical tolerances
# The rounding error of a checksum, relative to its terms. It varies with the order of summation.
_CHECKSUM_RTOL = 1e-14

# Cost thresholds
_MAX_SAMPLE_ROWS = 5000  # the size of `Data.sample`
_MIN_SAMPLE_ROWS = 500  # its size for very wide X, which gets fewer rows to save memory
_MIN_BLOCK_ROWS = 4096  # sets the number of chunks in a pass over a wide X
_BLOCK_COUNT_MULTIPLE = 4  # the number of chunks is rounded up to this, to balance the threads


def is_dask_array(values: object) -> bool:
    """Return whether `values` is a Dask array, without importing Dask."""
    return hasattr(values, "to_delayed")


class Data:
    """The rows of X and their precision weights, without labels.

    Parameters
    ----------
    source : ndarray, memory map or Dask array of shape (n, p)
        The rows. They are not copied.
    weights : ndarray of shape (n,), optional
        Positive precision weights: row i has the noise variance σ²/wᵢ. By default, ones.
    index : ndarray of shape (n,), optional
        Each row's position in the table that the user passed. By default, 0 to n − 1.
    precision : float or ndarray of shape (p,), default 0
        The relative rounding error of columns that the user passed in less than double precision.
    names : iterable, optional
        The labels of the columns.

    Attributes
    ----------
    n, p : int
        The numbers of rows and columns.
    weights, sqrt_weights : ndarray of shape (n,)
        The weights and their square roots.
    is_weighted : bool
        Whether weights were passed.
    index : ndarray of shape (n,)
        Each row's position in the table that the user passed.
    covariates : list of int
        The indices of the columns that are fitted without shrinkage.

    Examples
    --------
    >>> import numpy as np
    >>> import kpls
    >>> data = kpls.Data(np.arange(6.0).reshape(3, 2)).subset(np.array([2, 0]))
    >>> data.n, data.p, data.index
    (2, 2, array([2, 0]))
    """

    def __init__(
        self,
        source: Any,
        weights: Array | None = None,
        index: Array | None = None,
        precision: Array | float = 0.0,
        names: Iterable[Hashable] | None = None,
    ):
        if source.ndim != 2:
            raise ValueError(
                f"source must have shape (rows, columns), got shape {source.shape}. "
                "For one input, pass x[:, None]."
            )
        self.source = source
        self.n, self.p = source.shape
        self.is_lazy = is_dask_array(source)
        self.is_weighted = weights is not None
        self.weights = np.ones(self.n) if weights is None else weights
        self.sqrt_weights = self.weights if weights is None else np.sqrt(weights)
        self.index = np.arange(self.n) if index is None else index
        self.precision = precision
        self.covariates: list[int] = []
        self._names = names
        # One for each chunk, once change detection is enabled. Copies share this list.
        self._expected_checksums: list[Array] = []

    # Public interface: what the author of a method calls.

    def __getstate__(self) -> dict[str, Any]:
        # A basis belongs to one instance, so copies and pickles start without any.
        return {name: value for name, value in vars(self).items() if name != "linear_bases"}

    @cached_property
    def linear_bases(self) -> WeakValueDictionary[float, Any]:
        """The linear bases of these rows that are in use, keyed by their scale power.

        A basis of scale power k divides each column by the k-th power of its standard deviation.

        Each basis refers to this object, so a strong reference would form a cycle and keep the
        arrays of every discarded fold until the next garbage collection.
        """
        return WeakValueDictionary()

    @property
    def X(self) -> Array:
        """All the rows, as a float64 array of shape (n, p). Do not modify it."""
        if self.is_lazy:
            limits.require_memory(
                self.n * self.p, "Loading X", "Use a linear method, which reads blocks."
            )
        X = np.asarray(self.source, dtype=float)
        for rows, checksum in zip(self._block_slices, self._expected_checksums, strict=False):
            _verify_checksum(X[rows], checksum)
        return X

    @cached_property
    def names(self) -> list[Any] | None:
        """The labels of the columns, or None if X had none."""
        return None if self._names is None else list(self._names)

    def subset(self, rows: Array) -> Data:
        """Select rows, with their weights and their entries of `index`.

        Parameters
        ----------
        rows : ndarray of int
            The indices of the rows. They may repeat.

        Returns
        -------
        Data
            The selected rows, with the same columns and covariates.
        """
        if self._expected_checksums:
            list(self.map_blocks(len))  # any pass over X verifies every chunk
        weights = self.weights[rows] if self.is_weighted else None
        data = Data(self.source[rows], weights, self.index[rows], self.precision, self._names)
        if self.raw is not None:
            data.raw = self.raw[rows]
        if self.before_selection is not None:
            data.before_selection = self.before_selection.subset(rows)
        data.copy_count = self.copy_count
        return data.with_covariates(self.covariates)

    # Internal: metadata and derived quantities.

    # The rows before preprocessing, if that has to be refitted in each fold or imputes values.
    raw: Array | None = None
    # The rows before the first preprocessing stage that used y (such as a variable selector).
    before_selection: Data | None = None
    # The mean number of times that each distinct row occurs, if the rows of a group are identical.
    copy_count: float = 1.0

    @property
    def raw_rows(self) -> Array:
        """The rows before preprocessing. Unlike `raw`, this asserts that they were kept."""
        assert self.raw is not None
        return self.raw

    @cached_property
    def unpenalized(self) -> UnpenalizedBlock:
        """The terms that are fitted without shrinkage: the intercept, then the covariates."""
        covariate_values = self.X[:, self.covariates] if self.covariates else np.empty((self.n, 0))
        return UnpenalizedBlock(covariate_values, self.covariates, self.weights, self.sqrt_weights)

    @cached_property
    def resolution(self) -> Array:
        """The largest difference that rounding can cause between two values of each column."""
        X = self.X
        magnitudes = np.maximum(X.max(axis=0), -X.min(axis=0))
        return (self.precision + 8 * EPS) * magnitudes

    @cached_property
    def sample(self) -> tuple[Array, Array]:
        """The indices and the values of evenly spaced rows, enough to model the noise."""
        affordable_count = max(4 * limits.BLOCK_SIZE // self.p, _MIN_SAMPLE_ROWS)
        row_count = min(self.n, _MAX_SAMPLE_ROWS, affordable_count)
        indices = np.linspace(0, self.n - 1, row_count).round().astype(int)
        data = self if row_count == self.n else self.subset(indices)
        return indices, data.X

    def compute_bessel_factor(self, row_count: float) -> float:
        """Return m/(m − 1), for the m = `row_count` / `copy_count` distinct rows (at least 2)."""
        distinct_count = max(row_count / self.copy_count, 2)
        return distinct_count / (distinct_count - 1)

    def compute_standard_deviations(self) -> Array:
        """Return the unweighted sample standard deviation of each column."""
        mean = sum(X.sum(axis=0) for _, X in self.iter_blocks()) / self.n
        sums_of_squares = sum(((X - mean) ** 2).sum(axis=0) for _, X in self.iter_blocks())
        return np.sqrt(sums_of_squares / (self.n - 1))

    # Internal: modified copies.

    def with_covariates(self, columns: list[int]) -> Data:
        """Return these rows with the columns at the indices `columns` as the covariates."""
        if columns == self.covariates:
            return self
        data = copy(self)
        data.covariates = columns
        vars(data).pop("unpenalized", None)  # invalidate the cached property
        return data

    def with_weights(self, weights: Array) -> Data:
        """Return these rows with the precision `weights`, (n,), and no `before_selection`."""
        data = Data(self.source, weights, self.index, self.precision, self._names)
        data._expected_checksums = self._expected_checksums
        data.raw = self.raw
        data.copy_count = self.copy_count
        return data.with_covariates(self.covariates)

    def with_copy_count(self, copy_count: float) -> Data:
        """Return these rows, marked as occurring `copy_count` times each on average."""
        data = copy(self)
        data.copy_count = copy_count
        return data

    def with_row_metadata(self, other: Data) -> Data:
        """Return this X with the weights, index and copy count of `other`.

        `other` holds the same rows with other columns, such as the columns before preprocessing.
        """
        weights = other.weights if other.is_weighted else None
        data = Data(self.source, weights, other.index, self.precision, self._names)
        data.raw = self.raw
        if self.before_selection is not None:
            data.before_selection = self.before_selection.with_row_metadata(other)
        data.copy_count = other.copy_count
        return data.with_covariates(self.covariates)

    def select_columns(self, columns: Array) -> Data:
        """Return the columns at the indices `columns`. Covariates among them stay covariates.

        The result has no `names`, `raw` or `before_selection`.
        """
        precision = np.broadcast_to(self.precision, self.p)[columns]
        weights = self.weights if self.is_weighted else None
        data = Data(self.X[:, columns], weights, self.index, precision)
        data.copy_count = self.copy_count
        covariate_indices = np.flatnonzero(np.isin(columns, self.covariates))
        return data.with_covariates(covariate_indices.tolist())

    # Internal: passes over X in chunks of rows.

    def iter_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield (row slice, float64 chunk) for consecutive chunks, loaded in this process."""
        for rows, checksum in self._iter_slices_and_checksums():
            yield rows, _load_block(self.source[rows], checksum)

    def map_blocks[T](self, function: Callable[..., T], *row_arrays: Array) -> Iterator[T]:
        """Apply `function` to each chunk of X, on threads or on Dask's workers.

        Each of `row_arrays` has n rows. `function` receives a float64 chunk of X, followed by the
        same rows of each array. The results are in the order of the chunks.
        """
        jobs = [
            (rows, checksum, [array[rows] for array in row_arrays])
            for rows, checksum in self._iter_slices_and_checksums()
        ]

        def run_job(job: tuple[slice, Array | None, list[Array]]) -> T:
            rows, checksum, arguments = job
            return _apply_to_block(function, self.source[rows], checksum, *arguments)

        if not self.is_lazy:
            return parallel.map_in_threads(run_job, jobs)
        chunks = self.source.rechunk({1: -1}).to_delayed().ravel()
        tasks = [
            dask.delayed(partial(_apply_to_block, function))(chunk, checksum, *arguments)
            for chunk, (_, checksum, arguments) in zip(chunks, jobs, strict=True)
        ]
        return iter(dask.compute(*tasks))

    @cached_property
    def checksum(self) -> Array:
        """A fixed random combination of the rows of each chunk, of shape (chunks, p).

        It is finite only if all of X is.
        """
        return np.array(list(self.map_blocks(_compute_checksum)))

    def enable_change_detection(self) -> None:
        """Make every later read raise RuntimeError if the user has modified `source` since now."""
        self._expected_checksums[:] = list(self.checksum)

    def _iter_slices_and_checksums(self) -> Iterator[tuple[slice, Array | None]]:
        """Pair each chunk's rows with its expected checksum, or None without change detection."""
        return zip_longest(self._block_slices, self._expected_checksums)

    @cached_property
    def _block_slices(self) -> list[slice]:
        """The rows of each chunk: the chunks of a Dask array, or else chunks of equal size."""
        if self.is_lazy:
            boundaries = np.cumsum([0, *self.source.chunks[0]])
        else:
            block_count = len(limits.split_rows(self.n, self.p, min_rows=_MIN_BLOCK_ROWS))
            if block_count > 1:
                block_count = ceil(block_count / _BLOCK_COUNT_MULTIPLE) * _BLOCK_COUNT_MULTIPLE
            boundaries = np.arange(block_count + 1) * self.n // block_count
        return [slice(start, stop) for start, stop in pairwise(boundaries.tolist())]


def _load_block(block: Any, expected_checksum: Array | None) -> Array:
    """Convert a chunk of the source to float64, and verify it if a checksum is given."""
    X = np.asarray(block, dtype=float)
    if expected_checksum is not None:
        _verify_checksum(X, expected_checksum)
    return X


def _apply_to_block[T](
    function: Callable[..., T], block: Any, expected_checksum: Array | None, *arguments: Array
) -> T:
    """Load and verify a chunk of the source, and return ``function(block, *arguments)``."""
    return function(_load_block(block, expected_checksum), *arguments)


@lru_cache(maxsize=4)
def _get_checksum_weights(row_count: int) -> Array:
    """Return the fixed pseudorandom weights of the rows of a chunk."""
    return np.random.default_rng(0).random(row_count) - 0.5


def _compute_checksum(X: Array) -> Array:
    """Return a fixed random linear combination of the rows of X, of shape (p,)."""
    with np.errstate(invalid="ignore", over="ignore"):
        # Unlike `np.dot`, the operator `@` holds the GIL when its result is short.
        return np.dot(_get_checksum_weights(len(X)), X)


def _verify_checksum(X: Array, expected_checksum: Array) -> None:
    """Raise RuntimeError if the checksum of the chunk X has changed by more than rounding."""
    change = np.abs(_compute_checksum(X) - expected_checksum)
    if change.any() and not (change < _CHECKSUM_RTOL * np.abs(X).sum(axis=0) + TINY).all():
        raise RuntimeError(
            "X has changed since fit. A large or lazy X is referenced, not copied: "
            "fit again, or pass a copy to fit."
        )
