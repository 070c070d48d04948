"""Codecs of the rules for limits, and of their variance terms.

A rule gives a center, a variance and the degrees of freedom `df` of Student's t. `noise_name` and
`assumption` are text for the attributes of the table of predictions. A row x has p columns.
"""

from typing import Any

import numpy as np

from ...bases.basis import ScaledBasis
from ...core.predictor import FeatureMap
from ...core.scaling import ColumnScaler
from ...covariance.variance_function import VarianceFunction, VarianceRegressors
from ...inference.delta_method import DeltaMethod
from ...inference.least_squares import RowSpan
from ...inference.prediction_limits import (
    DeltaMethodLimits,
    NoiseObservationLimits,
    ProcessLimits,
    ProcessObservationLimits,
    RelativeVariance,
    SpanSwitch,
    TrendVariance,
)
from ...inference.process import CovarianceFactor, GaussianProcess
from ...model_selection.cross_validation import HeldOutErrors
from ...utils.arrays import Array
from ..registry import register_decoder, register_encoder
from ..schema import Part


@register_encoder
def encode_delta_method_limits(limits: DeltaMethodLimits) -> Part:
    """Encode confidence limits from the delta-method variance of an estimator."""
    return Part("delta_method_limits", estimator=limits.estimator, assumption=limits.assumption)


@register_decoder("delta_method_limits")
def decode_delta_method_limits(estimator: DeltaMethod, assumption: str) -> DeltaMethodLimits:
    """Decode confidence limits with the estimate, variance and df of `estimator`."""
    return DeltaMethodLimits(estimator, assumption)


@register_encoder
def encode_process_limits(limits: ProcessLimits) -> Part:
    """Encode confidence limits from a Gaussian process posterior."""
    return Part(
        "process_limits",
        process=limits.process,
        df=limits.df,
        trend=limits.trend_variance,
        noise_name=limits.noise_name,
        assumption=limits.assumption,
    )


@register_decoder("process_limits")
def decode_process_limits(
    process: GaussianProcess,
    df: float,
    trend: TrendVariance | None,
    noise_name: str,
    assumption: str,
) -> ProcessLimits:
    """Decode confidence limits with the mean and the variance of the posterior `process`.

    `trend` adds the variance of extrapolation.
    """
    return ProcessLimits(process, df, trend, noise_name, assumption)


@register_encoder
def encode_noise_observation_limits(limits: NoiseObservationLimits) -> Part:
    """Encode prediction limits that add the noise variance to that of the estimate."""
    return Part(
        "noise_observation_limits",
        sigma=limits.sigma,
        df=limits.df,
        noise_name=limits.noise_name,
        assumption=limits.assumption,
    )


@register_decoder("noise_observation_limits")
def decode_noise_observation_limits(
    sigma: float, df: float, noise_name: str, assumption: str
) -> NoiseObservationLimits:
    """Decode prediction limits that add `sigma`² / weight to the variance of the estimate."""
    return NoiseObservationLimits(sigma, df, noise_name, assumption)


@register_encoder
def encode_process_observation_limits(limits: ProcessObservationLimits) -> Part:
    """Encode prediction limits whose bias and variance come from a Gaussian process."""
    return Part(
        "process_observation_limits",
        process=limits.process,
        df=limits.df,
        trend=limits.trend_variance,
        noise_variance=limits.noise_variance,
        relative_variance=limits.relative_variance,
        excess_threshold=limits.excess_threshold,
        excess_multiplier=limits.excess_multiplier,
        inflation=limits.inflation,
        noise_name=limits.noise_name,
        assumption=limits.assumption,
    )


@register_decoder("process_observation_limits")
def decode_process_observation_limits(
    process: GaussianProcess,
    df: float,
    trend: TrendVariance | None,
    noise_variance: float,
    relative_variance: RelativeVariance | None,
    excess_threshold: float,
    excess_multiplier: float,
    inflation: float,
    noise_name: str,
    assumption: str,
) -> ProcessObservationLimits:
    """Decode prediction limits around the model's estimate.

    Parameters
    ----------
    process : GaussianProcess
        The posterior of the true function. Its variance, and the squared difference between its
        mean and the estimate, are terms of the total variance.
    df : float
        The degrees of freedom of Student's t.
    trend : TrendVariance or None
        The variance of extrapolation.
    noise_variance : float
        The average noise variance of a new row of unit weight.
    relative_variance : RelativeVariance or None
        A function of x that multiplies `noise_variance`, if the noise is heteroskedastic.
    excess_threshold, excess_multiplier : float
        The posterior variance above the threshold, times the multiplier, is a further term.
    inflation : float
        A small-sample correction: the total variance is multiplied by 1 + inflation.
    noise_name, assumption : str
        Attributes of the table of predictions.
    """
    return ProcessObservationLimits(
        process,
        df,
        trend,
        noise_name,
        noise_variance,
        relative_variance,
        excess_threshold,
        excess_multiplier,
        inflation,
        assumption,
    )


@register_encoder
def encode_span_switch(limits: SpanSwitch) -> Part:
    """Encode the choice between two rules for limits by the row space of the training data."""
    return Part(
        "span_switch",
        transform=limits.span.scaling,
        directions=limits.span.V,
        inside=limits.inside,
        outside=limits.outside,
    )


