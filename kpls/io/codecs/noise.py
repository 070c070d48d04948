"""Codecs of the covariance structures of the errors.

A structure gives the variance of an estimate from its Jacobian row a, which has one entry for each
of the n training rows or for each basis coordinate. Every part has the fields `name` (which results
report as `noise`), `sigma` (the errors' standard deviation, or its average) and `df` (the degrees
of freedom of Student's t, or their upper bound).
"""

from typing import Any

from scipy import sparse

from ...core.jacobians import MatrixJacobian
from ...covariance.groups import Groups
from ...covariance.leverage import GroupLeverage, RowLeverage
from ...covariance.structures import (
    CovarianceStructure,
    EquicorrelatedCovariance,
    FactorCovariance,
    SandwichCovariance,
)
from ...utils.arrays import Array, divide_or_zero
from ..registry import register_decoder, register_encoder
from ..schema import Part


def _build_part(tag: str, noise: CovarianceStructure, **fields: Any) -> Part:
    """Return the part `tag` with `fields` and the three fields that every noise part has."""
    return Part(tag, name=noise.name, sigma=noise.sigma, df=noise.df, **fields)


@register_encoder
def encode_constant_noise(noise: CovarianceStructure) -> Part:
    """Encode independent errors with a common variance."""
    return _build_part("constant_noise", noise)


@register_decoder("constant_noise")
def decode_constant_noise(name: str, sigma: float, df: float) -> CovarianceStructure:
    """Decode independent errors, for which an estimate has the variance sigma² ‖a‖²."""
    return CovarianceStructure(name, sigma, df)


@register_encoder
def encode_factor_noise(noise: FactorCovariance) -> Part:
    """Encode a covariance F Fᵀ, with a separate tag for a diagonal, dense or sparse F."""
    if noise.factor.ndim == 1:
        return _build_part("diagonal_noise", noise, deviations=noise.factor)
    if not sparse.issparse(noise.factor):
        return _build_part("factor_noise", noise, factor=noise.factor)
    factor = sparse.coo_array(noise.factor)
    return _build_part(
        "sparse_factor_noise",
        noise,
        row_count=factor.shape[0],
        column_count=factor.shape[1],
        row_indices=factor.row,
        column_indices=factor.col,
        values=factor.data,
    )


@register_decoder("diagonal_noise")
def decode_diagonal_noise(
    name: str, sigma: float, df: float, deviations: Array
) -> FactorCovariance:
    """Decode independent errors with the standard deviations `deviations`, one per entry of a."""
    return FactorCovariance(name, sigma, df, deviations)


@register_decoder("factor_noise")
def decode_factor_noise(name: str, sigma: float, df: float, factor: Array) -> FactorCovariance:
    """Decode the covariance F Fᵀ, where F = `factor` has one row for each entry of a."""
    return FactorCovariance(name, sigma, df, factor)


@register_decoder("sparse_factor_noise")
def decode_sparse_factor_noise(
    name: str,
    sigma: float,
    df: float,
    row_count: int,
    column_count: int,
    row_indices: Array,
    column_indices: Array,
    values: Array,
) -> FactorCovariance:
    """Decode the covariance F Fᵀ, for a sparse F of shape (row_count, column_count).

    F is in coordinate (COO) form: F[row_indices[i], column_indices[i]] = values[i].
    """
    factor = sparse.csr_array((values, (row_indices, column_indices)), (row_count, column_count))
    return FactorCovariance(name, sigma, df, factor)


@register_encoder
def encode_equicorrelated_noise(noise: EquicorrelatedCovariance) -> Part:
    """Encode errors with a common variance and a common correlation within groups."""
    return _build_part(
        "equicorrelated_noise", noise, group_codes=noise.groups.codes, correlation=noise.correlation
    )


@register_decoder("equicorrelated_noise")
def decode_equicorrelated_noise(
    name: str, sigma: float, df: float, group_codes: Array, correlation: float
) -> EquicorrelatedCovariance:
    """Decode errors that have `correlation` within a group, and are independent between groups.

    `group_codes`, of shape (n,), is the group index of each training row.
    """
    return EquicorrelatedCovariance(name, sigma, df, Groups(group_codes), correlation)


@register_encoder
def encode_sandwich_noise(noise: SandwichCovariance) -> Part:
    """Encode a sandwich covariance, with a separate tag for leverages by group and by row."""
    leverage = noise.leverage
    if isinstance(leverage, GroupLeverage):
        return _build_part(
            "clustered_noise",
            noise,
            residuals=noise.adjusted_residuals,
            group_codes=leverage.groups.codes,
            hat_basis=leverage.B,
            hat_core=leverage.N,
        )
    jacobian = leverage.fitted_jacobian
    return _build_part(
        "robust_noise",
        noise,
        residuals=noise.adjusted_residuals,
        residual_variances=divide_or_zero(1, leverage.inverse_residual_variances),
        hat_matrix=None if jacobian is None else jacobian.to_dense(),
        group_codes=None if leverage.groups is None else leverage.groups.codes,
    )


@register_decoder("robust_noise")
def decode_robust_noise(
    name: str,
    sigma: float,
    df: float,
    residuals: Array,
    residual_variances: Array,
    hat_matrix: Array | None,
    group_codes: Array | None,
) -> SandwichCovariance:
    """Decode a sandwich covariance whose residuals are adjusted row by row (HC2).

    Parameters
    ----------
    name, sigma, df : str, float, float
        See the module docstring.
    residuals : ndarray of shape (n,)
        The weighted residuals, adjusted for leverage.
    residual_variances : ndarray of shape (n,)
        The diagonal of (I − H)(I − H)ᵀ, with 0 for a row that is fitted exactly.
    hat_matrix : ndarray of shape (n, n) or None
        H, the Jacobian of the fitted values, if it is stored for exact degrees of freedom.
    group_codes : ndarray of shape (n,) or None
        The cluster index of each row, if the errors are clustered.
    """
    jacobian = None if hat_matrix is None else MatrixJacobian(hat_matrix)
    groups = None if group_codes is None else Groups(group_codes)
    leverage = RowLeverage(residual_variances, jacobian, groups)
    return SandwichCovariance(name, sigma, df, residuals, leverage)


@register_decoder("clustered_noise")
def decode_clustered_noise(
    name: str,
    sigma: float,
    df: float,
    residuals: Array,
    group_codes: Array,
    hat_basis: Array,
    hat_core: Array,
) -> SandwichCovariance:
    """Decode a cluster-robust sandwich covariance (CR2).

    `residuals` are the leverage-adjusted weighted residuals and `group_codes` the cluster indices,
    both of shape (n,). The adjustment uses the diagonal blocks of I − B N Bᵀ, where B = `hat_basis`
    has shape (n, rank) and N = `hat_core` has shape (rank, rank).
    """
    leverage = GroupLeverage(hat_basis, hat_core, Groups(group_codes))
    return SandwichCovariance(name, sigma, df, residuals, leverage)
