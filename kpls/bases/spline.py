"""The Demmler–Reinsch basis of natural cubic splines, and the placement of its knots.

Its vectors are orthonormal on the data and diagonalize the penalty ∫ f''², so ridge regression on
it is the smoothing spline. The eigenvalues are the reciprocals of the penalties: the smooth
directions, which matter most, get the largest and most accurate ones.

A piece is an interval between two knots or beyond an end knot. On each piece a function has four
coefficients, on 1, t, t² and t³, for the local coordinate t = (x − start) / width. The knots are
thinned if they are only a subset of the distinct values of x.
"""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, override

import numpy as np
from scipy import sparse

from .. import limits
from ..core.data import Data
from ..core.predictor import FeatureExpansion
from ..linalg.svd import compute_svd
from ..utils.arrays import Array, factor_covariance, merge_near_ties, scale_rows
from .basis import Basis, ScaledBasis, Spectrum
from .functionals import Coordinates
from .piecewise_cubic import (
    MAX_PRODUCT_POWER,
    MONOMIAL_COUNT,
    PRODUCT_POWERS,
    PiecewiseCubicFeatures,
    build_natural_splines,
)

# Numerical tolerances
# A singular value below this fraction of the largest is rounding error, as when knots nearly tie.
_SINGULAR_VALUE_RTOL = 1e-11
# The error of UᵀU = I, as measured with thinned knots, whose intervals all hold many rows.
_THINNED_ORTHOGONALITY_ATOL = 1e-13

# Cost thresholds
_MAX_EXACT_KNOT_COUNT = 1000  # up to this many distinct values of x, each is a knot
MAX_KNOT_COUNT = 3200  # refinement never exceeds this

# Statistical constants
# The most degrees of freedom between two knots. More knots then move a fit by under 0.1 SE.
_MAX_INTERVAL_DOF = 0.35
# Heuristic: a gap is an interval with no x that is wider than this fraction of the knots' spacing.
_MIN_GAP_FRACTION = 0.2

_DERIVATIVE_MATRIX = np.diag([1.0, 2.0, 3.0], k=1)  # d/dt on the coefficients of 1, t, t², t³


class _SplineDecomposition(NamedTuple):
    """Splines that are orthonormal on the weighted data, as coefficients on the cubic features.

    Attributes
    ----------
    spectrum : Spectrum
        The reciprocal of each penalized function's ∫ f''².
    penalized : ndarray of shape (4 × piece_count, rank)
        The functions that give U when evaluated at the data and multiplied by √w.
    line : ndarray of shape (4 × piece_count,)
        The centered straight line.
    """

    spectrum: Spectrum
    penalized: Array
    line: Array


