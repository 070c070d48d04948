"""Codecs of an estimator's predictions and their Jacobian.

A basis has unpenalized functions B(x) and `rank` penalized functions Φ(x). On the n training rows,
with weights w, √w B and √w Φ are multiples of the orthonormal columns Q and U.
"""

from typing import Any, cast

import numpy as np

from ...bases.augmented import AugmentedBasis
from ...bases.basis import Basis, ExplicitBasis
from ...bases.functionals import DiagonalPlusLowRank
from ...core.data import Data
from ...core.predictor import FeatureMap
from ...covariance.structures import CovarianceStructure, FactorCovariance
from ...inference.delta_method import DeltaMethod, FitDeltaMethod
from ...inference.satterthwaite_table import SatterthwaiteTable
from ...kernels.functions import Kernel
from ...solvers.iterative import IterativeSensitivity
from ...solvers.spectral_jacobians import RowSpaceSensitivity, Sensitivity
from ...utils.arrays import Array
from ..registry import register_decoder, register_encoder
from ..schema import Part
from .bases import RECOMPUTED_BASES


@register_encoder
def encode_delta_method(estimator: FitDeltaMethod) -> Part:
    """Encode an estimator's predictions, their Jacobian and the noise covariance."""
    model = estimator.detach()
    noise: Any = model.noise
    if not isinstance(getattr(model.sensitivity, "basis", None), RECOMPUTED_BASES):
        model = model.projected
        noise = model.noise
    elif model.needs_projection and (model.df_table or noise.has_common_df):
        # Omit the leverages: only exact degrees of freedom need them, and they may be n × n.
        noise = FactorCovariance(noise.name, noise.sigma, noise.df, noise.build_row_factor())
    parameter_factor = model.parameter_factor
    if parameter_factor is not None:
        # Drop the rows for an augmented basis's extra vectors, whose functions are zero.
        basis = cast(Sensitivity, model.sensitivity).basis
        parameter_count = basis.data.unpenalized.size + basis.inner_vector_count
        parameter_factor = parameter_factor[:parameter_count]
    return Part(
        "delta_method",
        prediction=model.predictor,
        jacobian=model.sensitivity,
        noise=noise,
        rounding=model.rounding_allowance,
        row_coordinates=model.row_coordinates,
        df_table=model.df_table,
        parameter_factor=parameter_factor,
    )


@register_decoder("delta_method")
def decode_delta_method(
    prediction: FeatureMap,
    jacobian: Any,
    noise: CovarianceStructure,
    rounding: float,
    row_coordinates: Array | None,
    df_table: SatterthwaiteTable | None,
    parameter_factor: Array | None,
) -> DeltaMethod:
    """Decode predictions with their delta-method variance.

    Parameters
    ----------
    prediction : callable
        Maps m rows to predictions of shape (m, 1).
    jacobian : callable
        Maps each row to a, the derivative of its prediction with respect to √w y or to the
        coordinates of √w y in an orthonormal basis.
    noise : CovarianceStructure
        Converts a to a variance and degrees of freedom.
    rounding : float
        The rounding error of y if the fit is exact, and otherwise 0. It widens limits by rounding *
        ‖a‖.
    row_coordinates : ndarray of shape (n, coordinate_count) or None
        The basis vectors, if a must be mapped to the training rows before `noise` applies.
    df_table : SatterthwaiteTable or None
        Degrees of freedom that replace those of `noise`.
    parameter_factor : ndarray of shape (parameter_count, factor_rank) or None
        For a jointly fitted response, P such that P Pᵀ is the covariance of the coefficients of [B,
        Φ]. It replaces `noise` in the variance.
    """
    needs_projection = isinstance(jacobian, RowSpaceSensitivity) and not noise.is_iid
    return DeltaMethod(
        prediction,
        jacobian,
        noise,
        rounding,
        df_table,
        parameter_factor,
        needs_projection,
        row_coordinates,
    )


