"""Scores, weights, loadings and derived diagnostics of latent components, as NIPALS defines them.

Shapes use n for the number of training rows, p for columns and k for components. "Scaled X" is X
after the model's centering and scaling, with any covariates regressed out. Sums of squares over
the training rows use their precision weights. NIPALS is the classical PLS algorithm. Hotelling's T²
is the squared Mahalanobis distance of a row's scores, and Q its squared reconstruction error.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from ..core.capabilities import SupportsComponents, SupportsFilterFactors, supports
from ..core.data import Data
from ..core.design import Design, Split
from ..core.path import Path, UnavailableError
from ..core.predictor import FeatureExpansion, FeatureMap
from ..core.scaling import ColumnScaler
from ..utils.arrays import CANCELLATION_RTOL, Array, divide_or_zero, sum_row_squares

# Numerical tolerances
_Q_RTOL = 1e-20  # below this fraction of a row's sum of squares, its Q residual is rounding error


class OrthogonalComponents(NamedTuple):
    """The components of orthogonal PLS (OPLS): k − 1 orthogonal ones, then the predictive one."""

    scores: Array  # (n, k)
    weights: Array  # (p, k)
    loadings: Array  # (p, k)


@dataclass(frozen=True, eq=False)
class LatentComponents:
    """The components of `path` at the index `step`, with normalized signs and scales.

    Each score has a non-negative covariance with the response. Linear components have weight
    vectors of unit norm, and kernel components have scores of unit variance. What refers to the
    columns of X raises `UnavailableError` for kernel components.
    """

    path: Path
    step: int

    @cached_property
    def components(self) -> FeatureMap:
        """The map from X to the scores, before their signs and scales are normalized."""
        return self.path.components(self.step)

    @property
    def is_linear(self) -> bool:
        """Whether the components are linear combinations of the columns of X."""
        return isinstance(self.components, FeatureExpansion) and isinstance(
            self.components.features, ColumnScaler
        )

    @property
    def scores(self) -> Array:
        """The scores T of the training rows, of shape (n, k)."""
        return self._multipliers_and_scores[1]

    @cached_property
    def score_ss(self) -> Array:
        """The sum of squares of each score, of shape (k,)."""
        return self.path.data.weights @ self.scores**2

    @property
    def weights(self) -> Array:
        """The orthonormal weights W, of shape (p, k); zero for a constant column."""
        Q, R = np.linalg.qr(self._rotations)
        return Q * np.sign(R.diagonal()) * (self.column_ss > 0)[:, None]

    @property
    def loadings(self) -> Array:
        """The loadings P, of shape (p, k): the slopes of the scaled X on each score."""
        return self._loadings_and_column_ss[0]

    @property
    def column_ss(self) -> Array:
        """The sum of squares of each column of the scaled X, of shape (p,)."""
        return self._loadings_and_column_ss[1]

    @property
    def y_loadings(self) -> Array:
        """The slope of y on each score, of shape (k,)."""
        return divide_or_zero(self._weighted_response @ self.scores, self.score_ss)

    @property
    def explained_y(self) -> Array:
        """The sum of squares of y that each component explains, of shape (k,)."""
        return self.y_loadings**2 * self.score_ss

    @property
    def selectivity_ratio(self) -> Array:
        """Each column's ratio of explained to residual variance, given the fitted values."""
        fitted_products = self.loadings @ (self._weighted_response @ self.scores)
        explained_ss = divide_or_zero(fitted_products**2, self.explained_y.sum())
        residual_ss = np.maximum(self.column_ss - explained_ss, CANCELLATION_RTOL * explained_ss)
        return divide_or_zero(explained_ss, residual_ss)

    @cached_property
    def distances(self) -> ComponentDistances:
        """The map from X to Hotelling's T² and the Q residual."""
        rotations = self._rotations
        is_full_rank = rotations.shape[1] == np.count_nonzero(self.column_ss)
        # Precision weights describe y, not the distribution of X, so T² uses unweighted moments.
        score_mean = self.scores.mean(axis=0)
        score_factor = np.linalg.qr(self.scores - score_mean).R / np.sqrt(len(self.scores) - 1)
        return ComponentDistances(
            scores=FeatureExpansion(self._scaler, rotations),
            loadings=None if is_full_rank else self.loadings,
            mean_square=float(self.column_ss.sum() / self.path.data.weights.sum()),
            score_mean=score_mean,
            score_factor=score_factor,
        )

    def compute_explained_fractions(self, tss: float) -> dict[str, Array]:
        """Return the fraction of variance that each component explains.

        The key "y" is relative to `tss`, the total sum of squares of y. Linear components also
        have the key "X", for the scaled X.
        """
        y_fractions = divide_or_zero(self.explained_y, np.array(tss))
        if not self.is_linear:
            return {"y": y_fractions}
        explained_x = self.score_ss * sum_row_squares(self.loadings.T)
        return {"X": divide_or_zero(explained_x, self.column_ss.sum()), "y": y_fractions}

    def compute_vip(self, explained_ss: Array) -> Array:
        """Return each column's variable importance in projection (VIP).

        `explained_ss`, of shape (k,), is proportional to the response variance that each component
        explains.
        """
        fractions = divide_or_zero(explained_ss, explained_ss.sum())
        return np.sqrt(np.count_nonzero(self.column_ss) * (self.weights**2 @ fractions))

    def transform(self, data: Data) -> Array:
        """Return the scores of the rows of `data`, of shape (data.n, k)."""
        return self._compute_raw_scores(data) * self._multipliers

    def inverse_transform(self, scores: Array) -> Array:
        """Reconstruct rows of X from `scores`, with any covariates at their means."""
        scaler = self._scaler
        return scaler.mean + divide_or_zero(scores @ self.loadings.T, scaler.multiplier)

    def compute_held_out_scores(self, design: Design, splits: Iterable[Split]) -> Array:
        """Return each row's scores from `design` refitted on a split that holds the row out.

        Each of `splits` has training and test row indices. The signs are aligned with `scores`. An
        entry is NaN if the row is in no test set, or if its fold has too few components.
        """
        held_out_scores = np.full(self.scores.shape, np.nan)
        for train, test in splits:
            path, test_data = design.fit_fold((train, test), self.path.y)
            fold = LatentComponents(path, path.clip_step(self.step))
            common = slice(min(len(fold.score_ss), len(self.score_ss)))
            signs = np.sign((fold.scores[:, common] * self.scores[train, common]).sum(axis=0))
            held_out_scores[test, common] = fold.transform(test_data)[:, common] * signs
        return held_out_scores

    def compute_opls(self) -> OrthogonalComponents:
        """Rotate the components into those of orthogonal PLS, which has the same fitted values."""
        W = self.weights
        T = self.scores
        score_map = self.loadings.T @ W  # scaled X @ W = T @ score_map
        predictive_direction = self._weighted_response @ T @ score_map
        other_directions = -np.eye(len(self.score_ss))[:, 1:]
        Q, R = np.linalg.qr(np.column_stack([predictive_direction, other_directions]))
        rotation = np.roll(Q * np.copysign(1, R.diagonal()), -1, axis=1)  # predictive one last

        # Deflation: this QR decomposition orthogonalizes each score against the earlier ones.
        score_norms = np.sqrt(self.score_ss)[:, None]
        Q, R = np.linalg.qr(score_norms * score_map @ rotation)
        return OrthogonalComponents(
            scores=T @ (divide_or_zero(Q, score_norms) * R.diagonal()),
            weights=W @ rotation,
            loadings=self.loadings @ (score_norms * Q) / R.diagonal(),
        )

    @property
    def _linear_components(self) -> FeatureExpansion:
        """`components`, if they are linear in X. Otherwise this raises `UnavailableError`."""
        if not self.is_linear:
            raise UnavailableError(
                "Weights, loadings, VIP and Q require components that are linear combinations of "
                "the columns of X, which kernel components are not. Use scores, transform(X) or "
                "explained_variance."
            )
        return cast(FeatureExpansion, self.components)

    @property
    def _scaler(self) -> ColumnScaler:
        """The map from X to the scaled X."""
        return cast(ColumnScaler, self._linear_components.features)

    @property
    def _rotations(self) -> Array:
        """The matrix of shape (p, k) that maps the scaled X to the scores."""
        return self._linear_components.weights * self._multipliers

    @property
    def _multipliers(self) -> Array:
        """The factors, of shape (k,), that normalize the output of `components`."""
        return self._multipliers_and_scores[0]

    @cached_property
    def _multipliers_and_scores(self) -> tuple[Array, Array]:
        """The factors that normalize each component's sign and scale, and the resulting scores."""
        data = self.path.data
        raw_scores = self._compute_raw_scores(data)
        if self.is_linear:
            # The rotations are W times a unit upper triangular matrix, so the diagonal of their R
            # factor is the scale of each component.
            scales = np.abs(np.linalg.qr(self._linear_components.weights).R.diagonal())
        else:
            variances = data.weights @ raw_scores**2 / data.weights.sum()
            scales = np.sqrt(variances * data.compute_bessel_factor(data.n))
        covariances = self._center_and_weight(self.path.sign_response) @ raw_scores
        multipliers = divide_or_zero(np.where(covariances < 0, -1.0, 1.0), scales)
        return multipliers, raw_scores * multipliers

    @cached_property
    def _loadings_and_column_ss(self) -> tuple[Array, Array]:
        """`loadings` and `column_ss`, from one pass over X."""
        data = self.path.data
        scaler = self._scaler
        cross_products = np.zeros((data.p, len(self.score_ss)))
        column_ss = np.zeros(data.p)
        for row_slice, X in data.iter_blocks():
            Z = scaler(X)
            weights = data.weights[row_slice]
            cross_products += Z.T @ (self.scores[row_slice] * weights[:, None])
            column_ss += np.einsum("i,ij,ij->j", weights, Z, Z)
        return divide_or_zero(cross_products, self.score_ss), column_ss

    @cached_property
    def _weighted_response(self) -> Array:
        return self._center_and_weight(self.path.y)

    def _center_and_weight(self, y: Array) -> Array:
        """Return the precision weights times the residuals of y on the intercept and covariates."""
        data = self.path.data
        _, sqrt_weighted_residuals = data.unpenalized.regress_out(y)
        return sqrt_weighted_residuals * data.sqrt_weights

    def _compute_raw_scores(self, data: Data) -> Array:
        """Return the scores of the rows of `data`, before sign and scale are normalized."""
        return np.concatenate([self.components(X) for _, X in data.iter_blocks()])


