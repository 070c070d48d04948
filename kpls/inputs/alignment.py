"""Reading of the arguments that are aligned with the rows of X: y, weights, groups, contrasts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from ..utils.arrays import Array
from .axis import Axis
from .containers import read_dimension
from .reading import Table, read_table, validate_finite


def read_aligned(
    values: Any,
    rows: Axis,
    argument_name: str,
    broadcast: bool = False,
    allow_missing: bool = False,
) -> Table:
    """Read an argument that has finite numbers for each row of X.

    Parameters
    ----------
    values : array-like of shape (n,) or (n, k)
        The argument, as an array, list, DataArray, data frame or series.
    rows : Axis
        The row labels of X.
    argument_name : str
        The name of the argument in error messages.
    broadcast : bool
        Whether a scalar is accepted and repeated for each row.
    allow_missing : bool
        Whether NaN is accepted if there are several columns, as for partly observed responses.

    Returns
    -------
    Table
        A float64 copy of shape (n, k), with its labels.
    """
    if broadcast and (np.isscalar(values) or getattr(values, "ndim", 1) == 0):
        values = np.full(rows.size, values)
    table = read_table(values, argument_name, row_dim=rows.name)
    validate_row_alignment(table.rows, rows, argument_name)
    table = replace(table, values=np.array(table.values, dtype=float), is_borrowed=False)
    is_allowed_nan = np.isnan(table.values) & (allow_missing and table.columns.size > 1)
    validate_finite(replace(table, values=np.where(is_allowed_nan, 0, table.values)), argument_name)
    return table


def order_responses(observed: Table, responses: pd.Index) -> Array:
    """Return the values of `observed` (a new y) with one column for each fitted response name.

    Columns are matched by name if `observed` has every name in `responses`, else by position.
    """
    names = observed.columns.index
    if len(responses) > 1 and names is not None and names.is_unique and responses.isin(names).all():
        return observed.values[:, names.get_indexer(responses)]
    if observed.columns.size != len(responses):
        raise ValueError(
            f"y has {observed.columns.size} columns for {len(responses)} responses. "
            "Pass one column for each fitted response."
        )
    return observed.values


def read_weights(sample_weight: Any, rows: Axis) -> Array | None:
    """Return a non-negative weight for each of the `rows` of X, or None if none are specified."""
    if sample_weight is None:
        return None
    table = read_aligned(sample_weight, rows, "sample_weight", broadcast=True)
    if not table.is_flat:
        raise ValueError(
            "sample_weight must have one dimension, with one weight for each row, "
            f"got shape {table.values.shape}."
        )
    weights = table.values[:, 0]
    if (weights < 0).any() or not weights.any():
        raise ValueError(
            "sample_weight must not be negative, and the weights cannot all be zero, got "
            f"{(weights < 0).sum()} negative and {(weights > 0).sum()} positive weights."
        )
    return weights


def read_groups(groups: Any, rows: Axis) -> Array | None:
    """Return an integer group code for each of the `rows` of X, or None if `groups` is None.

    `groups` has one label of any hashable type for each row. Codes are in order of first
    appearance, so they do not depend on that type.
    """
    if groups is None:
        return None
    labels, group_rows = _extract_group_labels(groups)
    validate_row_alignment(group_rows, rows, "groups")
    codes, _ = pd.factorize(pd.Series(labels))
    if (codes < 0).any():
        raise ValueError(
            f"groups is missing in {(codes < 0).sum()} rows. Pass a group label for every row."
        )
    return codes


def _extract_group_labels(groups: Any) -> tuple[Any, Axis]:
    """Return `groups` as a one-dimensional sequence, and the row labels that it carries."""
    if isinstance(groups, xr.DataArray) and groups.ndim == 1:
        return groups.to_numpy(), read_dimension(groups, groups.dims[0])
    labels = groups
    if np.ma.isMaskedArray(groups) or isinstance(groups, pd.MultiIndex):
        labels = groups.tolist()  # masked entries become None, and index levels become tuples
    if not isinstance(labels, list | tuple | pd.Series | pd.Index):
        labels = np.asarray(labels)
    if getattr(labels, "ndim", 1) != 1:
        raise ValueError(
            "groups must have one dimension, with one label for each row, "
            f"got shape {labels.shape}."
        )
    index = groups.index if isinstance(groups, pd.Series) else None
    return labels, Axis(len(labels), index)


def validate_row_alignment(argument_rows: Axis, rows: Axis, argument_name: str) -> None:
    """Raise ValueError unless an argument can be paired by position with the `rows` of X.

    `argument_rows` are the row labels of the argument. They are rejected if they are a
    permutation of `rows` or overlap `rows`, since pairing by label would then differ.
    """
    if argument_rows.size != rows.size:
        raise ValueError(
            f"X has {rows.size} rows but {argument_name} has {argument_rows.size}: "
            "the lengths differ."
        )
    shared_keys = rows.find_shared_keys(argument_rows)
    if shared_keys is None:
        return
    x_index, argument_index = shared_keys
    if x_index.equals(argument_index):
        return
    is_shared = x_index.isin(argument_index)
    has_same_labels = is_shared.all() and argument_index.isin(x_index).all()
    # 0, 1, 2, … may be pandas' default index, which overlaps other integer labels by chance.
    has_default_index = any(index.equals(pd.RangeIndex(rows.size)) for index in shared_keys)
    if has_same_labels or (is_shared.any() and not has_default_index):
        raise ValueError(
            f"The index of {argument_name} has all or some of the labels of X in another order, so "
            "rows could be paired by label or by position. To pair by label, pass "
            f"{argument_name}.loc[X.index] (in xarray, use sel); to pair by position, as in a "
            f"deliberate shuffle, pass {argument_name}.to_numpy()."
        )


def read_row_contrasts(contrasts: Any, rows: Axis) -> tuple[sparse.csr_array, Axis]:
    """Read linear combinations of the predictions at the rows of X.

    Parameters
    ----------
    contrasts : array-like of shape (k, n) or (n,), or dict
        The weight of each row of X in each contrast. Labeled columns may name a subset of the
        rows; omitted rows get the weight 0. A dict maps each contrast's name to its weights.
    rows : Axis
        The row labels of X.

    Returns
    -------
    matrix : sparse array of shape (k, n)
        The weights, with the columns in the order of `rows`.
    contrast_axis : Axis
        The labels of the k contrasts.
    """
    if isinstance(contrasts, Mapping):
        contrasts = pd.DataFrame.from_dict(dict(contrasts), orient="index").fillna(0)
    if sparse.issparse(contrasts):
        contrasts = contrasts.toarray()
    table = read_table(contrasts, "contrasts")
    matrix = validate_finite(table, "contrasts").X
    if table.is_flat:  # a single contrast, which was read as one column
        return _align_contrast_columns(matrix.T, table.rows.index, rows), Axis(1)
    return _align_contrast_columns(matrix, table.columns.index, rows), table.rows


def _align_contrast_columns(matrix: Array, labels: pd.Index | None, rows: Axis) -> sparse.csr_array:
    """Return `matrix`, whose columns have `labels`, with one column for each of the `rows` of X.

    Columns are matched by label if every label names a row, and omitted rows get zeros. Without
    labels, or with 0, 1, 2, …, they are matched by position. An ambiguous match raises ValueError.
    """
    row_labels = rows.labels
    is_positional = labels is None or labels.equals(pd.RangeIndex(rows.size))
    if (
        labels is not None
        and not labels.equals(row_labels)
        and row_labels.is_unique
        and labels.isin(row_labels).all()
    ):
        if is_positional or not labels.is_unique:
            raise ValueError(
                "The columns of contrasts repeat, or could be labels or positions of the rows of "
                "X. Pass contrasts as an array, or use the index of X as its columns."
            )
        frame = pd.DataFrame(matrix, columns=labels)
        return sparse.csr_array(frame.reindex(columns=row_labels, fill_value=0).to_numpy())
    is_aligned = is_positional or row_labels.equals(labels)
    if matrix.shape[1] != rows.size or not len(matrix) or not is_aligned:
        raise ValueError(
            f"contrasts needs a column for each of the {rows.size} rows of X, by position or by "
            f"their labels, got shape {matrix.shape}."
        )
    return sparse.csr_array(matrix)