class SplineBasis(Basis):
    """Functions that are cubic between the knots and linear beyond. The line is unpenalized.

    Parameters
    ----------
    data : Data
        The training rows, with one column x.
    is_scaled : bool
        Whether the penalty is computed with x rescaled to unit range.
    knots : int or ndarray
        The approximate number of knots, or their x values. Unless `rank` is given, it is
        ignored when there are few enough distinct values of x for each to be a knot.
    rank : int, optional
        To restore a stored basis: its number of penalized functions. `knots` is then used exactly.

    Attributes
    ----------
    distinct_x : ndarray
        The sorted values of x, with those that differ only by rounding merged.
    derivative_order : int
        The order of the derivative that `build_functions` returns: 0 for the splines themselves.
    """

    def __init__(
        self, data: Data, is_scaled: bool, knots: int | Array = 200, rank: int | None = None
    ):
        self.distinct_x = np.unique(merge_near_ties(np.unique(data.X), data.resolution[0]))
        if len(self.distinct_x) < 2:
            raise ValueError(
                "A spline needs at least two distinct values of x, but X has only "
                f"{self.distinct_x.tolist()}. Pass a column that varies."
            )
        super().__init__(data.with_covariates([0]))
        self.is_scaled = is_scaled
        self.derivative_order = 0
        self.knots = _choose_knots(self.distinct_x, knots) if rank is None else np.asarray(knots)
        self._fixed_rank = rank
        self._x_range = self.knots[-1] - self.knots[0]

    @cached_property
    @override
    def features(self) -> PiecewiseCubicFeatures:
        """The map from rows of X to the features of which Φ is a linear combination."""
        starts = np.r_[self.knots[0], self.knots]
        widths = np.r_[self._x_range, np.diff(self.knots), self._x_range]
        return PiecewiseCubicFeatures(starts, widths)

    @property
    @override
    def spectrum(self) -> Spectrum:
        """The eigenvalues λ. The first access computes the decomposition."""
        return self._decomposition.spectrum

    @property
    @override
    def prior(self) -> IntegratedWienerPrior:
        """The Gaussian process prior of the kernel, as an object that a model file can store."""
        spanned = ScaledBasis(self, self.spectrum.values**-0.5)
        divisor = self._x_range**3 if self.is_scaled else 1.0
        return IntegratedWienerPrior(self.features, spanned, divisor, self.derivative_order)

    @property
    @override
    def settings(self) -> dict[str, Any]:
        """The settings that a result reports, such as the kernel or the number of knots."""
        return {"knots": len(self.knots)}

    @property
    @override
    def orthogonality_error(self) -> float:
        """A bound on the error of UᵀU = I, or 1 (unknown) unless the knots are thinned."""
        is_thinned = len(self.distinct_x) > _MAX_EXACT_KNOT_COUNT
        return _THINNED_ORTHOGONALITY_ATOL if is_thinned else 1.0

    @cached_property
    def _training_locations(self) -> tuple[Array, Array]:
        """The piece and the local coordinate t of each training row."""
        return self.features.locate_pieces(self.data.X)

    @cached_property
    def _training_features(self) -> sparse.csr_array:
        return self.features.build_monomials(*self._training_locations)

    @cached_property
    def _piece_grams(self) -> Array:
        """The weighted Gram matrix of 1, t, t², t³ on each piece, of shape (piece_count, 4, 4)."""
        power_sums = self._sum_powers_by_piece(self.data.weights, MAX_PRODUCT_POWER + 1)
        return power_sums[:, PRODUCT_POWERS]

    def _sum_powers_by_piece(self, row_terms: Array, power_count: int) -> Array:
        """Return Σ row_terms · tᵏ over each piece's rows, of shape (piece_count, power_count)."""
        piece_indices, t = self._training_locations
        piece_count = len(self.features.widths)
        sums = []
        for _ in range(power_count):
            sums.append(np.bincount(piece_indices, weights=row_terms, minlength=piece_count))
            row_terms = row_terms * t
        return np.column_stack(sums)

    @cached_property
    def _decomposition(self) -> _SplineDecomposition:
        """The Demmler–Reinsch functions and their eigenvalues, from the pieces' Gram matrices."""
        gram_factors = factor_covariance(self._piece_grams)
        pieces = build_natural_splines(self.features.widths / self._x_range)
        coefficients = pieces.reshape(-1, pieces.shape[-1])
        # At most four rows for each piece, with the same Gram matrix as the n weighted rows.
        is_nonzero_row = np.abs(gram_factors).sum(1) > 0
        design_matrix = (gram_factors.mT @ pieces)[is_nonzero_row]

        # Orthonormalize the constant and the line, and regress them out of the other functions.
        Q, R = np.linalg.qr(design_matrix[:, :2])
        unpenalized = coefficients[:, :2] @ np.linalg.inv(R)
        projections = Q.T @ design_matrix[:, 2:]
        _, s, V = compute_svd(design_matrix[:, 2:] - Q @ projections, len(self.knots) - 2)

        retained: Array | slice
        if self._fixed_rank is None:
            retained = s > _SINGULAR_VALUE_RTOL * s.max(initial=0)
        else:
            retained = slice(self._fixed_rank)
        to_vectors = V.matrix @ V.rotation[:, retained] / s[retained]
        penalized = (coefficients[:, 2:] - unpenalized @ projections) @ to_vectors
        eigenvalues = s[retained] ** 2 * (1 if self.is_scaled else self._x_range**3)
        return _SplineDecomposition(Spectrum(eigenvalues), penalized, line=unpenalized[:, 1])

    @override
    def rebuild(self, data: Data) -> SplineBasis:
        """Return a basis of the same kind and settings on other rows."""
        return SplineBasis(data, self.is_scaled, self.knots)

    @override
    def multiply_vectors(self, coordinates: Array) -> Array:
        """Return U @ coordinates, where U holds √w times the splines at the training rows."""
        spline_values = self._training_features @ (self._decomposition.penalized @ coordinates)
        return scale_rows(self.data.sqrt_weights, spline_values)

    @override
    def compute_coordinates(self, v: Array) -> Array:
        """Return Uᵀ v, for a vector or a matrix with one row for each training row."""
        v = scale_rows(self.data.sqrt_weights, v)
        if v.size == len(v):  # a single column does not need the sparse matrix to be built
            power_sums = self._sum_powers_by_piece(v.ravel(), MONOMIAL_COUNT)
            feature_products = power_sums.reshape(-1, *v.shape[1:])
        else:
            feature_products = self._training_features.T @ v
        return self._decomposition.penalized.T @ feature_products

    @override
    def iter_vector_blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield consecutive slices of the training rows, each with those rows of U."""
        coefficients = self._decomposition.penalized
        for rows in limits.split_rows(self.data.n, coefficients.shape[1]):
            spline_values = self._training_features[rows] @ coefficients
            yield rows, self.data.sqrt_weights[rows, None] * spline_values

    @override
    def build_functions(self, coordinates: Coordinates) -> FeatureExpansion:
        """Return one spline per column of `coordinates`, differentiated to `derivative_order`."""
        coefficients = (self._decomposition.penalized * self.spectrum.values) @ coordinates
        pieces = self.features.split_pieces(coefficients)
        for _ in range(self.derivative_order):
            pieces = _DERIVATIVE_MATRIX @ pieces / self.features.widths[:, None, None]
        coefficients = pieces.reshape(coefficients.shape)
        return FeatureExpansion(self.features, coefficients, nonzeros_per_row=MONOMIAL_COUNT)

    def differentiate(self, order: int, column: int) -> SplineBasis:
        """Return the basis of the functions' derivatives of `order` 1 or 2. `column` is 0."""
        if order not in (1, 2):
            raise ValueError(
                f"derivative={order!r} is not supported: a cubic spline has derivatives of "
                "order 1 and 2."
            )
        derivative = copy(self)
        derivative.derivative_order = order
        for _ in range(order):
            derivative.unpenalized_features = derivative.unpenalized_features.differentiate(column)
        return derivative

    def refine_knots(self, filter_factors: Array) -> Array:
        """Return the knots, with more in each interval where a fit has too many DoF.

        `filter_factors`, of shape (rank,), is the fraction of each coordinate that the fit
        retains. An interval's DoF is the sum of its rows' leverages, without the intercept's part.
        """
        decomposition = self._decomposition
        functions = np.column_stack([decomposition.line, decomposition.penalized])
        pieces = self.features.split_pieces(functions)
        products = (pieces * np.r_[1, filter_factors]) @ pieces.mT
        interval_dofs = (products * self._piece_grams).sum((1, 2))[1:-1]

        # Split an interval evenly, into parts with about half of the allowed DoF.
        needs_split = interval_dofs > _MAX_INTERVAL_DOF
        part_counts = np.where(needs_split, 2 * interval_dofs / _MAX_INTERVAL_DOF, 1).astype(int)
        # The following arrays have an entry for each new knot.
        interval_indices = np.repeat(np.arange(len(part_counts)), part_counts - 1)
        spacings = (self.features.widths[1:-1] / part_counts)[interval_indices]
        ranks_in_interval = (
            np.arange(len(interval_indices))
            - np.searchsorted(interval_indices, interval_indices)
            + 1
        )
        candidate_x = self.knots[interval_indices] + ranks_in_interval * spacings
        return np.union1d(self.knots, _snap_to_data(self.distinct_x, candidate_x, spacings))

    @override
    def refine_basis(self, compute_filter_factors: Callable[[Basis], Array]) -> SplineBasis:
        """Add knots until the fit needs no more, or they would exceed `MAX_KNOT_COUNT`.

        `compute_filter_factors` takes a trial basis, and returns the fraction of each of its
        coordinates that the fit retains.
        """
        basis = self
        while len(basis.knots) < len(basis.distinct_x):
            knots = basis.refine_knots(compute_filter_factors(basis))
            if not len(basis.knots) < len(knots) <= MAX_KNOT_COUNT:
                break
            basis = SplineBasis(basis.data, basis.is_scaled, knots)
        return basis