@register_decoder("span_switch")
def decode_span_switch(
    transform: ColumnScaler, directions: Array, inside: Any, outside: Any
) -> SpanSwitch:
    """Decode the rule that is `inside` if all new rows are in the row space, and else `outside`.

    `directions`, of shape (p, rank), is an orthonormal basis of the training rows after
    `transform`.
    """
    return SpanSwitch(RowSpan(transform, directions), inside, outside)


@register_encoder
def encode_gaussian_process(process: GaussianProcess) -> Part:
    """Encode the mean and the factored covariance of a Gaussian process posterior."""
    return Part(
        "gaussian_process",
        mean=process.mean,
        factors=process.factors,
        prior=process.prior,
        spanned=process.spanned,
        prior_scale=process.prior_scale,
    )


@register_decoder("gaussian_process")
def decode_gaussian_process(
    mean: FeatureMap,
    factors: list[CovarianceFactor],
    prior: Any,
    spanned: ScaledBasis,
    prior_scale: float,
) -> GaussianProcess:
    """Decode a Gaussian process posterior with the mean function `mean`.

    Its variance at x is Σ ‖F(x)‖² over the `factors` F, plus the prior variance outside the span of
    the basis: prior_scale * (k(x, x) − ‖spanned(x)‖²), where `prior` gives the kernel k.
    """
    return GaussianProcess(mean, tuple(factors), prior, spanned, prior_scale)


@register_encoder
def encode_trend_variance(trend: TrendVariance) -> Part:
    """Encode the variance of extrapolation beyond the range of the training columns."""
    return Part(
        "trend_variance",
        minimum=trend.minimum,
        maximum=trend.maximum,
        deviations=trend.sd,
        squared_slopes=trend.squared_slopes,
    )


@register_decoder("trend_variance")
def decode_trend_variance(
    minimum: Array, maximum: Array, deviations: Array, squared_slopes: Array
) -> TrendVariance:
    """Decode x ↦ the maximum over the columns of squared_slopes * max(d − 1, 0)².

    d is the distance of x outside the training range [minimum, maximum], in units of the standard
    deviations `deviations`. All arrays have shape (p,).
    """
    return TrendVariance(minimum, maximum, deviations, squared_slopes)


@register_encoder
def encode_relative_variance(variance: RelativeVariance) -> Part:
    """Encode a heteroskedastic variance function, with its knots concatenated."""
    function = variance.function
    return Part(
        "relative_variance",
        mean=variance.mean,
        regressors=function.regressors,
        quantiles=np.concatenate(function.knots),
        quantile_counts=list(map(len, function.knots)),
        log_variance=function.log_variance,
        max_log=function.max_log,
        scale=function.scale,
    )


@register_decoder("relative_variance")
def decode_relative_variance(
    mean: FeatureMap,
    regressors: VarianceRegressors | None,
    quantiles: Array,
    quantile_counts: Array,
    log_variance: FeatureMap,
    max_log: float,
    scale: float,
) -> RelativeVariance:
    """Decode the noise variance at x relative to its average: scale * exp(log_variance(ranks)).

    Parameters
    ----------
    mean : callable
        The fitted mean function, which `regressors` depend on.
    regressors : VarianceRegressors or None
        The variables that are ranked. If None, x itself is ranked.
    quantiles : ndarray of shape (sum(quantile_counts),)
        The values that have the ranks 0, 1, 2, …, concatenated over the regressors.
    quantile_counts : ndarray of shape (regressor_count,)
        The number of `quantiles` of each regressor.
    log_variance : callable
        The map from the interpolated ranks to the log variance.
    max_log : float
        The log variance is clipped to ±max_log.
    scale : float
        The factor that gives a mean of 1 over the training rows.
    """
    knots = np.split(quantiles, np.cumsum(quantile_counts)[:-1])
    function = VarianceFunction(regressors, knots, log_variance, scale, max_log)
    return RelativeVariance(function, mean)


@register_encoder
def encode_variance_regressors(regressors: VarianceRegressors) -> Part:
    """Encode the variables that a heteroskedastic noise variance is regressed on."""
    return Part(
        "variance_regressors",
        transform=regressors.scaling,
        mean_center=regressors.fit_center,
        mean_multiplier=regressors.fit_multiplier,
        column_indices=regressors.columns,
    )


@register_decoder("variance_regressors")
def decode_variance_regressors(
    transform: ColumnScaler, mean_center: float, mean_multiplier: float, column_indices: Array
) -> VarianceRegressors:
    """Decode the regressors [m, m², mean(z²), z[column_indices]] of a variance function.

    Here z = transform(x), and m = (fitted mean − mean_center) * mean_multiplier.
    """
    return VarianceRegressors(transform, mean_center, mean_multiplier, column_indices)


@register_encoder
def encode_held_out_errors(errors: HeldOutErrors) -> Part:
    """Encode the cross-validation errors whose quantiles give ``interval="cv"``."""
    return Part(
        "held_out_errors",
        absolute_errors=errors.absolute_errors,
        row_count=errors.row_count,
        mean_weight=errors.mean_weight,
    )


@register_decoder("held_out_errors")
def decode_held_out_errors(
    absolute_errors: Array, row_count: int, mean_weight: float
) -> HeldOutErrors:
    """Decode the empirical distribution of the cross-validation errors.

    `absolute_errors` is the vector of √weight * |residual| over the test rows of all folds.
    `row_count` is the number of distinct test rows, with replicates counted once, and `mean_weight`
    is the mean weight of the training rows.
    """
    return HeldOutErrors(absolute_errors, row_count, mean_weight)
