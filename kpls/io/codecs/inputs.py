"""Codecs of labels and of preprocessing.

Each preprocessing operation maps a row x of p columns to a row.
"""

from collections.abc import Callable
from typing import Any

import pandas as pd

from ...inputs.axis import Axis
from ...inputs.fit_labels import Labels
from ...inputs.times import TimeEncoder
from ...model_selection.cross_validation import HeldOutErrors
from ...preprocessing.chain import ColumnLayout, PreprocessingChain
from ...preprocessing.conversion import convert_to_operation
from ...preprocessing.imputation_error import ImputationErrorModel
from ...preprocessing.operations import (
    ArrayStep,
    BandedFilter,
    ColumnSelection,
    Imputation,
    Rescaling,
    ScatterCorrection,
    StandardNormalVariate,
)
from ...preprocessing.stages import Stage
from ...utils.arrays import Array
from ..registry import register_decoder, register_encoder
from ..schema import Part


@register_encoder
def encode_inputs(labels: Labels) -> Part:
    """Encode the labels of the training data, and the conversions that apply to new rows."""
    return Part(
        "inputs",
        method=labels.method,
        samples=labels.samples,
        features=labels.features,
        response_name=labels.response,
        is_univariate=labels.is_univariate,
        time_origin=labels.time_encoder and labels.time_encoder.origin,
        preprocessing=labels.chain,
    )


@register_decoder("inputs")
def decode_inputs(
    method: str,
    samples: Axis,
    features: Axis,
    response_name: Any,
    is_univariate: bool,
    time_origin: Any,
    preprocessing: PreprocessingChain | None,
) -> Labels:
    """Decode the labels of the training data, and the conversions that apply to new rows.

    `method` is the estimator's name. `samples` labels the training rows, and `features` the columns
    after `preprocessing`. `is_univariate` is whether the method takes a single input. If
    `time_origin` is present, that input is converted to the number of days since then.
    """
    time_encoder = None if time_origin is None else TimeEncoder(time_origin)
    return Labels(
        method,
        samples,
        features,
        response_name,
        is_univariate,
        time_encoder=time_encoder,
        chain=preprocessing,
    )


@register_encoder
def encode_axis(axis: Axis) -> Part:
    """Encode the length and the labels of the rows or the columns of a table."""
    return Part(
        "axis",
        size=axis.size,
        labels=axis.index,
        dimension_name=axis.name,
        coordinates=dict(axis.coordinates) or None,
    )


@register_decoder("axis")
def decode_axis(
    size: int, labels: pd.Index | None, dimension_name: Any, coordinates: dict[Any, Any] | None
) -> Axis:
    """Decode an axis of `size` rows or columns, whose `labels` are None if it has no index.

    `dimension_name` is its xarray dimension, and `coordinates` maps the names of further
    coordinates to arrays of shape (size,).
    """
    return Axis(size, labels, dimension_name, coordinates or {})


@register_encoder
def encode_preprocessing(chain: PreprocessingChain) -> Part:
    """Encode a fitted sequence of preprocessing steps."""
    return Part(
        "preprocessing",
        input_columns=chain.inputs,
        bypass_indices=chain.covariate_indices,
        steps=chain.stages,
        output=chain.layout,
        reference_output=chain.before_selection,
    )


@register_decoder("preprocessing")
def decode_preprocessing(
    input_columns: Axis,
    bypass_indices: Array,
    steps: list[Stage],
    output: ColumnLayout,
    reference_output: ColumnLayout | None,
) -> PreprocessingChain:
    """Decode the map from raw rows, labelled by `input_columns`, to the model's columns.

    The columns `bypass_indices` skip the `steps`, and `output` arranges the result.
    `reference_output`, if present, arranges the columns from before the first supervised step,
    which the limits use to avoid selection bias.
    """
    has_imputation = any(step.array_step and _is_imputation(step.array_step) for step in steps)
    return PreprocessingChain(
        input_columns,
        bypass_indices.tolist(),
        tuple(steps),
        output,
        depends_on_rows=has_imputation,
        before_selection=reference_output,
    )


def _is_imputation(step: ArrayStep) -> bool:
    """Return whether `step` imputes, so that limits need the raw values of new rows."""
    return isinstance(step.operation, Imputation)


@register_encoder
def encode_imputation_error(imputation: ImputationErrorModel) -> Part:
    """Encode the data that adjust intervals for imputed inputs."""
    return Part(
        "imputation_error",
        preprocessing=imputation.chain,
        complete_rows=imputation.complete_rows,
        residuals=imputation.residuals,
        noise_fraction=imputation.noise_fraction,
        complete_errors=imputation.complete_errors,
    )


