"""The linear basis of tall data, from a few passes over X and no copy of it.

The SVD √w scaling(X) = U diag(s) Vᵀ is computed from the Gram matrix of X. `get_linear_basis`
chooses between this basis and `DenseBasis`.

A pass reads X once, in chunks of rows. The working columns are X after the optional shift and
rotation that a pass applies for accuracy. To downdate a fold is to subtract the cross-products of
its held-out rows from the cross-products of all the rows.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, override

import numpy as np
from scipy import sparse

from .. import limits
from ..core.data import Data
from ..core.scaling import ColumnScaler
from ..linalg.svd import FactoredVectors, decompose_graded_gram, decompose_gram
from ..utils import parallel
from ..utils.arrays import EPS, Array, scale_rows
from .basis import ProjectedResponse
from .cross_products import (
    BlockTransform,
    CrossProducts,
    compute_cross_products,
    compute_masked_cross_products,
)
from .functionals import DiagonalPlusLowRank, LinearFunctionals
from .linear import DenseBasis, LinearBasis

# Numerical tolerances
# If a working column's squared mean exceeds this multiple of its variance, centering its
# cross-product cancels too many digits, and the pass is repeated with a better shift.
_MAX_SQUARED_MEAN_RATIO = 100

# Cost thresholds
_MIN_TALL_ASPECT_RATIO = 4  # rows per column
_SHIFT_SAMPLE_ROWS = 256  # the number of leading rows from which the center of X is estimated
_MAX_SERIAL_FOLD_COLUMNS = 128  # up to this width, a fold is too little work for a thread


def is_tall(data: Data) -> bool:
    """Return whether X has many more rows than columns, and is lazy or larger than one chunk.

    A lazy X is a Dask array.
    """
    is_large = data.n * data.p > limits.BLOCK_SIZE or data.is_lazy
    return data.n >= _MIN_TALL_ASPECT_RATIO * data.p and is_large


def get_linear_basis(data: Data, scale: float) -> LinearBasis:
    """Return the linear basis of `data`, with columns divided by their sd to the power `scale`.

    Calls with the same arguments share one basis, and so one decomposition, through
    `data.linear_bases`.
    """
    uses_passes = is_tall(data) and not data.covariates
    if not uses_passes and not data.is_lazy:  # a memory map may be larger than memory
        limits.require_memory(data.n * data.p, "A scaled copy of X", "Use fewer rows or columns.")
    basis_class = TallBasis if uses_passes else DenseBasis
    return data.linear_bases.setdefault(scale, basis_class(data, scale))


@dataclass(frozen=True)
class ImplicitSVD:
    """An SVD whose left vectors are U = √w (transform(X) − offset) @ to_vectors.

    Attributes
    ----------
    transform : BlockTransform
        The map from X to the working columns.
    offset : ndarray of shape (p,)
        The weighted mean of the working columns.
    to_vectors : ndarray of shape (p, rank)
        The map from the centered working columns to U.
    s : ndarray of shape (rank,)
        The singular values.
    V : ndarray of shape (p, rank)
        The right singular vectors.
    response_products : ndarray of shape (response_count, p)
        The weighted products of the working columns with the responses that the pass included.
    """

    transform: BlockTransform
    offset: Array
    to_vectors: Array
    s: Array
    V: Array
    response_products: Array


@dataclass(frozen=True)
class DowndateFrame:
    """Linearly independent columns F that span the centered X, for cross-validation.

    A fold's cross-product is that of all the rows of F, minus that of its held-out rows.

    Attributes
    ----------
    from_working_columns : ndarray or sparse array of shape (p, rank)
        F = √w (transform(X) − offset) @ from_working_columns, in the terms of `ImplicitSVD`.
    gram : ndarray of shape (rank, rank)
        FᵀF.
    from_basis : ndarray of shape (rank, rank)
        F = U @ from_basis.
    to_columns : ndarray or sparse array of shape (rank, p)
        The weighted, scaled X is F @ to_columns.
    """

    from_working_columns: Array | sparse.csr_array
    gram: Array
    from_basis: Array
    to_columns: Array | sparse.csr_array


class _UnrotatedVectors(NamedTuple):
    """U = √w (transform(X) @ to_vectors − vector_offsets), where `transform` only shifts."""

    transform: BlockTransform
    to_vectors: Array
    vector_offsets: Array


class TallBasis(LinearBasis):
    """A linear basis that never stores U: each product with U is one pass over X."""

    def __init__(self, data: Data, scale_power: float):
        super().__init__(data, scale_power)
        # The responses whose products with X are accumulated together with the Gram matrix.
        # The first pass fixes them.
        self._pass_responses: Array | None = None
        # The last y and its projection. The fit and its cross-validation project the same y.
        self._last_projection: tuple[Array, ProjectedResponse] | None = None

    def _compute_cross_products(self, transform: BlockTransform) -> CrossProducts:
        """Return the moments of ``transform(X)``, in one pass. This fixes `_pass_responses`."""
        if self._pass_responses is None:
            self._pass_responses = np.empty((self.data.n, 0))
        return compute_cross_products(self.data, self._pass_responses, transform)

    @cached_property
    def _column_moments(self) -> tuple[CrossProducts, ColumnScaler]:
        """The moments of the shifted columns of X, and the scaling that they imply."""
        limits.require_memory(4 * self.data.p**2, "The cross-product of X", "Use fewer columns.")
        leading_rows = np.asarray(self.data.source[:_SHIFT_SAMPLE_ROWS], dtype=float)
        shift = np.median(leading_rows, axis=0)
        # Columns that are within one standard deviation of zero need no shift, and so no copy.
        needs_shift = not (np.abs(shift) <= leading_rows.std(0)).all()
        products = self._compute_cross_products(BlockTransform(shift if needs_shift else None))
        mean = shift + products.mean if needs_shift else products.mean
        mean_ss = products.mean**2 * self.data.weights.sum()
        if (mean_ss > _MAX_SQUARED_MEAN_RATIO * products.gram.diagonal()).any():
            # The leading rows were not representative of the center.
            products = self._compute_cross_products(BlockTransform(mean))
            mean = mean + products.mean
        column_ss = products.gram.diagonal().clip(0)
        scaling = ColumnScaler.from_sums_of_squares(mean, column_ss, self.data, self.scale_power)
        return products, scaling

    @cached_property
    def _svd(self) -> ImplicitSVD:
        """The SVD, truncated to its numerical rank. An ill-conditioned X takes a second pass."""
        products, scaling = self._column_moments
        multiplier = scaling.multiplier
        max_rank = int(np.count_nonzero(multiplier))
        s, V = decompose_gram(products.gram * np.outer(multiplier, multiplier), max_rank)
        if s is not None:
            V = V[:, :max_rank]
            to_vectors = multiplier[:, None] * V / s
        else:
            # The Gram matrix is too ill-conditioned. Rotate X onto the approximate V and repeat
            # the pass: the products of the rotated columns are accurate relative to their norms.
            transform = BlockTransform(scaling.mean, multiplier[:, None] * V)
            products = self._compute_cross_products(transform)
            to_vectors, s, correction = decompose_graded_gram(products.gram)
            V = V @ correction
        is_resolved = self._find_resolved_directions(s, FactoredVectors.from_matrix(V))
        return ImplicitSVD(
            transform=products.transform,
            offset=products.mean,
            to_vectors=to_vectors[:, is_resolved],
            s=s[is_resolved],
            V=V[:, is_resolved],
            response_products=products.response_products,
        )

    @property
    @override
    def scaling(self) -> ColumnScaler:
        """The map that centers and scales rows of X, and regresses out the covariates."""
        return self._column_moments[1]

    @cached_property
    @override
    def right_factors(self) -> tuple[Array, FactoredVectors]:
        """The singular values s, of shape (rank,), and the right vectors V, (p, rank)."""
        return self._svd.s, FactoredVectors.from_matrix(self._svd.V)

    @property
    def is_rotated(self) -> bool:
        """Whether X is so ill-conditioned that its SVD took a second pass, on rotated columns."""
        return self._svd.transform.rotation is not None

    @property
    @override
    def orthogonality_error(self) -> float:
        """A bound on the error of UᵀU = I, or 1 (unknown) if X is rotated or has rank 0."""
        s = self._svd.s
        if self.is_rotated or not s.size:
            return 1.0
        condition_number = float(s[0] / s[-1])
        return 8 * EPS * condition_number**2

    @override
    def project_response(self, y: Array) -> ProjectedResponse:
        """Project y, of shape (n,) or (n, response_count), onto the intercept and U.

        The last projection is cached by the identity of y. If y is a matrix and no pass has run,
        y is stored, and its products with X are accumulated in the same pass as the Gram matrix.
        """
        if self._last_projection is not None:
            last_y, projection = self._last_projection
            if last_y is y:
                return projection
        if self._pass_responses is None and y.ndim == 2:
            self._pass_responses = y
        z = None
        if self._pass_responses is y:
            z = self._svd.to_vectors.T @ self._svd.response_products.T
        projection = self._complete_projection(y, z)
        self._last_projection = (y, projection)
        return projection

    def _absorb_rotation(self) -> _UnrotatedVectors:
        """Express U without rotating each chunk of X, which is cheaper for a few vectors."""
        svd = self._svd
        rotation = svd.transform.rotation
        return _UnrotatedVectors(
            transform=BlockTransform(svd.transform.shift),
            to_vectors=svd.to_vectors if rotation is None else rotation @ svd.to_vectors,
            vector_offsets=svd.offset @ svd.to_vectors,
        )

    @override
    def multiply_vectors(self, coordinates: Array) -> Array:
        """Return U @ coordinates, in one pass."""
        transform, to_vectors, vector_offsets = self._absorb_rotation()
        slopes = to_vectors @ coordinates
        products = np.concatenate(list(self.data.map_blocks(lambda X: transform(X) @ slopes)))
        return scale_rows(self.data.sqrt_weights, products - vector_offsets @ coordinates)

    @override
    def compute_coordinates(self, v: Array) -> Array:
        """Return Uᵀ v, in one pass, for a vector or a matrix with n rows."""
        transform, to_vectors, vector_offsets = self._absorb_rotation()
        if self.data.is_weighted:
            v = scale_rows(self.data.sqrt_weights, v)
        block_products = self.data.map_blocks(lambda X, block: np.dot(transform(X).T, block), v)
        products = sum(block_products, np.zeros(1))
        return to_vectors.T @ products - np.multiply.outer(vector_offsets, v.sum(0))

    @override
    def iter_vector_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield ``rows, U[rows]`` for consecutive chunks of the training rows."""
        svd = self._svd
        for rows, X in self.data.iter_blocks():
            U = svd.transform(X) @ svd.to_vectors
            U -= svd.offset @ svd.to_vectors
            if self.data.is_weighted:
                U *= self.data.sqrt_weights[rows, None]
            yield rows, U

    @override
    def build_coefficient_functionals(self, contrasts: Array | None = None) -> LinearFunctionals:
        """Return the linear maps from a fit to its intercept and then its p coefficients.

        With `contrasts`, of shape (contrast_count, p + 1), return instead one map for each row:
        its linear combination of the intercept and coefficients.
        """
        functionals = super().build_coefficient_functionals(contrasts)
        if contrasts is not None:
            return functionals

        def sum_squares(coordinates: DiagonalPlusLowRank) -> Array:
            # Otherwise BLAS's threads would busy-wait during the next pass over X, and slow it.
            with parallel.limit_blas_threads():
                return functionals.sum_squares(coordinates)

        return replace(functionals, fast_sum_squares=sum_squares)

    @cached_property
    def frame(self) -> DowndateFrame:
        """The columns in which folds are downdated.

        They are the scaled columns of X if X is well conditioned and of full rank, which
        saves a rotation in each fold. Otherwise they are U.
        """
        svd = self._svd
        products, scaling = self._column_moments
        rank = len(svd.s)
        loadings = svd.s[:, None] * svd.V.T
        varying_indices = np.flatnonzero(scaling.multiplier)
        if self.is_rotated or rank < len(varying_indices):
            return DowndateFrame(
                from_working_columns=svd.to_vectors,
                gram=np.eye(rank),
                from_basis=np.eye(rank),
                to_columns=loadings,
            )
        selection = sparse.eye_array(self.data.p, format="csr")[varying_indices]
        scaled_selection = (selection * scaling.multiplier).T.tocsr()
        return DowndateFrame(
            from_working_columns=scaled_selection,
            gram=scaled_selection.T @ products.gram @ scaled_selection,
            from_basis=loadings[:, varying_indices],
            to_columns=selection,
        )

    def map_folds[S, T](self, function: Callable[[S], T], folds: Sequence[S]) -> Iterator[T]:
        """Apply `function` to each item of `folds`, in threads if X is wide enough.

        On narrow data, threads would spend their time waiting for each other.
        """
        if self.data.p > _MAX_SERIAL_FOLD_COLUMNS:
            return parallel.map_in_threads(function, folds)
        return map(function, folds)

    def compute_held_out_moments(self, Y: Array, masks: Array) -> Array:
        """Return AᵀA on each fold's held-out rows, for A = [F, √w, √w (Y − mean)], in one pass.

        Parameters
        ----------
        Y : ndarray of shape (n, response_count)
            The responses.
        masks : ndarray of bool, of shape (n, fold_count)
            The held-out rows of each fold.

        Returns
        -------
        ndarray of shape (fold_count, m, m)
            Here m = rank + 1 + response_count, and F holds the columns of `frame`.
        """
        svd = self._svd
        to_frame = self.frame.from_working_columns
        width = len(svd.offset)

        def convert_rows(moments: Array) -> Array:
            """Convert the rows for the working columns to rows for F, and transpose."""
            centered = moments[:width] - np.outer(svd.offset, moments[width])
            return np.hstack([(to_frame.T @ centered).T, moments[width:].T])

        def convert_both_sides(moments: Array) -> Array:
            return convert_rows(convert_rows(moments))

        fold_moments = list(compute_masked_cross_products(self.data, Y, svd.transform, masks))
        return np.array(list(self.map_folds(convert_both_sides, fold_moments)))

    def predict_held_out_rows(self, models: list[Array | None], masks: Array) -> list[Array | None]:
        """Predict each fold's held-out rows from its linear models, in one pass.

        Parameters
        ----------
        models : list of ndarray of shape (1 + p, model_count), or None to skip a fold
            The first row holds the predictions at the mean of X, and the next p rows the slopes.
        masks : ndarray of bool, of shape (n, fold_count)
            The held-out rows of each fold.

        Returns
        -------
        list of ndarray of shape (held_out_count, model_count), or None for a skipped fold
        """
        products, scaling = self._column_moments
        transform = products.transform
        offset = scaling.mean if transform.shift is None else scaling.mean - transform.shift

        def predict_rows(model: Array, X: Array) -> Array:
            slopes = model[1:]
            return transform(X) @ slopes + (model[0] - offset @ slopes)

        def predict_block(X: Array, block_masks: Array) -> list[Array | None]:
            return [
                None if model is None else predict_rows(model, X[mask])
                for model, mask in zip(models, block_masks.T, strict=True)
            ]

        blocks_by_fold = zip(*self.data.map_blocks(predict_block, masks), strict=True)
        return [None if blocks[0] is None else np.concatenate(blocks) for blocks in blocks_by_fold]
