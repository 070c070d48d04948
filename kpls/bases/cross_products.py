"""Weighted cross-products of X and the responses, accumulated in one pass over chunks of rows.

Throughout, B = transform(X) holds the working columns (X, optionally shifted and rotated), w the
precision weights, and Y the responses, of shape (n, response_count).
"""

from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd

import numpy as np

from ..core.data import Data
from ..utils.arrays import Array

# Cost thresholds
# Up to this many columns, matrix-vector products are faster than one matrix product, for which
# BLAS would first copy B into panels.
_MAX_MATRIX_VECTOR_PRODUCTS = 3


@dataclass(frozen=True, eq=False)
class BlockTransform:
    """The map from a chunk of rows of X to its working columns, (X − shift) @ rotation.

    Attributes
    ----------
    shift : ndarray of shape (p,), optional
        An approximate center of the columns. None skips the subtraction and its copy.
    rotation : ndarray of shape (p, p), optional
        The matrix that multiplies the shifted columns. None skips the product.
    """

    shift: Array | None = None
    rotation: Array | None = None

    def __call__(self, X: Array) -> Array:
        """Return the working columns, which may be X itself."""
        shifted = X if self.shift is None else X - self.shift
        return shifted if self.rotation is None else shifted @ self.rotation


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """The weighted moments of the working columns B over all the rows.

    Attributes
    ----------
    transform : BlockTransform
        The map from X to B.
    mean : ndarray of shape (p,)
        The weighted mean of B.
    gram : ndarray of shape (p, p)
        (B − mean)ᵀ diag(w) (B − mean).
    response_products : ndarray of shape (response_count, p)
        (Y − its weighted mean)ᵀ diag(w) B.
    """

    transform: BlockTransform
    mean: Array
    gram: Array
    response_products: Array


def compute_cross_products(data: Data, Y: Array, transform: BlockTransform) -> CrossProducts:
    """Return the moments of ``transform(X)``, and its products with Y, in one pass."""
    multiply_block = partial(_multiply_block, transform=transform, is_weighted=data.is_weighted)
    products = reduce(iadd, data.map_blocks(multiply_block, _stack_weights_and_responses(data, Y)))
    width = products.shape[1]
    column_sums = products[width]
    mean = column_sums / data.weights.sum()
    gram = products[:width] - np.outer(mean, column_sums)
    return CrossProducts(transform, mean, gram, response_products=products[width + 1 :].copy())


def compute_masked_cross_products(
    data: Data, Y: Array, transform: BlockTransform, masks: Array
) -> Array:
    """Return AᵀA on several subsets of the rows in one pass, for A = √w [B, 1, Y − mean(Y)].

    `masks` is boolean, of shape (n, subset_count). The result has shape (subset_count, m, m),
    where m = p + 1 + response_count.
    """
    multiply_block = partial(
        _multiply_masked_block, transform=transform, is_weighted=data.is_weighted
    )
    extra_columns = _stack_weights_and_responses(data, Y)
    return reduce(iadd, data.map_blocks(multiply_block, extra_columns, masks))


def _stack_weights_and_responses(data: Data, Y: Array) -> Array:
    """Return √w [1, Y − mean(Y)], with each column contiguous in memory."""
    _, centered_responses = data.unpenalized.center_response(Y)
    return np.vstack([data.sqrt_weights, centered_responses.T]).T


def _multiply_block(
    X: Array, extra_columns: Array, transform: BlockTransform, is_weighted: bool
) -> Array:
    """Return [√w B, extra_columns]ᵀ √w B for a chunk of rows. The first extra column is √w.

    `is_weighted` is False if all w are 1. The products among the extra columns are omitted, since
    their number grows with the square of the number of responses.
    """
    B = transform(X)
    if is_weighted:
        B = B * extra_columns[:, :1]
    if extra_columns.shape[1] <= _MAX_MATRIX_VECTOR_PRODUCTS:
        extra_products = np.array([np.dot(column, B) for column in extra_columns.T])
    else:
        extra_products = extra_columns.T @ B
    return np.vstack([B.T @ B, extra_products])


def _multiply_masked_block(
    X: Array, extra_columns: Array, masks: Array, transform: BlockTransform, is_weighted: bool
) -> Array:
    """Return AᵀA on the rows of each column of `masks`, for A = [√w B, extra_columns].

    All arrays hold one chunk of rows. The first extra column is √w, and `is_weighted` is False if
    all w are 1.
    """
    width = X.shape[1] if transform.rotation is None else transform.rotation.shape[1]
    A = np.empty((len(X), width + extra_columns.shape[1]))
    if transform.rotation is None:  # write into A, with no temporary array
        shift = 0.0 if transform.shift is None else transform.shift
        np.subtract(X, shift, out=A[:, :width])
    else:
        A[:, :width] = transform(X)
    if is_weighted:
        A[:, :width] *= extra_columns[:, :1]
    A[:, width:] = extra_columns
    subsets = (A.compress(mask, axis=0) for mask in masks.T)
    return np.array([subset.T @ subset for subset in subsets])
