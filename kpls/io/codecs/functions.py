"""Codecs of feature maps and of their linear combinations.

Each function maps a row x of p columns to a row of outputs.
"""

from typing import Any

from ...bases.basis import ScaledBasis
from ...bases.nystrom import NystromFeatures
from ...bases.piecewise_cubic import PiecewiseCubicFeatures
from ...bases.spline import IntegratedWienerPrior
from ...core.predictor import FeatureExpansion, FeatureMap, FunctionSum, Predictor
from ...core.scaling import ColumnScaler
from ...core.unpenalized import AffineMap
from ...kernels.features import CenteredKernelFeatures, KernelFeatures
from ...kernels.functions import Kernel
from ...utils.arrays import Array
from ..registry import register_decoder, register_encoder
from ..schema import Part


@register_encoder
def encode_affine(affine: AffineMap) -> Part:
    """Encode an affine function of selected columns."""
    return Part(
        "affine",
        column_indices=affine.columns,
        center=affine.center,
        slopes=affine.slopes,
        offsets=affine.offsets,
    )


@register_decoder("affine")
def decode_affine(column_indices: Array, center: Array, slopes: Array, offsets: Array) -> AffineMap:
    """Decode x ↦ (x[column_indices] − center) @ slopes + offsets.

    For k columns and m outputs, `center` has shape (k,), `slopes` (k, m) and `offsets` (m,).
    """
    return AffineMap(column_indices.tolist(), center, slopes, offsets)


@register_encoder
def encode_standardize(scaling: ColumnScaler) -> Part:
    """Encode the centering and scaling of columns."""
    return Part(
        "standardize",
        center=scaling.mean,
        multiplier=scaling.multiplier,
        covariate_effects=scaling.covariate_effects,
    )


@register_decoder("standardize")
def decode_standardize(
    center: Array, multiplier: Array, covariate_effects: AffineMap | None
) -> ColumnScaler:
    """Decode x ↦ (x − center) * multiplier − covariate_effects(x).

    `center` and `multiplier` have shape (p,). `covariate_effects` is the regression of the scaled
    columns on the unpenalized covariates, if there are any.
    """
    return ColumnScaler(center, multiplier, covariate_effects=covariate_effects)


@register_encoder
def encode_product(expansion: FeatureExpansion) -> Part:
    """Encode linear combinations of features, with their weights as one matrix."""
    return Part("product", features=expansion.features, weights=expansion.weights)


@register_decoder("product")
def decode_product(features: FeatureMap, weights: Array) -> FeatureExpansion:
    """Decode x ↦ features(x) @ weights, for `weights` of shape (feature_count, output_count)."""
    nonzeros_per_row = 4 if isinstance(features, PiecewiseCubicFeatures) else 0
    return FeatureExpansion(features, weights, nonzeros_per_row=nonzeros_per_row)


@register_encoder
def encode_predictor(predictor: Predictor) -> Part:
    """Encode a fitted function as the sum of its unpenalized and penalized terms."""
    return Part("sum", terms=[predictor.unpenalized, predictor.penalized])


@register_encoder
def encode_sum(function: FunctionSum) -> Part:
    """Encode a sum of functions as the list of its terms."""
    return Part("sum", terms=function.terms)


@register_decoder("sum")
def decode_sum(terms: list[FeatureMap]) -> FunctionSum:
    """Decode x ↦ Σ term(x), for `terms` whose outputs have the same shape."""
    return FunctionSum(tuple(terms))


@register_encoder
def encode_scaled_basis(function: ScaledBasis) -> Part:
    """Encode the penalized functions of a basis, each with a multiplier."""
    return Part("scaled_basis", basis=function.basis, scale=function.scale)


@register_decoder("scaled_basis")
def decode_scaled_basis(basis: Any, scale: Array) -> ScaledBasis:
    """Decode x ↦ Φ(x) * scale, for the penalized functions Φ of `basis`.

    `scale` has shape (rank,), with one entry for each function.
    """
    return ScaledBasis(basis, scale)


@register_encoder
def encode_piecewise_cubic(cubics: PiecewiseCubicFeatures) -> Part:
    """Encode the monomial features of a piecewise cubic polynomial."""
    return Part("piecewise_cubic", starts=cubics.starts, widths=cubics.widths)


@register_decoder("piecewise_cubic")
def decode_piecewise_cubic(starts: Array, widths: Array) -> PiecewiseCubicFeatures:
    """Decode the features 1, t, t², t³ of the piece that contains x; other pieces give zeros.

    In piece i, t = (x − starts[i]) / widths[i]. Both arrays have shape (piece_count,).
    """
    return PiecewiseCubicFeatures(starts, widths)


@register_encoder
def encode_spline_prior(prior: IntegratedWienerPrior) -> Part:
    """Encode the integrated Wiener process prior of a smoothing spline."""
    return Part("spline_prior", pieces=prior.cubics, spanned=prior.spanned, divisor=prior.divisor)


