"""Codecs of whole models: results are encoded, and saved models are decoded."""

from dataclasses import replace
from typing import Any

import pandas as pd
import xarray as xr

from ... import __version__
from ...core.predictor import FeatureMap
from ...diagnostics.outlier_limits import NewRowTest, TrainingRowTest
from ...inference.class_probabilities import SoftmaxCalibrator
from ...inference.delta_method import DeltaMethod
from ...inference.prediction_limits import MeanLimits, ObservationLimits
from ...inputs.axis import Axis
from ...inputs.fit_labels import Labels
from ...model_selection.cross_validation import HeldOutErrors
from ...preprocessing.imputation_error import ImputationErrorModel
from ...results.class_result import ClassResult
from ...results.classifier_model import ClassifierModel, ClassPredictions
from ...results.joint_result import JointResult
from ...results.model_parts import StoredParts
from ...results.multi import MultiResult
from ...results.outlier_tables import StoredOutlierTests
from ...results.prediction_model import PredictionModel
from ...results.result import Result
from ...results.saved import SavedClassifier, SavedJointModels, SavedModel, SavedModels
from ...utils.arrays import Array
from ..registry import register_decoder, register_encoder
from ..schema import Part


@register_encoder
def encode_regression(result: Result) -> Part:
    """Encode the model of one response, with its limits, outlier tests and tables."""
    result.fit.path.build_sensitivity  # noqa: B018  (raises for a method that cannot be saved)
    parts = result._model.parts
    return Part(
        "regression",
        release=__version__,
        inputs=result.labels,
        step=result.step,
        parameter=result.parameter,
        dof=result.dof,
        sigma=result.sigma,
        is_conditional=parts.is_conditional,
        estimator=parts.delta_method,
        mean_limits=parts.mean_limits,
        observation_limits=parts.observation_limits,
        held_out_errors=parts.held_out_errors,
        new_row_test=parts.outlier_tests.new_row_test,
        training_row_test=parts.outlier_tests.training_row_test,
        row_indices=result._row_indices,
        report={
            "settings": result.settings,
            "notes": result.notes,
            "metrics": parts.training_metrics,
        },
        tables=result.to_dataset(),
        imputation_error=parts.imputation_error,
    )


@register_decoder("regression")
def decode_regression(
    release: str,
    inputs: Labels,
    step: int,
    parameter: float,
    dof: float,
    sigma: float,
    is_conditional: bool,
    estimator: DeltaMethod,
    mean_limits: MeanLimits,
    observation_limits: ObservationLimits,
    held_out_errors: HeldOutErrors,
    new_row_test: NewRowTest,
    training_row_test: TrainingRowTest,
    row_indices: Array,
    report: dict[str, Any],
    tables: xr.Dataset,
    imputation_error: ImputationErrorModel | None,
) -> SavedModel:
    """Decode the model of one response.

    Parameters
    ----------
    release : str
        The version of kpls that saved it.
    inputs : Labels
        The labels of the training data, and the preprocessing.
    step : int
        The selected step of the regularization path.
    parameter, dof, sigma : float
        The tuning parameter, the model's degrees of freedom and the noise standard deviation at
        that step.
    is_conditional : bool
        Whether the standard errors treat choices made from y, such as selected columns, as fixed.
    estimator : DeltaMethod
        The predictions and their standard errors.
    mean_limits, observation_limits : MeanLimits, ObservationLimits
        The rules for limits on the true function and on a new observation.
    held_out_errors : HeldOutErrors
        The cross-validation errors, for ``interval="cv"``.
    new_row_test, training_row_test : NewRowTest, TrainingRowTest
        The outlier tests.
    row_indices : ndarray of shape (n,)
        The indices of the training rows in the user's table.
    report : dict
        The result's "settings", "notes" and training "metrics".
    tables : Dataset
        The output of `Result.to_dataset`.
    imputation_error : ImputationErrorModel or None
        The adjustment of intervals for imputed inputs.
    """
    parts = StoredParts(
        labels=inputs,
        sigma=sigma,
        is_conditional=is_conditional,
        delta_method=estimator,
        mean_limits=mean_limits,
        observation_limits=observation_limits,
        held_out_errors=held_out_errors,
        training_metrics=report["metrics"],
        imputation_error=imputation_error,
        outlier_tests=StoredOutlierTests(new_row_test, training_row_test),
    )
    return SavedModel(
        step=step,
        parameter=parameter,
        dof=dof,
        settings=report["settings"],
        notes=report["notes"],
        release=release,
        _model=PredictionModel(parts),
        _row_indices=row_indices,
        _dataset=tables,
    )


