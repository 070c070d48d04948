"""The dependence between the errors of different rows: its interface, and the independent case.

Intervals, the reference Gaussian process, kernel tuning, resampling, permutation and outlier limits
learn how rows depend on each other only from a `RowDependence`. Another kind of dependence, such as
serial correlation, is another subclass. `clustered.ClusteredRows` is the one for `groups`.

Two partitions of the rows recur:

- A *unit* is a set of rows with one measurement of y, and so one error: a row, or its replicates.
- A *block* is a set of units that is independent of all other rows, and is therefore held out or
  resampled as a whole: a row, or a group.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, override

import numpy as np

from ..core.data import Data
from ..utils.arrays import Array
from .estimation import compute_mean_squared_residuals, estimate_independent_covariance
from .exchangeability import FreePermutation, PermutationScheme
from .groups import Groups
from .structures import CovarianceStructure
lazy from ..inference.fit import Fit
lazy from .clustered import ClusteredRows

#: A matrix of n rows, as pairs of a slice of its rows and their values.
type MatrixChunks = Iterable[tuple[slice, Array]]


class WhitenedGram(NamedTuple):
    """The cross-product Bᵀ C⁻¹ B of a matrix B, for one correlation matrix C of the units."""

    gram: Array
    correlation: float  # the parameter of C
    log_det: float  # log det C


class RowDependence(ABC):
    """A model of which of n rows have dependent errors. Instances are immutable."""

    # Description

    @property
    @abstractmethod
    def groups(self) -> Groups | None:
        """The groups of dependent rows that the user declared, if any."""

    @property
    @abstractmethod
    def has_replicates(self) -> bool:
        """Whether `identify_replicates` found rows that share a measurement of y."""

    @property
    @abstractmethod
    def has_correlated_units(self) -> bool:
        """Whether the errors of different units may be correlated."""

    @property
    def is_independent(self) -> bool:
        """Whether the error of every row is independent of all others."""
        return not (self.has_replicates or self.has_correlated_units)

    @property
    @abstractmethod
    def units(self) -> Groups:
        """The partition of the rows into units."""

    @property
    @abstractmethod
    def unit_count(self) -> int:
        """The number of units."""

    @property
    @abstractmethod
    def blocks(self) -> Groups:
        """The partition of the rows into blocks."""

    @abstractmethod
    def count_effective_rows(self, values: Array) -> float:
        """Return how many independent rows would estimate the covariance of `values` as precisely.

        `values` has shape (n, k).
        """

    # Derived models

    @abstractmethod
    def subset(self, rows: Array) -> RowDependence:
        """Return the model of the rows with these indices."""

    @abstractmethod
    def simplify(self) -> RowDependence:
        """Drop the groups if each is one row, or else the replicates if each set is one row."""

    @abstractmethod
    def identify_replicates(self, y: Array) -> RowDependence:
        """Return the model whose replicates are detected from ties in `y` within each group."""

    @abstractmethod
    def merge_replicates(self) -> RowDependence:
        """Return the model of a data set with one row for each unit, in the order of `units`."""

    @abstractmethod
    def ignore_correlation(self) -> RowDependence:
        """Return the model with the same units, taken to be independent."""

    # Replicates

    def find_unit_rows(self, rows: Array) -> Array | slice:
        """Return the ascending indices into `rows` (row indices) of one row of each unit."""
        return slice(None)

    def find_distinct_rows(self, data: Data, Y: Array) -> Array | None:
        """Return the ascending indices of one row of each unit, if replicates are exact copies.

        Return None if there are no replicates, or if some differ in X, in weight or in `Y`, which
        has shape (n, responses).
        """
        return None

    # Estimation

    @abstractmethod
    def estimate_variances(self, fit: Fit, residual_dof: Array) -> Array:
        """Return σ² at each step of `fit`, or NaN where it cannot be estimated.

        `residual_dof` has each step's residual degrees of freedom for independent rows.
        """

    @abstractmethod
    def estimate_covariance(self, fit: Fit, step: int) -> CovarianceStructure:
        """Estimate the covariance of the errors of `fit` at `step`.

        The result gives covariance factors and degrees of freedom, and draws errors.
        """

    @abstractmethod
    def limit_df(self, df: float, shared_fraction: float) -> float:
        """Return the degrees of freedom of a variance estimate, allowing for the dependence.

        `df` is the value for independent units. `shared_fraction` is the fraction of the
        variance that is due to errors shared between units.
        """

    @abstractmethod
    def whiten_gram(self, chunks: MatrixChunks, data: Data) -> Iterator[WhitenedGram]:
        """Yield the whitened cross-product of a matrix for increasing candidate correlations.

        The matrix in `chunks` has the rows of `data`, each multiplied by the square root of its
        weight. Replicates are merged first. Without correlated units there is one candidate.
        """

    @abstractmethod
    def remove_shared_errors(self, rows: Array, residuals: Array) -> tuple[Array | slice, Array]:
        """Remove the error that units share from the `residuals` of `rows`, one from each unit.

        Return the indices into `rows` that still have a residual, and those residuals, rescaled to
        the variance of the remaining error.
        """

    @abstractmethod
    def build_shared_error_covariance(self) -> Array:
        """Return the (n, n) covariance of the error that rows share, up to a variance factor."""

    # Cross-validation, resampling and permutation

    def order_blocks(self, ranks: Array) -> Groups:
        """Return the blocks, numbered in the order in which to assign them to folds.

        `ranks` has the rank of each of the n rows. It orders independent rows; groups ignore it.
        """
        return self.blocks

    def draw_bootstrap_rows(self, count: int, rng: np.random.Generator) -> Iterator[Array]:
        """Return the row indices of `count` samples, each of blocks drawn with replacement."""
        members = self.blocks.members
        samples = rng.integers(len(members), size=(count, len(members)))
        return (np.concatenate([members[block] for block in sample]) for sample in samples)

    @abstractmethod
    def find_exchangeable_units(self, data: Data, Y: Array, permutes_labels: bool) -> Groups:
        """Return the sets of rows that must move together when `Y` is permuted.

        `Y` has shape (n, responses). `permutes_labels` is true if its rows are class labels.
        """

    @abstractmethod
    def build_permutation_scheme(
        self, units: Groups, values: Array, class_count: int | None
    ) -> PermutationScheme:
        """Return the permutations of `values` that are valid under the null hypothesis.

        `values` has a row for each set in `units`, from `find_exchangeable_units`. They are labels
        of `class_count` classes, or residuals if `class_count` is None.
        """


@dataclass(frozen=True, eq=False)
class IndependentRows(RowDependence):
    """Independent errors: each of the `row_count` rows is its own unit and block."""

    row_count: int

    @property
    @override
    def groups(self) -> None:
        return None

    @property
    @override
    def has_replicates(self) -> bool:
        return False

    @property
    @override
    def has_correlated_units(self) -> bool:
        return False

    @property
    @override
    def units(self) -> Groups:
        return Groups(np.arange(self.row_count))

    @property
    @override
    def unit_count(self) -> int:
        return self.row_count

    @property
    @override
    def blocks(self) -> Groups:
        return self.units

    @override
    def count_effective_rows(self, values: Array) -> float:
        return len(values)

    @override
    def subset(self, rows: Array) -> RowDependence:
        return IndependentRows(len(rows))

    @override
    def simplify(self) -> RowDependence:
        return self

    @override
    def identify_replicates(self, y: Array) -> RowDependence:
        return self

    @override
    def merge_replicates(self) -> RowDependence:
        return self

    @override
    def ignore_correlation(self) -> RowDependence:
        return self

    @override
    def estimate_variances(self, fit: Fit, residual_dof: Array) -> Array:
        return compute_mean_squared_residuals(fit, residual_dof)

    @override
    def estimate_covariance(self, fit: Fit, step: int) -> CovarianceStructure:
        return estimate_independent_covariance(fit, step)

    @override
    def limit_df(self, df: float, shared_fraction: float) -> float:
        return df

    @override
    def whiten_gram(self, chunks: MatrixChunks, data: Data) -> Iterator[WhitenedGram]:
        gram = sum((B.T @ B for _, B in chunks), np.zeros(1))
        yield WhitenedGram(gram, correlation=0.0, log_det=0.0)

    @override
    def remove_shared_errors(self, rows: Array, residuals: Array) -> tuple[Array | slice, Array]:
        return slice(None), residuals

    @override
    def build_shared_error_covariance(self) -> Array:
        return np.zeros((self.row_count, self.row_count))

    @override
    def order_blocks(self, ranks: Array) -> Groups:
        return Groups(ranks)

    @override
    def find_exchangeable_units(self, data: Data, Y: Array, permutes_labels: bool) -> Groups:
        return self.units

    @override
    def build_permutation_scheme(
        self, units: Groups, values: Array, class_count: int | None
    ) -> PermutationScheme:
        return FreePermutation(units, values)


def build_dependence(groups: Groups | None, row_count: int) -> RowDependence:
    """Return the model of `row_count` rows: clustered in `groups`, or independent without them."""
    return IndependentRows(row_count) if groups is None else ClusteredRows(groups)
