"""Kernel functions, their derivatives, and the median heuristic for their widths."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import perm

import numpy as np
lazy from scipy.spatial.distance import cdist, pdist

from ..utils.arrays import MAX_MAGNITUDE, Array, divide_or_zero, sum_row_squares

KERNEL_NAMES = ("rbf", "linear", "polynomial", "laplacian", "matern", "precomputed")
# The SciPy distance metric of each local kernel (one that decays with distance).
_DISTANCE_METRICS = {"rbf": "sqeuclidean", "laplacian": "cityblock", "matern": "euclidean"}

# Numerical tolerances
_DUPLICATE_ROW_RTOL = 1e-7  # rows that agree to single precision are duplicates
# Past this value of γ‖x‖², computing ‖a − b‖² as ‖a‖² − 2 a·b + ‖b‖² would lose digits.
_MAX_EXPANDED_SQUARED_NORM = 1e3

# Cost thresholds
_MAX_MEDIAN_ROWS = 1500  # the median heuristic uses the distances between at most this many rows
_DIAGONAL_BLOCK_ROWS = 64  # a diagonal is read from square submatrices of about this order


@dataclass(frozen=True)
class Kernel:
    """A kernel function k(a, b) with its parameters.

    With γ = `gamma`, the built-in kernels are:

    - "rbf": exp(−γ ‖a − b‖²)
    - "laplacian": exp(−γ ‖a − b‖₁)
    - "matern": the Matérn kernel of smoothness `nu` and length scale 1/γ
    - "polynomial": (γ a·b + coef0) ** degree
    - "linear": a·b

    Methods take points that are already scaled: A of shape (a, d) and B of shape (b, d).

    Attributes
    ----------
    name : str or callable
        A built-in kernel; "precomputed", if X holds the kernel's values; or a function of A and B
        that returns their kernel matrix.
    gamma : float or None
        γ, the inverse width. If it is None, `with_median_gamma` sets it.
    degree, coef0 : int, float
        The parameters of the polynomial kernel.
    nu : float
        The smoothness of the Matérn kernel: 0.5, 1.5 or 2.5.
    gammas : tuple of float, or None
        A separate γ for each input; `gamma` is then 1. The caller applies them by multiplying the
        inputs by `input_multipliers`.
    is_learned : bool
        Whether `gammas` were estimated from y.
    has_diagonal_column : bool
        Whether a precomputed X has an extra last column that holds k(x, x).
    """

    name: str | Callable[[Array, Array], Array] = field(hash=False)  # a callable may be unhashable
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1.0
    nu: float = 1.5
    gammas: tuple[float, ...] | None = None
    is_learned: bool = False
    has_diagonal_column: bool = False

    @property
    def is_built_in(self) -> bool:
        """Whether the kernel is built in, and so known to be positive semi-definite."""
        return isinstance(self.name, str) and self.name != "precomputed"

    @property
    def has_width(self) -> bool:
        """Whether the kernel has the inverse-width parameter γ."""
        return self.is_built_in and self.name != "linear"

    @property
    def is_local(self) -> bool:
        """Whether k decays with distance, and so assumes only that nearby rows are similar."""
        return self.is_built_in and self.name in _DISTANCE_METRICS

    @property
    def is_shift_invariant(self) -> bool:
        """Whether shifting X leaves the centered kernel matrix unchanged."""
        return self.is_built_in and self.name != "polynomial"

    @property
    def input_multipliers(self) -> Array | float:
        """The factor by which each scaled input is multiplied to give it its entry of `gammas`."""
        return 1.0 if self.gammas is None else np.array(self.gammas) ** (1 / self.distance_power)

    @property
    def distance_power(self) -> int:
        """The power of the inputs in the term that γ multiplies: 2 in γ ‖a − b‖², for example."""
        return 2 if self.name in ("rbf", "polynomial") else 1

    def with_median_gamma(self, X: Array) -> Kernel:
        """Return this kernel with `gamma`, if it is unset, chosen from the scaled rows X.

        γ is the reciprocal of the median distance between distinct rows, in the kernel's metric.
        For the polynomial kernel it is the reciprocal of the rows' mean squared norm.
        """
        if self.gamma is not None or not self.has_width:
            return self
        if self.name == "polynomial":
            return replace(self, gamma=1 / float(sum_row_squares(X).mean() or 1))
        metric = _DISTANCE_METRICS[str(self.name)]
        distances = pdist(X[select_representative_rows(X, _MAX_MEDIAN_ROWS)], metric)
        # Duplicate rows carry no information about the width.
        rounding_error = _DUPLICATE_ROW_RTOL * np.abs(X).max(axis=0)
        duplicate_distance = pdist([np.zeros_like(rounding_error), rounding_error], metric)
        distances = distances[distances > duplicate_distance]
        return replace(self, gamma=1 / float(np.median(distances)) if distances.size else 1.0)

    def __call__(self, A: Array, B: Array) -> Array:
        """Return the kernel matrix between the rows of A and those of B, of shape (a, b)."""
        if callable(self.name):
            return _evaluate_user_kernel(self.name, A, B)
        gamma = self.gamma or 1.0
        if self.name == "linear":
            return A @ B.T
        if self.name == "polynomial":
            with np.errstate(over="ignore"):
                return validate_kernel_magnitude((gamma * A @ B.T + self.coef0) ** self.degree)
        if self.name == "rbf":
            return _evaluate_rbf(A, B, gamma)
        r = cdist(A, B, _DISTANCE_METRICS[self.name])
        if self.name == "laplacian" or self.nu == 0.5:
            return np.exp(-gamma * r)
        r *= gamma * np.sqrt(2 * self.nu)
        return (1 + r + (r * r / 3 if self.nu == 2.5 else 0)) * np.exp(-r)

    def evaluate_radial(self, squared_distances: Array) -> tuple[Array, Array]:
        """Return k and −2 ∂k/∂s at the squared Euclidean distances s, for "rbf" and "matern"."""
        gamma = self.gamma or 1.0
        if self.name == "rbf":
            K = np.exp(-gamma * squared_distances)
            return K, 2 * gamma * K
        rate = 2 * self.nu * gamma**2
        r = np.sqrt(rate * squared_distances)
        decay = np.exp(-r)
        if self.nu == 0.5:
            return decay, divide_or_zero(rate * decay, r)
        linear_term = (1 + r) * decay
        if self.nu == 1.5:
            return linear_term, rate * decay
        return linear_term + r * r / 3 * decay, rate / 3 * linear_term

    def require_differentiable(self) -> None:
        """Raise ValueError unless `compute_gradient` and `compute_cross_hessian` are defined."""
        if not self.is_built_in:
            raise ValueError(
                "kpls cannot differentiate your own kernel: a derivative requires a built-in one, "
                f"got kernel={self.name!r}. Use predict(contrasts=...) for a difference between "
                "two rows."
            )
        if self.name == "laplacian" or (self.name == "matern" and self.nu == 0.5):
            smoothness = f", nu={self.nu}" if self.name == "matern" else ""
            raise ValueError(
                f"A derivative requires a differentiable kernel, got kernel={self.name!r}"
                f"{smoothness}, which has a corner at every training row. Use "
                'kernel="rbf", kernel="matern" with nu=1.5 or 2.5, or effects().'
            )

    def compute_gradient(self, A: Array, B: Array, column: int) -> Array:
        """Return ∂k(a, b)/∂a[column] for each pair of rows, of shape (a, b)."""
        if self.name == "linear":
            return np.tile(B[:, column], (len(A), 1))
        if self.name == "polynomial":
            return self._differentiate_polynomial(A, B, order=1) * B[:, column]
        radial_slope = self.evaluate_radial(cdist(A, B, "sqeuclidean"))[1]
        return (B[:, column] - A[:, column, None]) * radial_slope

    def compute_cross_hessian(self, A: Array, B: Array, column: int) -> Array:
        """Return ∂²k(a, b)/∂a[column]∂b[column] for each pair of rows, of shape (a, b).

        This is the covariance of the partial derivatives of a Gaussian process with this kernel.
        """
        if self.name == "linear":
            return np.ones((len(A), len(B)))
        if self.name == "polynomial":
            first_derivative = self._differentiate_polynomial(A, B, order=1)
            second_derivative = self._differentiate_polynomial(A, B, order=2)
            return first_derivative + second_derivative * np.outer(A[:, column], B[:, column])
        gamma = self.gamma or 1.0
        squared_distances = cdist(A, B, "sqeuclidean")
        radial_slope = self.evaluate_radial(squared_distances)[1]
        # The decay rate is −2 ∂log(radial_slope)/∂s, where s is the squared distance.
        if self.name == "rbf":
            decay_rate: Array | float = 2 * gamma
        else:
            r = gamma * np.sqrt(2 * self.nu * squared_distances)
            decay_rate = divide_or_zero(2 * self.nu * gamma**2, r if self.nu == 1.5 else 1 + r)
        return radial_slope * (1 - decay_rate * (A[:, column, None] - B[:, column]) ** 2)

    def _differentiate_polynomial(self, A: Array, B: Array, order: int) -> Array:
        """Return the polynomial kernel's derivative of order `order` with respect to a·b."""
        gamma = self.gamma or 1.0
        coefficient = perm(self.degree, order) * gamma**order
        exponent = max(self.degree - order, 0)
        return coefficient * (gamma * A @ B.T + self.coef0) ** exponent

    def compute_diagonal(self, X: Array) -> Array:
        """Return k(x, x) for each row of X."""
        if self.is_local:
            return np.ones(len(X))
        return evaluate_diagonal(self, X)


