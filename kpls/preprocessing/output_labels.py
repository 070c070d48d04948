"""Labels for the output columns of a transformer, from the feature names that it reports."""

import re
from typing import Any

import pandas as pd

from ..inputs.axis import Axis
from ..utils.arrays import Array

# scikit-learn's name for an unnamed input, inside an output name such as "x0^2" or "remainder__x3".
_DEFAULT_NAME = re.compile(r"(?<![^\W_])x\d+(?![^\W_])")


def get_input_names(columns: Axis) -> list[str] | None:
    """Return the labels of `columns` if they are valid feature names (unique strings), or None."""
    index = columns.index
    if index is not None and index.inferred_type == "string" and index.is_unique:
        return list(index)
    return None


def get_output_names(transformer: Any, output: Any, output_count: int) -> list[Any]:
    """Return a name for each of the `output_count` columns of a fitted transformer, or [].

    They are the column names of `output`, the table that it returned, or else its
    ``get_feature_names_out()``.
    """
    names = list(getattr(output, "columns", ()))
    if len(names) == output_count and all(isinstance(name, str) for name in names):
        return names
    try:
        names = list(transformer.get_feature_names_out())
    except AttributeError:  # the transformer or one of its nested transformers lacks the method
        return []
    return names if len(names) == output_count else []


def resolve_output_names(output_names: list[Any], input_columns: Axis) -> Array | Axis:
    """Return the index in `input_columns` of each of `output_names`, or labels if any is new.

    In new labels, scikit-learn's positional "x0" is replaced by "x" and the label of input 0.
    """
    input_names = get_input_names(input_columns)
    sklearn_names = input_names or [f"x{index}" for index in range(input_columns.size)]
    input_indices = pd.Index(sklearn_names).get_indexer(pd.Index(output_names))
    if (input_indices >= 0).all():
        return input_indices
    labels = input_columns.labels
    if input_names is None and labels.is_unique:
        replacements = {
            name: f"x{label}" for name, label in zip(sklearn_names, labels, strict=True)
        }
        output_names = [
            _DEFAULT_NAME.sub(lambda match: replacements.get(match[0], match[0]), str(name))
            for name in output_names
        ]
    return Axis(len(output_names), pd.Index(output_names))


def build_default_labels(transformer_name: str, output_count: int) -> Axis:
    """Return labels such as "pca0", "pca1". Bare integers would be taken for columns of X."""
    labels = [f"{transformer_name.lower()}{index}" for index in range(output_count)]
    return Axis(output_count, pd.Index(labels))