@dataclass(frozen=True, eq=False)
class IntegratedWienerPrior:
    """The integrated Wiener process, the prior whose posterior mean is the smoothing spline.

    Its variance is that of the part that the splines span, plus its conditional variance given
    the values and slopes at the knots.

    Attributes
    ----------
    cubics : PiecewiseCubicFeatures
        The pieces between and beyond the knots.
    spanned : ScaledBasis
        A factor of the covariance of the spanned part.
    divisor : float
        Divides the conditional variance: the cubed range of x if x is rescaled, and otherwise 1.
    order : int
        The order of the derivative whose variance is computed: 0, 1 or 2.
    """

    cubics: PiecewiseCubicFeatures
    spanned: ScaledBasis
    divisor: float
    order: int

    def compute_variances(self, X: Array) -> Array:
        """Return the prior variance of the function or its derivative at each row of X.

        The second derivative is white noise, with infinite variance, so for it only the spanned
        part is counted.
        """
        spanned_variances = self.spanned.sum_squares(X)
        if self.order == 2:
            return spanned_variances
        piece_indices, t = self.cubics.locate_pieces(X)
        h = self.cubics.widths[piece_indices]
        is_outside = (piece_indices == 0) | (piece_indices == len(self.cubics.widths) - 1)
        # h u is the conditional variance of a Wiener process outside the knots, and of a Brownian
        # bridge between them.
        u = np.where(is_outside, np.abs(t), t * (1 - t))
        if self.order == 0:
            conditional_variances = h**3 * u**3 / 3
        else:
            conditional_variances = h * u * np.where(is_outside, 1, 1 - 3 * u)
        return spanned_variances + conditional_variances / self.divisor