def evaluate_diagonal(function: Callable[[Array, Array], Array], X: Array) -> Array:
    """Return the diagonal of ``function(X, X)``, evaluating only submatrices along it."""
    chunks = np.array_split(X, len(X) // _DIAGONAL_BLOCK_ROWS + 1)
    return np.concatenate([function(chunk, chunk).diagonal() for chunk in chunks])


def validate_kernel_magnitude(K: Array) -> Array:
    """Return the kernel matrix K, or raise ValueError if PLS's powers of it would overflow."""
    magnitude = max(K.max(initial=0), -K.min(initial=0))
    if not magnitude < MAX_MAGNITUDE:  # also true of NaN
        raise ValueError(
            f"The kernel overflows: its values must be below {MAX_MAGNITUDE:g}, got "
            f"{magnitude:.3g}. Lower its gamma or degree, or scale X."
        )
    return K


def compute_sort_keys(X: Array) -> Array:
    """Project the rows on a fixed random direction, which orders them by their values alone."""
    return X @ np.random.default_rng(0).standard_normal(X.shape[1:])


def select_representative_rows(X: Array, max_count: int) -> Array:
    """Return the indices of at most `max_count` rows, at evenly spaced quantiles of a projection.

    The selected rows do not depend on the order of the rows of X.
    """
    if len(X) <= max_count:
        return np.arange(len(X))
    order = np.argsort(compute_sort_keys(X))
    ranks = (np.arange(max_count) + 0.5) * len(X) / max_count
    return order[ranks.astype(int)]


def _evaluate_user_kernel(function: Callable[[Array, Array], Array], A: Array, B: Array) -> Array:
    """Return a validated copy of the kernel matrix ``function(A, B)``."""
    K = np.array(function(A, B), dtype=float)
    if K.shape != (len(A), len(B)) or not np.isfinite(K).all():
        raise ValueError(
            "A kernel function takes two tables A and B and returns a finite matrix of "
            f"shape (len(A), len(B)) = {len(A), len(B)}; got shape {K.shape} with "
            f"{np.count_nonzero(~np.isfinite(K))} non-finite entries."
        )
    return validate_kernel_magnitude(K)


def _evaluate_rbf(A: Array, B: Array, gamma: float) -> Array:
    """Return exp(−γ ‖a − b‖²) for each pair of rows, by one matrix product if that is accurate."""
    a_terms = gamma * sum_row_squares(A)
    b_terms = gamma * sum_row_squares(B)
    if min(a_terms.max(initial=0), b_terms.max(initial=0)) > _MAX_EXPANDED_SQUARED_NORM:
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    # With two columns appended to A and to B, their product is 2γ a·b − γ‖a‖² − γ‖b‖².
    augmented_A = np.column_stack([2 * gamma * A, -a_terms, -np.ones(len(A))])
    augmented_B = np.column_stack([B, np.ones(len(B)), b_terms])
    exponent = augmented_A @ augmented_B.T
    return np.exp(exponent, out=exponent)
