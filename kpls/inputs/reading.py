"""Conversion of any supported table to a validated numeric array and its labels."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from .. import limits
from ..core.data import Data, is_dask_array
from ..utils.arrays import Array
from .axis import Axis, format_labels
from .containers import (
    TableContents,
    build_column_type_error,
    read_array,
    read_data_array,
    read_frame,
)
from .times import TimeEncoder, parse_times


@dataclass(frozen=True)
class Table:
    """A two-dimensional array with its labels.

    Attributes
    ----------
    values : ndarray, memory map or Dask array of shape (n, p)
        The entries. They are numeric, except in raw input to a preprocessing.
    rows, columns : Axis
        The labels of each dimension.
    is_flat : bool
        Whether the user passed a vector, which became the single column.
    is_borrowed : bool
        Whether `values` refers to the user's array, which was too large or lazy to copy.
    precision : float or ndarray of shape (p,)
        The machine epsilon of each column that was stored in fewer than 64 bits, else 0.
    time_encoder : TimeEncoder or None
        The conversion to days, if the single column held dates or durations.
    """

    values: Any
    rows: Axis
    columns: Axis
    is_flat: bool = False
    is_borrowed: bool = False
    precision: Array | float = 0.0
    time_encoder: TimeEncoder | None = None


def read_table(
    table: Any,
    argument_name: str,
    row_dim: Hashable = None,
    column_dim: Hashable = None,
    time_encoding: TimeEncoder | bool = False,
) -> Table:
    """Separate a table into numbers and labels. Missing values become NaN and are not rejected.

    Parameters
    ----------
    table : array-like of shape (n,) or (n, p)
        An array, list, DataArray, netCDF variable, or data frame or series of any library.
    argument_name : str
        The name of `table` in error messages.
    row_dim, column_dim : hashable
        The expected dimension names, by which a transposed DataArray is recognized.
    time_encoding : TimeEncoder or bool
        How a single column of dates or durations is read. False rejects it, True converts it to
        days from its minimum, and an encoder requires it and converts it from that origin.

    Returns
    -------
    Table
        Its values are a float64 copy, unless the table is large or a Dask array.
    """
    contents = _extract_contents(table, argument_name, row_dim, column_dim, bool(time_encoding))
    values = contents.values
    if values.ndim not in (1, 2):
        raise ValueError(
            f"{argument_name} must have one or two dimensions, but has shape {values.shape}. "
            "Pass an array, a data frame or a list, even of one value."
        )
    is_flat = values.ndim == 1
    if is_flat:
        values = values[:, None]
    rows = contents.rows or Axis(values.shape[0])
    columns = contents.columns or Axis(values.shape[1])

    is_numeric = values.dtype.kind in "fiub"
    times = None
    if time_encoding and not is_numeric and columns.size == 1:
        times = parse_times(np.asarray(values[:, 0]))
    encoder = time_encoding if isinstance(time_encoding, TimeEncoder) else None
    if encoder is None and times is not None:
        encoder = TimeEncoder(origin=times.min())
    if encoder is not None:
        values = encoder.encode(times)[:, None]
        # The original times label the rows of results.
        column_label = columns.labels[0]
        coordinate_name = column_label if isinstance(column_label, str) else "x"
        rows = replace(rows, coordinates={**rows.coordinates, coordinate_name: times})
    elif not is_numeric:
        values = _convert_to_float(np.asarray(values), columns.labels, argument_name)

    is_borrowed = is_dask_array(values) or values.size > limits.BLOCK_SIZE
    if not is_borrowed:
        values = np.array(values, dtype=float, order="C")
    return Table(values, rows, columns, is_flat, is_borrowed, contents.precision, encoder)


def read_inputs(
    X: Any,
    one_input: bool,
    row_dim: Hashable = None,
    column_dim: Hashable = None,
    time_encoding: TimeEncoder | bool = False,
) -> Table:
    """Read X with `read_table`, and require at least one row and one column.

    X may be a vector only if the method takes `one_input`. `row_dim` and `column_dim` are the
    expected dimension names of a DataArray. `time_encoding` is True to accept one column
    of times, or the encoder that such a column had at fit.
    """
    table = read_table(X, "X", row_dim, column_dim, time_encoding)
    n, p = table.values.shape
    if table.is_flat and not one_input:
        raise ValueError(
            "X must have two dimensions. Reshape your data with X.reshape(-1, 1) if it is one "
            "column, or X.reshape(1, -1) if it is one row."
        )
    if n == 0 or p == 0:
        raise ValueError(
            f"X has {n} sample(s) and {p} feature(s) (shape={n, p}) "
            "while a minimum of 1 is required."
        )
    return table


def read_raw_inputs(
    X: Any, one_input: bool, row_dim: Hashable, column_dim: Hashable = None
) -> Table:
    """Return an in-memory copy of X as input to a preprocessing, which may impute or encode it.

    Unlike `read_inputs`, it accepts a pandas DataFrame with text or categorical columns, and
    returns its values as an object array. X may be a vector only if the method takes `one_input`.
    `row_dim` and `column_dim` are the expected dimension names of a DataArray.
    """
    if isinstance(X, pd.DataFrame) and not all(dtype.kind in "fiub" for dtype in set(X.dtypes)):
        values = X.astype(object).where(X.notna(), np.nan).to_numpy(copy=True)
        return Table(values, rows=Axis(len(X), X.index), columns=Axis(X.shape[1], X.columns))
    table = read_inputs(X, one_input, row_dim, column_dim)
    if table.is_borrowed:
        return replace(table, values=Data(table.values).X.copy(), is_borrowed=False)
    return table


def validate_finite(table: Table, argument_name: str) -> Data:
    """Return the values of `table` as `Data`. Raise ValueError if any is NaN or infinite."""
    data = Data(table.values, precision=table.precision, names=table.columns.index)
    # The checksum of a large array is computed in chunks, and is finite only if every entry is.
    if not np.isfinite(data.checksum if table.is_borrowed else table.values).all():
        raise ValueError(_describe_non_finite(data, table.columns, argument_name))
    return data


def convert_to_finite(values: Array, columns: Axis, argument_name: str) -> Array:
    """Return (n, p) `values` as contiguous floats. Raise ValueError unless all are finite.

    `columns` labels the columns, and `argument_name` names the array, in error messages.
    """
    if values.dtype.kind not in "fiub":
        values = _convert_to_float(values, columns.labels, argument_name)
    values = np.ascontiguousarray(values, dtype=float)
    if not np.isfinite(values).all():
        validate_finite(Table(values, Axis(len(values)), columns), argument_name)
    return values


def _extract_contents(
    table: Any, argument_name: str, row_dim: Hashable, column_dim: Hashable, allow_times: bool
) -> TableContents:
    """Return the values and labels of `table`, by the reader for its container type.

    A DataArray is transposed if its last dimension is `row_dim` or "sample", or its first is
    `column_dim` or "feature". `allow_times` accepts a single column of dates or durations.
    """
    if sparse.issparse(table):
        raise TypeError(
            f"{argument_name} is sparse, but centering makes it dense. "
            f"Pass {argument_name}.toarray()."
        )
    if isinstance(table, xr.DataArray) and table.ndim in (1, 2):
        has_rows_last = table.dims[-1] in (row_dim, "sample")
        has_columns_first = table.dims[0] in (column_dim, "feature")
        return read_data_array(table.T if has_rows_last or has_columns_first else table)
    contents = read_frame(table, argument_name, allow_times)
    return contents or read_array(table, argument_name, allow_times)


def _convert_to_float(values: Array, column_labels: pd.Index, argument_name: str) -> Array:
    """Convert an (n, p) array of non-numeric dtype to float. Reject times, text and complex."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {argument_name} must be real.")
    time_labels = [
        label
        for label, column in zip(column_labels, values.T, strict=True)
        if parse_times(column) is not None
    ]
    if time_labels:
        raise build_column_type_error(argument_name, time_labels)
    _reject_text(values, column_labels, argument_name)
    numbers = np.where(pd.isna(values), np.nan, values)
    for label, column in zip(column_labels, numbers.T, strict=True):
        try:
            column.astype(float)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"{argument_name} has no numbers in column {label!r}: {error}. Convert or drop it."
            ) from error
    return numbers.astype(float)


