"""The fitted preprocessing: a sequence of transformers from raw rows to the model's data.

*Raw* rows have the columns that the user passes. Covariates bypass every transformer. A stage is
*stateless* if its output for a row does not depend on any other row.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core.data import Data
from ..inputs.axis import Axis
from ..inputs.reading import convert_to_finite
from ..utils.arrays import Array
from .rounding import flatten_constant_columns
from .stages import Stage, Transformer


@dataclass(frozen=True, eq=False)
class ColumnLayout:
    """The columns after the first stages of a chain, merged with the covariates.

    Attributes
    ----------
    stage_count : int
        The number of stages that have been applied.
    columns : Axis
        The labels of the merged columns.
    permutation : ndarray of int
        The merged columns are ``np.hstack([transformed, covariates])[:, permutation]``.
    covariate_indices : list of int
        The indices of the covariates among the merged columns.
    """

    stage_count: int
    columns: Axis
    permutation: Array
    covariate_indices: list[int]

    @classmethod
    def from_outputs(
        cls, stage_count: int, inputs: Axis, raw_covariate_indices: list[int], outputs: Array | Axis
    ) -> ColumnLayout:
        """Build the layout after `stage_count` stages.

        `inputs` labels the raw columns, of which `raw_covariate_indices` are the covariates.
        `outputs` is the raw index of each transformed column, in which case the covariates keep
        their relative positions, or else new labels, in which case the covariates come last.
        """
        column_count = outputs.size + len(raw_covariate_indices)
        permutation = np.arange(column_count)
        if not isinstance(outputs, Axis):
            raw_indices = np.r_[outputs, raw_covariate_indices].astype(int)
            if raw_covariate_indices:
                permutation = np.argsort(raw_indices, kind="stable")
            columns = inputs.select(raw_indices[permutation])
        elif raw_covariate_indices:
            columns = Axis(
                column_count, pd.Index([*outputs.labels, *inputs.names[raw_covariate_indices]])
            )
        else:
            columns = outputs
        covariate_indices = np.flatnonzero(permutation >= outputs.size).tolist()
        return cls(stage_count, columns, permutation, covariate_indices)

    def build_data(self, transformed: Array, covariates: Array) -> Data:
        """Merge the transformed columns with the covariates' values, and require finite numbers."""
        X = transformed
        if self.covariate_indices:
            X = np.hstack([transformed, covariates])[:, self.permutation]
        X = convert_to_finite(X, self.columns, "X, after preprocess,")
        return Data(X, names=self.columns.index).with_covariates(self.covariate_indices)


@dataclass(frozen=True, eq=False)
class PreprocessingChain:
    """The fitted transformers of the ``preprocess`` parameter. Calling it transforms raw rows.

    Attributes
    ----------
    inputs : Axis
        The labels of the raw columns.
    covariate_indices : list of int
        The raw columns that bypass the stages.
    stages : tuple of Stage
        The fitted transformers, in order of application.
    layout : ColumnLayout
        The columns after the last stage.
    depends_on_rows : bool
        Whether a row's output depends on other rows, so that each fold must refit the chain.
    uses_y : bool
        Whether a stage is supervised, as a feature selector is.
    before_selection : ColumnLayout or None
        The columns before the first supervised stage, if they are finite numbers. Inference uses
        them to avoid selection bias.
    is_classification : bool
        Whether the responses are class indicators, which transformers receive as class codes.
    groups : ndarray of int or None
        The group code of each row of the user's table; a stage that cross-fits keeps the rows of
        a group in one fold. None in a loaded model.
    """

    inputs: Axis
    covariate_indices: list[int]
    stages: tuple[Stage, ...]
    layout: ColumnLayout
    depends_on_rows: bool
    uses_y: bool = False
    before_selection: ColumnLayout | None = None
    is_classification: bool = False
    groups: Array | None = None

    @classmethod
    def fit(
        cls,
        templates: Sequence[Transformer],
        inputs: Axis,
        covariate_indices: list[int],
        X: Array,
        y: Array,
        is_classification: bool,
        groups: Array,
        row_indices: Array,
    ) -> tuple[PreprocessingChain, Data]:
        """Fit a clone of each transformer to the output of the previous one.

        Parameters
        ----------
        templates : sequence of transformers
            The unfitted transformers.
        inputs : Axis
            The labels of the columns of X.
        covariate_indices : list of int
            The columns of X that bypass the transformers.
        X : ndarray of shape (n, p)
            The raw training rows.
        y : ndarray of shape (n,) or (n, k)
            Their responses.
        is_classification : bool
            Whether `y` holds class indicators.
        groups : ndarray of int
            The group code of each row of the user's table.
        row_indices : ndarray of shape (n,)
            The index of each row of X in the user's table.

        Returns
        -------
        chain : PreprocessingChain
        data : Data
            The transformed training rows, with `raw` and `before_selection` set if needed.
        """
        transformer_y = convert_to_target(y, is_classification)
        row_groups = groups[row_indices]
        stages, stage_outputs, layouts = _fit_stages(
            templates, inputs, covariate_indices, X, transformer_y, row_groups
        )
        chain = cls(
            inputs,
            covariate_indices,
            stages,
            layout=layouts[-1],
            depends_on_rows=not all(stage.is_stateless for stage in stages),
            is_classification=is_classification,
            groups=groups,
        )
        for index, stage in enumerate(stages):
            stage_input = stage_outputs[index]
            if stage.is_stateless:
                continue
            if stage.detect_y_dependence(stage_input, stage_outputs[index + 1], row_groups):
                is_finite = stage_input.dtype != object and np.isfinite(stage_input).all()
                before_selection = layouts[index] if is_finite else None
                chain = replace(chain, uses_y=True, before_selection=before_selection)
                break
        return chain, chain._build_data(X, stage_outputs)

    def refit_stages(
        self, X: Array, y: Array, row_indices: Array
    ) -> tuple[PreprocessingChain, Data]:
        """Return a copy of the chain fitted to other raw rows X, and the transformed X.

        `y` has the responses of X, and `row_indices` the index of each row in the user's table.
        The copy has no `before_selection`.
        """
        assert self.groups is not None
        transformer_y = convert_to_target(y, self.is_classification)
        stages, stage_outputs, layouts = _fit_stages(
            self.stages,
            self.inputs,
            self.covariate_indices,
            X,
            transformer_y,
            self.groups[row_indices],
        )
        chain = replace(self, stages=stages, layout=layouts[-1], before_selection=None)
        return chain, chain._build_data(X, stage_outputs)

    def __call__(self, X: Array) -> Data:
        """Transform the raw rows X, of shape (n, inputs.size)."""
        stage_outputs = [
            np.delete(X, self.covariate_indices, axis=1) if self.covariate_indices else X
        ]
        for stage in self.stages:
            stage_outputs.append(stage(stage_outputs[-1]))
        return self._build_data(X, stage_outputs)

    def _build_data(self, X: Array, stage_outputs: list[Array]) -> Data:
        """Return the `Data` for raw rows X; ``stage_outputs[k]`` is their output after k stages.

        This sets ``data.raw`` to X if the chain has `depends_on_rows` or X has NaN. If the chain
        has `before_selection`, it sets ``data.before_selection`` to the rows in that layout.
        """
        covariates = X[:, self.covariate_indices]
        data = self.layout.build_data(stage_outputs[-1], covariates)
        # Refits need the raw rows. So does the estimate of the error due to imputed entries, even
        # if no stage depends on other rows.
        needs_raw_rows = self.depends_on_rows or pd.isna(X).any()
        data.raw = X if needs_raw_rows else None
        if layout := self.before_selection:
            data.before_selection = layout.build_data(stage_outputs[layout.stage_count], covariates)
        return data

    def __str__(self) -> str:
        """Return the transformers on one line, without the memory addresses of functions."""
        text = ", ".join(" ".join(repr(stage.transformer).split()) for stage in self.stages)
        return re.sub(r"<function (\S+) at 0x\w+>", r"\1", text)


