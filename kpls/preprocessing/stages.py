"""One stage of a preprocessing chain: a fitted transformer, with its input and output columns.

A stage is *stateless* if its output for a row does not depend on any other row. An *aligned filter*
computes each output from a window around the same column, as smoothing does, and so keeps the
column labels. *Cancellation error* is the rounding error left where terms sum to zero.
"""

import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags
lazy from sklearn.pipeline import Pipeline

from ..inputs.axis import Axis
from ..inputs.reading import convert_to_finite
from ..utils.arrays import CANCELLATION_RTOL, TIE_RTOL, Array
from .conversion import is_convertible
from .corrections import Correction
from .cross_fitting import seed_cross_fitting
from .operations import ArrayStep
from .output_labels import (
    build_default_labels,
    get_input_names,
    get_output_names,
    resolve_output_names,
)
from .rounding import estimate_magnitudes, flatten_constant_columns, remove_cancellation_error
from .tracing import is_aligned_filter, trace_columnwise, trace_copies

#: Any object with scikit-learn's `fit`, `transform` and `get_params`. There is no base class.
type Transformer = Any

# Cost thresholds
_BATCH_COUNT = 16  # batches of rows that are transformed separately to test row independence


def clone_with_seed(estimator: Any) -> Any:
    """Clone a scikit-learn estimator, and set to 0 each nested ``random_state`` that is None."""
    estimator = deepcopy(clone(estimator))  # the clone of a FrozenEstimator is the same object
    for component in [estimator, *estimator.get_params().values()]:
        if getattr(component, "random_state", 0) is None:  # nested estimators and CV splitters
            component.random_state = 0
    return estimator


def flatten_transformers(preprocess: Any) -> list[Transformer]:
    """Return seeded clones of the transformers in the ``preprocess`` parameter, as a flat list.

    `preprocess` is None, "passthrough", a transformer, or a Pipeline or list of these.
    """
    if preprocess is None or (isinstance(preprocess, str) and preprocess == "passthrough"):
        return []
    if isinstance(preprocess, Pipeline):
        preprocess = [step for _, step in preprocess.steps]
    if isinstance(preprocess, list | tuple):
        return [transformer for step in preprocess for transformer in flatten_transformers(step)]
    has_methods = all(hasattr(preprocess, name) for name in ("fit", "transform", "get_params"))
    if isinstance(preprocess, type) or not has_methods:
        raise ValueError(
            "preprocess must be a scikit-learn transformer such as kpls.SNV(), or a pipeline or "
            f"list of them, got {preprocess!r}. Wrap a function in a FunctionTransformer."
        )
    return [clone_with_seed(preprocess)]


class _FitOutput(NamedTuple):
    """A fitted stage without `outputs`, its transformed training rows, and their column names."""

    stage: Stage
    transformed: Array
    names: list[Any]  # empty if the transformer reports none


