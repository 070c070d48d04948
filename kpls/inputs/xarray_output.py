"""Construction of xarray outputs and scikit-learn attributes that carry the user's labels."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator

from ..utils.arrays import Array
from .axis import Axis

# The names of dimensions and variables in result tables. A user's coordinate with one of these
# names would collide with them, so it gets its dimension's name as a prefix.
_RESERVED_NAMES = (
    "sample feature feature_2 step response component contrast group fold estimate se lower upper "
    "corrected novelty novelty_limit point region first last n_columns probability sign member "
    "p_value selected coef intercept fitted observed residual weight dof rss sigma valid aic bic "
    "gmdl gcv alpha span bandwidth n_components n_neighbors error prediction "
    "error_se fold_error held_out_in leverage score vip loading cov dof_se dof_left_out "
    "t2 q t2_limit q_limit t2_outlier q_outlier outlier per_observation per_observation_se "
    "t2_strict_limit q_strict_limit y_residual y_limit y_outlier selectivity_ratio class predicted"
)


def build_coordinates(axis: Axis, dim: str) -> dict[Hashable, Any]:
    """Return xarray ``coords`` that put the labels and coordinates of `axis` on dimension `dim`."""
    labels = axis.labels.to_flat_index()
    is_numpy_number = labels.dtype.kind in "iufb" and isinstance(labels.dtype, np.dtype)
    # Other dtypes, such as zoned times, stay in a pandas index, which preserves them.
    is_plain = is_numpy_number or labels.dtype.kind == "O"
    index_values = labels.to_numpy() if is_plain else labels.rename(dim)
    coordinates: dict[Hashable, Any] = {dim: (dim, index_values)}
    for name, values in axis.coordinates.items():
        if name != dim:
            output_name = f"{dim}_{name}" if name in _RESERVED_NAMES.split() else name
            coordinates[output_name] = (dim, values.copy())
    return coordinates


def build_dataset(
    columns: Mapping[str, Array], axis: Axis, dim: str, attrs: Mapping[str, Any]
) -> xr.Dataset:
    """Return a Dataset with the single dimension `dim`, labeled by `axis`.

    `columns` maps each variable name to a scalar or to an array of shape (axis.size,). The arrays
    and `attrs` are copied, so that changing the Dataset cannot change a result.
    """
    variables = {}
    for name, column in columns.items():
        values = np.array(column)
        variables[name] = xr.Variable((dim,) * values.ndim, values, fastpath=True)
    return xr.Dataset(variables, coords=build_coordinates(axis, dim), attrs=dict(attrs))


def build_data_array(values: Array, axis: Axis, dim: str, name: str) -> xr.DataArray:
    """Return a copy of `values` as the DataArray `name` on dimension `dim`, labeled by `axis`."""
    return build_dataset({name: values}, axis, dim, attrs={})[name]


def set_feature_attributes(estimator: BaseEstimator, columns: Axis) -> None:
    """Set ``n_features_in_`` and, if the `columns` of X are strings, ``feature_names_in_``."""
    estimator.n_features_in_ = columns.size
    vars(estimator).pop("feature_names_in_", None)  # from a previous fit
    if columns.index is not None and columns.index.inferred_type == "string":
        estimator.feature_names_in_ = columns.index.to_numpy(dtype=object, copy=True)