def convert_to_target(responses: Array, is_classification: bool) -> Array:
    """Convert `responses`, of shape (n,) or (n, k), to the y that scikit-learn expects.

    A single response becomes a vector. If `is_classification`, the columns are class indicators
    and become a vector of class codes; a single indicator is that of class 1 of two.
    """
    Y = responses.reshape(len(responses), -1)
    is_single_column = Y.shape[1] == 1
    if is_classification:
        indicators = np.hstack([1 - Y, Y]) if is_single_column else Y
        return indicators.argmax(axis=1)
    return Y[:, 0] if is_single_column else Y


class _FittedStages(NamedTuple):
    """Fitted stages. Entry k of each list describes the training rows after k stages."""

    stages: tuple[Stage, ...]
    stage_outputs: list[Array]
    layouts: list[ColumnLayout]


def _fit_stages(
    templates: Sequence[Transformer | Stage],
    inputs: Axis,
    covariate_indices: list[int],
    X: Array,
    y: Array,
    groups: Array,
) -> _FittedStages:
    """Fit `templates`, which are transformers or the stages of a previous fit, to the raw rows X.

    `inputs` labels the columns of X, of which those at `covariate_indices` are not transformed.
    `y` and `groups` have the response (or class code) and the group code of each row. A previous
    stage is reused without refitting if it and all earlier stages are stateless.
    """
    input_indices = np.delete(np.arange(inputs.size), covariate_indices)
    columns = inputs.select(input_indices)
    # The raw index of each current column, until a stage creates new columns; then their labels.
    outputs: Array | Axis = input_indices
    stages: list[Stage] = []
    stage_outputs = [flatten_constant_columns(X[:, input_indices] if covariate_indices else X)]
    layouts = [ColumnLayout.from_outputs(0, inputs, covariate_indices, outputs)]
    for template in templates:
        if not isinstance(template, Stage):
            stage, transformed = Stage.fit(template, stage_outputs[-1], columns, y, groups)
        elif template.is_stateless and all(earlier.is_stateless for earlier in stages):
            stage = template
            transformed = template.transform_training_rows(stage_outputs[-1])
        else:
            stage, transformed = template.refit_transformer(stage_outputs[-1], columns, y, groups)
        stages.append(stage)
        stage_outputs.append(transformed)

        assert stage.outputs is not None
        if isinstance(stage.outputs, Axis):
            outputs = columns = stage.outputs
        else:
            columns = columns.select(stage.outputs)
            outputs = columns if isinstance(outputs, Axis) else outputs[stage.outputs]
        layouts.append(ColumnLayout.from_outputs(len(stages), inputs, covariate_indices, outputs))
    return _FittedStages(tuple(stages), stage_outputs, layouts)
