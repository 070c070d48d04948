"""Codecs of outlier statistics and their limits, for n training rows of p columns."""

from ...core.predictor import FeatureExpansion
from ...core.scaling import ColumnScaler
from ...diagnostics.components import ComponentDistances
from ...diagnostics.outlier_limits import (
    ComponentLimits,
    NewRowTest,
    NoveltyLimit,
    ResponseOutlierTest,
    TrainingRowTest,
)
from ...inference.novelty import Novelty
from ...inference.process import GaussianProcess
from ...utils.arrays import Array
from ..registry import register_decoder, register_encoder
from ..schema import Part


@register_encoder
def encode_new_row_test(test: NewRowTest) -> Part:
    """Encode the outlier test of new rows as a statistic and its limit."""
    return Part("new_row_test", statistic=test.statistic, limit=test.limits)


@register_decoder("new_row_test")
def decode_new_row_test(
    statistic: ComponentDistances | Novelty, limit: ComponentLimits | NoveltyLimit
) -> NewRowTest:
    """Decode a test that flags rows whose `statistic` (T² and Q, or novelty) is over `limit`."""
    return NewRowTest(statistic, limit)


@register_encoder
def encode_training_row_test(test: TrainingRowTest) -> Part:
    """Encode the outlier tests of the training rows, in both X and y."""
    response_test = test.response_test
    return Part(
        "training_row_test",
        t2=test.statistics.get("t2"),
        q=test.statistics.get("q"),
        novelty=test.statistics.get("novelty"),
        limit=test.limits,
        residuals=response_test.residuals,
        residual_scales=response_test.residual_scales,
        unit_count=response_test.unit_count,
        min_residual=response_test.min_residual,
        max_outlier_fraction=response_test.max_outlier_fraction,
        tested_rows=response_test.tested_rows,
    )


@register_decoder("training_row_test")
def decode_training_row_test(
    t2: Array | None,
    q: Array | None,
    novelty: Array | None,
    limit: ComponentLimits | NoveltyLimit | None,
    residuals: Array,
    residual_scales: Array,
    unit_count: int,
    min_residual: float,
    max_outlier_fraction: float,
    tested_rows: Array | None,
) -> TrainingRowTest:
    """Decode the training rows' statistics in X, and Rosner's test for outliers in y.

    Parameters
    ----------
    t2, q, novelty : ndarray of shape (n,) or None
        Hotelling's T² and the squared residual Q of each row, or else its held-out novelty.
    limit : ComponentLimits, NoveltyLimit or None
        The limits of those statistics. None if the method has no model of X.
    residuals, residual_scales : ndarray of shape (n,)
        The held-out residuals, and their standard deviations up to a common factor.
    unit_count : int
        The number of independent measurements of y.
    min_residual : float
        The floor on the root mean square of the scaled residuals, which is their rounding error.
    max_outlier_fraction : float
        The largest fraction of the tested rows that can be flagged.
    tested_rows : ndarray or None
        The indices of one row from each set of replicates, or None for all rows.
    """
    statistics = {"novelty": novelty} if t2 is None else {"t2": t2, "q": q}
    response_test = ResponseOutlierTest(
        residuals, residual_scales, unit_count, min_residual, max_outlier_fraction, tested_rows
    )
    return TrainingRowTest(statistics, limit, response_test)


@register_encoder
def encode_component_distances(distances: ComponentDistances) -> Part:
    """Encode Hotelling's T² and the squared residual Q of a model with latent components."""
    return Part(
        "component_distances",
        transform=distances.scores.features,
        rotations=distances.scores.weights,
        loadings=distances.loadings,
        mean_square=distances.mean_square,
        score_mean=distances.score_mean,
        score_factor=distances.score_factor,
    )


@register_decoder("component_distances")
def decode_component_distances(
    transform: ColumnScaler,
    rotations: Array,
    loadings: Array | None,
    mean_square: float,
    score_mean: Array,
    score_factor: Array,
) -> ComponentDistances:
    """Decode T² = ‖(t − score_mean) score_factor⁻¹‖² and Q = ‖z − t loadingsᵀ‖².

    Parameters
    ----------
    transform : ColumnScaler
        The map from x to the scaled row z.
    rotations : ndarray of shape (p, k)
        The map from z to the k scores: t = z @ rotations.
    loadings : ndarray of shape (p, k) or None
        None if the components span all varying columns, so that Q is zero.
    mean_square : float
        The mean of ‖z‖² over the training rows, which scales the tolerance for Q = 0.
    score_mean : ndarray of shape (k,)
        The mean of the training scores.
    score_factor : ndarray of shape (k, k)
        The upper triangular R such that Rᵀ R is their covariance.
    """
    scores = FeatureExpansion(transform, rotations)
    return ComponentDistances(scores, loadings, mean_square, score_mean, score_factor)


@register_encoder
def encode_novelty(novelty: Novelty) -> Part:
    """Encode the outlier statistic that is based on a Gaussian process's posterior variance."""
    return Part("novelty", process=novelty.process, noise_variance=novelty.noise_variance)


@register_decoder("novelty")
def decode_novelty(process: GaussianProcess, noise_variance: float) -> Novelty:
    """Decode the statistic x ↦ (posterior variance of `process` at x) / noise_variance."""
    return Novelty(process, noise_variance)


@register_encoder
def encode_component_limit(limit: ComponentLimits) -> Part:
    """Encode the parameters of the null distributions of T² and Q."""
    return Part(
        "component_limit",
        row_count=limit.row_count,
        component_count=limit.component_count,
        is_new_row=limit.is_new_row,
        q_mean=limit.q_mean,
        q_df=limit.q_df,
    )


@register_decoder("component_limit")
def decode_component_limit(
    row_count: float, component_count: int, is_new_row: bool, q_mean: float, q_df: float
) -> ComponentLimits:
    """Decode Hotelling's limit for T², and the limit of Q from q_mean * χ²(q_df) / q_df.

    `row_count` is the effective number of independent training rows. T² has `component_count`
    components, and a scaled F distribution if `is_new_row`, or else a scaled Beta distribution.
    """
    return ComponentLimits(row_count, component_count, is_new_row, q_mean, q_df)


@register_encoder
def encode_quantile_limit(limit: NoveltyLimit) -> Part:
    """Encode the limit of the novelty statistic as its held-out values."""
    return Part("quantile_limit", held_out_values=limit.held_out_values)


@register_decoder("quantile_limit")
def decode_quantile_limit(held_out_values: Array) -> NoveltyLimit:
    """Decode a limit that is an empirical quantile of the vector `held_out_values`."""
    return NoveltyLimit(held_out_values)
