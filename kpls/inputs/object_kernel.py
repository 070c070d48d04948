"""Conversion of non-numeric inputs, such as strings or graphs, to a kernel matrix."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from numbers import Number
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from .. import limits
from ..kernels.functions import Kernel
from ..utils.arrays import Array


@dataclass(frozen=True, eq=False)
class ObjectKernel:
    """The map from objects to their kernel values against the training objects.

    Attributes
    ----------
    kernel : Kernel
        The user's kernel function.
    training_objects : ndarray of shape (n,), or data frame
        A copy of the training objects. In a data frame, each row is one object.
    """

    kernel: Kernel
    training_objects: Any

    @classmethod
    def from_training_data(cls, function: Callable[..., Any], X: Any) -> ObjectKernel | None:
        """Build the map for the kernel `function`, or return None if X is a table of numbers."""
        objects = _extract_objects(X)
        return None if objects is None else cls(Kernel(function), deepcopy(objects))

    def __call__(self, X: Any) -> Array | pd.DataFrame:
        """Return an (m, n + 1) table for the m objects in X, with the index of X if it has one.

        Row i has k(xᵢ, t) for each training object t, and then k(xᵢ, xᵢ).
        """
        if isinstance(X, str) or not np.iterable(X):
            raise ValueError(
                "This model was fitted to objects, so X must be a list of them, even of one, "
                f"got a single {type(X).__name__}."
            )
        objects = _extract_objects(X)
        if objects is None:  # objects that are lists of numbers, here all of the same length
            objects = np.fromiter(X, object)
        limits.require_memory(
            len(objects) * len(self.training_objects),
            "The kernel between these objects",
            "Pass fewer objects in each call.",
        )
        singletons = (objects[index : index + 1] for index in range(len(objects)))
        diagonal = [self.kernel(singleton, singleton).item() for singleton in singletons]
        table = np.column_stack([self.kernel(objects, self.training_objects), diagonal])
        if isinstance(X, pd.Series | pd.DataFrame):
            return pd.DataFrame(table, index=X.index)
        return table


def _extract_objects(X: Any) -> Any:
    """Return X as a one-dimensional object array, or None if it is to be read as a numeric table.

    A data frame with several columns, not all numeric, is returned unchanged.
    """
    frame = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and frame.shape[1] > 1:
        dtypes = frame.schema.values()
        is_numeric = all(dtype.is_numeric() or dtype == nw.Boolean for dtype in dtypes)
        return None if is_numeric else X
    if isinstance(frame, nw.DataFrame | nw.Series):
        X = frame.to_numpy().ravel()
    if not isinstance(X, list | tuple | np.ndarray) or not np.iterable(X):
        return None
    if isinstance(X, np.ndarray):
        if X.dtype.kind in "fiub" and X.ndim < 3:
            return None
        if X.shape[1:] == (1,):
            X = X[:, 0]
    if all(isinstance(item, Number) for item in X):
        return None
    if all(map(_is_numeric_row, X)) and len(set(map(len, X))) == 1:
        return None
    items = X.tolist() if isinstance(X, np.ndarray) and X.ndim == 1 else X
    return np.fromiter(items, dtype=object, count=len(X))


def _is_numeric_row(item: Any) -> bool:
    """Return whether `item` is a list, tuple or array of scalar numbers."""
    is_sequence = isinstance(item, list | tuple | np.ndarray)
    return is_sequence and all(isinstance(entry, Number | np.bool_) for entry in item)
