"""Delta-method covariance of a model's predictions, with no correction for bias.

If J is the Jacobian of the predictions with respect to y, and Σ is the covariance of the noise,
the predictions have the covariance J Σ Jᵀ. `FitDeltaMethod` computes it from a fit, and
`DeltaMethod` from arrays that can be stored. A *sensitivity* is a callable that maps new rows X to
the Jacobian of the predictions at X.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol, cast

import numpy as np

from .. import limits
from ..core.capabilities import SupportsResidualFactorization, supports
from ..core.data import Data
from ..core.jacobians import Jacobian, MatrixJacobian
from ..core.predictor import FeatureMap
from ..covariance.joint_responses import get_joint_parameter_factor
from ..covariance.structures import CovarianceStructure, FactorCovariance
from ..solvers.spectral_jacobians import Sensitivity
from ..utils.arrays import Array
from .estimates import Estimates, compute_joint_covariance_factor, propagate_errors
from .fit import Fit
from .functionals import Functional
from .satterthwaite_table import MAX_KNOT_COUNT, SatterthwaiteTable

# Cost thresholds
# Up to this many training rows, degrees of freedom are exact, and a stored model keeps the per-row
# arrays that they need.
_MAX_EXACT_DF_ROWS = 600
# Degrees of freedom are interpolated if a Jacobian has over this × `limits.BLOCK_SIZE` entries.
_MAX_EXACT_DF_BLOCKS = 4


class _SupportsCoordinateJacobian(Protocol):
    """A sensitivity whose Jacobians are with respect to the coordinates of y in a basis."""

    def build_coordinate_jacobian(self) -> Jacobian:
        """Return the Jacobian of the basis coordinates with respect to y."""


@dataclass(frozen=True, eq=False)
class DeltaMethod:
    """Predictions and their covariance, computed without the fit.

    Attributes
    ----------
    predictor : callable
        Maps X to the predictions, of shape (len(X), 1).
    sensitivity : callable
        Maps X to the Jacobian of the predictions, with respect to either y or the coordinates of y
        in an orthonormal basis.
    noise : CovarianceStructure
        The covariance of the noise.
    rounding_allowance : float
        A bound on the rounding error of y, which widens the limits; 0 unless σ is negligible.
    df_table : SatterthwaiteTable or None
        The degrees of freedom of the predictions, or None to compute them from `noise`.
    parameter_factor : ndarray or None
        For a response that was fitted jointly with others, F such that F Fᵀ is the covariance of
        its unpenalized coefficients and basis coordinates. It then replaces `noise` in the
        covariance of the predictions.
    needs_projection : bool
        Whether `noise` acts on the training rows while `sensitivity` acts on basis coordinates.
    row_coordinates : ndarray of shape (n, coordinate_count) or None
        The basis vectors, if each Jacobian must be mapped from coordinates to the training rows.
    """

    predictor: FeatureMap
    sensitivity: Callable[[Array], Jacobian]
    noise: CovarianceStructure
    rounding_allowance: float
    df_table: SatterthwaiteTable | None
    parameter_factor: Array | None = None
    needs_projection: bool = False
    row_coordinates: Array | None = None

    @cached_property
    def projected(self) -> DeltaMethod:
        """The equivalent model whose Jacobian and noise act on the same space."""
        if not self.needs_projection:
            return self
        noise = self.noise
        sensitivity = cast(_SupportsCoordinateJacobian, self.sensitivity)
        coordinate_jacobian = sensitivity.build_coordinate_jacobian()
        if not (self.df_table or noise.has_common_df):  # exact degrees of freedom need every row
            row_coordinates = coordinate_jacobian.to_dense().T
            return replace(self, row_coordinates=row_coordinates, needs_projection=False)
        covariance_factor, scale = noise.compute_covariance_factor(coordinate_jacobian)
        coordinate_noise = FactorCovariance(
            noise.name, noise.sigma, noise.df, scale * covariance_factor.factor()
        )
        return replace(self, noise=coordinate_noise, needs_projection=False)

    def estimate(self, X: Array) -> Estimates:
        """Return the predictions at the rows of X with their covariance."""
        model = self.projected
        jacobian = self.sensitivity(X)
        if model.row_coordinates is not None:
            jacobian = MatrixJacobian(jacobian.to_dense() @ model.row_coordinates.T)
        values = self.predictor(X)[:, 0]
        estimates = _propagate_to_predictions(
            model.noise, self.rounding_allowance, values, jacobian, lambda: self.df_table
        )
        if self.parameter_factor is None:
            return estimates
        functionals = cast(Sensitivity, self.sensitivity).build_functionals(X)
        return estimates.with_factor(functionals.apply_to_parameters(self.parameter_factor))


@dataclass(frozen=True, eq=False)
class FitDeltaMethod:
    """Predictions and their covariance, from the Jacobians of `fit` at the index `step`."""

    fit: Fit
    step: int

    @property
    def noise(self) -> CovarianceStructure:
        """The covariance of the noise, as estimated at this step."""
        return self.fit.get_covariance(self.step)

    def estimate(self, X: Array) -> Estimates:
        """Return the predictions at the rows of X with their covariance."""
        return estimate_predictions(self.fit, self.step, Functional(X))

    def detach(self) -> DeltaMethod:
        """Return a storable `DeltaMethod`; raise `UnavailableError` if the method needs the fit."""
        fit = self.fit
        sensitivity = fit.path.build_sensitivity(self.step)
        uses_coordinates = supports(sensitivity, _SupportsCoordinateJacobian)
        return DeltaMethod(
            predictor=fit.path.build_predictor([self.step]),
            sensitivity=sensitivity,
            noise=self.noise,
            rounding_allowance=fit.get_rounding_error_bound(self.step),
            df_table=_get_df_table(fit, self.step),
            parameter_factor=get_joint_parameter_factor(fit, self.step),
            needs_projection=uses_coordinates and not self.noise.is_iid,
        )


def estimate_predictions(fit: Fit, step: int, functional: Functional) -> Estimates:
    """Evaluate `functional` on the function fitted at `step`, with delta-method covariance."""
    X = functional.X
    contrasts = functional.contrasts
    path = fit.path
    if functional.order:
        path = path.differentiated(functional.order, functional.column)
    values = path.predict_rows(Data(X), [step])[:, 0]
    jacobian = fit.get_prediction_jacobian(step, X, path)
    joint_factor = compute_joint_covariance_factor(fit, step, jacobian)
    if contrasts is not None:
        limits.require_memory(
            contrasts.shape[0] * (len(X) + fit.data.n),
            f"The Jacobian of {contrasts.shape[0]} contrasts",
            "Pass fewer contrasts in each call.",
        )
        values = contrasts @ values
        jacobian = MatrixJacobian(jacobian.apply_transposed(contrasts.T.toarray()).T)
        if joint_factor is not None:
            joint_factor = contrasts @ joint_factor
    # The table is built from predictions, so it does not apply to contrasts or derivatives.
    is_prediction = contrasts is None and not functional.order
    estimates = _propagate_to_predictions(
        fit.get_covariance(step),
        fit.get_rounding_error_bound(step),
        values,
        jacobian,
        partial(_get_df_table, fit, step) if is_prediction else None,
    )
    return estimates if joint_factor is None else estimates.with_factor(joint_factor)


def add_observation_noise(
    sigma: float, df: float, predictions: Estimates, weights: Array
) -> Estimates:
    """Add the noise variance sigma² / weights of new observations to `predictions`.

    The result has `df`, the degrees of freedom of `sigma`, because the noise far outweighs any
    sandwich estimate of the predictions' variance.
    """
    return replace(predictions.add_variance(independent=sigma**2 / weights), df_source=df)


def _get_df_table(fit: Fit, step: int) -> SatterthwaiteTable | None:
    """Return the table that interpolates the df of predictions at `step`, cached on `fit`.

    Return None if all predictions share one df, if n is at most `_MAX_EXACT_DF_ROWS`, or if the
    Jacobian cannot factor the covariance of the residuals.

    A stored model keeps the table instead of arrays that grow with the training rows. It is built
    from training rows only, so the cached value does not depend on which call requested it.
    """
    noise = fit.get_covariance(step)
    if (
        noise.has_common_df
        or fit.data.n <= _MAX_EXACT_DF_ROWS
        or not supports(fit.get_jacobian(step), SupportsResidualFactorization)
    ):
        return None
    if step not in fit.df_tables:
        _, X_sample = fit.data.sample
        jacobian = fit.get_prediction_jacobian(step, X_sample)
        fit.df_tables[step] = SatterthwaiteTable.from_jacobian(noise, jacobian)
    return fit.df_tables[step]


def _propagate_to_predictions(
    noise: CovarianceStructure,
    rounding_allowance: float,
    values: Array,
    jacobian: Jacobian,
    get_df_table: Callable[[], SatterthwaiteTable | None] | None,
) -> Estimates:
    """Return the predictions `values` with the covariance of `noise` propagated by `jacobian`.

    Every prediction gets limits, even one with zero variance. Only limits need degrees of freedom,
    so `get_df_table`, which may return a table that interpolates them, is called on first use.
    `rounding_allowance` is a bound on the rounding error of y, which widens the limits.
    """

    def compute_df() -> Array | float:
        table = get_df_table() if get_df_table else None
        if table is None and not noise.has_common_df:
            max_exact_count = _MAX_EXACT_DF_BLOCKS * limits.BLOCK_SIZE / jacobian.shape[1]
            if len(values) > max(MAX_KNOT_COUNT, max_exact_count):
                table = SatterthwaiteTable.from_jacobian(noise, jacobian)
        return noise.compute_df(jacobian) if table is None else table(jacobian)

    estimates = propagate_errors(noise, rounding_allowance, values, jacobian)
    return replace(estimates, is_tested=np.ones(len(values), bool), df_source=compute_df)