@register_decoder("imputation_error")
def decode_imputation_error(
    preprocessing: PreprocessingChain,
    complete_rows: Array,
    residuals: Array,
    noise_fraction: float,
    complete_errors: HeldOutErrors | None,
) -> ImputationErrorModel:
    """Decode the data that adjust intervals for imputed inputs.

    Parameters
    ----------
    preprocessing : PreprocessingChain
        The fitted steps, which include the imputer.
    complete_rows : ndarray of shape (m, raw_column_count)
        Raw rows with no missing entry. Masking them like a new row estimates its imputation error.
    residuals : ndarray of shape (m,)
        The training residuals of those rows.
    noise_fraction : float
        The fraction of the fitted noise variance that is not imputation error.
    complete_errors : HeldOutErrors or None
        The cross-validation errors of the training rows that had no missing input.
    """
    return ImputationErrorModel(
        preprocessing, complete_rows, residuals, noise_fraction, complete_errors
    )


@register_encoder
def encode_column_layout(layout: ColumnLayout) -> Part:
    """Encode the order and the labels of the columns that preprocessing outputs."""
    return Part(
        "column_layout",
        step_count=layout.stage_count,
        columns=layout.columns,
        permutation=layout.permutation,
        covariate_indices=layout.covariate_indices,
    )


@register_decoder("column_layout")
def decode_column_layout(
    step_count: int, columns: Axis, permutation: Array, covariate_indices: Array
) -> ColumnLayout:
    """Decode the columns after `step_count` steps, with the bypassed columns appended.

    They are indexed by `permutation`, of shape (columns.size,). `columns` labels the result, and
    `covariate_indices` are the indices of the covariates in it.
    """
    return ColumnLayout(step_count, columns, permutation, covariate_indices.tolist())


@register_encoder
def encode_step(stage: Stage) -> Part:
    """Encode one fitted transformer as an operation on arrays."""
    step = stage.array_step or ArrayStep(stage.name, convert_to_operation(stage.transformer))
    return Part(
        "step",
        name=step.name,
        input_columns=stage.input_columns,
        operation=step.operation,
        column_indices=step.column_indices,
    )


@register_decoder("step")
def decode_step(
    name: str,
    input_columns: Axis,
    operation: Callable[[Array], Array],
    column_indices: Array | None,
) -> Stage:
    """Decode a preprocessing step that applies `operation` to rows labelled by `input_columns`.

    If `column_indices` is present, the operation replaces only those columns.
    """
    return Stage(None, input_columns, ArrayStep(name, operation, column_indices))


@register_encoder
def encode_snv(operation: StandardNormalVariate) -> Part:
    """Encode the standard normal variate (SNV) transform, which has no parameters."""
    return Part("snv")


@register_decoder("snv")
def decode_snv() -> StandardNormalVariate:
    """Decode the transform that scales each row to mean 0 and standard deviation 1."""
    return StandardNormalVariate()


@register_encoder
def encode_msc(operation: ScatterCorrection) -> Part:
    """Encode a multiplicative scatter correction (MSC) as its reference spectrum."""
    return Part("msc", reference=operation.reference)


@register_decoder("msc")
def decode_msc(reference: Array) -> ScatterCorrection:
    """Decode x ↦ (x − a) / b, where a + b * reference is the least-squares fit to x.

    `reference` has shape (p,).
    """
    return ScatterCorrection(reference)


@register_encoder
def encode_banded_filter(operation: BandedFilter) -> Part:
    """Encode a linear filter along each row, such as a Savitzky–Golay filter."""
    return Part("banded_filter", starts=operation.starts, weights=operation.weights)


@register_decoder("banded_filter")
def decode_banded_filter(starts: Array, weights: Array) -> BandedFilter:
    """Decode the filter whose output j is Σₖ weights[j, k] * x[starts[j] + k].

    `starts` has shape (output_count,), and `weights` (output_count, window_length).
    """
    return BandedFilter(starts, weights)


@register_encoder
def encode_select(operation: ColumnSelection) -> Part:
    """Encode a feature selector as the indices of its selected columns."""
    return Part("select", column_indices=operation.indices)


@register_decoder("select")
def decode_select(column_indices: Array) -> ColumnSelection:
    """Decode x ↦ x[column_indices]."""
    return ColumnSelection(column_indices)


@register_encoder
def encode_rescale(operation: Rescaling) -> Part:
    """Encode a scaler as a shift and a divisor for each column."""
    return Part("rescale", shift=operation.shift, divisor=operation.divisor)


@register_decoder("rescale")
def decode_rescale(shift: Array, divisor: Array) -> Rescaling:
    """Decode x ↦ (x − shift) / divisor, for arrays of shape (p,)."""
    return Rescaling(shift, divisor)


@register_encoder
def encode_impute(operation: Imputation) -> Part:
    """Encode an imputer that fills each column with a constant."""
    return Part(
        "impute",
        missing_value=operation.missing_value,
        fill=operation.fill,
        indicator_indices=operation.indicator_indices,
    )


@register_decoder("impute")
def decode_impute(missing_value: float, fill: Array, indicator_indices: Array) -> Imputation:
    """Decode the replacement of `missing_value`, which may be NaN, by `fill`, of shape (p,).

    Columns whose `fill` is NaN are dropped. A 0/1 missingness indicator is appended for each input
    column in `indicator_indices`.
    """
    return Imputation(missing_value, fill, indicator_indices)
