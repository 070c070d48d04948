"""Conversion of scikit-learn's simplest transformers to array operations, for storage."""

from typing import Any

import numpy as np
import pandas as pd
lazy from sklearn.feature_selection import SelectorMixin
lazy from sklearn.impute import SimpleImputer
lazy from sklearn.preprocessing import StandardScaler

from .operations import ColumnSelection, Imputation, Operation, Rescaling


def is_convertible(transformer: Any) -> bool:
    """Return whether `convert_to_operation` supports the class of a transformer."""
    return _is_selector(transformer) or type(transformer) in (StandardScaler, SimpleImputer)


def convert_to_operation(transformer: Any) -> Operation:
    """Return the operation that is equivalent to a fitted transformer, or raise ValueError."""
    if _is_selector(transformer):
        return ColumnSelection(transformer.get_support(indices=True))
    if type(transformer) is StandardScaler:
        column_count = transformer.n_features_in_
        shift = transformer.mean_ if transformer.with_mean else np.zeros(column_count)
        divisor = transformer.scale_ if transformer.with_std else np.ones(column_count)
        return Rescaling(shift, divisor)
    if type(transformer) is SimpleImputer:
        return _convert_imputer(transformer)
    raise ValueError(
        f"The preprocessing step {type(transformer).__name__} cannot be saved, since a file holds "
        "no code. SNV, MSC and SavitzkyGolay can, and scikit-learn's StandardScaler, SimpleImputer "
        "and feature selectors. Use those, or apply the step to X yourself."
    )


def _is_selector(transformer: Any) -> bool:
    """Return whether `transformer` is a feature selector that does not override `transform`."""
    return getattr(type(transformer), "transform", None) is SelectorMixin.transform


def _convert_imputer(imputer: SimpleImputer) -> Imputation:
    """Return the operation for a fitted imputer. Raise ValueError if it handles text."""
    try:
        missing_value = np.nan if pd.isna(imputer.missing_values) else float(imputer.missing_values)
        fill = imputer.statistics_.astype(float)
    except ValueError as error:
        raise ValueError(
            "SimpleImputer can be saved only if missing_values and the fill values are numbers, "
            f"got missing_values={imputer.missing_values!r} and statistics_={imputer.statistics_}."
        ) from error
    indicator_indices = imputer.indicator_.features_ if imputer.add_indicator else np.arange(0)
    return Imputation(missing_value, fill, indicator_indices)
