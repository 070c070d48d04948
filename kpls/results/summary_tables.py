"""The statistics in a regression summary. `report.builder` turns them into text."""

import numpy as np
import pandas as pd

from ..core.capabilities import SupportsCoefficients, supports
from ..diagnostics.metrics import Metrics, compute_training_metrics
from ..report.builder import CoefficientTable, format_coefficient_summary, format_path_summary
from ..report.summary import Summary
from ..utils.arrays import divide_or_zero
from ..utils.validation import validate_choice
from .selection_tables import uses_log_odds
lazy from .result import Result


def build_summary(result: Result, level: float, adjust: str, target: str) -> Summary:
    """Return a report of the metrics and the coefficient intervals or, if none, the path.

    `level` is the confidence level, and `adjust` the multiplicity adjustment, such as "max-t" or
    "none". `target` is "truth" or "estimate". For "truth", a linear model also reports its regions:
    the sets of columns that contain a nonzero coefficient.
    """
    validate_choice("target", target, ("truth", "estimate"))
    metrics = _compute_available_metrics(result)
    if not supports(result.fit.path, SupportsCoefficients) or np.isnan(result.sigma):
        return format_path_summary(result, metrics, _build_path_frame(result))
    # Columns that preprocessing constructed from y have no limits for their true coefficients.
    table_target = "estimate" if result._candidate_indices is None else target
    coefficients = _build_coefficient_table(result, level, adjust, table_target)
    regions = result.regions(level) if target == "truth" else None
    return format_coefficient_summary(result, metrics, coefficients, regions)


def _compute_available_metrics(result: Result) -> Metrics:
    """Return the training metrics, without the cross-validated ones if they are not defined."""
    try:
        return result._training_metrics
    except ValueError:  # such as a smoother matrix, which cannot predict a held-out row
        return compute_training_metrics(result.fit, result.step)


def _build_path_frame(result: Result) -> pd.DataFrame:
    """Return `result.path` as a frame that starts with the parameter and the selection score."""
    path = result.path
    selection = result.selection
    frame = path.to_dataframe()
    variable_names = list(path)
    parameter_names = [name for name in frame if name not in variable_names]
    frame = frame[parameter_names + variable_names]
    score_index = 1 if parameter_names else 0
    if selection.held_out is not None:
        frame.insert(score_index, "rmsecv", np.sqrt(selection.held_out.error))
    elif selection.scores is not None:
        frame.insert(score_index, "score", selection.scores)
    return frame


def _build_coefficient_table(
    result: Result, level: float, adjust: str, target: str
) -> CoefficientTable:
    """Return the coefficient intervals, with the p-values of the variable selection.

    For the target "truth", the summary selects the same variables as `select_variables`. Where the
    selection uses the posterior sampler or a logistic model, its p-values replace those of the
    intervals.
    """
    intervals = result.conf_int(level, adjust, target=target)
    columns = {str(name): intervals[name].to_numpy() for name in intervals}
    is_sampled = False
    is_log_odds = False
    if target == "truth":
        selector = result._build_selector()
        is_sampled = not selector.is_exact  # least squares needs no sampling
        is_log_odds = uses_log_odds(result, selector)
        if is_sampled:
            error_rates, _ = selector.estimate_error_rates(level, None, "fwer")
            columns["p_value"] = error_rates[result._candidate_indices]
        elif is_log_odds:
            columns["p_value"] = result.select_variables(level).p_value.data[
                result._candidate_indices
            ]
        columns["selected"] = columns["p_value"] < 1 - level
    return CoefficientTable(
        frame=pd.DataFrame(columns, result.labels.features.labels),
        attrs=intervals.attrs,
        target=target,
        t_ratios=divide_or_zero(columns["estimate"], columns["se"]),
        is_sampled=is_sampled,
        is_log_odds=is_log_odds,
    )