@register_encoder
def encode_jacobian(jacobian: Sensitivity) -> Part:
    """Encode the Jacobian of the predictions, by training row if the basis is recomputed.

    A recomputed U may have different signs, so no stored array may depend on them. For other bases
    the Jacobian is stored in basis coordinates.
    """
    basis = jacobian.basis
    derivative = jacobian.derivative
    if isinstance(basis, RECOMPUTED_BASES):
        return Part(
            "row_jacobian",
            basis=basis,
            diagonal=derivative.diagonal,
            left=basis.multiply_vectors(derivative.left),
            right=basis.multiply_vectors(derivative.right),
        )
    if isinstance(basis, AugmentedBasis):
        basis = basis.inner
    rank = len(basis.spectrum.values)
    return Part(
        "coordinate_jacobian",
        basis=basis,
        norm=jacobian.unpenalized_norm,
        diagonal=derivative.diagonal[:rank],
        left=derivative.left[:rank],
        right=derivative.right,
        column_indices=jacobian.column_indices,
    )


@register_decoder("coordinate_jacobian")
def decode_coordinate_jacobian(
    basis: ExplicitBasis,
    norm: float,
    diagonal: Array,
    left: Array,
    right: Array,
    column_indices: Array | None,
) -> Sensitivity:
    """Decode the Jacobian x ↦ [B(x) / norm, Φ(x) (D + left rightᵀ)], in basis coordinates.

    Parameters
    ----------
    basis : ExplicitBasis
        The functions B and Φ.
    norm : float
        √(Σw), the norm of each unpenalized function on the training rows.
    diagonal : ndarray of shape (rank,)
        The diagonal of D, which has shape (rank, coordinate_count).
    left : ndarray of shape (rank, r)
        The left factor of the low-rank term.
    right : ndarray of shape (coordinate_count, r)
        Its right factor. coordinate_count exceeds rank if the fit's basis was augmented.
    column_indices : ndarray or None
        The columns of x that `basis` takes, or None for all.
    """
    derivative: Any = DiagonalPlusLowRank(diagonal, left, right)
    if len(right) > len(left):  # rectangular, so build a dense matrix
        derivative = diagonal[:, None] * np.eye(len(left), len(right)) + left @ right.T
    return Sensitivity(basis, derivative, norm, column_indices)


@register_decoder("row_jacobian")
def decode_row_jacobian(
    basis: Basis, diagonal: Array, left: Array, right: Array
) -> RowSpaceSensitivity:
    """Decode the Jacobian with respect to √w y, for a basis that is recomputed on first use.

    It is x ↦ B(x) Qᵀ / √(Σw) + Φ(x) (diag(diagonal) Uᵀ + Uᵀ left rightᵀ). `diagonal` has shape
    (rank,), and the low-rank factors `left` and `right` have shape (n, r).
    """
    return RowSpaceSensitivity(basis, diagonal, left, right)


@register_encoder
def encode_kernel_pls_jacobian(jacobian: IterativeSensitivity) -> Part:
    """Encode the Jacobian of iterative kernel PLS as the inputs that recompute it."""
    return Part(
        "kernel_pls_jacobian",
        data=jacobian.data,
        kernel=jacobian.kernel,
        scale_power=jacobian.scale_power,
        response=jacobian.y,
        component_count=jacobian.step,
    )


@register_decoder("kernel_pls_jacobian")
def decode_kernel_pls_jacobian(
    data: Data, kernel: Kernel, scale_power: float, response: Array, component_count: int
) -> IterativeSensitivity:
    """Decode the derivative of a kernel PLS prediction with respect to √w y.

    The model has `component_count` components, and is fitted to `data` and `response`, of shape
    (n,). Each input is divided by its standard deviation to the power `scale_power`.
    """
    return IterativeSensitivity(data, kernel, scale_power, response, component_count)


@register_encoder
def encode_df_table(table: SatterthwaiteTable) -> Part:
    """Encode an interpolation table of Satterthwaite degrees of freedom."""
    return Part("df_table", log_norms=table.log_norms, df=table.df)


@register_decoder("df_table")
def decode_df_table(log_norms: Array, df: Array) -> SatterthwaiteTable:
    """Decode the degrees of freedom as a piecewise linear function of log ‖a‖.

    a is a row of the Jacobian. The abscissae `log_norms` and the values `df` are vectors of equal
    length.
    """
    return SatterthwaiteTable(log_norms, df)