@dataclass(frozen=True, eq=False)
class ComponentDistances:
    """Hotelling's T² within the span of the components, and the squared residual Q outside it.

    Attributes
    ----------
    scores : FeatureExpansion
        The map from X to the scores. Its `features` give the scaled X.
    loadings : ndarray of shape (p, k) or None
        None if the components span all varying columns, so that Q is zero.
    mean_square : float
        The mean sum of squares of a scaled training row.
    score_mean : ndarray of shape (k,)
        The mean of the training scores.
    score_factor : ndarray of shape (k, k)
        The upper triangular R such that Rᵀ R is the covariance of the training scores.
    """

    scores: FeatureExpansion
    loadings: Array | None
    mean_square: float
    score_mean: Array
    score_factor: Array

    def __call__(self, X: Array) -> dict[str, Array]:
        """Return "t2" and "q" for each row of X."""
        centered_scores = self.scores(X) - self.score_mean
        whitened_scores = np.linalg.solve(self.score_factor.T, centered_scores.T).T
        return {"t2": sum_row_squares(whitened_scores), "q": self.compute_q(X)}

    def compute_q(self, X: Array) -> Array:
        """Return the squared error of reconstructing each scaled row of X from its scores."""
        if self.loadings is None:
            return np.zeros(len(X))
        Z = self.scores.features(X)
        q = sum_row_squares(Z - Z @ self.scores.matrix @ self.loadings.T)
        return q * (q > _Q_RTOL * (self.mean_square + sum_row_squares(Z)))


def compute_dof_bound(eigenvalues: Array) -> tuple[float, float]:
    """Return Σλ / λ_max, and Krämer and Sugiyama's lower bound on the DoF of one PLS component.

    `eigenvalues` are the λ of XᵀX, in decreasing order. The bound on the degrees of freedom is 1
    plus the ratio. It holds only if the ratio is at least 2, and is otherwise NaN.
    """
    ratio = float(eigenvalues.sum() / eigenvalues[0]) if eigenvalues.size else 0.0
    bound = 1 + ratio if ratio >= 2 - CANCELLATION_RTOL else np.nan
    return ratio, bound


def compute_first_step_dof_bound(path: Path) -> float:
    """Return the lower bound 1 + Σλ / λ_max on the DoF of the first component of `path`.

    It is NaN if Σλ / λ_max is below 2. It is also NaN unless, as in PLS, the path is a spectral
    filter with components that depend on y.
    """
    is_filter = supports(path, SupportsComponents) and supports(path, SupportsFilterFactors)
    if not is_filter or path.linear or len(path) <= 1:
        return np.nan
    eigenvalues, _ = path.filter_factors(1)
    _, bound = compute_dof_bound(eigenvalues)
    return bound
