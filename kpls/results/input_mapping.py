"""Conversion between the user's columns of X and the model's columns after preprocessing."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..core.data import Data
from ..inputs.axis import format_labels
from ..inputs.fit_labels import Labels
from ..preprocessing.affine import AffineProbe, NotAffineError
from ..utils.arrays import Array


@dataclass(frozen=True, eq=False, repr=False)
class InputMapping:
    """Converts labels, values and directions between raw columns and model columns.

    Raw columns are those that the user passes, and model columns are the output of `preprocess`.
    Without preprocessing they are the same. An argument `column` is the index of a model column.

    Attributes
    ----------
    data : Data
        The training rows.
    labels : Labels
        The labels of both sets of columns, and the fitted preprocessing chain.
    """

    data: Data
    labels: Labels

    @cached_property
    def _affine_probe(self) -> AffineProbe:
        """Recovers the affine map of the preprocessing chain, where the chain is affine."""
        return AffineProbe(self.labels.chain, self.data.raw)

    def compute_raw_coefficients(self, coefficients: Array) -> Array:
        """Convert (intercept, slopes) on the model columns to the same on the raw columns.

        Raise NotAffineError if the preprocessing is not affine.
        """
        return self._affine_probe.pull_back(coefficients) if self.labels.chain else coefficients

    def find_raw_values(self, column: int, values: Array) -> Array | None:
        """Return `values` of a model column in raw units; None unless it rescales a raw column."""
        if not self.labels.chain:
            return values
        label = self.labels.features.labels[column]
        candidate_labels = [label, _strip_transformer_prefix(label)]
        for raw_column in np.flatnonzero(self.labels.inputs.labels.isin(candidate_labels)):
            with suppress(NotAffineError):
                return self._affine_probe.convert_to_raw(int(raw_column), column, values)
        return None

    def convert_points(self, column: int, values: Array) -> Array:
        """Return `values` of a model column in raw units if it has them, and else unchanged."""
        raw_values = self.find_raw_values(column, values)
        return values if raw_values is None else raw_values

    def describe_feature(self, column: int) -> str:
        """Return the name of a model column, marked if `convert_points` leaves it transformed."""
        name = str(self.labels.features.names[column])
        has_raw_units = self.find_raw_values(column, np.zeros(1)) is not None
        return name if has_raw_units else f"{name} (after preprocess)"

    def find_model_columns(self, feature: Any, max_count: int) -> list[int]:
        """Return the indices of the model columns that the user's `feature` argument names.

        `feature` is a label or a sequence of at most `max_count` (1 or 2) labels. It may be None
        if there is only one column. Constant columns are rejected.
        """
        features = self.labels.features
        if self.labels.is_kernel_matrix:
            raise ValueError(
                "feature requires X to be a numeric matrix, but the model was fitted to a kernel "
                "matrix or to non-numeric inputs. Use contrasts= instead."
            )
        if feature is None and features.size == 1:
            return [0]
        column_indices = []
        if feature is not None:
            column_indices = self.labels.find_columns(
                self._translate_labels(feature), "feature"
            ).tolist()
        has_duplicates = len(set(column_indices)) < len(column_indices)
        if has_duplicates or not 0 < len(column_indices) <= max_count:
            allowed_count = "one" if max_count == 1 else "one or two"
            raise ValueError(
                f"feature must name {allowed_count} of {format_labels(features.names)}, "
                f"got feature={feature!r}."
            )
        constant_indices = [
            column for column in column_indices if not np.ptp(self.data.X[:, column])
        ]
        if constant_indices:
            raise ValueError(
                f"feature {format_labels(features.names[constant_indices])} is constant in the "
                "training rows, so it has no effect to estimate."
            )
        return column_indices

    def find_direction(self, feature: Any) -> Array:
        """Return the change in the model columns per unit of `feature`, of shape (columns,)."""
        raw_column = self._find_raw_column(feature)
        if raw_column is None:
            (column,) = self.find_model_columns(feature, max_count=1)
            return np.eye(1, self.data.p, column)[0]
        try:
            return self._affine_probe.compute_direction(raw_column)
        except NotAffineError as error:
            raise ValueError(
                f"derivative requires preprocess to be affine in the column "
                f"{self.labels.inputs.names[raw_column]!r}, but preprocess={self.labels.chain} is "
                "not. Use contrasts= between rows, or transform X before fit."
            ) from error

    def _translate_labels(self, feature: Any) -> Any:
        """Return a label, or a list of labels, with any prefix that preprocessing added."""
        if isinstance(feature, tuple) and feature not in self.labels.features.labels:
            feature = list(feature)
        if not self.labels.chain:
            return feature
        if isinstance(feature, list):
            return [self._find_output_label(name) for name in feature]
        return self._find_output_label(feature)

    def _find_output_label(self, name: Any) -> Any:
        """Return the label that a ColumnTransformer gave to the raw column `name`, else `name`."""
        labels = self.labels.features.labels
        if not isinstance(name, str) or name in labels:
            return name
        matches = [label for label in labels if _strip_transformer_prefix(label) == name]
        return matches[0] if len(matches) == 1 else name

    def _find_raw_column(self, feature: Any) -> int | None:
        """Return the index of `feature` among the inputs of `preprocess`, if it is one of them."""
        if not self.labels.chain:
            return None
        inputs = self.labels.inputs
        if feature is None and inputs.size == 1:
            return 0
        if feature is None:
            raise ValueError(
                f"feature must name one of {format_labels(inputs.names)}, got feature=None."
            )
        try:
            column_indices = replace(self.labels, features=inputs).find_columns(feature, "feature")
        except ValueError:  # it may name a column that preprocess made, such as "pca0"
            return None
        return int(column_indices[0]) if len(column_indices) == 1 else None


def _strip_transformer_prefix(label: Any) -> Any:
    """Return "a" for ColumnTransformer's "scaler__a", and any other label unchanged."""
    return label.split("__", 1)[-1] if isinstance(label, str) else label
