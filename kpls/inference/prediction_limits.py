"""Callables that give the estimates and covariances behind the limits at new rows.

`MeanLimits` are for the true function, and are called with X. `ObservationLimits` are for new
observations, and are called with X, the model's predictions at X, and the precision weights of the
observations. Both return an `InferenceResult`, which reports their attributes `assumption` (about
the true function) and `noise_name` (of the noise model).

Fitted and loaded models both evaluate these objects. Each holds every constant that it applies, so
a stored model keeps its limits when a later release changes the fitting.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..core.predictor import FeatureMap
from ..covariance.variance_function import VarianceFunction
from ..utils.arrays import Array, divide_or_zero
from .delta_method import DeltaMethod, FitDeltaMethod, add_observation_noise
from .estimates import Estimates, InferenceResult
from .least_squares import RowSpan
from .process import GaussianProcess


@dataclass(frozen=True, eq=False)
class TrendVariance:
    """The extra variance of extrapolation.

    Far from the data a local kernel, such as the RBF kernel, reverts to the mean, but a true linear
    trend may continue.

    Attributes
    ----------
    minimum, maximum, sd : ndarray of shape (p,)
        The range and the standard deviation of each training column.
    squared_slopes : ndarray of shape (p,)
        The squared marginal slope of y on each standardized column, plus var(y) / p.
    """

    minimum: Array
    maximum: Array
    sd: Array
    squared_slopes: Array

    @classmethod
    def fit(cls, X: Array, y: Array) -> TrendVariance:
        """Estimate the ranges and the slopes from training data."""
        sd = X.std(axis=0)
        covariances = (y - y.mean()) @ (X - X.mean(axis=0)) / len(X)
        slopes = divide_or_zero(covariances, sd)
        return cls(X.min(axis=0), X.max(axis=0), sd, slopes**2 + y.var() / X.shape[1])

    def __call__(self, X: Array) -> Array:
        """Return the variance at each row: 0 if each column is within one `sd` of its range."""
        distances = divide_or_zero(np.maximum(self.minimum - X, X - self.maximum), self.sd)
        excess_distances = (distances - 1).clip(0)
        return (self.squared_slopes * excess_distances**2).max(axis=1)


@dataclass(frozen=True, eq=False)
class RelativeVariance:
    """The heteroskedastic noise variance as a function of X, relative to its average."""

    function: VarianceFunction  # of X and the fitted mean
    mean: FeatureMap  # maps X to the fitted mean, of shape (len(X), 1)

    def __call__(self, X: Array) -> Array:
        """Return the relative variance at each row of X."""
        return self.function(X, self.mean(X)[:, 0])


@dataclass(frozen=True, eq=False)
class DeltaMethodLimits:
    """Confidence limits for the true function, from an unbiased `estimator`."""

    estimator: DeltaMethod | FitDeltaMethod
    assumption: str

    def __call__(self, X: Array) -> InferenceResult:
        """Return the estimator's predictions at X, with their delta-method covariance."""
        estimates = self.estimator.estimate(X)
        return InferenceResult(estimates, self.assumption, self.estimator.noise.name)


@dataclass(frozen=True, eq=False)
class ProcessLimits:
    """Limits for the true function, from the posterior of a Gaussian process."""

    process: GaussianProcess
    df: float  # of Student's t
    trend_variance: TrendVariance | None  # None unless the kernel is local
    noise_name: str
    assumption: str = ""

    def __call__(self, X: Array) -> InferenceResult:
        """Return the posterior at X, with any variance of extrapolation added."""
        estimates = self.process.estimate(X, self.df)
        if self.trend_variance:
            estimates = estimates.add_variance(independent=self.trend_variance(X))
        return InferenceResult(estimates, self.assumption, self.noise_name)


@dataclass(frozen=True, eq=False)
class NoiseObservationLimits:
    """Prediction limits around unbiased predictions, under constant noise variance."""

    sigma: float  # the noise standard deviation at unit weight
    df: float  # of `sigma`
    noise_name: str
    assumption: str

    def __call__(self, X: Array, predictions: Estimates, weights: Array) -> InferenceResult:
        """Return `predictions` with the noise variance sigma² / weights added."""
        estimates = add_observation_noise(self.sigma, self.df, predictions, weights)
        return InferenceResult(estimates, self.assumption, self.noise_name)


@dataclass(frozen=True, eq=False)
class ProcessObservationLimits:
    """Prediction limits around any predictions, whose bias a Gaussian process estimates.

    Attributes
    ----------
    process : GaussianProcess
        The posterior of the true function.
    df : float
        The degrees of freedom of Student's t.
    trend_variance : TrendVariance or None
        The variance of extrapolation, if the kernel is local.
    noise_variance : float
        The average noise variance of one new row of unit weight.
    relative_variance : RelativeVariance or None
        Multiplies `noise_variance`, if the noise is heteroskedastic.
    excess_threshold : float
        A posterior variance above this indicates a row outside the training data.
    excess_multiplier : float
        This multiple of the posterior variance above `excess_threshold` is added to the variance.
    inflation : float
        A small-sample correction: the total variance is multiplied by 1 + inflation.
    """

    process: GaussianProcess
    df: float
    trend_variance: TrendVariance | None
    noise_name: str
    noise_variance: float
    relative_variance: RelativeVariance | None
    excess_threshold: float
    excess_multiplier: float
    inflation: float
    assumption: str = ""

    def __call__(self, X: Array, predictions: Estimates, weights: Array) -> InferenceResult:
        """Return the values of `predictions`, with the mean squared error of each as its variance.

        The mean squared error is the squared bias, plus the posterior variance, plus the noise
        variance at the precision `weights`, plus the corrections that the attributes describe.
        """
        posterior = self.process.estimate(X, self.df)
        posterior_variance = posterior.se**2
        added_variance = self.noise_variance / weights
        if self.relative_variance:
            added_variance *= self.relative_variance(X)
        excess_variance = (posterior_variance - self.excess_threshold).clip(0)
        added_variance += self.excess_multiplier * excess_variance
        if self.trend_variance:
            added_variance += self.trend_variance(X)
        bias = posterior.value - predictions.value
        added_variance += self.inflation * (posterior_variance + bias**2 + added_variance)
        estimates = posterior.add_variance(factor=bias[:, None], independent=added_variance)
        estimates = replace(estimates, value=predictions.value)
        return InferenceResult(estimates, self.assumption, self.noise_name)


@dataclass(frozen=True, eq=False)
class SpanSwitch:
    """A choice between two limits of the same kind, for a rank-deficient least-squares fit."""

    span: RowSpan  # of the training rows
    inside: Callable[..., InferenceResult]  # used if every row of X is in the span
    outside: Callable[..., InferenceResult]  # used otherwise, for all rows

    def __call__(self, X: Array, *arguments: Estimates | Array) -> InferenceResult:
        """Evaluate the limits that apply to X. `arguments` are any predictions and weights."""
        limits = self.inside if self.span(X) else self.outside
        return limits(X, *arguments)


type MeanLimits = DeltaMethodLimits | ProcessLimits | SpanSwitch
type ObservationLimits = NoiseObservationLimits | ProcessObservationLimits | SpanSwitch
