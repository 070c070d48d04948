"""Discovery of the imputers in a fitted chain, and of the entries that they fill.

*Raw* rows have the columns that the user passes. An *operator* is a fitted scikit-learn
transformer, possibly a composite one, or the array operation that replaces it in a loaded model.
A *sentinel* is the value that marks a missing entry, such as NaN or -999.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from sklearn.impute import SimpleImputer

from ..utils.arrays import Array
from .chain import PreprocessingChain
from .operations import Imputation
from .stages import Stage


class _ImputerInput(NamedTuple):
    """An imputer, the table that it receives, and the raw index of each column, if known."""

    imputer: Any
    values: Array | pd.DataFrame
    raw_indices: Array | None


def may_impute(chain: PreprocessingChain, X: Array) -> bool:
    """Return whether `chain` has an imputer, or its raw training rows `X` contain NaN."""
    has_imputer = any(map(_has_imputer, chain.stages))
    return has_imputer or bool(pd.isna(X).any())


def has_multivariate_imputer(chain: PreprocessingChain) -> bool:
    """Return whether an imputer predicts an entry from the other entries of its row."""
    return any(
        _is_multivariate(imputer)
        for stage in chain.stages
        for imputer in _list_imputers(_get_operator(stage))
    )


def find_missing(chain: PreprocessingChain, X: Array) -> Array:
    """Return the mask of the entries of raw `X` that are NaN or an imputer's `missing_values`."""
    is_missing = np.array(pd.isna(X))
    for imputer, values, raw_indices in _iterate_chain(chain, X):
        sentinel = _get_sentinel(imputer)
        is_filled = _match_sentinel(values, sentinel)
        if raw_indices is None:
            # The columns are unknown, so mark every sentinel in a row that the imputer fills.
            is_missing |= _match_sentinel(X, sentinel) & is_filled.any(axis=1)[:, None]
        else:
            is_missing[:, raw_indices] |= is_filled
    return is_missing


def refit_imputers(chain: PreprocessingChain, X: Array) -> PreprocessingChain:
    """Return a copy of `chain` in which only the multivariate imputers are refitted, on raw `X`.

    An imputer keeps its original fit if refitting would change its number of output columns.
    """
    stages = tuple(
        replace(stage, transformer=deepcopy(stage.transformer)) for stage in chain.stages
    )
    refitted = replace(chain, stages=stages)
    for imputer, values, _ in _iterate_chain(refitted, X):
        if not _is_multivariate(imputer):
            continue
        original_state = deepcopy(vars(imputer))
        indicator_state = imputer.add_indicator, getattr(imputer, "indicator_", None)
        imputer.add_indicator = False
        output_count = imputer.transform(values[:1]).shape[1]
        if imputer.fit(values).transform(values[:1]).shape[1] != output_count:
            imputer.__dict__ = original_state  # a column has no observed value in X
        # Later stages expect the indicator columns of the original fit.
        imputer.add_indicator, imputer.indicator_ = indicator_state
    return refitted


def _is_multivariate(imputer: Any) -> bool:
    """Return whether `imputer` is like KNNImputer or IterativeImputer, not SimpleImputer."""
    return "add_indicator" in vars(imputer) and not isinstance(imputer, SimpleImputer)


def _is_imputer(operator: Any) -> bool:
    return isinstance(operator, Imputation) or hasattr(operator, "missing_values")


def _get_sentinel(imputer: Any) -> Any:
    return imputer.missing_value if isinstance(imputer, Imputation) else imputer.missing_values


def _has_imputer(stage: Stage) -> bool:
    return bool(_list_imputers(_get_operator(stage)))


def _get_operator(stage: Stage) -> Any:
    return stage.array_step.operation if stage.array_step else stage.transformer


def _match_sentinel(values: Any, sentinel: Any) -> Array:
    """Return the mask of the `values` that equal `sentinel`, which may be NaN."""
    values = np.asarray(values)
    return np.asarray(pd.isna(values) if pd.isna(sentinel) else values == sentinel)


