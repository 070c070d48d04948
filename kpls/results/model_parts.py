"""The fitted quantities that a `PredictionModel` evaluates, from a fit or from a file.

Imputation error is the error of a prediction that is due to imputed values of missing inputs.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from ..core.data import Data
from ..diagnostics.components import LatentComponents
from ..diagnostics.metrics import (
    Metrics,
    compute_baseline_metrics,
    compute_held_out_metrics,
    compute_training_metrics,
)
from ..diagnostics.outliers import OutlierScreening
from ..inference.bias_correction import BiasCorrectedInference
from ..inference.delta_method import DeltaMethod, FitDeltaMethod
from ..inference.fit import Fit
from ..inference.prediction_limits import MeanLimits, ObservationLimits
from ..inputs.fit_labels import Labels
from ..model_selection.criteria import StepSelection
from ..model_selection.cross_validation import HeldOutErrors
from ..preprocessing.imputation_error import (
    ImputationErrorModel,
    build_imputation_error_model,
    estimate_complete_noise,
)
from ..preprocessing.missing_values import find_missing, may_impute
from ..utils.arrays import Array
from .interval_tables import SUPERVISED_PREPROCESSING_ERROR
from .outlier_tables import OutlierTests
from .steps import get_cross_validation


class ModelParts(Protocol):
    """Everything that one step of a fit needs to predict with intervals and to flag outliers."""

    @property
    def labels(self) -> Labels:
        """The row and column labels, and the fitted preprocessing."""

    @property
    def sigma(self) -> float:
        """The standard deviation of the noise at unit weight."""

    @property
    def is_conditional(self) -> bool:
        """Whether the standard errors treat a choice that used y, such as of columns, as fixed."""

    @property
    def delta_method(self) -> DeltaMethod | FitDeltaMethod:
        """The model's predictions with their delta-method covariance."""

    @property
    def mean_limits(self) -> MeanLimits:
        """The callable that gives bias-corrected limits for the true function."""

    @property
    def observation_limits(self) -> ObservationLimits:
        """The callable that gives bias-corrected limits for new observations."""

    @property
    def held_out_errors(self) -> HeldOutErrors:
        """The cross-validated absolute errors."""

    @property
    def training_metrics(self) -> Metrics:
        """The in-sample and cross-validated figures of merit."""

    @property
    def imputation_error(self) -> ImputationErrorModel | None:
        """The model of the error due to imputed inputs; None if preprocessing cannot impute."""

    @property
    def outlier_tests(self) -> OutlierTests:
        """The outlier tests for new and for training rows."""

    def predict_values(self, data: Data) -> Array:
        """Return the predictions at preprocessed rows, of shape (rows,)."""


@dataclass(frozen=True, eq=False, repr=False)
class StoredParts:
    """The `ModelParts` of a loaded model. That protocol, above, describes each field."""

    labels: Labels
    sigma: float
    is_conditional: bool
    delta_method: DeltaMethod
    mean_limits: MeanLimits
    observation_limits: ObservationLimits
    held_out_errors: HeldOutErrors
    training_metrics: Metrics
    imputation_error: ImputationErrorModel | None
    outlier_tests: OutlierTests

    def predict_values(self, data: Data) -> Array:
        """Return the predictions at preprocessed rows, of shape (rows,)."""
        predictor = self.delta_method.predictor
        return np.concatenate([predictor(chunk)[:, 0] for _, chunk in data.iter_blocks()])