def _choose_knots(distinct_x: Array, requested: int | Array) -> Array:
    """Return all of the sorted `distinct_x` if they are few, or else the `requested` knots.

    An integer is an approximate count. An array of x values is clipped to the range of x, and
    both ends are added.
    """
    if len(distinct_x) <= _MAX_EXACT_KNOT_COUNT:
        return distinct_x
    if isinstance(requested, int):
        return _thin_knots(distinct_x, requested)
    return np.union1d(requested.clip(distinct_x[0], distinct_x[-1]), distinct_x[[0, -1]])


def _thin_knots(distinct_x: Array, knot_count: int) -> Array:
    """Choose about `knot_count` of the sorted `distinct_x` as knots.

    Seven eighths of `knot_count` are quantiles. Knots from an even grid are added where the
    quantiles are far apart, so that sparse tails also have knots.
    """
    quantile_indices = np.linspace(0, len(distinct_x) - 1, knot_count * 7 // 8).round().astype(int)
    knots = distinct_x[quantile_indices]
    grid, spacing = np.linspace(knots[0], knots[-1], knot_count // 8, retstep=True)
    interior_grid = grid[1:-1]
    next_knot_indices = np.searchsorted(knots, interior_grid)
    is_in_wide_interval = knots[next_knot_indices] - knots[next_knot_indices - 1] > spacing / 2
    extra_knots = _snap_to_data(distinct_x, interior_grid[is_in_wide_interval], spacing / 8)
    return np.union1d(knots, extra_knots)


def _snap_to_data(distinct_x: Array, candidate_x: Array, spacing: Array | float) -> Array:
    """Move each of `candidate_x` up to the next value in the sorted `distinct_x`.

    The exact smoothing spline has knots only at the data. So a candidate between two values of x
    that are more than _MIN_GAP_FRACTION × the knots' `spacing` apart is replaced by both values.
    """
    next_indices = np.searchsorted(distinct_x, candidate_x)
    gap_widths = distinct_x[next_indices] - distinct_x[next_indices - 1]
    is_in_gap = gap_widths > _MIN_GAP_FRACTION * spacing
    return distinct_x[np.r_[next_indices, next_indices[is_in_gap] - 1]]
