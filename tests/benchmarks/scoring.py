"""Scores of predictions, intervals and selected regions against known true values."""

import numpy as np

# Statistical constants
# A region counts towards the power only if it has at most this fraction of the columns.
MAX_REGION_FRACTION = 0.25


def compute_mse(predictions, y):
    return np.mean((predictions - y) ** 2)


def is_covered(intervals, true_values):
    """Return whether each true value is between `intervals.lower` and `intervals.upper`."""
    return (intervals.lower.values <= true_values) & (true_values <= intervals.upper.values)


def compute_mean_half_width(intervals):
    return float((intervals.upper - intervals.lower).mean()) / 2


def score_regions(region_masks, effect_masks):
    """Score selected sets of columns against the true effects.

    Parameters
    ----------
    region_masks : bool array of shape (region_count, column_count)
        The columns of each selected region.
    effect_masks : bool array of shape (effect_count, column_count)
        The columns in which each true effect is nonzero.

    Returns
    -------
    has_false_region : bool
        Whether some region overlaps no true effect.
    power : float
        The fraction of effects that overlap a region with at most `MAX_REGION_FRACTION` of the
        columns, or 0 if there are no effects.
    """
    is_true_region = (region_masks & effect_masks.any(axis=0)).any(axis=1)
    narrow_regions = region_masks[region_masks.mean(axis=1) <= MAX_REGION_FRACTION]
    is_detected = (effect_masks & narrow_regions.any(axis=0)).any(axis=1)
    return not is_true_region.all(), is_detected.sum() / max(len(effect_masks), 1)