@dataclass(frozen=True, eq=False)
class Stage:
    """A fitted transformer. Calling the stage transforms an (n, input_columns.size) array.

    Attributes
    ----------
    transformer : transformer or None
        The fitted scikit-learn transformer. None in a loaded model.
    input_columns : Axis
        The labels of the columns that it receives.
    array_step : ArrayStep or None
        The operation that is applied in place of `transformer`: for the built-in corrections,
        and for every stage of a loaded model.
    outputs : ndarray of int, Axis or None
        The input index of each output column if they correspond one to one, else new labels.
        None in a loaded model.
    is_stateless : bool
        Whether each row's output is independent of all other rows.
    """

    transformer: Transformer
    input_columns: Axis
    array_step: ArrayStep | None = None
    outputs: Array | Axis | None = None
    is_stateless: bool = False

    @classmethod
    def fit(
        cls, template: Transformer, X: Array, columns: Axis, y: Array | None, groups: Array
    ) -> tuple[Stage, Array]:
        """Fit a clone of a transformer, and determine its `outputs` and `is_stateless`.

        Parameters
        ----------
        template : transformer
            The transformer to clone.
        X : ndarray of shape (n, p)
            The training rows, as the previous stage returned them.
        columns : Axis
            The labels of the columns of X.
        y : ndarray or None
            The response or the class codes, for a supervised transformer.
        groups : ndarray of shape (n,)
            The group code of each row. Cross-fitting keeps each group in one fold.

        Returns
        -------
        stage : Stage
        transformed : ndarray
            The transformed training rows.
        """
        stage, transformed, names = cls._fit_transform(template, X, columns, y, groups)
        output_count = transformed.shape[1]
        outputs = stage._find_outputs(X, transformed, names)
        if outputs is None:
            if output_count == columns.size and is_aligned_filter(stage._transform_probe, X):
                outputs = np.arange(columns.size)
            else:
                outputs = build_default_labels(stage.name, output_count)
        is_stateless = stage._detect_stateless(X, transformed, y, groups)
        return replace(stage, outputs=outputs, is_stateless=is_stateless), transformed

    def refit_transformer(
        self, X: Array, columns: Axis, y: Array, groups: Array
    ) -> tuple[Stage, Array]:
        """Return a new stage fitted to other rows X, and the transformed X.

        `columns` labels the columns of X. `y` and `groups` have the response and the group code of
        each row. Unlike `fit`, this does not test for an aligned filter or for statelessness.
        """
        stage, transformed, names = self._fit_transform(self.transformer, X, columns, y, groups)
        output_count = transformed.shape[1]
        previous_indices = self.outputs if isinstance(self.outputs, np.ndarray) else None
        outputs = None
        if previous_indices is not None or names:
            outputs = stage._find_outputs(X, transformed, names)
        if outputs is None:
            if (
                previous_indices is not None
                and columns.size == self.input_columns.size
                and output_count == previous_indices.size
            ):
                outputs = previous_indices
            else:
                outputs = build_default_labels(stage.name, output_count)
        return replace(stage, outputs=outputs), transformed

    def __call__(self, X: Array) -> Array:
        """Transform the rows X, and remove the cancellation error from the output."""
        return self._remove_cancellation_error(X, self._transform(X))

    def transform_training_rows(self, X: Array) -> Array:
        """Transform X as `fit` would, making nearly constant output columns exactly constant."""
        return self._flatten_constant_columns(X, self(X))

    @property
    def name(self) -> str:
        """The class name of the transformer, for messages and default labels."""
        return self.array_step.name if self.array_step else type(self.transformer).__name__

    def detect_y_dependence(self, X: Array, transformed: Array, groups: Array) -> bool:
        """Return whether refitting to X with ``y=None`` fails or differs from `transformed`.

        `transformed` is the output of `fit` for X, whose rows have the group codes `groups`.
        scikit-learn's tags cannot replace this test: SelectKBest's do not say that it uses y.
        """
        if isinstance(self.transformer, Correction):
            return False
        try:
            unsupervised = self._fit_transform(
                self.transformer, X, self.input_columns, y=None, groups=groups
            )
        except Exception:  # transformers raise different exception types for y=None
            return True
        return not _is_close(unsupervised.transformed, transformed)

    @classmethod
    def _fit_transform(
        cls, template: Transformer, X: Array, columns: Axis, y: Array | None, groups: Array
    ) -> _FitOutput:
        """Fit a clone of `template` with ``fit_transform``, as a Pipeline does.

        `columns` labels the columns of X. `y` and `groups` have the response and the group code of
        each row. The returned stage has the default `outputs` and `is_stateless`.
        """
        transformer = clone(template)
        stage = cls(transformer, columns)
        if isinstance(transformer, Correction):
            array_step = transformer.fit_array_step(stage._convert_to_finite(X), columns)
            stage = cls(transformer, columns, array_step)
            return _FitOutput(stage, stage.transform_training_rows(X), names=[])

        y = None if y is None else y.copy()  # a transformer may modify it in place
        with seed_cross_fitting(transformer, groups):
            if hasattr(transformer, "fit_transform"):
                output = transformer.fit_transform(stage._build_input(X), y)
            else:
                transformer.fit(stage._build_input(X), y)
                output = transformer.transform(stage._build_input(X))
        if isinstance(output, tuple):  # PLSRegression also returns the scores of y
            output = output[0]
        transformed = stage._convert_output(output, len(X))
        if not transformed.size:
            raise ValueError(
                f"The preprocess step {stage.name} leaves no column of X. Set its parameters to "
                "keep at least one."
            )
        transformed = stage._remove_cancellation_error(X, transformed)
        names = get_output_names(transformer, output, transformed.shape[1])
        return _FitOutput(stage, stage._flatten_constant_columns(X, transformed), names)

    def _transform(self, X: Array) -> Array:
        """Apply `array_step` or else `transformer` to X, with no treatment of rounding error."""
        if self.array_step is None:
            return self._convert_output(self.transformer.transform(self._build_input(X)), len(X))
        values = self._convert_to_finite(X) if self.array_step.requires_finite else X.astype(float)
        return self.array_step.transform(values)

    def _transform_probe(self, X: Array) -> Array:
        """Transform synthetic rows, suppressing warnings: they are not about the user's data."""
        with warnings.catch_warnings(action="ignore"):
            return self._transform(X)

    def _build_input(self, X: Array) -> Array | pd.DataFrame:
        """Copy X for a transformer that may work in place; as a DataFrame if named or mixed."""
        names = get_input_names(self.input_columns)
        if names is None and X.dtype != object:
            return X.copy()
        return pd.DataFrame(X, columns=names, copy=True).infer_objects()

    def _convert_to_finite(self, X: Array) -> Array:
        """Return X as floats. Raise ValueError, naming this stage, unless they are finite."""
        description = f"X, as it reaches {self.name} (so any imputer must come before it),"
        return convert_to_finite(X, self.input_columns, description)

    def _convert_output(self, output: Any, row_count: int) -> Array:
        """Return the transformer's `output` for `row_count` rows as a dense 2-D array."""
        values = output.toarray() if sparse.issparse(output) else np.asarray(output)
        if len(values) != row_count:
            raise ValueError(
                f"The preprocess step {self.name} must return a row for each row of its input, "
                f"got {len(values)} for {row_count}."
            )
        return values.reshape(row_count, -1)

    def _remove_cancellation_error(self, X: Array, transformed: Array) -> Array:
        """Return `transformed`, the output for X, with 0 for entries that are rounding error.

        The output of a stage that can be saved is not changed, so that a loaded model agrees.
        """
        if self.array_step or transformed.dtype.kind != "f" or is_convertible(self.transformer):
            return transformed
        cleaned = transformed.copy()
        compute_magnitudes = partial(
            estimate_magnitudes, self._transform_probe, output_count=cleaned.shape[1]
        )
        remove_cancellation_error(X, cleaned, compute_magnitudes)
        return cleaned

    def _flatten_constant_columns(self, X: Array, transformed: Array) -> Array:
        """Return `transformed`, the output for X, without variation that is rounding error."""
        compute_magnitudes = partial(
            estimate_magnitudes, self._transform_probe, X, output_count=transformed.shape[1]
        )
        return flatten_constant_columns(transformed, compute_magnitudes)

    def _detect_stateless(
        self, X: Array, transformed: Array, y: Array | None, groups: Array
    ) -> bool:
        """Return whether the transformer needs no fit and treats each row independently.

        The tag ``requires_fit=False`` is not sufficient, since every FunctionTransformer has it.
        So X is also transformed in separate batches, which must reproduce `transformed`.
        """
        has_tags = hasattr(self.transformer, "__sklearn_tags__")
        if not has_tags or get_tags(self.transformer).requires_fit:
            return False
        if isinstance(self.transformer, Correction):
            return True
        order = np.random.default_rng(0).permutation(len(X))
        batches = [order[:1], *np.array_split(order[1:], min(_BATCH_COUNT, len(X)) - 1)]

        def transform_batch(rows: Array) -> Array:
            batch_y = None if y is None else y[rows]
            return self._fit_transform(
                self.transformer, X[rows], self.input_columns, batch_y, groups[rows]
            ).transformed

        try:
            with warnings.catch_warnings(action="ignore"):
                batch_outputs = [transform_batch(rows) for rows in batches]
            return _is_close(np.concatenate(batch_outputs), transformed[order])
        except Exception:  # it needs more rows than a batch has, or its width depends on the rows
            return False

    def _find_outputs(self, X: Array, transformed: Array, names: list[Any]) -> Array | Axis | None:
        """Determine `outputs` for the transformed X, or return None if it is not established.

        The output `names` decide if there are any. Otherwise each output must be a copy or a
        function of a single input.
        """
        if isinstance(self.transformer, Correction):
            return np.arange(self.input_columns.size)
        if names:
            return resolve_output_names(names, self.input_columns)
        input_indices = trace_copies(X, transformed)
        if input_indices is None:
            return trace_columnwise(self._transform_probe, X)
        return input_indices


def _is_close(actual: Array, expected: Array) -> bool:
    """Return whether two outputs agree up to rounding, relative to the range of each column."""
    if actual.shape != expected.shape:
        return False
    if actual.dtype.kind != "f" or expected.dtype.kind != "f":
        return bool(((actual == expected) | (pd.isna(actual) & pd.isna(expected))).all())
    finite_values = np.where(np.isfinite(expected), expected, np.nan)
    ranges = np.nan_to_num(np.fmax.reduce(finite_values) - np.fmin.reduce(finite_values))
    return np.allclose(
        actual, expected, rtol=CANCELLATION_RTOL, atol=TIE_RTOL * ranges, equal_nan=True
    )
