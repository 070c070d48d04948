"""Classification metrics, with standard errors and confidence intervals.

Variances come from the influence of each row on a metric, summed within independent units (rows,
or groups of rows). Throughout, `class_codes` has the index of each row's true class, and
`log_probabilities` has shape (row_count, class_count). AUC is the area under the ROC curve.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..utils.arrays import Array, divide_or_zero

# Statistical constants
# Heuristic factor on the variance of a cross-validated metric: folds share training rows, so their
# errors are correlated.
HELD_OUT_VARIANCE_INFLATION = 2.0


class _Statistic(NamedTuple):
    """A statistic with its linearization."""

    value: float
    influence: Array  # (row_count,), each row's first-order contribution to the error of `value`


def compute_confusion_matrix(class_codes: Array, log_probabilities: Array) -> Array:
    """Return the row counts by true class (axis 0) and most probable class (axis 1)."""
    class_count = log_probabilities.shape[1]
    cells = class_codes * class_count + log_probabilities.argmax(axis=1)
    return np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)


def compute_log_odds(log_probabilities: Array) -> Array:
    """Return the log odds of each class against all other classes, in the shape of the input."""
    log_complements = [
        special.logsumexp(np.delete(log_probabilities, index, axis=1), axis=1)
        for index in range(log_probabilities.shape[1])
    ]
    return log_probabilities - np.column_stack(log_complements)


def compute_class_metrics(
    class_codes: Array,
    log_probabilities: Array,
    unit_codes: Array,
    level: float,
    inflation: float = 1.0,
    scores: Array | None = None,
) -> dict[str, float]:
    """Compute the accuracy, balanced accuracy, mean one-vs-rest AUC and log loss.

    The means over classes omit any class that has no row. The AUC needs two classes with rows.

    Parameters
    ----------
    class_codes : ndarray of shape (row_count,)
        The index of each row's true class.
    log_probabilities : ndarray of shape (row_count, class_count)
        The logarithm of the predicted probability of each class.
    unit_codes : ndarray of shape (row_count,)
        The index of each row's independent unit.
    level : float
        The confidence level.
    inflation : float
        A factor on the variances. A value above 1 marks the predictions as cross-validated.
    scores : ndarray of shape (row_count, class_count), optional
        The values by which the AUC ranks the rows; by default the log odds.

    Returns
    -------
    dict
        "accuracy", "balanced_accuracy", "auc" and "log_loss", each also with the suffixes "_se",
        "_lower" and "_upper".
    """
    row_count = len(class_codes)
    present_codes = np.unique(class_codes)
    class_masks = class_codes == present_codes[:, None]
    all_rows = np.ones(row_count, bool)
    unit_count = len(np.unique(unit_codes))
    z = special.ndtri((1 + level) / 2)

    def compute_variance(influence: Array) -> float:
        """Return a statistic's variance, times `inflation`, from the `influence` of each row."""
        unit_influence = np.bincount(unit_codes, weights=influence)
        bessel_factor = unit_count / max(unit_count - 1, 1)
        return inflation * float(bessel_factor * np.sum(unit_influence**2))

    def summarize_proportion(
        name: str, terms: list[_Statistic], max_sample_size: float
    ) -> dict[str, float]:
        """Return the mean of `terms` as the metric `name`, with Wilson's interval.

        The interval uses the mean's effective sample size, at most `max_sample_size` / `inflation`.
        """
        proportion = float(np.mean([term.value for term in terms]))
        variance = compute_variance(np.mean([term.influence for term in terms], axis=0))
        sample_size = proportion * (1 - proportion) / variance if variance else np.inf
        sample_size = min(sample_size, max_sample_size / inflation)
        lower, upper = _compute_wilson_interval(proportion, sample_size, z)
        return _label_metric(name, proportion, np.sqrt(variance), lower, upper)

    # The effective sample size of an unweighted mean over the classes.
    class_unit_counts = np.array([len(np.unique(unit_codes[mask])) for mask in class_masks])
    balanced_size = len(present_codes) ** 2 / np.sum(1 / class_unit_counts)

    is_correct = log_probabilities.argmax(axis=1) == class_codes
    metrics = summarize_proportion("accuracy", [_compute_mean(is_correct, all_rows)], unit_count)
    recalls = [_compute_mean(is_correct, mask) for mask in class_masks]
    metrics |= summarize_proportion("balanced_accuracy", recalls, balanced_size)
    if len(present_codes) > 1:
        if scores is None:
            scores = compute_log_odds(log_probabilities)
        aucs = [
            _compute_auc(scores[:, index], mask)
            for index, mask in zip(present_codes, class_masks, strict=True)
        ]
        metrics |= summarize_proportion("auc", aucs, balanced_size)

    loss, influence = _compute_mean(-log_probabilities[np.arange(row_count), class_codes], all_rows)
    # Cross-validation refits the calibration. That has about one parameter per class, and each
    # changes the loss by about 1 / unit_count.
    calibration_se = len(present_codes) / unit_count if inflation > 1 else 0.0
    se = np.hypot(np.sqrt(compute_variance(influence)), calibration_se)
    # The loss is positive and skewed, so its interval is symmetric on the log scale.
    ratio = np.exp(z * divide_or_zero(se, np.array(loss)))
    return metrics | _label_metric("log_loss", loss, se, loss / ratio, loss * ratio)


def _compute_wilson_interval(
    proportion: float, sample_size: float, z: float
) -> tuple[float, float]:
    """Return Wilson's score interval for a binomial `proportion`, at the normal quantile `z`."""
    center = sample_size * proportion + z**2 / 2
    half_width = z * np.sqrt(sample_size * proportion * (1 - proportion) + z**2 / 4)
    limits = (center + np.array([-half_width, half_width])) / (sample_size + z**2)
    lower, upper = limits.clip(0, 1)
    return min(lower, proportion), max(upper, proportion)  # despite any rounding error at 0 or 1


def _label_metric(
    name: str, value: float, se: float, lower: float, upper: float
) -> dict[str, float]:
    """Return `value` under `name`, and its standard error and limits under suffixed names."""
    return {
        name: float(value),
        f"{name}_se": float(se),
        f"{name}_lower": float(lower),
        f"{name}_upper": float(upper),
    }


def _compute_mean(values: Array, mask: Array) -> _Statistic:
    """Return the mean of values[mask]. The other rows have zero influence."""
    mean = float(values[mask].mean())
    return _Statistic(mean, mask * (values - mean) / mask.sum())


def _compute_auc(scores: Array, is_positive: Array) -> _Statistic:
    """Return the probability that a row marked `is_positive` has a higher score than one not.

    The influences are those of DeLong, DeLong and Clarke-Pearson (1988).
    """

    def compute_placements(reference_scores: Array) -> Array:
        """Return the fraction of `reference_scores` below each score. A tie counts as half."""
        ordered = np.sort(reference_scores)
        doubled_ranks = ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")
        return doubled_ranks / (2 * len(ordered))

    positives = _compute_mean(compute_placements(scores[~is_positive]), is_positive)
    negatives = _compute_mean(1 - compute_placements(scores[is_positive]), ~is_positive)
    return _Statistic(positives.value, positives.influence + negatives.influence)
