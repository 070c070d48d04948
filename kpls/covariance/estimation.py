"""Choice and estimation of the covariance of a fit's errors, for independent or clustered rows.

The choice depends on the `noise` parameter (`fit.noise_spec`) and, for "auto", on the residuals.
`groups` are groups of dependent rows. A step is *valid* if its DoF permit an estimate of the noise.
"""

import numpy as np

from ..utils.arrays import Array
from .groups import Groups
from .leverage import GroupLeverage, Leverage, RowLeverage, supports_group_leverage
from .structures import CovarianceStructure, EquicorrelatedCovariance, SandwichCovariance
lazy from ..inference.fit import Fit

# Statistical constants
# Heuristic: with fewer groups, a cluster-robust covariance has too few degrees of freedom to detect
# an effect, so noise="auto" does not choose it.
_MIN_SANDWICH_GROUPS = 8


def compute_mean_squared_residuals(fit: Fit, residual_dof: Array) -> Array:
    """Return RSS / `residual_dof` at each step; NaN for an invalid step or `residual_dof` ≤ 0."""
    return fit.path.rss / np.where(fit.is_valid & (residual_dof > 0), residual_dof, np.nan)


def estimate_independent_covariance(fit: Fit, step: int) -> CovarianceStructure:
    """Return σ²I, or a heteroskedasticity-robust covariance if it is requested or needed."""
    sigma = fit.require_sigma(step)
    if fit.noise_spec.known_sigma:
        return CovarianceStructure("known", sigma, df=np.inf)
    if _detect_heteroskedasticity(fit, step):
        return _estimate_sandwich(fit, step, groups=None)
    name = "residual" if fit.noise_spec.uses_residual_trace else "dof"
    return CovarianceStructure(name, sigma, df=float(fit.data.n - fit.path.dof[step]))


def estimate_clustered_covariance(
    fit: Fit, step: int, groups: Groups, groups_are_replicates: bool
) -> CovarianceStructure:
    """Return a cluster-robust covariance, or one with a single correlation within `groups`.

    `groups_are_replicates` is true if y is constant within each group. The correlation is then 1.
    """
    if groups.count < 2:
        raise ValueError(
            "groups must have at least 2 distinct labels to estimate the within-group covariance, "
            f"got {groups.count} for {fit.data.n} rows. Pass finer groups, or none."
        )
    if fit.noise_spec.is_robust:
        return _estimate_sandwich(fit, step, groups)
    if groups_are_replicates:
        return _estimate_replicate_covariance(fit, step, groups)
    if _prefers_sandwich(fit, step, groups):
        return _estimate_sandwich(fit, step, groups)
    within_df = max(fit.data.n - groups.count - fit.path.dof[step], 1)
    sigma, df = _estimate_held_out_sigma(fit, step, within_df)
    correlation = fit.cv.estimate_group_correlation(step, groups)
    return EquicorrelatedCovariance("correlated", sigma, df, groups, correlation)


def _prefers_sandwich(fit: Fit, step: int, groups: Groups) -> bool:
    """Return whether noise="auto" has enough groups and residual DoF for a clustered sandwich."""
    return bool(
        fit.noise_spec.allows_heteroskedasticity
        and groups.count >= _MIN_SANDWICH_GROUPS
        and fit.is_valid[step]
        and 2 * fit.path.dof[step] < fit.data.n
        and supports_group_leverage(fit.get_jacobian(step))
    )


def _estimate_replicate_covariance(fit: Fit, step: int, groups: Groups) -> CovarianceStructure:
    """Return the covariance if all rows of a group have the same error.

    If the rows of each group are copies, the estimate is that of one row from each group. Otherwise
    σ is the known value or the cross-validated RMSE.
    """
    if fit.has_copies and fit.is_valid[step] and not fit.noise_spec.known_sigma:
        is_heteroskedastic = _detect_heteroskedasticity(fit, step)
        if is_heteroskedastic and supports_group_leverage(fit.get_jacobian(step)):
            return _estimate_sandwich(fit, step, groups)
        sigma = fit.require_sigma(step)
        df = float(groups.count - fit.path.dof[step])
    else:
        sigma, df = _estimate_held_out_sigma(fit, step, groups.count - 1.0)
    return EquicorrelatedCovariance("replicates", sigma, df, groups, correlation=1.0)


def _estimate_held_out_sigma(fit: Fit, step: int, df: float) -> tuple[float, float]:
    """Return the cross-validated RMSE with `df`, or the known σ with infinite degrees of freedom.

    Training residuals understate an error that a group shares, but held-out residuals do not.
    """
    if fit.noise_spec.known_sigma:
        return fit.noise_spec.known_sigma, np.inf
    return np.sqrt(fit.cv.error[step]), df


def _detect_heteroskedasticity(fit: Fit, step: int) -> bool:
    """Return whether to let the variance differ between rows, from a sample of the residuals."""
    if not fit.noise_spec.allows_heteroskedasticity or fit.is_exact[step]:
        return False
    row_indices, X = fit.data.sample
    fitted = fit.path.compute_sample_fitted(step)
    residuals = fit.data.sqrt_weights[row_indices] * (fit.y[row_indices] - fitted)
    distinct_indices = fit.dependence.find_unit_rows(row_indices) if fit.has_copies else slice(None)
    return fit.noise_spec.detect_heteroskedasticity(
        X[distinct_indices], fitted[distinct_indices], residuals[distinct_indices]
    )


def _estimate_sandwich(fit: Fit, step: int, groups: Groups | None) -> SandwichCovariance:
    """Return the bias-reduced sandwich covariance, which is clustered if there are `groups`."""
    sigma = fit.require_sigma(step)
    leverage = _build_leverage(fit, step, groups)
    if groups is None:
        name = "robust"
        df = fit.data.n - fit.path.dof[step]
    else:
        name = "clustered"
        df = groups.count - 1
    residuals = leverage.adjust_residuals(fit.compute_residuals(step))
    return SandwichCovariance(name, sigma, float(df), residuals, leverage)


def _build_leverage(fit: Fit, step: int, groups: Groups | None) -> Leverage:
    """Return the adjustment of the residuals at `step` for leverage.

    It is by group (CR2) if there are `groups` and the Jacobian makes that affordable, and otherwise
    by row (HC2).
    """
    jacobian = fit.get_jacobian(step)
    if groups is not None and supports_group_leverage(jacobian):
        return GroupLeverage.from_jacobian(jacobian, groups)
    if jacobian.is_probed and not fit.noise_spec.is_robust:
        # Only products with this Jacobian are affordable. Products with random vectors estimate its
        # trace but not its diagonal, so each row gets the mean residual variance.
        mean_variance = fit.path.compute_residual_traces()[step] / fit.data.n
        return RowLeverage(np.full(fit.data.n, mean_variance), fitted_jacobian=None, groups=groups)
    return RowLeverage(jacobian.compute_residual_variances(), jacobian, groups)
