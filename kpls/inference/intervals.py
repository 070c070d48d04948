"""Confidence intervals and two-sided p-values, adjusted for multiple comparisons."""

import numpy as np
lazy from statsmodels.stats.multitest import multipletests

from ..model_selection.cross_validation import HeldOutErrors
from ..utils.arrays import Array, divide_or_zero
from ..utils.validation import validate_choice, validate_level
from .estimates import Estimates
from .max_t import apply_sidak, compute_t_quantile, compute_t_tail, simulate_max_t

#: The values of the `adjust` parameter. "bh" is the Benjamini–Hochberg procedure.
ADJUSTMENTS = ("none", "bonferroni", "sidak", "max-t", "holm", "bh")


def adjust_p_values(p_values: Array, adjust: str) -> Array:
    """Adjust a vector of p-values for multiple comparisons.

    `adjust` is "none", "bonferroni", "sidak", "holm" or "bh" (Benjamini–Hochberg).

    A NaN stays NaN, and does not count as a test.
    """
    is_missing = np.isnan(p_values)
    if is_missing.any():
        adjusted = np.full(len(p_values), np.nan)
        adjusted[~is_missing] = adjust_p_values(p_values[~is_missing], adjust)
        return adjusted
    if adjust == "none" or not p_values.size:
        return p_values
    test_count = len(p_values)
    if adjust == "sidak":
        return apply_sidak(p_values, test_count)
    if adjust == "bonferroni":
        return np.minimum(p_values * test_count, 1)
    if adjust == "holm":  # statsmodels' version runs the garbage collector, at 40 ms a call
        order = np.argsort(p_values)
        sorted_adjusted = np.maximum.accumulate(p_values[order] * np.arange(test_count, 0, -1))
        return np.minimum(sorted_adjusted, 1)[np.argsort(order)]
    return multipletests(p_values, method="fdr_bh")[1]


def compute_per_comparison_alpha(alpha: float, adjust: str, adjusted_p_values: Array) -> float:
    """Return the error rate of each interval, for an overall error rate of `alpha`.

    `adjust` is one of `ADJUSTMENTS`; "holm" and "max-t" get Bonferroni's rate. `adjusted_p_values`
    has an entry for each interval, and NaN for one that is not counted as a comparison. Only
    adjust="bh" uses the p-values themselves; the other adjustments use their number.
    """
    if adjust == "none":
        return alpha
    test_count = max(int(np.sum(~np.isnan(adjusted_p_values))), 1)
    if adjust == "sidak":
        return float(apply_sidak(np.array(alpha), 1 / test_count))
    if adjust == "bh":  # controls the false coverage rate among the selected intervals
        rejection_count = max(int(np.sum(adjusted_p_values < alpha)), 1)
        return alpha * rejection_count / test_count
    return alpha / test_count


def compute_intervals(
    estimates: Estimates, level: float, adjust: str, include_p_values: bool = True
) -> tuple[dict[str, Array], float]:
    """Compute Student's t intervals for `estimates`, and tests that each true value is zero.

    Parameters
    ----------
    estimates : Estimates
        The values, standard errors and degrees of freedom. `is_tested` marks the estimates that get
        limits, and is false for one that is not identified, for example. The *family* of
        comparisons is the estimates with `is_tested` and without `is_covariate`. `allowance`, a
        bound on bias or rounding error, is added to each half-width.
    level : float
        The confidence level.
    adjust : {"none", "bonferroni", "sidak", "max-t", "holm", "bh"}
        The multiplicity adjustment over the family. "max-t" simulates the largest |t| statistic,
        and "bh" is the Benjamini–Hochberg procedure.
    include_p_values : bool
        Whether to compute the p-values.

    Returns
    -------
    columns : dict of ndarray
        "estimate", "se", "lower", "upper" and optionally "p_value", with an entry for each
        estimate. The limits are NaN where `is_tested` is false. The p-value is NaN for an estimate
        outside the family.
    critical_value : float
        The largest t quantile that any interval uses.
    """
    validate_level(level)
    validate_choice("adjust", adjust, ADJUSTMENTS)
    is_in_family = estimates.is_tested & np.logical_not(estimates.is_covariate)
    family = estimates.take(slice(None) if is_in_family.all() else is_in_family)
    unadjusted = (
        _compute_p_values(family) if include_p_values else np.broadcast_to(1.0, family.value.shape)
    )
    adjusted, error_rate = _adjust_family(family, unadjusted, 1 - level, adjust)
    critical_values = compute_t_quantile(error_rate, estimates.df)
    half_widths = critical_values * estimates.se + estimates.allowance
    half_widths = np.where(estimates.is_tested, half_widths, np.nan)
    columns = _build_columns(estimates.value, estimates.se, half_widths)
    if include_p_values:
        columns["p_value"] = np.full(len(estimates.value), np.nan)
        columns["p_value"][is_in_family] = adjusted
    return columns, float(np.max(critical_values))


