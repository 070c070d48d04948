"""Estimation of the outlier tests of a fit. `outlier_limits` defines the tests themselves.

Rows of X are tested by Hotelling's T² and the reconstruction error Q if the method has linear
components, and otherwise by their novelty under its kernel. y is tested by held-out residuals.
Novelty is the posterior variance of a Gaussian process at a row, over the noise variance.
A limit here is the threshold above which a row is flagged.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core.capabilities import SupportsComponents, SupportsPriorBasis, supports
from ..covariance.dependence import RowDependence, build_dependence
from ..covariance.groups import Groups
from ..covariance.variance_function import VarianceFunction, detect_variance_trend
from ..inference.fit import Fit
from ..inference.mixed_model import diagonalize_whitened
from ..inference.novelty import Novelty, compute_held_out_novelty
from ..inference.posterior import Posterior
from ..model_selection.cross_validation import CrossValidationResult
from ..utils.arrays import Array
from .components import ComponentDistances, LatentComponents
from .outlier_limits import (
    ComponentLimits,
    NewRowTest,
    NoveltyLimit,
    ResponseOutlierTest,
    TrainingRowTest,
    compute_bessel_ratio,
    compute_t2_limit,
    evaluate_statistic,
)

# Cost thresholds
_SUFFICIENT_HELD_OUT_ROWS = 5000  # further folds would barely change the limit of Q
_ELLIPSE_POINT_COUNT = 200

# Statistical constants, all heuristic
_MAX_OUTLIER_FRACTION = 0.1  # of the values of y
_MIN_VARIANCE_FUNCTION_ROWS = 20  # with fewer residuals, their variance is taken to be constant
# To fit their variance function, residuals are clipped at this multiple of the absolute residual
# that `_MAX_OUTLIER_FRACTION` of them exceed.
_RESIDUAL_CLIP_FACTOR = 3


def compute_t2_ellipse(
    scores: Array, level: float, is_new_row: bool, groups: Groups | None = None
) -> Array:
    """Return points, as rows, on the ellipse where T² of two components equals its limit.

    `scores`, of shape (n, 2), are the component scores of the training rows, and `groups` their
    groups of dependent rows. The limit is at the confidence `level`, for a new row if `is_new_row`
    and otherwise for a training row.
    """
    effective_count = _count_effective_score_rows(scores, build_dependence(groups, len(scores)))
    covariance = np.cov(scores.T) * compute_bessel_ratio(len(scores), effective_count)
    limit = compute_t2_limit(effective_count, component_count=2, level=level, is_new_row=is_new_row)
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINT_COUNT)
    circle = np.sqrt(limit) * np.column_stack([np.cos(angles), np.sin(angles)])
    return scores.mean(axis=0) + circle @ np.linalg.cholesky(covariance).T


def _count_effective_score_rows(scores: Array, dependence: RowDependence) -> float:
    """Return the number of independent rows that (n, k) `scores` with `dependence` amount to.

    It is at least min(k + 1, n), since a covariance of full rank needs k + 1 rows.
    """
    row_count, component_count = scores.shape
    return max(dependence.count_effective_rows(scores), min(component_count + 1, row_count))


@dataclass(frozen=True, eq=False)
class OutlierScreening:
    """Builds the outlier tests of a fit at one step, each on first use.

    Attributes
    ----------
    fit : Fit
        The fitted path.
    latent : LatentComponents
        The step, and its components if the method has any.
    get_held_out : callable
        Returns the cross-validation whose residuals test y.
    """

    fit: Fit
    latent: LatentComponents
    get_held_out: Callable[[], CrossValidationResult]

    @cached_property
    def new_row_test(self) -> NewRowTest:
        """The test of new rows of X."""
        if self._has_linear_components:
            q, row_indices = self._compute_held_out_q()
            limits = self._build_component_limits(q, row_indices, is_new_row=True)
            return NewRowTest(self._distances, limits)
        if self._posterior is None:
            raise ValueError(
                "outliers(X) requires a method with components or a kernel, but this one has no "
                "model of X. Call outliers() without X to test the training y."
            )
        statistic = Novelty(self._posterior.process, self._posterior.noise_variance)
        return NewRowTest(statistic, self._novelty_limit)

    @cached_property
    def training_row_test(self) -> TrainingRowTest:
        """The test of the training rows, in both X and y."""
        data = self.fit.data
        # The variance of a held-out residual is that of its error plus that of its prediction.
        residual_scales = np.sqrt(1 / data.weights + self._held_out_novelty)
        response_test = self._build_response_test(residual_scales)
        if self._has_linear_components:
            statistics = evaluate_statistic(self._distances, data)
            row_indices = np.arange(data.n)
            limits = self._build_component_limits(statistics["q"], row_indices, is_new_row=False)
            return TrainingRowTest(statistics, limits, response_test)
        novelty_limit = self._novelty_limit if self._posterior else None
        return TrainingRowTest({"novelty": self._held_out_novelty}, novelty_limit, response_test)

    # T² and Q

    @property
    def _has_linear_components(self) -> bool:
        return supports(self.fit.path, SupportsComponents) and self.latent.is_linear

    @cached_property
    def _effective_row_count(self) -> float:
        return _count_effective_score_rows(self.latent.scores, self.fit.dependence)

    @cached_property
    def _distances(self) -> ComponentDistances:
        """The map from X to T² and Q, with the score covariance of the effective row count."""
        distances = self.latent.distances
        correction = compute_bessel_ratio(self.fit.data.n, self._effective_row_count)
        return replace(distances, score_factor=distances.score_factor * np.sqrt(correction))

    def _build_component_limits(
        self, q: Array, row_indices: Array, is_new_row: bool
    ) -> ComponentLimits:
        """Return the limits of T² and Q, for a new row if `is_new_row`, else for a training row.

        `q` has the values of Q at the training rows `row_indices`.
        """
        component_count = self.latent.scores.shape[1]
        # Simplify first: indices may repeat, and groups of one row must be equivalent to none.
        dependence = self.fit.dependence.simplify().subset(row_indices)
        return ComponentLimits.from_q_sample(
            self._effective_row_count, component_count, q, dependence, is_new_row
        )

    def _compute_held_out_q(self) -> tuple[Array, Array]:
        """Return Q of held-out rows, which is larger than in training, and their indices."""
        fold_q = []
        fold_indices = []
        held_out_count = 0
        for split in self.fit.splits():
            path, test_data = self.fit.design.fit_fold(split, self.fit.y)
            components = LatentComponents(path, path.clip_step(self.latent.step))
            fold_q.append(components.distances.compute_q(test_data.X))
            fold_indices.append(split[1])
            held_out_count += test_data.n
            if held_out_count >= _SUFFICIENT_HELD_OUT_ROWS:
                break
        return np.concatenate(fold_q), np.concatenate(fold_indices)

    # Novelty

    @cached_property
    def _posterior(self) -> Posterior | None:
        """The Gaussian process with the method's kernel, or None if the method has no kernel."""
        fit = self.fit
        if not supports(fit.path, SupportsPriorBasis):
            return None
        dependence = fit.dependence.ignore_correlation()
        model = diagonalize_whitened(fit.path.get_prior_basis(), fit.y, dependence)
        return Posterior.from_mixed_model(model, fit.noise_spec.known_sigma, fit.sigma_floor)

    @cached_property
    def _held_out_novelty(self) -> Array:
        """The novelty of each training row without its group; zero if the method has no kernel."""
        if self._posterior is None:
            return np.zeros(self.fit.data.n)
        return compute_held_out_novelty(self._posterior, self.fit.data, self.fit.dependence)

    @cached_property
    def _novelty_limit(self) -> NoveltyLimit:
        """The limit from the held-out novelty of a sample of the training rows."""
        assert self._posterior is not None
        data = self.fit.data
        rows, _ = data.sample
        dependence = self.fit.dependence.subset(rows)
        if self.fit.dependence.is_independent:  # then the other rows need not be evaluated
            sample = data if len(rows) == data.n else data.subset(rows)
            novelty = compute_held_out_novelty(self._posterior, sample, dependence)
        else:
            novelty = self._held_out_novelty[rows]
        return NoveltyLimit.from_held_out(novelty, dependence)

    # The response

    def _build_response_test(self, residual_scales: Array) -> ResponseOutlierTest:
        """Return the test of y, given the residuals' relative scales under a constant variance."""
        fit = self.fit
        held_out = self.get_held_out()
        errors = fit.y[held_out.rows] - held_out.get_predictions(self.latent.step)

        # A set of replicates has one value of y, and so one residual: its mean over rows and folds.
        units = fit.dependence.units
        held_out_codes = units.codes[held_out.rows]
        counts = np.bincount(held_out_codes, minlength=units.count)
        sums = np.bincount(held_out_codes, weights=errors, minlength=units.count)
        residuals = (sums / np.where(counts, counts, np.nan))[units.codes]

        noise_scales = self._estimate_noise_scales(fit.y - residuals, residuals / residual_scales)
        return ResponseOutlierTest(
            residuals,
            residual_scales=units.compute_means(residual_scales * noise_scales)[units.codes],
            unit_count=units.count,
            min_residual=fit.exact_fit_tolerance,
            max_outlier_fraction=_MAX_OUTLIER_FRACTION,
            tested_rows=units.first_rows if fit.dependence.has_replicates else None,
        )

    def _estimate_noise_scales(self, predictions: Array, residuals: Array) -> Array | float:
        """Return each row's relative noise standard deviation, or 1 if the variance is constant.

        The held-out `predictions` and scaled `residuals` have shape (n,), and are NaN for rows that
        no fold holds out. Residuals are clipped, so that outliers cannot inflate their own scale.
        """
        fit = self.fit
        rows, X = fit.data.sample
        unit_rows = fit.dependence.find_unit_rows(rows)
        is_held_out = ~np.isnan(residuals[rows[unit_rows]])
        rows = rows[unit_rows][is_held_out]
        if len(rows) < _MIN_VARIANCE_FUNCTION_ROWS or not fit.noise_spec.allows_heteroskedasticity:
            return 1.0
        X = X[unit_rows][is_held_out]
        fitted = predictions[rows]
        residuals = residuals[rows]

        inlier_bound = np.quantile(np.abs(residuals), 1 - _MAX_OUTLIER_FRACTION)
        if inlier_bound < fit.exact_fit_tolerance:
            return 1.0
        winsorized = residuals.clip(-inlier_bound, inlier_bound)
        has_trend = detect_variance_trend(fitted, winsorized)
        if not (has_trend or fit.noise_spec.detect_heteroskedasticity(X, fitted, winsorized)):
            return 1.0

        bound = _RESIDUAL_CLIP_FACTOR * inlier_bound
        function = VarianceFunction.fit(X, fitted, residuals.clip(-bound, bound), floor=0.0)
        predictions = np.where(np.isnan(predictions), fitted.mean(), predictions)
        variances = [
            function(chunk, predictions[row_slice]) for row_slice, chunk in fit.data.iter_blocks()
        ]
        return np.sqrt(np.concatenate(variances))
