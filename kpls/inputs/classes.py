"""Reading and integer encoding of class labels of any type."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.exceptions import DataConversionWarning

from ..utils.arrays import Array
from .axis import format_labels

# Statistical constants
# Heuristic: a y with more distinct values than this, not all integers, is continuous.
_MAX_FRACTIONAL_CLASS_COUNT = 12


def read_classes(y: Any) -> pd.Series:
    """Return the class label of each row, with the index of `y` if it has one.

    `y` is a vector or a table with one column. Missing labels raise ValueError.
    """
    if isinstance(y, xr.DataArray):
        y = y.to_pandas()
    elif np.ma.isMaskedArray(y):
        y = y.tolist()  # masked entries become None
    elif not isinstance(y, pd.DataFrame | pd.Series | pd.Index | pd.Categorical | list | tuple):
        y = np.asarray(y)

    is_nested_list = isinstance(y, list | tuple) and len(y) > 0 and isinstance(y[0], list)
    if is_nested_list or getattr(y, "ndim", 1) == 2:
        frame = pd.DataFrame(y)
        if frame.shape[1] != 1:
            raise ValueError(
                f"y must be one column of class labels, got {frame.shape[1]} columns. "
                "Convert indicator columns with idxmax(axis=1)."
            )
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
        y = frame.iloc[:, 0]

    labels = pd.Series(y)
    is_missing = labels.isna()
    if labels.dtype.kind == "f":
        is_missing = is_missing | np.isinf(labels)
    if is_missing.any():
        raise ValueError(
            f"y is missing (NaN or infinity) in {is_missing.sum()} rows. Drop those rows."
        )
    return labels


def find_classes(labels: pd.Series) -> pd.Index:
    """Return the sorted distinct class `labels`. Raise ValueError if continuous or constant."""
    # Sort by value and not by the order of a Categorical, as scikit-learn's scorers assume.
    distinct_labels = pd.Series(labels.drop_duplicates().tolist())
    _, sorted_labels = pd.factorize(distinct_labels, sort=True)
    classes = pd.Index(sorted_labels.tolist(), tupleize_cols=False)
    has_many_values = len(classes) > min(_MAX_FRACTIONAL_CLASS_COUNT, len(labels) / 2)
    if classes.dtype.kind == "f" and has_many_values and (classes % 1).any():
        raise ValueError(
            f"Unknown label type: y is continuous, with {len(classes)} distinct values in "
            f"{len(labels)} rows. Use PLS, or bin y into classes."
        )
    if len(classes) < 2:
        raise ValueError(
            f"y needs two classes or more, but has one class: {format_labels(classes)}."
        )
    return classes


def encode_classes(labels: pd.Series, classes: pd.Index) -> Array:
    """Return the index in `classes` of each of `labels`. Raise ValueError for an unknown one."""
    codes = classes.get_indexer(pd.Index(labels.tolist(), tupleize_cols=False))
    if (codes < 0).any():
        unknown_classes = labels[codes < 0].unique()
        raise ValueError(
            f"y has classes that the fit did not: {format_labels(unknown_classes)}. "
            f"The fitted classes are {format_labels(classes)}."
        )
    return codes


def wrap_like_target(
    y: Any, labels: pd.Series, values: Array, names: pd.Index
) -> xr.DataArray | pd.DataFrame:
    """Give `values` the row index of `y`, so that they are aligned with X by the same rules.

    Parameters
    ----------
    y : array-like
        The class labels as the user passed them.
    labels : pandas.Series
        The class label of each row, from ``read_classes(y)``.
    values : ndarray of shape (n, k)
        Numbers derived from the class labels, such as class indicators.
    names : pandas.Index
        The names of the k columns.

    Returns
    -------
    DataArray or DataFrame
        A DataArray if `y` is a one-dimensional DataArray.
    """
    if isinstance(y, xr.DataArray) and y.ndim == 1:
        array = xr.DataArray(values, coords=y.coords, dims=(y.dims[0], "class"))
        return array.assign_coords({"class": names})
    index = labels.index if isinstance(y, pd.Series | pd.DataFrame) else None
    return pd.DataFrame(values, index=index, columns=names)