def _compute_p_values(estimates: Estimates) -> Array:
    """Return unadjusted p-values, after subtracting the bias bound `allowance` from |value|."""
    excess = np.abs(estimates.value) - estimates.allowance
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(excess > 0, compute_t_tail(excess / estimates.se, estimates.df), 1.0)


def _adjust_family(
    family: Estimates, p_values: Array, alpha: float, adjust: str
) -> tuple[Array, float]:
    """Return the adjusted `p_values`, and each interval's error rate for an overall `alpha`.

    `p_values` are the unadjusted ones of the estimates `family`. `adjust` is one of `ADJUSTMENTS`.
    """
    if adjust == "max-t" and family.se.any():
        varying = family.take(family.se > 0)
        # Statistics with different degrees of freedom do not share one estimate of σ, so only
        # their correlation is simulated.
        df = np.inf if np.ndim(family.df) else float(family.df)
        factor = varying.build_factor()
        distribution = simulate_max_t(factor, np.asarray(varying.independent_variance), df)
        adjusted = distribution.adjust_p_values(p_values)
        return adjusted, distribution.compute_per_comparison_alpha(alpha)
    if adjust == "max-t":  # with zero variances there is no correlation to simulate
        adjust = "sidak"
    adjusted = adjust_p_values(p_values, adjust)
    return adjusted, compute_per_comparison_alpha(alpha, adjust, adjusted)


def compute_held_out_intervals(
    errors: HeldOutErrors,
    predictions: Array,
    weights: Array,
    sigma: float,
    level: float,
    adjust: str,
) -> dict[str, Array]:
    """Compute prediction intervals from a quantile of the absolute cross-validated residuals.

    Parameters
    ----------
    errors : HeldOutErrors
        The absolute weighted residuals of the held-out rows.
    predictions, weights : ndarray of shape (row_count,)
        The predictions for the new observations, and their precision weights.
    sigma : float
        The noise standard deviation at unit weight, or NaN if it is unknown.
    level : float
        The confidence level.
    adjust : {"none", "bonferroni"}
        The multiplicity adjustment.

    Returns
    -------
    dict of ndarray
        "estimate", "se", "lower" and "upper", each of shape (row_count,).
    """
    validate_level(level)
    validate_choice(
        "adjust", adjust, ("none", "bonferroni"), ': interval="cv" has no model of the noise'
    )
    per_interval_level = 1 - compute_per_comparison_alpha(
        1 - level, adjust, np.ones(len(predictions))
    )
    # A large weight reduces the noise part of the error, but not the model's part.
    mean_squared_error = np.mean(errors.absolute_errors**2)
    noise_fraction = np.fmin(divide_or_zero(sigma**2, mean_squared_error), 1)
    scale = np.sqrt(noise_fraction / weights + (1 - noise_fraction) / errors.mean_weight)
    half_widths = scale * errors.compute_quantile(per_interval_level)
    return _build_columns(predictions, scale * np.sqrt(mean_squared_error), half_widths)


def _build_columns(values: Array, se: Array, half_widths: Array) -> dict[str, Array]:
    lower = values - half_widths
    upper = values + half_widths
    return {"estimate": values, "se": se, "lower": lower, "upper": upper}