@register_encoder
def encode_responses(result: MultiResult) -> Part:
    """Encode a result with several responses as one regression model for each."""
    return Part(
        "responses",
        models=result.results,
        names=result.responses,
        samples=result.rows,
        is_joint=isinstance(result, JointResult),
    )


@register_decoder("responses")
def decode_responses(
    models: list[SavedModel], names: pd.Index, samples: Axis, is_joint: bool
) -> SavedModels:
    """Decode one model for each response in `names`.

    `samples` labels the training rows. `is_joint` is whether the responses were fitted jointly, as
    in PLS2.
    """
    model_class = SavedJointModels if is_joint else SavedModels
    return model_class(tuple(models), names, samples)


@register_encoder
def encode_classifier(result: ClassResult) -> Part:
    """Encode a classifier, with its held-out predictions and outlier tests."""
    outlier_tests = result.indicators._first_result._outlier_tests
    held_out = result._held_out
    baseline = held_out.baseline
    return Part(
        "classifier",
        release=__version__,
        inputs=result.labels,
        class_names=result.classes,
        indicators=result._model.predictors,
        softmax_weights=result._model.calibrator.slopes,
        softmax_offsets=result._model.calibrator.offsets,
        held_out_classes=held_out.classes,
        held_out_log_probabilities=held_out.log_probabilities,
        held_out_units=held_out.units,
        variance_inflation=held_out.variance_inflation,
        held_out_scores=held_out.scores,
        baseline_log_probabilities=baseline.log_probabilities if baseline else None,
        baseline_scores=baseline.scores if baseline else None,
        new_row_test=outlier_tests.new_row_test,
        training_row_test=outlier_tests.training_row_test,
    )


@register_decoder("classifier")
def decode_classifier(
    release: str,
    inputs: Labels,
    class_names: pd.Index,
    indicators: list[FeatureMap],
    softmax_weights: Array,
    softmax_offsets: Array,
    held_out_classes: Array,
    held_out_log_probabilities: Array,
    held_out_units: Array,
    variance_inflation: float,
    held_out_scores: Array | None,
    baseline_log_probabilities: Array | None,
    baseline_scores: Array | None,
    new_row_test: NewRowTest,
    training_row_test: TrainingRowTest,
) -> SavedClassifier:
    """Decode a classifier with the probabilities softmax(s @ softmax_weights + softmax_offsets).

    Parameters
    ----------
    release : str
        The version of kpls that saved it.
    inputs : Labels
        The labels of the training data, and the preprocessing.
    class_names : Index
        The labels of the k classes.
    indicators : list of callable
        The regressions of the class indicators, whose predictions are the columns of s. If there is
        only one, with the prediction t, then s = (1 − t, t).
    softmax_weights, softmax_offsets : ndarray of shapes (k, k) and (k,)
        The calibration of s.
    held_out_classes : ndarray of shape (m,)
        The index of the true class of each held-out row.
    held_out_log_probabilities : ndarray of shape (m, k)
        The cross-validated log probabilities, from which `metrics` is computed.
    held_out_units : ndarray of shape (m,)
        The code of each row's independent unit: its group, or the row itself.
    variance_inflation : float
        The multiplier of the metrics' variances, for the overlap of the folds' training rows.
    held_out_scores : ndarray of shape (m, k) or None
        The scores that the AUC ranks. If None, it ranks the log odds.
    baseline_log_probabilities, baseline_scores : ndarray of shape (m, k) or None
        The corresponding held-out arrays for a model of the covariates alone.
    new_row_test, training_row_test : NewRowTest, TrainingRowTest
        The outlier tests.
    """
    calibrator = SoftmaxCalibrator(softmax_weights, softmax_offsets)
    held_out = ClassPredictions(
        held_out_classes,
        held_out_log_probabilities,
        held_out_units,
        variance_inflation,
        held_out_scores,
    )
    if baseline_log_probabilities is not None:
        baseline = replace(
            held_out, log_probabilities=baseline_log_probabilities, scores=baseline_scores
        )
        held_out = replace(held_out, baseline=baseline)
    model = ClassifierModel(class_names, inputs, indicators, calibrator)
    outlier_tests = StoredOutlierTests(new_row_test, training_row_test)
    return SavedClassifier(release, model, held_out, outlier_tests)
