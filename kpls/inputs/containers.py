"""Extraction of values and labels from each container type: data frames, DataArrays and arrays.

Masked entries and netCDF fill values become NaN. The values are not yet validated.
"""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
lazy import netCDF4

from ..core.data import is_dask_array
from ..utils.arrays import Array
from .axis import Axis, format_labels


class TableContents(NamedTuple):
    """The values and labels of a container.

    Attributes
    ----------
    values : ndarray or Dask array
        The entries, of any dtype and number of dimensions.
    rows, columns : Axis or None
        The labels of each dimension, if the container type has labels.
    precision : float or ndarray of shape (p,)
        The machine epsilon of each column that is stored in fewer than 64 bits, else 0.
    """

    values: Any
    rows: Axis | None = None
    columns: Axis | None = None
    precision: Array | float = 0.0


def read_frame(table: Any, argument_name: str, allow_times: bool) -> TableContents | None:
    """Read a data frame or series of any library that narwhals supports; else return None.

    Categorical columns are rejected. So are dates and durations, unless `allow_times` is true and
    there is a single column. `argument_name` is the name of `table` in error messages.
    """
    if isinstance(table, np.ndarray):  # testing for each library takes a fifth of a small fit
        return None
    if is_dask_array(table) and hasattr(table, "index"):
        table = table.compute()  # a Dask frame is loaded; only Dask arrays are read in chunks
    if nw.dependencies.is_pyarrow_table(table) and table.schema.pandas_metadata:
        table = table.to_pandas()  # otherwise the stored pandas index would be read as a column
    if isinstance(table, pd.DataFrame):
        return _read_pandas_frame(table, argument_name, allow_times)

    frame = nw.from_native(table, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return read_frame(frame.collect().to_native(), argument_name, allow_times)
    if not isinstance(frame, nw.DataFrame | nw.Series) or isinstance(table, pd.Index):
        return None
    schema = {frame.name: frame.dtype} if isinstance(frame, nw.Series) else frame.schema
    is_unnamed = list(schema) in ([None], [""])
    names = None if is_unnamed else pd.Index(list(schema), tupleize_cols=False)
    rows = Axis(len(frame), nw.maybe_get_index(frame))
    columns = Axis(len(schema), names)
    dtypes = list(schema.values())
    _validate_column_types(dtypes, columns, argument_name, allow_times)
    return TableContents(
        _convert_to_numpy(frame, dtypes), rows, columns, _get_column_precisions(table, dtypes)
    )


def _read_pandas_frame(table: pd.DataFrame, argument_name: str, allow_times: bool) -> TableContents:
    """Read a pandas DataFrame, whose column labels may repeat."""
    rows = Axis(len(table), table.index)
    columns = Axis(table.shape[1], table.columns)
    if all(dtype == np.float64 for dtype in set(table.dtypes.tolist())):
        # Fast path: building a narwhals schema of 700 columns takes longer than fitting them.
        return TableContents(table.to_numpy(), rows, columns)
    table = table.set_axis(range(table.shape[1]), axis=1)  # narwhals rejects duplicate names
    frame = nw.from_native(table, eager_only=True)
    dtypes = list(frame.schema.values())
    _validate_column_types(dtypes, columns, argument_name, allow_times)
    return TableContents(
        _convert_to_numpy(frame, dtypes), rows, columns, _get_column_precisions(table, dtypes)
    )


def _validate_column_types(
    dtypes: list[nw.dtypes.DType], columns: Axis, argument_name: str, allow_times: bool
) -> None:
    """Reject categorical columns, and temporal ones unless `allow_times` and there is only one."""
    is_time_allowed = allow_times and len(dtypes) == 1
    is_unsupported = [
        dtype in (nw.Categorical, nw.Enum) or (dtype.is_temporal() and not is_time_allowed)
        for dtype in dtypes
    ]
    if any(is_unsupported):
        raise build_column_type_error(argument_name, columns.labels[is_unsupported])


def _convert_to_numpy(
    frame: nw.DataFrame[Any] | nw.Series[Any], dtypes: list[nw.dtypes.DType]
) -> Array:
    """Return the values of `frame`. A single column of times keeps its time zone."""
    values = frame.to_numpy()
    time_zone = getattr(dtypes[0], "time_zone", None) if len(dtypes) == 1 else None
    if not time_zone:
        return values
    times = pd.to_datetime(values.ravel(), utc=True).tz_convert(time_zone)
    return times.to_numpy().reshape(values.shape)


def _get_column_precisions(table: Any, dtypes: list[nw.dtypes.DType]) -> Array:
    """Return the machine epsilon of each float column of `table` under 64 bits, else 0.

    `dtypes` are the narwhals dtypes of its columns.
    """
    is_float32 = np.array([dtype == nw.Float32 for dtype in dtypes])
    precisions = is_float32 * _get_precision(np.dtype("f4"))
    if isinstance(table, pd.DataFrame | pd.Series):  # narwhals has no dtype for half precision
        return np.maximum(precisions, [_get_precision(dtype) for dtype in np.ravel(table.dtypes)])
    return precisions


def read_data_array(array: xr.DataArray) -> TableContents:
    """Read a DataArray of rows × columns, or a vector, whose name labels its single column."""
    values = _fill_masked(_mask_fill_values(array).data)
    if array.ndim == 2:
        columns = read_dimension(array, array.dims[1])
    elif array.name is None:
        columns = Axis(1)
    else:
        columns = Axis(1, pd.Index([array.name], tupleize_cols=False))
    rows = read_dimension(array, array.dims[0])
    return TableContents(values, rows, columns, _get_precision(array.dtype))


def read_dimension(array: xr.DataArray, dim: Hashable) -> Axis:
    """Return the index of dimension `dim`, with copies of the coordinates along it."""
    coordinates = {
        name: coordinate.to_numpy().copy()
        for name, coordinate in array.coords.items()
        if coordinate.dims == (dim,)
    }
    return Axis(array.sizes[dim], array.indexes.get(dim), dim, coordinates)


def _mask_fill_values(array: xr.DataArray) -> xr.DataArray:
    """Return `array` with NaN for the netCDF fill values that xarray leaves as numbers.

    These are fill values that xarray did not decode, and netCDF's default for unwritten entries.
    """
    attrs = array.attrs
    fill_values = [attrs[name] for name in ("_FillValue", "missing_value") if name in attrs]
    is_missing = array.isin(np.hstack(fill_values)) if fill_values else None
    encoding = array.encoding
    stored_dtype = np.dtype(encoding.get("dtype", array.dtype))
    has_explicit_fill = "_FillValue" in encoding or "_FillValue" in attrs
    # As in netCDF4, single-byte integers have no default fill value.
    has_default_fill = stored_dtype.kind == "f" or (
        stored_dtype.kind in "iu" and stored_dtype.itemsize > 1 and not has_explicit_fill
    )
    is_from_file = "source" in encoding
    if is_from_file and has_default_fill and array.dtype.kind in "fiu":
        default_fill = netCDF4.default_fillvals[stored_dtype.str[1:]]
        packed_fill = np.array(default_fill, stored_dtype).astype(array.dtype)
        fill = packed_fill * encoding.get("scale_factor", 1) + encoding.get("add_offset", 0)
        is_unwritten = array == fill
        is_missing = is_unwritten if is_missing is None else is_missing | is_unwritten
    return array if is_missing is None else array.where(~is_missing)


def read_array(array: Any, argument_name: str, allow_times: bool) -> TableContents:
    """Read a list, a netCDF variable, or a NumPy, masked, structured or Dask array.

    The fields of a structured array are columns. Dates and durations in them are rejected, unless
    `allow_times` is true and there is one field. `argument_name` names `array` in error messages.
    """
    if isinstance(array, list | tuple) and any(map(np.ma.isMaskedArray, array)):
        array = np.ma.stack(array)
    # asanyarray keeps the mask with which a netCDF variable is read.
    values = array if is_dask_array(array) else np.asanyarray(array)
    if values.dtype.names:
        fields = {name: _fill_masked(values[name]) for name in values.dtype.names}
        contents = _read_pandas_frame(pd.DataFrame(fields), argument_name, allow_times)
        return contents._replace(rows=None)
    if hasattr(array, "_FillValue") and not np.ma.isMaskedArray(values):
        fill = array._FillValue
        if values.dtype != array.dtype:  # the values were unpacked, but _FillValue is packed
            fill = fill * getattr(array, "scale_factor", 1) + getattr(array, "add_offset", 0)
        values = np.ma.masked_equal(values, fill)
    return TableContents(_fill_masked(values), precision=_get_precision(values.dtype))


def is_data_frame(table: Any) -> bool:
    """Return whether `table` is an in-memory data frame of any library."""
    return nw.dependencies.is_into_dataframe(table)


def build_column_type_error(argument_name: str, column_labels: Iterable[Any]) -> ValueError:
    """Return the error for categorical or temporal columns of the argument `argument_name`."""
    return ValueError(
        f"{argument_name} has categorical, duration or date columns: "
        f"{format_labels(column_labels)}. Encode them as numbers (pandas.get_dummies does so for "
        "categories), or drop them."
    )


def _get_precision(dtype: Any) -> float:
    """Return the machine epsilon of a NumPy float dtype of fewer than 64 bits, else 0."""
    dtype = getattr(dtype, "subtype", dtype)  # the value dtype of a pandas sparse column
    is_short_float = isinstance(dtype, np.dtype) and dtype.kind == "f" and dtype.itemsize < 8
    return float(np.finfo(dtype).eps) if is_short_float else 0.0


def _fill_masked(values: Any) -> Any:
    """Return an ndarray or Dask array with NaN in place of masked entries."""
    if is_dask_array(values):
        return _normalize_dask_array(values)
    if not np.ma.is_masked(values):
        return np.asarray(values)
    dtype = values.dtype if values.dtype.kind == "f" else object
    return values.astype(dtype).filled(np.nan)


def _normalize_dask_array(values: Any) -> Any:
    """Return a Dask array with chunks of known, nonzero size, as float64 if it is numeric.

    A numeric result is a new Dask array, so later assignments to the user's do not affect it.
    """
    if np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()
    if values.dtype.kind in "fiub":
        values = values.map_blocks(_convert_chunk, dtype=float, meta=np.empty((0,) * values.ndim))
    nonempty_chunks = [tuple(filter(None, sizes)) or (0,) for sizes in values.chunks]
    return values.rechunk(nonempty_chunks)


def _convert_chunk(chunk: Any) -> Array:
    """Return a chunk of a Dask array as float64, with NaN in place of masked entries."""
    if sparse.issparse(chunk):
        raise TypeError(
            "The Dask array has sparse chunks, but centering makes them dense. "
            "Pass array.map_blocks(lambda chunk: chunk.toarray())."
        )
    return np.ma.filled(chunk.astype(float, copy=False), np.nan)