def _list_imputers(operator: Any) -> list[Any]:
    """Return the imputers in `operator`, at any depth of nesting."""
    if _is_imputer(operator):
        return [operator]
    # Pipeline, ColumnTransformer and FeatureUnion list their children as (name, child, ...).
    attributes = "steps", "transformers_", "transformer_list"
    children = [entry[1] for name in attributes for entry in getattr(operator, name, [])]
    return [imputer for child in children for imputer in _list_imputers(child)]


def _iterate_chain(chain: PreprocessingChain, X: Array) -> Iterator[_ImputerInput]:
    """Yield each imputer with its input for raw rows X, without evaluating later stages."""
    values = np.delete(X, chain.covariate_indices, axis=1)
    for index, stage in enumerate(chain.stages):
        operator = _get_operator(stage)
        if _list_imputers(operator):
            table = _build_table(operator, values)
            yield from _iterate_operator(operator, table, _trace_columns(chain, index))
        if not any(map(_has_imputer, chain.stages[index + 1 :])):
            return
        values = stage(values)


def _iterate_operator(
    operator: Any, values: Any, raw_indices: Array | None
) -> Iterator[_ImputerInput]:
    """Yield each imputer in `operator` with its input.

    `values` is the input of `operator`, and `raw_indices` the raw index of each column, if known.
    """
    if _is_imputer(operator):
        yield _ImputerInput(operator, values, raw_indices)
    elif hasattr(operator, "steps"):  # Pipeline
        children = [child for _, child in operator.steps if hasattr(child, "transform")]
        while any(map(_list_imputers, children)):
            child = children.pop(0)
            yield from _iterate_operator(child, values, raw_indices)
            if any(map(_list_imputers, children)):
                transformed = child.transform(values.copy())
                may_reorder = transformed.shape != values.shape or hasattr(child, "transformers_")
                raw_indices = None if may_reorder else raw_indices
                values = transformed
    elif hasattr(operator, "transformers_"):  # ColumnTransformer
        for _, child, columns in operator.transformers_:
            if _list_imputers(child) and len(selected := _resolve_columns(values, columns)):
                subset = getattr(values, "iloc", values)[:, selected]
                child_indices = None if raw_indices is None else raw_indices[selected]
                yield from _iterate_operator(child, subset, child_indices)
    else:
        for _, child in getattr(operator, "transformer_list", []):  # FeatureUnion
            yield from _iterate_operator(child, values, raw_indices)


def _resolve_columns(values: Any, columns: Any) -> Array:
    """Return the column indices in the table `values` for a ColumnTransformer's `columns`."""
    indices = pd.Series(np.arange(values.shape[1]), getattr(values, "columns", None))
    keys = [columns.start, columns.stop] if isinstance(columns, slice) else np.ravel(columns)
    is_by_name = any(isinstance(key, str) for key in keys)
    return np.ravel(indices.loc[columns] if is_by_name else indices.to_numpy()[columns])


def _build_table(operator: Any, values: Array) -> Any:
    """Return `values` in the container on which `operator` was fitted."""
    names = getattr(operator, "feature_names_in_", None)
    if names is None and values.dtype != object:
        return values
    return pd.DataFrame(values, columns=names).infer_objects()


def _trace_columns(chain: PreprocessingChain, stage_index: int) -> Array | None:
    """Return the raw index of each input column of stage `stage_index`, or None if unknown."""
    raw_indices = np.delete(np.arange(chain.inputs.size), chain.covariate_indices)
    if stage_index == 0:
        return raw_indices
    columns = chain.stages[stage_index].input_columns
    if columns.index is None:
        return raw_indices if columns.size == len(raw_indices) else None
    if not chain.inputs.labels.is_unique:
        return None
    indices = chain.inputs.labels.get_indexer(columns.labels)
    return indices if (indices >= 0).all() else None