@dataclass(frozen=True, eq=False, repr=False)
class FittedParts:
    """The `ModelParts` of a fit in memory. Each costly part is computed on first use.

    Attributes
    ----------
    fit : Fit
        The path of fits to one response.
    labels : Labels
        The row and column labels, and the fitted preprocessing.
    selection : StepSelection
        The step of the path that the parts are for.
    inference : BiasCorrectedInference
        The source of the bias-corrected limits.
    """

    fit: Fit
    labels: Labels
    selection: StepSelection
    inference: BiasCorrectedInference

    @property
    def sigma(self) -> float:
        """The standard deviation of the noise at unit weight."""
        return float(self.fit.sigma[self.selection.step])

    @property
    def is_conditional(self) -> bool:
        """Whether the standard errors treat a choice that used y, such as of columns, as fixed."""
        return self.fit.path.conditional

    @property
    def delta_method(self) -> FitDeltaMethod:
        """The model's predictions with their delta-method covariance."""
        return FitDeltaMethod(self.fit, self.selection.step)

    @cached_property
    def mean_limits(self) -> MeanLimits:
        """The callable that gives bias-corrected limits for the true function."""
        return self.inference.build_mean_limits(self.selection.step)

    @cached_property
    def observation_limits(self) -> ObservationLimits:
        """The callable that gives bias-corrected limits for new observations."""
        return self.inference.build_observation_limits(self.selection.step)

    @property
    def held_out_errors(self) -> HeldOutErrors:
        """The cross-validated absolute errors."""
        return get_cross_validation(self.fit, self.selection).compute_errors(self.selection.step)

    @cached_property
    def training_metrics(self) -> Metrics:
        """The in-sample and cross-validated metrics, and those of any covariates alone."""
        fit = self.fit
        step = self.selection.step
        in_sample_metrics = compute_training_metrics(fit, step)
        held_out = get_cross_validation(fit, self.selection)
        metrics = in_sample_metrics | compute_held_out_metrics(fit, step, held_out)
        if fit.data.covariates and not self.labels.is_univariate:
            metrics |= compute_baseline_metrics(fit, held_out)
        return metrics

    @cached_property
    def imputation_error(self) -> ImputationErrorModel | None:
        """The model of the error due to imputed inputs; None if preprocessing cannot impute."""
        fit = self.fit
        step = self.selection.step
        chain = self.labels.chain
        if fit.data.raw is None or not may_impute(chain, fit.data.raw):
            return None
        residuals = fit.y - fit.path.fitted(step)
        imputation = build_imputation_error_model(chain, fit.data.raw, residuals, fit.groups)
        is_complete = ~find_missing(chain, fit.data.raw).any(axis=1)
        if is_complete.all():
            return imputation
        # Imputed training rows inflate the fitted noise, so it is estimated on complete rows.
        held_out = get_cross_validation(fit, self.selection)
        noise_fraction, complete_errors = estimate_complete_noise(
            held_out, step, is_complete, self._compute_noise_variances, fit.groups
        )
        return replace(imputation, noise_fraction=noise_fraction, complete_errors=complete_errors)

    @cached_property
    def components(self) -> LatentComponents:
        """The scores, weights and loadings, for a method with latent components."""
        return LatentComponents(self.fit.path, self.selection.step)

    @cached_property
    def outlier_tests(self) -> OutlierScreening:
        """The outlier tests for new and for training rows."""
        get_held_out = partial(get_cross_validation, self.fit, self.selection)
        return OutlierScreening(self.fit, self.components, get_held_out)

    def predict_values(self, data: Data) -> Array:
        """Return the predictions at preprocessed rows, of shape (rows,)."""
        return self.fit.path.predict_rows(data, [self.selection.step])[:, 0]

    def _compute_noise_variances(self, row_indices: Array) -> Array:
        """Return the noise variance in the observation limits of training rows, at unit weight.

        An infinite weight removes the noise, so this is a difference of two total variances.
        """
        data = self.fit.data.subset(row_indices)
        X = get_inference_inputs(self.labels, data)
        predictions = self.delta_method.estimate(data.X)
        with_noise = self.observation_limits(X, predictions, np.ones(data.n))
        without_noise = self.observation_limits(X, predictions, np.full(data.n, np.inf))
        return with_noise.estimates.se**2 - without_noise.estimates.se**2


def get_inference_inputs(labels: Labels, data: Data | None) -> Array:
    """Return the rows of `data` in the columns on which the true function is modelled.

    If a preprocessing stage used y, these are the columns from before that stage, which avoids
    selection bias. Raise ValueError if their values are not known, as for synthetic rows (`data` is
    None).
    """
    is_supervised = labels.before_selection is not labels
    if data is None or (is_supervised and not data.before_selection):
        raise ValueError(SUPERVISED_PREPROCESSING_ERROR)
    return (data.before_selection or data).X
