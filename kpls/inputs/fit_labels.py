"""The row and column labels of a fitted model, and the matching of later input to them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.data import Data
from ..utils.arrays import Array
from .axis import Axis, format_labels
from .coefficient_contrasts import prepend_intercept, read_coefficient_contrasts
from .column_selection import resolve_column_groups, resolve_columns
from .reading import Table, read_inputs, read_raw_inputs, validate_finite
from .times import TimeEncoder


@dataclass(frozen=True)
class Labels:
    """The labels of the training data, and the conversions that new rows must go through.

    Attributes
    ----------
    method : str
        The name of the estimator, for messages.
    samples : Axis
        The labels of the training rows.
    features : Axis
        The labels of the columns that the model is fitted to, after any preprocessing.
    response : hashable
        The name of y, if it has one.
    is_univariate : bool
        Whether the method takes a single input, so that X may be one-dimensional.
    is_kernel_matrix : bool
        Whether X is a kernel matrix, whose columns correspond to training rows.
    time_encoder : TimeEncoder or None
        The conversion to days, if the single input held dates or durations.
    object_reader : callable or None
        The conversion of non-numeric objects, such as strings, to a kernel matrix.
    chain : PreprocessingChain or None
        The fitted preprocessing, which maps `inputs` to `features`.
    """

    method: str
    samples: Axis
    features: Axis
    response: Hashable = None
    is_univariate: bool = False
    is_kernel_matrix: bool = False
    time_encoder: TimeEncoder | None = None
    object_reader: Callable[[Any], Any] | None = None
    chain: Any = None  # its class is in a higher layer, which this module must not import

    @property
    def inputs(self) -> Axis:
        """The labels of the columns that the user passes, before any preprocessing."""
        return self.chain.inputs if self.chain else self.features

    @property
    def before_selection(self) -> Labels:
        """These labels, with `features` from before the first preprocessing stage that used y."""
        layout = self.chain.before_selection if self.chain else None
        return replace(self, features=layout.columns) if layout else self

    def read_new_rows(self, X: Any) -> tuple[Data, Axis]:
        """Validate and preprocess new rows, with their columns matched to those at fit.

        Return the rows as the model takes them, and their row labels. A `Data` is already in
        that form, and is returned unchanged.
        """
        if isinstance(X, Data):
            return X, Axis(X.n)
        table = self._read_table(X)
        inputs = self.inputs
        column_order = None if table.is_flat else self.match_columns(table.columns)
        if column_order is not None:
            table = replace(table, values=table.values[:, column_order], columns=inputs)
        if table.columns.size != inputs.size:
            raise ValueError(
                f"X has {table.columns.size} features, but {self.method} is expecting "
                f"{inputs.size} features as input."
            )
        data = self.chain(table.values) if self.chain else validate_finite(table, "X")
        return data, table.rows

    def _read_table(self, X: Any) -> Table:
        """Read new rows with the conversions and dimension names that were used at fit."""
        if self.object_reader:
            X = self.object_reader(X)
        if not self.is_univariate:
            X = _expand_single_row(X, self.inputs)
        row_dim = self.samples.name
        column_dim = None if self.is_kernel_matrix else self.inputs.name
        if self.chain:
            return read_raw_inputs(X, self.is_univariate, row_dim, column_dim)
        return read_inputs(X, self.is_univariate, row_dim, column_dim, self.time_encoder or False)

    def decode_rows(self, X: Array) -> Array | pd.Index:
        """Convert numeric rows back to dates or durations, if the model was fitted to those."""
        return X if self.time_encoder is None else self.time_encoder.decode(X[:, 0])

    def match_columns(self, columns: Axis) -> Array | None:
        """Return the permutation that puts the `columns` of a new X in the order at fit.

        Return None if they are in that order already, or if either side has no labels. Raise
        ValueError unless the labels match one to one.
        """
        shared_keys = self.inputs.find_shared_keys(columns)
        if shared_keys is None:
            return None
        fitted_labels, new_labels = shared_keys
        if fitted_labels.equals(new_labels):
            return None
        indices = self.inputs.match_labels(new_labels, key=fitted_labels)
        # This is 0, 1, 2, … unless a label repeats.
        expected_indices = self.inputs.match_labels(fitted_labels, key=fitted_labels)
        if np.array_equal(indices, expected_indices):
            return None
        missing_labels = fitted_labels[~np.isin(expected_indices, indices)]
        unknown_labels = new_labels[indices < 0]
        if len(missing_labels) or len(unknown_labels):
            raise ValueError(
                "The columns of X differ from those at fit. "
                f"Missing: {format_labels(missing_labels) or 'none'}. "
                f"Unknown: {format_labels(unknown_labels) or 'none'}. "
                "Rename or drop them, or pass an array with the columns in the order at fit."
            )
        if not (fitted_labels.is_unique and new_labels.is_unique):
            raise ValueError(
                "The columns of X repeat a name and are not in the order at fit, so they cannot "
                "be matched by label. Restore their order."
            )
        if len(new_labels) > len(fitted_labels):
            duplicate_labels = new_labels[np.bincount(indices)[indices] > 1]
            raise ValueError(
                f"The columns {format_labels(duplicate_labels)} of X match the same wavelength. "
                "Keep one of them."
            )
        return np.argsort(indices)

    def find_columns(self, names: Any, argument_name: str) -> Array:
        """Return the indices in `features` for a label, a list of labels or a slice of labels.

        `argument_name` is the name of `names` in error messages.
        """
        return resolve_columns(self.features, names, argument_name)

    def read_column_groups(
        self, groups: Any, covariate_indices: list[int]
    ) -> tuple[list[Array] | None, Axis]:
        """Return the indices in `features` of each group of columns, and the groups' labels.

        `groups` is a dict from group names to column labels, or a number of contiguous bands,
        which exclude the columns at `covariate_indices`. For None, return None and `features`.
        """
        if groups is None:
            return None, self.features
        return resolve_column_groups(self.features, groups, covariate_indices)

    def build_coefficient_axis(self, intercept: bool) -> Axis:
        """Return the labels of the coefficients, preceded by the intercept's if `intercept`."""
        return prepend_intercept(self.features) if intercept else self.features

    def read_contrasts(self, contrasts: Any, intercept: bool) -> tuple[Array, Axis]:
        """Return k contrasts of the coefficients as a (k, 1 + p) matrix, and their labels.

        `contrasts` is a table with one contrast in each row, a vector of weights, a mapping from
        column labels to weights, or a dict of such vectors or mappings by name. Column 0 weights
        the intercept. It is zero unless `intercept`, which says whether `contrasts` includes it.
        """
        return read_coefficient_contrasts(contrasts, self.features, intercept)


def _expand_single_row(X: Any, columns: Axis) -> Any:
    """Convert a vector that is labeled by `columns` to one row; return any other X as is."""
    if isinstance(X, xr.DataArray) and X.dims == (columns.name,):
        return X.to_pandas().to_frame().T if X.indexes else X.to_numpy()[None]
    if not isinstance(X, pd.Series) or columns.index is None or len(X) < 2:
        return X
    is_present = np.isin(columns.match_labels(columns.labels), columns.match_labels(X.index))
    return X.to_frame().T.infer_objects() if is_present.all() else X
