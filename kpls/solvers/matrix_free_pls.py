"""Linear and kernel PLS from matrix products alone, with no decomposition."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..bases.basis import FIT_RTOL
from ..core.data import Data
from ..core.predictor import FeatureExpansion, FeatureMap, Predictor
from ..kernels.matrix import KernelMatrix
from ..linalg.krylov import KrylovBasis, run_pls_on_operator
from ..utils.arrays import Array, sum_row_squares

# Numerical tolerances (both heuristic)
# Ratio of the rounding error of a product with the kernel matrix to the error of an eigenvalue.
_PRODUCT_ERROR_RATIO = 10
# The error from fitting noise along a score's rounding error may be this multiple of `fit_rtol`.
_MAX_SPURIOUS_FIT_RATIO = 100


@dataclass(frozen=True)
class MatrixFreeFit:
    """The coefficients of a path that was computed without a decomposition.

    Attributes
    ----------
    unpenalized : FeatureExpansion
        The fitted intercept and covariate terms, as a function of X.
    solutions : ndarray of shape (features, steps)
        The coefficients of the penalized features at each step: of the standardized columns in a
        linear model, or the dual coefficients in a kernel model.
    krylov : KrylovBasis or None
        The scores and loadings, if one run of the PLS recursion gave all the steps.
    """

    unpenalized: FeatureExpansion
    solutions: Array
    krylov: KrylovBasis | None = None

    @property
    def component_count(self) -> int:
        """The number of components at the last step. Step 0 has none."""
        return self.solutions.shape[1] - 1

    def build_predictor(self, features: FeatureMap, steps: Sequence[int]) -> Predictor:
        """Return the map from X to the predictions at `steps`, given the penalized `features`."""
        penalized = FeatureExpansion(features, self.solutions[:, list(steps)])
        return Predictor(self.unpenalized, penalized)


def fit_unpenalized(y: Array, data: Data) -> tuple[FeatureExpansion, Array]:
    """Regress `y` on the intercept and covariates. Return the fit and √w times the residuals."""
    unpenalized_coef, centered_y = data.unpenalized.regress_out(y)
    return FeatureExpansion(data.unpenalized.features, unpenalized_coef[:, None]), centered_y


def fit_linear_pls(
    Z: Array, y: Array, data: Data, max_components: int, singular_value_error: float
) -> MatrixFreeFit:
    """Fit PLS by products with `Z`.

    Parameters
    ----------
    Z : ndarray of shape (rows, columns)
        The centered and scaled columns, to which the returned coefficients apply.
    y : ndarray of shape (rows,)
        The response.
    data : Data
        The source of the row weights and the unpenalized terms.
    max_components : int
        The number of components at the last step, unless the recursion terminates earlier.
    singular_value_error : float
        The rounding error of a product of `Z` with a unit vector.
    """
    unpenalized, centered_y = fit_unpenalized(y, data)
    sqrt_weights = data.sqrt_weights
    max_components = min(max_components, data.n - data.unpenalized.size, Z.shape[1])
    krylov = run_pls_on_operator(
        centered_y[None],
        lambda coef: coef @ Z.T * sqrt_weights,
        lambda residuals: residuals * sqrt_weights @ Z,
        max_components,
        singular_value_error,
    )
    solutions = krylov.compute_solutions()[0, : krylov.component_counts[0] + 1]
    return MatrixFreeFit(unpenalized, solutions.T, krylov)


def fit_kernel_pls(
    matrix: KernelMatrix, y: Array, max_components: int, fit_rtol: float = FIT_RTOL
) -> MatrixFreeFit:
    """Fit kernel PLS to `y` by products with the kernel `matrix`.

    The `solutions` of the result are the dual coefficients, one for each training row and step.
    The path ends at `max_components`, or before the first step whose estimated rounding error
    exceeds `fit_rtol` times the norm of the centered response.
    """
    data = matrix.data
    unpenalized, centered_y = fit_unpenalized(y, data)
    eigenvalue_error = matrix.eigenvalue_error
    max_components = min(max_components, data.n - data.unpenalized.size)
    krylov = run_pls_on_operator(
        centered_y[None],
        matrix.multiply_rows,
        matrix.remove_unpenalized,
        max_components,
        _PRODUCT_ERROR_RATIO * eigenvalue_error,
    )
    dual_coef = krylov.compute_solutions()[0, : krylov.component_counts[0] + 1]
    fit_errors = eigenvalue_error * np.linalg.norm(dual_coef[1:], axis=1)

    # A score that is mostly rounding error would fit noise outside the range of the kernel.
    rss = (centered_y @ centered_y - np.cumsum(krylov.loadings[0] ** 2)).clip(0)
    preimage_ss = sum_row_squares(krylov.preimages[0])
    spurious_fits = eigenvalue_error * np.sqrt(preimage_ss * rss / len(centered_y))
    errors = np.maximum(fit_errors, spurious_fits[: len(fit_errors)] / _MAX_SPURIOUS_FIT_RATIO)

    is_precise = errors <= fit_rtol * np.linalg.norm(centered_y)
    precise_count = np.cumprod(is_precise).sum()
    return MatrixFreeFit(unpenalized, dual_coef[: precise_count + 1].T, krylov)