def _reject_text(values: Array, column_labels: pd.Index, argument_name: str) -> None:
    """Raise ValueError if any entry is a string, even one that could be parsed as a number."""
    detect_strings = np.frompyfunc(lambda value: isinstance(value, str | bytes), 1, 1)
    is_text = detect_strings(values).astype(bool)
    if not is_text.any():
        return
    texts = pd.Series(values[is_text]).astype(str).str.strip()
    parsed = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
    is_number = parsed.notna() | (texts == "")
    text_columns = format_labels(column_labels[is_text.any(axis=0)])
    if is_number.all():
        raise ValueError(
            f"{argument_name} has numbers held as text in columns {text_columns}, such as "
            f"{texts[0]!r}. Convert them with pandas.to_numeric, or read the file with the right "
            "decimal= setting."
        )
    raise ValueError(
        f"{argument_name} has text in columns {text_columns}, such as "
        f"{texts[~is_number].iloc[0]!r}. Encode categories as numbers (pandas.get_dummies), or "
        "drop those columns."
    )


def _describe_non_finite(data: Data, columns: Axis, argument_name: str) -> str:
    """Return an error message that locates the NaN and infinite entries of `data`."""

    def scan_chunk(chunk: Array) -> tuple[Array, Array, Array]:
        is_invalid = ~np.isfinite(chunk)
        return is_invalid.any(axis=1), np.isnan(chunk).all(axis=1), is_invalid.any(axis=0)

    row_masks, empty_row_masks, column_masks = zip(*data.map_blocks(scan_chunk), strict=True)
    is_invalid_row = np.concatenate(row_masks)
    is_invalid_column = np.any(column_masks, axis=0)
    nonempty_rows = np.flatnonzero(~np.concatenate(empty_row_masks))
    if nonempty_rows.size and data.p > 1 and is_invalid_row.any():
        first_row = nonempty_rows[0]
        last_row = nonempty_rows[-1]
        if not is_invalid_row[first_row : last_row + 1].any():
            return (
                f"{argument_name} has {first_row} leading and {data.n - 1 - last_row} trailing "
                "empty rows (all NaN), as is common in spreadsheets. "
                'Remove them with dropna(how="all").'
            )
    hint = ", which may be a spreadsheet's empty rows" if is_invalid_row[[0, -1]].any() else ""
    return (
        f"{argument_name} has NaN or infinity in {is_invalid_row.sum()} of {data.n} rows, in "
        f"columns {format_labels(columns.labels[is_invalid_column])}. "
        f"Drop or impute those rows{hint}."
    )
