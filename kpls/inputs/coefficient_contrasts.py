"""Reading of contrasts: linear combinations of the intercept and the coefficients."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..utils.arrays import Array
from .axis import Axis
from .column_selection import resolve_columns
from .reading import read_table, validate_finite


def prepend_intercept(features: Axis) -> Axis:
    """Return `features` preceded by "intercept", or by "(intercept)" if that name is taken."""
    name = "(intercept)" if "intercept" in features.labels else "intercept"
    labels = pd.Index([name, *features.names], dtype=object, tupleize_cols=False)
    return Axis(len(labels), labels)


def read_coefficient_contrasts(
    contrasts: Any, features: Axis, has_intercept: bool
) -> tuple[Array, Axis]:
    """Convert the user's contrasts to a matrix that multiplies (intercept, coefficients).

    Parameters
    ----------
    contrasts : array-like, Series or dict
        A table with one contrast in each row, or a single contrast: a vector, or a mapping from
        column labels to weights. A dict of single contrasts names them. Unlabeled weights are
        in column order; with labels, omitted columns get the weight 0.
    features : Axis
        The labels of the p coefficients.
    has_intercept : bool
        Whether `contrasts` includes the intercept: first, or by its label.

    Returns
    -------
    matrix : ndarray of shape (k, 1 + p)
        Column 0 is the weight of the intercept.
    contrast_axis : Axis
        The labels of the k contrasts.
    """
    if isinstance(contrasts, Mapping | pd.Series):
        is_single = any(np.isscalar(value) for _, value in contrasts.items())
        rows = {0: dict(contrasts)} if is_single else dict(contrasts)
        if not all(isinstance(row, Mapping | pd.Series) for row in rows.values()):
            matrices = [
                read_coefficient_contrasts(row, features, has_intercept)[0] for row in rows.values()
            ]
            return np.vstack(matrices), Axis(len(rows), pd.Index(list(rows)))
        contrasts = pd.DataFrame([dict(row) for row in rows.values()], index=list(rows)).fillna(0)

    table = read_table(contrasts, "contrasts", column_dim=features.name)
    weights = validate_finite(table, "contrasts").X
    if table.is_flat:  # a single contrast, which was read as one column
        return _align_weights(weights.T, table.rows, features, has_intercept), Axis(1)
    return _align_weights(weights, table.columns, features, has_intercept), table.rows


def _align_weights(
    weights: Array, weight_columns: Axis, features: Axis, has_intercept: bool
) -> Array:
    """Scatter the columns of `weights`, labeled by `weight_columns`, into a (k, 1 + p) matrix.

    `features` labels the p coefficients. Column 0 of the result weights the intercept, and is zero
    unless `has_intercept`, which says whether `weights` includes the intercept.
    """
    coefficient_axis = prepend_intercept(features) if has_intercept else features
    first_column = 0 if has_intercept else 1
    matrix = np.zeros((len(weights), features.size + 1))
    if weight_columns.candidate_keys:
        indices = resolve_columns(coefficient_axis, weight_columns.names, "contrasts")
        # Accumulate, since two spellings of a wavelength may refer to one column.
        np.add.at(matrix.T, first_column + indices, weights.T)
    elif weights.shape[1] == coefficient_axis.size:
        matrix[:, first_column:] = weights
    else:
        intercept_clause = " and first for the intercept" if has_intercept else ""
        raise ValueError(
            f"contrasts needs {coefficient_axis.size} columns, one for each coefficient"
            f"{intercept_clause}, but has {weights.shape[1]}."
        )
    return matrix