@register_decoder("spline_prior")
def decode_spline_prior(
    pieces: PiecewiseCubicFeatures, spanned: ScaledBasis, divisor: float
) -> IntegratedWienerPrior:
    """Decode the prior variance of a smoothing spline at x.

    It is ‖spanned(x)‖², the variance within the span of the splines, plus the conditional variance
    between the knots of `pieces`, divided by `divisor`. That is the cubed range of x if x is
    rescaled, and otherwise 1.
    """
    return IntegratedWienerPrior(pieces, spanned, divisor, order=0)


@register_encoder
def encode_kernel(kernel: Kernel) -> Part:
    """Encode the name and hyperparameters of a built-in kernel; raise ValueError for others."""
    if not kernel.is_built_in:
        raise ValueError(
            "A model with your own or a precomputed kernel cannot be saved, because a file "
            "stores no code. Set kernel to a built-in name, or store to_dataset() and refit."
        )
    return Part(
        "kernel",
        name=kernel.name,
        gamma=kernel.gamma,
        degree=kernel.degree,
        coef0=kernel.coef0,
        nu=kernel.nu,
        input_gammas=kernel.gammas,
    )


@register_decoder("kernel")
def decode_kernel(
    name: str, gamma: float | None, degree: int, coef0: float, nu: float, input_gammas: Array | None
) -> Kernel:
    """Decode a built-in kernel function.

    `gamma` multiplies the distance or inner product. `degree` and `coef0` are the exponent and the
    constant of the polynomial kernel, and `nu` is the Matérn smoothness. `input_gammas`, of shape
    (input_count,), is present if each input has a separate gamma.
    """
    gammas = None if input_gammas is None else tuple(input_gammas.tolist())
    return Kernel(name, gamma, degree, coef0, nu, gammas)


@register_encoder
def encode_kernel_rows(rows: KernelFeatures) -> Part:
    """Encode the kernel between new rows and stored points."""
    encode_kernel(rows.kernel)  # a precomputed kernel has no transform, so raise its error first
    input_indices = None if isinstance(rows.input_columns, slice) else rows.input_columns
    return Part(
        "kernel_rows",
        kernel=rows.kernel,
        input_indices=input_indices,
        transform=rows.scaling,
        points=rows.training_points,
    )


@register_decoder("kernel_rows")
def decode_kernel_rows(
    kernel: Kernel, input_indices: Array | None, transform: ColumnScaler, points: Array
) -> KernelFeatures:
    """Decode x ↦ kernel(transform(x[input_indices]), a) for each row a of `points`.

    `points` has shape (point_count, input_count), and is already transformed. If `input_indices` is
    None, all columns are inputs.
    """
    input_columns = slice(None) if input_indices is None else input_indices
    return KernelFeatures(kernel, transform, points, input_columns)


@register_encoder
def encode_centered_kernel(features: CenteredKernelFeatures) -> Part:
    """Encode kernel features that are centered in feature space."""
    return Part(
        "centered_kernel",
        kernel_rows=features.kernel_features,
        unpenalized=features.unpenalized,
        kernel_coefficients=features.kernel_coefficients,
        projection=features.projection,
        training_values=features.training_values,
        sqrt_weights=features.sqrt_weights,
    )


@register_decoder("centered_kernel")
def decode_centered_kernel(
    kernel_rows: KernelFeatures,
    unpenalized: AffineMap,
    kernel_coefficients: Array,
    projection: Array,
    training_values: Array,
    sqrt_weights: Array | None,
) -> CenteredKernelFeatures:
    """Decode kernel features with the k unpenalized functions regressed out of both arguments.

    Parameters
    ----------
    kernel_rows : KernelFeatures
        The uncentered kernel against the n training rows.
    unpenalized : AffineMap
        The intercept and the covariates.
    kernel_coefficients : ndarray of shape (k, n)
        The coefficients of each column of the training kernel matrix on `unpenalized`.
    projection : ndarray of shape (n, k)
        P such that Pᵀ v is the coefficients on `unpenalized` of a vector v of training values.
    training_values : ndarray of shape (n, k)
        `unpenalized` at the training rows.
    sqrt_weights : ndarray of shape (n,) or None
        The square roots of the row weights, which multiply the features.
    """
    return CenteredKernelFeatures(
        kernel_rows, unpenalized, kernel_coefficients, projection, training_values, sqrt_weights
    )


@register_encoder
def encode_nystrom(features: NystromFeatures) -> Part:
    """Encode the features of a low-rank Nyström approximation of a kernel."""
    return Part(
        "nystrom",
        kernel_rows=features.pivot_features,
        cholesky=features.cholesky,
        transform=features.scaling,
        covariate_indices=features.covariates,
    )


@register_decoder("nystrom")
def decode_nystrom(
    kernel_rows: KernelFeatures, cholesky: Array, transform: ColumnScaler, covariate_indices: Array
) -> NystromFeatures:
    """Decode x ↦ transform([kernel_rows(x) L⁻ᵀ, x[covariate_indices]]).

    `kernel_rows` is the kernel against the pivot rows, and L = `cholesky`, of shape (rank, rank),
    is the lower Cholesky factor of the kernel among them. `transform` centers the features and
    regresses the covariates out.
    """
    return NystromFeatures(kernel_rows, cholesky, transform, covariate_indices.tolist())
