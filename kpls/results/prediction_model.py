"""Predictions, their intervals and test-set metrics. Fitted and loaded models share this code."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from ..core.data import Data
from ..diagnostics.metrics import compute_test_metrics
from ..inference.delta_method import add_observation_noise
from ..inference.estimates import Estimates, InferenceResult
from ..inference.intervals import compute_held_out_intervals, compute_intervals
from ..inputs.alignment import read_aligned, read_groups, read_weights
from ..inputs.axis import Axis
from ..inputs.xarray_output import build_dataset
from ..preprocessing.imputation_error import widen_cv_limits
from ..utils.arrays import Array
from ..utils.validation import validate_choice, validate_level
from .interval_tables import (
    COVERAGE_DESCRIPTIONS,
    build_interval_table,
    describe_coverage,
    describe_inference,
)
from .model_parts import ModelParts, get_inference_inputs
from .outlier_tables import build_outlier_table


@dataclass(frozen=True, eq=False, repr=False)
class PredictionModel[Parts: ModelParts]:
    """A regression model at one step, as a function of new rows.

    In its methods, `X` is a table as the user passes it, `data` holds the same rows after
    preprocessing, and `weights` are the precision weights of new observations, of shape (rows,).
    `samples` labels the rows, and `attrs` holds the table's "level", "adjust" and "covers".
    Imputation error is the error of a prediction that is due to imputed values of missing inputs.

    Attributes
    ----------
    parts : ModelParts
        The fitted quantities: `FittedParts` in a `Result`, and `StoredParts` in a `SavedModel`.
    """

    parts: Parts

    def predict_values(self, X: Any) -> Array:
        """Return the predictions, of shape (rows,)."""
        data, _ = self.parts.labels.read_new_rows(X)
        return self.parts.predict_values(data)

    def predict_with_std(self, X: Any) -> tuple[Array, Array]:
        """Return the predictions, and the standard deviation of a new observation about each."""
        data, _ = self.parts.labels.read_new_rows(X)
        observations = self._estimate_observations(data, data.weights)
        return observations.value, observations.se

    def build_prediction_table(
        self,
        data: Data,
        samples: Axis,
        *,
        interval: str,
        level: float,
        adjust: str,
        target: str,
        sample_weight: Any,
    ) -> xr.Dataset:
        """Return the predictions with their intervals. `samples` labels the rows of `data`.

        `interval` is "mean" (for the function), "observation" (for a new observation) or "cv" (the
        same, from cross-validated residuals). `level` is the confidence level, and `adjust` the
        multiplicity adjustment, such as "max-t" or "none". `target` is "truth" or "estimate". Any
        `sample_weight` holds the precision weights of the new observations.
        """
        validate_choice("interval", interval, ("mean", "observation", "cv"))
        covers = describe_coverage(target, self.parts.is_conditional)
        attrs = {"level": level, "adjust": adjust, "covers": covers}
        if interval == "mean":
            if sample_weight is not None:
                raise ValueError(
                    'sample_weight applies to new observations, but interval="mean". '
                    'Pass interval="observation".'
                )
            return self._build_mean_table(data, samples, target, attrs)
        weights = _read_observation_weights(sample_weight, data, samples)
        attrs["covers"] = COVERAGE_DESCRIPTIONS["observation"]
        if interval == "cv":
            columns = self._compute_cv_limits(data, weights, level, adjust)
            return build_dataset(columns, samples, "sample", attrs)
        return self._build_observation_table(data, samples, weights, target, attrs)

    def build_metrics_table(
        self, X: Any, y: Any, level: float, groups: Any, sample_weight: Any
    ) -> xr.Dataset:
        """Return the training metrics and, unless `X` and `y` are None, those of that test set.

        `level` is the level of the prediction intervals whose coverage is counted. Any `groups` and
        `sample_weight` hold the group and the precision weight of each test row.
        """
        validate_level(level)
        validate_test_set(X, y, groups=groups, sample_weight=sample_weight)
        training_metrics = self.parts.training_metrics
        if X is None:
            return xr.Dataset(training_metrics)
        data, samples = self.parts.labels.read_new_rows(X)
        responses = read_aligned(y, samples, "y").values
        weights = _read_observation_weights(sample_weight, data, samples)
        if responses.shape[1] != 1:
            raise ValueError(f"y must be one response, but has {responses.shape[1]} columns.")
        observed = responses[:, 0]
        observations = self._estimate_observations(data, weights)
        intervals, _ = compute_intervals(observations, level, "none", include_p_values=False)
        is_covered = (intervals["lower"] <= observed) & (observed <= intervals["upper"])
        unit_codes = read_groups(groups, samples)
        if unit_codes is None:
            unit_codes = np.arange(data.n)
        test_metrics = compute_test_metrics(
            observed, intervals["estimate"], is_covered, weights, unit_codes
        )
        return xr.Dataset(training_metrics | test_metrics, attrs={"level": level})

    def build_outlier_table(self, X: Any, level: float) -> xr.Dataset:
        """Return outlier statistics and flags for `X`, or for the training rows if it is None.

        `level` is the fraction of inliers that are not flagged.
        """
        parts = self.parts
        return build_outlier_table(
            parts.outlier_tests, parts.labels, X, level, include_response=True
        )

    def build_limits_table(
        self,
        model_estimates: Estimates,
        corrected: InferenceResult | None,
        axis: Axis,
        dim: str,
        attrs: Mapping[str, Any],
    ) -> xr.Dataset:
        """Tabulate `model_estimates` with the limits of `corrected`, or their own if it is None.

        `axis` labels the dimension `dim`, and `attrs` holds "level", "adjust" and "covers".
        """
        if corrected is None:
            noise_name = self.parts.delta_method.noise.name
            return build_interval_table(model_estimates, axis, dim, {"noise": noise_name, **attrs})
        attrs = {**attrs, **describe_inference(corrected)}
        return build_interval_table(corrected.estimates, axis, dim, attrs, model_estimates)

    def compute_imputation_variance(self, data: Data) -> Array:
        """Return the mean squared error that imputed inputs add to each row's prediction."""
        imputation = self.parts.imputation_error
        if imputation is None or data.raw is None:
            return np.zeros(data.n)
        return imputation.compute_variance(data.raw, self.parts.predict_values)

    def _build_mean_table(
        self, data: Data, samples: Axis, target: str, attrs: Mapping[str, Any]
    ) -> xr.Dataset:
        """Tabulate the predictions with confidence limits for the mean response."""
        predictions = self.parts.delta_method.estimate(data.X)
        corrected = None
        if target == "truth":
            corrected = self.parts.mean_limits(get_inference_inputs(self.parts.labels, data))
            corrected = add_independent_variance(corrected, self.compute_imputation_variance(data))
        return self.build_limits_table(predictions, corrected, samples, "sample", attrs)

    def _build_observation_table(
        self, data: Data, samples: Axis, weights: Array, target: str, attrs: Mapping[str, Any]
    ) -> xr.Dataset:
        """Tabulate the predictions with prediction limits for new observations."""
        predictions = self.parts.delta_method.estimate(data.X)
        imputation_variance = self.compute_imputation_variance(data)
        corrected = None
        if target == "truth":
            corrected = self._compute_observation_limits(
                data, predictions, weights, imputation_variance
            )
        noise = self.parts.delta_method.noise
        observations = add_observation_noise(noise.sigma, noise.df, predictions, weights)
        if imputation_variance.any():
            observations = observations.add_variance(independent=imputation_variance)
        return self.build_limits_table(observations, corrected, samples, "sample", attrs)

    def _estimate_observations(self, data: Data, weights: Array) -> Estimates:
        """Return the predictions, with the error of a new observation, bias included."""
        predictions = self.parts.delta_method.estimate(data.X)
        imputation_variance = self.compute_imputation_variance(data)
        corrected = self._compute_observation_limits(
            data, predictions, weights, imputation_variance
        )
        return corrected.estimates

    def _compute_observation_limits(
        self, data: Data, predictions: Estimates, weights: Array, imputation_variance: Array
    ) -> InferenceResult:
        """Add the noise, the estimated bias and the imputation error to `predictions`."""
        parts = self.parts
        if parts.imputation_error:
            # Remove the part of the fitted noise that is imputation error of training rows.
            weights = weights / parts.imputation_error.noise_fraction
        corrected = parts.observation_limits(
            get_inference_inputs(parts.labels, data), predictions, weights
        )
        return add_independent_variance(corrected, imputation_variance)

    def _compute_cv_limits(
        self, data: Data, weights: Array, level: float, adjust: str
    ) -> dict[str, Array]:
        """Return estimate, se, lower and upper from a quantile of the cross-validated errors."""
        parts = self.parts
        errors = parts.held_out_errors
        if parts.imputation_error:
            errors = parts.imputation_error.select_errors(errors, level, adjust, data.n)
        columns = compute_held_out_intervals(
            errors, parts.predict_values(data), weights, parts.sigma, level, adjust
        )
        variance = self.compute_imputation_variance(data)
        return widen_cv_limits(columns, variance, level, adjust) if variance.any() else columns


def add_independent_variance(inference: InferenceResult, variance: Array) -> InferenceResult:
    """Return `inference` with an independent error of `variance` in each estimate."""
    if not variance.any():
        return inference
    return replace(inference, estimates=inference.estimates.add_variance(independent=variance))


def validate_test_set(X: Any, y: Any, **row_arguments: Any) -> None:
    """Raise ValueError unless both `X` and `y` are passed, or no argument is.

    `row_arguments` are the optional arguments that describe the test rows, by name.
    """
    arguments = {"X": X, "y": y, **row_arguments}
    passed_names = [name for name, value in arguments.items() if value is not None]
    if passed_names and (X is None or y is None):
        raise ValueError(
            "Pass the X and y of a test set together, or neither; got only "
            f"{' and '.join(passed_names)}."
        )


def _read_observation_weights(sample_weight: Any, data: Data, samples: Axis) -> Array:
    """Return the user's `sample_weight` aligned with `samples`, or else the weights of `data`."""
    weights = read_weights(sample_weight, samples)
    if weights is None:
        return data.weights
    if not weights.all():
        raise ValueError(
            f"sample_weight has {np.count_nonzero(weights == 0)} zeros, and an observation of "
            "weight zero has no interval. Use positive weights."
        )
    return weights
