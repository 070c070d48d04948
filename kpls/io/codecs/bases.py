"""Codecs of bases, which consist of unpenalized functions B(x) and penalized functions Φ(x).

Exact kernel and spline bases have up to n × n entries, so the file holds their training rows, and
the decomposition is computed again on first use.
"""

import numpy as np

from ...bases.basis import Basis, ExplicitBasis
from ...bases.functionals import DiagonalPlusLowRank
from ...bases.kernel import KernelBasis
from ...bases.spline import SplineBasis
from ...core.data import Data
from ...core.predictor import FeatureExpansion
from ...core.unpenalized import AffineMap
from ...kernels.functions import Kernel
from ...kernels.matrix import KernelMatrix
from ...utils.arrays import Array
from ..registry import register_decoder, register_encoder
from ..schema import Part

RECOMPUTED_BASES = KernelBasis, SplineBasis


@register_encoder
def encode_training_data(data: Data) -> Part:
    """Encode the training rows from which a basis or a Jacobian is recomputed."""
    return Part(
        "training_data",
        rows=data.X,
        weights=data.weights if data.is_weighted else None,
        covariate_indices=data.covariates,
        precision=np.broadcast_to(data.precision, data.p),
        copy_count=None if data.copy_count == 1 else data.copy_count,
    )


@register_decoder("training_data")
def decode_training_data(
    rows: Array,
    weights: Array | None,
    covariate_indices: Array,
    precision: Array,
    copy_count: float | None,
) -> Data:
    """Decode the training inputs `rows`, of shape (n, p), and their `weights`, of shape (n,).

    `covariate_indices` are the unpenalized columns. `precision`, of shape (p,), is each column's
    relative rounding error. Bessel's correction of the column variances counts `copy_count` rows,
    by default 1, as one.
    """
    data = Data(rows, weights, precision=precision).with_copy_count(copy_count or 1.0)
    return data.with_covariates(covariate_indices.tolist())


@register_encoder
def encode_basis(basis: Basis) -> Part:
    """Encode a basis that is not recomputed on loading, as its functions B and Φ."""
    identity = DiagonalPlusLowRank.from_diagonal(np.ones(len(basis.spectrum.values)))
    return Part(
        "explicit_basis",
        unpenalized=basis.unpenalized_features,
        penalized=basis.build_functions(identity),
    )


@register_encoder
def encode_explicit_basis(basis: ExplicitBasis) -> Part:
    """Encode a basis that already consists of only its functions B and Φ."""
    return Part("explicit_basis", unpenalized=basis.unpenalized_features, penalized=basis.penalized)


@register_decoder("explicit_basis")
def decode_explicit_basis(unpenalized: AffineMap, penalized: FeatureExpansion) -> ExplicitBasis:
    """Decode a basis without training rows, with B = `unpenalized` and Φ = `penalized`."""
    return ExplicitBasis(unpenalized, penalized)


@register_encoder
def encode_kernel_basis(basis: KernelBasis) -> Part:
    """Encode the eigenbasis of a kernel matrix as the data and the kernel that define it."""
    return Part(
        "kernel_basis",
        data=basis.data,
        kernel=basis.matrix.kernel,
        scale_power=basis.matrix.scale_power,
    )


@register_decoder("kernel_basis")
def decode_kernel_basis(data: Data, kernel: Kernel, scale_power: float) -> KernelBasis:
    """Decode the eigenbasis of the centered kernel matrix of `data`.

    Each input is divided by its standard deviation to the power `scale_power`.
    """
    return KernelBasis(KernelMatrix(data, kernel, scale_power))


@register_encoder
def encode_spline_basis(basis: SplineBasis) -> Part:
    """Encode a spline basis as the data and the knots that define it."""
    return Part(
        "spline_basis",
        data=basis.data,
        knots=basis.knots,
        rank=len(basis.spectrum.values),
        is_scaled=basis.is_scaled,
    )


@register_decoder("spline_basis")
def decode_spline_basis(data: Data, knots: Array, rank: int, is_scaled: bool) -> SplineBasis:
    """Decode the `rank` smoothest Demmler–Reinsch functions of the natural cubic splines.

    `knots` has shape (knot_count,). If `is_scaled`, the penalty takes x in units of its range.
    """
    return SplineBasis(data, is_scaled, knots, rank)
