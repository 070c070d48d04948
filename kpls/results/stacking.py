"""Concatenation of the tables of several responses along a `response` dimension."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from ..inputs.axis import Axis
from ..inputs.xarray_output import build_coordinates
from ..utils.arrays import Array

# The value of each variable where a response has no such entry. Other variables get NaN.
_FILL_VALUES = {
    "valid": False,
    "member": False,
    "selected": False,
    "outlier": False,
    "t2_outlier": False,
    "q_outlier": False,
    "y_outlier": False,
    "n_columns": 0,
    "sign": 0,
    "coef": 0.0,
}
# Dimensions that are consecutive integers, and whose length may differ between responses.
_INTEGER_RANGE_DIMS = ("step", "component", "surface_step", "region", "fold")
# Dimensions whose labels may differ between responses, as when preprocessing selects columns.
_LABELLED_DIMS = ("feature", "feature_2", "point", "point_2")


def stack_scalars(values: Sequence[float | str], responses: pd.Index) -> xr.DataArray:
    """Return one value for each of the `responses` as an array over `response`."""
    return xr.DataArray(list(values), {"response": _build_coordinate(responses)}, "response")


def stack_tables[Table: (xr.Dataset, xr.DataArray)](
    tables: list[Table], responses: pd.Index
) -> Table:
    """Concatenate one table for each of the `responses`, and fill the entries that some lack.

    Any dimension `sample` must already be the same in all of them.
    """
    for dim in _INTEGER_RANGE_DIMS:
        if dim in tables[0].dims:
            tables = _pad_to_longest(tables, dim)
    for dim in _LABELLED_DIMS:
        if dim in tables[0].dims:
            tables = _align_labels(tables, dim)
    stacked = xr.concat(
        tables,
        _build_coordinate(responses),
        coords="different",
        compat="equals",
        join="override",
        combine_attrs="drop_conflicts",
    )
    if isinstance(stacked, xr.Dataset):
        # An attribute that differs between responses was dropped, and becomes a coordinate.
        for name in dict.fromkeys(name for table in tables for name in table.attrs):
            if name not in stacked.attrs:
                values = [table.attrs.get(name) for table in tables]
                fill_value = "" if any(isinstance(value, str) for value in values) else np.nan
                filled_values = [fill_value if value is None else value for value in values]
                stacked.coords[name] = ("response", filled_values)
    return stacked


def align_training_rows[Table: (xr.Dataset, xr.DataArray)](
    tables: list[Table], row_indices: list[Array], all_samples: Axis
) -> list[Table]:
    """Reindex tables over `sample` to the union of their rows.

    `row_indices` holds the indices in `all_samples` of each response's training rows. Rows are
    matched by index, because their labels may repeat. Rows where a response was missing get its
    variables' `_FILL_VALUES`, or NaN.
    """
    if all(np.array_equal(indices, row_indices[0]) for indices in row_indices):
        return tables
    pairs = list(zip(tables, row_indices, strict=True))
    if any(table.sizes["sample"] != len(indices) for table, indices in pairs):
        table_sizes = [table.sizes["sample"] for table in tables]
        row_counts = [len(indices) for indices in row_indices]
        raise ValueError(
            "These responses have different rows, and this table does not have exactly one entry "
            f"for each training row ({table_sizes} entries for {row_counts} rows), so it cannot be "
            "aligned. Use result[response]."
        )
    union_indices = np.unique(np.concatenate(row_indices))
    coords = build_coordinates(all_samples.take(union_indices), "sample")
    return [
        table.drop_vars(list(coords))
        .assign_coords(sample=indices)
        .reindex(sample=union_indices, fill_value=_FILL_VALUES)
        .assign_coords(coords)
        for table, indices in pairs
    ]


def _build_coordinate(responses: pd.Index) -> xr.DataArray:
    """Return the coordinate `response`. The names of a MultiIndex become tuples."""
    return xr.DataArray(responses.to_flat_index().to_numpy(), dims="response", name="response")


def _pad_to_longest[Table: (xr.Dataset, xr.DataArray)](
    tables: list[Table], dim: str
) -> list[Table]:
    """Extend every table along `dim` to the length of the longest."""
    tables = [table.assign_coords({dim: table[dim]}) for table in tables]  # `dim` may lack an index
    longest_labels = max((table[dim].to_numpy() for table in tables), key=len)
    return [table.reindex({dim: longest_labels}, fill_value=_FILL_VALUES) for table in tables]


def _align_labels[Table: (xr.Dataset, xr.DataArray)](tables: list[Table], dim: str) -> list[Table]:
    """Reindex the tables to the union of their labels along `dim`, if the labels differ."""
    if all(table.indexes[dim].equals(tables[0].indexes[dim]) for table in tables):
        return tables
    other_dims = {other for table in tables for other in table.dims} - {dim}
    return list(xr.align(*tables, join="outer", exclude=other_dims, fill_value=_FILL_VALUES))
